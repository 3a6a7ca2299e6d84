// Package tap is a guard's middleware. Package interceptor names each call and finds its outcome. The tap
// adds what the call shows of shards and leases, and keeps it for probes.
//
// It also makes the guard's two changes to a call: it moves an opening at LATEST (opening.go), and
// refuses the reads of a worker that ignores its stop (gate.go).
package tap

import (
	"context"

	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/interceptor"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/judge"
	"github.com/kclguard/kclguard/internal/probe"
	"github.com/kclguard/kclguard/internal/tenure"
)

// Config configures a [Tap].
type Config struct {
	Judge  *judge.Judge
	Prober *probe.Prober // nil without probes

	// Stream and Tables are the consumer's names or ARNs, as the user has given them.
	Stream string
	Tables []string
	Codes  codes.Set
}

// Tap is the middleware of one worker. It is safe for concurrent use.
type Tap struct {
	cfg     Config
	calls   *interceptor.Interceptor
	worker  *tenure.Tenure // once that is over, nothing is observed
	observe func(fact.Observation)
}

var _ middleware.InitializeMiddleware = (*Tap)(nil)

// New returns the tap of a guard's first worker.
func New(cfg Config, worker *tenure.Tenure, observe func(fact.Observation)) (*Tap, error) {
	t := &Tap{cfg: cfg, worker: worker, observe: observe}
	var err error
	t.calls, err = interceptor.New(interceptor.Config{
		Observe: t.emitOverdue,
		Stream:  cfg.Stream,
		Tables:  cfg.Tables,
		Codes:   cfg.Codes,
		Clock:   cfg.Judge.Clock,
	})
	return t, err
}

// Next returns the tap of the worker that follows. The two count as one on a stack.
func (t *Tap) Next(worker *tenure.Tenure, observe func(fact.Observation)) *Tap {
	next := &Tap{cfg: t.cfg, worker: worker, observe: observe}
	next.calls = t.calls.Next(next.emitOverdue)
	return next
}

// ID is the interceptor's, so that interceptor.DetachAll removes a tap too.
func (t *Tap) ID() string { return t.calls.ID() }

// Attach adds the middleware to the stack of a call, unless it is there already.
func (t *Tap) Attach(stack *middleware.Stack) error {
	if t.cfg.Prober != nil {
		t.cfg.Prober.Prepare(stack)
	}
	if _, attached := stack.Initialize.Get(t.ID()); attached {
		return nil
	}
	if err := tapEvents(stack); err != nil {
		return err
	}
	return stack.Initialize.Add(t, middleware.After)
}

// NoteHomeRegion takes the region of a config that the guard has wrapped.
func (t *Tap) NoteHomeRegion(region string) { t.calls.NoteHomeRegion(region) }

// Close is called once the worker's tenure has ended. It stops the timers, but the worker's last
// calls are still observed. It is idempotent.
func (t *Tap) Close() { t.calls.Close() }

// HandleInitialize observes one call.
func (t *Tap) HandleInitialize(
	ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	return t.handle(ctx, in, next, nil)
}

// handle observes one call, unless refuse fails it. Refuse may be nil.
func (t *Tap) handle(
	ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler, refuse Refuse,
) (out middleware.InitializeOutput, metadata middleware.Metadata, err error) {
	var req interceptor.Request
	if !t.calls.Begin(ctx, in, &req) {
		return next.HandleInitialize(ctx, in)
	}
	defer t.calls.End(&req)
	t.showRequest(req.Call, in)

	if refuse != nil && !req.Untraced {
		if err := refuse(req.Call, req.Shard); err != nil {
			return out, metadata, err
		}
	}
	if req.Untraced || t.worker.Over() {
		out, metadata, err = next.HandleInitialize(ctx, in)
		if answer, counts := t.calls.Answer(&req, out, err); counts {
			t.emit(&fact.Observation{Observation: answer})
		}
		return out, metadata, err
	}

	seen := fact.Observation{Observation: detector.Observation{Call: req.Call, Shard: req.Shard}, Chain: req.Chain}
	t.beforeCall(&seen, in)
	sendCtx, events := t.listen(ctx, &seen)
	out, metadata, err = t.send(sendCtx, &seen, in, next)
	t.afterCall(&seen, &req, in, out, err)
	events.open()
	return out, metadata, err
}

// send passes a call on. It times a read, and may move an opening.
func (t *Tap) send(
	ctx context.Context, seen *fact.Observation, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	if seen.From != nil {
		return t.open(ctx, seen, in, next)
	}
	if seen.Call.Operation != api.GetRecords || !t.cfg.Judge.WantsReadsTimed() {
		return t.forward(ctx, seen, in, next)
	}
	began := t.cfg.Judge.Clock.Now()
	out, metadata, err := t.forward(ctx, seen, in, next)
	seen.Took = t.cfg.Judge.Clock.Now().Sub(began)
	return out, metadata, err
}

func (t *Tap) forward(
	ctx context.Context, seen *fact.Observation, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	if t.cfg.Prober == nil || t.worker.Ended() {
		return next.HandleInitialize(ctx, in)
	}
	return t.cfg.Prober.Forward(ctx, seen.Call, seen.Shard, in, next)
}

// emitOverdue gets the only observations that the interceptor makes by itself.
func (t *Tap) emitOverdue(overdue detector.Observation) {
	t.emit(&fact.Observation{Observation: overdue})
}

func (t *Tap) emit(seen *fact.Observation) {
	if !t.worker.Over() {
		seen.Worker = t.worker
		t.observe(*seen)
	}
}
