package shards

import (
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/timing"
)

// This file goes over the shards once a second. It runs their clocks, applies the rules, and sums them up.

// standing is a shard's finding, and for how long each condition of the rules has held.
type standing struct {
	finding Finding
	since   time.Time
	cause   *Cause // the last failed call about the shard, since its last read

	dueSince     time.Time // since when this process should move it
	skippedSince time.Time // since when the worker has skipped it
	unread       span      // of the calls that have shown that nobody reads it
	knownUnread  time.Time // when those were first found to have lasted

	toProbe    bool // its lease is
	causesStop bool // of the present worker
}

func (s *shard) isDue() bool { return !s.dueSince.IsZero() }

// noteReader is for any proof that the shard is read, here or by a peer.
func (s *shard) noteReader() {
	s.cause = nil
	s.unread = span{}
	s.knownUnread = time.Time{}
	s.stoppedWorker = ""
}

// census is what a tick has found of the worker as a whole.
type census struct {
	open       int  // shards
	holdsShard bool // under a lease
	inBatch    bool // some shard's last read returned records
	pending    bool // time alone can still change a finding
	lags       bool // some shard is beyond MaxLag
	wantsLook  bool // for the goroutine of an overdue reader

	// waiting counts the open shards that have had no reader yet, as far as the worker knows.
	waiting      int
	firstWaiting *shard
}

// Tick brings every shard up to now. TableFails is set if the consumer's calls to its tables do.
func (r *Rule) Tick(tableFails bool, now time.Time) {
	r.decideKind(now)
	r.updateWatch(tableFails, now)
	if idle := r.readsNothing(now); idle != r.worker.readsNothing {
		r.worker.readsNothing = idle
		r.changed = true
	}

	var c census
	anyAbandoned := false
	for _, s := range r.shards {
		r.runClocks(s, now)
		r.updateFinding(s, now)
		r.planProbe(s, now)
		r.checkRetentionMatters(s, now)
		r.checkUnsaved(s, now)
		r.count(&c, s, now)
		anyAbandoned = anyAbandoned || r.isAbandoned(s, now)
	}
	r.worker.census = c
	r.checkStart(now)
	if anyAbandoned {
		r.forget(func(s *shard) bool { return r.isAbandoned(s, now) })
	}
}

// WantsReadsTimed reports whether it matters how long reads take, which is only to explain a lag.
func (r *Rule) WantsReadsTimed() bool { return r.worker.census.lags }

// IsPending reports whether time alone can still change a finding.
func (r *Rule) IsPending() bool { return r.worker.census.pending }

func (r *Rule) runClocks(s *shard, now time.Time) {
	if r.isPeers(s) {
		r.leaveToPeer(s, now)
	}
	if !r.shouldMove(s, now) {
		s.dueSince = time.Time{}
	} else if !s.isDue() {
		s.dueSince = now
	}

	if !r.isOpen(s, now) {
		s.skippedSince = time.Time{}
		s.unread = span{}
		s.knownUnread = time.Time{}
		return
	}
	r.timeSkipping(s, now)
	r.timeUnread(s, now)
	if !r.standsStill(s, now) || s.keepsItsPace(now) { // a hang is no trend
		r.updateTrend(s, now)
	}
}

// isOpen reports whether the shard is there to be read, by this worker or by a peer.
func (r *Rule) isOpen(s *shard, now time.Time) bool {
	return s.isDue() || r.hasReader(s, now) || s.isListed() && !r.isDone(s) && !r.waitsForParent(s)
}

func (r *Rule) timeSkipping(s *shard, now time.Time) {
	switch {
	case !r.isSkipped(s, now) || r.peerHas(s):
		s.skippedSince = time.Time{}
	case s.skippedSince.IsZero() || s.lastCall.After(s.skippedSince):
		s.skippedSince = now
	}
}

func (r *Rule) timeUnread(s *shard, now time.Time) {
	if s.unread.first.IsZero() {
		return
	}
	times := &r.cfg.Times
	readFails := s.cause != nil && s.cause.Call.Service == detector.Kinesis
	if readFails && r.worker.Last.Before(s.unread.first) { // then the next shard's failure speaks for this one too
		s.unread.last = timing.Later(s.unread.last, r.worker.lastFailure)
	}
	lifetime := times.Lasting()
	if r.seesLeases() { // so the worker would see it if a peer took the shard
		lifetime = times.SignLifetime(r.worker.census.open)
	}
	stillStarting := !readFails && now.Sub(r.taking.last) < times.ResetGap()

	switch {
	case now.Sub(s.unread.last) > lifetime && s.skippedSince.IsZero(): // the worker makes no call for a shard that it skips
		s.unread = span{}
		s.knownUnread = time.Time{}
	case s.knownUnread.IsZero() && s.unread.length() >= times.ResetGap() && !stillStarting:
		s.knownUnread = now
	}
}

func (r *Rule) updateFinding(s *shard, now time.Time) {
	finding, since := r.examine(s, now)
	if finding != s.finding {
		s.finding = finding
		s.since = since
		r.changed = true
	}
	if finding == Behind && now.Sub(r.worker.toldLagAt) >= timing.FiguresRefresh {
		r.worker.toldLagAt = now
		r.changed = true
	}
}

func (r *Rule) count(c *census, s *shard, now time.Time) {
	holds := r.holds(s)
	c.holdsShard = c.holdsShard || holds && !s.finished
	c.inBatch = c.inBatch || s.inBatch && now.Sub(s.lastBack) < r.cfg.Times.BetweenReads(true)
	if s.inBatch && s.goroutine != 0 && !holds {
		r.worker.lastInBatch = now
	}
	c.pending = c.pending || s.isDue() || !s.skippedSince.IsZero() || !s.knownUnread.IsZero()
	c.lags = c.lags || len(s.trend.lows) > 0
	c.wantsLook = c.wantsLook || r.wantsLook(s, now)

	if !r.isOpen(s, now) {
		return
	}
	c.open++
	if s.lastBack.IsZero() && !r.peerHas(s) {
		c.waiting++
		c.firstWaiting = first(c.firstWaiting, s)
	}
}

// first returns the shard with the lower ID. A may be nil.
func first(a, b *shard) *shard {
	if a == nil || b.id < a.id {
		return b
	}
	return a
}

// isAbandoned is for a shard that is not listed, and of which nothing more is to be expected.
func (r *Rule) isAbandoned(s *shard, now time.Time) bool {
	if s.isListed() || s.isDue() || s.finding != Well {
		return false
	}
	lastSign := timing.Later(s.lastCall, s.lastOfItsLine())
	if s.wasOpened() { // a new worker needs to know where the last one left off
		lastSign = timing.Later(lastSign, r.worker.began)
	}
	return now.Sub(lastSign) > r.cfg.Times.Wakefulness()
}
