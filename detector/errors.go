package detector

// Errors other than denials are reported once they have lasted, and stop no worker that goes on trying.

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/api"
)

const (
	// debtPerError is how many successes it takes to forget an error. So a call stays listed
	// while more than one in four fails.
	debtPerError = 3
	// maxDebt bounds the wait once all succeed.
	maxDebt = 30
)

func (r *Rule) onError(o *Observation, w Worker, now time.Time) {
	if o.Probe || w.HandsOver || r.Role(o.Call) == Absorbed {
		return
	}
	s := r.extend(o, now)
	if s == nil {
		return
	}
	run := s.extendRun(o, now)
	run.debt = min(run.debt+debtPerError, maxDebt)
	if run.succeeded {
		run.intermittent = true
	}
	run.succeeded = false
	run.hitError = o.Outcome == Errored && !errors.Is(o.Err, context.Canceled)
	r.review(s, ceased)
}

// lasting is about one shard. One success hides a run, unless it has come back before.
func (r *Rule) lasting(run *run) bool {
	return run.last.Sub(run.since) >= r.times.Threshold && (!run.succeeded || run.intermittent)
}

// failsEverywhere reports whether a call has failed for the threshold on whichever
// shard it was tried. An iterator that has expired says nothing of the other shards.
func (r *Rule) failsEverywhere(s *streak) bool {
	lasts := !s.failingSince.IsZero() && s.Last.Sub(s.failingSince) >= r.times.Threshold
	return lasts && !s.isOfExpiredIterators()
}

// readsMeetErrors reports whether the worker is trying to read, and only errors are in its way.
func (r *Rule) readsMeetErrors(now time.Time) bool {
	return slices.ContainsFunc(r.streaks, func(s *streak) bool {
		isRead := s.Call.Operation == api.GetRecords || s.Call.Operation == api.SubscribeToShard
		return isRead && !s.isDenial() && !s.isOfExpiredIterators() && now.Sub(s.Last) < r.times.Threshold
	})
}

func (s *streak) isOfExpiredIterators() bool {
	return s.Class.Code == api.ExpiredIterator && !s.isDenial()
}

// repay sets a success on a shard against the errors of its call.
func (r *Rule) repay(s *streak, shard string) {
	if s.runs[shard] == nil {
		shard = ""
	}
	run := s.runs[shard]
	if run == nil && s.failingSince.IsZero() {
		return
	}
	s.failingSince = time.Time{}
	if run != nil {
		run.debt--
		run.succeeded = true
		run.hitError = false
		if run.debt == 0 {
			delete(s.runs, shard)
		}
	}
	r.review(s, succeeded)
	if len(s.runs) == 0 {
		r.forget(s, succeeded)
	}
}

// ForgetExpiredIterator is for when the consumer gets another iterator or gives a shard up. An
// iterator expires during every slow batch, and that has dealt with it.
func (r *Rule) ForgetExpiredIterator() {
	for _, s := range slices.Backward(r.streaks) {
		if s.isOfExpiredIterators() {
			r.forget(s, succeeded)
		}
	}
}
