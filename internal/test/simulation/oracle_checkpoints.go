package simulation

// If a reader goes on and its records are not written, only the missing checkpoints show that.

import "time"

// NoHabitBroken is for a consumer that may simply save few checkpoints.
const NoHabitBroken BlindSpot = "a shard stood still as it was read, and its checkpoints were no rarer than before"

// habit is the most that has lain between two of a process's checkpoints on a shard.
type habit struct {
	known   bool
	time    time.Duration
	records int // but for those of the last batch
}

// sinceSave is what a process has got of a shard since its last checkpoint there, or since its first record.
type sinceSave struct {
	saved         bool
	began, last   time.Duration
	records       int // but for those of the last batch
	recordsOfLast int
}

func (s *sinceSave) add(records int, now time.Duration) {
	if s.began == 0 {
		s.began = now
	}
	s.last = now
	s.records += s.recordsOfLast
	s.recordsOfLast = records
}

// noteCheckpoint is for a KCL. A new one is progress, even among records that an earlier reader has had.
func (p *process) noteCheckpoint(s *shard, checkpoint string) {
	if checkpoint != s.saved {
		s.saved = checkpoint
		for _, other := range p.processes() {
			other.met(s).seesStill = never
		}
	}
	if p.Consumer == KCL && !p.WriterSaves { // it moves, even if the call fails
		p.worker.reading(s).lastBack = p.now()
	}
	since := &p.met(s).sinceSave
	if since.saved {
		p.habit = habit{known: true, time: max(p.habit.time, p.since(since.began)), records: max(p.habit.records, since.records)}
	}
	*since = sinceSave{saved: true, began: p.now()}
}

// readsOnInVain reports whether only checkpoints can show that the shard stands still.
func (p *process) readsOnInVain(s *shard) bool {
	return (p.Bug == Drops || p.Bug == WriterHangs) && s.blockedBy != noRecord
}

// hasBrokenItsHabit reports whether twice as much has come without a checkpoint as ever before.
func (p *process) hasBrokenItsHabit(s *shard) bool {
	since := p.met(s).sinceSave
	return p.habit.known && since.last-since.began > 2*p.habit.time && since.records > 2*p.habit.records
}
