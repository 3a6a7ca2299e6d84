package shards

import (
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/goroutines"
	"github.com/kclguard/kclguard/internal/timing"
)

// This file follows the present worker's reader of a shard: the goroutine that reads it, and calls the processor.

type reader struct {
	reading       bool // it has opened or read the shard, and nothing has shown since that it has ended
	justOpened    bool // it has had no answer yet
	inBatch       bool // it has records, and has not come back for more
	atEnd         bool // its last read was the shard's last
	subscriptions int

	// A chain is the reads that follow from one opening.
	opening, chain uint64 // the chains of the last opening, and of the last read

	gotRecords, caughtUp bool      // any of the worker's readers has, and has been at the shard's tip
	unsavedSince         time.Time // when it got its oldest records with no checkpoint written after them

	lastRead time.Time
	lastBack time.Time // when it last showed that it does not hang

	goroutine goroutines.ID
	stack     *goroutines.Stack // where that was found to wait, once it was overdue
	// rival is another reader of the Go KCL's that has yet to release the lease: an earlier one that still
	// has a batch in hand, or one that has failed to open the shard.
	rival     goroutines.ID
	readTwice bool // since the last opening, and that has been warned of
}

func (r *Rule) open(s *shard, o *fact.Observation, now time.Time) {
	if !r.hasReader(s, now) {
		r.wish.lastUnrest = now
	}
	if s.lastBack.IsZero() {
		r.noteTaking(now)
	}
	if o.From != nil {
		r.openAt(s, o, now)
	}

	s.readTwice = false
	if o.Goroutine == s.goroutine {
		s.putDown(now)
	} else if r.seesLeases() && s.hasBatch() { // that reader would have released the lease as it ended
		s.rival = s.goroutine
	}
	if s.rival == o.Goroutine {
		s.rival = 0
	}
	if s.rival != 0 {
		r.warnOfSecondReader(s, now)
	}
	s.goroutine = o.Goroutine
	s.opening = o.Chain
	s.reading = true
	s.justOpened = true
	s.inBatch = false
	s.atEnd = false
	s.lastCall = now
	s.comeBack(now)
	if o.Outcome == detector.Subscribed {
		s.subscriptions++
	}
}

func (r *Rule) read(s *shard, o *fact.Observation, now time.Time) {
	s.putDown(now.Add(-o.Took))
	if o.Goroutine != 0 {
		s.goroutine = o.Goroutine
	}
	if o.Chain != 0 && o.Chain < s.chain { // an earlier reader is back
		s.rival = 0
		r.warnOfSecondReader(s, now)
	}

	isFirst := s.justOpened && (o.Chain == s.opening || o.Chain == 0)
	r.advance(s, o, isFirst, now)
	s.justOpened = s.justOpened && !isFirst
	s.chain = o.Chain
	s.reading = true
	s.inBatch = s.inHand.records > 0
	s.lastRead = now
	s.lastCall = now
	s.comeBack(now)
	s.noteReader()

	r.noteAge(&o.Batch, now)
	r.noteLag(s, o, now)
}

func (r *Rule) fail(s *shard, o *fact.Observation, now time.Time) {
	isOfAnother := o.Goroutine != 0 && o.Goroutine != s.goroutine && o.From != nil
	if isOfAnother && s.hasBatch() && r.seesLeases() { // a second reader has failed to open the shard
		s.rival = o.Goroutine
		return
	}
	s.comeBack(now)
	if o.Class.Code == api.InUse {
		r.noteTakeover(s, now)
	} else {
		s.unread.note(now)
	}
	if o.Outcome == detector.Unanswered {
		return
	}
	s.timesheet.note(o, now)

	// The SDK reads ahead, so after an error inside a subscription a batch may still be in hand.
	inSubscription := s.subscriptions > 0 && o.Chain <= s.opening
	if !inSubscription {
		s.putDown(now.Add(-o.Took))
		s.reading = false
	}
}

// noteTakeover is for a subscription that Kinesis has given to another reader, who may get further.
func (r *Rule) noteTakeover(s *shard, now time.Time) {
	r.excuseRepeats(s)
	if s.subscriptions > 0 {
		r.warnIfItRecurs(s, TakenOver, now)
	}
}

func (r *Rule) end(s *shard, now time.Time) {
	isCounted := !s.readToEnd && s.repeats.count > 0 // its reader has got the last one's records again
	if !isCounted {
		s.repeat(now, now)
	}
	s.atEnd = true
	s.readToEnd = true
	if !r.holds(s) { // no lease will mark it
		s.finished = true
	}
}

func (s *shard) hasBatch() bool { return s.reading && s.inBatch }

// leave is for a reader that has ended.
func (s *shard) leave(now time.Time) {
	s.reading = false
	s.inBatch = false
	s.atEnd = false
	s.stack = nil
	s.timesheet.leave(now)
}

func (s *shard) comeBack(now time.Time) {
	s.lastBack = now
	s.lastActive = now
	s.stack = nil
}

// takeLastEvent is for the end of a subscription.
func (s *shard) takeLastEvent(now time.Time) {
	if s.inBatch {
		s.takeAnotherEvent(now)
	}
	s.comeBack(now)
}

// putDown is for a reader that has turned from its batch at the given time, for better or worse.
func (s *shard) putDown(at time.Time) {
	if s.inBatch && s.inHand.records > 0 {
		s.perRecord = at.Sub(s.lastRead) / time.Duration(s.inHand.records)
	}
	s.inBatch = false
}

// keepsItsPace reports whether the batch in hand has so far taken at most twice as long for each record as the last.
func (s *shard) keepsItsPace(now time.Time) bool {
	if !s.inBatch || s.repeats.count > 0 {
		return false
	}
	return now.Sub(s.lastRead) <= 2*s.perRecord*time.Duration(s.recordsInHand())
}

// hasReader reports whether the worker reads the shard, even if it hangs.
func (r *Rule) hasReader(s *shard, now time.Time) bool {
	switch {
	case s.subscriptions > 0:
		return true
	case r.holds(s):
		return !s.finished
	case !s.reading || s.atEnd:
		return false
	default:
		return s.stack != nil || now.Sub(s.lastBack) < r.cfg.Times.BetweenReads(s.inBatch)
	}
}

// isInLastBatch reports whether the reader of a shard that has ended was found still at work. No read
// is due then. But a loop's reader may also wait for those that it has started for the children.
func (r *Rule) isInLastBatch(s *shard) bool {
	if !s.atEnd || !s.inBatch || s.stack == nil {
		return false
	}
	return r.isKCL() || !s.anyChild((*shard).wasOpened)
}

// isBegun reports whether any worker has tried to read the shard.
func (s *shard) isBegun() bool { return !s.lastActive.IsZero() }

// isOverdue is a tick early, so that a look can come before the finding.
func (r *Rule) isOverdue(s *shard, now time.Time) bool {
	owesACall := s.reading && (s.inBatch || !s.finished)
	return owesACall && now.Sub(s.lastBack)+r.cfg.Times.Tick() >= r.cfg.Times.Overdue()
}

// wantsLook goes on wanting one where only the goroutine's end can show that the shard was given up.
func (r *Rule) wantsLook(s *shard, now time.Time) bool {
	if !r.isOverdue(s, now) {
		return false
	}
	if s.stack == nil || r.holds(s) {
		return s.stack == nil
	}
	isAboutToHang := s.finding == Well && r.standsStill(s, now.Add(r.cfg.Times.Tick()))
	return isAboutToHang || now.Sub(r.worker.lastLook) >= timing.ReaderLookInterval
}

// OverdueReaders returns the goroutines to look for. It returns none unless it is time for a look.
func (r *Rule) OverdueReaders(now time.Time) (overdue []goroutines.ID) {
	if !r.worker.census.wantsLook {
		return nil
	}
	for _, s := range r.shards {
		if r.isOverdue(s, now) {
			overdue = append(overdue, s.goroutine)
		}
	}
	return overdue
}

// NoteReaders takes those that a look has found, which began at the time given to OverdueReaders.
func (r *Rule) NoteReaders(found map[goroutines.ID]*goroutines.Stack, began time.Time) {
	r.worker.lastLook = began
	lastBack := map[goroutines.ID]time.Time{} // on any shard, since one goroutine may read several in turn
	for _, s := range r.shards {
		lastBack[s.goroutine] = timing.Later(lastBack[s.goroutine], s.lastBack)
	}
	for _, s := range r.shards {
		if !r.isOverdue(s, began) || s.lastBack.After(began) {
			continue
		}
		stack := found[s.goroutine]
		switch {
		case stack != nil && lastBack[s.goroutine].Equal(s.lastBack):
			r.noteStack(s, stack)
			s.foundAt = began
		case r.holds(s) || s.subscriptions > 0: // some other goroutine has taken the work over
			r.noteStack(s, &goroutines.Stack{})
		default:
			s.reading = false
			s.goroutine = 0
			s.stack = nil
		}
	}
}

// noteStack keeps the first, so that a problem's message stays the same.
func (r *Rule) noteStack(s *shard, stack *goroutines.Stack) {
	if s.stack == nil {
		s.stack = stack
		r.changed = r.changed || s.finding != Well
	}
}

// noteOtherWork is for a goroutine that lists the shards, or is denied a call. If it has long been away
// from a shard, it is not at work on that one's batch.
func (r *Rule) noteOtherWork(goroutine goroutines.ID, now time.Time) {
	if r.seesLeases() {
		return
	}
	for _, s := range r.shards {
		if s.goroutine == goroutine && now.Sub(s.lastBack) > r.cfg.Times.Threshold {
			s.goroutine = 0
		}
	}
}
