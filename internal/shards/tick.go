package shards

// This file goes over the shards once a second, and sums them up.

import (
	"time"

	"github.com/kclguard/kclguard/internal/goroutines"
	"github.com/kclguard/kclguard/internal/shards/positions"
	"github.com/kclguard/kclguard/internal/timing"
)

// census is what a tick has found of the worker as a whole.
type census struct {
	holdsShard bool // under a lease
	inBatch    bool // some shard's last read returned records
	// atWork is set if a reader with no lease in sight still waits in a batch, for however long.
	atWork bool
	// These are what IsPending, WantsCallers and WantsReaders report.
	pending, overdue, inDoubt bool
	// abandoned are the shards that are not listed, and of which nothing more is to be expected.
	abandoned []*positions.Shard
}

// Tick brings every shard up to now. TableFails is set if the consumer's calls to its tables do.
func (r *Rule) Tick(tableFails bool, now time.Time) {
	r.stream.NoteCallers()
	for _, s := range r.shards {
		if r.leases.IsPeers(s.Shard) {
			r.leaveToPeer(s, now)
		}
	}
	r.worker.census = r.takeCensus(tableFails, now)
	if r.worker.census.atWork {
		r.worker.lastInBatch = now
	}
	for _, s := range r.worker.census.abandoned {
		r.forget(s)
	}
}

// IsPending reports whether time alone can still change a finding.
func (r *Rule) IsPending() bool { return r.worker.census.pending }

// WantsCallers reports whether it matters which goroutines make calls.
func (r *Rule) WantsCallers() bool { return r.worker.census.overdue }

// WantsReaders reports whether it is time to look for the readers' goroutines.
func (r *Rule) WantsReaders() bool { return r.worker.census.inDoubt }

// NoteReaders takes the goroutines that a look has found, which began at the given time.
func (r *Rule) NoteReaders(found map[goroutines.ID]*goroutines.Stack, began time.Time) {
	for _, s := range r.stream.NoteGoroutines(found, began) {
		r.noteReadTwice(s, began)
	}
}

func (r *Rule) takeCensus(tableFails bool, now time.Time) (c census) {
	r.updateWatch(tableFails, now)
	if idle := r.readsNothing(now); idle != r.worker.readsNothing {
		r.worker.readsNothing = idle
		r.changed = true
	}

	open, reading, waiting := 0, 0, 0
	var firstWaiting *shard
	for _, s := range r.shards {
		r.updateFinding(s, now)
		r.planProbe(s, now)
		r.checkLapse(s, now)
		r.checkRetentionMatters(s, now)
		reads := r.leases.Reads(s.Shard, now)
		r.count(&c, s, reads, now)

		switch {
		case reads:
			r.checkUnsaved(s, now)
			open++
			reading++
		case r.isOpen(s, now):
			open++
			if !s.opened && !r.leases.PeerHas(s.Shard) {
				waiting++
				firstWaiting = first(firstWaiting, s)
			}
		}
	}

	r.openShards = open
	if reading > r.worker.mostShards {
		r.worker.mostShards = reading
		r.worker.grewAt = now
	}
	r.checkStart(waiting, firstWaiting, now)
	return c
}

// first returns the shard with the lower ID. A may be nil.
func first(a, b *shard) *shard {
	if a == nil || b.ID() < a.ID() {
		return b
	}
	return a
}

func (r *Rule) count(c *census, s *shard, reads bool, now time.Time) {
	if reads {
		c.holdsShard = c.holdsShard || r.leases.Holds(s.Shard)
		c.inBatch = c.inBatch || s.InBatch()
	} else if r.isAbandoned(s, now) {
		c.abandoned = append(c.abandoned, s.Shard)
	}
	if !s.neglected.IsZero() || !s.noReader.known.IsZero() {
		c.pending = true
	}

	lastBack, foundAt := s.Laggard()
	laggardMayHang := !lastBack.IsZero() && now.Sub(lastBack) > r.cfg.Times.Hang()
	if s.HasRival() || laggardMayHang && now.Sub(foundAt) >= timing.ReaderLookInterval {
		c.inDoubt = true
	}
	unseen := r.leases.MayBeInBatch(s.Shard)
	if unseen {
		r.countBatch(c, s, now)
	}
	if (reads || unseen) && r.isTimeToLook(s, now) {
		c.inDoubt = true
	}
}

// isTimeToLook is for the goroutine of a reader that may stay away.
func (r *Rule) isTimeToLook(s *shard, now time.Time) bool {
	lookedAt, worthwhile := s.LastLook()
	if !worthwhile || now.Sub(s.LastBack()) <= r.cfg.Times.Overdue() {
		return false
	}
	lastChance := s.LastBack().Add(r.cfg.Times.LastLook())
	stale := lookedAt.Before(s.LastBack()) || now.Sub(lookedAt) >= timing.ReaderLookInterval
	return stale || lookedAt.Before(lastChance) && !now.Before(lastChance)
}

// countBatch is for a reader that may be in a batch, with no lease in sight.
func (r *Rule) countBatch(c *census, s *shard, now time.Time) {
	if !s.ReaderMayWork() {
		return
	}
	c.atWork = true
	if now.Sub(s.LastBack()) > r.cfg.Times.Overdue() {
		c.overdue = true
	}
}

// isAbandoned keeps a shard that is not listed for as long as it could still be found hung or left.
func (r *Rule) isAbandoned(s *shard, now time.Time) bool {
	if s.Known() || s.finding != Well {
		return false
	}
	keep := r.cfg.Times.ResetGap()
	if r.leases.MayBeInBatch(s.Shard) || r.leases.TakesNoLeases() && !r.leases.Finished(s.Shard) {
		keep = r.cfg.Times.Wakefulness()
	}
	lastSign := timing.Later(r.leases.LastCall(s.Shard), s.LastBack())
	if s.WasOpened() { // a new worker needs to know where the last one left off
		lastSign = timing.Later(lastSign, r.worker.began)
	}
	return now.Sub(lastSign) > keep
}
