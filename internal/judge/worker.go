package judge

// A worker is at work from Begin until it has its verdict or its tenure ends. After that, nothing
// is held against it. Only its shards are followed while it stops, and probes go on. A worker
// that the guard only watches is stopped by nothing, so it stays at work, and its verdict can be lifted.

import (
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/shards"
	"github.com/kclguard/kclguard/internal/tenure"
)

func (j *Judge) atWork() bool {
	stopped := j.worker.verdict != nil && !j.worker.tenure.OnlyWatched()
	return !j.closed && !stopped && !j.worker.tenure.Ended()
}

// frozen reports whether nothing can change the snapshot.
func (j *Judge) frozen() bool { return j.closed || !j.atWork() && !j.probes }

// Begin turns to a new worker. After a restart, the shards and the denials that probes can
// follow stay known. Otherwise nothing does.
func (j *Judge) Begin(next *tenure.Tenure) {
	j.mu.Lock()
	defer j.mu.Unlock()
	now := j.Clock.Now()
	wasStopped := j.worker.verdict != nil
	j.worker = worker{tenure: next}
	j.LearnAnew(next.IsRestart())
	j.lockout.BeginWorker(next.IsRestart() && j.probes)
	if !j.noLeases {
		j.Times.Syncs.Begin(now)
	}
	j.progress.BeginWorker(next.IsRestart(), wasStopped, now)
	j.wake(now)
}

// lockOut does nothing for a nil failure.
func (j *Judge) lockOut(failure *detector.Verdict) {
	if failure == nil {
		return
	}
	verdict := Verdict{Verdict: *failure}
	if !failure.Streak.Class.Terminal() { // so nothing has locked it out
		verdict.Trouble.Finding = shards.FellSilent
	}
	j.decide(verdict)
}

func (j *Judge) decide(verdict Verdict) {
	if j.atWork() && j.worker.verdict == nil {
		j.worker.verdict = &verdict
	}
}

// End is called once the worker's tenure has ended. It is idempotent.
func (j *Judge) End() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.probes { // without them the streaks stay as they are, to be shown with the failure
		j.lockout.EndWorker()
	}
	j.stopIdleTimer()
}

// Close ends the timer and the verdicts. It is idempotent.
func (j *Judge) Close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.closed = true
	j.stopIdleTimer()
}

// SetStandby says whether the consumer means to read nothing.
func (j *Judge) SetStandby(standby bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	now := j.Clock.Now()
	j.progress.SetStandby(standby, now)
	j.wake(now)
}

// LastMove is [shards.Rule.LastMove].
func (j *Judge) LastMove() time.Time {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.progress.LastMove()
}

// HasMovingBatch is [shards.Rule.HasMovingBatch].
func (j *Judge) HasMovingBatch() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.progress.HasMovingBatch(j.Clock.Now())
}

// IsForNewWork is [shards.Rule.IsForNewWork].
func (j *Judge) IsForNewWork(call detector.Call, shard string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.progress.IsForNewWork(call, shard)
}

// Carry is [shards.Rule.Carry]. A guard that only watches leaves every call alone.
func (j *Judge) Carry(call detector.Call, id string) []fact.Position {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.Owns(call) || id == "" || j.worker.tenure.OnlyWatched() {
		return nil
	}
	return j.progress.Carry(id, j.worker.tenure.IsRestart(), j.Clock.Now())
}

// Exposed is [shards.Rule.Exposed].
func (j *Judge) Exposed() (ids []string, from time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.progress.Exposed(j.Clock.Now())
}
