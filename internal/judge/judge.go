// Package judge holds a guard's two rules under one lock and one timer. It hands each call to both:
//
//	detector.Rule  has AWS locked the worker out?
//	shards.Rule    which shards do not move? It also tells the first whether the worker reads
//
// Its own state is only the worker's verdict, and the evidence that a failure is over. It knows no SDK
// and does no I/O.
package judge

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/goroutines"
	"github.com/kclguard/kclguard/internal/scope"
	"github.com/kclguard/kclguard/internal/shards"
	"github.com/kclguard/kclguard/internal/tenure"
	"github.com/kclguard/kclguard/internal/timing"
)

// Judge is safe for concurrent use. While there are calls it keeps a timer.
type Judge struct {
	// These need no lock.
	*scope.Scope
	Times          timing.Settings
	Clock          clock.Clock
	probes         bool
	noLeases       bool
	onChange       func()
	findGoroutines func([]goroutines.ID) map[goroutines.ID]*goroutines.Stack

	mu       sync.Mutex
	lockout  *detector.Rule
	progress *shards.Rule

	worker   worker
	awaited  Evidence
	changed  bool // the evidence has
	closed   bool
	nextLook time.Time // for the readers' goroutines, at the earliest
	// timesReads is the shards' wish at the last tick, for the tap to read with no lock.
	timesReads atomic.Bool
	timer      clock.Timer
}

// worker is what the judge itself keeps of the present worker.
type worker struct {
	tenure   *tenure.Tenure
	verdict  *Verdict
	lastCall time.Time
	told     standing // as OnChange last had it
}

// standing is what makes a change, beside those of the rules.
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

	return &Judge{
		Scope:          consumer,
		Times:          times,
		Clock:          cfg.Clock,
		probes:         cfg.Probes,
		noLeases:       cfg.Profile.NoLeases,
		onChange:       cfg.OnChange,
		findGoroutines: goroutines.Find,
		worker:         worker{tenure: first},
		lockout:        rule,
		progress: shards.New(shards.Config{
			Times:       times,
			Scope:       consumer,
			Profile:     rule.Profile(),
			ProbeLeases: cfg.Probes,
			NeedsStream: rule.Needs(detector.Kinesis),
			NeedsTable:  rule.Needs(detector.DynamoDB),
		}),
	}, nil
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
	if j.isQuietRead(o) {
		j.progress.ObserveRead(o, now)
		j.lockout.NoteRead(now)
		return
	}

	own, role := j.Owns(o.Call), j.Role(o.Call)
	if !o.Probe {
		j.progress.Sight(o, role != detector.Absorbed, now)
	}
	switch {
	case o.Outcome == detector.Untraced:
		j.progress.CountUntracedRead(now)
		j.lockout.NoteRead(now)
	case o.Event == fact.LeaseProbed:
		j.followShard(o, role, now)
	case !own && o.Call.IsStreamRead():
		// This is another consumer's business, on clients that it shares with this one.
	case !own || o.Probe:
		j.checkAccess(o, j.describeWorker(), now)
	default:
		j.timeSyncs(o, now)
		j.followShard(o, role, now)
		w := j.describeWorker()
		j.progress.DescribeCall(&w, o, role)
		j.checkAccess(o, w, now)
	}
}

// isQuietRead reports whether the call is a poll that has succeeded while no call fails. Those are nearly
// all of a consumer's calls, and the lock-out rule needs only their time.
func (j *Judge) isQuietRead(o *fact.Observation) bool {
	isRead := o.Call.Operation == api.GetRecords && o.Outcome.Allowed() && !o.Probe
	isQuiet := !j.lockout.HasStreaks() && !j.awaited.isAwaited() && j.worker.verdict == nil
	return isRead && isQuiet && o.Call.Name == j.Stream()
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
	case j.noLeases:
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

func (j *Judge) followShard(o *fact.Observation, role detector.Role, now time.Time) {
	released := j.progress.Observe(o, role, now)
	if released {
		j.lockout.ForgetExpiredIterator()
	}
}

func (j *Judge) describeWorker() detector.Worker {
	w := j.progress.Worker()
	w.Supervised = j.worker.tenure.IsSupervised()
	w.Recovering = j.awaited.isAwaited()
	return w
}

// checkAccess hands a call's outcome to the lock-out rule.
func (j *Judge) checkAccess(o *fact.Observation, w detector.Worker, now time.Time) {
	if o.Outcome == fact.NoOutcome {
		return
	}
	j.weigh(&o.Observation, now)
	j.lockOut(j.lockout.Observe(&o.Observation, w, now))
	if j.worker.verdict != nil && j.atWork() && j.lockout.WorksAgain(&o.Observation, w, now) {
		j.worker.verdict = nil
	}
}

// unlockAndTell releases the lock, and then tells of what has changed under it.
func (j *Judge) unlockAndTell() {
	inLockouts, inProgress := j.lockout.TakeChange(), j.progress.TakeChange()
	latest := standing{underWay: j.progress.UnderWay(), verdict: j.worker.verdict != nil}
	changed := inLockouts || inProgress || j.changed || latest != j.worker.told
	j.worker.told = latest
	j.changed = false
	j.stopIdleTimer()
	j.mu.Unlock()

	if changed {
		j.onChange()
	}
}

// WantsReadsTimed is [shards.Rule.WantsReadsTimed]. To read the clock twice more is a good part of what a call costs.
func (j *Judge) WantsReadsTimed() bool { return j.timesReads.Load() }
