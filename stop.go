package kclguard

// A stop lets the worker finish its batches. One that is cut short is processed twice, and what a
// killed process has in its buffers is lost.

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/timing"
)

const (
	// headStart keeps OnFailure and the guard's call of Shutdown apart. OnFailure may
	// call Shutdown too, and the KCL's panics if two calls come at the same moment.
	headStart = time.Second
	// notifyTimeout is how long OnFailure and the subscribers have to get the news
	// out, since a process usually exits as soon as Run returns.
	notifyTimeout = 5 * time.Second
	// fenceDelay is how long a reader has to notice the stop by itself. After a read that has
	// failed, the Go KCL would not give the processor its call of Shutdown.
	fenceDelay = 10 * time.Second
)

// stop tells the worker to stop, lets the news get out, and waits as awaitEnd does.
func (s *session) stop(t *task, alarm *alarm, supervised bool, awaitsRestart func() bool) error {
	listeners := s.reporter.subscribers.pending()
	notifyOver, timer := s.after(notifyTimeout)
	defer timer.Stop()

	// Only the first call of the KCL's Shutdown waits. Supervise must know when the
	// worker has really stopped, so there its own call comes before OnFailure.
	if alarm != nil && !supervised {
		s.await(alarm.notify(), headStart)
	}
	t.cancel()
	if alarm != nil {
		if supervised {
			s.await(t.done, headStart)
		}
		listeners = append(listeners, alarm.notify())
	}

	err := s.awaitEnd(t, awaitsRestart)
	for _, done := range listeners {
		waitForEither(done, notifyOver)
	}
	return err
}

// awaitEnd waits for a worker that was told to stop, and returns an error if it gives up. It never
// does while a new worker is to follow, since two must not run at once.
func (s *session) awaitEnd(t *task, awaitsRestart func() bool) error {
	fence := s.cfg.Clock.AfterFunc(fenceDelay, func() { s.fenced.Store(true) })
	defer fence.Stop()
	defer s.reporter.setOldWorker(gone)

	told := s.cfg.Clock.Now()
	leavingSince := told
	tick := s.judge.Times.Tick()
	for !s.await(t.done, min(tick, cmp.Or(s.cfg.ShutdownTimeout, tick))) {
		now := s.cfg.Clock.Now()
		lastMove := timing.Later(told, s.judge.LastMove())
		standsStill := now.Sub(lastMove) >= s.judge.Times.LastBatch()
		if awaitsRestart() {
			leavingSince = now
			s.showOldWorker(standsStill)
			continue
		}

		outOfTime := standsStill
		if s.cfg.ShutdownTimeout != 0 {
			outOfTime = now.Sub(leavingSince) >= s.cfg.ShutdownTimeout
		}
		if outOfTime {
			waited := now.Sub(told).Round(time.Millisecond)
			s.cfg.Logger.Error("kclguard: shutdown timed out", "after", waited.String())
			return fmt.Errorf("%w after %v", ErrShutdownTimeout, waited)
		}
	}
	return nil
}

func (s *session) showOldWorker(standsStill bool) {
	if standsStill {
		s.reporter.setOldWorker(doesNotStop)
	} else {
		s.reporter.setOldWorker(finishing)
	}
}

var errFenced = errors.New("kclguard: this worker has been told to stop, so it may no longer read")

// refuse is the fence, which ends a worker that ignores Shutdown: the Go KCL waits for a parent
// shard until a read of that shard's lease fails. All that a batch in hand may need passes.
func (s *session) refuse(call detector.Call, shard string) error {
	if s.fenced.Load() && !s.worker.Over() && s.judge.IsForNewWork(call, shard) {
		return errFenced
	}
	return nil
}
