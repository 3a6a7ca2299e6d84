// Package leases answers one question: is this process the one that should move a shard?
//
// All that the judge knows of particular libraries is here. Its model is the worker's hold on
// each shard (hold.go), which follows from the Go KCL's calls to its lease table (gokcl.go). Other
// consumers show less: whose a shard is (rows.go), or only that they share their shards out (standby.go). The questions that
// the rules may ask are in questions.go, and none of them names a library.
//
// It reads what package positions knows, and writes none of it. It knows nothing of denials.
package leases

import (
	"cmp"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/scope"
	"github.com/kclguard/kclguard/internal/shards/positions"
	"github.com/kclguard/kclguard/internal/timing"
)

// Config configures a [Book].
type Config struct {
	Times timing.Settings
	Scope *scope.Scope
	// NoLeases is that of detector.Profile.
	NoLeases bool
}

// Book is what the guard knows of the leases. It is not safe for concurrent use.
type Book struct {
	cfg    Config
	stream *positions.Stream
	leases map[*positions.Shard]*lease

	sight sight
	// leaseTime is how long a lease lasts, by the last that a worker has taken.
	leaseTime time.Duration
	// name is the present worker's, and is known once it has tried to take a lease.
	name string

	standby
	contentment
	rows
}

// sight is how much the guard has seen of the consumer's tables. It only grows.
type sight int

const (
	noTable     sight = iota
	someCall          // any call to one of them
	leasesInUse       // a call that the consumer needs, or the taking of a lease
)

// lease is what is known of one shard's lease.
type lease struct {
	finished bool
	// stoppedWorker is the name of the worker that was stopped because the shard was stuck,
	// until the shard is read again.
	stoppedWorker string
	// taken is what one of the guard's workers has last written to take or renew it, and tried
	// the timeout of the last attempt.
	taken fact.Lease
	tried string
	// firstPeerUntil and peerUntil are the earliest and the latest timeout that another process has written.
	firstPeerUntil, peerUntil time.Time

	view
}

// view is what the present worker has shown of a lease.
type view struct {
	hold      hold
	item      fact.Lease // as it was last seen or written
	believed  string     // the owner, as the worker remembers it
	markedEnd bool       // the worker has tried to save SHARD_END
	claim     claim

	lastCall  time.Time // about the shard
	lastSeen  time.Time
	lastProbe time.Time
}

// Change is what a call means for the other subjects.
type Change struct {
	// OpenedBeside is set if the shard is opened, but not by the worker's reader as it begins.
	OpenedBeside bool
	// Finished is set if the lease was seen marked so.
	Finished bool
	// Twin is set if another process has renewed the lease under the worker's name.
	Twin bool
	// Released is set if it has given the shard up.
	Released bool
	// Returned is set if that shows that its processor has returned from the last batch.
	Returned bool
	// SeenAway is set if it has seen the lease of a shard whose lease it does not have.
	SeenAway bool
	// PeerRenewed is set if a peer has had the lease since it was last seen.
	PeerRenewed bool
	// Probed is set if a probe has tried to read the lease.
	Probed bool
	// Checkpoint is the sequence number that the worker has tried to save, if any. Saved is set
	// if it has saved that, or the shard's end.
	Checkpoint string
	Saved      bool
}

// New returns a book of the leases of a stream's shards.
func New(cfg Config, stream *positions.Stream) *Book {
	return &Book{cfg: cfg, stream: stream, leases: map[*positions.Shard]*lease{}}
}

// unknown stands for the lease of a shard that no call was about. Nothing writes to it.
var unknown lease

// of is for reading.
func (b *Book) of(s *positions.Shard) *lease { return cmp.Or(b.leases[s], &unknown) }

// track is for writing.
func (b *Book) track(s *positions.Shard) *lease {
	l := b.leases[s]
	if l == nil {
		l = &lease{}
		b.leases[s] = l
	}
	return l
}

// Observe takes in a call, before package positions does. S is the shard that it was about, or
// nil. Essential is set if the consumer needs the call.
func (b *Book) Observe(s *positions.Shard, o *fact.Observation, essential bool, now time.Time) (change Change) {
	if o.Call.Service == detector.DynamoDB && !o.Probe {
		b.observeTable(o, essential, now)
	}
	b.observeUnrest(s, o, now)
	if s == nil {
		return change
	}

	l := b.track(s)
	switch o.Event {
	case fact.NoEvent, fact.ShardListed, fact.ShardNamed, fact.SubscriptionDrained:
	case fact.ShardOpened:
		change.OpenedBeside = b.KnowsWorker() && l.hold != taken
	case fact.ShardEnded:
		if l.hold == unleased { // with no lease, nothing else will mark it
			l.finished = true
		}
	case fact.RowRead, fact.RowClaimed, fact.RowReleased, fact.RowSaved, fact.RowMissed, fact.CheckpointAskedFor:
		change = b.observeRow(l, o, now)
	default:
		change = b.observeLease(s, l, o, now)
	}
	l.observeOutcome(s, o, now)
	return change
}

func (b *Book) observeTable(o *fact.Observation, essential bool, now time.Time) {
	b.sight = max(b.sight, someCall)
	if essential && o.Outcome != fact.NoOutcome {
		b.sight = leasesInUse
	}
	if sharesShardsOut(o) {
		b.standBy(now)
	}
	b.observeListing(o, now)
}

func (l *lease) observeOutcome(s *positions.Shard, o *fact.Observation, now time.Time) {
	step := o.Step()
	if step == fact.Opened || step == fact.Read || o.Outcome.Troubled() && !o.Probe {
		l.lastCall = now
	}
	if step == fact.Read || step == fact.Settled {
		l.stoppedWorker = ""
	}
	switch step {
	case fact.Opened, fact.Read:
		l.hold = l.hold.afterRead()
	case fact.ReadFailed:
		l.hold = l.hold.afterFailedRead(s.IsInSubscription(o.Chain))
	default:
	}
}

// LeaveToPeer notes that a peer reads the shard, which makes this worker a standby for it.
func (b *Book) LeaveToPeer(s *positions.Shard, now time.Time) {
	b.track(s).stoppedWorker = ""
	b.standBy(now)
}

// NoteStop notes that the worker is being stopped because the shard is stuck.
func (b *Book) NoteStop(s *positions.Shard) { b.track(s).stoppedWorker = b.name }

// Forget drops a shard.
func (b *Book) Forget(s *positions.Shard) { delete(b.leases, s) }

// BeginWorker turns to a new worker. After a restart, what is true under any worker stays known.
func (b *Book) BeginWorker(restart bool) {
	b.name = ""
	b.lastStandby = time.Time{}
	b.lastUnrest = time.Time{}
	b.rows = rows{}
	if !restart {
		b.sight = noTable
		clear(b.leases)
	}
	for _, l := range b.leases {
		l.view = view{}
	}
}
