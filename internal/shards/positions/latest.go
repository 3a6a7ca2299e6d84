package positions

// A shard with no checkpoint is opened at LATEST by default, which skips whatever has come since
// its last reader. This file knows where that reader left off.

import (
	"cmp"
	"time"

	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/timing"
)

// Peers tells when another process was first and last seen to have a shard. Either may be zero.
type Peers func(*Shard) (first, last time.Time)

// place is where to begin in a shard: at a record if that is known, and else at the time.
type place struct {
	record fact.Position
	time   time.Time
}

// beforeAnyRecord is the time of a place at a shard's very start.
var beforeAnyRecord = time.Unix(0, 0)

// LeftOff returns where to open a shard in place of LATEST, and then where else if Kinesis refuses
// that: a stream that was created again has other sequence numbers. It returns none if LATEST skips nothing.
func (t *Stream) LeftOff(s *Shard, peers Peers, now time.Time) (choices []fact.Position) {
	from := t.leftOff(s, peers, now)
	if from.record.Type != "" {
		choices = append(choices, from.record)
	}
	switch {
	case from.time.Equal(beforeAnyRecord):
		return append(choices, fact.Position{Type: fact.TrimHorizon})
	case now.Sub(from.time) > timing.NoGap:
		return append(choices, fact.Position{Type: fact.AtTimestamp, Timestamp: timing.OnTheWall(from.time, now)})
	default:
		return choices
	}
}

// LeftOffAt returns a time from which a new process would skip no record of the shard.
func (t *Stream) LeftOffAt(s *Shard, peers Peers, now time.Time) time.Time {
	return timing.OnTheWall(timing.Later(t.beginning(s, peers, now), t.limit(s, peers)), now)
}

func (t *Stream) leftOff(s *Shard, peers Peers, now time.Time) place {
	from, known := t.ownPlace(s)
	if !known {
		from = place{time: t.beginning(s, peers, now)}
	}
	if limit := t.limit(s, peers); from.time.Before(limit) {
		return place{time: limit}
	}
	return from
}

// ownPlace is where the shard's last reader in this process left off. It is not known if there was none,
// or if a consumer that saves checkpoints has tried none here: then no record is known to be processed.
func (t *Stream) ownPlace(s *Shard) (_ place, known bool) {
	last, isNewWorker := s.inHand, s.lastGiven == ""
	// A worker's end may cut its last batch short. An event may never have left the SDK.
	mayBeUnfinished := isNewWorker || t.reads.FanOut
	switch {
	case isNewWorker && s.checkpoint != "":
		return place{fact.After(s.checkpoint), s.checkpointAt}, true
	case isNewWorker && t.savesCheckpoints || s.furthest.IsZero():
		return place{}, false
	case mayBeUnfinished && fact.IsLater(last.last.sequenceNumber, s.givenTwice):
		return place{s.againFrom(last), last.from}, true
	case last.last.sequenceNumber != "":
		return place{fact.After(last.last.sequenceNumber), last.until}, true
	case s.at.Sub(time.UnixMilli(s.passed.arrival)) <= timing.ClockSkew: // a time would repeat that record
		return place{fact.After(s.passed.sequenceNumber), s.at}, true
	default:
		return place{time: s.at.Add(-timing.ClockSkew)}, true
	}
}

// againFrom returns where to repeat a batch from. No record comes a third time: with no guard, LATEST gets
// a consumer past one that ends every reader, and so it must with a guard.
func (s *Shard) againFrom(b batch) fact.Position {
	if fact.IsLater(b.first.sequenceNumber, s.givenTwice) {
		return fact.Position{Type: fact.AtSequenceNumber, SequenceNumber: b.first.sequenceNumber}
	}
	return fact.After(s.givenTwice)
}

// beginning is from when on the consumer is known to want a shard's records: since this process began, or
// since an earlier one had the shard or its parent, or from where this one has read that parent.
func (t *Stream) beginning(s *Shard, peers Peers, now time.Time) time.Time {
	firstPeer, _ := peers(s)
	began := cmp.Or(t.began, now)
	from := began
	for _, parent := range s.parents {
		if parent.AtFixedPlace() {
			return beforeAnyRecord
		}
		if parent.WasOpened() {
			from = timing.Earlier(from, parent.openedAt.Timestamp)
		}
		withParent, _ := peers(parent)
		firstPeer = timing.Earlier(firstPeer, withParent)
	}
	if firstPeer.IsZero() {
		return from
	}
	earlierProcess := timing.Later(firstPeer.Add(-timing.PeersLag), began.Add(-t.times.Rewind()))
	return timing.Earlier(from, earlierProcess)
}

// limit is the one bound on going back, for a consumer that may never save a checkpoint: a batch's time
// before the furthest that a reader has got. A peer is taken to keep up, once it has had the shard for
// that long. Until then it may have been waiting for the parent, or catching up.
func (t *Stream) limit(s *Shard, peers Peers) time.Time {
	available := s.lastActive
	for _, parent := range s.parents {
		_, withPeer := peers(parent)
		available = timing.Later(available, timing.Later(parent.lastActive, withPeer))
	}
	furthest := s.furthest
	if _, withPeer := peers(s); withPeer.Sub(available) > t.times.Rewind() {
		furthest = withPeer
	}
	if furthest.IsZero() {
		return time.Time{}
	}
	return furthest.Add(-t.times.Rewind())
}

// WasReadByWorker reports whether the present worker has had records of the shard, or has been at its tip.
func (s *Shard) WasReadByWorker() bool { return s.lastGiven != "" || s.caughtUp }

// AskedForLatest reports whether a worker has wanted the shard at LATEST.
func (s *Shard) AskedForLatest() bool { return s.askedForLatest }
