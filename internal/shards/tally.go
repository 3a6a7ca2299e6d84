package shards

import (
	"cmp"
	"slices"
	"time"

	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/goroutines"
	"github.com/kclguard/kclguard/internal/timing"
)

// Progress returns how far the consumer is getting. Once a worker is no longer at work, no shard
// counts as being read.
func (r *Rule) Progress(atWork bool, now time.Time) health.Progress {
	f := health.Progress{LastRead: r.lastRead, LastCheckpoint: r.lastCheckpoint}
	greatestLag, lagKnown := time.Duration(0), false
	for _, s := range r.shards {
		state := r.stateOf(s, atWork, now)
		if s.isListed() {
			f.ShardsListed++
		}
		if r.isOpen(s, now) {
			f.ShardsOpen++
		}
		if state == health.ShardReading {
			f.ShardsReading++
		}
		if state == health.ShardUnread {
			f.ShardsUnread++
		}
		if s.finding == Stuck {
			f.ShardsStuck++
		}
		if state == health.ShardReading || s.finding == Hung {
			f.OldestRead = timing.Earlier(f.OldestRead, cmp.Or(s.lastRead, s.lastBack))
		}
		if lag, known := r.lagOf(s, atWork, now); known {
			greatestLag = max(greatestLag, lag)
			lagKnown = true
		}
	}
	if lagKnown {
		f.LagSeconds = seconds(greatestLag)
	}
	return f
}

// lagOf returns the age of the shard's position.
func (r *Rule) lagOf(s *shard, atWork bool, now time.Time) (_ time.Duration, known bool) {
	known = (atWork || s.finding != Well) && r.follows(s, now)
	return max(now.Sub(s.oldestUnprocessed()), 0).Truncate(time.Second), known
}

func seconds(d time.Duration) *float64 {
	value := d.Seconds()
	return &value
}

func (r *Rule) stateOf(s *shard, atWork bool, now time.Time) health.ShardState {
	switch {
	case s.finding.Unread():
		return health.ShardUnread
	case atWork && (r.hasReader(s, now) || s.finding == Hung):
		return health.ShardReading
	case r.waitsForParent(s):
		return health.ShardWaiting
	case r.peerHas(s):
		return health.ShardPeer
	default:
		return health.ShardUnknown
	}
}

// Row is what health.Shard shows.
type Row struct {
	Shard, Owner           string
	State                  health.ShardState
	LagSeconds             *float64
	LastRead, UnsavedSince time.Time
	Stack                  *goroutines.Stack
}

// Rows returns the unfinished shards, by ID.
func (r *Rule) Rows(atWork bool, now time.Time) (rows []Row) {
	for _, s := range r.shards {
		state := r.stateOf(s, atWork, now)
		if s.finding == Well && !s.isDue() && (r.isDone(s) || !s.isListed() && state != health.ShardReading) {
			continue
		}
		row := Row{Shard: s.id, Owner: s.item.Owner, State: state, LastRead: s.lastRead}
		if lag, known := r.lagOf(s, atWork, now); known {
			row.LagSeconds = seconds(lag)
		}
		row.Stack = s.stack
		if r.seesCheckpoints() && state != health.ShardPeer {
			row.UnsavedSince = s.unsavedSince
		}
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Compare(a.Shard, b.Shard) })
	return rows
}

// Mark converts to a kclguard.ShardStats, which describes the fields.
type Mark struct {
	Shard             string
	Position, MovedAt time.Time
	Reading, Finished bool
}

// Marks returns those of the shards that a worker has opened, by ID.
func (r *Rule) Marks(atWork bool, now time.Time) (marks []Mark) {
	for _, s := range r.shards {
		if s.wasOpened() {
			marks = append(marks, r.markOf(s, atWork, now))
		}
	}
	slices.SortFunc(marks, func(a, b Mark) int { return cmp.Compare(a.Shard, b.Shard) })
	return marks
}

func (r *Rule) markOf(s *shard, atWork bool, now time.Time) Mark {
	if s.finished && !s.isDue() {
		return Mark{Shard: s.id, Finished: true}
	}
	mark := Mark{Shard: s.id, Reading: r.stateOf(s, atWork, now) == health.ShardReading}
	if at := s.oldestUnprocessed(); !at.IsZero() {
		mark.Position = timing.OnTheWall(at, now)
	}
	if at := s.movedAt; !at.IsZero() {
		mark.MovedAt = timing.OnTheWall(at, now)
	}
	return mark
}
