// Package tap is the smithy-go middleware that turns calls into observations.
//
// It stands at the end of the Initialize step. There it sees the typed input and one outcome per
// call, after the SDK's retries, on old and new SDKs alike. It ignores services other than
// Kinesis and DynamoDB.
//
// GetRecords names neither its shard nor, as a rule, its stream. The observer tells both by
// following each iterator from GetShardIterator on.
package tap

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/goroutines"
	"github.com/kclguard/kclguard/internal/harmless"
	"github.com/kclguard/kclguard/internal/scope"
	"github.com/kclguard/kclguard/internal/tenure"
)

// Send passes a call on to next. Shard is empty unless the call is about one.
type Send func(ctx context.Context, call detector.Call, shard string, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error)

// Config configures an [Observer]. Send, Carry and WantsCallers may be nil.
type Config struct {
	// Worker is the one whose calls are observed. Once its tenure is over, none is.
	Worker *tenure.Tenure
	// Observe must keep no hold of its argument.
	Observe func(*fact.Observation)
	Send    Send
	// Carry returns the positions to try in turn, in place of LATEST.
	Carry func(call detector.Call, shard string) []fact.Position
	// WantsCallers reports whether each call's goroutine is to be told. Without it no goroutine is marked.
	WantsCallers func() bool

	Scope *scope.Scope
	Codes codes.Set
	Clock clock.Clock
}

// Observer is the middleware. It is safe for concurrent use.
type Observer struct {
	cfg Config
	id  string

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
	if previous != nil {
		o.id = previous.id
		o.tracker = previous.tracker
	} else {
		o.id = fmt.Sprint(idPrefix, lastID.Add(1))
		o.tracker = &tracker{iterators: newIterators()}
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

// StopTimer is called once the worker's tenure has ended. It is idempotent.
func (o *Observer) StopTimer() {
	o.tracker.mu.Lock()
	defer o.tracker.mu.Unlock()
	if o.sweeper != nil {
		o.sweeper.Stop()
	}
}

// HandleInitialize observes one call.
func (o *Observer) HandleInitialize(
	ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	return o.handle(ctx, in, next, nil)
}

// handle observes one call, unless refuse fails it. Refuse may be nil.
func (o *Observer) handle(
	ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler, refuse Refuse,
) (out middleware.InitializeOutput, metadata middleware.Metadata, err error) {
	var req request
	if harmless.IsProbe(ctx) || !req.identify(ctx, in) {
		return next.HandleInitialize(ctx, in)
	}
	o.showRequest(&req, in)
	seen := o.begin(&req)
	defer o.tracker.end(&req)

	if refuse != nil && !req.untraced {
		if err := refuse(req.call, req.shard); err != nil {
			return out, metadata, err
		}
	}
	if req.untraced || o.cfg.Worker.Over() {
		out, metadata, err = next.HandleInitialize(ctx, in)
	} else {
		out, metadata, err = o.send(o.beforeCall(ctx, seen, &req, in), seen, in, next)
		o.noteGoroutine(ctx, seen, &req, err)
	}
	if err == nil {
		req.next = nextToken(out)
	}
	switch {
	case !req.untraced:
		o.afterCall(seen, &req, in, out, err)
		req.events.open()
	case err == nil && req.call.Operation == "GetRecords":
		seen.Outcome = detector.Untraced
		o.emit(seen)
	}
	return out, metadata, err
}

// send passes a call on. It times a read, and may move an opening.
func (o *Observer) send(
	ctx context.Context, seen *fact.Observation, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	if seen.From != nil {
		return o.open(ctx, seen, in, next)
	}
	if seen.Call.Operation != api.GetRecords {
		return o.forward(ctx, seen, in, next)
	}
	began := o.cfg.Clock.Now()
	out, metadata, err := o.forward(ctx, seen, in, next)
	seen.Took = o.cfg.Clock.Now().Sub(began)
	return out, metadata, err
}

func (o *Observer) forward(
	ctx context.Context, seen *fact.Observation, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	if o.cfg.Send == nil || o.cfg.Worker.Ended() {
		return next.HandleInitialize(ctx, in)
	}
	return o.cfg.Send(ctx, seen.Call, seen.Shard, in, next)
}

// noteGoroutine marks the goroutine that goes on to process a shard's records.
func (o *Observer) noteGoroutine(ctx context.Context, seen *fact.Observation, req *request, err error) {
	if o.cfg.WantsCallers == nil {
		return
	}
	beginsToRead := req.firstOfChain || req.call.Operation == api.SubscribeToShard
	if beginsToRead && err == nil && req.shard != "" && req.call.Name == o.cfg.Scope.Stream() {
		seen.Reader = goroutines.Mark(ctx)
	}
	if o.cfg.WantsCallers() {
		seen.Caller = goroutines.Current()
	}
}

// classify sets the outcome, if there is an error.
func (o *Observer) classify(seen *fact.Observation, err error) {
	if err == nil {
		return
	}
	class := o.cfg.Codes.Classify(err)
	switch {
	case class.Terminal():
		seen.Outcome = detector.Denied
	case class.Code == api.ConditionFailed: // AWS checks a condition only after authorizing
		seen.Outcome = detector.Authorized
		return
	default:
		seen.Outcome = detector.Errored
	}
	seen.Class = class
	seen.Err = err
}

func (o *Observer) emit(seen *fact.Observation) {
	if !o.cfg.Worker.Over() {
		seen.Worker = o.cfg.Worker
		o.cfg.Observe(seen)
	}
}
