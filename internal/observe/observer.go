// Package observe is the smithy-go middleware that turns calls into observations.
// Package interceptor describes it, and is its public face.
package observe

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/internal/judge"
	"github.com/kclguard/kclguard/internal/probe"
)

// Send passes a call on to next. Shard is empty unless the call is about one.
type Send func(ctx context.Context, call judge.Call, shard string, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error)

// Config configures an [Observer]. Send and Carry may be nil.
type Config struct {
	// Observe must keep no hold of its argument.
	Observe func(*judge.Observation)
	Send    Send
	// Carry may replace LATEST as the position at which a shard is opened.
	Carry  func(call judge.Call, shard string) (judge.Position, bool)
	Stream string
	Codes  codes.Set
	Clock  clock.Clock
}

// Observer is the middleware. It is safe for concurrent use.
type Observer struct {
	cfg      Config
	id       string
	closed   atomic.Bool
	lifetime context.Context
	end      context.CancelFunc

	tracker *tracker // its lock guards these two
	sweeper clock.Timer
	idle    int // sweeps since the last call
}

var _ middleware.InitializeMiddleware = (*Observer)(nil)

// Each observer has a middleware ID of its own, so that several can share a client.
const idPrefix = "kclguard#"

var lastID atomic.Uint64

// New returns an observer. If it replaces a previous one, the two know the same
// iterators, and count as one in Attach and Detach.
func New(cfg Config, previous *Observer) *Observer {
	o := &Observer{cfg: cfg}
	o.lifetime, o.end = context.WithCancel(context.Background())
	if previous != nil {
		o.id, o.tracker = previous.id, previous.tracker
	} else {
		o.id, o.tracker = fmt.Sprint(idPrefix, lastID.Add(1)), &tracker{iterators: newIterators()}
	}
	return o
}

// ID names the middleware on a stack.
func (o *Observer) ID() string { return o.id }

// Attach adds the middleware to the stack of a call, unless it is there already.
func (o *Observer) Attach(stack *middleware.Stack) error {
	if _, attached := stack.Initialize.Get(o.id); attached {
		return nil
	}
	if err := tapEvents(stack); err != nil {
		return err
	}
	return stack.Initialize.Add(o, middleware.After)
}

// Detach undoes an earlier Attach.
func (o *Observer) Detach(stack *middleware.Stack) error {
	return remove(stack, func(id string) bool { return id == o.id })
}

// DetachAll undoes every earlier Attach.
func DetachAll(stack *middleware.Stack) error {
	return remove(stack, func(id string) bool { return strings.HasPrefix(id, idPrefix) })
}

func remove(stack *middleware.Stack, match func(id string) bool) error {
	for _, id := range stack.Initialize.List() {
		if !match(id) {
			continue
		}
		if _, err := stack.Initialize.Remove(id); err != nil {
			return fmt.Errorf("removing middleware %s: %w", id, err)
		}
	}
	return nil
}

// Close ends the observations, the timer and the goroutines. It is idempotent.
func (o *Observer) Close() {
	o.closed.Store(true)
	o.end()
	o.tracker.mu.Lock()
	defer o.tracker.mu.Unlock()
	if o.sweeper != nil {
		o.sweeper.Stop()
	}
}

// HandleInitialize observes one call.
func (o *Observer) HandleInitialize(
	ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
) (out middleware.InitializeOutput, metadata middleware.Metadata, err error) {
	var req request
	if probe.Is(ctx) || !req.identify(ctx, in) {
		return next.HandleInitialize(ctx, in)
	}
	seen := o.begin(&req)
	defer o.tracker.end(&req)

	if req.untraced || o.closed.Load() {
		out, metadata, err = next.HandleInitialize(ctx, in)
	} else {
		ctx, in = o.beforeCall(ctx, seen, in)
		out, metadata, err = o.send(ctx, seen, in, next)
	}
	if err == nil {
		req.next = nextToken(out)
	}
	switch {
	case !req.untraced:
		o.afterCall(seen, &req, in, out, err)
	case err == nil && req.call.Operation == "GetRecords":
		seen.Outcome = judge.Untraced
		o.emit(seen)
	}
	return out, metadata, err
}

func (o *Observer) send(
	ctx context.Context, seen *judge.Observation, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	if o.cfg.Send == nil {
		return next.HandleInitialize(ctx, in)
	}
	return o.cfg.Send(ctx, seen.Call, seen.Shard, in, next)
}

// classify sets the outcome, if there is an error.
func (o *Observer) classify(seen *judge.Observation, err error) {
	if err == nil {
		return
	}
	switch class := o.cfg.Codes.Classify(err); {
	case class.Terminal():
		seen.Outcome, seen.Class, seen.Err = judge.Denied, class, err
	case class.Code == probe.ConditionFailed: // AWS checks a condition only after authorizing
		seen.Outcome = judge.Authorized
	default:
		seen.Outcome, seen.Class, seen.Err = judge.Errored, class, err
	}
}

func (o *Observer) emit(seen *judge.Observation) {
	if !o.closed.Load() {
		o.cfg.Observe(seen)
	}
}
