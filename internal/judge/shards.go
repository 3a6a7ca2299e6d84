package judge

import (
	"cmp"
	"slices"
	"time"
)

// listingsToForget is how many listings a shard stays known for. It is more than one
// because listings can overlap.
const listingsToForget = 3

// shards is what the workers' calls have shown of the stream's shards.
type shards struct {
	byID map[string]*shard
	last *shard // calls come in pairs about one shard, which is looked up once
	open int    // at the last tick

	leases
	// floor is from when to read a shard that no worker here has opened, as a peer may
	// have. It is set when a worker that got under way first ends, and carrying is set
	// once another has followed it.
	floor    instant
	carrying bool
}

// hold is how the present worker stands to a shard.
type hold uint8

const (
	away     hold = iota // it has neither the lease nor a reader
	taken                // it has taken the lease, and has no reader yet, or no longer
	held                 // it has both. The Go KCL ends every reader with a release, so this lasts through any batch
	unleased             // it has read the shard with no lease in sight
)

type shard struct {
	id                string
	parents, children [2]*shard
	listings          int32 // left until it is forgotten; zero if it is not listed
	closed, finished  bool
	warned            [2]bool // of SkippedRecords and LeaseLapses

	place
	// restartedAs is the name of the worker that was stopped because the shard was stuck,
	// until the shard is read again.
	restartedAs string

	presence
}

// place is how far a shard has been read, by any of the guard's workers.
type place struct {
	openedAt    *Position
	lastRecord  string  // since it was opened
	nextArrival instant // of the oldest record that is not known to be processed
	checkpoint  string  // the last that a worker has tried to save
	firstLatest instant // when a worker first opened it at LATEST
}

// presence is what the present worker has shown of a shard.
type presence struct {
	subscriptions int16
	hold          hold
	inBatch       bool    // its last read returned records
	ended         bool    // that read was the shard's last
	markedEnd     bool    // the worker has tried to save SHARD_END
	lease         Lease   // as it was last seen or written
	believed      string  // the owner, as the worker remembers it
	cause         *Streak // the last failed call about it, since its last read

	lastRead, lastBack, lastCall, lastSeen, lastProbe, unsaved instant

	clocks
}

func (t *shards) get(id string) *shard {
	if t.last == nil || t.last.id != id {
		if t.last = t.byID[id]; t.last == nil {
			t.last = &shard{id: id}
			t.byID[id] = t.last
		}
	}
	return t.last
}

// applyEvent takes in what a call shows beyond its outcome. S is nil if it names no shard.
func (j *Judge) applyEvent(s *shard, o *Observation) {
	switch {
	case o.Event == NoEvent:
	case o.Event == ListEnded:
		j.endListing()
	case o.Event == Checkpointed && s == nil:
		j.lastCheckpoint = j.now
	case s == nil:
	case o.Event == ShardListed:
		j.shards.list(s, o)
	case o.Event == ShardEnded:
		s.ended, s.finished = true, s.finished || s.hold == unleased
	case o.Event == ShardOpened:
		j.onOpened(s, o.From)
	case o.Event == GroupLeaseRenewed:
		s.lastSeen, s.lastCall = j.now, j.now
	default:
		j.applyLease(s, o)
	}
}

func (t *shards) list(s *shard, o *Observation) {
	s.listings, s.closed = listingsToForget, o.Closed
	for i, id := range o.Parents {
		if id == "" || s.parents[i] != nil {
			continue
		}
		if s.parents[i] = t.byID[id]; s.parents[i] != nil {
			if free := slices.Index(s.parents[i].children[:], nil); free >= 0 {
				s.parents[i].children[free] = s
			}
		}
	}
}

func (j *Judge) endListing() {
	for _, s := range j.shards.byID {
		if s.listings == 1 && s.hold != held {
			j.forgetShard(s)
		}
		s.listings = max(s.listings-1, 0)
	}
}

func (j *Judge) forgetShard(s *shard) {
	delete(j.shards.byID, s.id)
	j.shards.last, j.changed = nil, j.changed || s.finding != Well
	*s = shard{} // its family may still point to it
}

// noteOutcome takes in the outcome of a call about the shard.
func (j *Judge) noteOutcome(s *shard, o *Observation) {
	reads := o.Call.Service == Kinesis
	switch {
	case o.Outcome == Unsubscribed:
		s.subscriptions = max(s.subscriptions-1, 0)
	case o.Outcome.troubled():
		s.cause = &Streak{Call: o.Call, Class: o.Class, Err: o.Err}
		if s.lastCall = j.now; reads {
			s.lastBack = j.now
		}
		// The SDK reads ahead, so a batch may be in hand at an error inside a subscription.
		if reads && o.Outcome.failed() {
			if s.noReader.note(j.now); s.subscriptions == 0 || s.hold == unleased {
				s.hold = [...]hold{taken: taken, held: taken, unleased: away}[s.hold]
			}
		}
	case !reads:
	case o.Outcome == Subscribed, o.Call.Operation == getShardIterator:
		if o.Outcome == Subscribed {
			s.subscriptions++
		}
		s.inBatch, s.ended = false, false
		s.gainReader(j.now)
	case o.Outcome == Delivered, o.Call.Operation == getRecords:
		s.lag.lag, s.lastRecord = o.Batch.Lag, cmp.Or(o.Batch.Last, s.lastRecord)
		if s.inBatch = o.Batch.Records || o.Outcome == Authorized; s.inBatch {
			s.unsaved = cmp.Or(s.unsaved, j.now)
		}
		s.lastRead, s.nextArrival = j.now, 0
		if o.Batch.HasLag {
			s.nextArrival, s.lag.readAt, s.lag.peak = j.now-s.lag.lag, j.now, max(s.lag.peak, s.lag.lag)
		}
		if o.Batch.Oldest != 0 {
			s.nextArrival = first(s.nextArrival, j.instant(time.UnixMilli(o.Batch.Oldest)))
		}
		s.gainReader(j.now)
		s.hasReader()
	default: // a subscription's success, which may come after its release
		s.hasReader()
	}
}

func (s *shard) gainReader(now instant) {
	s.hold = [...]hold{away: unleased, taken: held, held: held, unleased: unleased}[s.hold]
	s.lastCall, s.lastBack = now, now
}

// hasReader is for any proof that the shard is read, here or by a peer.
func (s *shard) hasReader() {
	s.cause, s.restartedAs, s.noReader = nil, "", span{}
}

func (j *Judge) beingRead(s *shard, now instant) bool {
	return s.hold == held && !s.finished || s.subscriptions > 0 ||
		s.hold == unleased && !s.ended && now-s.lastBack < j.betweenReads(s.inBatch)
}

// done reports whether nothing is left to read of a shard. With no leases in sight,
// nothing tells whether a closed shard was finished elsewhere, so it is taken to be.
func (j *Judge) done(s *shard) bool {
	return s.finished || s.closed && !j.shards.inSight && s.hold == away
}

func (j *Judge) waitsForParent(s *shard) bool {
	return slices.ContainsFunc(s.parents[:], func(p *shard) bool { return p != nil && p.listings > 0 && !j.done(p) })
}

// isOpen reports whether a shard is there to be read.
func (j *Judge) isOpen(s *shard, now instant) bool {
	return j.beingRead(s, now) || s.listings > 0 && !j.done(s) && !j.waitsForParent(s)
}

// stopShards notes the end of a worker.
func (j *Judge) stopShards(now instant) {
	interrupts := j.worker.verdict != nil
	for _, s := range j.shards.byID {
		interrupts = interrupts || s.firstLatest != 0 || s.lease != Lease{}
	}
	if interrupts {
		j.shards.floor = cmp.Or(j.shards.floor, max(now-j.MaxBatchTime, j.watch.since+skew))
	}
}

// handOver keeps what is true of the shards under any worker.
func (t *shards) handOver() {
	t.carrying, t.leases = t.floor != 0, leases{inSight: t.inSight}
	for _, s := range t.byID {
		s.presence = presence{}
	}
}
