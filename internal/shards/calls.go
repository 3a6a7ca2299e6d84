package shards

import (
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
)

// This file hands each call to the parts that it concerns, and tells the lock-out rule of the worker.

// Observe takes in a call to the consumer's own stream or tables, or the probe of a lease. It reports
// whether the worker has let go of a shard with it.
func (r *Rule) Observe(o *fact.Observation, role detector.Role, now time.Time) (released bool) {
	s := r.track(o.Shard)
	if o.Call.Service == detector.Kinesis {
		r.observeStream(s, o, now)
	} else {
		released = r.observeTable(s, o, role, now)
	}

	troubled := o.Outcome.Troubled() && !o.Probe
	if troubled && s != nil {
		s.cause = &Cause{Call: o.Call, Class: o.Class, Err: o.Err}
		s.lastCall = now
	}
	if o.Goroutine != 0 && (o.Outcome == detector.Denied || o.Call.Operation == api.ListShards) {
		r.noteOtherWork(o.Goroutine, now)
	}
	r.noteWish(troubled, now)
	return released
}

// ObserveRead is a short way through Sight and Observe, for a poll of the consumer's stream that has succeeded.
func (r *Rule) ObserveRead(o *fact.Observation, now time.Time) {
	r.watch.sawStream = true
	r.observeStream(r.track(o.Shard), o, now)
	r.noteWish(false, now)
}

func (r *Rule) observeStream(s *shard, o *fact.Observation, now time.Time) {
	r.worker.CallsStream = true
	step := o.Step()
	r.countStep(o, step, now)
	if s == nil {
		r.observeListing(o, now)
		return
	}

	switch step {
	case fact.Opened:
		r.open(s, o, now)
	case fact.Read:
		r.read(s, o, now)
	case fact.Settled:
		s.idle(now)
		s.noteReader()
	case fact.ReadFailed, fact.ReadOverdue:
		r.fail(s, o, now)
	case fact.Closed: // the consumer has taken the last event
		s.subscriptions = max(s.subscriptions-1, 0)
		s.takeLastEvent(now)
	case fact.NoStep:
	}

	switch o.Event {
	case fact.ShardListed:
		r.list(s, o)
	case fact.ShardNamed:
		r.join(s, o.Parents)
	case fact.ShardEnded:
		r.end(s, now)
	case fact.SubscriptionDrained: // the SDK reads on only as the consumer takes an event
		s.takeLastEvent(now)
	default:
	}
}

func (r *Rule) countStep(o *fact.Observation, step fact.Step, now time.Time) {
	switch {
	case step == fact.Read && o.Shard == "":
		r.CountUntracedRead(now)
	case step == fact.Read:
		r.countRead(now)
	case o.Outcome == detector.Subscribed:
		r.worker.FanOut = true
		r.worker.Subscriptions++
		r.countRead(now)
	case step == fact.Closed:
		r.worker.Subscriptions--
	case step == fact.ReadFailed && o.Shard != "":
		r.worker.lastFailure = now
	}
}

func (r *Rule) countRead(now time.Time) {
	r.lastRead = now
	r.worker.Last = now
	r.worker.lastMove = now
}

// CountUntracedRead takes in a read that may be of any shard.
func (r *Rule) CountUntracedRead(now time.Time) {
	r.countRead(now)
	r.worker.lastUntraced = now
}

func (r *Rule) observeTable(s *shard, o *fact.Observation, role detector.Role, now time.Time) (released bool) {
	if !o.Probe {
		r.noteTableCall(o, role, now)
	}
	if o.Event == fact.Checkpointed {
		r.lastCheckpoint = now
	}
	switch {
	case s == nil || o.Event == fact.NoEvent:
		return false
	case o.Event.IsOfRow():
		return r.observeRow(s, o, now)
	default:
		return r.observeLease(s, o, now)
	}
}

// Worker returns all that the lock-out rule learns of shards and leases.
func (r *Rule) Worker() detector.Worker {
	return detector.Worker{
		HoldsShard:    r.worker.census.holdsShard || r.worker.Subscriptions > 0,
		StandsBy:      r.consumer.standsBy,
		BatchesUnseen: !r.seesLeases(),
		InBatch:       r.worker.census.inBatch,
		LastInBatch:   r.worker.lastInBatch,
	}
}

// DescribeCall adds to w what a call that Observe has just seen shows of the worker.
func (r *Rule) DescribeCall(w *detector.Worker, o *fact.Observation, role detector.Role) {
	// A stalled KCL still lists shards. But under a custom checkpointer, that is all that a healthy standby shows.
	w.Routine = role == detector.Discovery && r.consumer.needsTable
	s := r.byID[o.Shard]
	if s == nil {
		return
	}
	if o.Call.Operation == api.GetItem {
		w.Routine = w.Routine || r.isRoutineLook(s)
	}
	if o.Class.Code == api.InUse && o.Call.Operation == api.SubscribeToShard {
		w.HandsOver = r.seesLeases() || r.isKCL() && s.subscriptions > 0
	}
	atTip := o.Batch.HasLag && o.Batch.Lag == 0
	w.SkippedNothing = atTip && s.isAtFixedPlace()
	w.OtherSubscriptions = r.worker.Subscriptions - s.subscriptions
}
