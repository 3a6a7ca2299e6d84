package shards

import (
	"time"

	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/timing"
)

// This file follows where a shard is opened, and warns of the openings that leave records out or go far back.

// openings is where the workers have opened a shard, and what they have got there.
type openings struct {
	openedAt       *fact.Position // the last
	carried        bool           // that is the guard's position, in place of LATEST
	firstRecord    string         // the lowest sequence number that any worker has got
	askedForLatest bool           // any worker has

	lastRecord string    // that has been read since
	saved      string    // the last checkpoint that has been written since
	gapFrom    time.Time // of an opening ahead, whose end the first read will show

	givenTwice string    // the last record of a batch that a carried position has repeated
	foundAt    time.Time // when a reader was last found to be still at work
}

func (s *shard) wasOpened() bool { return s.openedAt != nil }

// isAtFixedPlace reports whether the shard was last opened at a record or at its start, and not at a time.
func (s *shard) isAtFixedPlace() bool {
	return s.wasOpened() && s.openedAt.Type != fact.Latest && s.openedAt.Timestamp.IsZero()
}

func (r *Rule) openAt(s *shard, o *fact.Observation, now time.Time) {
	r.checkOpening(s, o, now)
	switch o.From.Type {
	case fact.Latest:
		r.finishBatch(s, now)
		s.forgetUnsaved()
		s.at = now
		s.leftToPeer = false
	case fact.AfterSequenceNumber:
		r.openAfter(s, o, now)
	}

	s.followed = s.followed || s.isOwed() || !s.closed || !o.AsksForLatest()
	s.askedForLatest = s.askedForLatest || o.AsksForLatest()
	s.openedAt = o.From
	s.carried = o.Carried
	s.lastRecord = ""
	s.saved = ""
}

// openAfter is progress if the shard is opened later than before.
func (r *Rule) openAfter(s *shard, o *fact.Observation, now time.Time) {
	begins := o.From.SequenceNumber
	// A subscription's own sequence numbers lie between the records, so they show no gap.
	polls := o.Call.Operation == api.GetShardIterator
	isAhead := polls && s.lastRecord != "" && fact.IsLater(begins, s.lastRecord) && fact.IsLater(begins, s.passed.sequenceNumber)

	laterThanBefore := s.wasOpened() && s.openedAt.SequenceNumber != "" && fact.IsLater(begins, s.openedAt.SequenceNumber)
	further := r.pass(s, begins, now)
	if begins == s.item.Checkpoint { // which may be a peer's
		s.cover(begins)
	}
	if further && s.wasOpened() || laterThanBefore {
		s.move(now)
	}

	switch {
	case isAhead && r.isAlone():
		s.gapFrom = s.afterBatch()
	case isAhead: // a peer has read the shard meanwhile
		s.leftToPeer = true
		s.forgetUnsaved()
	}
}

// checkOpening is for one at LATEST or at a time. A later time may be where a peer has left off, unless it is the guard's.
func (r *Rule) checkOpening(s *shard, o *fact.Observation, now time.Time) {
	s.gapFrom = time.Time{}
	begins := o.From.Timestamp
	if o.From.Type == fact.Latest {
		begins = now
	}
	isTheApplications := r.seesLeases() && (!s.leased || s.reading) // it reads beside the worker
	mayFollowAPeer := !o.AsksForLatest() && !r.isAlone()
	if begins.IsZero() || s.readToEnd || isTheApplications || mayFollowAPeer {
		return
	}

	from, skips := s.afterBatch(), false
	switch {
	case !s.wasOpened():
		from = s.earliestRecord()
		skips = s.isOwed() && begins.After(from)
	case o.From.Type == fact.Latest:
		skips = begins.Sub(from) > timing.NoGap
	default:
		skips = !from.IsZero() && begins.Sub(from) > timing.ClockSkew
	}
	if skips {
		r.warn(s, Notice{Warning: SkippedRecords, From: from, Until: begins})
	}
}

// checkGap is called once a read is taken in. ReadUpTo is where the last one had ended.
func (r *Rule) checkGap(s *shard, readUpTo, now time.Time) {
	if !s.gapFrom.IsZero() {
		r.warn(s, Notice{Warning: SkippedRecords, From: s.gapFrom, Until: s.at})
		s.gapFrom = time.Time{}
		return
	}
	if readUpTo.IsZero() || now.Sub(readUpTo) <= r.cfg.Times.MaxLag {
		return
	}

	// Kinesis begins at its oldest record if it is asked for an older one, and says nothing of that.
	oldestKept := now.Add(-r.Retention())
	hasExpired := r.Retention() > 0 && oldestKept.Sub(readUpTo) > timing.LateTrim && oldestKept.Sub(s.at) <= timing.LateTrim
	if hasExpired {
		r.warn(s, Notice{Warning: ExpiredRecords, From: readUpTo, Until: oldestKept})
	}
}

// checkReplay is called before a reader's first records are taken in.
func (r *Rule) checkReplay(s *shard, answer *fact.Batch) {
	if answer.Oldest == 0 || s.carried {
		return
	}
	got := s.passed.arrival
	if s.gotRecords { // the same worker opens the shard again, so its processor has had the last batch too
		got = max(got, s.lastGiven().last.arrival)
	}
	from, until := time.UnixMilli(answer.Oldest), time.UnixMilli(got)
	if until.Sub(from) > timing.FarBack {
		r.warn(s, Notice{Warning: ReplayedRecords, From: from, Until: until})
	}
}

// noteRecords is called once a read is taken in.
func (s *shard) noteRecords(answer *fact.Batch, now time.Time) {
	s.caughtUp = s.caughtUp || now.Sub(s.afterBatch()) <= timing.ClockSkew
	if answer.Records == 0 {
		return
	}
	s.gotRecords = true
	s.lastRecord = answer.Last
	if s.unsavedSince.IsZero() {
		s.unsavedSince = now
	}
}

// NextRecord returns where a probe of KMS finds a record of the worker's: at the tip, if that is not known.
// That is its next record, unless none will ever follow: then it is the shard's last.
func (r *Rule) NextRecord(id string) fact.Position {
	s := r.byID[id]
	next := fact.Position{Type: fact.Latest}
	switch {
	case s == nil:
		return next
	case s.lastRecord != "":
		next = fact.After(s.lastRecord)
	case s.wasOpened():
		next = *s.openedAt
	}
	if s.readToEnd && next.Type == fact.AfterSequenceNumber {
		next.Type = fact.AtSequenceNumber
	}
	return next
}
