package watch

import (
	"context"
	"time"

	"github.com/kclguard/kclguard/cmd/kclguard/internal/source"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/timing"
)

const (
	// mostMissedRounds is how often in a row a tip may go unread before its iterator is given up. It would read an old record.
	mostMissedRounds = 2
	// tailRounds is for how many rounds after a stretch its last record is looked for.
	tailRounds = 3
	// tailLimit is about a second of a shard's read quota, if a record has 1 KB. A full read would throttle the consumer for five.
	tailLimit = 2000
)

// tip follows the newest records of a shard, for all consumers.
type tip struct {
	shard string
	trail

	iterator  string    // for the next record to come
	ended     bool      // the shard is closed, and the trail has all of it
	seenUntil time.Time // the trail has every record that arrived before
	readIn    int       // the last round that has read it
	grewIn    int       // the last round that has found a record
}

// look reads the tip, and then places each cursor whose table this round has read.
func (t *tip) look(ctx context.Context, r *round, cursors []*cursor) (failures []error) {
	if failure := t.follow(ctx, r, cursors); failure != nil {
		return []error{failure}
	}
	oldestNeeded := len(t.stretches)
	for _, c := range cursors {
		if c.takenIn == r.number {
			if err := c.place(ctx, r, t); err != nil {
				failures = append(failures, err)
			}
		}
		oldestNeeded = min(oldestNeeded, t.find(c.checkpoint, c.caughtUpAt))
	}
	t.shorten(oldestNeeded, r.mostStretches)
	return failures
}

// follow makes one read for the first record since the last round. If there is none, it may make one more for the last before.
func (t *tip) follow(ctx context.Context, r *round, cursors []*cursor) *source.CallError {
	if !t.ended && (t.iterator == "" || r.number-t.readIn > mostMissedRounds+1) {
		if failure := t.resume(ctx, r, cursors); failure != nil {
			return failure
		}
	}
	if t.ended {
		t.seenUntil = time.Now()
	} else if failure := t.read(ctx, r); failure != nil {
		return failure
	}

	latest := t.latest()
	hasJustGoneQuiet := r.number > t.grewIn && r.number <= t.grewIn+tailRounds
	if hasJustGoneQuiet && latest.first != "" && latest.last == "" {
		return t.readTail(ctx, r, cursors)
	}
	return nil
}

// resume is for the start, and for the end of an outage. Nothing is known of the time before.
func (t *tip) resume(ctx context.Context, r *round, cursors []*cursor) *source.CallError {
	iterator, failure := r.reader.Open(ctx, t.shard, source.Tip)
	if failure != nil {
		return failure
	}
	if len(t.stretches) > 0 {
		for _, c := range cursors {
			c.noteOutage(t)
		}
	}
	t.goOn(r, iterator, stretch{from: t.seenUntil})
	return nil
}

// goOn takes an iterator that has just been opened at the tip, and the stretch that ends there.
func (t *tip) goOn(r *round, iterator string, passed stretch) {
	t.iterator = iterator
	t.seenUntil = time.Now()
	t.readIn = r.number
	passed.until = t.seenUntil
	t.add(passed)
}

func (t *tip) read(ctx context.Context, r *round) *source.CallError {
	asked := time.Now()
	page, failure := r.reader.Read(ctx, t.iterator, 1)
	if failure != nil {
		if hasSpoiltIterator(failure) {
			t.iterator = ""
		}
		return failure
	}
	if page.Records == 0 {
		t.iterator = page.Next
		t.ended = page.Next == ""
		t.seenUntil = timing.Later(t.seenUntil, asked.Add(-page.Behind))
		t.readIn = r.number
		return nil
	}

	iterator, failure := r.reader.Open(ctx, t.shard, source.Tip)
	if failure != nil {
		return failure // the old iterator finds the same record again
	}
	t.goOn(r, iterator, stretch{first: page.First, from: page.Arrival})
	t.grewIn = r.number
	return nil
}

// adopt is for a record that a lookup has found. If that has only just come, it begins a stretch like any other, whose
// end can be read. So a consumer that keeps up needs no second lookup, and nor does a new shard.
func (t *tip) adopt(r *round, page source.Page) {
	if unseen := t.latest(); unseen.first == "" && time.Since(page.Arrival) <= 2*r.interval {
		t.add(stretch{first: page.First, from: page.Arrival, until: unseen.until})
		t.grewIn = r.number
	}
}

func hasSpoiltIterator(failure *source.CallError) bool {
	return failure.Code == api.ExpiredIterator || failure.Code == "InvalidArgumentException"
}

// readTail finds the last record of the latest stretch. Without it, a consumer that has caught up would look like one that
// hangs in that stretch. It reads only what no consumer has processed, which is usually nothing.
func (t *tip) readTail(ctx context.Context, r *round, cursors []*cursor) *source.CallError {
	after := t.newest
	for _, c := range cursors {
		isAccepted := !c.mustLookUp // by Kinesis, at the start
		if isAccepted && fact.IsLater(c.checkpoint, after) {
			after = c.checkpoint
		}
	}
	iterator, failure := r.reader.Open(ctx, t.shard, source.After(after))
	if failure != nil {
		return failure
	}
	page, failure := r.reader.Read(ctx, iterator, tailLimit)
	if failure != nil {
		return failure
	}

	if page.Records > 0 {
		after = page.Last
	}
	t.know(after)
	latest := t.latest()
	if page.IsAtTip() || page.Records < tailLimit && time.Now().Add(-page.Behind).After(latest.until) {
		latest.last = after
	}
	return nil
}
