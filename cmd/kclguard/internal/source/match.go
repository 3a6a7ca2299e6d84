package source

// This file puts a table's rows with the stream's shards. It makes no call.

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/kclguard/kclguard/internal/lease"
	"github.com/kclguard/kclguard/internal/redact"
)

// Consumer is what the table says of each listed shard.
type Consumer struct {
	Layout *lease.Layout
	Shards map[string]*Shard
	// HasCheckpoints is false if the table holds only leases, whose checkpoints are elsewhere.
	HasCheckpoints bool
	// Expired are the shards whose rows are unfinished, and which the stream no longer has.
	Expired []string
}

// Shard is a listed shard, with its row.
type Shard struct {
	Listed
	Parents []*Shard // that are listed

	Entry    lease.Entry
	HasLease bool
	SeenAt   time.Time // its lease, by DynamoDB's clock
	Finished bool
}

// Match needs a listing that was made after the table was read, so that it knows every shard and every end that the table names.
func Match(table Contents, listed []Listed) *Consumer {
	c := &Consumer{Layout: table.layout, Shards: make(map[string]*Shard, len(listed))}
	for _, l := range listed {
		c.Shards[l.ID] = &Shard{Listed: l}
	}
	for _, child := range c.Shards {
		for _, id := range child.parents {
			if parent := c.Shards[id]; parent != nil {
				child.Parents = append(child.Parents, parent)
			}
		}
	}
	for _, r := range table.Rows {
		c.take(r)
	}
	c.HasCheckpoints = c.HasCheckpoints || c.Layout.HasCheckpoints()
	c.findFinished()
	return c
}

// take puts a row with its shard. With harlow's groups, the lease and the checkpoint are two rows.
func (c *Consumer) take(r Row) {
	sh := c.Shards[r.Shard]
	if sh == nil {
		if !r.Finished && r.layout.Ending != lease.Leaves {
			c.Expired = append(c.Expired, redact.Text(r.Shard))
		}
		return
	}
	checkpoint := cmp.Or(r.Checkpoint, sh.Entry.Checkpoint)
	if r.layout.HasOwners() {
		c.Layout = r.layout
		sh.Entry = r.Entry
		sh.SeenAt = r.seenAt
		sh.HasLease = true
	}
	sh.Entry.Checkpoint = checkpoint
	c.HasCheckpoints = c.HasCheckpoints || r.layout.HasCheckpoints()
}

// findFinished goes by the table alone. Only a closed shard can be finished.
func (c *Consumer) findFinished() {
	followed := c.ancestorsOfRows()
	for _, sh := range c.Shards {
		switch {
		case !sh.Closed:
		case sh.Entry.Finished:
			sh.Finished = true
		case c.Layout.Ending == lease.Deletes:
			sh.Finished = !sh.HasLease
		case c.Layout.Ending == lease.MarksThenDeletes:
			sh.Finished = !sh.HasLease && followed[sh]
		case c.Layout.Ending == lease.Leaves: // harlow itself goes by this
			sh.Finished = followed[sh]
		}
	}
}

// ancestorsOfRows returns the shards that have a descendant in the table.
func (c *Consumer) ancestorsOfRows() map[*Shard]bool {
	ancestors := map[*Shard]bool{}
	var climb func(*Shard)
	climb = func(sh *Shard) {
		for _, parent := range sh.Parents {
			if !ancestors[parent] {
				ancestors[parent] = true
				climb(parent)
			}
		}
	}
	for _, sh := range c.Shards {
		if sh.HasLease || sh.Entry.Checkpoint != "" {
			climb(sh)
		}
	}
	return ancestors
}

// Waits reports whether the consumer leaves a shard until its parents are finished. That is false for a
// child that has a checkpoint of its own.
func (c *Consumer) Waits(sh *Shard) bool {
	unfinished := func(parent *Shard) bool { return !parent.Finished }
	return c.Layout.ChildrenWait && !sh.HasSequenceNumber() && slices.ContainsFunc(sh.Parents, unfinished)
}

// HasSequenceNumber is false for a checkpoint that is a word, such as TRIM_HORIZON.
func (sh *Shard) HasSequenceNumber() bool {
	return sh.Entry.Checkpoint != "" && strings.Trim(sh.Entry.Checkpoint, "0123456789") == ""
}
