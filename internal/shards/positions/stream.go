// Package positions knows which shards a stream has, and where each of them is.
//
// A shard's position is the arrival time of its oldest record that is not known to be processed
// (position.go). Kinesis's own answers give it, for any consumer, and it outlives a worker. From it
// follow the openings that skip or repeat records (jumps.go), and where to begin in place of LATEST
// (latest.go). The package knows no library: it is told of a checkpoint, and never reads a lease.
package positions

import (
	"iter"
	"maps"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/goroutines"
	"github.com/kclguard/kclguard/internal/timing"
)

// Stream is what the workers' calls have shown of a stream. It is not safe for concurrent use.
type Stream struct {
	times  timing.Settings
	shards map[string]*Shard

	lastRead, lastCheckpoint time.Time // by any worker
	lastListing              time.Time // with no filter
	reads                    Reads
	callers                  map[goroutines.ID]time.Time // with their last calls, since the last tick

	began            time.Time // with the consumer's start or first call, unless Forget has moved it on
	savesCheckpoints bool
}

// Reads sums up what the present worker has read.
type Reads struct {
	CallsStream bool // it has made any call to the stream
	FanOut      bool // it has subscribed

	Last         time.Time
	LastMove     time.Time // shown by a new checkpoint
	LastFailed   time.Time
	LastUntraced time.Time // of a read whose shard cannot be told

	Subscriptions int // that are open
}

// New returns a stream of which nothing is known.
func New(times timing.Settings) *Stream {
	return &Stream{times: times, shards: map[string]*Shard{}, callers: map[goroutines.ID]time.Time{}}
}

// Track returns the shard of that ID, which it adds if it is new. It returns nil for no ID.
func (t *Stream) Track(id string) *Shard {
	if id == "" {
		return nil
	}
	s := t.shards[id]
	if s == nil {
		s = &Shard{id: id}
		s.bornAfter = t.lastListing
		t.shards[id] = s
	}
	return s
}

// Find returns nil for a shard that is not known.
func (t *Stream) Find(id string) *Shard { return t.shards[id] }

// All yields the shards in any order. One may be forgotten meanwhile.
func (t *Stream) All() iter.Seq[*Shard] { return maps.Values(t.shards) }

// Forget drops a shard. Should it be opened again, it must not be taken for unread since the beginning.
func (t *Stream) Forget(s *Shard) {
	t.began = timing.Later(t.began, s.furthest.Add(-t.times.Rewind()))
	delete(t.shards, s.id)
	*s = Shard{} // its family may still point to it
}

// Observe takes in a call of the worker's. S is the shard that it was about, or nil.
func (t *Stream) Observe(s *Shard, o *fact.Observation, now time.Time) News {
	if o.Caller != 0 {
		t.callers[o.Caller] = now
	}
	if o.Event == fact.Checkpointed {
		t.lastCheckpoint = now
	}
	if o.Call.Service == detector.Kinesis {
		t.reads.CallsStream = true
	}
	t.began = timing.Earlier(t.began, now)
	if o.Event == fact.CheckpointAskedFor {
		t.savesCheckpoints = true
	}
	t.countStep(o, now)
	if s == nil {
		return News{}
	}

	switch o.Event {
	case fact.ShardListed:
		t.list(s, o)
	case fact.ShardNamed:
		t.name(s, o)
	default:
	}
	return t.observe(s, o, now)
}

func (t *Stream) countStep(o *fact.Observation, now time.Time) {
	switch o.Step() {
	case fact.Opened:
		if o.Outcome == detector.Subscribed {
			t.reads.FanOut = true
			t.reads.Subscriptions++
			t.countRead(now)
		}
	case fact.Closed:
		t.reads.Subscriptions--
	case fact.Read:
		if o.Shard == "" {
			t.CountUntracedRead(now)
		} else {
			t.countRead(now)
		}
	case fact.ReadFailed:
		if o.Shard != "" {
			t.reads.LastFailed = now
		}
	default:
	}
}

func (t *Stream) countRead(now time.Time) {
	t.reads.Last = now
	t.lastRead = now
}

// CountUntracedRead takes in a read that may be of any shard.
func (t *Stream) CountUntracedRead(now time.Time) {
	t.countRead(now)
	t.reads.LastUntraced = now
}

// Reads returns what the present worker has read.
func (t *Stream) Reads() Reads { return t.reads }

// LastRead is that of any worker.
func (t *Stream) LastRead() time.Time { return t.lastRead }

// LastCheckpoint is that of any worker.
func (t *Stream) LastCheckpoint() time.Time { return t.lastCheckpoint }

// BeginWorker turns to a new worker. After a restart, the shards and their positions stay known.
// WasStopped is set if the guard has stopped the last worker, which is then no fault of its records.
func (t *Stream) BeginWorker(isRestart, wasStopped bool) {
	t.reads = Reads{}
	if !isRestart {
		t.shards = map[string]*Shard{}
		t.lastListing = time.Time{}
		t.began = time.Time{}
		return
	}
	for _, s := range t.shards {
		if wasStopped {
			s.givenTwice = ""
		}
		s.reader = reader{}
	}
}

// NoteStart is for a consumer that wants records from now on, although it makes no call yet. Those of
// this very millisecond may have come before.
func (t *Stream) NoteStart(now time.Time) {
	t.began = timing.Earlier(t.began, now.Add(time.Millisecond))
}
