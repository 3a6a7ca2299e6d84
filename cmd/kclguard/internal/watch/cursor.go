package watch

import (
	"context"
	"time"

	"github.com/kclguard/kclguard/cmd/kclguard/internal/source"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/timing"
)

// cursor is where one consumer is on one shard.
type cursor struct {
	checkpoint string // a sequence number, or empty
	part       string // of that record
	// owesAll is set if a consumer with no checkpoint must read the shard from its oldest record.
	// Otherwise it may have begun at LATEST, and owes only the records that come from now on.
	owesAll      bool
	changedAt    time.Time     // the checkpoint, or when it was first seen
	longestPause time.Duration // between two changes
	takenIn      int           // the last round that has read its row

	lookup
	tenancy

	position   time.Time // the arrival of the oldest record after the checkpoint
	movedAt    time.Time
	caughtUpAt time.Time // when it last had no such record
	isCaughtUp bool
	atEnd      bool // it is caught up on a closed shard

	placedIn int       // the last round that has found its position
	seenAt   time.Time // the start of the last round in which no call about it has failed
}

func newCursor(sh *source.Shard, owesAll bool, now time.Time) *cursor {
	c := &cursor{checkpoint: sequenceNumberOf(sh), part: sh.Entry.Part, owesAll: owesAll, changedAt: now, movedAt: now}
	c.mustLookUp = c.startIsKnown()
	return c
}

// startIsKnown is false for a consumer that is only assumed to have begun at LATEST.
func (c *cursor) startIsKnown() bool { return c.checkpoint != "" || c.owesAll }

func sequenceNumberOf(sh *source.Shard) string {
	if sh.HasSequenceNumber() {
		return sh.Entry.Checkpoint
	}
	return ""
}

// take is for the shard's row, at each round.
func (c *cursor) take(sh *source.Shard, r *round) {
	c.takenIn = r.number
	checkpoint := sequenceNumberOf(sh)
	changed := checkpoint != c.checkpoint || sh.Entry.Part != c.part
	c.tenancy.take(sh, changed, r.began)
	if !changed {
		return
	}

	wentBack := fact.IsLater(c.checkpoint, checkpoint)
	wasAssumed := !c.startIsKnown()
	c.checkpoint = checkpoint
	c.part = sh.Entry.Part
	c.longestPause = max(c.longestPause, r.began.Sub(c.changedAt))
	c.changedAt = r.began
	c.search = ""
	if !wentBack {
		c.movedAt = r.began
	}
	if checkpoint == "" {
		c.owesAll = sh.Entry.Checkpoint == fact.TrimHorizon
	}
	if wentBack || wasAssumed {
		c.startOver()
	}
}

// startOver forgets the position, which otherwise never goes back.
func (c *cursor) startOver() {
	c.caughtUpAt = time.Time{}
	if hasReached(c.checkpoint, c.lookedAfter) {
		c.position = c.lookedUp
		return
	}
	c.position = time.Time{}
	c.mustLookUp = c.startIsKnown()
}

// place finds the position, once the round has read the tip.
func (c *cursor) place(ctx context.Context, r *round, t *tip) error {
	if !c.startIsKnown() && c.caughtUpAt.IsZero() {
		c.caughtUpAt = t.seenUntil
	}
	if c.mayHaveCaughtUpUnseen(r, t) {
		c.mustLookUp = true
	}
	if c.mustLookUp {
		if err := c.lookUp(ctx, r, t); err != nil {
			return err
		}
	}
	c.seenAt = r.began
	if c.mustLookUp { // it goes on in the next round
		return nil
	}

	i := t.find(c.checkpoint, c.caughtUpAt)
	c.isCaughtUp = i == len(t.stretches)
	c.atEnd = c.isCaughtUp && t.ended
	if c.isCaughtUp {
		c.caughtUpAt = t.seenUntil
		c.position = t.seenUntil
	} else {
		c.position = timing.Later(c.position, t.stretches[i].timeAfter(c.checkpoint, r.interval))
	}
	// A checkpoint cannot be said to stand still before there is a record to move it to.
	c.movedAt = timing.Later(c.movedAt, c.position)
	c.placedIn = r.number
	return nil
}

func (c *cursor) lag(now time.Time) time.Duration {
	if c.isCaughtUp {
		return 0
	}
	return max(now.Sub(c.position), 0)
}
