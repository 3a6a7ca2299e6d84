package leases

// What the rules may ask. Nothing here writes.

import (
	"time"

	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/shards/positions"
)

// SawTable reports whether the guard has seen any call to the consumer's tables.
func (b *Book) SawTable() bool { return b.sight >= someCall }

// InSight reports whether the consumer keeps its leases in a table that the guard sees.
func (b *Book) InSight() bool { return b.sight == leasesInUse }

// AreOutOfSight reports whether the consumer is a KCL whose checkpointer the guard does not see.
func (b *Book) AreOutOfSight() bool { return !b.cfg.NoLeases && !b.SawTable() }

// KnowsWorker reports whether the guard knows the present worker's name on the leases. Only then
// can it tell that worker's leases and checkpoints from a peer's.
func (b *Book) KnowsWorker() bool { return b.name != "" }

// TakesNoLeases reports whether the user has said that the consumer is no KCL. Nothing then shows
// what it does between two reads, and it is expected to read unless it is a standby.
func (b *Book) TakesNoLeases() bool { return b.cfg.NoLeases }

// Holds reports whether the worker has both the shard's lease and a reader for it.
func (b *Book) Holds(s *positions.Shard) bool { return b.of(s).hold == held }

// Reads reports whether the worker has a reader for the shard.
func (b *Book) Reads(s *positions.Shard, now time.Time) bool {
	l := b.of(s)
	switch {
	case s.Subscriptions() > 0:
		return true
	case l.hold == held:
		return !l.finished
	case l.hold == unleased:
		return !s.AtEnd() && now.Sub(s.LastBack()) < b.cfg.Times.BetweenReads(s.InBatch())
	default:
		return false
	}
}

// MustComeBack reports whether the worker owes the shard another read, however long ago the last was.
func (b *Book) MustComeBack(s *positions.Shard, now time.Time) bool {
	l := b.of(s)
	switch {
	case l.hold == held || s.Subscriptions() > 0:
		return !l.finished
	case !b.MayBeInBatch(s) || !b.allTraced(now):
		return false
	case s.AtEnd(): // no read is due, so only its goroutine shows that the batch is not finished
		// A loop's may also wait for the readers that it has started for the children.
		waitsForChildren := b.cfg.NoLeases && s.AnyChild((*positions.Shard).WasOpened)
		return s.ReaderWaits() && !waitsForChildren
	default:
		alone := b.cfg.NoLeases && now.Sub(b.LastStandby(now)) > b.cfg.Times.Hang()
		return alone || b.claims(l) || s.ReaderWaits()
	}
}

// MayBeInBatch reports whether the worker has got records with no lease of the Go KCL's in sight,
// and nothing has shown that it has let go of them.
func (b *Book) MayBeInBatch(s *positions.Shard) bool {
	l := b.of(s)
	return l.hold == unleased && s.InBatch() && !s.ReaderEnded() && l.claim != givenUp && l.claim != peers
}

// HasBatchInHand reports whether the worker has got records of the shard, and may still be at work on them.
func (b *Book) HasBatchInHand(s *positions.Shard) bool {
	return s.InBatch() && b.Holds(s) || b.MayBeInBatch(s)
}

// IsLookAtAnother reports whether reading the shard's item in that table is a KCL's look at a lease that it has
// no reader for, as by a child that waits for its parent. It also reads a lease to renew it. S may be nil.
func (b *Book) IsLookAtAnother(table string, s *positions.Shard) bool {
	return table == b.cfg.Scope.LeaseTable() && !b.cfg.NoLeases && !b.HasKCLReader(s)
}

// HasKCLReader reports whether the consumer is a KCL, and nothing has shown that its reader of the shard has
// ended. S may be nil.
func (b *Book) HasKCLReader(s *positions.Shard) bool {
	return b.Holds(s) || b.of(s).hold == unleased && !b.cfg.NoLeases
}

// allTraced is false if some reads cannot be traced to their shard, and so may be of any.
func (b *Book) allTraced(now time.Time) bool {
	return now.Sub(b.stream.Reads().LastUntraced) > b.cfg.Times.Hang()
}

// NobodyElseReads reports whether a consumer that is no KCL has had the shard to itself since the given time.
func (b *Book) NobodyElseReads(s *positions.Shard, since, now time.Time) bool {
	alone := b.cfg.NoLeases && !b.declared && !b.lastStandby.After(since)
	return b.allTraced(now) && (alone || b.claims(b.of(s)))
}

// Finished reports whether the shard is known to have been read to its end.
func (b *Book) Finished(s *positions.Shard) bool { return b.of(s).finished }

// MarkedFinished reports whether the shard's lease says so.
func (b *Book) MarkedFinished(s *positions.Shard) bool { return b.of(s).item.Checkpoint == shardEnd }

// Done reports whether nothing is left to read of a shard. With no leases in sight, nothing tells
// whether a closed shard was finished elsewhere, so it is taken to be, unless a consumer that is
// alone has yet to come to it.
func (b *Book) Done(s *positions.Shard) bool {
	l := b.of(s)
	mayBeDone := s.Closed() && !b.InSight() && l.hold == away
	return l.finished || mayBeDone && (!b.NeverShares() || !s.IsYetToCome())
}

// WaitsForParent reports whether the shard has a parent that is not done.
func (b *Book) WaitsForParent(s *positions.Shard) bool {
	return s.AnyParent(func(parent *positions.Shard) bool { return parent.Known() && !b.Done(parent) })
}

// Awaited reports whether the worker has a child of the shard that it cannot read yet, and no
// reader for the shard itself. It may have the lease, from a renewal that has outlasted the reader.
func (b *Book) Awaited(s *positions.Shard) bool {
	hold := b.of(s).hold
	return (hold == away || hold == taken) && s.AnyChild(func(child *positions.Shard) bool { return b.of(child).hold == taken })
}

// BelievesItOwns reports whether the worker takes the shard for its own, and so will not try to take it.
func (b *Book) BelievesItOwns(s *positions.Shard) bool { return b.isWorker(b.of(s).believed) }

// PeerHas reports whether the shard's lease was live under another name when it was last seen.
func (b *Book) PeerHas(s *positions.Shard) bool {
	l := b.of(s)
	if l.claim == peers {
		return true
	}
	if owner := l.item.Owner; owner == "" || b.isWorker(owner) || l.isOwn(owner) || owner == l.stoppedWorker {
		return false
	}
	until, known := l.timeout()
	return !known || l.lastSeen.Before(until.Add(b.cfg.Times.LeaseGrace(b.stream.Reads().FanOut)))
}

// IsPeers reports whether a peer has the shard, and this worker has let go of it.
func (b *Book) IsPeers(s *positions.Shard) bool {
	l := b.of(s)
	return l.claim == peers || l.hold == away && b.PeerHas(s)
}

// SeesCheckpoints reports whether the guard would see the worker save a checkpoint.
func (b *Book) SeesCheckpoints() bool { return b.KnowsWorker() || b.keepsCheckpoints }

// Owner returns the name on the shard's lease.
func (b *Book) Owner(s *positions.Shard) string { return b.of(s).item.Owner }

// HasTimeout reports whether the shard's lease says until when it lasts.
func (b *Book) HasTimeout(s *positions.Shard) bool { return b.of(s).item.Timeout != "" }

// HeldUntil returns when the lease of a shard that the worker holds runs out.
func (b *Book) HeldUntil(s *positions.Shard) (_ time.Time, known bool) {
	l := b.of(s)
	if l.hold != held || !b.isWorker(l.item.Owner) {
		return time.Time{}, false
	}
	return l.timeout()
}

// hasCheckpoint reports whether the shard's lease was last seen with one.
func (b *Book) hasCheckpoint(s *positions.Shard) bool { return b.of(s).item.Checkpoint != "" }

// LastCall is the worker's last call about the shard.
func (b *Book) LastCall(s *positions.Shard) time.Time { return b.of(s).lastCall }

// LastSeen is when the shard's lease was last read, by the worker or a probe.
func (b *Book) LastSeen(s *positions.Shard) time.Time { return b.of(s).lastSeen }

// LastProbe is when a probe last tried to read it.
func (b *Book) LastProbe(s *positions.Shard) time.Time { return b.of(s).lastProbe }

// CausedStop reports whether a worker was stopped for the shard, which has not been read since.
func (b *Book) CausedStop(s *positions.Shard) bool { return b.of(s).stoppedWorker != "" }

// HasStoppedWorkersName reports whether the present worker has the name of that one.
func (b *Book) HasStoppedWorkersName(s *positions.Shard) bool {
	return b.isWorker(b.of(s).stoppedWorker)
}

// IsRoutine reports whether a worker that has stalled would still make the call. S may be nil.
func (b *Book) IsRoutine(s *positions.Shard, o *fact.Observation, discovery bool) bool {
	// A stalled KCL still lists shards. But with its leases out of sight, as under a custom
	// checkpointer, that is all that a healthy standby shows.
	if discovery {
		return b.InSight()
	}
	if o.Call.Operation != api.GetItem || s == nil {
		return false
	}
	// It also polls the leases of finished shards, and of a parent that it has lost.
	l := b.of(s)
	lost := b.isWorker(l.item.Owner) && l.item.Checkpoint != "" && l.hold != held
	return l.finished || lost
}

// IsHandOver reports whether an error only means that a subscription has passed to another reader.
// S may be nil.
func (b *Book) IsHandOver(s *positions.Shard, o *fact.Observation) bool {
	takenOver := s != nil && s.Subscriptions() > 0 && !b.cfg.NoLeases
	return o.Call.Operation == api.SubscribeToShard && o.Class.Code == api.InUse && (b.KnowsWorker() || takenOver)
}

// MarksOutOfSight reports whether the consumer is a KCL that marks its shards finished where the guard cannot see.
func (b *Book) MarksOutOfSight() bool { return !b.cfg.NoLeases && !b.KnowsWorker() }

// NobodyHasMoved reports whether a shard that this worker does not read is known to stand still.
func (b *Book) NobodyHasMoved(s *positions.Shard) bool {
	noPeerLately := s.LastActive().Sub(b.of(s).peerUntil) > b.cfg.Times.Lasting()
	return b.NeverShares() || b.InSight() && !b.cfg.NoLeases && noPeerLately
}
