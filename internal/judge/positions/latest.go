package positions

// A shard with no saved checkpoint is opened at LATEST by default, so a restart would
// skip whatever has come since. This file knows where to open it instead.

import (
	"time"

	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/judge/timing"
)

// restart is what a stream remembers of the workers that were interrupted.
type restart struct {
	// fallbackStart is where a new worker opens a shard that this process has never read.
	fallbackStart time.Time
	// carrying is set once another worker has followed an interrupted one.
	carrying bool
	// resumedAt is when the present worker began, or last tried a shard that it had not read.
	resumedAt time.Time
	// resumed is set once that worker has read.
	resumed bool
}

// Interrupt notes that a worker which had got under way has ended. Began is when the guard began to
// watch. If the worker had not yet taken its shards up, the earlier interruption still counts.
func (t *Stream) Interrupt(began, now time.Time) {
	if t.fallbackStart.IsZero() || t.resumed && !t.IsResuming(now) {
		t.fallbackStart = timing.Later(now.Add(-t.times.Rewind()), began.Add(timing.ClockSkew))
		t.noteLeftShards(now)
	}
	t.resumed = false
}

func (t *Stream) noteLeftShards(now time.Time) {
	for _, s := range t.shards {
		if now.Sub(s.lastActive) > t.times.BlindCarry() {
			s.leftUntil = now
		}
	}
}

// LeftUntil returns when a worker was last interrupted that had long stopped reading the shard, or zero.
func (s *Shard) LeftUntil() time.Time { return s.leftUntil }

// IsResuming reports whether the worker follows an interrupted one, and may still be taking its shards up.
func (t *Stream) IsResuming(now time.Time) bool {
	return t.carrying && now.Sub(t.resumedAt) <= t.times.Resuming()
}

// followResumption gives the worker more time with each shard that it takes up, or fails to. S is
// nil for a call such as a listing, whose failure keeps it from all of them.
func (t *Stream) followResumption(s *Shard, o *fact.Observation, now time.Time) {
	takesUp := o.Event == fact.ShardOpened || o.Outcome.Troubled()
	if takesUp && (s == nil || s.lastRead.IsZero()) && t.IsResuming(now) {
		t.resumedAt = now
	}
}

// MayCarryBlindly reports whether a position may be carried over where nothing shows who else has
// read the shard. The first worker's openings are only noted.
func (t *Stream) MayCarryBlindly(s *Shard, now time.Time) bool {
	if s.lastRead.IsZero() {
		return !t.carrying || t.IsResuming(now)
	}
	return now.Sub(s.lastBack) <= t.times.BlindCarry()
}

// Carry is called as a worker is about to open a shard at LATEST, for want of a checkpoint. It
// returns where the worker must begin instead, so that no record falls between it and an earlier one.
// PeerUntil is when another process last had the shard, or zero.
func (t *Stream) Carry(s *Shard, peerUntil, now time.Time) (_ fact.Position, carried bool) {
	if !t.carrying {
		s.firstLatest = timing.Earlier(s.firstLatest, now)
		return fact.Position{}, false
	}

	switch {
	case s.refused:
		return fact.Position{}, false
	case s.caughtUp: // so the restart is made good
		return fact.Position{}, false
	case s.checkpoint != "" && s.checkpointAt.After(t.rewindLimit(s, peerUntil)):
		return fact.After(s.checkpoint), true
	case s.lastRead.After(peerUntil) && s.lastGiven != "": // the worker has gone back once, and must get on
		return fact.After(s.lastGiven), true
	case s.at.IsZero() && !t.IsResuming(now): // the restart is not why it has waited
		return fact.Position{}, false
	default:
		return fact.Position{Type: fact.AtTimestamp, Timestamp: t.ResumeTime(s, peerUntil, now)}, true
	}
}

// noteRefusal is for a failed opening at a carried position. A stream that was created again
// refuses the old sequence numbers, but takes a time.
func (s *Shard) noteRefusal(o *fact.Observation) {
	if o.Class.Code != "InvalidArgumentException" && o.Class.Code != "ValidationException" {
		return
	}
	s.refused = o.From.Type == fact.AtTimestamp
	s.checkpoint = ""
	s.lastGiven = ""
	s.passed.sequenceNumber = ""
}

// OpenedAtLatest reports whether the guard's first worker has opened the shard at LATEST.
func (s *Shard) OpenedAtLatest() bool { return !s.firstLatest.IsZero() }

// ResumeTime is for a shard with no checkpoint, of which every record is unfinished. But
// a consumer may never checkpoint, so it goes back no more than the longest batch.
func (t *Stream) ResumeTime(s *Shard, peerUntil, now time.Time) time.Time {
	from := t.fallbackStart
	if s.OpenedAtLatest() {
		from = s.firstLatest
	} else if !s.at.IsZero() {
		from = timing.Earlier(from, s.at)
	}
	from = timing.Later(from, t.rewindLimit(s, peerUntil))
	return timing.OnTheWall(from, now).Add(-timing.ClockSkew)
}

// rewindLimit returns how far back a carried position may go, given the last read of any process.
func (t *Stream) rewindLimit(s *Shard, peerUntil time.Time) time.Time {
	return timing.Later(s.furthest, peerUntil).Add(-t.times.Rewind())
}
