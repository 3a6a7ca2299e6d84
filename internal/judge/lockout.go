package judge

// This file is the lock-out rule, under the numbers and in the order of docs/rule.md.

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/internal/errtree"
)

// onDenied is rule 1: a denial opens or extends the streak of its call.
func (j *Judge) onDenied(o *Observation, now time.Time) {
	known := j.find(o.Call, true)
	if o.Probe && !j.ProbeCalls && (known == nil || known.over) {
		return
	}
	if o.Probe && known != nil && known.Class.Kind == codes.KMS && o.Class.Kind != codes.KMS {
		known.deniedSince = time.Time{} // it has not got as far as the key, which may long be back
	}
	if !o.Probe {
		j.worker.lastDenial = Streak{Call: o.Call, Role: j.Role(o.Call), Since: now, Last: now, Class: o.Class, Err: o.Err}
	}
	s := j.extend(o, now)
	if s == nil {
		return
	}
	if s.over {
		if s.over, s.relapses = false, s.relapses+1; !s.shown {
			s.Since = now
		}
	}
	if s.denials++; s.denials >= denialsIfOnAndOff {
		s.relapses = 0
	}
	if !o.Probe {
		s.refused, s.worker = true, j.number
		s.runOf(o, now)
	}
	j.review(s, false)
	if j.mature(s, now) && j.needed(s, o, now) {
		j.decide(Verdict{Streak: s.Streak})
	}
}

// onAllowed is rule 2: only the same call ends a streak. It is remembered for rules 6 and 8.
func (j *Judge) onAllowed(s *streak, o *Observation) {
	if !j.disproves(s, o) {
		return
	}
	s.deniedSince, s.denials, s.emptyReads, s.refused = time.Time{}, 0, false, s.refused && o.Probe
	if onlyElsewhere := o.Shard != "" && len(s.runs) > 0 && s.runs[o.Shard] == nil && s.runs[""] == nil; !onlyElsewhere && !s.over {
		s.over, s.Silent = true, s.Silent && o.Probe
		clear(s.runs)
	}
	j.review(s, true)
}

// disproves is rule 3: only a record shows that KMS allows reads again.
func (j *Judge) disproves(s *streak, o *Observation) bool {
	kms, event := s.Class.Kind == codes.KMS, o.Outcome == Delivered
	if empty := event && !o.Batch.Records || o.Outcome == Empty && o.Call.Operation == getRecords; kms && empty {
		s.emptyReads = true
		if o.Probe || j.rereads(s, o) { // it has repeated the very read that was denied
			s.deniedSince, s.denials = time.Time{}, 0
		}
	}
	if event { // the subscription itself was allowed long ago
		return kms && o.Batch.Records
	}
	return o.Outcome.Disproves(s.Class.Kind)
}

// rereads reports whether the worker has gone back to a fixed place on a shard that was
// denied, and has read on to its tip. From LATEST it would have passed the denied records by.
func (j *Judge) rereads(s *streak, o *Observation) bool {
	shard := j.shards.byID[o.Shard]
	fixed := shard != nil && shard.openedAt != nil && shard.openedAt.Type != Latest && shard.openedAt.Timestamp.IsZero()
	return fixed && s.runs[o.Shard] != nil && o.Batch.HasLag && o.Batch.Lag == 0
}

// expire is rule 4: a long pause ends a streak. One that may yet turn out to be a stall
// ends only once the worker has shown that it outlived the gap.
func (j *Judge) expire(now time.Time) {
	for _, s := range slices.Backward(j.streaks) {
		until := now
		if j.canStall(s) {
			until = j.worker.lastSignOfLife
		}
		succeeded, runs := s.over, len(s.runs)
		maps.DeleteFunc(s.runs, func(_ string, r *run) bool {
			old := until.Sub(r.last) > j.ResetGap()
			succeeded = succeeded || old && r.succeeded
			return old
		})
		if until.Sub(s.Last) > j.ResetGap() {
			j.forget(s, succeeded)
		} else if len(s.runs) < runs {
			j.review(s, succeeded)
		}
	}
}

// mature is rule 5: the worker was first denied at least the threshold ago.
func (j *Judge) mature(s *streak, now time.Time) bool {
	return !s.deniedSince.IsZero() && now.Sub(s.deniedSince) >= j.Threshold && s.denials >= s.denialsNeeded()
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
func (j *Judge) needed(s *streak, denial *Observation, now time.Time) bool {
	if denial.Call.Operation == subscribeToShard && denial.Shard != "" && !denial.Probe &&
		j.worker.subscriptions > int(j.shards.get(denial.Shard).subscriptions) {
		return false // other shards' subscriptions work, and are renewed too seldom for rule 2
	}
	return s.Role == Essential || s.Role == Discovery && !j.reading(now)
}

const (
	// iteratorLifetime is the longest batch after which a consumer can read on without
	// a new iterator.
	iteratorLifetime = 5 * time.Minute
	// maxPause keeps one long outage from being taken for a consumer's pace.
	maxPause = time.Hour
)

// reading reports whether the worker has been reading lately. With no leases, nothing
// shows what it does between two reads, so it gets the benefit of the doubt.
func (j *Judge) reading(now time.Time) bool {
	w, patience := &j.worker, j.Threshold
	if j.profile.NoLeases && !w.readDenied {
		patience = max(j.betweenReads(w.inBatch), min(2*w.longestPause, maxPause))
	}
	return now.Sub(w.lastReading) < patience
}

// betweenReads is how long a read counts for, where no lease shows a reader.
func (j *Judge) betweenReads(inBatch bool) time.Duration {
	if inBatch {
		return j.Threshold + iteratorLifetime
	}
	return j.Threshold
}

// checkStall is rule 8: a worker that shows no sign of life after a denial has stalled.
func (j *Judge) checkStall(now time.Time) {
	var last *streak
	for _, s := range j.streaks {
		if j.canStall(s) && (last == nil || s.Last.After(last.Last)) {
			last = s
		}
	}
	switch {
	case last == nil || now.Sub(j.worker.lastSignOfLife) <= j.ResetGap() || j.reading(now):
	case !j.profile.ReportSilence || j.StopWhenStuck:
		last.Silent = true
		j.decide(Verdict{Streak: last.Streak, Stalled: true})
	case !last.Silent: // an unknown consumer may only be slow to retry
		last.Silent, j.changed = true, true
		j.review(last, false)
	}
}

func (j *Judge) canStall(s *streak) bool {
	return s.refused && (j.profile.Stall && s.Role == Essential || j.profile.ReportSilence && s.Role != Absorbed)
}

// isSignOfLife is the table of rule 8. About is the shard of the call, if it has one.
func (j *Judge) isSignOfLife(o *Observation, about *shard) bool {
	switch role := j.Role(o.Call); {
	case o.Outcome == Unanswered:
		return true
	case role == Absorbed:
		return false
	case o.Outcome.failed() || j.profile.ReportSilence:
		return true
	case role == Discovery:
		// A stalled worker still lists shards. But with its leases out of sight, as
		// under a custom checkpointer, that is all that a healthy standby shows.
		return !j.shards.inSight
	case o.Call.Operation == getItem && about != nil:
		// It also polls the leases of finished shards, and of a parent that it has lost.
		lost := j.shards.isWorker(about.lease.Owner) && about.lease.Checkpoint != "" && about.hold != held
		return !about.finished && !lost
	default:
		return true
	}
}

// Blame is rule 9: a worker that gives up over a denial has failed at once. It returns
// the denial that err wraps or quotes. If the worker was starting, the first denial on
// its own stream or tables comes before that, since the Go KCL takes a denied
// DescribeTable for a missing table and reports that CreateTable failed.
func (j *Judge) Blame(err error, starting bool) (_ Streak, found bool) {
	j.mu.Lock()
	var denials []Streak
	for _, s := range j.streaks {
		if s.Class.Terminal() && s.worker == j.number && (s.refused || !s.over) {
			denials = append(denials, s.Streak)
		}
	}
	lastDenial := j.worker.lastDenial
	j.mu.Unlock()
	if i := slices.IndexFunc(denials, func(s Streak) bool { return j.Owns(s.Call) }); starting && i >= 0 {
		return denials[i], true
	}
	if lastDenial.Class.Terminal() {
		denials = append(denials, lastDenial)
	}

	text := err.Error()
	for _, caused := range []func(Streak) bool{
		func(s Streak) bool { return errors.Is(err, s.Err) },
		func(s Streak) bool {
			return strings.Contains(text, s.Call.Service+": "+s.Call.Operation+",") && strings.Contains(text, s.Class.Code)
		},
		func(s Streak) bool { return quotes(text, s.Err) },
	} {
		if i := slices.IndexFunc(denials, caused); i >= 0 {
			return denials[i], true
		}
	}
	return Streak{}, false
}

// quotes reports whether text holds AWS's message, if that is too long to be there by chance.
func quotes(text string, denial error) bool {
	type described interface {
		error
		ErrorMessage() string
	}
	_, found := errtree.Find(denial, func(e described) bool {
		return len(e.ErrorMessage()) > 20 && strings.Contains(text, e.ErrorMessage())
	})
	return found
}
