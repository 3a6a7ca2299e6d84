package shards

// This file says where the time of a shard that is behind goes.

import (
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/timing"
)

// Use is what a reader's time goes into.
type Use int

// The uses.
const (
	Processing   Use = iota // from a read with records to the next read, or between two events
	Fetching                // reads that return records or fail, and the pause after one that fails
	EmptyReads              // with the pause after each
	SmallBatches            // any of those, if only more records in a read can help
	Queueing                // none of those: records wait for their checkpoint after their reader has gone on
)

// Pace explains a lag.
type Pace struct {
	// Use takes most of the time, and Percent is how much.
	Use     Use
	Percent int
	// LossPerHour is by how much the lag grows, if LossIsKnown.
	LossPerHour time.Duration
	LossIsKnown bool
	// FullAt is the limit of a read, if most reads return that many records.
	FullAt int
	// FailsWith is the code of the last read that has failed, if one has.
	FailsWith string
}

// timesheet sums up a reader's time since its shard was last caught up.
type timesheet struct {
	spent            [SmallBatches]time.Duration
	reads, fullReads int
	fullAt           int
	failsWith        string

	// The time since the last call goes into pending. If lastCall is zero, it is not this worker's.
	lastCall time.Time
	pending  Use
}

// note takes in a read, which may have failed.
func (t *timesheet) note(o *fact.Observation, now time.Time) {
	inCall, afterCall := Fetching, Processing
	switch {
	case o.Outcome.Failed():
		afterCall = Fetching
	case o.Outcome == detector.Heartbeat: // the SDK reads on as soon as the consumer lets it
		inCall = EmptyReads
	case o.Batch.Records == 0:
		inCall = EmptyReads
		afterCall = EmptyReads
	}
	if !t.lastCall.IsZero() {
		t.spent[t.pending] += max(now.Sub(t.lastCall)-o.Took, 0)
	}
	t.spent[inCall] += o.Took
	t.lastCall = now
	t.pending = afterCall

	t.reads++
	if o.Batch.FullAt > 0 {
		t.fullReads++
		t.fullAt = o.Batch.FullAt
	}
	switch {
	case o.Class.Code == api.ExpiredIterator: // the batch has caused that, and the wait for the next reader
		t.pending = Processing
	case o.Outcome.Failed():
		t.failsWith = o.Class.Code
	}
	t.forgetSome()
}

// leave is for a reader that has ended.
func (t *timesheet) leave(now time.Time) {
	if !t.lastCall.IsZero() {
		t.spent[t.pending] += now.Sub(t.lastCall)
		t.lastCall = time.Time{}
	}
}

// forgetSome keeps the sums about the last spans of the lag.
func (t *timesheet) forgetSome() {
	if t.total() <= timing.LagSpan {
		return
	}
	for use := range t.spent {
		t.spent[use] /= 2
	}
	t.reads = (t.reads + 1) / 2
	t.fullReads = (t.fullReads + 1) / 2
}

func (t *timesheet) total() time.Duration {
	return t.spent[Processing] + t.spent[Fetching] + t.spent[EmptyReads]
}

// pace works on a copy, which includes the time since the last call.
func (t timesheet) pace(now time.Time) Pace {
	t.leave(now)
	total := max(t.total(), 1)
	pace := Pace{FailsWith: t.failsWith}
	for use, spent := range t.spent {
		if spent > t.spent[pace.Use] {
			pace.Use = Use(use)
		}
	}
	pace.Percent = int((100*t.spent[pace.Use] + total/2) / total)
	if 2*t.fullReads <= t.reads {
		return pace
	}

	pace.FullAt = t.fullAt
	if total <= time.Duration(t.reads)*timing.QuickRead {
		pace.Use = SmallBatches
		pace.Percent = 100 * t.fullReads / t.reads
	}
	return pace
}
