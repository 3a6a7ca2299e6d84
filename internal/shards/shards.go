// Package shards decides which shards do not move, and why.
//
// It is the only user of its two subpackages. It asks positions where each shard is, and leases whether
// this process should be moving it. Its own state is only how long each condition has lasted.
//
// docs/progress.md describes it. calls.go is the way in, rule.go has the symptoms, and warnings.go the warnings.
package shards

import (
	"time"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/goroutines"
	"github.com/kclguard/kclguard/internal/scope"
	"github.com/kclguard/kclguard/internal/shards/leases"
	"github.com/kclguard/kclguard/internal/shards/positions"
	"github.com/kclguard/kclguard/internal/timing"
)

// Config configures a [Rule].
type Config struct {
	Times timing.Settings
	Scope *scope.Scope
	// NoLeases is that of the profile.
	NoLeases bool
	// ProbeLeases is set if [Rule.LeasesToProbe] get an answer.
	ProbeLeases bool
	// NeedsStream and NeedsTable say which calls the guard is bound to see.
	NeedsStream, NeedsTable bool
}

// Rule applies the progress rule. It is not safe for concurrent use.
type Rule struct {
	cfg    Config
	stream *positions.Stream
	leases *leases.Book

	shards     map[*positions.Shard]*shard
	openShards int  // at the last tick
	taking     span // in which the workers have been opening one new shard after another
	watch      watch
	retention  retention
	worker     worker

	changed  bool
	warnings map[Warning]uint64
	notices  []Notice
}

// worker is what the rule remembers of the present worker.
type worker struct {
	began         time.Time
	mostShards    int       // that it has read at once
	grewAt        time.Time // when that last rose
	readsNothing  bool
	toldLagAt     time.Time
	toldSlowStart bool
	census        census    // at the last tick
	lastInBatch   time.Time // the last tick whose census had atWork set
}

// shard is what the rule remembers of a shard.
type shard struct {
	*positions.Shard
	warned map[Warning]bool
	trend  trend

	// The rest is the present worker's.
	cause            *Cause // the last failed call about it, since its last read
	finding          Finding
	position         time.Time // at the last call
	opened           bool
	twins, takeovers habit
	unsavedTold      time.Time
	unmarked         span // of the times that it was read to its end, with no SHARD_END
	timesheet        timesheet
	// stack is where its reader waited as it was found hung.
	stack *goroutines.Stack
	clocks
}

// Cause is a call that has failed.
type Cause struct {
	Call  detector.Call
	Class codes.Class
	Err   error
}

// clocks holds how long each condition has lasted for one shard.
type clocks struct {
	since     time.Time // of the finding's condition
	neglected time.Time // since when the worker has skipped it
	noReader  span      // of the signs that it has none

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

// New returns a rule that has seen no call.
func New(cfg Config) *Rule {
	stream := positions.New(cfg.Times)
	book := leases.New(leases.Config{Times: cfg.Times, Scope: cfg.Scope, NoLeases: cfg.NoLeases}, stream)
	return &Rule{cfg: cfg, stream: stream, leases: book, shards: map[*positions.Shard]*shard{}, warnings: map[Warning]uint64{}}
}

// Wake notes that the guard has begun to watch the worker, if it has not before.
func (r *Rule) Wake(now time.Time) {
	r.worker.began = timing.Earlier(r.worker.began, now)
	r.watch.since = timing.Earlier(r.watch.since, now)
	r.watch.quietSince = timing.Earlier(r.watch.quietSince, now)
}

// observeShard takes in a call about a shard, with what it has meant for its lease and its position.
func (r *Rule) observeShard(about *positions.Shard, o *fact.Observation, change leases.Change, news positions.News, now time.Time) {
	s := r.shards[about]
	if s == nil {
		s = &shard{Shard: about}
		r.shards[about] = s
	}
	r.notePosition(s)
	r.observeLease(s, change, now)
	r.checkCall(s, o, change, news, now)
	if o.Outcome.Troubled() && !o.Probe {
		s.cause = &Cause{Call: o.Call, Class: o.Class, Err: o.Err}
	}

	if o.Event == fact.ShardEnded && r.leases.MarksOutOfSight() {
		s.unmarked.note(now)
	}

	switch o.Step() {
	case fact.Opened:
		r.noteOpening(s, now)
	case fact.ReadOverdue:
		s.noReader.note(now)
	case fact.ReadFailed:
		s.noReader.note(now)
		s.timesheet.note(o, now)
	case fact.Read:
		r.noteAge(&o.Batch, now)
		r.noteLag(s, o, now)
		s.clearSignsOfNoReader()
	case fact.Settled:
		s.clearSignsOfNoReader()
	default:
	}
}

func (r *Rule) observeLease(s *shard, change leases.Change, now time.Time) {
	if change.PeerRenewed {
		s.noReader = span{}
		s.neglected = time.Time{}
	}
	if change.SeenAway { // unless the next tick finds that a peer has it
		s.noReader.note(now)
	}
	if change.Released {
		s.timesheet.leave(now)
	}
	if change.Probed {
		s.toProbe = false
	}
	if change.Released && s.AtEnd() && !r.leases.Finished(s.Shard) {
		s.unmarked.note(now)
	}
}

// notePosition is called at every call that can have moved it.
func (r *Rule) notePosition(s *shard) {
	if s.finding != Well && s.Position().Before(s.position) { // its records expire sooner than was said
		r.changed = true
	}
	s.position = s.Position()
}

func (r *Rule) noteLag(s *shard, o *fact.Observation, now time.Time) {
	if s.position.IsZero() {
		return
	}
	s.trend.note(s.position, now, r.cfg.Times)
	if now.Sub(s.position) <= r.cfg.Times.MaxLag {
		s.timesheet = timesheet{}
	}
	s.timesheet.note(o, now)
}

func (r *Rule) noteOpening(s *shard, now time.Time) {
	if !s.opened {
		s.opened = true
		r.noteTaking(now)
	}
}

// clearSignsOfNoReader is for any proof that the shard is read, here or by a peer.
func (s *shard) clearSignsOfNoReader() {
	s.cause = nil
	s.noReader = span{}
}

func (r *Rule) leaveToPeer(s *shard, now time.Time) {
	r.leases.LeaveToPeer(s.Shard, now)
	s.clearSignsOfNoReader()
	s.timesheet.lastCall = time.Time{}
	s.LeaveToPeer()
}

func (r *Rule) forget(about *positions.Shard) {
	if s := r.shards[about]; s != nil && s.finding != Well {
		r.changed = true
	}
	delete(r.shards, about)
	r.leases.Forget(about)
	r.stream.Forget(about)
}

// BeginWorker turns to a new worker. After a restart, only the warnings that were given, the
// positions, the lags and the calls that were seen stay known. WasStopped is set if the guard has stopped the last worker.
func (r *Rule) BeginWorker(restart, wasStopped bool, now time.Time) {
	r.stream.BeginWorker(restart, wasStopped)
	if !r.cfg.NoLeases { // a KCL sleeps until its first sync, and a loop may wait for anything
		r.stream.NoteStart(now)
	}
	r.leases.BeginWorker(restart)

	r.worker = worker{}
	r.notices = nil
	if !restart {
		clear(r.shards)
		r.openShards = 0
		r.taking = span{}
		r.watch = watch{expected: true}
	}
	if r.watch.mayHaveSeenTable { // so the clients are watched, and the old worker has not got as far as the stream
		r.watch.quietSince = time.Time{}
	}
	for _, s := range r.shards {
		*s = shard{Shard: s.Shard, warned: s.warned, trend: s.trend}
	}
	r.Wake(now)
	r.worker.census = r.takeCensus(false, now) // what a restart has not cured is never shown as well
}

// TakeChange reports whether there has been news since it was last called.
func (r *Rule) TakeChange() bool {
	changed := r.changed
	r.changed = false
	return changed
}
