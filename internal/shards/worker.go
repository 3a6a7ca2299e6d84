package shards

import (
	"slices"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/timing"
)

// This file answers what a guard asks as it starts and stops a worker.

// Reads sums up what the present worker has read.
func (r *Rule) Reads() Reads { return r.worker.Reads }

// UnderWay reports whether the worker has read, or has shown itself to be a standby.
func (r *Rule) UnderWay() bool {
	if !r.worker.Last.IsZero() || r.consumer.standsBy {
		return true
	}
	return !r.consumer.lastShared.IsZero() && !r.consumer.lastShared.Before(r.worker.began)
}

// LastMove returns when the worker last came back for more records, or saved a new checkpoint, or first tried to.
func (r *Rule) LastMove() (last time.Time) {
	for _, s := range r.shards {
		last = timing.Later(last, s.lastBack)
	}
	return last
}

// HasMovingBatch reports whether the worker has a batch in hand that is not yet overdue.
func (r *Rule) HasMovingBatch(now time.Time) bool {
	return slices.ContainsFunc(r.shards, func(s *shard) bool {
		return s.hasBatch() && now.Sub(s.lastBack) <= r.cfg.Times.MaxBatchTime
	})
}

// IsForNewWork reports whether a worker needs the call only to get more records, and not to finish
// those that it has. Shard is empty unless the call is about one.
func (r *Rule) IsForNewWork(call detector.Call, shard string) bool {
	s := r.byID[shard]
	hasKCLReader := r.isKCL() && s != nil && s.reading
	switch call.Operation {
	case api.GetShardIterator, api.GetRecords:
		return r.cfg.Scope.Owns(call)
	case api.SubscribeToShard:
		// After a long batch, a KCL may renew its subscription before it notices the stop. If it
		// cannot, its processor never gets to flush.
		return r.cfg.Scope.Owns(call) && !hasKCLReader
	case api.GetItem:
		// A KCL reads a lease to renew it. Otherwise it looks for a shard, or a child waits for its parent.
		return r.isKCL() && shard != "" && call.Name == r.cfg.Scope.LeaseTable() && !hasKCLReader
	default:
		return false
	}
}
