// Package shards knows where each shard is, and decides which do not move.
//
// rule.go has the rules, and follows docs/progress.md. They rest on three questions:
//
//	Should this process move the shard?  kind.go, from the leases of lease.go
//	Where is the shard?                  position.go, and checkpoint.go for a consumer that saves them
//	Where is its reader?                 reader.go
//
// calls.go hands each call to those files, and tick.go applies the rules once a second.
package shards

import (
	"slices"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/scope"
	"github.com/kclguard/kclguard/internal/timing"
)

// Config configures a [Rule].
type Config struct {
	Times timing.Settings
	Scope *scope.Scope
	// Profile has its defaults filled in.
	Profile detector.Profile
	// ProbeLeases is set if [Rule.LeasesToProbe] get an answer.
	ProbeLeases bool
	// NeedsStream and NeedsTable say which calls the guard is bound to see.
	NeedsStream, NeedsTable bool
}

// Rule applies the progress rule. It is not safe for concurrent use.
type Rule struct {
	cfg    Config
	shards []*shard
	byID   map[string]*shard

	consumer  consumer
	worker    worker
	watch     watch
	retention retention

	// These are of any worker.
	lastRead, lastCheckpoint time.Time
	lastListing              time.Time // with no filter
	taking                   span      // in which one new shard has been opened after another
	wish                     wish

	changed  bool
	warnings map[Warning]uint64
	notices  []Notice
}

// worker is what is known of the present worker.
type worker struct {
	Reads
	name   string // on the leases, once it has tried to take one
	began  time.Time
	census census // of the last tick

	lastMove     time.Time // its last read or new checkpoint
	lastFailure  time.Time // of a call about a shard
	lastUntraced time.Time // its last read whose shard cannot be told
	lastInBatch  time.Time // when it last had a batch in hand, with no lease to show it
	lastLook     time.Time // for its readers' goroutines

	readsNothing  bool
	toldLagAt     time.Time
	toldSlowStart bool
}

// Reads sums up what the present worker has read.
type Reads struct {
	CallsStream   bool // it has made any call to the stream
	FanOut        bool // it has subscribed
	Subscriptions int  // that are open
	Last          time.Time
}

// shard is all that is known of one.
type shard struct {
	id string

	// These outlive a worker.
	family
	position
	checkpoints
	openings
	leaseHistory
	trend  trend
	warned map[Warning]*warningState

	// These are the present worker's.
	reader
	lease
	standing
	timesheet timesheet
}

// span runs from the first to the last time that something was seen.
type span struct{ first, last time.Time }

func (s *span) note(now time.Time) {
	s.first = timing.Earlier(s.first, now)
	s.last = now
}

func (s *span) length() time.Duration { return s.last.Sub(s.first) }

// New returns a rule that has seen no call.
func New(cfg Config) *Rule {
	r := &Rule{cfg: cfg, byID: map[string]*shard{}, warnings: map[Warning]uint64{}}
	r.decideKind(time.Time{})
	return r
}

// track returns the shard of that ID, which it adds if it is new. It returns nil for no ID.
func (r *Rule) track(id string) *shard {
	s := r.byID[id]
	if s == nil && id != "" {
		s = &shard{id: id}
		s.bornAfter = r.lastListing
		r.byID[id] = s
		r.shards = append(r.shards, s)
	}
	return s
}

// forget drops the shards that pass the test.
func (r *Rule) forget(test func(*shard) bool) {
	r.shards = slices.DeleteFunc(r.shards, func(s *shard) bool {
		if !test(s) {
			return false
		}
		r.changed = r.changed || s.finding != Well
		// Should it be opened again, it must not be taken for unread since the beginning.
		r.wish.since = timing.Later(r.wish.since, s.furthest.Add(-r.cfg.Times.Rewind()))
		delete(r.byID, s.id)
		*s = shard{} // its family may still point to it
		return true
	})
}

// Wake notes that the guard has begun to watch the worker, if it has not before.
func (r *Rule) Wake(now time.Time) {
	if r.worker.began.IsZero() {
		r.worker.began = now
		r.watch.since = timing.Earlier(r.watch.since, now)
		r.watch.quietSince = timing.Earlier(r.watch.quietSince, now)
	}
}

// BeginWorker turns to a new worker. After a restart, what is true under any worker stays known.
// WasStopped is set if the guard has stopped the last one, which is then no fault of its records.
func (r *Rule) BeginWorker(restart, wasStopped bool, now time.Time) {
	r.worker = worker{}
	r.notices = nil
	r.wish.lastUnrest = time.Time{}
	if !restart {
		r.forgetTheCalls()
	}
	if r.watch.mayHaveSeenTable { // so the clients are watched, and the old worker has not got as far as the stream
		r.watch.quietSince = time.Time{}
	}
	// A KCL wants records from now on, though it sleeps until its first sync. Those of this very
	// millisecond may have come before. A loop may wait for anything.
	if !r.cfg.Profile.NoLeases {
		r.wish.since = timing.Earlier(r.wish.since, now.Add(time.Millisecond))
	}

	for _, s := range r.shards {
		s.reader = reader{}
		s.lease = lease{}
		s.standing = standing{}
		s.timesheet = timesheet{}
		if wasStopped {
			s.givenTwice = ""
		}
	}
	r.Wake(now)
	r.Tick(false, now) // what a restart has not cured is never shown as well
}

// forgetTheCalls is for the first worker that the guard runs. The calls so far were not its own.
func (r *Rule) forgetTheCalls() {
	r.shards = nil
	clear(r.byID)
	r.consumer = consumer{standsBy: r.consumer.standsBy}
	r.watch = watch{expected: true}
	r.lastListing = time.Time{}
	r.taking = span{}
	r.wish = wish{}
}

// TakeChange reports whether there has been news since it was last called.
func (r *Rule) TakeChange() bool {
	changed := r.changed
	r.changed = false
	return changed
}
