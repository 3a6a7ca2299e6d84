package shards

import (
	"slices"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/shards/positions"
	"github.com/kclguard/kclguard/internal/timing"
)

// This file answers what a guard asks as it starts, stops and replaces a worker.

// Reads sums up what the present worker has read.
func (r *Rule) Reads() positions.Reads { return r.stream.Reads() }

// UnderWay reports whether the worker has read, or had shown itself to be a standby by its last call.
func (r *Rule) UnderWay(lastCall time.Time) bool {
	return !r.stream.Reads().Last.IsZero() || !r.leases.LastStandby(lastCall).IsZero()
}

// SetStandby says whether the consumer means to read nothing.
func (r *Rule) SetStandby(standby bool, now time.Time) { r.leases.DeclareStandby(standby, now) }

// LastMove returns when the worker last came back for more records, or tried to save a new checkpoint.
func (r *Rule) LastMove() (last time.Time) {
	for s := range r.stream.All() {
		last = timing.Later(last, s.LastBack())
	}
	return last
}

// HasMovingBatch reports whether the worker has a batch in hand that is not yet overdue.
func (r *Rule) HasMovingBatch(now time.Time) bool {
	for s := range r.stream.All() {
		if r.leases.HasBatchInHand(s) && now.Sub(s.LastBack()) <= r.cfg.Times.Hang() {
			return true
		}
	}
	return false
}

// IsForNewWork reports whether a worker needs the call only to get more records, and not to finish
// those that it has. Shard is empty unless the call is about one.
func (r *Rule) IsForNewWork(call detector.Call, shard string) bool {
	s := r.stream.Find(shard)
	switch call.Operation {
	case api.GetShardIterator, api.GetRecords:
		return r.cfg.Scope.Owns(call)
	case api.SubscribeToShard:
		// After a long batch, a KCL may renew its subscription before it notices the stop. If it
		// cannot, its processor never gets to flush.
		return r.cfg.Scope.Owns(call) && !r.leases.HasKCLReader(s)
	case api.GetItem:
		return shard != "" && r.leases.IsLookAtAnother(call.Name, s)
	default:
		return false
	}
}

// Carry returns where a worker that is about to open a shard at LATEST must begin instead, in the order
// in which to try. It returns none if the call is to be left alone.
func (r *Rule) Carry(id string, restart bool, now time.Time) []fact.Position {
	s := r.stream.Track(id)
	if !r.leases.MayCarry(s, restart) {
		return nil
	}
	return r.stream.LeftOff(s, r.leases.Peers, now)
}

// Exposed returns the shards of which a new process would skip records, and the time
// from which it must read to skip none.
func (r *Rule) Exposed(now time.Time) (ids []string, from time.Time) {
	for s := range r.stream.All() {
		if s.AskedForLatest() && r.leases.MayLackCheckpoint(s) {
			ids = append(ids, s.ID())
			from = timing.Earlier(from, r.stream.LeftOffAt(s, r.leases.Peers, now))
		}
	}
	slices.Sort(ids)
	return ids, from
}

// NextRecord returns where a probe of KMS finds a record of the worker's: at the tip, if that is not known.
func (r *Rule) NextRecord(id string) fact.Position {
	if s := r.stream.Find(id); s != nil {
		return s.NextRecord()
	}
	return fact.Position{Type: fact.Latest}
}
