package shards

import (
	"cmp"
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/timing"
)

// A shard with no checkpoint is opened at LATEST by default, which skips whatever has come since
// its last reader. This file knows where that reader left off.

// wish is what the workers have shown of which records they want.
type wish struct {
	since time.Time // from the consumer's start or first call, unless a forgotten shard has moved that on
	// A worker that has long met no error, and has taken no shard, wants no further one.
	lastUnrest, lastContent time.Time
}

// place is where to begin in a shard: at a record if that is known, and else at the time.
type place struct {
	record fact.Position
	time   time.Time
}

// beforeAnyRecord is the time of a place at a shard's very start.
var beforeAnyRecord = time.Unix(0, 0)

// Carry returns where to open a shard in place of LATEST, and then where else if Kinesis refuses that: a
// stream that was created again has other sequence numbers. It returns none if the call is to be left alone.
func (r *Rule) Carry(id string, restart bool, now time.Time) (choices []fact.Position) {
	s := r.track(id)
	if !r.mayCarry(s, restart) {
		return nil
	}
	from := r.leftOff(s, now)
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

// mayCarry holds for a KCL, which asks for LATEST only for want of a checkpoint. Its lease tells it from the
// application. A loop may mean to skip records, unless it carries on from an earlier worker or from the shard's parent.
func (r *Rule) mayCarry(s *shard, restart bool) bool {
	switch {
	case r.seesLeases():
		return s.leased && s.item.Checkpoint == ""
	case r.isKCL(): // if it has a table, its leases are yet to show
		return !r.consumer.callsTable
	default:
		return !s.gotRecords && !s.caughtUp && (restart || s.anyParent((*shard).wasOpened))
	}
}

// Exposed returns the shards of which a new process of a KCL would skip records, and the time from which
// it must read to skip none.
func (r *Rule) Exposed(now time.Time) (ids []string, from time.Time) {
	for _, s := range r.shards {
		if r.isKCL() && s.askedForLatest && s.item.Checkpoint == "" {
			ids = append(ids, s.id)
			leftOff := timing.Later(r.beginning(s, now), r.limit(s))
			from = timing.Earlier(from, timing.OnTheWall(leftOff, now))
		}
	}
	slices.Sort(ids)
	return ids, from
}

func (r *Rule) leftOff(s *shard, now time.Time) place {
	from, known := r.ownPlace(s)
	if !known {
		from = place{time: r.beginning(s, now)}
	}
	if limit := r.limit(s); from.time.Before(limit) {
		return place{time: limit}
	}
	return from
}

// ownPlace is where the shard's last reader in this process left off. It is not known if there was none,
// or if a consumer that saves checkpoints has tried none here: then no record is known to be processed.
func (r *Rule) ownPlace(s *shard) (_ place, known bool) {
	last, isNewWorker := s.inHand, !s.gotRecords
	// A worker's end may cut its last batch short. An event may never have left the SDK.
	mayBeUnfinished := isNewWorker || r.worker.FanOut
	switch {
	case isNewWorker && s.checkpoint != "":
		return place{fact.After(s.checkpoint), s.savedAt}, true
	case isNewWorker && r.consumer.savesCheckpoints || s.furthest.IsZero():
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
func (s *shard) againFrom(b batch) fact.Position {
	if fact.IsLater(b.first.sequenceNumber, s.givenTwice) {
		return fact.Position{Type: fact.AtSequenceNumber, SequenceNumber: b.first.sequenceNumber}
	}
	return fact.After(s.givenTwice)
}

// beginning is from when on the consumer is known to want a shard's records: since this process began, or
// since an earlier one had the shard or its parent, or from where this one has read that parent.
func (r *Rule) beginning(s *shard, now time.Time) time.Time {
	firstPeer, _ := r.peers(s)
	began := cmp.Or(r.wish.since, now)
	from := began
	for _, parent := range s.parents {
		if parent.isAtFixedPlace() {
			return beforeAnyRecord
		}
		if parent.wasOpened() {
			from = timing.Earlier(from, parent.openedAt.Timestamp)
		}
		withParent, _ := r.peers(parent)
		firstPeer = timing.Earlier(firstPeer, withParent)
	}
	if firstPeer.IsZero() {
		return from
	}
	earlierProcess := timing.Later(firstPeer.Add(-timing.PeersLag), began.Add(-r.cfg.Times.Rewind()))
	return timing.Earlier(from, earlierProcess)
}

// limit is the one bound on going back, for a consumer that may never save a checkpoint: a batch's time
// before the furthest that a reader has got. A peer is taken to keep up, once it has had the shard for
// that long. Until then it may have been waiting for the parent, or catching up.
func (r *Rule) limit(s *shard) time.Time {
	available := s.lastActive
	for _, parent := range s.parents {
		_, withPeer := r.peers(parent)
		available = timing.Later(available, timing.Later(parent.lastActive, withPeer))
	}
	furthest := s.furthest
	if _, withPeer := r.peers(s); withPeer.Sub(available) > r.cfg.Times.Rewind() {
		furthest = withPeer
	}
	if furthest.IsZero() {
		return time.Time{}
	}
	return furthest.Add(-r.cfg.Times.Rewind())
}

// peers returns when another process was first and last seen to have the shard. Either may be zero. Its
// renewals of the lease show that. With no lease in sight, a peer is taken to have what this process leaves alone.
func (r *Rule) peers(s *shard) (first, last time.Time) {
	switch {
	case !s.peerTimeouts.last.IsZero():
		return r.renewalOf(s, s.peerTimeouts.first), r.renewalOf(s, s.peerTimeouts.last)
	case r.seesLeases():
		return time.Time{}, time.Time{}
	case !r.isKCL() && s.wasOpened():
		return time.Time{}, r.consumer.lastShared
	}
	leftAlone := timing.Later(r.consumer.lastShared, r.wish.lastContent)
	if leftAlone.Sub(s.foundAt) <= r.cfg.Times.Rewind() { // it was not left, but took long
		return time.Time{}, time.Time{}
	}
	return time.Time{}, leftAlone
}

// renewalOf returns when a peer wrote a lease's timeout.
func (r *Rule) renewalOf(s *shard, timeout time.Time) time.Time {
	return timing.Earlier(timeout.Add(-r.consumer.leaseTime), s.seenAt)
}

// noteWish takes in any call.
func (r *Rule) noteWish(troubled bool, now time.Time) {
	if r.wish.since.IsZero() {
		r.wish.since = now
	}
	switch {
	case r.seesLeases():
	case troubled || r.wish.lastUnrest.IsZero():
		r.wish.lastUnrest = now
	case now.Sub(r.wish.lastUnrest) > r.cfg.Times.ResetGap():
		r.wish.lastContent = now
	}
}
