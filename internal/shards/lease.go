package shards

import (
	"cmp"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/goroutines"
	"github.com/kclguard/kclguard/internal/timing"
)

// This file follows a shard's lease: the Go KCL's, with what it believes of it, or another library's row.

// shardEnd is the checkpoint of a shard that a KCL has finished.
const shardEnd = "SHARD_END"

// lease is what the present worker has shown of one.
type lease struct {
	leased    bool       // the worker has taken it, and has not given it up
	renewedAt time.Time  // or taken
	item      fact.Lease // as it was last seen or written
	isLive    bool       // it had not run out when it was last seen

	believed  string // the owner, as the Go KCL remembers it
	markedEnd bool   // the worker has tried to save SHARD_END

	lastCall         time.Time // about the shard
	seenAt, probedAt time.Time
}

// leaseHistory is what stays true of a lease under any worker.
type leaseHistory struct {
	finished bool

	takenBy, takenUntil string // what a worker has last written to take or renew it
	triedUntil          string // and has last tried to
	peerTimeouts        span   // that other processes have written

	// stoppedWorker names the worker that was stopped because the shard was stuck, until the shard is read again.
	stoppedWorker string
}

func (r *Rule) isWorker(owner string) bool { return owner != "" && owner == r.worker.name }

func (s *shard) isMarkedFinished() bool { return s.item.Checkpoint == shardEnd }

// observeLease is for the Go KCL's table. A PutItem with a condition takes a lease, one without is a
// checkpoint, and an UpdateItem releases it.
func (r *Rule) observeLease(s *shard, o *fact.Observation, now time.Time) (released bool) {
	takes := o.Event == fact.LeaseTaken || o.Event == fact.LeaseMissed
	table := r.cfg.Scope.LeaseTable()
	otherTable := table != "" && table != o.Call.Name && o.Event != fact.LeaseProbed
	if otherTable || takes && o.Lease.Owner == "" {
		return false
	}
	if o.Lease.Owner != "" {
		r.noteKind(goKCL)
	}
	if takes {
		r.worker.name = o.Lease.Owner
	}

	switch o.Event {
	case fact.LeaseRead:
		r.readLease(s, o.Lease, now)
		return false
	case fact.LeaseScanned:
		r.scanLease(s, o.Lease, now)
		return false
	case fact.LeaseProbed:
		r.noteProbe(s, o, now)
		return false
	case fact.LeaseTaken:
		r.takeLease(s, o.Lease, now)
	case fact.LeaseMissed:
		s.triedUntil = o.Lease.Timeout
		s.believe()
	case fact.LeaseDropped:
		released = r.seesLeases()
		if released {
			r.release(s, now)
			s.endReader(o.Goroutine, now)
		}
	default:
		r.writeCheckpoint(s, o, now)
	}
	s.lastCall = now
	return released
}

func (r *Rule) readLease(s *shard, item fact.Lease, now time.Time) {
	r.see(s, item, now)
	// A child that polls its parent's lease tells the worker nothing.
	polledByChild := s.isAwaited() && (r.isWorker(item.Owner) || r.isWorker(s.believed))
	if !polledByChild {
		s.lastCall = now
		s.believe()
	}
}

// isAwaited reports whether the worker has a child of the shard that it cannot read yet, and no
// reader for the shard itself. It may have the lease, from a renewal that has outlasted the reader.
func (s *shard) isAwaited() bool {
	return !s.reading && s.anyChild(func(child *shard) bool { return child.leased && !child.reading })
}

// scanLease is for the KCL's Scan, which leaves the timeout out. So it cannot show that an owner
// whom the worker knew of is still alive.
func (r *Rule) scanLease(s *shard, item fact.Lease, now time.Time) {
	switch {
	case item.Timeout != "" || item.Owner != s.item.Owner:
		r.see(s, item, now)
	case item.Owner == "":
		item.Timeout = s.item.Timeout
		r.see(s, item, now)
	default:
		s.item.Checkpoint = item.Checkpoint
		s.finished = s.isMarkedFinished()
	}
	s.believe()
}

func (r *Rule) noteProbe(s *shard, o *fact.Observation, now time.Time) {
	s.probedAt = now
	s.toProbe = false
	if o.Outcome != detector.Errored {
		r.see(s, o.Lease, now)
	}
}

// see takes in a lease that was read.
func (r *Rule) see(s *shard, item fact.Lease, now time.Time) {
	isOwnTimeout := item.Timeout == s.takenUntil || item.Timeout == s.triedUntil
	writtenByAnother := item.Timeout != "" && item.Timeout != s.item.Timeout && !isOwnTimeout
	s.item = item
	s.seenAt = now
	if writtenByAnother {
		r.noteAnothersWrite(s, now)
	}
	if !r.isWorker(item.Owner) {
		until, known := parseTimeout(item.Timeout)
		s.isLive = !known || now.Before(until.Add(r.cfg.Times.LeaseGrace(r.worker.FanOut)))
	}
	if !r.seesLeases() && item.Checkpoint != shardEnd { // it is a loop's own item, which happens to have the same key
		return
	}

	// The Go KCL goes by its memory where a lease has no checkpoint.
	s.finished = item.Checkpoint == shardEnd || item.Checkpoint == "" && s.markedEnd
	if s.finished && !s.wasOpened() { // so another process has read it
		s.followed = true
	}
	if !s.leased { // unless the next tick finds that a peer has it
		s.unread.note(now)
	}
}

// noteAnothersWrite is for a lease whose timeout is new, and was not written by this process.
func (r *Rule) noteAnothersWrite(s *shard, now time.Time) {
	until, _ := parseTimeout(s.item.Timeout)
	if !s.isOwnName(s.item.Owner) {
		s.peerTimeouts.first = timing.Earlier(s.peerTimeouts.first, until)
		s.peerTimeouts.last = timing.Later(s.peerTimeouts.last, until)
	}
	if !r.isWorker(s.item.Owner) {
		s.unread = span{}
		s.knownUnread = time.Time{}
		s.skippedSince = time.Time{}
		return
	}
	if ownUntil, _ := parseTimeout(s.takenUntil); s.leased && until.After(ownUntil) {
		r.warnIfItRecurs(s, SharedWorkerID, now)
	}
}

// parseTimeout reports false for a lease that has none. The KCL writes the year 1 for one that it never had.
func parseTimeout(text string) (_ time.Time, known bool) {
	if text == "" {
		return time.Time{}, false
	}
	until, err := time.Parse(time.RFC3339Nano, text)
	return until, err == nil
}

// isOwnName reports whether this process last had the lease under that name.
func (s *shard) isOwnName(owner string) bool { return owner != "" && owner == s.takenBy }

// believe follows the Go KCL, which ignores a lease with no checkpoint, and keeps the owner that it
// knew if the lease has none.
func (s *shard) believe() {
	if s.item.Owner != "" && s.item.Checkpoint != "" {
		s.believed = s.item.Owner
	}
}

// takeLease is for a renewal too.
func (r *Rule) takeLease(s *shard, item fact.Lease, now time.Time) {
	r.checkLapse(s, now)
	if !s.leased { // parsing would slow every renewal down
		until, _ := parseTimeout(item.Timeout)
		r.consumer.leaseTime = max(until.Sub(now), 0)
	}
	s.leased = true
	s.renewedAt = now
	s.takenBy = item.Owner
	s.takenUntil = item.Timeout
	s.believed = item.Owner
	item.Checkpoint = cmp.Or(item.Checkpoint, s.item.Checkpoint)
	s.item = item
}

// release is for the moment at which the worker tries to. The Go KCL forgets the shard whether or not that works.
func (r *Rule) release(s *shard, now time.Time) {
	r.checkLapse(s, now)
	s.leased = false
	s.believed = ""
	s.item.Owner = ""
}

// endReader is for the Go KCL, whose reader releases the lease as it ends. That may be an earlier one.
func (s *shard) endReader(goroutine goroutines.ID, now time.Time) {
	if s.rival != 0 && goroutine != s.goroutine {
		s.rival = 0
	} else {
		s.leave(now)
	}
}

func (r *Rule) writeCheckpoint(s *shard, o *fact.Observation, now time.Time) {
	s.markedEnd = o.Lease.Checkpoint == shardEnd
	sequenceNumber := o.Lease.Checkpoint
	if s.markedEnd {
		sequenceNumber = ""
	}
	r.noteCheckpoint(s, sequenceNumber, now)
	if o.Event == fact.Checkpointed {
		s.item.Checkpoint = o.Lease.Checkpoint
		s.finished = s.markedEnd || s.finished && !r.seesLeases()
		r.noteSaved(s, sequenceNumber, now)
	}
}

// observeRow is for the tables of other libraries, whose layouts are in package lease.
func (r *Rule) observeRow(s *shard, o *fact.Observation, now time.Time) (released bool) {
	switch o.Event {
	case fact.RowRead:
		return r.readRow(s, o.Lease.Owner, now)
	case fact.RowReleased:
		released = s.leased
		r.release(s, now)
		s.leave(now)
		return released
	case fact.RowClaimed:
		r.noteKind(otherLeases)
		r.worker.name = cmp.Or(o.Lease.Owner, r.worker.name)
		s.item.Owner = r.worker.name
		s.leased = true
		s.renewedAt = now
		s.lastCall = now
	case fact.CheckpointAskedFor:
		r.noteKind(noLeases)
		r.consumer.savesCheckpoints = true
	default:
	}

	// Other consumers may keep their checkpoints in the same table. This one's are of records that it has read.
	if checkpoint := o.Lease.Checkpoint; checkpoint != "" && s.hasRead(checkpoint) {
		r.noteKind(noLeases)
		r.noteCheckpoint(s, checkpoint, now)
		if o.Event != fact.RowMissed {
			r.noteSaved(s, checkpoint, now)
		}
	}
	return false
}

// hasRead reports whether the sequence number lies among the records that the workers have got.
func (s *shard) hasRead(sequenceNumber string) bool {
	isTooLate := fact.IsLater(sequenceNumber, s.lastRecord) && fact.IsLater(sequenceNumber, s.passed.sequenceNumber)
	return !isTooLate && !fact.IsLater(s.firstRecord, sequenceNumber)
}

func (r *Rule) readRow(s *shard, owner string, now time.Time) (released bool) {
	switch {
	case r.worker.name == "": // so any name may be the worker's
	case owner == r.worker.name:
		s.leased = true
		s.renewedAt = now
	default:
		released = s.leased
		r.release(s, now)
		s.leave(now)
		s.item.Owner = owner
		s.isLive = true
	}
	return released
}

// peerHas reports whether the shard's lease was live under another name when it was last seen.
func (r *Rule) peerHas(s *shard) bool {
	owner := s.item.Owner
	return s.isLive && owner != "" && !r.isWorker(owner) && !s.isOwnName(owner) && owner != s.stoppedWorker
}

// isPeers reports whether a peer has the shard, and this worker has let go of it.
func (r *Rule) isPeers(s *shard) bool { return !s.leased && !s.reading && r.peerHas(s) }

// leaveToPeer notes that another process moves the shard on, and saves its checkpoints.
func (r *Rule) leaveToPeer(s *shard, now time.Time) {
	r.consumer.lastShared = now
	s.leftToPeer = true
	r.excuseRepeats(s)
	s.unsavedSince = time.Time{}
	s.timesheet.lastCall = time.Time{}
	s.forgetUnsaved()
	s.noteReader()
}

// isSkipped reports whether the Go KCL takes the shard for its own, and so will not try to take it, but does not read it.
func (r *Rule) isSkipped(s *shard, now time.Time) bool {
	return r.isWorker(s.believed) && !r.hasReader(s, now) && r.isOpen(s, now)
}

// isRoutineLook reports whether a KCL that has stalled would read the lease too. It polls those of
// finished shards, and of a parent that it has lost.
func (r *Rule) isRoutineLook(s *shard) bool {
	isLost := r.isWorker(s.item.Owner) && s.item.Checkpoint != "" && !r.holds(s)
	return s.finished || isLost
}
