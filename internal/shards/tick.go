package shards

// This file goes over the shards once a second, and sums them up.

import (
	"time"

	"github.com/kclguard/kclguard/internal/shards/positions"
	"github.com/kclguard/kclguard/internal/timing"
)

// Census is what a tick has found of the worker as a whole.
type Census struct {
	HoldsShard bool // under a lease
	InBatch    bool // some shard's last read returned records
	// AtWork is set if a reader with no lease in sight still waits in a batch, for however long.
	AtWork bool
	// Pending is set if time alone can still change a finding.
	Pending bool
	// Overdue is set while it matters which goroutines make calls, and InDoubt if it is time to look for them.
	Overdue, InDoubt bool
	// Abandoned are the shards that are not listed, and of which nothing more is to be expected.
	Abandoned []*positions.Shard
}

// Tick brings every shard up to now. TableFails is set if the consumer's calls to its tables do.
func (r *Rule) Tick(tableFails bool, now time.Time) (census Census) {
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
		r.count(&census, s, reads, now)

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
	return census
}

// first returns the shard with the lower ID. A may be nil.
func first(a, b *shard) *shard {
	if a == nil || b.ID() < a.ID() {
		return b
	}
	return a
}

func (r *Rule) count(census *Census, s *shard, reads bool, now time.Time) {
	if reads {
		census.HoldsShard = census.HoldsShard || r.leases.Holds(s.Shard)
		census.InBatch = census.InBatch || s.InBatch()
	} else if r.isAbandoned(s, now) {
		census.Abandoned = append(census.Abandoned, s.Shard)
	}
	if !s.neglected.IsZero() || !s.noReader.known.IsZero() {
		census.Pending = true
	}

	lastBack, foundAt := s.Laggard()
	laggardMayHang := !lastBack.IsZero() && now.Sub(lastBack) > r.cfg.Times.Hang()
	if s.HasRival() || laggardMayHang && now.Sub(foundAt) >= timing.ReaderLookInterval {
		census.InDoubt = true
	}
	unseen := r.leases.MayBeInBatch(s.Shard)
	if unseen {
		r.countBatch(census, s, now)
	}
	if (reads || unseen) && r.isTimeToLook(s, now) {
		census.InDoubt = true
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
func (r *Rule) countBatch(census *Census, s *shard, now time.Time) {
	if !s.ReaderMayWork() {
		return
	}
	census.AtWork = true
	if now.Sub(s.LastBack()) > r.cfg.Times.Overdue() {
		census.Overdue = true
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
