package shards

// This file puts the findings and the shards' figures into values that a status can keep.

import (
	"cmp"
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/goroutines"
	"github.com/kclguard/kclguard/internal/shards/positions"
)

// Report is a finding about a shard, or about the consumer if Shard is empty.
type Report struct {
	Shard string
	Since time.Time
	// Cause is the last failed call about an unread shard, if there is one.
	Cause *Cause
	Details
}

// Details is what a finding's words are made of.
type Details struct {
	Finding Finding
	Owner   string // on the lease
	// Lag and Pace are set if it is Behind.
	Lag  time.Duration
	Pace Pace
	// Records are those that a hung shard does not get past, and Stack is where its reader waits. That may be nil.
	Records positions.Records
	Stack   *goroutines.Stack
	// Awaited is set if a child of the shard waits for it.
	Awaited bool
	// Restarted is set if a restart has not cured it, and SameName if the new worker has
	// the old one's name.
	Restarted, SameName bool
	// NeverOpened is set if the shard is a child that no worker has opened.
	NeverOpened bool
	ExpiresAt   time.Time
}

// Reports returns the findings, by shard.
func (r *Rule) Reports(now time.Time) (reports []Report) {
	for _, s := range r.shards {
		if s.finding != Well {
			reports = append(reports, r.describe(s, now))
		}
	}
	if r.worker.readsNothing && reports == nil { // no shard is known
		reports = append(reports, Report{Since: r.idleSince(), Details: Details{Finding: ReadsNothing}})
	}
	if r.watch.unwatched {
		reports = append(reports, Report{Since: r.watch.since, Details: Details{Finding: Unwatched}})
	}
	slices.SortFunc(reports, func(a, b Report) int { return cmp.Compare(a.Shard, b.Shard) })
	return reports
}

func (r *Rule) describe(s *shard, now time.Time) Report {
	report := Report{
		Shard: s.ID(),
		Since: s.since,
		Details: Details{
			Finding:     s.finding,
			Owner:       r.leases.Owner(s.Shard),
			Awaited:     r.leases.Awaited(s.Shard),
			Restarted:   r.uncured(s),
			SameName:    r.uncured(s) && r.leases.HasStoppedWorkersName(s.Shard),
			NeverOpened: !s.WasOpened(),
			ExpiresAt:   r.expiry(s, now),
			Stack:       s.stack,
		},
	}
	if s.finding.Unread() {
		report.Cause = s.cause
	}
	switch s.finding {
	case Behind:
		report.Lag = now.Sub(s.Position()).Round(time.Second)
		report.Pace = s.timesheet.pace(now)
		report.Pace.LossPerHour = s.trend.lossPerHour(report.Lag, now)
	case Hung:
		report.Records = s.InHand()
	case Repeated:
		report.Records = s.Unfinished()
	default:
	}
	return report
}

// AnyUncured reports whether a shard that caused an earlier restart has not been read again.
func (r *Rule) AnyUncured() bool {
	for _, s := range r.shards {
		if r.uncured(s) && !r.leases.Finished(s.Shard) {
			return true
		}
	}
	return false
}
