package shards

import (
	"cmp"
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/timing"
)

// A shard's position is the arrival time of its oldest record that is not known to be processed. This
// file has what the reads show of it: a batch is behind its reader once that has come back for more,
// from a later place. checkpoint.go holds the position back for a consumer that owes a checkpoint.

// position is how far the readers of any worker have got.
type position struct {
	at         time.Time // the arrival time of the oldest record that its reader has not got past
	furthest   time.Time // that this has been
	passed     record    // the last that any reader has got past
	leftToPeer bool      // another process has moved the shard on since
	readToEnd  bool

	inHand      batch         // or else the last
	ahead       []batch       // the events that the SDK has read since, which the consumer may not have yet
	beforeEmpty batch         // the last with records, if the reads since have had none
	perRecord   time.Duration // that the last batch has taken

	movedAt    time.Time  // when it last got further
	repeats    recurrence // the readers since then that have got the last one's records again, or have read to the end
	repeated   Records    // that the last of those had in hand
	lastActive time.Time  // when any reader last showed that it does not hang
}

// batch is the stretch of a shard that one read has covered.
type batch struct {
	given       int       // records
	records     int       // that its reader has not got past: all of those, or none
	from, until time.Time // the position while it is in hand, and after it
	first, last record
}

// record is as much as is known of one.
type record struct {
	arrival        int64 // in Unix milliseconds
	sequenceNumber string
}

// follows goes by the arrival first, since a stream that is created again has other numbers.
func (r record) follows(other record) bool {
	if r.arrival != other.arrival {
		return r.arrival > other.arrival
	}
	return r.sequenceNumber == "" || fact.IsLater(r.sequenceNumber, other.sequenceNumber)
}

// newBatch places an answer in its shard. Floor is where the reader's last batch has ended, or
// zero. It keeps a host's clock that is ahead from making fresh records look old.
func newBatch(answer *fact.Batch, floor, now time.Time) batch {
	b := batch{
		given:   answer.Records,
		records: answer.Records,
		first:   record{answer.Oldest, answer.First},
		last:    record{answer.Newest, answer.Last},
	}

	var latest time.Time // that the batch can end at
	if answer.HasLag {
		latest = now.Add(-answer.Lag)
		b.until = latest.Add(-answer.Waited)
	}
	if answer.Newest != 0 {
		b.until = timing.Later(b.until, time.UnixMilli(answer.Newest))
	}
	b.until = timing.Earlier(latest, timing.Later(b.until, floor))

	b.from = b.until
	if answer.Oldest != 0 {
		b.from = timing.Earlier(b.until, timing.Later(time.UnixMilli(answer.Oldest), floor))
	}
	return b
}

// advance takes in a read. IsFirst is set for the first since the shard was opened.
func (r *Rule) advance(s *shard, o *fact.Observation, isFirst bool, now time.Time) {
	if isFirst && s.carried {
		s.givenTwice = s.inHand.last.sequenceNumber
	}
	before, wasPeers := s.at, s.leftToPeer
	readUpTo := s.afterBatch()
	if s.lastRecord == "" && o.Batch.Records > 0 {
		r.checkFirstRecords(s, &o.Batch, now)
	}
	switch {
	case isFirst || o.Chain != s.chain: // of two readers, the other may have read
		s.ahead = s.ahead[:0]
		s.take(newBatch(&o.Batch, time.Time{}, now), now)
	case o.Outcome.IsEvent():
		r.takeEvent(s, &o.Batch, now)
	default:
		r.finishBatch(s, now)
		s.take(newBatch(&o.Batch, s.inHand.until, now), now)
	}
	if !wasPeers {
		r.checkGap(s, readUpTo, now)
	}
	s.noteRecords(&o.Batch, now)

	if s.at.Before(before) && s.finding != Well { // its records expire sooner than was said
		r.changed = true
	}
}

// checkFirstRecords is called before a reader's first records are taken in. It is progress only if they
// follow the last batch.
func (r *Rule) checkFirstRecords(s *shard, answer *fact.Batch, now time.Time) {
	r.checkReplay(s, answer)
	if s.firstRecord == "" || fact.IsLater(s.firstRecord, answer.First) {
		s.firstRecord = answer.First
	}
	first := record{answer.Oldest, answer.First}
	isNew := first.follows(s.lastGiven().last)
	if isNew && s.justOpened {
		r.finishBatch(s, now)
	}
	if !isNew && !s.readToEnd { // or else its end counts
		s.repeat(cmp.Or(s.movedAt, now), now)
	}
	if !first.follows(s.passed) { // they come again, and then await their checkpoint anew
		s.unsaved = s.unsaved[:0]
	}
}

// repeat is for a reader that gets no further than the last. Since is when the shard last did.
func (s *shard) repeat(since, now time.Time) {
	s.repeats.first = cmp.Or(s.repeats.first, since)
	s.repeats.add(now)
	s.repeated = s.recordsOf(s.lastGiven())
}

// excuseRepeats is for a shard that another process reads too. If that gets further, a checkpoint will show
// it as the shard is next opened. Nothing will for a consumer that saves none.
func (r *Rule) excuseRepeats(s *shard) {
	if !r.consumer.savesCheckpoints && !s.readToEnd {
		s.repeats = recurrence{}
	}
}

// readAhead is by how many events an SDK can be ahead of the consumer. Old ones stay within one.
const readAhead = 2

// takeEvent is for a subscription's later events. The SDK reads one as the consumer takes an earlier
// one, which shows only that those before that are finished.
func (r *Rule) takeEvent(s *shard, answer *fact.Batch, now time.Time) {
	floor := s.inHand.until
	if n := len(s.ahead); n > 0 {
		floor = s.ahead[n-1].until
	}
	s.ahead = append(s.ahead, newBatch(answer, floor, now))
	s.takeAnotherEvent(now)
	if len(s.ahead) > readAhead {
		r.finishBatch(s, now)
	}
	s.turnToNextEvent(now)
}

func (s *shard) turnToNextEvent(now time.Time) {
	for len(s.ahead) > 0 && s.inHand.records == 0 {
		s.take(s.ahead[0], now)
		s.ahead = slices.Delete(s.ahead, 0, 1)
	}
}

// takeAnotherEvent is a move although it finishes no batch yet, unless the reader repeats what others have tried.
func (s *shard) takeAnotherEvent(now time.Time) {
	if s.repeats.count == 0 {
		s.move(now)
	}
}

func (s *shard) take(b batch, now time.Time) {
	if b.records == 0 && s.inHand.given > 0 {
		s.beforeEmpty = s.inHand
	}
	s.inHand = b
	s.at = b.from
	s.leftToPeer = false
	s.idle(now)
	s.furthest = timing.Later(s.furthest, s.at)
}

// idle is for a reader that may have no records. On its way back to an earlier batch, that is no progress.
func (s *shard) idle(now time.Time) {
	if s.inHand.records == 0 && (s.at.IsZero() || !s.at.Before(s.furthest)) {
		s.move(now)
	}
}

// finishBatch is for a reader that has got past the batch in hand.
func (r *Rule) finishBatch(s *shard, now time.Time) {
	b := &s.inHand
	if b.records == 0 {
		return
	}
	r.awaitCheckpoint(s, b, now)
	if b.last.follows(s.passed) {
		s.passed = b.last
		s.move(now)
	}
	s.at = b.until
	b.records = 0
}

// pass is for a record that the consumer saves, or begins after. It reports whether no reader had got past it yet.
func (r *Rule) pass(s *shard, sequenceNumber string, now time.Time) (further bool) {
	further = fact.IsLater(sequenceNumber, s.passed.sequenceNumber)
	for s.inHand.records > 0 && !fact.IsLater(s.inHand.last.sequenceNumber, sequenceNumber) {
		r.finishBatch(s, now)
		s.turnToNextEvent(now)
	}
	if further {
		s.passed.sequenceNumber = sequenceNumber
	}
	return further
}

// move is for a reader that has got further. That is not enough while a checkpoint is owed.
func (s *shard) move(now time.Time) {
	if !s.owesCheckpoint() {
		s.noteProgress(now)
	}
}

// noteProgress leaves the repeats of a shard that has ended, since that should need no further reader.
func (s *shard) noteProgress(now time.Time) {
	s.movedAt = now
	if !s.readToEnd {
		s.repeats = recurrence{}
	}
}

// oldestUnprocessed returns the position. It is zero if that is not known, or if a peer has had the shard since.
func (s *shard) oldestUnprocessed() time.Time {
	switch {
	case s.leftToPeer:
		return time.Time{}
	case s.owesCheckpoint() && len(s.unsaved) > 0:
		return timing.Earlier(s.at, s.unsaved[0].from)
	default:
		return s.at
	}
}

// lastGiven returns the last batch with records.
func (s *shard) lastGiven() *batch {
	if s.inHand.given > 0 {
		return &s.inHand
	}
	return &s.beforeEmpty
}

// afterBatch returns where the reader will be once the batch in hand is finished.
func (s *shard) afterBatch() time.Time { return timing.Later(s.at, s.inHand.until) }

func (s *shard) recordsInHand() int {
	records := s.inHand.records
	for i := range s.ahead {
		records += s.ahead[i].records
	}
	return records
}

// follows reports whether the shard's position is still what this process has seen of it.
func (r *Rule) follows(s *shard, now time.Time) bool {
	switch {
	case s.oldestUnprocessed().IsZero():
		return false
	case s.finding != Well && s.finding != Behind:
		return true
	case s.finished:
		return false
	default: // it may be between two readers
		return r.hasReader(s, now) || now.Sub(s.lastActive) <= r.cfg.Times.ResetGap()
	}
}
