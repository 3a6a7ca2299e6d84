package judge

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Verdict says that the worker must be stopped.
type Verdict struct {
	Streak  Streak
	Stalled bool
	// Trouble is zero unless the reason is a stuck or a hung shard.
	Trouble Trouble
}

// Trouble is a finding about a shard, or about the consumer if Shard is empty. Its
// Streak has the last failed call about the shard, if there is one.
type Trouble struct {
	Streak
	Finding Finding
	Owner   string        // on the lease
	Lag     time.Duration // if it is Behind
	// Awaited is set if a child of the shard waits for it.
	Awaited bool
	// Restarted is set if a restart has not cured it, and SameName if the new worker has
	// the old one's name.
	Restarted, SameName bool
	ExpiresAt           time.Time
}

// Snapshot is the judge's knowledge at one moment.
type Snapshot struct {
	Streaks  []Streak  // oldest first
	Troubles []Trouble // by shard
	Verdict  *Verdict  // final for the present worker, once it is set
	Awaited  Evidence
	Sightings
	// These are about the present worker. It is Working if it has read, or is a standby.
	CallsStream, HasRead, Working bool
	// Uncured is set while a shard that caused an earlier restart has not been read again.
	Uncured bool
	// ExpiresAt is when the oldest unread record leaves the stream, if that is known.
	ExpiresAt time.Time
}

// Snapshot returns what is wrong, and the verdict.
func (j *Judge) Snapshot() Snapshot {
	j.mu.Lock()
	defer j.mu.Unlock()
	w := &j.worker
	snap := Snapshot{Verdict: w.verdict, Awaited: j.awaited, Sightings: j.watch.Sightings, CallsStream: w.callsStream, HasRead: w.lastRead != 0, Working: w.working()}
	for _, s := range j.streaks {
		if s.shown {
			s.Own = s.worker == j.number
			snap.Streaks = append(snap.Streaks, s.Streak)
		}
	}
	for _, s := range j.shards.byID {
		if s.finding != Well {
			snap.Troubles = append(snap.Troubles, j.describe(s))
		}
		if !s.finished {
			snap.Uncured, snap.ExpiresAt = snap.Uncured || s.uncured(), earliest(snap.ExpiresAt, j.expiry(s))
		}
	}
	if w.readsNothing && snap.Troubles == nil { // no shard is known
		snap.Troubles = append(snap.Troubles, j.describe(&shard{presence: presence{clocks: clocks{finding: ReadsNothing, since: max(w.lastRead, w.began)}}}))
	}
	if j.watch.unwatched {
		snap.Troubles = append(snap.Troubles, j.describe(&shard{presence: presence{clocks: clocks{finding: Unwatched, since: j.watch.since}}}))
	}
	slices.SortStableFunc(snap.Streaks, func(a, b Streak) int { return a.Since.Compare(b.Since) })
	slices.SortFunc(snap.Troubles, func(a, b Trouble) int { return cmp.Compare(a.Shard, b.Shard) })
	return snap
}

func (j *Judge) describe(s *shard) Trouble {
	t := Trouble{
		Streak:  Streak{Call: Call{Service: Kinesis, Operation: getRecords, Name: j.Stream}},
		Finding: s.finding, Owner: s.lease.Owner, Lag: s.lag.lag, Awaited: s.awaited(), ExpiresAt: j.expiry(s),
		Restarted: s.uncured(),
	}
	t.SameName = t.Restarted && j.shards.isWorker(s.restartedAs)
	if s.cause != nil && s.finding.Unread() {
		t.Streak = *s.cause
	} else if j.worker.fanOut {
		t.Call.Operation = subscribeToShard
	}
	t.Role, t.Since, t.Last, t.Shard = Essential, j.time(s.since), j.time(s.since), s.id
	return t
}

func (j *Judge) expiry(s *shard) time.Time {
	if s.nextArrival == 0 {
		return time.Time{}
	}
	return j.time(s.nextArrival + j.Retention).UTC().Truncate(time.Second)
}

// Notice is a warning, or else the end of a streak that was shown.
type Notice struct {
	Warning Warning
	Shard   string

	Ended     Streak
	Succeeded bool // the call has, and is not merely no longer made
}

// TakeNotices returns what has happened since it was last called.
func (j *Judge) TakeNotices() (notices []Notice) {
	j.mu.Lock()
	defer j.mu.Unlock()
	notices, j.notices = j.notices, nil
	return notices
}

// Warnings counts the warnings so far.
func (j *Judge) Warnings() map[Warning]uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return maps.Clone(j.warnings)
}
