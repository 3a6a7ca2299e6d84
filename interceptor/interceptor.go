// Package interceptor has [DetachAll], which hides a call from every guard.
//
// The names that are marked as deprecated are a guard's middleware, for use without a guard. It
// turns the calls of Kinesis and DynamoDB clients into observations for a detector, and changes
// no result and no error.
package interceptor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"

	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/scope"
	"github.com/kclguard/kclguard/internal/tap"
	"github.com/kclguard/kclguard/internal/tenure"
)

// Config configures an [Interceptor].
//
// Deprecated: A kclguard.Guard does this wiring itself. It keeps working, and gets nothing new.
type Config struct {
	// Observe receives every observation, on the goroutine of the call or of a
	// subscription's watcher. It must be quick and safe for concurrent use, as
	// [detector.Detector.Observe] is. Required.
	Observe func(detector.Observation)

	// Stream is the name given to a Kinesis call that names no stream, if its
	// iterator or page token did not pass through the interceptor. It may be empty.
	Stream string

	// Codes says which errors are denials. Nil means [codes.Default].
	Codes codes.Set

	// Clock times subscriptions and unanswered calls. Nil means the real one.
	Clock clock.Clock
}

// Interceptor observes the calls of the clients that it is attached to. It is
// safe for concurrent use.
//
// Deprecated: A kclguard.Guard does this wiring itself. It keeps working, and gets nothing new.
type Interceptor struct {
	observer *tap.Observer
	worker   *tenure.Tenure
}

// New returns an interceptor, or an error that names the field that makes no sense.
//
// Deprecated: A kclguard.Guard does this wiring itself. It keeps working, and gets nothing new.
func New(cfg Config) (*Interceptor, error) {
	if cfg.Observe == nil {
		return nil, errors.New("the Observe function is required")
	}
	if err := cfg.Codes.Validate(); err != nil {
		return nil, fmt.Errorf("in Codes, %w", err)
	}
	inner := tap.Config{Worker: tenure.New(), Observe: cfg.tell, Scope: scope.New(scope.Config{Stream: cfg.Stream, EveryTable: true}), Codes: maps.Clone(cfg.Codes), Clock: cmp.Or(cfg.Clock, clock.Real())}
	if inner.Codes == nil {
		inner.Codes = codes.Default()
	}
	return &Interceptor{observer: tap.New(inner, nil), worker: inner.Worker}, nil
}

func (c *Config) tell(o *fact.Observation) {
	seen := o.Observation
	// A detector sees no events, so only the subscription itself can end a KMS denial there.
	if seen.Outcome == detector.Empty && seen.Call.Operation == api.SubscribeToShard {
		seen.Outcome = detector.Authorized
	}
	if seen.Outcome != fact.NoOutcome && !seen.Outcome.IsEvent() {
		c.Observe(seen)
	}
}

// Attach adds the middleware to the stack of a call, unless it is there already.
// It is an option for the APIOptions of an aws.Config or of a client.
func (i *Interceptor) Attach(stack *middleware.Stack) error { return i.observer.Attach(stack) }

// Detach is the option that undoes an earlier Attach.
func (i *Interceptor) Detach(stack *middleware.Stack) error { return i.observer.Detach(stack) }

// DetachAll is the option that undoes every earlier Attach, for calls that no
// guard should see.
func DetachAll(stack *middleware.Stack) error { return tap.DetachAll(stack) }

// Close ends the observations, the timer and the goroutines that watch
// subscriptions. Calls and subscriptions go on undisturbed. It is idempotent.
func (i *Interceptor) Close() {
	i.worker.End()
	i.observer.StopTimer()
}
