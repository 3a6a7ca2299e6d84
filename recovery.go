package kclguard

// A failure stands until there is evidence that it is over. That a new worker starts is
// not enough: a locked-out KCL starts well, and makes its first read a minute later.

import (
	"context"
	"log/slog"
	"slices"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/judge"
)

// outage is what the reporter keeps beside the failure that the status shows. This file has all the
// transitions of both, and they need the reporter's lock. The reporter alone decides which failure
// is to be disproved. The judge is only told the call to watch.
type outage struct {
	announced *Failure // the last that OnFailure was told of
	beneath   *Failure // a lock-out that stands behind a failure which starting cures
	vouched   bool     // other evidence has disproved the failure
}

// isAnnounced reports whether OnFailure has been told of the same cause in this outage.
func (o *outage) isAnnounced(f *Failure) bool { return o.announced != nil && o.announced.sameCause(f) }

// begin takes in a worker's failure. If that is only the standing one again, the standing one stays.
func (r *reporter) begin(f *Failure) {
	standing := r.failure
	switch {
	case !f.curedByStarting():
		r.beneath = nil
	case standing != nil && !standing.curedByStarting():
		r.beneath = standing
	}

	if r.isAnnounced(f) && standing.sameCause(f) && standing.curedByStarting() == f.curedByStarting() {
		r.show(standing)
	} else {
		r.show(f)
	}
	r.announced = f
}

// show makes f the failure that the status shows, and so the one to disprove.
func (r *reporter) show(f *Failure) {
	r.failure = f
	r.vouched = false
	if f.Symptom != "" {
		r.judge.Await(detector.Call{}, "")
	} else {
		r.judge.Await(f.call, f.Kind)
	}
}

// review ends or replaces the failure of an earlier worker, if the evidence allows.
func (r *reporter) review(snap judge.Snapshot) {
	evidence := snap.Awaited
	running := r.worker.started && r.following()
	allowed := evidence.Allowed()
	// One fix may have ended all denials. So only one that was seen after the fix counts.
	next := slices.IndexFunc(snap.Streaks, func(s detector.Streak) bool { return s.PreventsReading() && s.Last.After(evidence.AllowedAt) })
	switch {
	case running && r.failure.curedByStarting() && r.beneath != nil:
		r.show(r.beneath)
		r.beneath = nil
	case running && (r.failure.curedByStarting() || r.vouched || allowed && !evidence.ByProbe):
		r.resume()
	case allowed && evidence.ByProbe && next >= 0:
		// The operator must not chase a permission that is back while another is still
		// missing. It is the same outage, so OnFailure is not told.
		r.show(r.newFailure(judge.VerdictOf(snap.Streaks[next]), snap))
		r.announced = r.failure
		r.beneath = nil
		r.logProblem(slog.LevelWarn, "consumer still locked out", r.failure.problem())
	case running && allowed && !slices.ContainsFunc(snap.Streaks, detector.Streak.PreventsReading):
		r.resume()
	}
}

func (r *reporter) resume() {
	if r.failure.Symptom == "" {
		r.log(slog.LevelInfo, "access is back")
	}
	r.failure = nil
	r.announced = nil
	r.waiting = ""
	r.forgetOldWorkers()
}

func (r *reporter) forgetOldWorkers() {
	denied := r.judge.Resume()
	if r.prober != nil {
		r.prober.ForgetOldWorkers(denied)
	}
	r.list(r.judge.Snapshot())
}

// awaitOtherEvidence serves a worker that never makes the call that was denied: a
// standby, or a consumer that needed the call only once. After a whole reset gap
// without trouble, it is enough that ready agrees or, if the call is not essential,
// that the worker reads. Ready may be nil.
func (s *session) awaitOtherEvidence(ctx context.Context, ready func(context.Context) bool) {
	for {
		before := s.judge.Snapshot().Awaited
		if s.await(ctx.Done(), s.judge.Times.ResetGap()) {
			return
		}
		failure, snap := s.reporter.standingFailure(), s.judge.Snapshot()
		if failure == nil {
			return
		}
		if snap.Awaited != before || !snap.CallsStream || slices.ContainsFunc(snap.Streaks, troublesWorker) {
			continue
		}
		reads := !snap.LastRead.IsZero() && failure.role != detector.Essential
		agreed := reads || s.standsByAfterKMS(failure, snap) || ready != nil && ready(ctx)
		if agreed && s.judge.Snapshot().Awaited == before { // Ready may have taken long
			s.reporter.vouch(failure)
		}
	}
}

// standsByAfterKMS is for the one failure that neither a probe nor Ready can disprove: only a record in a
// subscription can. A worker that has long had no subscription is not locked out of anything.
func (s *session) standsByAfterKMS(f *Failure, snap judge.Snapshot) bool {
	idle := snap.Subscriptions == 0 && s.cfg.Clock.Now().Sub(snap.LastRead) >= s.judge.Times.ResetGap()
	return f.Kind == codes.KMS && f.call.Operation == api.SubscribeToShard && idle
}

// troublesWorker leaves out the denials that only an earlier worker has met.
func troublesWorker(s detector.Streak) bool {
	return s.Role != detector.Absorbed && (s.Own || !s.Class.Terminal())
}

// vouch ends a failure, unless another has replaced it. It takes the lock.
func (r *reporter) vouch(f *Failure) { r.update(func() { r.vouched = r.failure == f }) }
