package progress

// This file puts the findings and the shards' figures into values that a status can keep.

import (
	"cmp"
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/goroutines"
	"github.com/kclguard/kclguard/internal/judge/positions"
	"github.com/kclguard/kclguard/internal/judge/timing"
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

func (r *Rule) expiry(s *shard, now time.Time) time.Time {
	if s.Position().IsZero() {
		return time.Time{}
	}
	return timing.OnTheWall(s.Position(), now).Add(r.cfg.Times.Retention).UTC().Truncate(time.Second)
}

// FirstExpiry returns when the oldest unread record leaves the stream, or zero if that is not known.
func (r *Rule) FirstExpiry(now time.Time) (first time.Time) {
	for _, s := range r.shards {
		// A peer may have taken a shard that the worker had left before it stopped reading.
		readToTheLast := r.stream.LastRead().Sub(s.LastActive()) <= r.cfg.Times.BetweenReads(s.InBatch())
		knownUnread := !s.noReader.first.IsZero() || !s.neglected.IsZero()
		if r.follows(s, now) || (readToTheLast || knownUnread) && !r.leases.Finished(s.Shard) {
			first = timing.Earlier(first, r.expiry(s, now))
		}
	}
	return first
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
