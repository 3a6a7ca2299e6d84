package kclguard

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"

	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/tap"
	"github.com/kclguard/kclguard/internal/tenure"
)

// session is the guard's view of one worker, whose calls go through the tap to the
// judge. Each worker gets a new session, so nothing that an old worker does can reach
// its successor.
type session struct {
	parts
	worker *tenure.Tenure
	tap    *tap.Tap
	failed <-chan struct{} // closed at this worker's failure

	called    atomic.Bool
	lastError atomic.Pointer[detector.Streak] // that was no denial
	fenced    atomic.Bool
	// underRun is set if the clients from Guard.Wrap are the worker's own.
	underRun atomic.Bool
}

// newSession returns the session that a guard has before Run or Supervise.
func newSession(p parts, worker *tenure.Tenure) (*session, error) {
	s := &session{parts: p, worker: worker, failed: p.reporter.follow(worker)}
	var err error
	s.tap, err = tap.New(tap.Config{
		Judge:  p.judge,
		Prober: p.prober,
		Stream: p.cfg.Stream,
		Tables: append([]string{p.cfg.LeaseTable}, p.cfg.OtherTables...),
		Codes:  p.cfg.Codes,
	}, worker, s.observe)
	return s, err
}

// next turns the guard to a new worker. This session must have ended.
func (s *session) next(supervised bool) *session {
	worker := s.worker.Next(supervised)
	s.judge.Begin(worker)
	if s.prober != nil {
		s.prober.NextWorker(worker)
	}
	next := &session{parts: s.parts, worker: worker}
	next.tap = s.tap.Next(worker, next.observe)
	next.failed = s.reporter.follow(worker)
	return next
}

// observe runs on every call, so a healthy one must get through without allocating.
func (s *session) observe(o fact.Observation) {
	if o.Err != nil && o.Outcome != detector.Unanswered && !s.worker.Ended() {
		s.noteError(&o)
	}
	if o.Carried && o.Event == fact.ShardOpened {
		s.reporter.logCarry(o.Shard, *o.From)
	}
	s.judge.Observe(&o)
	// Without Run, a call is the only sign of a start.
	if s.worker.OnlyWatched() && !s.called.Load() && s.judge.MayOwn(o.Call) {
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
	if strings.HasPrefix(o.Class.Code, "ExpiredToken") {
		s.credentials.Look()
	}
	if o.Outcome == detector.Errored && !errors.Is(o.Err, context.Canceled) {
		s.lastError.Store(&detector.Streak{Call: o.Call, Role: s.judge.Role(o.Call), Class: o.Class, Err: o.Err})
	}
}

// attachWrapped is for a call on a client from Guard.Wrap.
func (s *session) attachWrapped(stack *middleware.Stack) error {
	if s.underRun.Load() {
		return s.attachWorkers(stack)
	}
	return s.tap.Attach(stack)
}

// attachWorkers is for a call on one of the worker's own clients, which the fence may refuse. It
// counts for this session or for none.
func (s *session) attachWorkers(stack *middleware.Stack) error {
	if s.worker.Ended() {
		return s.tap.AttachWithGate(stack, s.refuse)
	}
	return s.tap.Attach(stack)
}

// end stops watching, and returns the alarm if the worker has failed. It is idempotent.
func (s *session) end() *alarm {
	s.worker.End()
	s.tap.Close()
	s.judge.End()
	return s.reporter.alarm()
}
