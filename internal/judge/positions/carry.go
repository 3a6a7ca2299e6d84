package positions

// A shard with no saved checkpoint is opened at LATEST by default, so a restart would
// skip whatever has come since. This file knows where to open it instead.

import (
	"time"

	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/judge/timing"
)

// restart is what a stream remembers of the first worker that was interrupted.
type restart struct {
	// fallbackStart is where a new worker opens a shard that this process has never read.
	fallbackStart time.Time
	// carrying is set once another worker has followed that one.
	carrying bool
}

// Interrupt notes that a worker which had got under way has ended. Began is when the guard began to watch.
func (t *Stream) Interrupt(began, now time.Time) {
	if t.fallbackStart.IsZero() {
		t.fallbackStart = timing.Later(now.Add(-t.times.Rewind()), began.Add(timing.ClockSkew))
	}
}

// Carry is called as a worker is about to open a shard at LATEST, for want of a checkpoint. It
// returns where the worker must begin instead, so that no record falls between it and an earlier one.
func (t *Stream) Carry(s *Shard, now time.Time) (_ fact.Position, carried bool) {
	switch {
	case !t.carrying:
		s.firstLatest = timing.Earlier(s.firstLatest, now)
		return fact.Position{}, false
	case s.checkpoint != "":
		return fact.After(s.checkpoint), true
	default:
		return fact.Position{Type: "AT_TIMESTAMP", Timestamp: t.ResumeTime(s)}, true
	}
}

// OpenedAtLatest reports whether the guard's first worker has opened the shard at LATEST.
func (s *Shard) OpenedAtLatest() bool { return !s.firstLatest.IsZero() }

// ResumeTime is for a shard with no checkpoint, of which every record is unfinished. But
// a consumer may never checkpoint, so it goes back no more than the longest batch.
func (t *Stream) ResumeTime(s *Shard) time.Time {
	from := t.fallbackStart
	if s.OpenedAtLatest() {
		from = s.firstLatest
	}
	from = timing.Later(from, s.nextArrival.Add(-t.times.Rewind()))
	return from.Add(-timing.ClockSkew)
}
