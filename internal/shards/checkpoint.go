package shards

import (
	"cmp"
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/fact"
)

// A read proves only that records were fetched: they may sit in a queue, or have been dropped. So once a
// consumer has the habit of saving checkpoints, the checkpoint is its progress. This file knows when one is owed.

// checkpoints is what the checkpoints of any worker have shown of a shard.
type checkpoints struct {
	checkpoint string // the last that a worker has tried to save
	savedAt    time.Time
	habit      habit

	unsaved   []stretch // what readers have got past, and no checkpoint has; oldest first
	skipped   int       // how many records they have got past since the last checkpoint
	owedSince time.Time // since when the consumer has owed one, by its habit
}

// habit is what has lain between a consumer's last two checkpoints. It is zero until there are two.
type habit struct {
	pace    time.Duration
	skipped int // records that it has gone on from without one
}

// stretch is the records of one or more batches.
type stretch struct {
	first record
	from  time.Time
	last  string
}

const (
	// stretchLength is how coarse the position of a shard that owes a checkpoint may be.
	stretchLength = time.Minute
	// mostStretches bounds the memory. Beyond it, that position gets coarser.
	mostStretches = 64
)

func (s *shard) owesCheckpoint() bool { return !s.owedSince.IsZero() }

func (r *Rule) habitOn(s *shard) habit { return cmp.Or(s.habit, r.consumer.habit) }

// awaitCheckpoint is for a batch that its reader has just got past.
//
// A checkpoint is owed only at such a moment, since most consumers save one only as they get records. Some go
// by the time since the last, and some by the number of records, so both must be more than usual.
func (r *Rule) awaitCheckpoint(s *shard, b *batch, now time.Time) {
	if s.checkpoint == "" && r.consumer.habit.pace == 0 || !fact.IsLater(b.last.sequenceNumber, s.checkpoint) {
		return
	}
	s.addUnsaved(b)
	s.skipped += b.records
	if s.savedAt.IsZero() {
		s.savedAt = cmp.Or(s.unsavedSince, now)
	}
	if !fact.IsLater(b.first.sequenceNumber, s.checkpoint) { // it has saved one within this batch
		return
	}

	habit := r.habitOn(s)
	isLate := habit.pace > 0 && now.Sub(s.savedAt) > habit.pace && s.skipped > 2*habit.skipped
	if isLate && !s.owesCheckpoint() {
		s.owedSince = now
	}
}

func (s *shard) addUnsaved(b *batch) {
	if n := len(s.unsaved); n > 0 && b.from.Sub(s.unsaved[n-1].from) < stretchLength {
		s.unsaved[n-1].last = b.last.sequenceNumber
		return
	}
	if len(s.unsaved) == mostStretches {
		s.joinStretchesInPairs()
	}
	s.unsaved = append(s.unsaved, stretch{first: b.first, from: b.from, last: b.last.sequenceNumber})
}

func (s *shard) joinStretchesInPairs() {
	pairs := len(s.unsaved) / 2
	for i := range pairs {
		last := s.unsaved[2*i+1].last
		s.unsaved[i] = s.unsaved[2*i]
		s.unsaved[i].last = last
	}
	s.unsaved = s.unsaved[:pairs]
}

// noteCheckpoint takes in one that the worker has tried to save. Whether that has worked or not, the
// processor has got that far.
func (r *Rule) noteCheckpoint(s *shard, sequenceNumber string, now time.Time) {
	if sequenceNumber == "" || sequenceNumber == s.checkpoint {
		return
	}
	r.consumer.savesCheckpoints = true
	if s.checkpoint != "" && !s.savedAt.IsZero() && now.After(s.savedAt) {
		s.habit = habit{pace: now.Sub(s.savedAt), skipped: s.skipped}
		r.consumer.habit = s.habit
	}
	// Unless one was owed, or its records came again, the reads have counted as the same progress already.
	isAwaited := s.owesCheckpoint() || s.repeats != recurrence{}
	paysOff := isAwaited && len(s.unsaved) > 0 && fact.IsLater(sequenceNumber, s.checkpoint)
	s.checkpoint = sequenceNumber
	s.savedAt = now
	s.skipped = 0
	s.cover(sequenceNumber)

	// What the checkpoint leaves of earlier batches is in a queue, so the next is owed at once.
	if len(s.unsaved) > 0 && s.habit.pace > 0 {
		s.owedSince = now
	}

	further := r.pass(s, sequenceNumber, now)
	if further || paysOff {
		s.noteProgress(now)
	}
	if s.atEnd && s.recordsInHand() == 0 {
		s.inBatch = false
	}
	s.comeBack(now)
	r.worker.lastMove = now
}

// cover is for a checkpoint, whoever has saved it.
func (s *shard) cover(checkpoint string) {
	s.unsaved = slices.DeleteFunc(s.unsaved, func(u stretch) bool { return !fact.IsLater(u.last, checkpoint) })
	if len(s.unsaved) == 0 {
		s.forgetUnsaved()
	}
}

// noteSaved is for a checkpoint that has been written. It is empty for the shard's end.
func (r *Rule) noteSaved(s *shard, sequenceNumber string, now time.Time) {
	if sequenceNumber != s.saved { // the processor may have waited for that through an outage, and goes on only now
		s.comeBack(now)
	}
	if sequenceNumber != "" && fact.IsLater(s.saved, sequenceNumber) {
		r.warn(s, Notice{Warning: CheckpointWentBack, Until: s.afterBatch()})
	}
	if sequenceNumber == "" || sequenceNumber != s.saved {
		s.unsavedSince = time.Time{}
	}
	s.saved = sequenceNumber
}

func (s *shard) forgetUnsaved() {
	s.unsaved = s.unsaved[:0]
	s.skipped = 0
	s.owedSince = time.Time{}
}
