package watch

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kclguard/kclguard/cmd/kclguard/internal/source"
	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/timing"
)

// consumer is one application on one stream.
type consumer struct {
	table  source.Table
	labels prometheus.Labels
	// rows are the last that were read. They are nil before the first.
	rows *source.Consumer
	// cursors has one for each unfinished shard.
	cursors map[string]*cursor
	// figures are all that a scrape reads.
	figures atomic.Pointer[figures]

	log      *slog.Logger
	faults   faultLog
	isBehind bool // by the log
}

func newConsumer(table source.Table, log *slog.Logger) *consumer {
	c := &consumer{
		table:   table,
		labels:  prometheus.Labels{"stream": arns.Name(table.Stream.Name), "lease_table": arns.Name(table.Name)},
		cursors: map[string]*cursor{},
		log:     log.With("lease_table", arns.Name(table.Name)),
	}
	if table.Application != "" {
		c.labels["application"] = table.Application
		c.log = c.log.With("application", table.Application)
	}
	c.figures.Store(&figures{})
	return c
}

var errNoCheckpoints = errors.New("the table holds the leases of harlow's consumer groups, and none of their checkpoints. " +
	"Give the checkpoints' table as -lease-table, and this one as -consumer-group-table")

// take is for the rows of one round. It leaves an error in the scan if they are of no use.
func (c *consumer) take(s *scan, listed []source.Listed, r *round) {
	if s.err != nil {
		return
	}
	rows := source.Match(s.Contents, listed)
	if !rows.HasCheckpoints && c.table.Groups == "" {
		s.err = errNoCheckpoints
		return
	}
	if c.table.Application == "" && c.table.Groups == "" { // so that another which comes later is no error
		c.table.Application = s.SoleApplication()
	}

	maps.DeleteFunc(c.cursors, func(id string, _ *cursor) bool { return rows.Shards[id] == nil || rows.Shards[id].Finished })
	for id, sh := range rows.Shards {
		if sh.Finished {
			continue
		}
		if c.cursors[id] == nil {
			isNewborn := c.rows != nil && c.rows.Shards[id] == nil
			c.cursors[id] = newCursor(sh, isNewborn || rows.Waits(sh) || sh.Entry.Checkpoint == fact.TrimHorizon, r.began)
		}
		c.cursors[id].take(sh, r)
	}
	if c.rows == nil {
		c.logFirstSight(rows)
	}
	c.rows = rows
}

// publish is for a round that has read the consumer's table and the listing. A shard about which a call has failed keeps its last
// figures, which soon expire.
func (c *consumer) publish(r *round, retention, maxLag time.Duration) {
	now := time.Now()
	before := c.figures.Load()
	f := &figures{
		lastSuccess: r.began,
		// That is long enough for one round to fail.
		expiresAt: now.Add(now.Sub(r.began) + r.interval*5/2),
		retention: retention,
		shards:    make(map[string]shardFigures, len(c.cursors)),
	}
	for id, cur := range c.cursors {
		if cur.atEnd && cur.placedIn == r.number {
			continue
		}
		sh := c.rows.Shards[id]
		if c.isHeldUp(sh) {
			cur.movedAt = now
		} else {
			f.open++
		}
		of := before.shards[id]
		if cur.placedIn == r.number {
			of = shardFigures{position: cur.position, movedAt: cur.movedAt, lag: cur.lag(now), expiresAt: f.expiresAt}
		}
		of.hasReader = cur.hasReader(c.rows.Layout, now)
		f.shards[id] = of

		// For a new shard that has never been seen, the last success stands.
		if seenAt := timing.Later(cur.seenAt, before.lastSuccess); seenAt.Before(f.lastSuccess) {
			f.lastSuccess = seenAt
		}
	}
	f.showsOwners = c.rows.Layout.HasOwners()
	c.figures.Store(f)
	c.logLag(f, maxLag, now)
}

// isHeldUp reports whether a shard waits for an ancestor that has records left. Only that one can be said to stand still.
func (c *consumer) isHeldUp(sh *source.Shard) bool {
	hasWorkLeft := func(parent *source.Shard) bool {
		return !parent.Finished && (!c.cursors[parent.ID].atEnd || c.isHeldUp(parent))
	}
	return c.rows.Waits(sh) && slices.ContainsFunc(sh.Parents, hasWorkLeft)
}
