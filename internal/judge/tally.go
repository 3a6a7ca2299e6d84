package judge

import (
	"cmp"
	"slices"
	"time"
)

// Progress converts to a detector.Progress, which describes the fields.
type Progress struct {
	ShardsListed, ShardsReading, ShardsStuck int
	LastRead, LastCheckpoint                 time.Time
	ShardsOpen, ShardsUnread                 int
	LagSeconds                               *float64
	OldestRead                               time.Time
}

// Progress returns how far the consumer is getting. Once a worker has ended, no shard
// counts as being read.
func (j *Judge) Progress() (p Progress) {
	j.mu.Lock()
	defer j.mu.Unlock()
	now, lag := j.instant(j.Clock.Now()), time.Duration(-1)
	p.LastRead, p.LastCheckpoint = j.time(j.lastRead), j.time(j.lastCheckpoint)
	for _, s := range j.shards.byID {
		reading := j.stateOf(s, now) == Reading
		p.ShardsListed += count(s.listings > 0)
		p.ShardsOpen += count(j.isOpen(s, now))
		p.ShardsReading += count(reading)
		p.ShardsStuck += count(s.finding == Stuck)
		p.ShardsUnread += count(s.finding.Unread())
		if reading || s.finding == Hung {
			p.OldestRead = earliest(p.OldestRead, j.time(cmp.Or(s.lastRead, s.lastBack)))
		}
		if j.knowsLag(s, now) {
			lag = max(lag, s.lag.lag)
		}
	}
	if lag >= 0 {
		p.LagSeconds = seconds(lag)
	}
	return p
}

func (j *Judge) knowsLag(s *shard, now instant) bool {
	return s.lag.readAt != 0 && (j.stateOf(s, now) == Reading || s.finding == Behind)
}

func seconds(d time.Duration) *float64 {
	value := d.Seconds()
	return &value
}

// State converts to a health.ShardState.
type State string

// The states of a shard.
const (
	Reading State = "reading"
	Peer    State = "peer"
	Unread  State = "unread"
	Unknown State = "unknown"
	Waiting State = "waiting"
)

func (j *Judge) stateOf(s *shard, now instant) State {
	switch {
	case s.finding.Unread():
		return Unread
	case !j.worker.over && j.beingRead(s, now):
		return Reading
	case j.waitsForParent(s):
		return Waiting
	case j.peerHas(s):
		return Peer
	default:
		return Unknown
	}
}

// Row is what health.Shard shows.
type Row struct {
	Shard, Owner           string
	State                  State
	LagSeconds             *float64
	LastRead, UnsavedSince time.Time
}

// Rows returns the unfinished shards, by ID.
func (j *Judge) Rows() (rows []Row) {
	j.mu.Lock()
	defer j.mu.Unlock()
	now := j.instant(j.Clock.Now())
	for id, s := range j.shards.byID {
		if row := (Row{Shard: id, Owner: s.lease.Owner, State: j.stateOf(s, now), LastRead: j.time(s.lastRead)}); !j.done(s) && (s.listings > 0 || row.State == Reading) {
			if j.knowsLag(s, now) {
				row.LagSeconds = seconds(s.lag.lag)
			}
			if j.shards.worker != "" && row.State != Peer { // only leases show a shard's checkpoints
				row.UnsavedSince = j.time(s.unsaved)
			}
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Compare(a.Shard, b.Shard) })
	return rows
}
