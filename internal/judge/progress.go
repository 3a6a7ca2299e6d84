package judge

// This file is the progress rule, in the order of docs/progress.md.

import (
	"slices"
	"time"
)

// Finding is why a shard does not move.
type Finding uint8

// The findings. Those from Stuck to ReadsNothing are the symptom unread.
const (
	Well          Finding = iota
	Hung                  // the worker holds it, and has not come back for more
	Stuck                 // the worker believes that it owns it, and does not read it
	NeverFinished         // it is read to its end again and again
	NoReader              // nobody has its lease, or each attempt to read it fails
	ReadsNothing          // a consumer with no leases reads no shard at all
	Behind                // its lag is too great, and does not shrink
	Unwatched             // the guard does not see the consumer's calls
)

// Unread reports whether the finding is of a shard with no reader.
func (f Finding) Unread() bool { return f >= Stuck && f <= ReadsNothing }

// clocks holds how long each condition has lasted for one shard.
type clocks struct {
	neglected instant // since when the worker has skipped it
	noReader  span    // of the signs that it has none
	unmarked  span    // of its releases after its end, with no SHARD_END
	lag       trend
	lapsedAt  instant // its lease, most recently
	since     instant // of the finding's condition

	lapses     int32
	finding    Finding
	toProbe    bool
	causedStop bool // of the present worker
}

// span runs from the first to the last time that something was seen.
type span struct {
	first, last instant
	known       instant // when it was first found to have lasted
}

func (s *span) note(now instant) { s.first, s.last = first(s.first, now), now }

// lasted is how long a symptom must last. It leaves a worker several syncs to cure it.
func (j *Judge) lasted() time.Duration { return 2 * j.ResetGap() }

// checkProgress brings every shard up to now. It reports whether the passing of time
// can still change one.
func (j *Judge) checkProgress(now instant) (pending bool) {
	w, open, reading := &j.worker, 0, 0
	w.holding, w.inBatch = false, false
	j.checkWatch(now)
	wasIdle := w.readsNothing
	w.readsNothing = j.readsNothing(now)
	j.changed = j.changed || wasIdle != w.readsNothing

	for _, s := range j.shards.byID {
		if j.peerHas(s) && s.hold == away {
			s.hasReader()
			s.lag, s.nextArrival = trend{}, 0
			w.lastStandby = now
		}
		finding, since := j.examine(s, now)
		if finding != s.finding {
			s.finding, s.since, j.changed = finding, since, true
		}
		if finding == Behind && now-w.toldLagAt >= time.Minute { // its figures have changed
			w.toldLagAt, j.changed = now, true
		}
		j.planProbe(s, now)
		j.checkLapse(s, now)

		read := j.beingRead(s, now)
		open, reading = open+count(j.isOpen(s, now)), reading+count(read)
		w.holding, w.inBatch = w.holding || read && s.hold == held, w.inBatch || read && s.inBatch
		pending = pending || s.neglected != 0 || s.noReader.known != 0
		if s.listings == 0 && !read && s.finding == Well && now-s.lastCall > max(j.ResetGap(), j.heldFor(s)) {
			j.forgetShard(s)
		}
	}
	if j.shards.open = open; reading > w.mostShards {
		w.mostShards, w.grewAt = reading, now
	}
	j.stopIfAsked(now)
	return pending
}

// heldFor is how long a shard that is not listed must stay known to be found hung.
func (j *Judge) heldFor(s *shard) time.Duration {
	return j.MaxBatchTime * time.Duration(count(s.hold == unleased && s.inBatch && !s.finished))
}

func (j *Judge) examine(s *shard, now instant) (_ Finding, since instant) {
	switch {
	case j.hung(s, now):
		return Hung, s.lastBack
	case !j.isOpen(s, now):
		s.clocks = clocks{finding: s.finding}
		return Well, now
	case j.stuck(s, now):
		return Stuck, s.neglected
	case j.neverFinished(s):
		return NeverFinished, s.unmarked.first
	case j.hasNoReader(s, now):
		return NoReader, s.noReader.first
	case j.worker.readsNothing:
		return ReadsNothing, max(j.worker.lastRead, j.worker.began)
	case j.behind(s, now):
		return Behind, s.lag.markedAt
	default:
		return Well, now
	}
}

func (j *Judge) hung(s *shard, now instant) bool {
	w := &j.worker
	// Without the Go KCL's leases, a batch in hand is the only sign of a reader. That misleads
	// if some reads cannot be traced to their shard, or if a peer may have taken it over.
	kept := now-w.lastStandby > j.MaxBatchTime || now-s.lastSeen < j.ResetGap()
	inHand := j.profile.NoLeases && s.inBatch && kept && now-w.lastUntraced > j.MaxBatchTime
	holds := s.hold == held || s.subscriptions > 0 || s.hold == unleased && inHand
	return holds && !s.finished && now-s.lastBack > j.MaxBatchTime
}

func (j *Judge) stuck(s *shard, now instant) bool {
	switch {
	case !j.skipped(s, now) || j.peerHas(s):
		s.neglected = 0
		return false
	case s.neglected == 0 || s.lastCall > s.neglected:
		s.neglected = now
	}
	// A probe of the lease may show that a peer has it, but of very many shards not
	// all can be probed in time.
	overdue := now - s.neglected - j.ResetGap()
	return overdue > 0 && (!j.ProbeLeases || s.lastProbe-s.neglected > j.ResetGap() || overdue > j.Threshold)
}

// skipped reports whether the worker believes that it owns a shard which it does not read.
func (j *Judge) skipped(s *shard, now instant) bool {
	return j.shards.isWorker(s.believed) && !j.beingRead(s, now) && j.isOpen(s, now)
}

func (j *Judge) neverFinished(s *shard) bool {
	return s.unmarked.last-s.unmarked.first >= j.ResetGap()
}

func (j *Judge) hasNoReader(s *shard, now instant) bool {
	w, signs := &j.worker, &s.noReader
	if signs.first == 0 {
		return false
	}
	readFails := s.cause != nil && s.cause.Call.Service == Kinesis
	if readFails && w.lastRead < signs.first { // then the next shard's failure speaks for this one too
		signs.last = max(signs.last, w.lastFailedRead)
	}
	// The Go KCL takes one shard at each sync, so it may be long in coming back to one.
	round := time.Duration(j.shards.open) * j.profile.ShardSyncInterval
	rampingUp := !readFails && now-w.grewAt < j.lasted()
	switch {
	case now-signs.last > max(j.lasted(), 3*round): // too old to tell
		*signs = span{}
	case signs.known == 0 && signs.last-signs.first >= j.lasted() && !rampingUp:
		signs.known = now
	}
	// The last sign may be the worker's look at the lease, just before it takes it.
	return signs.known != 0 && now-signs.known > j.profile.ShardSyncInterval/2
}

func (j *Judge) readsNothing(now instant) bool {
	w := &j.worker
	return j.profile.NoLeases && j.watch.SawStream && now-max(w.began, max(w.lastRead, w.lastStandby)) > j.MaxBatchTime
}

// trend follows a shard's lag.
type trend struct {
	lag, mark, peak  time.Duration // now; when it last shrank; the most since
	readAt, markedAt instant
}

func (j *Judge) behind(s *shard, now instant) bool {
	t := &s.lag
	if now-t.readAt > j.MaxBatchTime {
		*t = trend{}
	}
	// Once a shard is behind, it takes more than the jitter of a steady lag to clear it.
	shrinks := t.lag < t.mark && s.finding != Behind || t.lag < t.peak-j.MaxLag/3
	if t.lag <= j.MaxLag || t.mark <= j.MaxLag || shrinks {
		t.mark, t.peak, t.markedAt = t.lag, t.lag, t.readAt
	}
	return t.readAt-t.markedAt >= j.lasted()
}

func (j *Judge) checkWatch(now instant) {
	w := &j.watch
	due := now-w.since >= j.ResetGap() && (w.expected || w.OtherStreams != nil || w.OtherLeases != nil)
	w.MissesTable = !w.sawTable && (j.Needs(DynamoDB) || w.OtherLeases != nil)
	unwatched := due && (!w.SawStream && j.Needs(Kinesis) || w.MissesTable && w.OtherLeases != nil)
	j.changed, w.unwatched = j.changed || unwatched != w.unwatched, unwatched
	// A custom checkpointer makes no call to a table either, so that alone is only a warning.
	if due && w.MissesTable && !w.warned {
		if w.warned = true; !unwatched {
			j.notices, j.changed = append(j.notices, Notice{Warning: NoTableCalls}), true
		}
	}
}

// stopIfAsked applies StopWhenStuck.
func (j *Judge) stopIfAsked(now instant) {
	if !j.StopWhenStuck {
		return
	}
	var reason *shard
	for _, s := range j.shards.byID {
		wanted := s.finding == Hung && j.stopWhenHung || s.finding == Stuck && j.restartMayCure(s, now)
		if wanted && (reason == nil || s.id < reason.id) {
			reason = s
		}
	}
	if reason == nil {
		return
	}
	trouble := j.describe(reason)
	j.decide(Verdict{Streak: trouble.Streak, Trouble: trouble})
	for _, s := range j.shards.byID {
		if s.neglected != 0 && s.restartedAs == "" {
			s.restartedAs, s.causedStop = j.shards.worker, true
		}
	}
}

// restartMayCure saves the one restart that a stuck shard gets until the lease table
// works, and until a probe has just shown that no peer has the shard.
func (j *Judge) restartMayCure(s *shard, now instant) bool {
	tableFails := slices.ContainsFunc(j.streaks, func(t *streak) bool {
		return t.Call.Service == DynamoDB && t.Role == Essential && !t.deniedSince.IsZero()
	})
	return s.restartedAs == "" && !tableFails && (!j.ProbeLeases || now-s.lastSeen <= 2*j.tickInterval())
}

// uncured reports whether an earlier worker was stopped for the shard, in vain so far.
func (s *shard) uncured() bool { return s.restartedAs != "" && !s.causedStop }

// leaseProbeInterval is how often the lease of an unread shard is probed again.
const leaseProbeInterval = 30 * time.Second

// planProbe asks for the lease of a shard that the worker does not look at any more.
func (j *Judge) planProbe(s *shard, now instant) {
	was, age := s.toProbe, now-max(s.lastProbe, s.lastSeen)
	switch {
	case !j.ProbeLeases || !j.shards.inSight:
	case s.neglected != 0:
		s.toProbe = now-s.neglected > j.ResetGap() && now-s.lastProbe > leaseProbeInterval
	case j.skipped(s, now): // a peer has it, and may die
		s.toProbe = s.lease.Timeout != "" && age > j.Threshold
	default:
		s.toProbe = s.finding.Unread() && age > j.Threshold
	}
	j.changed = j.changed || s.toProbe != was
}

// Warning is a fault that changes no state.
type Warning uint8

// The warnings.
const (
	SkippedRecords Warning = iota + 1 // a shard was opened at LATEST although it, or its parent, had been read
	LeaseLapses                       // a lease runs out again and again while its shard is read
	NoTableCalls                      // no call to the lease table was seen
)

// lapsesToWarn keeps one pause of the process from counting as a habit.
const lapsesToWarn = 3

func (j *Judge) checkLapse(s *shard, now instant) {
	if s.hold != held || !j.shards.isWorker(s.lease.Owner) {
		return
	}
	if until := j.timeout(s.lease); until != 0 && until != s.lapsedAt && now-until > time.Second {
		if s.lapses, s.lapsedAt = s.lapses+1, until; s.lapses >= lapsesToWarn {
			j.warn(s, LeaseLapses)
		}
	}
}

// warn counts each time, and tells once for each shard.
func (j *Judge) warn(s *shard, warning Warning) {
	j.warnings[warning]++
	if told := &s.warned[slices.Index([]Warning{SkippedRecords, LeaseLapses}, warning)]; !*told {
		*told, j.changed = true, true
		j.notices = append(j.notices, Notice{Warning: warning, Shard: s.id})
	}
}

func count(yes bool) int {
	if yes {
		return 1
	}
	return 0
}
