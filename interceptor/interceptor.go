package interceptor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"

	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
)

// Config configures an [Interceptor]. Only Observe is required.
type Config struct {
	// Observe receives every observation, on the goroutine of the call, of a timer or of a
	// subscription's watcher. It must be quick and safe for concurrent use, as
	// [detector.Detector.Observe] is.
	Observe func(detector.Observation)

	// Stream is the name or ARN of the consumer's stream. It is given to a read that names no
	// stream, if its iterator did not pass through the interceptor. A call to a stream of the
	// same name in another region or account is named by its ARN.
	Stream string

	// Tables has the ARNs of the consumer's tables, if the clients also call namesakes of
	// theirs. Those are then named by their ARNs.
	Tables []string

	// Codes says which errors are denials. Nil means [codes.Default].
	Codes codes.Set

	// Clock times subscriptions and unanswered calls. Nil means the real one.
	Clock clock.Clock
}

// Interceptor observes the calls of the clients that it is attached to. It is safe for concurrent use.
type Interceptor struct {
	cfg Config

	// It shares these with its successors.
	id      string
	names   *names
	tracker *tracker

	// The tracker's lock guards these.
	sweeper clock.Timer
	idle    int // sweeps since the last call

	closed atomic.Bool
	done   chan struct{} // closed with it
}

var _ middleware.InitializeMiddleware = (*Interceptor)(nil)

// Each interceptor has a middleware ID of its own, so that several can share a client.
const idPrefix = "kclguard#"

var lastID atomic.Uint64

// New returns an interceptor, or an error that names the field that makes no sense.
func New(cfg Config) (*Interceptor, error) {
	if cfg.Observe == nil {
		return nil, errors.New("the Observe function is required")
	}
	if err := cfg.Codes.Validate(); err != nil {
		return nil, fmt.Errorf("in Codes, %w", err)
	}
	cfg.Codes = maps.Clone(cfg.Codes)
	if cfg.Codes == nil {
		cfg.Codes = codes.Default()
	}
	cfg.Clock = cmp.Or(cfg.Clock, clock.Real())
	return &Interceptor{
		cfg:     cfg,
		id:      fmt.Sprint(idPrefix, lastID.Add(1)),
		names:   newNames(cfg.Stream, cfg.Tables),
		tracker: &tracker{iterators: newIterators()},
		done:    make(chan struct{}),
	}, nil
}

// Next returns the interceptor for the worker that replaces this one's. The two know the same
// iterators, and count as one in Attach and Detach.
func (i *Interceptor) Next(observe func(detector.Observation)) *Interceptor {
	cfg := i.cfg
	cfg.Observe = observe
	i.names.learnAnew()
	return &Interceptor{cfg: cfg, id: i.id, names: i.names, tracker: i.tracker, done: make(chan struct{})}
}

// ID names the middleware on a stack.
func (i *Interceptor) ID() string { return i.id }

// Attach adds the middleware to the stack of a call, unless it is there already.
// It is an option for the APIOptions of an aws.Config or of a client.
func (i *Interceptor) Attach(stack *middleware.Stack) error {
	if _, attached := stack.Initialize.Get(i.id); attached {
		return nil
	}
	return stack.Initialize.Add(i, middleware.After)
}

// Detach is the option that undoes an earlier Attach.
func (i *Interceptor) Detach(stack *middleware.Stack) error {
	return remove(stack, func(id string) bool { return id == i.id })
}

// DetachAll is the option that undoes every earlier Attach, for calls that no guard should see.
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

// HandleInitialize observes one call.
func (i *Interceptor) HandleInitialize(
	ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	var req Request
	if !i.Begin(ctx, in, &req) {
		return next.HandleInitialize(ctx, in)
	}
	defer i.End(&req)

	out, metadata, err := next.HandleInitialize(ctx, in)
	seen, counts := i.Answer(&req, out, err)
	subscribes := seen.Call.Operation == api.SubscribeToShard && err == nil
	if subscribes && i.Watch(&req, out, i.emit) {
		return out, metadata, err
	}
	if counts {
		i.emit(seen)
	}
	return out, metadata, err
}

func (i *Interceptor) emit(seen detector.Observation) {
	if !i.closed.Load() {
		i.cfg.Observe(seen)
	}
}

// Close ends the observations, the timer and the goroutines that watch
// subscriptions. Calls and subscriptions go on undisturbed. It is idempotent.
func (i *Interceptor) Close() {
	i.tracker.mu.Lock()
	defer i.tracker.mu.Unlock()
	if i.closed.Swap(true) {
		return
	}
	close(i.done)
	if i.sweeper != nil {
		i.sweeper.Stop()
	}
}
