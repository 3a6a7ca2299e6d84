package kclguard

// A failure stands until there is evidence that it is over. That a new worker starts is
// not enough: a locked-out KCL starts well, and makes its first read a minute later.

import (
	"context"
	"log/slog"
	"slices"

	"github.com/kclguard/kclguard/internal/judge"
)

// show makes f the failure that the status shows, and so the one to disprove. Like
// review and resume, it needs the reporter's lock.
func (r *reporter) show(f *Failure) {
	r.failure, r.vouched = f, false
	if f.Symptom == "" {
		r.judge.Await(f.call, f.Kind)
	} else {
		r.judge.Await(judge.Call{}, "")
	}
}

// review ends or replaces the failure of an earlier worker, if the evidence allows.
func (r *reporter) review(snap judge.Snapshot) {
	evidence, running := snap.Awaited, r.workerStarted && r.failed != nil
	allowed := !evidence.AllowedAt.IsZero()
	// One fix may have ended all denials. So only one that was seen after the fix counts.
	next := slices.IndexFunc(snap.Streaks, func(s judge.Streak) bool { return s.PreventsReading() && s.Last.After(evidence.AllowedAt) })
	switch {
	case running && r.failure.curedByStarting() && r.beneath != nil:
		r.show(r.beneath)
		r.beneath = nil
	case running && (r.failure.curedByStarting() || r.vouched || allowed && !evidence.ByProbe):
		r.resume()
	case allowed && evidence.ByProbe && next >= 0:
		// The operator must not chase a permission that is back while another is still
		// missing. It is the same outage, so OnFailure is not told.
		r.show(r.newFailure(judge.Verdict{Streak: snap.Streaks[next]}, snap))
		r.announced, r.beneath = r.failure, nil
		r.logProblem(slog.LevelWarn, "consumer still locked out", r.failure.problem())
	case running && allowed && !slices.ContainsFunc(snap.Streaks, judge.Streak.PreventsReading):
		r.resume()
	}
}

func (r *reporter) resume() {
	r.failure, r.announced, r.waiting = nil, nil, ""
	r.log(slog.LevelInfo, "access is back")
	r.forgetOldWorkers()
}

func (r *reporter) forgetOldWorkers() {
	if denied := r.judge.Resume(); r.prober != nil {
		r.prober.ForgetOldWorkers(denied)
	}
	r.list(r.judge.Snapshot())
}

// awaitOtherEvidence serves a worker that never makes the call that was denied: a
// standby, or a consumer that needed the call only once. After a whole reset gap
// without trouble, it is enough that ready agrees or, if the call is not essential,
// that the worker reads. Ready may be nil.
func (s *session) awaitOtherEvidence(ctx context.Context, ready func(context.Context) bool) {
	needed := func(s judge.Streak) bool { return s.Role != judge.Absorbed && (s.Own || !s.Class.Terminal()) }
	for before := s.judge.Snapshot(); !s.await(ctx.Done(), s.judge.ResetGap()); before = s.judge.Snapshot() {
		failure, snap := s.reporter.standingFailure(), s.judge.Snapshot()
		if failure == nil {
			return
		}
		if snap.Awaited != before.Awaited || !snap.CallsStream || slices.ContainsFunc(snap.Streaks, needed) {
			continue
		}
		reads := snap.HasRead && s.judge.Role(failure.call) != judge.Essential
		if (reads || ready != nil && ready(ctx)) && s.judge.Snapshot().Awaited == snap.Awaited {
			s.reporter.update(func() { s.reporter.vouched = s.reporter.failure == failure })
		}
	}
}
