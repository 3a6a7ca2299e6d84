package positions

// This file finds the openings that leave records out, or go far back.

import (
	"time"

	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/timing"
)

// News is what a call has shown beside the position.
type News struct {
	Skipped, Replayed Jump
	// ReadTwice is set if two chains of iterators have turned out to be in use at once.
	ReadTwice bool
	// SkippedBefore holds the children whose openings have now turned out to have skipped records.
	SkippedBefore []ChildsGap
}

// Jump is a stretch of a shard, by the arrival of its records. Either end may be unknown.
type Jump struct {
	Happened    bool
	From, Until time.Time
	// UnlessShared is set if a peer that has read the shard meanwhile would explain it.
	UnlessShared bool
}

// ChildsGap is a gap in a child of the shard that a call was about.
type ChildsGap struct {
	Child *Shard
	Jump
}

// gapsOfChildren is called once an opening is taken in. A child that was opened at LATEST before its
// parent has looked like that of a new application, which means to skip what is older.
func (s *Shard) gapsOfChildren() (gaps []ChildsGap) {
	for _, child := range s.children {
		if s.followed && child.unowedGap.Happened {
			gaps = append(gaps, ChildsGap{Child: child, Jump: child.unowedGap})
			child.unowedGap = Jump{}
		}
	}
	return gaps
}

// gapBefore is called before an opening is taken in.
func (s *Shard) gapBefore(o *fact.Observation, now time.Time) Jump {
	s.gapFrom = time.Time{}
	begins := o.From.Timestamp
	if o.From.Type == fact.Latest {
		begins = now
	}

	switch {
	case s.readToEnd:
		return Jump{}
	case begins.IsZero():
		s.suspectGap(o)
		return Jump{}
	case !s.WasOpened():
		from := s.earliestRecord()
		gap := Jump{Happened: begins.After(from), From: from, Until: begins, UnlessShared: !o.AsksForLatest()}
		if s.isOwed() {
			return gap
		}
		if o.AsksForLatest() {
			s.unowedGap = gap
		}
		return Jump{}
	case o.From.Type == fact.Latest:
		return Jump{Happened: begins.Sub(s.at) > timing.NoGap, From: s.at, Until: begins}
	default:
		from := s.AfterBatch()
		return Jump{Happened: !from.IsZero() && begins.Sub(from) > timing.ClockSkew, From: from, Until: begins, UnlessShared: !o.Carried}
	}
}

// suspectGap is for a reader that begins after a record which this process has never got. A
// subscription's own sequence numbers lie between the records, so they show nothing.
func (s *Shard) suspectGap(o *fact.Observation) {
	got, from := s.lastRecord, o.From.SequenceNumber
	polls := o.Call.Operation == api.GetShardIterator
	if polls && o.From.Type == fact.AfterSequenceNumber && got != "" && fact.IsLater(from, got) && fact.IsLater(from, s.passed.sequenceNumber) {
		s.gapFrom = s.AfterBatch()
	}
}

// closeGap is called once a reader's first batch is taken in.
func (s *Shard) closeGap() Jump {
	return Jump{Happened: !s.gapFrom.IsZero(), From: s.gapFrom, Until: s.at, UnlessShared: true}
}

// replayIn is called before a batch is taken in. It looks only at a reader's first records.
func (s *Shard) replayIn(o *fact.Observation) Jump {
	if s.lastRecord != "" || o.Batch.Oldest == 0 || s.carried {
		return Jump{}
	}
	from, until := time.UnixMilli(o.Batch.Oldest), time.UnixMilli(s.passed.arrival)
	return Jump{Happened: until.Sub(from) > timing.FarBack, From: from, Until: until}
}
