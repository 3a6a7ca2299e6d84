package simulation

import (
	"math"
	"slices"
	"time"
)

// never is later than any time in a run.
const never = time.Duration(math.MaxInt64)

// shard is the truth about a shard.
type shard struct {
	id                string
	parents, children []*shard
	records           []record

	// position is the record that its latest reader has in hand, or gets next.
	position int
	// reached is the record after the newest that a processor was given.
	reached int
	// newest is the newest record that one has finished, or noRecord.
	newest int
	// blockedBy is a record on which a reader has hung or failed, until one gets past it.
	blockedBy int
	ended     bool   // a processor has seen its end
	saved     string // its last checkpoint

	reader    *process      // the last to get a batch of it
	firstRead time.Duration // or never
	lastBatch time.Duration // when a processor last got a batch of it, even an empty one
	resumed   time.Duration // when one last got a batch after a long pause
	// movedAt is when a processor last got a batch or finished a record, unless it is blocked.
	movedAt time.Duration
	// caughtUpAt is when a read last found no record.
	caughtUpAt time.Duration

	// These are the oracle's, from its samples.
	lags     []time.Duration
	readers  []*process // that of each lag
	unwellAt time.Duration
	namedAt  time.Duration // when a process last named it
	pausedAt time.Duration // when it was last seen with a fault in force, or stood still for long
}

type record struct {
	put     time.Duration
	takes   time.Duration // more than others, as a part of the spike
	written int           // times
	// holder has it in a batch or in its queue, or had it when it died.
	holder *process
	// excuse is why no guard could have kept it, if a reader was to begin past it.
	excuse BlindSpot
}

func (s *shard) closed() bool { return len(s.children) > 0 }

func (s *shard) isIdle() bool { return !s.closed() && len(s.records) == 0 }

func (s *shard) waits() bool {
	return slices.ContainsFunc(s.parents, func(parent *shard) bool { return !parent.ended })
}

func (s *shard) move(now time.Duration) {
	if s.blockedBy == noRecord {
		s.movedAt = now
	}
}

// block notes that a record will not be written.
func (s *shard) block(n int) {
	if s.blockedBy == noRecord {
		s.blockedBy = n
	}
}

// finish notes that a processor has written a record, or has put it in its queue.
func (s *shard) finish(n int, now time.Duration) {
	s.newest = max(s.newest, n)
	s.position = n + 1
	if n >= s.blockedBy {
		s.blockedBy = noRecord
	}
	s.move(now)
}

// end notes that a processor has seen the shard's end. From then on its children are due.
func (s *shard) end(now time.Duration) {
	if s.ended {
		return
	}
	s.ended = true
	for _, child := range s.children {
		child.movedAt = now
	}
}

// stillFor returns how long a shard that is there to be read has not moved.
func (w *world) stillFor(s *shard) time.Duration {
	if s.ended || s.waits() {
		return 0
	}
	return w.since(s.movedAt)
}

// lag returns the age of the shard's position.
func (w *world) lag(s *shard) time.Duration {
	if s.firstRead == never || s.position >= len(s.records) {
		return 0
	}
	return w.since(s.records[s.position].put)
}

// trendSpan is longer than any burst or batch, so it holds the lowest point of a saw-tooth.
const trendSpan = 20 * time.Minute

// lowestLags returns the lowest lag of the trendSpan before the last, and that of the last.
func (s *shard) lowestLags() (before, lately time.Duration, known bool) {
	const samples = int(trendSpan / sampleEvery)
	if len(s.lags) < 2*samples {
		return 0, 0, false
	}
	lags := s.lags[len(s.lags)-2*samples:]
	return slices.Min(lags[:samples]), slices.Min(lags[samples:]), true
}

// fallsBehind leaves out a lag that an outage has caused.
func (w *world) fallsBehind(s *shard) bool {
	before, lately, known := s.lowestLags()
	return known && lately > maxLag && lately > before+time.Minute && w.since(s.pausedAt) > 2*trendSpan
}

func (s *shard) catchesUp() bool {
	before, lately, known := s.lowestLags()
	return known && lately < before-time.Minute
}
