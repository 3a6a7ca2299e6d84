package kclguard

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/internal/judge"
	"github.com/kclguard/kclguard/internal/observe"
	"github.com/kclguard/kclguard/internal/redact"
	"github.com/kclguard/kclguard/internal/sdkconfig"
)

// session is the guard's view of one worker, whose calls go through the observer to the
// judge. Each worker gets a new session, so nothing that an old worker does can reach
// its successor.
type session struct {
	parts
	number   int // zero for the session that a guard has before Run
	observer *observe.Observer
	failed   <-chan struct{} // closed at this worker's failure

	called        atomic.Bool
	lastError     atomic.Pointer[judge.Streak] // that was no denial
	ended, fenced atomic.Bool
}

// newSession follows previous, which must have ended. It is nil for the first session.
func newSession(p parts, previous *session) *session {
	s := &session{parts: p}
	cfg := observe.Config{Observe: s.observe, Carry: s.carry, Stream: p.cfg.Stream, Codes: p.cfg.Codes, Clock: p.cfg.Clock}
	if p.prober != nil {
		cfg.Send = p.prober.Forward
	}
	if previous == nil {
		s.observer = observe.New(cfg, nil)
	} else {
		s.observer, s.number = observe.New(cfg, previous.observer), p.judge.Begin(previous.number > 0)
		if p.prober != nil {
			p.prober.NextWorker(previous.number > 0)
		}
	}
	s.failed = p.reporter.follow()
	return s
}

// observe runs on every call, so a healthy one must get through without allocating.
func (s *session) observe(o *judge.Observation) {
	// Another stream's reads are another consumer's business, on clients that it shares with this one.
	if o.Err != nil && o.Outcome != judge.Unanswered && (s.judge.Owns(o.Call) || !o.Call.IsStreamRead()) {
		s.counters.add(o)
		if o.Outcome == judge.Errored && !errors.Is(o.Err, context.Canceled) {
			s.lastError.Store(&judge.Streak{Call: o.Call, Role: s.judge.Role(o.Call), Class: o.Class, Err: o.Err})
		}
	}
	o.Worker = s.number
	s.judge.Observe(o)
	// Without Run, a call is the only sign of a start.
	if s.number == 0 && !s.called.Load() && s.judge.Owns(o.Call) && !s.called.Swap(true) {
		s.reporter.startUnattended()
	}
}

func (s *session) carry(call judge.Call, shard string) (judge.Position, bool) {
	at, carried := s.judge.Carry(call, shard)
	if carried {
		where := slog.Time("from", at.Timestamp)
		if at.SequenceNumber != "" {
			where = slog.String("after", redact.Text(at.SequenceNumber))
		}
		s.cfg.Logger.Info("kclguard: position carried over", "shard", redact.Text(shard), where)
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
		if s.ended.Load() {
			return exclude(stack)
		}
		return s.attach(stack)
	})
}

var errFenced = errors.New("kclguard: this worker has been told to stop, so it may no longer read")

// refuse is the fence, which ends a worker that ignores Shutdown: the Go KCL waits
// for a parent shard until a read of its lease fails. Writes pass, so that the last
// checkpoint is saved. So do calls to other tables, which a batch in hand may need.
func (s *session) refuse(call judge.Call) error {
	reads := call.IsStreamRead() || call.Operation == "GetItem" || call.Operation == "BatchGetItem" ||
		call.Operation == "Query" || call.Operation == "Scan"
	if reads && s.fenced.Load() && s.judge.Owns(call) {
		return errFenced
	}
	return nil
}

// end stops watching, and returns the alarm if the worker has failed. It is idempotent.
func (s *session) end() *alarm {
	s.ended.Store(true)
	s.observer.Close()
	s.judge.End()
	return s.reporter.unfollow()
}
