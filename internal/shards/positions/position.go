package positions

// This file is the position itself. It outlives a worker.

import (
	"slices"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/timing"
)

// position is how far a shard has been processed, by any of the guard's workers.
type position struct {
	// at is the arrival time of the oldest record that is not known to be processed.
	at time.Time
	// furthest is the latest that it has been at a read.
	furthest time.Time
	// leftToPeer is set if another process has moved it on since.
	leftToPeer bool

	inHand batch
	ahead  []batch // the events that the SDK has read since, which the consumer may not have yet

	// passed is the furthest that a reader has got, and tries how often the shard was opened since.
	passed record
	tries  Tries
	// beyond is the last batch that has reached beyond that.
	beyond batch
	// steps counts the times that the shard has got further.
	steps uint64
}

// Tries is about the openings of a shard that have got it no further.
type Tries struct {
	Count       int
	First, Last time.Time
}

// underWay counts a reader that has got further as the first to try what comes next.
var underWay = Tries{Count: 1}

// batch is the stretch of a shard that one read has covered.
type batch struct {
	records     bool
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
func newBatch(o *fact.Observation, floor, now time.Time) batch {
	answer := &o.Batch
	b := batch{
		records: answer.Records || o.Outcome == detector.Authorized,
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

// takeFirst is for a reader's first batch.
func (p *position) takeFirst(o *fact.Observation, now time.Time) {
	if p.inHand.records && o.Batch.Oldest > p.inHand.last.arrival { // it begins after the last reader's
		p.finish()
	}
	p.ahead = p.ahead[:0]
	p.take(newBatch(o, time.Time{}, now))
}

// takeNext is for a reader that has come back for more.
func (p *position) takeNext(o *fact.Observation, now time.Time) {
	next := newBatch(o, p.inHand.until, now)
	p.finish()
	p.take(next)
}

// readAhead is by how many events an SDK can be ahead of the consumer. Old ones stay within one.
const readAhead = 2

// takeEvent is for a subscription's later events. The SDK reads one as the consumer takes an earlier
// one, which shows only that those before that are finished.
func (p *position) takeEvent(o *fact.Observation, now time.Time) {
	floor := p.inHand.until
	if n := len(p.ahead); n > 0 {
		floor = p.ahead[n-1].until
	}
	p.ahead = append(p.ahead, newBatch(o, floor, now))
	p.takeAnother()
	if len(p.ahead) > readAhead {
		p.finish()
	}
	for len(p.ahead) > 0 && !p.inHand.records {
		p.take(p.ahead[0])
		p.ahead = slices.Delete(p.ahead, 0, 1)
	}
}

// takeAnother is for a sign that a subscriber has taken one more event. Unless its reader repeats
// what others have tried, that is a step, although it finishes no batch yet.
func (p *position) takeAnother() {
	if p.tries.Count <= underWay.Count {
		p.steps++
	}
}

func (p *position) take(b batch) {
	p.inHand = b
	if b.records && b.last.follows(p.passed) {
		p.beyond = b
	}
	p.at = b.from
	p.leftToPeer = false
	p.idle()
	p.furthest = timing.Later(p.furthest, p.at)
}

// idle is for a reader that may have no records. On its way back to an earlier batch, that is no progress.
func (p *position) idle() {
	if !p.inHand.records && (p.at.IsZero() || !p.at.Before(p.furthest)) {
		p.tries = Tries{}
		p.steps++
	}
}

// finish is for a batch that the consumer is done with.
func (p *position) finish() {
	if !p.inHand.records {
		return
	}
	if p.inHand.last.follows(p.passed) {
		p.passed = p.inHand.last
		p.tries = underWay
		p.steps++
	}
	p.at = p.inHand.until
	p.inHand.records = false
}

// triesAfter returns the tries so far at what follows a new checkpoint. If that lies within the last
// reader's batch, that reader has had the first.
func (p *position) triesAfter(checkpoint string) Tries {
	if fact.IsLater(p.beyond.last.sequenceNumber, checkpoint) {
		return underWay
	}
	return Tries{}
}

// pass is for a sequence number that the consumer saves, or begins after.
// It leaves the tries as given if that is further than before.
func (p *position) pass(sequenceNumber string, tries Tries) {
	if fact.IsLater(sequenceNumber, p.passed.sequenceNumber) {
		p.passed.sequenceNumber = sequenceNumber
		p.tries = tries
	}
}

func (t *Tries) add(now time.Time) {
	t.Count++
	t.First = timing.Earlier(t.First, now)
	t.Last = now
}

// takeBack is for an opening that has had no chance, since its first read has failed.
func (t *Tries) takeBack() {
	t.Count = max(t.Count-1, 0)
	if t.First.Equal(t.Last) {
		t.First = time.Time{}
	}
}

// Position returns when the oldest record that is not known to be processed arrived. It is zero if
// that is not known, or if a peer has had the shard since.
func (p *position) Position() time.Time {
	if p.leftToPeer {
		return time.Time{}
	}
	return p.at
}

// AfterBatch returns where the position will be once the batch in hand is finished.
func (p *position) AfterBatch() time.Time { return timing.Later(p.at, p.inHand.until) }

// Tries returns the openings since the shard last got further.
func (p *position) Tries() Tries { return p.tries }

// Records is a stretch of them, by their sequence numbers. It is zero if none are known.
type Records struct {
	First, Last string
	Arrival     time.Time // of the first
	// Passed is the last of them that is known to be processed, if any is.
	Passed string
}

// Unfinished returns the records that a reader has got, and that no reader is known to have got
// past. If it is on its way back to them, they are those of an earlier reader.
func (p *position) Unfinished() Records {
	if !p.beyond.last.follows(p.passed) {
		return Records{}
	}
	return p.withEventsAhead(p.beyond)
}

// InHand returns the records that the reader may be at work on.
func (p *position) InHand() Records {
	if !p.inHand.records {
		return Records{}
	}
	return p.withEventsAhead(p.inHand)
}

func (p *position) withEventsAhead(b batch) Records {
	records := Records{First: b.first.sequenceNumber, Last: b.last.sequenceNumber}
	if b.first.arrival != 0 {
		records.Arrival = time.UnixMilli(b.first.arrival).UTC()
	}
	for _, event := range p.ahead {
		if fact.IsLater(event.last.sequenceNumber, records.Last) {
			records.Last = event.last.sequenceNumber
		}
	}
	if passed := p.passed.sequenceNumber; !fact.IsLater(records.First, passed) && fact.IsLater(records.Last, passed) {
		records.Passed = passed
	}
	return records
}
