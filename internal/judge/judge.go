// Package judge is a guard's one record of what AWS has denied and allowed, and of
// what each shard is doing. Only observations and the passing of time write to it. It
// knows no SDK and does no I/O.
//
// It answers two questions. Has AWS locked the consumer out? That is lockout.go, in the
// order of docs/rule.md. Is every shard moving? That is progress.go, in the order of
// docs/progress.md.
package judge

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/kclguard/kclguard/clock"
)

// Judge is safe for concurrent use. While there are calls it keeps a timer.
type Judge struct {
	rules

	mu sync.Mutex
	// These outlive a worker.
	streaks  []*streak // in the order in which they opened
	shards   shards
	watch    watch
	awaited  Evidence
	standby  bool
	warnings map[Warning]uint64

	lastRead, lastCheckpoint instant

	number int // of the present worker
	worker worker

	now     instant
	working bool // at the last change
	closed  bool
	timer   clock.Timer
	changed bool
	notices []Notice
}

// New returns a judge, or an error that names the field that makes no sense.
func New[R ~string](cfg Config, profile Profile[R]) (*Judge, error) {
	r, err := resolve(cfg, profile)
	if err != nil {
		return nil, err
	}
	return &Judge{rules: r, shards: shards{byID: map[string]*shard{}}, warnings: map[Warning]uint64{}}, nil
}

// Observe records a call. It keeps no hold of o.
func (j *Judge) Observe(o *Observation) {
	j.mu.Lock()
	defer j.unlock()
	if j.frozen() || !o.Probe && (j.worker.over || o.Worker != j.number) {
		return
	}
	now := j.readClock()
	j.wake()
	own := j.Owns(o.Call) || o.Event == LeaseProbed
	if !o.Probe {
		j.watch.note(o, own)
	}
	var about *shard
	switch {
	case o.Outcome == Untraced:
		j.noteRead()
		j.worker.lastUntraced = j.now
		return
	case own && (!o.Probe || o.Event == LeaseProbed):
		about = j.noteActivity(o)
	case !own && o.Call.IsStreamRead() && j.IgnoreOtherStreams:
		return // another consumer's business, on clients that it shares with this one
	}
	if o.Outcome == NoOutcome || o.Event == LeaseProbed {
		return
	}
	j.extendToNow(now)
	if own && !o.Probe && j.isSignOfLife(o, about) {
		j.worker.lastSignOfLife = now
	}
	j.expire(now)
	j.weigh(o, now)
	switch o.Outcome {
	case Denied:
		j.onDenied(o, now)
	case Errored, Unanswered:
		j.onError(o, now)
	default:
		j.onSuccess(o)
	}
}

// Begin turns to a new worker, and returns its number. After a restart, the shards and
// the denials that probes can follow stay known. Otherwise nothing does.
func (j *Judge) Begin(restart bool) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.streaks = slices.DeleteFunc(j.streaks, func(*streak) bool { return !restart || !j.ProbeCalls })
	if j.notices = nil; restart {
		j.shards.handOver()
	} else {
		j.shards, j.watch = shards{byID: map[string]*shard{}}, watch{expected: true, since: j.instant(j.Clock.Now())}
	}
	j.number, j.worker, j.working = j.number+1, worker{}, false
	j.readClock()
	j.wake()
	return j.number
}

// End notes that the present worker's calls no longer count. It is idempotent.
func (j *Judge) End() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.end()
	if j.ProbeCalls {
		j.streaks = slices.DeleteFunc(j.streaks, func(s *streak) bool { return !s.Class.Terminal() || !s.shown })
		for _, s := range j.streaks {
			s.deniedSince, s.refused, s.Silent = time.Time{}, false, false
		}
	}
	j.stopIdleTimer()
}

func (j *Judge) end() {
	if !j.worker.over {
		now := j.readClock()
		j.extendToNow(now)
		j.stopShards(j.instant(now))
		j.worker.over = true
	}
}

// Close ends the timer, and freezes the snapshot. It is idempotent.
func (j *Judge) Close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.end()
	j.closed = true
	j.stopIdleTimer()
}

// SetStandby says whether the consumer means to read nothing.
func (j *Judge) SetStandby(standby bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.standby = standby
	j.readClock()
	j.worker.lastStandby = j.now
	j.wake()
}

func (j *Judge) frozen() bool { return j.closed || j.worker.over && !j.ProbeCalls }

func (j *Judge) stopIdleTimer() {
	if j.timer != nil && j.frozen() {
		j.timer.Stop()
		j.timer = nil
	}
}

// unlock releases the lock, and then tells of what has changed under it.
func (j *Judge) unlock() {
	changed := j.changed || j.working != j.worker.working()
	j.changed, j.working = false, j.worker.working()
	j.stopIdleTimer()
	j.mu.Unlock()
	if changed {
		j.OnChange()
	}
}

// wake notes a call, and sets the ticks going.
func (j *Judge) wake() {
	j.worker.lastCall, j.worker.began, j.watch.since = j.now, cmp.Or(j.worker.began, j.now), cmp.Or(j.watch.since, j.now)
	if j.timer == nil && !j.closed {
		j.timer = j.Clock.AfterFunc(j.tickInterval(), j.tick)
	}
}

func (j *Judge) tickInterval() time.Duration { return min(time.Second, j.Threshold/4) }

// tick applies what the mere passing of time decides.
func (j *Judge) tick() {
	j.mu.Lock()
	defer j.unlock()
	if j.timer = nil; j.frozen() {
		return
	}
	now := j.readClock()
	j.extendToNow(now)
	j.expire(now)
	pending := len(j.streaks) > 0
	if !j.worker.over {
		j.checkStall(now)
		pending = j.checkProgress(j.instant(now)) || pending || j.instant(now)-j.worker.lastCall <= j.MaxBatchTime+j.ResetGap()
	}
	if pending {
		j.timer = j.Clock.AfterFunc(j.nextTick(now), j.tick)
	}
}

// nextTick is early where a reset gap runs out, so that the lock-out rule is exact.
func (j *Judge) nextTick(now time.Time) time.Duration {
	wait := j.tickInterval()
	for _, s := range j.streaks {
		for _, from := range []time.Time{s.Last, j.worker.lastSignOfLife} {
			if left := from.Add(j.ResetGap() + time.Nanosecond).Sub(now); left > 0 {
				wait = min(wait, left)
			}
		}
	}
	return wait
}

func (j *Judge) decide(verdict Verdict) {
	if !j.worker.over {
		j.worker.verdict, j.changed = &verdict, true
		j.end()
	}
}
