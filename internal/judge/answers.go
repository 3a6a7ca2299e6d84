package judge

// What the reporter and the prober ask. Each method takes the lock, and asks a rule.

import (
	"slices"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/shards"
)

// Verdict says that the worker must be stopped.
type Verdict struct {
	detector.Verdict
	// Trouble is zero for a lock-out.
	Trouble Trouble
}

// VerdictOf returns the verdict of a lock-out by a denial.
func VerdictOf(denial detector.Streak) Verdict {
	return Verdict{Verdict: detector.Verdict{Streak: denial}}
}

// Trouble is a streak, or a finding of the progress rule. The Streak of a finding has its shard
// and its start, and the last failed call about the shard, if there is one.
type Trouble struct {
	detector.Streak
	shards.Details
	// CauseIsOver is set if that call no longer fails, so that its remedy would mend nothing.
	CauseIsOver bool
}

func (j *Judge) troubleOf(report shards.Report) Trouble {
	streak := detector.Streak{
		Call:  detector.Call{Service: detector.Kinesis, Operation: api.GetRecords, Name: j.Stream()},
		Role:  detector.Essential,
		Shard: report.Shard,
		Since: report.Since,
		Last:  report.Since,
	}
	if cause := report.Cause; cause != nil {
		streak.Call = cause.Call
		streak.Class = cause.Class
		streak.Err = cause.Err
	} else if j.progress.Reads().FanOut {
		streak.Call.Operation = api.SubscribeToShard
	}
	over := report.Cause != nil && !j.lockout.StillFails(streak.Call, j.Clock.Now())
	return Trouble{Streak: streak, Details: report.Details, CauseIsOver: over}
}

// Snapshot is the judge's knowledge at one moment.
type Snapshot struct {
	Streaks  []detector.Streak // oldest first
	Troubles []Trouble         // by shard
	Verdict  *Verdict          // final for a worker that the guard runs
	Awaited  Evidence
	shards.Sightings
	// These are about the present worker. It is UnderWay if it has read, or is a standby.
	CallsStream, UnderWay bool
	LastRead              time.Time
	Subscriptions         int
	// Uncured is set while a shard that caused an earlier restart has not been read again.
	Uncured bool
	// ExpiresAt is when the oldest unread record leaves the stream, if that is known.
	ExpiresAt time.Time
	// Retention is what that goes by.
	Retention time.Duration
}

// Snapshot returns what is wrong, and the verdict.
func (j *Judge) Snapshot() Snapshot {
	j.mu.Lock()
	defer j.mu.Unlock()
	now := j.Clock.Now()
	snap := Snapshot{
		Streaks:       j.lockout.Streaks(),
		Verdict:       j.worker.verdict,
		Awaited:       j.awaited,
		Sightings:     j.progress.Sightings(),
		CallsStream:   j.progress.Reads().CallsStream,
		LastRead:      j.progress.Reads().Last,
		Subscriptions: j.progress.Reads().Subscriptions,
		UnderWay:      j.progress.UnderWay(),
		Uncured:       j.progress.AnyUncured(),
		ExpiresAt:     j.progress.FirstExpiry(now),
		Retention:     j.progress.Retention(),
	}
	for _, report := range j.progress.Reports(now) {
		snap.Troubles = append(snap.Troubles, j.troubleOf(report))
	}
	return snap
}

// Notices is what has happened, and is not in a snapshot.
type Notices struct {
	Endings  []detector.Ending
	Warnings []shards.Notice
}

// TakeNotices returns what has happened since it was last called.
func (j *Judge) TakeNotices() Notices {
	j.mu.Lock()
	defer j.mu.Unlock()
	return Notices{Endings: j.lockout.TakeEndings(), Warnings: j.progress.TakeNotices()}
}

// Warnings counts the warnings so far.
func (j *Judge) Warnings() map[shards.Warning]uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.progress.Warnings()
}

// Progress returns how far the consumer is getting.
func (j *Judge) Progress() health.Progress {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.progress.Progress(j.atWork(), j.Clock.Now())
}

// Rows returns the unfinished shards, by ID.
func (j *Judge) Rows() []shards.Row {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.progress.Rows(j.atWork(), j.Clock.Now())
}

// Marks returns where the shards are that a worker has opened, by ID.
func (j *Judge) Marks() []shards.Mark {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.progress.Marks(j.atWork(), j.Clock.Now())
}

// Questions is what probes should find out.
type Questions struct {
	// Denied holds the calls that are denied. If one is needed, the worker may no
	// longer get to its other calls, so those are in question too.
	Denied []detector.Question
	// Leases names the shards whose lease is to be read with GetLease, the one that has
	// waited longest first.
	Leases   []string
	GetLease detector.Call
	// Retention is set until [Judge.NoteRetention] is called, once it matters.
	Retention bool
}

// Questions returns what is in question now.
func (j *Judge) Questions() Questions {
	j.mu.Lock()
	defer j.mu.Unlock()
	q := Questions{
		Denied:   j.awaited.addQuestion(j.lockout.Questions()),
		GetLease: detector.Call{Service: detector.DynamoDB, Operation: api.GetItem, Name: j.LeaseTable()},
	}
	if j.atWork() {
		q.Leases = j.progress.LeasesToProbe()
	}
	outage := slices.ContainsFunc(q.Denied, func(denied detector.Question) bool { return denied.Needed })
	q.Retention = j.progress.WantsRetention(outage)
	return q
}

// NoteRetention takes AWS's answer, which is zero if it has given none.
func (j *Judge) NoteRetention(answer time.Duration) {
	j.mu.Lock()
	defer j.unlockAndTell()
	j.progress.NoteRetention(answer)
}

// Retention returns how long the stream is taken to keep records, or zero if that is not known.
func (j *Judge) Retention() time.Duration {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.progress.Retention()
}

// NextRecord is [shards.Rule.NextRecord].
func (j *Judge) NextRecord(id string) fact.Position {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.progress.NextRecord(id)
}
