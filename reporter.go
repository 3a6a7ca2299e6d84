package kclguard

import (
	"cmp"
	"context"
	"log/slog"
	"runtime/pprof"
	"sync"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/credsfile"
	"github.com/kclguard/kclguard/internal/judge"
	"github.com/kclguard/kclguard/internal/probe"
	"github.com/kclguard/kclguard/internal/recovered"
	"github.com/kclguard/kclguard/internal/redact"
	"github.com/kclguard/kclguard/internal/tenure"
)

// reporter is the only owner of the problems and the failure. It diagnoses what the
// judge has found, logs it, publishes it, and calls OnFailure. The application's
// logger and callbacks never run under its lock.
type reporter struct {
	cfg         *Config
	judge       *judge.Judge
	prober      *probe.Prober
	credentials *credsfile.Finder
	subscribers *subscribers
	lifetime    context.Context // OnFailure's
	end         context.CancelFunc

	mu sync.Mutex
	condition
	outage
	worker      followed
	gotUnderWay bool      // some worker has read, or has stood by
	stoppedAt   time.Time // a worker, most recently
	stoppedFor  health.Symptom
	logs        []logRecord            // for change to write
	floods      map[string]flood       // by message
	notify      func() <-chan struct{} // for change to call, once the log is written
}

// followed is what the reporter keeps of the present worker.
type followed struct {
	tenure    *tenure.Tenure
	failed    chan struct{} // closed at its failure
	alarm     *alarm        // set at its failure
	started   bool
	recovered bool // it has run with no failure standing
}

// following reports whether news of the present worker still counts.
func (r *reporter) following() bool { return r.worker.alarm == nil && !r.worker.tenure.Ended() }

// alarm is a worker's failure, and the means to tell OnFailure of it.
type alarm struct {
	failure *Failure
	// notify starts OnFailure the first time that it is called, and returns a channel
	// that is closed once OnFailure has returned.
	notify func() <-chan struct{}
}

func newReporter(p parts) *reporter {
	r := &reporter{cfg: p.cfg, judge: p.judge, prober: p.prober, credentials: p.credentials, condition: condition{stream: p.judge.Stream()}}
	r.subscribers = &subscribers{last: r.describe(mostProblems), log: r.cfg.Logger}
	r.lifetime, r.end = context.WithCancel(context.Background())
	return r
}

// change runs f under the lock, and then publishes the status and writes the log.
func (r *reporter) change(f func()) {
	r.mu.Lock()
	f()
	r.subscribers.publish(r.describe(mostProblems))
	logs, notify := r.logs, r.notify
	r.logs = nil
	r.notify = nil
	r.mu.Unlock()

	for _, record := range logs {
		r.cfg.Logger.LogAttrs(context.Background(), record.level, "kclguard: "+record.message, record.attrs...)
	}
	if notify != nil {
		notify()
	}
}

// changeUnlessStopped is for the facts that no longer matter once the consumer has ended.
func (r *reporter) changeUnlessStopped(f func()) {
	r.change(func() {
		if !r.stopped {
			f()
		}
	})
}

// update runs f, and then reads the judge's news. It does so under the lock, so that
// old news cannot overtake new. Once the consumer has ended, only probes have any.
func (r *reporter) update(f func()) {
	r.change(func() {
		if r.lifetime.Err() != nil || r.stopped && !r.probing() {
			return
		}
		f()
		snap := r.judge.Snapshot()
		if snap.UnderWay && r.following() {
			r.gaveUp = nil
			r.gotUnderWay = true
		}
		r.list(snap)
		switch {
		case snap.Verdict != nil && r.following():
			r.raise(r.newFailure(*snap.Verdict, snap))
		case r.isLifted(snap):
			r.worker = followed{tenure: r.worker.tenure, failed: make(chan struct{})}
			r.resume()
		case r.failure != nil:
			r.failure = r.failure.withRetention(snap.Retention)
			r.review(snap)
		}
		if r.worker.started && r.failure == nil && r.gaveUp == nil {
			r.worker.recovered = true
		}
	})
}

// isLifted reports whether a worker that the guard only watches has got over its failure.
func (r *reporter) isLifted(snap judge.Snapshot) bool {
	worker := r.worker.tenure
	return r.worker.alarm != nil && snap.Verdict == nil && worker.OnlyWatched() && !worker.Ended()
}

// probing reports whether probes keep the status of a failure true.
func (r *reporter) probing() bool { return r.failure != nil && r.prober != nil }

func (r *reporter) status(most int) health.Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.condition
	now.progress = r.judge.Progress()
	return now.describe(most)
}

// follow turns to a new worker, and returns a channel that is closed at its failure.
func (r *reporter) follow(worker *tenure.Tenure) <-chan struct{} {
	failed := make(chan struct{})
	r.change(func() {
		r.worker = followed{tenure: worker, failed: failed}
		if !r.stopped {
			r.dropFindings()
			r.list(r.judge.Snapshot())
		}
	})
	return failed
}

// alarm returns the present worker's, or nil if it has not failed.
func (r *reporter) alarm() *alarm {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.worker.alarm
}

func (r *reporter) start() {
	r.update(func() {
		r.started = true
		r.worker.started = true
		if r.failure == nil && r.gaveUp != nil {
			r.forgetOldWorkers()
		}
	})
}

func (r *reporter) startUnattended() { r.changeUnlessStopped(func() { r.started = true }) }

// fail makes a denial the failure of a worker that has given up over it.
func (r *reporter) fail(denial detector.Streak, startErr error) {
	r.change(func() {
		if r.following() {
			failure := r.newFailure(judge.VerdictOf(denial), r.judge.Snapshot())
			failure.startErr = startErr
			r.raise(failure)
		}
	})
}

// raise sets the present worker's alarm. Under Supervise, the session notifies it.
func (r *reporter) raise(f *Failure) {
	known := r.isAnnounced(f) // and so no cause for another alert
	r.worker.alarm = &alarm{failure: f, notify: sync.OnceValue(func() <-chan struct{} { return r.callOnFailure(f, known) })}
	close(r.worker.failed)
	if !r.supervised {
		r.notify = r.worker.alarm.notify
	}
	r.stoppedAt = r.cfg.Clock.Now()
	r.stoppedFor = f.Symptom
	r.begin(f)

	switch {
	case known:
		r.logProblem(slog.LevelWarn, "consumer still locked out", f.problem())
	case f.Stuck:
		r.logProblem(slog.LevelError, "consumer stopped for a stuck shard", f.problem())
	case f.Symptom != "":
		r.logProblem(slog.LevelError, "consumer stopped for its silence", f.problem())
	default:
		r.logProblem(slog.LevelError, "consumer locked out", f.problem())
	}
}

// callOnFailure uses a new goroutine. The caller's may be that of the denied call,
// which the worker's Shutdown waits for.
func (r *reporter) callOnFailure(f *Failure, known bool) <-chan struct{} {
	returned := make(chan struct{})
	go pprof.Do(r.lifetime, pprof.Labels("kclguard", "OnFailure", "stream", r.stream), func(ctx context.Context) {
		defer close(returned)
		if r.cfg.OnFailure != nil && !known {
			_ = recovered.Call(r.cfg.Logger, "OnFailure", func() { r.cfg.OnFailure(ctx, f) })
		}
	})
	return returned
}

// standingFailure returns the failure that the status shows, if any.
func (r *reporter) standingFailure() *Failure {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failure
}

func (r *reporter) lastStop() (time.Time, health.Symptom) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stoppedAt, r.stoppedFor
}

func (r *reporter) hasRecovered() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.worker.recovered
}

// isReady reports whether a consumer that is running or degraded has ever been more than an attempt. A
// function starts at once, so one that only ever gives up has not.
func (r *reporter) isReady() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.started && (r.gaveUp == nil || r.gotUnderWay)
}

// restartWouldHelp reports whether only a new process can get the consumer going again. A worker
// gets to finish its batches first.
func (r *reporter) restartWouldHelp() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	worker, closed := r.worker.tenure, r.lifetime.Err() != nil
	if worker.IsAttended() && !closed {
		return r.oldWorker == doesNotStop
	}
	endedForGood := r.stopped || r.failure != nil && !r.supervised
	return endedForGood && (worker.Over() || !r.judge.HasMovingBatch())
}

func (r *reporter) supervise() { r.change(func() { r.supervised = true }) }

// setWaiting says why Supervise starts no worker. A reason that comes once a worker has resumed is too late.
func (r *reporter) setWaiting(reason string) {
	r.changeUnlessStopped(func() {
		if !r.following() || r.failure != nil {
			r.waiting = reason
		}
	})
}

// setOldWorker says what keeps the worker that Supervise has stopped.
func (r *reporter) setOldWorker(state oldWorker) {
	r.change(func() {
		if state == doesNotStop && r.oldWorker != doesNotStop {
			r.log(slog.LevelError, "the old worker does not stop", slog.String("remedy", string(state)))
		}
		r.oldWorker = state
	})
}

func (r *reporter) reportProblem(message string) {
	message = cmp.Or(redact.Text(message), "the application reported a problem")
	r.changeUnlessStopped(func() { r.reported = cmp.Or(r.reported, message) })
}

func (r *reporter) clearProblem() { r.changeUnlessStopped(func() { r.reported = "" }) }

// giveUp shows the error with which a worker has ended, until another works.
func (r *reporter) giveUp(cause *health.Problem) { r.changeUnlessStopped(func() { r.gaveUp = cause }) }

// stop notes that the consumer has ended, over cause if that is not nil. A failure
// stays, and with it what probes have found.
func (r *reporter) stop(cause *health.Problem) {
	r.changeUnlessStopped(func() {
		r.stopped = true
		r.gaveUp = cause
		if !r.probing() {
			r.problems = nil
		}
	})
}

func (r *reporter) close() {
	r.end()
	r.stop(nil)
}
