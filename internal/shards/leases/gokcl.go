package leases

// This file follows the Go KCL's leases, and what it believes about them.

import (
	"cmp"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/shards/positions"
	"github.com/kclguard/kclguard/internal/timing"
)

// shardEnd is the checkpoint of a shard that has been read to its end.
const shardEnd = "SHARD_END"

func (b *Book) isWorker(owner string) bool { return owner != "" && owner == b.name }

func (b *Book) observeLease(s *positions.Shard, l *lease, o *fact.Observation, now time.Time) (change Change) {
	takes := o.Event == fact.LeaseTaken || o.Event == fact.LeaseMissed
	table := b.cfg.Scope.LeaseTable()
	otherTable := table != "" && table != o.Call.Name && o.Event != fact.LeaseProbed
	otherItem := takes && o.Lease.Owner == ""
	if otherTable || otherItem {
		return change
	}
	if takes {
		b.sight = leasesInUse
		b.name = o.Lease.Owner
	}

	switch o.Event {
	case fact.LeaseRead:
		return b.read(s, l, o.Lease, now)
	case fact.LeaseScanned:
		return b.scan(l, o.Lease, now)
	case fact.LeaseProbed:
		return b.probe(l, o, now)
	case fact.LeaseTaken:
		b.take(l, o.Lease, now)
	case fact.LeaseMissed:
		l.tried = o.Lease.Timeout
		l.believe()
	case fact.LeaseDropped:
		change.Returned = l.hold == held
		l.release()
		change.Released = true
	default:
		change = l.checkpoint(o)
	}
	l.lastCall = now
	return change
}

func (b *Book) read(s *positions.Shard, l *lease, item fact.Lease, now time.Time) Change {
	change := b.see(l, item, now)
	// A child that polls its parent's lease tells the worker nothing.
	polledByChild := b.Awaited(s) && (b.isWorker(item.Owner) || b.isWorker(l.believed))
	if !polledByChild {
		l.lastCall = now
		l.believe()
	}
	return change
}

// scan is for the KCL's Scan, which leaves the timeout out. So it cannot show that
// an owner whom the worker knew of is still alive.
func (b *Book) scan(l *lease, item fact.Lease, now time.Time) (change Change) {
	switch {
	case item.Timeout != "" || item.Owner != l.item.Owner:
		change = b.see(l, item, now)
	case item.Owner == "":
		item.Timeout = l.item.Timeout
		change = b.see(l, item, now)
	default:
		l.item.Checkpoint = item.Checkpoint
		l.finished = item.Checkpoint == shardEnd
	}
	l.believe()
	return change
}

func (b *Book) probe(l *lease, o *fact.Observation, now time.Time) (change Change) {
	l.lastProbe = now
	if o.Outcome != detector.Errored {
		change = b.see(l, o.Lease, now)
	}
	change.Probed = true
	return change
}

// see takes in a lease that was read.
func (b *Book) see(l *lease, item fact.Lease, now time.Time) Change {
	renewed := item.Timeout != "" && item.Timeout != l.item.Timeout
	writtenByAnother := renewed && item.Timeout != l.taken.Timeout && item.Timeout != l.tried
	twin := writtenByAnother && b.isWorker(item.Owner) && l.hold.hasLease() && isLater(item.Timeout, l.taken.Timeout)
	l.item = item
	l.lastSeen = now
	if writtenByAnother && !l.isOwn(item.Owner) {
		until, _ := l.timeout()
		l.firstPeerUntil = timing.Earlier(l.firstPeerUntil, until)
		l.peerUntil = timing.Later(l.peerUntil, until)
	}
	// The Go KCL goes by its memory where a lease has no checkpoint.
	l.finished = item.Checkpoint == shardEnd || item.Checkpoint == "" && l.markedEnd
	return Change{PeerRenewed: writtenByAnother && !b.isWorker(item.Owner), SeenAway: !l.hold.hasLease(), Twin: twin, Finished: l.finished}
}

// isOwn reports whether the name is that under which this process last had the lease.
func (l *lease) isOwn(owner string) bool { return owner != "" && owner == l.taken.Owner }

func isLater(timeout, other string) bool {
	a, _ := time.Parse(time.RFC3339Nano, timeout)
	b, _ := time.Parse(time.RFC3339Nano, other)
	return a.After(b)
}

// believe follows the Go KCL, which ignores a lease with no checkpoint, and keeps the
// owner that it knew if the lease has none.
func (l *lease) believe() {
	if l.item.Owner != "" && l.item.Checkpoint != "" {
		l.believed = l.item.Owner
	}
}

func (b *Book) take(l *lease, item fact.Lease, now time.Time) {
	isNew := !l.hold.hasLease()
	l.hold = l.hold.afterTake()
	l.taken = item
	l.believed = item.Owner
	l.item.Owner = item.Owner
	l.item.Timeout = item.Timeout
	l.item.Checkpoint = cmp.Or(item.Checkpoint, l.item.Checkpoint)
	if !isNew { // parsing would slow every renewal down
		return
	}
	if until, known := l.timeout(); known {
		b.leaseTime = max(until.Sub(now), 0)
	}
}

// release is for the moment at which the KCL tries to. It forgets the shard whether or not that works.
func (l *lease) release() {
	l.hold = l.hold.afterRelease()
	l.believed = ""
	l.item.Owner = ""
}

func (l *lease) checkpoint(o *fact.Observation) (change Change) {
	l.markedEnd = o.Lease.Checkpoint == shardEnd
	if !l.markedEnd {
		change.Checkpoint = o.Lease.Checkpoint
	}
	if o.Event == fact.Checkpointed {
		l.item.Checkpoint = o.Lease.Checkpoint
		l.finished = l.markedEnd
		change.Saved = true
	}
	return change
}

// timeout reports false if the lease has none. The KCL writes the year 1 for a lease that it never had.
func (l *lease) timeout() (_ time.Time, known bool) {
	if l.item.Timeout == "" {
		return time.Time{}, false
	}
	t, err := time.Parse(time.RFC3339Nano, l.item.Timeout)
	return t, err == nil
}
