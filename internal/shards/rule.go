package shards

// This file decides each shard's finding.

import (
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/shards/positions"
	"github.com/kclguard/kclguard/internal/timing"
)

// Finding is why a shard does not move.
type Finding int

// The findings. Hung and Repeated are the symptom hung, and those from Stuck to ReadsNothing are unread.
const (
	Well          Finding = iota
	Hung                  // its reader has not come back for more
	Repeated              // it is opened again and again, and gets no further
	Stuck                 // the worker believes that it owns it, and does not read it
	NotResumed            // it was stuck, and the new worker has not read it yet
	NeverFinished         // it is read to its end again and again
	NoReader              // nobody has its lease, or each attempt to read it fails
	ReaderGone            // a consumer that has it to itself has stopped reading it, or has never opened it
	FellSilent            // it has made no call since an error, which the lock-out rule finds
	ReadsNothing          // a consumer with no leases reads no shard at all
	Behind                // its lag is too great, and does not shrink
	Unwatched             // the guard does not see the consumer's calls
)

// Hangs reports whether the finding is of a shard whose readers get no further.
func (f Finding) Hangs() bool { return f == Hung || f == Repeated }

// Unread reports whether the finding is of a shard with no reader.
func (f Finding) Unread() bool { return f >= Stuck && f <= ReadsNothing }

// isOpen reports whether a shard is there to be read.
func (r *Rule) isOpen(s *shard, now time.Time) bool {
	due := (s.Known() || s.finding == ReaderGone) && !r.leases.Done(s.Shard) && !r.leases.WaitsForParent(s.Shard)
	return due || r.leases.Reads(s.Shard, now)
}

func (r *Rule) updateFinding(s *shard, now time.Time) {
	finding, since := r.examine(s, now)
	if finding != s.finding {
		s.finding = finding
		s.since = since
		s.stack = nil
		r.changed = true
	}
	if finding.Hangs() && s.stack == nil && s.Stack() != nil {
		s.stack = s.Stack()
		r.changed = true
	}
	if finding == Behind && now.Sub(r.worker.toldLagAt) >= timing.FiguresRefresh {
		r.worker.toldLagAt = now
		r.changed = true
	}
}

// examine advances the shard's clocks, as far as the first finding.
func (r *Rule) examine(s *shard, now time.Time) (_ Finding, since time.Time) {
	if r.hung(s, now) {
		return Hung, s.LastBack()
	}
	r.updateUnmarked(s, now)
	if r.neverFinished(s) {
		return NeverFinished, s.unmarked.first
	}
	if r.repeated(s, now) {
		return Repeated, s.Tries().First
	}
	if lastBack, foundAt := s.Laggard(); foundAt.Sub(lastBack) > r.cfg.Times.Hang() && !r.leases.IsPeers(s.Shard) {
		return Repeated, lastBack
	}
	if !r.isOpen(s, now) && !r.readerGone(s, now) {
		s.clocks = clocks{}
		return Well, now
	}
	r.updateNeglect(s, now)
	if r.stuck(s, now) {
		return Stuck, s.neglected
	}
	r.updateNoReader(s, now)
	if r.hasNoReader(s, now) {
		return NoReader, s.noReader.first
	}
	if r.uncured(s) {
		return NotResumed, r.worker.began
	}
	if r.worker.readsNothing {
		return ReadsNothing, r.idleSince()
	}
	if r.readerGone(s, now) {
		return ReaderGone, s.DueSince()
	}
	r.updateTrend(s, now)
	if r.behind(s, now) {
		return Behind, s.trend.began
	}
	return Well, now
}

// triesToRepeat leaves room for a worker that has been restarted, and meets the same batch again.
const triesToRepeat = 3

func (r *Rule) repeated(s *shard, now time.Time) bool {
	tries, hang := s.Tries(), r.cfg.Times.Hang()
	recent := now.Sub(tries.Last) <= r.cfg.Times.NextTry(r.leases.NeverShares())
	goesOn := recent && !r.leases.IsPeers(s.Shard) && !r.leases.MarkedFinished(s.Shard)
	return tries.Count >= triesToRepeat && !tries.First.IsZero() && now.Sub(tries.First) > hang && goesOn
}

func (r *Rule) hung(s *shard, now time.Time) bool {
	return now.Sub(s.LastBack()) > r.cfg.Times.Hang() && r.leases.MustComeBack(s.Shard, now)
}

// skipped reports whether the worker believes that it owns a shard which it does not read.
func (r *Rule) skipped(s *shard, now time.Time) bool {
	return r.leases.BelievesItOwns(s.Shard) && !r.leases.Reads(s.Shard, now) && r.isOpen(s, now)
}

func (r *Rule) updateNeglect(s *shard, now time.Time) {
	switch {
	case !r.skipped(s, now) || r.leases.PeerHas(s.Shard):
		s.neglected = time.Time{}
	case s.neglected.IsZero() || r.leases.LastCall(s.Shard).After(s.neglected):
		s.neglected = now
	}
}

// stuckFrom returns when a shard that the worker skips has been skipped for long enough to be stuck.
func (r *Rule) stuckFrom(s *shard) time.Time { return s.neglected.Add(r.cfg.Times.ResetGap()) }

func (r *Rule) stuck(s *shard, now time.Time) bool {
	due := r.stuckFrom(s)
	if s.neglected.IsZero() || !now.After(due) {
		return false
	}
	// A probe of the lease may show that a peer has it, but of very many shards a
	// guard cannot probe all in time.
	probed := r.leases.LastProbe(s.Shard).After(due)
	probeOverdue := now.Sub(due) > r.cfg.Times.Threshold
	return !r.cfg.ProbeLeases || probed || probeOverdue
}

// updateUnmarked forgets the ends of a shard once it has been marked finished after all.
func (r *Rule) updateUnmarked(s *shard, now time.Time) {
	if s.unmarked.first.IsZero() {
		return
	}
	marked := r.leases.Finished(s.Shard) || !s.Known()
	if r.leases.MarksOutOfSight() {
		childWaits := s.AnyChild(func(child *positions.Shard) bool { return !child.LastRead().After(s.unmarked.first) })
		marked = !childWaits || now.Sub(s.unmarked.last) > r.cfg.Times.SignLifetime(r.openShards)
	}
	if marked {
		s.unmarked = span{}
	}
}

func (r *Rule) neverFinished(s *shard) bool { return s.unmarked.length() >= r.cfg.Times.ResetGap() }

func (r *Rule) updateNoReader(s *shard, now time.Time) {
	signs, reads, times := &s.noReader, r.stream.Reads(), r.cfg.Times
	if signs.first.IsZero() {
		return
	}
	readFails := s.cause != nil && s.cause.Call.Service == detector.Kinesis
	if readFails && reads.Last.Before(signs.first) { // then the next shard's failure speaks for this one too
		signs.last = timing.Later(signs.last, reads.LastFailed)
	}
	rampingUp := !readFails && now.Sub(r.worker.grewAt) < times.Lasting()
	lifetime := times.SignLifetime(r.openShards)
	if r.leases.AreOutOfSight() { // so nothing would show that a peer has taken the shard
		lifetime = times.Lasting()
	}
	switch {
	case now.Sub(signs.last) > lifetime && s.neglected.IsZero(): // the worker makes no call for a shard that it skips
		*signs = span{}
	case signs.known.IsZero() && signs.length() >= times.Lasting() && !rampingUp:
		signs.known = now
	}
}

// hasNoReader waits a little, since the last sign may be the worker's look at the lease, just before it takes it.
func (r *Rule) hasNoReader(s *shard, now time.Time) bool {
	return !s.noReader.known.IsZero() && now.Sub(s.noReader.known) > r.cfg.Times.TimeToTake()
}

func (r *Rule) readerGone(s *shard, now time.Time) bool {
	due := s.DueSince()
	if due.IsZero() || now.Sub(due) <= r.cfg.Times.Idle() || r.leases.Reads(s.Shard, now) {
		return false
	}
	leftForChildren := s.AnyChild((*positions.Shard).WasOpened)
	toBeRead := !r.leases.Finished(s.Shard) && !leftForChildren && !r.leases.WaitsForParent(s.Shard)
	return toBeRead && r.leases.NobodyElseReads(s.Shard, due, now)
}

func (r *Rule) readsNothing(now time.Time) bool {
	since := timing.Later(r.idleSince(), r.leases.LastStandby(now))
	return r.leases.TakesNoLeases() && r.watch.sawStream && now.Sub(since) > r.cfg.Times.Idle()
}

func (r *Rule) idleSince() time.Time {
	reads := r.stream.Reads()
	return timing.Later(r.worker.began, timing.Later(reads.Last, reads.LastMove))
}

// follows reports whether the shard's position is still what this process has seen of it.
func (r *Rule) follows(s *shard, now time.Time) bool {
	switch {
	case s.Position().IsZero():
		return false
	case s.finding != Well && s.finding != Behind:
		return true
	case r.leases.Finished(s.Shard):
		return false
	case r.leases.Reads(s.Shard, now):
		return true
	case r.leases.MayBeInBatch(s.Shard):
		return now.Sub(s.LastBack()) <= r.cfg.Times.Hang()
	default: // between two readers
		return now.Sub(s.LastActive()) <= r.cfg.Times.ResetGap()
	}
}

func (r *Rule) updateTrend(s *shard, now time.Time) {
	switch {
	case r.follows(s, now):
		atBest := now.Sub(s.AfterBatch())
		if s.InBatch() {
			s.trend.noteBatch(atBest, now, r.cfg.Times)
		}
		s.trend.update(atBest, now, r.cfg.Times)
	case !s.Position().IsZero() && r.leases.NobodyHasMoved(s.Shard): // an outage is no trend
		s.trend = trend{}
	}
}

func (r *Rule) behind(s *shard, now time.Time) bool { return s.trend.behind && r.follows(s, now) }
