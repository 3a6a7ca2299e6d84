package shards

import (
	"time"

	"github.com/kclguard/kclguard/internal/timing"
)

// This file is the symptoms of docs/progress.md, under their numbers and in their order.

// Finding is why a shard does not move.
type Finding int

// The findings, by their symptom.
const (
	Well Finding = iota

	// The symptom hung.
	Hung     // its reader has not come back for more
	Unsaved  // its reader comes back, and its checkpoint stands still
	Repeated // it is opened again and again, and gets no further

	// The symptom unread.
	ReaderGone    // this process should move it, and has no reader for it
	NeverFinished // it is read to its end again and again
	Stuck         // the worker believes that it owns it, and does not read it
	NoReader      // nobody has its lease, or each attempt to read it fails
	NotResumed    // it was stuck, and the new worker has not read it yet
	FellSilent    // a loop has made no call since an error, which the lock-out rule finds
	ReadsNothing  // a loop reads no shard at all

	// The symptom behind.
	Slow   // its reader is in a long batch, at its usual pace
	Behind // its lag is too great, and does not shrink

	Unwatched // the guard does not see the consumer's calls
)

// Hangs reports whether the finding is of a shard whose readers get no further.
func (f Finding) Hangs() bool { return f >= Hung && f <= Repeated }

// Unread reports whether the finding is of a shard with no reader.
func (f Finding) Unread() bool { return f >= ReaderGone && f <= ReadsNothing }

// examine returns the first rule that holds for the shard, and since when its condition has.
func (r *Rule) examine(s *shard, now time.Time) (_ Finding, since time.Time) {
	switch {
	case r.getsNoFurther(s, now):
		return r.whyNoFurther(s), s.repeats.first
	case r.standsStill(s, now):
		return r.whyStill(s, now), r.stillSince(s)
	case r.checkpointStandsStill(s, now):
		return Unsaved, s.owedSince
	case !r.isOpen(s, now):
		return Well, now
	case r.isStuck(s, now):
		return Stuck, s.skippedSince
	case r.hasNoReader(s, now):
		return NoReader, s.unread.first
	case r.isUncured(s):
		return NotResumed, r.worker.began
	case r.worker.readsNothing:
		return ReadsNothing, r.idleSince()
	case r.isBehind(s, now):
		return Behind, s.trend.began
	default:
		return Well, now
	}
}

// repeatsToReport leaves room for a worker that has been restarted, and meets the same batch again.
const repeatsToReport = 2

// getsNoFurther is rule 1: the shard is opened again and again, and its readers get the same records.
func (r *Rule) getsNoFurther(s *shard, now time.Time) bool {
	if s.repeats.count < repeatsToReport || now.Sub(s.repeats.first) <= r.cfg.Times.MaxBatchTime {
		return false
	}
	goesOn := !s.leftToPeer && (s.isDue() || now.Sub(s.lastActive) <= r.cfg.Times.Lasting())
	childWaits := s.anyChild(func(child *shard) bool {
		isHeldUp := child.leased && !child.reading && now.Sub(child.lastActive) > r.cfg.Times.ResetGap()
		return isHeldUp || child.lastActive.Before(s.repeats.first)
	})
	isPassed := s.isMarkedFinished() || s.readToEnd && len(s.children) > 0 && !childWaits
	return goesOn && !isPassed
}

func (r *Rule) whyNoFurther(s *shard) Finding {
	if s.readToEnd && r.isKCL() {
		return NeverFinished
	}
	return Repeated
}

// standsStill is rule 2: this process should move the shard, and has shown no sign of that for MaxBatchTime.
func (r *Rule) standsStill(s *shard, now time.Time) bool {
	return s.isDue() && now.Sub(r.stillSince(s)) > r.cfg.Times.MaxBatchTime
}

func (r *Rule) stillSince(s *shard) time.Time {
	switch {
	case r.holds(s):
		return s.lastBack
	case s.reading: // a read that cannot be traced may be of any shard
		return timing.Later(s.lastBack, r.worker.lastUntraced)
	default:
		return timing.Later(timing.Later(s.dueSince, s.lastOfItsLine()), r.worker.lastUntraced)
	}
}

// whyStill goes by where the reader is.
func (r *Rule) whyStill(s *shard, now time.Time) Finding {
	switch {
	case !s.reading:
		return ReaderGone
	case !s.keepsItsPace(now):
		return Hung
	case r.isBehind(s, now):
		return Behind
	default:
		return Slow
	}
}

// checkpointStandsStill is rule 3: the reader comes back for more, but the checkpoint that it owes does not come.
func (r *Rule) checkpointStandsStill(s *shard, now time.Time) bool {
	if !s.isDue() || !s.owesCheckpoint() {
		return false
	}
	return now.Sub(s.owedSince) > max(r.cfg.Times.MaxBatchTime, r.habitOn(s).pace)
}

// isStuck is rule 4: the Go KCL has skipped a shard for a reset gap, since it believes that it owns it.
func (r *Rule) isStuck(s *shard, now time.Time) bool {
	if s.skippedSince.IsZero() || !now.After(r.stuckFrom(s)) {
		return false
	}
	// A probe of the lease may show that a peer has it, but of very many shards a guard cannot probe all in time.
	probed := s.probedAt.After(r.stuckFrom(s))
	probeIsOverdue := now.Sub(r.stuckFrom(s)) > r.cfg.Times.Threshold
	return !r.cfg.ProbeLeases || probed || probeIsOverdue
}

func (r *Rule) stuckFrom(s *shard) time.Time { return s.skippedSince.Add(r.cfg.Times.ResetGap()) }

// hasNoReader is rule 5: for a reset gap, every call about the shard has shown that nobody reads it. It waits
// a little, since the last of them may be the worker's look at the lease, just before it takes it.
func (r *Rule) hasNoReader(s *shard, now time.Time) bool {
	return !s.knownUnread.IsZero() && now.Sub(s.knownUnread) > r.cfg.Times.TimeToTake()
}

// isUncured is rule 6: an earlier worker was stopped for the shard, in vain so far.
func (r *Rule) isUncured(s *shard) bool { return s.stoppedWorker != "" && !s.causesStop }

// readsNothing is rule 7: a loop has read no shard at all for MaxBatchTime, and is no standby.
func (r *Rule) readsNothing(now time.Time) bool {
	if !r.cfg.Profile.NoLeases || !r.watch.sawStream || r.consumer.standsBy {
		return false
	}
	return now.Sub(timing.Later(r.idleSince(), r.consumer.lastShared)) > r.cfg.Times.MaxBatchTime
}

func (r *Rule) idleSince() time.Time { return timing.Later(r.worker.began, r.worker.lastMove) }

// isBehind is rule 8: the shard moves, but its lag is above MaxLag and makes no new low.
func (r *Rule) isBehind(s *shard, now time.Time) bool { return s.trend.behind && r.follows(s, now) }
