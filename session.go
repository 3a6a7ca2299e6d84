package kclguard

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/judge/lockout"
	"github.com/kclguard/kclguard/internal/observe"
	"github.com/kclguard/kclguard/internal/sdkconfig"
	"github.com/kclguard/kclguard/internal/tenure"
)

// session is the guard's view of one worker, whose calls go through the observer to the
// judge. Each worker gets a new session, so nothing that an old worker does can reach
// its successor.
type session struct {
	parts
	worker   *tenure.Tenure
	observer *observe.Observer
	failed   <-chan struct{} // closed at this worker's failure

	called    atomic.Bool
	lastError atomic.Pointer[lockout.Streak] // that was no denial
	fenced    atomic.Bool
}

// newSession's observer knows the iterators that the previous one does, unless that is nil.
func newSession(p parts, worker *tenure.Tenure, previous *observe.Observer) *session {
	s := &session{parts: p, worker: worker}
	cfg := observe.Config{
		Worker:       worker,
		Observe:      s.observe,
		Carry:        s.carry,
		WantsCallers: p.judge.WantsCallers,
		Stream:       p.cfg.Stream,
		Codes:        p.cfg.Codes,
		Clock:        p.cfg.Clock,
	}
	if p.prober != nil {
		cfg.Send = p.prober.Forward
	}
	s.observer = observe.New(cfg, previous)
	s.failed = p.reporter.follow(worker)
	return s
}

// next turns the guard to a new worker. This session must have ended.
func (s *session) next() *session {
	worker := s.worker.Next()
	s.judge.Begin(worker)
	if s.prober != nil {
		s.prober.NextWorker(worker)
	}
	return newSession(s.parts, worker, s.observer)
}

// observe runs on every call, so a healthy one must get through without allocating.
func (s *session) observe(o *fact.Observation) {
	if o.Err != nil && o.Outcome != fact.Unanswered {
		s.noteError(o)
	}
	s.judge.Observe(o)
	// Without Run, a call is the only sign of a start.
	if s.worker.Unattended() && !s.called.Load() && s.judge.Owns(o.Call) {
		s.called.Store(true)
		s.reporter.startUnattended()
	}
}

func (s *session) noteError(o *fact.Observation) {
	// Another stream's reads are another consumer's business, on clients that it shares with this one.
	if o.Call.IsStreamRead() && !s.judge.Owns(o.Call) {
		return
	}
	s.counters.add(o)
	if o.Outcome == fact.Errored && !errors.Is(o.Err, context.Canceled) {
		s.lastError.Store(&lockout.Streak{Call: o.Call, Role: s.judge.Role(o.Call), Class: o.Class, Err: o.Err})
	}
}

func (s *session) carry(call fact.Call, shard string) (fact.Position, bool) {
	at, carried := s.judge.Carry(call, shard)
	if carried {
		s.reporter.logCarry(shard, at)
	}
	return at, carried
}

func (s *session) attach(stack *middleware.Stack) error {
	if s.prober != nil {
		s.prober.Prepare(stack)
	}
	return s.observer.Attach(stack)
}

// wrap returns the config that Supervise gives the session's worker. Its calls
// count for this session or for none, however often cfg goes through Guard.Wrap.
func (s *session) wrap(cfg aws.Config) aws.Config {
	exclude := s.observer.Exclude(s.refuse)
	return sdkconfig.With(cfg, func(stack *middleware.Stack) error {
		if s.worker.Ended() {
			return exclude(stack)
		}
		return s.attach(stack)
	})
}

var errFenced = errors.New("kclguard: this worker has been told to stop, so it may no longer read")

// refuse is the fence, which ends a worker that ignores Shutdown: the Go KCL waits
// for a parent shard until a read of its lease fails. Writes pass, so that the last
// checkpoint is saved. So do calls to other tables, which a batch in hand may need.
func (s *session) refuse(call fact.Call) error {
	reads := call.IsStreamRead() || call.Operation == "GetItem" || call.Operation == "BatchGetItem" ||
		call.Operation == "Query" || call.Operation == "Scan"
	if reads && s.fenced.Load() && s.judge.Owns(call) {
		return errFenced
	}
	return nil
}

// end stops watching, and returns the alarm if the worker has failed. It is idempotent.
func (s *session) end() *alarm {
	s.worker.End()
	s.observer.StopTimer()
	s.judge.End()
	return s.reporter.alarm()
}
