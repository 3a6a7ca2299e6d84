package shards

// This file puts the findings and the shards' figures into values that a status can keep.

import (
	"cmp"
	"slices"
	"time"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/goroutines"
	"github.com/kclguard/kclguard/internal/timing"
)

// Report is a finding about a shard, or about the consumer if Shard is empty.
type Report struct {
	Shard string
	Since time.Time
	// Cause is the last failed call about an unread shard, if there is one.
	Cause *Cause
	Details
}

// Cause is a call that has failed.
type Cause struct {
	Call  detector.Call
	Class codes.Class
	Err   error
}

// Records is a stretch of them, by their sequence numbers. It is zero if none are known.
type Records struct {
	First, Last string
	Arrival     time.Time // of the first
	// Passed is the last of them that is known to be processed, if any is.
	Passed string
}

// Details is what a finding's words are made of.
type Details struct {
	Finding Finding
	Owner   string // on the lease
	// Lag and Pace are set if it is Behind.
	Lag  time.Duration
	Pace Pace
	// Records are those that a hung shard does not get past, and Stack is where its reader waits. That may be nil.
	Records Records
	Stack   *goroutines.Stack
	// Awaited is set if a child of the shard waits for it.
	Awaited bool
	// Restarted is set if a restart has not cured it, and SameName if the new worker has
	// the old one's name.
	Restarted, SameName bool
	// NeverOpened is set if no worker has opened the shard, and Leased if this one renews its lease.
	NeverOpened, Leased bool
	// OutlastsIterator is set if a batch has taken longer than its iterator lasts.
	OutlastsIterator bool
	ExpiresAt        time.Time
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
		Shard: s.id,
		Since: s.since,
		Details: Details{
			Finding:     s.finding,
			Owner:       s.item.Owner,
			Awaited:     s.isAwaited(),
			Restarted:   r.isUncured(s),
			SameName:    r.isUncured(s) && r.isWorker(s.stoppedWorker),
			NeverOpened: !s.wasOpened(),
			Leased:      s.leased,
			ExpiresAt:   r.expiry(s, now),
		},
	}
	if s.finding.Unread() {
		report.Cause = s.cause
	}
	switch s.finding {
	case Behind:
		report.Lag = now.Sub(s.oldestUnprocessed()).Round(time.Second)
		report.Pace = s.timesheet.pace(now)
		if s.at.Sub(s.oldestUnprocessed()) > report.Lag/2 {
			report.Pace = Pace{Use: Queueing}
		}
		report.Pace.LossPerHour, report.Pace.LossIsKnown = s.trend.lossPerHour(now)
	case Hung, Slow:
		if s.inHand.records > 0 {
			report.Records = s.recordsOf(&s.inHand)
		}
		report.Stack = s.stack
	case Repeated:
		report.Records = s.repeated
		report.Stack = s.stack
		report.OutlastsIterator = s.perRecord*time.Duration(s.lastGiven().given) >= timing.IteratorLifetime
	case Unsaved:
		report.Records = s.firstUnsaved()
	default:
	}
	return report
}

// recordsOf returns those of a batch, and of the events that the SDK has read after it.
func (s *shard) recordsOf(b *batch) Records {
	records := Records{First: b.first.sequenceNumber, Last: b.last.sequenceNumber, Arrival: b.first.arrivedAt()}
	for _, event := range s.ahead {
		if fact.IsLater(event.last.sequenceNumber, records.Last) {
			records.Last = event.last.sequenceNumber
		}
	}
	if passed := s.passed.sequenceNumber; !fact.IsLater(records.First, passed) && fact.IsLater(records.Last, passed) {
		records.Passed = passed
	}
	return records
}

// firstUnsaved returns the oldest records that lack a checkpoint. Passed is the last checkpoint.
func (s *shard) firstUnsaved() Records {
	if len(s.unsaved) == 0 { // it has come since the last tick
		return Records{}
	}
	first := s.unsaved[0].first
	return Records{First: first.sequenceNumber, Arrival: first.arrivedAt(), Passed: s.checkpoint}
}

func (r record) arrivedAt() time.Time {
	if r.arrival == 0 {
		return time.Time{}
	}
	return time.UnixMilli(r.arrival).UTC()
}

// AnyUncured reports whether a shard that caused an earlier restart has not been read again.
func (r *Rule) AnyUncured() bool {
	for _, s := range r.shards {
		if r.isUncured(s) && !s.finished {
			return true
		}
	}
	return false
}
