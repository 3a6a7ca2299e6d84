package watch

// This file reads the record after a checkpoint. That is the only read which can be of an old record,
// so it also has the few cases in which one is made after the start.

import (
	"context"
	"fmt"
	"time"

	"github.com/kclguard/kclguard/cmd/kclguard/internal/source"
)

const (
	// longestPatience is short enough that a shard which has caught up is not paged as standing still.
	longestPatience = 210 * time.Second
	// clockMargin allows for a clock that differs from that of Kinesis.
	clockMargin = time.Minute
)

// lookup is the part of a cursor that is about those reads.
type lookup struct {
	mustLookUp bool
	search     string // the iterator of one that has not ended yet
	// The last one was made after this checkpoint, and has found this position.
	lookedAfter string
	lookedUp    time.Time
}

// mayHaveCaughtUpUnseen is for a consumer that has worked through a backlog, with no record since. The trail does not know
// where that backlog ends, so a checkpoint that has stopped may be at its end, or hang before it.
func (c *cursor) mayHaveCaughtUpUnseen(r *round, t *tip) bool {
	patience := min(max((tailRounds+1)*r.interval, 2*c.longestPause), longestPatience)
	hasStopped := r.began.Sub(c.changedAt) > patience && c.checkpoint != c.lookedAfter
	if !hasStopped || t.hasRecordAfter(c.checkpoint) {
		return false
	}
	return t.find(c.checkpoint, c.caughtUpAt) < len(t.stretches)
}

// noteOutage is for a tip that has gone unread for a while. A consumer that was behind and has not moved, or is still
// on the trail, needs no lookup.
func (c *cursor) noteOutage(t *tip) {
	hasLeftTheTrail := c.changedAt.After(t.seenUntil) && !t.hasRecordAfter(c.checkpoint)
	if c.isCaughtUp || hasLeftTheTrail {
		c.mustLookUp = true
	}
}

// lookUp reads on until it finds a record or the tip, since an empty read may have records after it.
func (c *cursor) lookUp(ctx context.Context, r *round, t *tip) error {
	if c.search == "" {
		iterator, failure := r.reader.Open(ctx, t.shard, c.startOfSearch())
		if failure != nil && failure.RefusesPlace() {
			return &refusal{shard: t.shard}
		}
		if failure != nil {
			return failure
		}
		c.search = iterator
	}

	for {
		page, failure := r.reader.Read(ctx, c.search, 1)
		if failure != nil {
			if hasSpoiltIterator(failure) {
				c.search = ""
			}
			return failure
		}
		if page.Records > 0 {
			t.adopt(r, page)
			c.endLookup(page.Arrival)
			return nil
		}
		if page.IsAtTip() {
			c.caughtUpAt = t.seenUntil
			c.endLookup(t.seenUntil)
			return nil
		}

		c.search = page.Next
		if time.Until(r.searchUntil) < source.ReadInterval {
			return nil
		}
		source.Sleep(ctx, source.ReadInterval)
	}
}

// startOfSearch spares a walk through the hours for which a shard is known to have been idle.
func (c *cursor) startOfSearch() source.Place {
	idleUntil := c.caughtUpAt.Add(-clockMargin)
	switch {
	case idleUntil.After(c.changedAt):
		return source.From(idleUntil)
	case c.checkpoint != "":
		return source.After(c.checkpoint)
	case c.owesAll:
		return source.Oldest
	default:
		return source.From(c.caughtUpAt)
	}
}

func (c *cursor) endLookup(position time.Time) {
	c.lookup = lookup{lookedAfter: c.checkpoint, lookedUp: position}
	c.position = position
}

// refusal is of a checkpoint that Kinesis does not take.
type refusal struct{ shard string }

func (e *refusal) Error() string {
	return fmt.Sprintf("Kinesis refuses the checkpoint of %s. Check that this is the right table and application. kclguard status says more.", e.shard)
}
