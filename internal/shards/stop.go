package shards

// This file says when a stuck shard stops the worker, and which leases probes should read first.

import (
	"cmp"
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/timing"
)

// ReasonToStop returns the first stuck shard for which the worker is to be restarted, or nil. No other finding is a reason.
func (r *Rule) ReasonToStop(tableFails bool, now time.Time) *Report {
	if tableFails {
		return nil
	}
	var reason *shard
	for _, s := range r.shards {
		if s.finding == Stuck && r.restartMayCure(s, now) {
			reason = first(reason, s)
		}
	}
	if reason == nil || r.stopMayNotEnd(reason, now) {
		return nil
	}
	report := r.describe(reason, now)
	return &report
}

// stopMayNotEnd reports whether another shard would hold up a stop for the stuck one. A stop waits for
// every batch. So each that was in hand as the shard became stuck must first show that it does not hang.
func (r *Rule) stopMayNotEnd(stuck *shard, now time.Time) bool {
	becameStuck := r.stuckFrom(stuck)
	for _, s := range r.shards {
		unproven := s.hasBatch() && s.lastBack.Before(becameStuck)
		if unproven || s.rival != 0 || s.reading && now.Sub(s.lastBack) > r.cfg.Times.MaxBatchTime {
			return true
		}
	}
	return false
}

// restartMayCure saves the one restart that a stuck shard gets until a probe has just shown that no
// peer has the shard.
func (r *Rule) restartMayCure(s *shard, now time.Time) bool {
	justSeen := now.Sub(s.seenAt) <= r.cfg.Times.FreshLease()
	return s.stoppedWorker == "" && (justSeen || !r.cfg.ProbeLeases)
}

// NoteStop counts the restart that follows against every shard which the worker skips.
func (r *Rule) NoteStop() {
	for _, s := range r.shards {
		if !s.skippedSince.IsZero() && s.stoppedWorker == "" {
			s.stoppedWorker = r.worker.name
			s.causesStop = true
		}
	}
}

func (r *Rule) planProbe(s *shard, now time.Time) {
	if !r.cfg.ProbeLeases || !r.seesLeases() {
		return
	}
	if due := r.probeIsDue(s, now); due != s.toProbe {
		s.toProbe = due
		r.changed = true
	}
}

// probeIsDue is for the lease of a shard that the worker does not look at any more.
func (r *Rule) probeIsDue(s *shard, now time.Time) bool {
	lastProbe := s.probedAt
	stale := now.Sub(timing.Later(lastProbe, s.seenAt)) > r.cfg.Times.Threshold
	switch {
	case !s.skippedSince.IsZero():
		return now.After(r.stuckFrom(s)) && now.Sub(lastProbe) > timing.LeaseProbeInterval
	case r.isSkipped(s, now): // a peer has it, and may die
		return stale && s.item.Timeout != ""
	default:
		return stale && s.finding.Unread()
	}
}

// LeasesToProbe names the shards whose lease is to be read, the one that has waited longest first.
func (r *Rule) LeasesToProbe() (ids []string) {
	var due []*shard
	for _, s := range r.shards {
		if s.toProbe {
			due = append(due, s)
		}
	}
	slices.SortFunc(due, func(a, b *shard) int {
		return cmp.Or(a.probedAt.Compare(b.probedAt), cmp.Compare(a.id, b.id))
	})
	for _, s := range due {
		ids = append(ids, s.id)
	}
	return ids
}
