package judge

// A worker is at work from Begin until it has its verdict or its tenure ends. After that, nothing
// is held against it. Only its shards are followed while it stops, and probes go on. A worker
// that the guard only watches is stopped by nothing, so it stays at work, and its verdict can be lifted.

import (
	"slices"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/shards"
	"github.com/kclguard/kclguard/internal/tenure"
	"github.com/kclguard/kclguard/internal/timing"
)

func (j *Judge) atWork() bool {
	stopped := j.worker.verdict != nil && !j.worker.tenure.OnlyWatched()
	return !j.closed && !stopped && !j.worker.tenure.Ended()
}

// frozen reports whether nothing can change the snapshot.
func (j *Judge) frozen() bool { return j.closed || !j.atWork() && !j.probes }

// underWay reports whether the worker has read, or has shown itself to be a standby.
func (j *Judge) underWay() bool {
	return !j.stream.Reads().Last.IsZero() || !j.leases.LastStandby(j.worker.lastCall).IsZero()
}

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
	j.stream.BeginWorker(next.IsRestart(), wasStopped)
	if !j.leases.TakesNoLeases() { // a KCL sleeps until its first sync, and a loop may wait for anything
		j.stream.NoteStart(now)
		j.Times.Syncs.Begin(now)
	}
	j.leases.BeginWorker(next.IsRestart())
	j.progress.BeginWorker(next.IsRestart())
	j.wake(now)
	j.worker.census = j.progress.Tick(false, now) // what a restart has not cured is never shown as well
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

// LastMove returns when the worker last came back for more records, or tried to save a new checkpoint.
func (j *Judge) LastMove() (last time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for s := range j.stream.All() {
		last = timing.Later(last, s.LastBack())
	}
	return last
}

// HasMovingBatch reports whether the worker has a batch in hand that is not yet overdue.
func (j *Judge) HasMovingBatch() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	now := j.Clock.Now()
	for s := range j.stream.All() {
		if j.leases.HasBatchInHand(s) && now.Sub(s.LastBack()) <= j.Times.Hang() {
			return true
		}
	}
	return false
}

// IsForNewWork reports whether a worker needs the call only to get more records, and not to finish
// those that it has. Shard is empty unless the call is about one.
func (j *Judge) IsForNewWork(call detector.Call, shard string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	s := j.stream.Find(shard)
	switch call.Operation {
	case api.GetShardIterator, api.GetRecords:
		return j.Owns(call)
	case api.SubscribeToShard:
		// After a long batch, a KCL may renew its subscription before it notices the stop. If it
		// cannot, its processor never gets to flush.
		return j.Owns(call) && !j.leases.HasKCLReader(s)
	case api.GetItem:
		return shard != "" && j.leases.IsLookAtAnother(call.Name, s)
	default:
		return false
	}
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
	j.leases.DeclareStandby(standby, now)
	j.wake(now)
}

// Carry returns where a worker that is about to open a shard at LATEST must begin instead, in the order
// in which to try. It returns none if the call is to be left alone, as it always is by a guard that only watches.
func (j *Judge) Carry(call detector.Call, id string) []fact.Position {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.Owns(call) || id == "" || j.worker.tenure.OnlyWatched() {
		return nil
	}
	s := j.stream.Track(id)
	if !j.leases.MayCarry(s, j.worker.tenure.IsRestart()) {
		return nil
	}
	return j.stream.LeftOff(s, j.leases.Peers, j.Clock.Now())
}

// Exposed returns the shards of which a new process would skip records, and the time
// from which it must read to skip none.
func (j *Judge) Exposed() (ids []string, from time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	now := j.Clock.Now()
	for s := range j.stream.All() {
		if s.AskedForLatest() && j.leases.MayLackCheckpoint(s) {
			ids = append(ids, s.ID())
			from = timing.Earlier(from, j.stream.LeftOffAt(s, j.leases.Peers, now))
		}
	}
	slices.Sort(ids)
	return ids, from
}
