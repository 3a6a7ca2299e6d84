package shards

// A lag rises while a batch or a burst is worked through, and drops as the next begins. So only its
// lows show where it goes. This file compares the lows of the latest span with those before it.

import (
	"math"
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/timing"
)

// lowsPerSpan is into how many stretches a span is cut. Each keeps its lowest lag.
const lowsPerSpan = 5

// noRead stands for the lowest lag of a span in which there was none.
const noRead = time.Duration(math.MaxInt64)

// trend follows a shard's lag for as long as it is above MaxLag. It outlives a worker, and the
// times in which a peer has the shard.
type trend struct {
	lows        []low // oldest first; the first of all stands alone
	began       time.Time
	wasCaughtUp bool          // just before that
	longestLull time.Duration // between two records, since then
	behind      bool

	// These are of the last read.
	readAt   time.Time
	position time.Time
}

type low struct {
	began, at time.Time
	lag       time.Duration
}

// note takes in the position at a read.
func (t *trend) note(position, now time.Time, times *timing.Settings) {
	lag, away := now.Sub(position), now.Sub(t.readAt)
	moved := position.Sub(t.position)
	switch {
	case lag <= times.MaxLag:
		*t = trend{wasCaughtUp: true}
	case moved == 0 && len(t.lows) > 0: // as when the SDK reads events ahead, so the lag has no new low
	case away > timing.LagMemory && len(t.lows) > 0:
		*t = trend{}
		t.add(lag, now)
	default:
		if moved < -timing.ClockSkew || len(t.lows) == 0 && away > times.MaxBatchTime { // a replay or an outage is one step, and no trend
			t.wasCaughtUp = false
		}
		if len(t.lows) > 0 && moved > 2*away {
			t.longestLull = max(t.longestLull, moved)
		}
		t.add(lag, now)
	}
	t.readAt = now
	t.position = position
}

// noteBatch begins a trend in one long batch, which has no read to begin it. Its first low is the last read's.
func (t *trend) noteBatch(atBest time.Duration, now time.Time, times *timing.Settings) {
	if len(t.lows) == 0 && atBest > times.MaxLag && now.Sub(t.readAt) > times.MaxBatchTime && !t.readAt.IsZero() {
		t.began = now
		t.lows = append(t.lows, low{began: t.readAt, at: t.readAt, lag: t.readAt.Sub(t.position)})
	}
}

// span is long enough to hold the low of any burst.
func (t *trend) span() time.Duration {
	return min(max(timing.LagSpan, t.longestLull+t.longestLull/lowsPerSpan), timing.LagMemory)
}

func (t *trend) add(lag time.Duration, now time.Time) {
	t.began = timing.Earlier(t.began, now)
	if n := len(t.lows); n > 1 && now.Sub(t.lows[n-1].began) < t.span()/lowsPerSpan {
		if last := &t.lows[n-1]; lag < last.lag {
			last.lag = lag
			last.at = now
		}
		return
	}
	for len(t.lows) > 1 && now.Sub(t.lows[1].at) > 2*timing.LagMemory {
		t.lows = slices.Delete(t.lows, 0, 1)
	}
	t.lows = append(t.lows, low{began: now, at: now, lag: lag})
}

// lowest returns the lowest lag of the latest span, and of the span before. Where that has none,
// the last one before it stands in, or else the first of all.
func (t *trend) lowest(now time.Time) (before low, lately time.Duration) {
	before = t.lows[0]
	lately = noRead
	for _, l := range t.lows[1:] {
		switch {
		case now.Sub(l.at) < t.span():
			lately = min(lately, l.lag)
		case l.lag < before.lag || now.Sub(before.at) > 2*t.span():
			before = l
		}
	}
	return before, lately
}

// update decides whether the shard is behind. AtBest is the lag that it would have if the batch in
// hand ended now.
func (t *trend) update(atBest time.Duration, now time.Time, times *timing.Settings) {
	if len(t.lows) == 0 {
		return
	}

	before, lately := t.lowest(now)
	patience := t.span()
	if t.wasCaughtUp {
		patience = times.Lasting()
	}
	if above := now.Sub(t.began); t.wasCaughtUp && above >= t.span() && above < 2*t.span() {
		before.lag = times.MaxLag // at most, since the span before holds the time when it was caught up
	}
	switch {
	case t.behind:
		t.behind = lately >= before.lag-times.LagRecovery()
	case now.Sub(t.began) < patience:
	default:
		t.behind = min(lately, atBest) >= before.lag
	}
}

// lossPerHour returns how fast the lag grows, from the low before the latest span to the last low. The
// present lag would mislead, since it rises by an hour an hour during any batch.
func (t *trend) lossPerHour(now time.Time) (_ time.Duration, known bool) {
	if len(t.lows) == 0 { // it has caught up since the last tick
		return 0, false
	}
	last := t.lows[len(t.lows)-1]
	before, _ := t.lowest(timing.Earlier(now, last.at))
	if last.at.Sub(before.at) < time.Minute {
		return 0, false
	}
	hours := last.at.Sub(before.at).Hours()
	loss := time.Duration(float64(max(last.lag-before.lag, 0)) / hours).Round(time.Minute)
	return loss, loss <= time.Hour // more is a step back, and no growth
}

// noteLag is called once a read is taken in.
func (r *Rule) noteLag(s *shard, o *fact.Observation, now time.Time) {
	position := s.oldestUnprocessed()
	if position.IsZero() {
		return
	}
	s.trend.note(position, now, &r.cfg.Times)
	if now.Sub(position) <= r.cfg.Times.MaxLag {
		s.timesheet = timesheet{}
	}
	s.timesheet.note(o, now)
}

func (r *Rule) updateTrend(s *shard, now time.Time) {
	if !r.follows(s, now) {
		if r.hasStoodUnread(s) { // an outage is no trend
			s.trend = trend{}
		}
		return
	}
	atBest := now.Sub(s.afterBatch())
	if s.owesCheckpoint() {
		atBest = now.Sub(s.oldestUnprocessed())
	}
	if s.inBatch {
		s.trend.noteBatch(atBest, now, &r.cfg.Times)
	}
	s.trend.update(atBest, now, &r.cfg.Times)
}

// hasStoodUnread reports whether it is known that no peer has moved a shard which this worker does not read.
func (r *Rule) hasStoodUnread(s *shard) bool {
	noPeerLately := s.lastActive.Sub(s.peerTimeouts.last) > r.cfg.Times.Lasting()
	return !s.leftToPeer && (r.isAlone() || r.seesLeases() && noPeerLately)
}
