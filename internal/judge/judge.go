// Package judge is a guard's one record of what AWS has denied and allowed, and of what each
// shard is doing. It knows no SDK and does no I/O.
//
// The judge itself is a lock, a timer, and the few lines that hand each observation on. The
// subjects are its subpackages. Each has its own state, which only it writes:
//
//	lockout    has AWS locked the worker out?
//	positions  where is each shard?
//	leases     is this process the one that should move it?
//	progress   which shards do not move? It asks the two before it
//
// Package timing has their durations.
package judge

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/scope"
	"github.com/kclguard/kclguard/internal/shards"
	"github.com/kclguard/kclguard/internal/shards/leases"
	"github.com/kclguard/kclguard/internal/shards/positions"
	"github.com/kclguard/kclguard/internal/tenure"
	"github.com/kclguard/kclguard/internal/timing"
)

// Judge is safe for concurrent use. While there are calls it keeps a timer.
type Judge struct {
	// These need no lock.
	*scope.Scope
	Times    timing.Settings
	Clock    clock.Clock
	probes   bool
	onChange func()

	mu       sync.Mutex
	lockout  *detector.Rule
	stream   *positions.Stream
	leases   *leases.Book
	progress *shards.Rule

	worker  worker
	awaited Evidence
	changed bool // the evidence has
	closed  bool
	// wantsCallers is the census's Overdue, for the tap to read with no lock.
	wantsCallers atomic.Bool
	timer        clock.Timer
}

// worker is what the judge itself keeps of the present worker.
type worker struct {
	tenure      *tenure.Tenure
	verdict     *Verdict
	lastCall    time.Time
	lastInBatch time.Time     // the last tick whose census had AtWork set
	census      shards.Census // at the last tick
	told        standing      // as OnChange last had it
}

// standing is what makes a change, beside those of the subjects.
type standing struct{ underWay, verdict bool }

// New returns a judge of the worker that has the tenure, or an error that names the field that
// makes no sense.
func New(cfg Config, first *tenure.Tenure) (*Judge, error) {
	times, timesErr := cfg.times()
	cfg.Scope.Loop = cfg.Profile.NoLeases
	consumer := scope.New(cfg.Scope)
	rule, ruleErr := detector.NewRule(detector.RuleConfig{Profile: cfg.Profile, Threshold: cfg.Threshold, ResetGap: times.ResetGap, Owns: consumer.Owns})
	if err := errors.Join(ruleErr, timesErr); err != nil {
		return nil, err
	}

	j := &Judge{Scope: consumer, Times: times, Clock: cfg.Clock, probes: cfg.Probes, onChange: cfg.OnChange, lockout: rule, worker: worker{tenure: first}}
	j.stream = positions.New(times)
	j.leases = leases.New(leases.Config{Times: times, Scope: consumer, NoLeases: cfg.Profile.NoLeases}, j.stream)
	j.progress = shards.New(shards.Config{
		Times:       times,
		Scope:       consumer,
		ProbeLeases: cfg.Probes,
		NeedsStream: rule.Needs(detector.Kinesis),
		NeedsTable:  rule.Needs(detector.DynamoDB),
	}, j.stream, j.leases)
	return j, nil
}

// Role returns what a lasting denial of call means for the consumer.
func (j *Judge) Role(call detector.Call) detector.Role { return j.lockout.Role(call) }

// Observe records a call. It keeps no hold of o.
func (j *Judge) Observe(o *fact.Observation) {
	j.mu.Lock()
	defer j.unlockAndTell()
	if !j.counts(o) {
		j.followStopping(o)
		return
	}
	now := j.Clock.Now()
	j.wake(now)

	own, role := j.Owns(o.Call), j.Role(o.Call)
	if !o.Probe {
		j.progress.Sight(o, role != detector.Absorbed, now)
	}
	switch {
	case o.Outcome == detector.Untraced:
		j.stream.CountUntracedRead(now)
		j.lockout.Observe(&o.Observation, detector.Worker{}, now)
	case o.Event == fact.LeaseProbed:
		j.followShard(o, role, now)
	case !own && o.Call.IsStreamRead():
		// This is another consumer's business, on clients that it shares with this one.
	case !own || o.Probe:
		j.checkAccess(nil, o, role, now)
	default:
		j.timeSyncs(o, now)
		s := j.followShard(o, role, now)
		j.checkAccess(s, o, role, now)
	}
}

// counts reports whether a call is of the present worker, or a probe that is still wanted.
func (j *Judge) counts(o *fact.Observation) bool {
	if o.Probe {
		return !j.frozen()
	}
	return o.Worker == j.worker.tenure && j.atWork()
}

func (j *Judge) timeSyncs(o *fact.Observation, now time.Time) {
	switch {
	case j.leases.TakesNoLeases():
	case o.Outcome.Troubled():
		j.Times.Syncs.Interrupt()
	case o.Event == fact.ListEnded || o.Event == fact.FilteredListEnded:
		j.Times.Syncs.Note(now)
	}
}

// followStopping is for a call that does not count. If it is of a worker that has yet to stop, it still
// shows whether that worker's batches move, and where it leaves off.
func (j *Judge) followStopping(o *fact.Observation) {
	ofWorker := !o.Probe && o.Worker == j.worker.tenure
	if ofWorker && j.Owns(o.Call) && o.Outcome != detector.Untraced {
		j.followShard(o, j.Role(o.Call), j.Clock.Now())
	}
}

// followShard hands a call to the leases, the positions and the progress rule. It returns the
// shard that the call was about, or nil.
func (j *Judge) followShard(o *fact.Observation, role detector.Role, now time.Time) *positions.Shard {
	s := j.stream.Track(o.Shard)
	change := j.leases.Observe(s, o, role == detector.Essential, now)
	news := j.stream.Observe(s, o, now)
	if s != nil {
		j.progress.Observe(s, o, change, news, now)
		j.passOn(s, change, now)
	}

	if o.Event == fact.ListEnded || o.Event == fact.FilteredListEnded {
		for _, gone := range j.stream.EndListing(o.Event == fact.FilteredListEnded, now) {
			if !j.leases.Reads(gone, now) && !j.leases.MayBeInBatch(gone) {
				j.forget(gone)
			}
		}
	}
	return s
}

// passOn tells the other subjects what a call to the lease table has meant.
func (j *Judge) passOn(s *positions.Shard, change leases.Change, now time.Time) {
	j.stream.Checkpoint(s, change.Checkpoint, now)
	if change.Saved {
		wentBack := s.Save(change.Checkpoint)
		if wentBack {
			j.progress.NoteCheckpointWentBack(s)
		}
	}
	if change.Finished {
		s.NoteFinished()
	}
	if change.Returned {
		s.FinishBatch(now)
	}
	if change.Released {
		s.Leave()
		j.lockout.ForgetExpiredIterator()
	}
}

// checkAccess hands a call's outcome to the lock-out rule. S may be nil.
func (j *Judge) checkAccess(s *positions.Shard, o *fact.Observation, role detector.Role, now time.Time) {
	if o.Outcome == fact.NoOutcome {
		return
	}
	w := j.describeWorker()
	w.Routine = j.leases.IsRoutine(s, o, role == detector.Discovery)
	w.HandsOver = j.leases.IsHandOver(s, o)
	if s != nil {
		w.OtherSubscriptions = j.stream.Reads().Subscriptions - s.Subscriptions()
		w.SkippedNothing = s.AtFixedPlace() && o.Batch.HasLag && o.Batch.Lag == 0
	}
	j.weigh(&o.Observation, now)
	j.lockOut(j.lockout.Observe(&o.Observation, w, now))
	if j.worker.verdict != nil && j.atWork() && j.lockout.WorksAgain(&o.Observation, w, now) {
		j.worker.verdict = nil
	}
}

// describeWorker is all that the lock-out rule learns of shards and leases.
func (j *Judge) describeWorker() detector.Worker {
	return detector.Worker{
		HoldsShard:    j.worker.census.HoldsShard || j.stream.Reads().Subscriptions > 0,
		Supervised:    j.worker.tenure.IsSupervised(),
		StandsBy:      j.leases.IsDeclaredStandby(),
		Recovering:    j.awaited.isAwaited(),
		BatchesUnseen: j.leases.TakesNoLeases() || j.leases.AreOutOfSight(),
		InBatch:       j.worker.census.InBatch,
		LastInBatch:   j.worker.lastInBatch,
	}
}

func (j *Judge) forget(s *positions.Shard) {
	j.progress.Forget(s)
	j.leases.Forget(s)
	j.stream.Forget(s)
}

// unlockAndTell releases the lock, and then tells of what has changed under it.
func (j *Judge) unlockAndTell() {
	inLockouts, inProgress := j.lockout.TakeChange(), j.progress.TakeChange()
	latest := standing{underWay: j.underWay(), verdict: j.worker.verdict != nil}
	changed := inLockouts || inProgress || j.changed || latest != j.worker.told
	j.worker.told = latest
	j.changed = false
	j.stopIdleTimer()
	j.mu.Unlock()

	if changed {
		j.onChange()
	}
}

// WantsCallers reports whether observations should name their goroutines, which takes time.
func (j *Judge) WantsCallers() bool { return j.wantsCallers.Load() }
