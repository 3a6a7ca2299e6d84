package judge

// This file follows the Go KCL's leases, and what it believes about them.

import (
	"cmp"
	"slices"
	"time"
)

// shardEnd is the checkpoint of a shard that has been read to its end.
const shardEnd = "SHARD_END"

type leases struct {
	inSight bool   // the worker keeps them in a table that the guard sees
	worker  string // its name on them, once it has tried to take one
	table   string // where it has
	mixed   bool   // leases were written to two tables, so they are not one worker's
}

func (l *leases) isWorker(owner string) bool { return owner != "" && owner == l.worker }

func (j *Judge) leaseTable() string { return cmp.Or(j.LeaseTable, j.shards.table) }

func (j *Judge) applyLease(s *shard, o *Observation) {
	t, takes := &j.shards, o.Event == LeaseTaken || o.Event == LeaseMissed
	if o.Event == Checkpointed {
		j.lastCheckpoint = j.now
	}
	switch table := j.leaseTable(); {
	case t.mixed || takes && o.Lease.Owner == "": // some other item
		return
	case table != "" && table != o.Call.Name && o.Event != LeaseProbed:
		if takes && j.LeaseTable == "" {
			t.mix()
		}
		return
	case takes:
		t.inSight, t.worker, t.table = true, o.Lease.Owner, o.Call.Name
	}

	switch o.Event {
	case LeaseRead:
		// A child that polls its parent's lease tells the worker nothing.
		if j.see(s, o.Lease); !s.awaited() || !t.isWorker(o.Lease.Owner) {
			s.lastCall = j.now
			s.believe()
		}
	case LeaseScanned:
		j.seeScanned(s, o.Lease)
		s.believe()
	case LeaseProbed:
		if s.lastProbe, s.toProbe = j.now, false; o.Outcome != Errored {
			j.see(s, o.Lease)
		}
	case LeaseTaken:
		s.lease.Owner, s.lease.Timeout, s.believed = o.Lease.Owner, o.Lease.Timeout, o.Lease.Owner
		s.lease.Checkpoint = cmp.Or(o.Lease.Checkpoint, s.lease.Checkpoint)
		s.hold = [...]hold{away: taken, taken: taken, held: held, unleased: taken}[s.hold]
		s.lastCall = j.now
	case LeaseMissed:
		s.believe()
		s.lastCall = j.now
	case LeaseDropped:
		if s.ended && !s.finished {
			s.unmarked.note(j.now)
		}
		s.hold, s.ended, s.lease.Owner, s.believed = away, false, "", ""
		s.lastCall = j.now
		j.forgetExpiredIterator()
	default:
		j.noteCheckpoint(s, o)
	}
}

// see takes in a lease that was read.
func (j *Judge) see(s *shard, l Lease) {
	renewed := l.Timeout != s.lease.Timeout && l.Timeout != ""
	// The Go KCL goes by its memory where a lease has no checkpoint.
	s.lease, s.finished = l, l.Checkpoint == shardEnd || l.Checkpoint == "" && s.markedEnd
	s.lastSeen = j.now
	if renewed && !j.shards.isWorker(l.Owner) { // a peer has had it meanwhile
		s.noReader, s.neglected = span{}, 0
	}
	if s.hold == away || s.hold == unleased {
		s.noReader.note(j.now) // unless the next tick finds that a peer has it
	}
}

// seeScanned is for the KCL's Scan, which leaves the timeout out. So it cannot show that
// an owner whom the worker knew of is still alive.
func (j *Judge) seeScanned(s *shard, l Lease) {
	switch {
	case l.Timeout != "" || l.Owner != s.lease.Owner:
		j.see(s, l)
	case l.Owner == "":
		l.Timeout = s.lease.Timeout
		j.see(s, l)
	default:
		s.lease.Checkpoint, s.finished = l.Checkpoint, l.Checkpoint == shardEnd
	}
}

// believe follows the Go KCL, which ignores a lease with no checkpoint, and keeps the
// owner that it knew if the lease has none.
func (s *shard) believe() {
	if s.lease.Owner != "" && s.lease.Checkpoint != "" {
		s.believed = s.lease.Owner
	}
}

func (j *Judge) noteCheckpoint(s *shard, o *Observation) {
	at := o.Lease.Checkpoint
	s.markedEnd = at == shardEnd
	if s.lastCall = j.now; at != s.checkpoint && at != shardEnd && at != "" {
		s.checkpoint = at
		s.lastBack = j.now
	}
	if o.Event == Checkpointed {
		s.lease.Checkpoint, s.finished, s.unsaved = at, at == shardEnd, 0
	}
}

// awaited reports whether the worker has a child of the shard that it cannot read yet,
// and not the shard itself.
func (s *shard) awaited() bool {
	return s.hold == away && slices.ContainsFunc(s.children[:], func(child *shard) bool { return child != nil && child.hold == taken })
}

func (t *shards) mix() {
	t.mixed, t.worker = true, ""
	for _, s := range t.byID {
		s.presence = presence{subscriptions: s.subscriptions}
	}
}

// timeout is zero if the lease has none.
func (j *Judge) timeout(l Lease) instant {
	if l.Timeout == "" {
		return 0
	}
	t, err := time.Parse(time.RFC3339Nano, l.Timeout)
	if err != nil {
		return 0
	}
	return max(j.instant(t), 1) // the KCL writes the year 1 for a lease that it never had
}

// peerHas reports whether the shard's lease was live under another name when it was last
// seen. A fan-out reader renews only between batches, so its lease may lapse for as long
// as a batch takes.
func (j *Judge) peerHas(s *shard) bool {
	if owner := s.lease.Owner; owner == "" || j.shards.isWorker(owner) || owner == s.restartedAs {
		return false
	}
	until, grace := j.timeout(s.lease), j.tickInterval()
	if j.worker.fanOut {
		grace = max(grace, j.MaxBatchTime-j.ResetGap())
	}
	return until == 0 || s.lastSeen < until+grace
}
