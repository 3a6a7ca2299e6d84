package positions

// This file is the position itself. It outlives a worker.

import (
	"cmp"
	"time"

	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/judge/timing"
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
	ahead  batch // the event that the SDK has read while the consumer has the one before

	// passed is the furthest that a reader has got, and tries how often the shard was opened since.
	passed record
	tries  Tries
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
	last        record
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
	return r.sequenceNumber == "" || isLater(r.sequenceNumber, other.sequenceNumber)
}

// isLater compares two sequence numbers, which are decimal and of any length.
func isLater(a, b string) bool { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) > 0 }

// newBatch places an answer in its shard. Floor is where the reader's last batch has ended, or
// zero. It keeps a host's clock that is ahead from making fresh records look old.
func newBatch(o *fact.Observation, floor, now time.Time) batch {
	answer := &o.Batch
	b := batch{records: answer.Records || o.Outcome == fact.Authorized, last: record{answer.Newest, answer.Last}}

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
	p.ahead = batch{}
	p.take(newBatch(o, time.Time{}, now))
}

// takeNext is for a reader that has come back for more.
func (p *position) takeNext(o *fact.Observation, now time.Time) {
	next := newBatch(o, p.inHand.until, now)
	p.finish()
	p.take(next)
}

// takeEvent is for a subscription's later events. The SDK reads one as the consumer takes the one
// before, which shows only that the one before that is finished.
func (p *position) takeEvent(o *fact.Observation, now time.Time) {
	next := newBatch(o, timing.Later(p.inHand.until, p.ahead.until), now)
	if p.ahead != (batch{}) {
		p.finish()
		p.take(p.ahead)
		p.ahead = batch{}
	}
	if p.inHand.records {
		p.ahead = next
	} else {
		p.take(next)
	}
}

func (p *position) take(b batch) {
	p.inHand = b
	p.at = b.from
	p.leftToPeer = false
	p.idle()
	p.furthest = timing.Later(p.furthest, p.at)
}

// idle is for a reader that may have no records. On its way back to an earlier batch, that is no progress.
func (p *position) idle() {
	if !p.inHand.records && (p.at.IsZero() || !p.at.Before(p.furthest)) {
		p.tries = Tries{}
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
	}
	p.at = p.inHand.until
	p.inHand.records = false
}

// pass is for a sequence number that the consumer saves, or begins after.
// It leaves the tries as given if that is further than before.
func (p *position) pass(sequenceNumber string, tries Tries) {
	if isLater(sequenceNumber, p.passed.sequenceNumber) {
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
