package watch

import (
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/timing"
)

// trail says which of a shard's records arrived when. Its first stretch is all that came before the watch.
type trail struct {
	stretches []stretch
	// newest is the greatest sequence number that is known.
	newest string
}

// stretch is the records that arrived in some time, which is usually one interval.
// A sequence number that is not known is empty. Without the first, there may have been no record at all.
type stretch struct {
	first, last string
	from, until time.Time
}

const (
	// stretchBudget is shared among a stream's shards. A stretch takes about 200 bytes.
	stretchBudget = 500_000
	// Each shard gets at least the first of these, and at most the second.
	shortestTrail = 50
	longestTrail  = 1000
	// keptBehind is how many stretches stay that every consumer has passed, since a checkpoint can go back a little.
	keptBehind = 8
)

func mostStretchesOf(shards int) int {
	return min(max(stretchBudget/max(shards, 1), shortestTrail), longestTrail)
}

func (t *trail) add(s stretch) {
	t.stretches = append(t.stretches, s)
	t.know(s.first)
}

func (t *trail) know(sequenceNumber string) {
	if fact.IsLater(sequenceNumber, t.newest) {
		t.newest = sequenceNumber
	}
}

func (t *trail) latest() *stretch { return &t.stretches[len(t.stretches)-1] }

// hasRecordAfter is false also if the trail cannot tell.
func (t *trail) hasRecordAfter(checkpoint string) bool { return fact.IsLater(t.newest, checkpoint) }

// find returns the index of the oldest stretch that may have a record after the checkpoint, leaving out those that had
// ended when the consumer was last caught up. It is the trail's length if there is none.
func (t *trail) find(checkpoint string, caughtUpAt time.Time) int {
	i := len(t.stretches) - 1
	for i > 0 && !hasReached(checkpoint, t.stretches[i].first) {
		i--
	}
	for i < len(t.stretches) && t.stretches[i].isPassed(checkpoint, caughtUpAt) {
		i++
	}
	return i
}

func (s stretch) isPassed(checkpoint string, caughtUpAt time.Time) bool {
	return hasReached(checkpoint, s.last) || !s.until.After(caughtUpAt)
}

// hasReached is false for a sequence number that is not known.
func hasReached(checkpoint, sequenceNumber string) bool {
	return sequenceNumber != "" && !fact.IsLater(sequenceNumber, checkpoint)
}

// timeAfter estimates when the stretch's first record after the checkpoint arrived.
//
// Within a stretch, that record may be the second of it or the first of the next. So the stretch's end is off by
// at most an interval either way. In a longer stretch the estimate errs towards more lag.
func (s stretch) timeAfter(checkpoint string, interval time.Duration) time.Time {
	if !hasReached(checkpoint, s.first) {
		return s.from
	}
	return timing.Earlier(s.until, s.from.Add(interval))
}

// shorten forgets most of the stretches before that index, and then joins neighbours until few enough are left.
func (t *trail) shorten(oldestNeeded, most int) {
	for range oldestNeeded - keptBehind {
		t.joinWithNext(0)
	}
	for len(t.stretches) > most {
		t.joinWithNext(t.shortestPair())
	}
}

// shortestPair keeps the trail about evenly coarse. It leaves out the first stretch, which has no beginning.
func (t *trail) shortestPair() int {
	span := func(i int) time.Duration { return t.stretches[i+1].until.Sub(t.stretches[i].from) }
	shortest := 1
	for i := 2; i+1 < len(t.stretches); i++ {
		if span(i) < span(shortest) {
			shortest = i
		}
	}
	return shortest
}

func (t *trail) joinWithNext(i int) {
	t.stretches[i].last = t.stretches[i+1].last
	t.stretches[i].until = t.stretches[i+1].until
	t.stretches = slices.Delete(t.stretches, i+1, i+2)
}
