package detector

// This file is docs/rule.md, under its numbers and in its order. Rule 9 needs the worker's error, which only a guard
// gets, so it is in internal/judge/blame.go.

import (
	"slices"
	"time"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/timing"
)

// onDenied is rule 1: a denial opens or extends the streak of its call.
func (r *Rule) onDenied(o *Observation, w Worker, now time.Time) *Verdict {
	known := r.denialsOf(o.Call)
	if o.Probe && known != nil && known.isKMS() && o.Class.Kind != codes.KMS {
		known.failingSince = time.Time{} // the probe did not get as far as the key, which may long be back
	}
	if known != nil && o.Class.Kind == codes.KMS && !known.reachedKey {
		known.restartClock() // the call has got as far as the key, so what denied it before is over
	}
	if !o.Probe {
		r.lastDenial = Streak{Call: o.Call, Role: r.Role(o.Call), Since: now, Last: now, Class: o.Class, Err: o.Err}
	}

	s := r.extend(o, now)
	if s == nil {
		return nil
	}
	s.countDenial(o, now)
	r.review(s, ceased)
	if r.mature(s, now) && r.needed(s, o, w, now) {
		return &Verdict{Streak: s.Streak}
	}
	return nil
}

// onAllowed is rule 2: only the same call ends a streak. It is remembered for rules 6 and 8.
func (r *Rule) onAllowed(s *streak, o *Observation, w Worker) {
	if s.isKMS() && isEmptyRead(o) {
		s.countEmptyRead(repeatsDeniedRead(s, o, w))
	}
	if !disproves(s, o) {
		return
	}
	s.countSuccess(o)
	if !s.isOnlyOnOtherShards(o.Shard) {
		s.end(o)
	}
	r.review(s, succeeded)
}

// disproves is rule 3: only a record shows that KMS allows reads again.
func disproves(s *streak, o *Observation) bool {
	if o.Outcome == Delivered { // the subscription itself was allowed long ago
		return s.isKMS()
	}
	return o.Outcome.Disproves(s.Class.Kind)
}

func isEmptyRead(o *Observation) bool {
	return o.Outcome == Heartbeat || o.Outcome == Empty && o.Call.Operation == api.GetRecords
}

// repeatsDeniedRead is the exception to rule 3. A probe repeats the very read that was denied. A
// worker does if it goes back to a fixed place on a shard that was denied, and reads on to its tip.
// From LATEST it would have passed the denied records by.
func repeatsDeniedRead(s *streak, o *Observation, w Worker) bool {
	return o.Probe || w.SkippedNothing && s.runs[o.Shard] != nil
}

// expire is rule 4: a long pause ends a streak. One that may yet turn out to be a stall
// ends only once the worker has shown that it outlived the gap.
func (r *Rule) expire(w Worker, now time.Time) {
	for _, s := range slices.Backward(r.streaks) {
		until := now
		if r.canStall(s, w) {
			until = r.lastSignOfLife
		}
		cutoff := until.Add(-r.resetGap())
		dropped, why := s.dropRunsBefore(cutoff)
		if s.Last.Before(cutoff) {
			r.forget(s, why)
		} else if dropped {
			r.review(s, why)
		}
		if !s.isDenial() && now.Sub(s.Last) > r.resetGap() {
			r.show(s, false, ceased) // it may yet explain a silence, but it no longer fails
		}
	}
}

// mature is rule 5: the worker was first denied at least the threshold ago.
func (r *Rule) mature(s *streak, now time.Time) bool {
	if s.failingSince.IsZero() {
		return false
	}
	return now.Sub(s.failingSince) >= r.times.Threshold && s.denials >= s.denialsNeeded()
}

const (
	relapsesIfOnAndOff  = 2
	denialsIfOnAndOff   = 10
	denialsIfEmptyReads = 3
)

// denialsNeeded is rule 6: a denial that comes and goes takes more proof.
func (s *streak) denialsNeeded() int {
	switch {
	case s.onAndOff():
		return denialsIfOnAndOff
	case s.emptyReads:
		return denialsIfEmptyReads
	default:
		return 1
	}
}

func (s *streak) onAndOff() bool { return s.relapses >= relapsesIfOnAndOff }

// needed is rule 7: a mature streak is a failure if the worker cannot do without the call.
func (r *Rule) needed(s *streak, denial *Observation, w Worker, now time.Time) bool {
	oneSubscription := denial.Call.Operation == api.SubscribeToShard && denial.Shard != "" && !denial.Probe
	switch {
	case oneSubscription && hasSoundSubscriptions(s, w):
		return false // they are renewed too seldom for rule 2
	case s.Role == Discovery:
		return !r.reading(w, now) && !r.readsMeetErrors(now)
	default:
		return s.Role == Essential
	}
}

// hasSoundSubscriptions is about the other shards. Under KMS, a subscription stays open until a
// record comes, so one on a shard that has been denied too does not count.
func hasSoundSubscriptions(s *streak, w Worker) bool {
	otherDeniedShards := 0
	if s.isKMS() {
		otherDeniedShards = len(s.runs) - 1
	}
	return w.OtherSubscriptions > otherDeniedShards
}

// reading reports whether the worker has been reading lately. If nothing shows what it does between
// two reads, it gets the benefit of the doubt.
func (r *Rule) reading(w Worker, now time.Time) bool {
	patience := r.times.Threshold
	if w.BatchesUnseen && now.Sub(w.LastInBatch) < patience {
		return true
	}
	if w.BatchesUnseen && !r.pace.denied {
		patience = r.times.Patience(w.InBatch, r.pace.longestPause)
	}
	return now.Sub(timing.Later(r.pace.lastRead, r.lastHeld)) < patience
}

// checkStall is rule 8: a worker that shows no sign of life after a denial has stalled. So has a
// supervised loop after any error. It returns nil unless that is a failure.
func (r *Rule) checkStall(w Worker, now time.Time) *Verdict {
	s := r.latestThatCanStall(w)
	silent := now.Sub(r.lastSignOfLife) > r.resetGap()
	if s == nil || !silent || r.reading(w, now) {
		return nil
	}
	if !r.profile.ReportSilence || w.Supervised {
		s.Silent = true
		return &Verdict{Streak: s.Streak, Stalled: true}
	}
	// An unknown consumer may only be slow to retry.
	if !s.Silent {
		s.Silent = true
		r.changed = true
		r.review(s, ceased)
	}
	return nil
}

func (r *Rule) latestThatCanStall(w Worker) (latest *streak) {
	for _, s := range r.streaks {
		if r.canStall(s, w) && (latest == nil || s.Last.After(latest.Last)) {
			latest = s
		}
	}
	return latest
}

func (r *Rule) canStall(s *streak, w Worker) bool {
	if !s.isDenial() {
		return r.profile.ReportSilence && w.Supervised && s.lastTryHitError()
	}
	counts := r.profile.Stall && s.Role == Essential || r.profile.ReportSilence && s.Role != Absorbed
	return counts && s.refused
}

// noteHolding is for the signs of life that are no calls.
func (r *Rule) noteHolding(w Worker, now time.Time) {
	if w.HoldsShard {
		r.lastHeld = now
	}
	if w.HoldsShard || w.StandsBy {
		r.lastSignOfLife = now
	}
}

// isSignOfLife is for the calls of rule 8.
func (r *Rule) isSignOfLife(o *Observation, w Worker) bool {
	switch {
	case o.Probe || !r.owns(o.Call):
		return false
	case o.Outcome == Unanswered:
		return true
	case r.Role(o.Call) == Absorbed:
		return false
	case o.Outcome.Failed() || r.profile.ReportSilence:
		return true
	default:
		return !w.Routine
	}
}
