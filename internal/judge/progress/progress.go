// Package progress decides which shards do not move, and why.
//
// It asks package positions where each shard is, and package leases whether this process should
// be moving it. Its own state is only how long each condition has lasted.
//
// rule.go is docs/progress.md, in its order.
package progress

import (
	"time"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/judge/leases"
	"github.com/kclguard/kclguard/internal/judge/positions"
	"github.com/kclguard/kclguard/internal/judge/timing"
)

// Config configures a [Rule].
type Config struct {
	Times timing.Settings
	// StopWhenStuck and StopWhenHung say which findings stop the worker.
	StopWhenStuck, StopWhenHung bool
	// ProbeLeases is set if [Rule.LeasesToProbe] get an answer.
	ProbeLeases bool
	// AlwaysAwaitProbe is set if a shard is never stuck before its lease has been probed.
	AlwaysAwaitProbe bool
	// NeedsStream and NeedsTable say which calls the guard is bound to see.
	NeedsStream, NeedsTable bool
}

// Rule applies the progress rule. It is not safe for concurrent use.
type Rule struct {
	cfg    Config
	stream *positions.Stream
	leases *leases.Book

	shards     map[*positions.Shard]*shard
	openShards int // at the last tick
	watch      watch
	worker     worker

	changed  bool
	warnings map[Warning]uint64
	notices  []Notice
}

// worker is what the rule remembers of the present worker.
type worker struct {
	began        time.Time
	mostShards   int       // that it has read at once
	grewAt       time.Time // when that last rose
	readsNothing bool
	toldLagAt    time.Time
}

// shard is what the rule remembers of a shard.
type shard struct {
	*positions.Shard
	warned map[Warning]bool

	// The rest is the present worker's.
	cause   *Cause // the last failed call about it, since its last read
	finding Finding
	clocks
}

// Cause is a call that has failed.
type Cause struct {
	Call  fact.Call
	Class codes.Class
	Err   error
}

// clocks holds how long each condition has lasted for one shard.
type clocks struct {
	since     time.Time // of the finding's condition
	neglected time.Time // since when the worker has skipped it
	noReader  span      // of the signs that it has none
	unmarked  span      // of its releases after its end, with no SHARD_END
	lag       trend

	lapsedAt   time.Time // its lease, most recently
	lapses     int
	toProbe    bool
	causedStop bool // of the present worker
}

// span runs from the first to the last time that something was seen.
type span struct {
	first, last time.Time
	known       time.Time // when it was first found to have lasted
}

func (s *span) note(now time.Time) {
	s.first = timing.Earlier(s.first, now)
	s.last = now
}

func (s *span) length() time.Duration { return s.last.Sub(s.first) }

// trend follows a shard's lag.
type trend struct {
	lag    time.Duration
	mark   time.Duration // the lag when it last shrank
	peak   time.Duration // the most since
	readAt time.Time
	markAt time.Time
}

// New returns a rule that reads what stream and book know.
func New(cfg Config, stream *positions.Stream, book *leases.Book) *Rule {
	return &Rule{cfg: cfg, stream: stream, leases: book, shards: map[*positions.Shard]*shard{}, warnings: map[Warning]uint64{}}
}

// Wake notes that the guard has begun to watch the worker, if it has not before.
func (r *Rule) Wake(now time.Time) {
	r.worker.began = timing.Earlier(r.worker.began, now)
	r.watch.since = timing.Earlier(r.watch.since, now)
}

// Observe takes in a call about a shard, after package leases has and before package positions does.
func (r *Rule) Observe(about *positions.Shard, o *fact.Observation, change leases.Change, now time.Time) {
	s := r.shards[about]
	if s == nil {
		s = &shard{Shard: about}
		r.shards[about] = s
	}
	r.observeLease(s, o, change, now)
	if o.Outcome.Troubled() && !o.Probe {
		s.cause = &Cause{Call: o.Call, Class: o.Class, Err: o.Err}
	}

	switch o.Step() {
	case fact.ReadFailed:
		s.noReader.note(now)
	case fact.Read:
		s.lag.note(o.Batch, now)
		s.clearSignsOfNoReader()
	case fact.Settled:
		s.clearSignsOfNoReader()
	default:
	}
}

func (r *Rule) observeLease(s *shard, o *fact.Observation, change leases.Change, now time.Time) {
	if change.Mixed {
		r.forgetWorkersShards()
	}
	if change.OpenedAnew {
		r.checkOpening(s, o.From)
	}
	if change.PeerRenewed {
		s.noReader = span{}
		s.neglected = time.Time{}
	}
	if change.SeenAway { // unless the next tick finds that a peer has it
		s.noReader.note(now)
	}
	if change.Probed {
		s.toProbe = false
	}
	if change.Released && s.AtEnd() && !r.leases.Finished(s.Shard) {
		s.unmarked.note(now)
	}
}

func (t *trend) note(batch fact.Batch, now time.Time) {
	t.lag = batch.Lag
	if batch.HasLag {
		t.readAt = now
		t.peak = max(t.peak, t.lag)
	}
}

// clearSignsOfNoReader is for any proof that the shard is read, here or by a peer.
func (s *shard) clearSignsOfNoReader() {
	s.cause = nil
	s.noReader = span{}
}

// LeaveToPeer notes that a peer reads the shard.
func (r *Rule) LeaveToPeer(about *positions.Shard) {
	s := r.shards[about]
	s.clearSignsOfNoReader()
	s.lag = trend{}
}

// Forget drops a shard.
func (r *Rule) Forget(about *positions.Shard) {
	if r.shards[about].finding != Well {
		r.changed = true
	}
	delete(r.shards, about)
}

// BeginWorker turns to a new worker. After a restart, only the warnings that were given and the
// calls that were seen stay known.
func (r *Rule) BeginWorker(restart bool) {
	r.worker = worker{}
	r.notices = nil
	if !restart {
		clear(r.shards)
		r.openShards = 0
		r.watch = watch{expected: true}
	}
	r.forgetWorkersShards()
}

func (r *Rule) forgetWorkersShards() {
	for _, s := range r.shards {
		*s = shard{Shard: s.Shard, warned: s.warned}
	}
}

// TakeChange reports whether there has been news since it was last called.
func (r *Rule) TakeChange() bool {
	changed := r.changed
	r.changed = false
	return changed
}
