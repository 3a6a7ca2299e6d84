package positions

// This file follows the calls about one shard, and hands each to the part that it concerns.

import (
	"cmp"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/timing"
)

// Shard is what is known of one shard. Only its reader is the present worker's.
type Shard struct {
	id string
	family
	position
	history
	reader
}

// history is what any of the guard's workers has asked for and got.
type history struct {
	openedAt     *fact.Position
	lastRecord   string    // since it was opened
	lastActive   time.Time // of any reader
	foundInBatch time.Time // when a reader was last found to wait in one
	movedAt      time.Time
	readToEnd    bool

	checkpoint   string // the last that a worker has tried to save
	checkpointAt time.Time

	askedForLatest bool
	unowedGap      Jump   // of that opening, if it seemed to be meant
	givenTwice     string // the last record of a batch that a carried position has repeated
}

// reader is what the present worker has shown of a shard.
type reader struct {
	subscriptions int
	justOpened    bool // it has had no answer since
	inBatch       bool // it has records, and has not come back for more
	atEnd         bool // its last read was the shard's last

	parentEnded time.Time
	lastRead    time.Time
	lastBack    time.Time // when it last showed that it does not hang
	caughtUp    bool      // one of the worker's readers has been at the shard's tip

	lastGiven    string // the last record that has reached the consumer
	saved        string // its last checkpoint, since it opened the shard
	unsavedSince time.Time

	gapFrom time.Time // of an opening ahead whose end the first read will show
	carried bool
	company
}

func (t *Stream) observe(s *Shard, o *fact.Observation, now time.Time) (news News) {
	step := o.Step()
	defer s.noteMove(s.steps, now)
	if o.Event == fact.ShardOpened {
		news.Skipped = s.gapBefore(o, now)
		s.openAt(o, now)
		news.SkippedBefore = s.gapsOfChildren()
	}

	switch step {
	case fact.Opened:
		s.open(o, now)
	case fact.Read:
		news = t.read(s, o, now)
	case fact.Settled:
		s.idle()
	case fact.ReadFailed, fact.ReadOverdue:
		s.fail(o, now)
	case fact.Closed: // the consumer has taken the last event
		s.subscriptions = max(s.subscriptions-1, 0)
		s.drain(now)
	default:
	}

	if o.Event == fact.ShardEnded {
		s.end(now)
	}
	if o.Event == fact.SubscriptionDrained { // the SDK reads on only as the consumer takes an event
		s.drain(now)
	}
	return news
}

// noteMove is given the steps before a call was taken in.
func (s *Shard) noteMove(steps uint64, now time.Time) {
	if s.steps != steps {
		s.movedAt = now
	}
}

func (s *Shard) drain(now time.Time) {
	if s.inBatch {
		s.takeAnother()
	}
	s.comeBack(now)
}

func (s *Shard) end(now time.Time) {
	s.atEnd = true
	s.readToEnd = true
	s.noteEndInChildren(now)
}

// noteEndInChildren is for the shard's last read, and for each sign that its last batch still moves.
func (s *Shard) noteEndInChildren(now time.Time) {
	for _, child := range s.children {
		child.parentEnded = now
	}
}

func (s *Shard) openAt(o *fact.Observation, now time.Time) {
	if s.openedAt != nil && s.openedAt.SequenceNumber != "" && fact.IsLater(o.From.SequenceNumber, s.openedAt.SequenceNumber) {
		// The last reader has saved a checkpoint, if only in records that it has repeated.
		s.tries = s.triesAfter(o.From.SequenceNumber)
	}
	s.followed = s.followed || s.isOwed() || !s.closed || !o.AsksForLatest()
	s.askedForLatest = s.askedForLatest || o.AsksForLatest()
	s.openedAt = o.From
	s.carried = o.Carried
	s.lastRecord = ""
	s.saved = ""
	if o.From.Type == fact.Latest {
		s.at = now
		s.leftToPeer = false
	}
	if o.From.Type == fact.AfterSequenceNumber {
		s.pass(o.From.SequenceNumber, s.triesAfter(o.From.SequenceNumber))
	}
}

func (s *Shard) open(o *fact.Observation, now time.Time) {
	s.meet(o.Reader)
	s.opening = o.Chain
	s.justOpened = true
	s.inBatch = false
	s.atEnd = false
	s.tries.add(now)
	for _, parent := range s.parents {
		if parent.atEnd { // no read follows its last batch, so only this shows that the consumer has got past it
			parent.tries = Tries{}
		}
	}
	s.comeBack(now)
	if o.Outcome == detector.Subscribed {
		s.subscriptions++
	}
}

func (t *Stream) read(s *Shard, o *fact.Observation, now time.Time) (news News) {
	sameChain := o.Chain == s.chain
	s.meet(o.Reader)
	news.ReadTwice = s.followChain(o.Chain)
	switch {
	case s.justOpened && (o.Chain == s.opening || o.Chain == 0):
		s.justOpened = false
		if s.carried {
			s.givenTwice = s.inHand.last.sequenceNumber
		}
		news.Replayed = s.replayIn(o)
		s.takeFirst(o, now)
		news.Skipped = s.closeGap()
	case !sameChain:
		s.takeFirst(o, now)
	case o.Outcome.IsEvent():
		s.takeEvent(o, now)
	default:
		news.Replayed = s.replayIn(o)
		s.takeNext(o, now)
	}

	s.inBatch = s.inHand.records
	s.lastGiven = cmp.Or(s.inHand.last.sequenceNumber, s.lastGiven)
	s.caughtUp = s.caughtUp || now.Sub(s.AfterBatch()) <= timing.ClockSkew
	s.busy = s.inBatch
	s.lastGot = cmp.Or(o.Batch.Last, s.lastGot)
	s.lastRead = now
	s.lastRecord = cmp.Or(o.Batch.Last, s.lastRecord)
	s.comeBack(now)
	if o.Batch.Records || o.Outcome == detector.Authorized {
		s.unsavedSince = timing.Earlier(s.unsavedSince, now)
	}
	return news
}

func (s *Shard) fail(o *fact.Observation, now time.Time) {
	switch {
	case s.justOpened && o.Outcome.Failed():
		s.tries.takeBack()
	case o.Call.Operation == api.GetRecords && !s.justOpened:
		s.finish()
		s.busy = false
	}
	s.comeBack(now)
}

func (s *Shard) comeBack(now time.Time) {
	s.lastBack = now
	s.lastActive = now
	s.whereabouts = unknown
	s.stack = nil
}

// Checkpoint notes that the worker has tried to save a sequence number. A new one shows that the
// shard moves.
func (t *Stream) Checkpoint(s *Shard, sequenceNumber string, now time.Time) {
	if sequenceNumber == "" || sequenceNumber == s.checkpoint {
		return
	}
	t.savesCheckpoints = true
	s.checkpoint = sequenceNumber
	s.checkpointAt = now
	if fact.IsLater(sequenceNumber, s.passed.sequenceNumber) {
		s.movedAt = now
	}
	s.pass(sequenceNumber, underWay)
	s.comeBack(now)
	t.reads.LastMove = now
	if s.atEnd {
		s.inBatch = s.inBatch && fact.IsLater(s.lastRecord, sequenceNumber)
		s.noteEndInChildren(now)
	}
}

// Save notes that a checkpoint has been saved, which is empty for the shard's end. It reports
// whether that lies before the last one.
func (s *Shard) Save(sequenceNumber string) (wentBack bool) {
	wentBack = sequenceNumber != "" && fact.IsLater(s.saved, sequenceNumber)
	if sequenceNumber == "" || sequenceNumber != s.saved {
		s.unsavedSince = time.Time{}
	}
	s.saved = sequenceNumber
	return wentBack
}

// FinishBatch notes that the consumer is done with the batch in hand, though it does not come back for more.
// Of two readers, it may be the other that is.
func (s *Shard) FinishBatch(now time.Time) {
	defer s.noteMove(s.steps, now)
	if !s.hasTwoReaders() {
		s.finish()
	}
}

// Leave notes that the worker's reader has ended.
func (s *Shard) Leave() {
	s.atEnd = false
	s.busy = false
}

// LeaveToPeer notes that another process moves the shard on, and saves its checkpoints.
func (s *Shard) LeaveToPeer() {
	s.leftToPeer = true
	s.unsavedSince = time.Time{}
}
