package leases

// What the rule for LATEST must know of the consumer and its peers.

import (
	"time"

	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/shards/positions"
	"github.com/kclguard/kclguard/internal/timing"
)

// contentment says when a worker last wanted no further shard: it had long met no error, and had taken none.
type contentment struct{ lastUnrest, lastContent time.Time }

// MayCarry reports whether an opening of the shard at LATEST may be moved. A KCL asks for that only for
// want of a checkpoint, and its lease tells it from the application. A loop may mean to skip records,
// unless it carries on from an earlier worker or from the shard's parent.
func (b *Book) MayCarry(s *positions.Shard, isRestart bool) bool {
	if b.cfg.NoLeases {
		return !s.WasReadByWorker() && (isRestart || s.AnyParent((*positions.Shard).WasOpened))
	}
	return b.AreOutOfSight() || b.of(s).hold.hasLease() && !b.hasCheckpoint(s)
}

// MayLackCheckpoint reports whether the consumer is a KCL, and no lease has shown a checkpoint for the shard.
func (b *Book) MayLackCheckpoint(s *positions.Shard) bool {
	return !b.cfg.NoLeases && !b.hasCheckpoint(s)
}

// Peers returns when another process was first and last seen to have the shard. Its renewals of the
// lease show that. With no lease in sight, a peer is taken to have what this process leaves alone.
func (b *Book) Peers(s *positions.Shard) (first, last time.Time) {
	l := b.of(s)
	switch {
	case !l.peerUntil.IsZero():
		return b.renewalOf(l, l.firstPeerUntil), b.renewalOf(l, l.peerUntil)
	case b.KnowsWorker():
		return time.Time{}, time.Time{}
	case b.cfg.NoLeases && s.WasOpened():
		return time.Time{}, b.stoodBy
	}
	leftAlone := timing.Later(b.stoodBy, b.lastContent)
	if leftAlone.Sub(s.FoundInBatch()) <= b.cfg.Times.Rewind() { // it was not left, but took long
		return time.Time{}, time.Time{}
	}
	return time.Time{}, leftAlone
}

// renewalOf returns when a peer wrote a lease's timeout.
func (b *Book) renewalOf(l *lease, timeout time.Time) time.Time {
	return timing.Earlier(timeout.Add(-b.leaseTime), l.lastSeen)
}

// observeUnrest takes in any call. S may be nil.
func (b *Book) observeUnrest(s *positions.Shard, o *fact.Observation, now time.Time) {
	takesShard := s != nil && o.Event == fact.ShardOpened && !b.Reads(s, now)
	switch {
	case takesShard || o.Outcome.Troubled() || b.lastUnrest.IsZero():
		b.lastUnrest = now
	case now.Sub(b.lastUnrest) > b.cfg.Times.ResetGap():
		b.lastContent = now
	}
}
