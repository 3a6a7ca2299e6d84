package shards

import (
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/shards/leases"
	"github.com/kclguard/kclguard/internal/shards/positions"
)

// This file hands each call to the leases, the positions and the rule, in that order.

// Observe takes in a call to the consumer's own stream or tables, or the probe of a lease. It reports
// whether the worker has let go of a shard with it.
func (r *Rule) Observe(o *fact.Observation, role detector.Role, now time.Time) (released bool) {
	s := r.stream.Track(o.Shard)
	change := r.leases.Observe(s, o, role == detector.Essential, now)
	news := r.stream.Observe(s, o, now)
	if s != nil {
		r.observeShard(s, o, change, news, now)
		r.passOn(s, change, now)
	}

	if o.Event == fact.ListEnded || o.Event == fact.FilteredListEnded {
		for _, gone := range r.stream.EndListing(o.Event == fact.FilteredListEnded, now) {
			if !r.leases.Reads(gone, now) && !r.leases.MayBeInBatch(gone) {
				r.forget(gone)
			}
		}
	}
	return change.Released
}

// passOn tells the positions what a call to the lease table has meant.
func (r *Rule) passOn(s *positions.Shard, change leases.Change, now time.Time) {
	r.stream.Checkpoint(s, change.Checkpoint, now)
	if change.Saved {
		wentBack := s.Save(change.Checkpoint)
		if wentBack {
			r.noteCheckpointWentBack(s)
		}
	}
	if change.Finished {
		s.NoteFinished()
	}
	if change.Returned {
		s.FinishBatch(now)
	}
	if change.Released {
		s.Leave()
	}
}

// CountUntracedRead takes in a read that may be of any shard.
func (r *Rule) CountUntracedRead(now time.Time) { r.stream.CountUntracedRead(now) }

// Worker returns all that the lock-out rule learns of shards and leases.
func (r *Rule) Worker() detector.Worker {
	return detector.Worker{
		HoldsShard:    r.worker.census.holdsShard || r.stream.Reads().Subscriptions > 0,
		StandsBy:      r.leases.IsDeclaredStandby(),
		BatchesUnseen: r.leases.TakesNoLeases() || r.leases.AreOutOfSight(),
		InBatch:       r.worker.census.inBatch,
		LastInBatch:   r.worker.lastInBatch,
	}
}

// DescribeCall adds to w what a call that Observe has just seen shows of the worker.
func (r *Rule) DescribeCall(w *detector.Worker, o *fact.Observation, role detector.Role) {
	s := r.stream.Find(o.Shard)
	w.Routine = r.leases.IsRoutine(s, o, role == detector.Discovery)
	w.HandsOver = r.leases.IsHandOver(s, o)
	if s != nil {
		atTip := o.Batch.HasLag && o.Batch.Lag == 0
		w.SkippedNothing = atTip && s.AtFixedPlace()
		w.OtherSubscriptions = r.stream.Reads().Subscriptions - s.Subscriptions()
	}
}
