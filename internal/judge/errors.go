package judge

// Errors other than denials are reported once they have lasted, and stop nothing.

import (
	"slices"
	"time"
)

// An error is forgotten after this many successes, so a call stays listed while more
// than one in four fails. The cap bounds the wait once all succeed.
const debtPerError, maxDebt = 3, 30

func (j *Judge) onError(o *Observation, now time.Time) {
	// That is how a subscription passes to a peer, and the leases show whether one reads on.
	takenOver := o.Call.Operation == subscribeToShard && o.Class.Code == "ResourceInUseException" && j.shards.worker != ""
	if o.Probe || takenOver || j.Role(o.Call) == Absorbed {
		return
	}
	if s := j.extend(o, now); s != nil {
		r := s.runOf(o, now)
		r.debt = min(r.debt+debtPerError, maxDebt)
		r.intermittent, r.succeeded = r.intermittent || r.succeeded, false
		j.review(s, false)
	}
}

// lasting is about one shard. One success hides a run, unless it has come back before.
func (j *Judge) lasting(r *run) bool {
	return r.last.Sub(r.since) >= j.Threshold && (!r.succeeded || r.intermittent)
}

// failsEverywhere reports whether a call has failed for the threshold on whichever
// shard it was tried.
func (j *Judge) failsEverywhere(s *streak) bool {
	return !s.deniedSince.IsZero() && s.Last.Sub(s.deniedSince) >= j.Threshold
}

// onSuccess sets a success against the denials and the errors of its call.
func (j *Judge) onSuccess(o *Observation) {
	if len(j.streaks) == 0 || !o.Outcome.allowed() && o.Outcome != Delivered {
		return
	}
	if s := j.find(o.Call, true); s != nil {
		j.onAllowed(s, o)
	}
	if s := j.find(o.Call, false); s != nil && !o.Probe {
		j.repay(s, o.Shard)
	}
	if o.Call.Operation == getShardIterator && !o.Probe {
		j.forgetExpiredIterator()
	}
}

func (j *Judge) repay(s *streak, shard string) {
	if s.runs[shard] == nil {
		shard = ""
	}
	r := s.runs[shard]
	if r == nil && s.deniedSince.IsZero() {
		return
	}
	if s.deniedSince = (time.Time{}); r != nil {
		if r.debt, r.succeeded = r.debt-1, true; r.debt == 0 {
			delete(s.runs, shard)
		}
	}
	if j.review(s, true); len(s.runs) == 0 {
		j.forget(s, true)
	}
}

// forgetExpiredIterator is for when the consumer gets another iterator or gives the
// shard up. An iterator expires during every slow batch, and that has dealt with it.
func (j *Judge) forgetExpiredIterator() {
	for _, s := range slices.Backward(j.streaks) {
		if s.Class.Code == "ExpiredIteratorException" && !s.Class.Terminal() {
			j.forget(s, true)
		}
	}
}
