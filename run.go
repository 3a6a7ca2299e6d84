package kclguard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/diagnosis"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/errtree"
	"github.com/kclguard/kclguard/internal/judge"
	"github.com/kclguard/kclguard/internal/redact"
	"github.com/kclguard/kclguard/internal/shards"
)

var (
	// ErrClosed is returned by Run and Supervise if the guard is closed before their
	// context ends.
	ErrClosed = errors.New("kclguard: the guard is closed")

	// ErrShutdownTimeout is wrapped by the error of Run and Supervise if they return
	// while the worker may still be running.
	ErrShutdownTimeout = errors.New("kclguard: timed out waiting for the worker's Shutdown")

	errClaimed = errors.New("kclguard: Run or Supervise was already called on this guard")
)

// Run starts worker, and shuts it down when ctx ends or AWS has locked it out. It
// returns nil in the first case and a [*Failure] in the second. If Start fails, Run
// returns the denial that came first as a failure, or else Start's error. For a
// worker that can end by itself, see [Func].
//
// Shutdown is called once, and never while Start is running. Run lets the worker finish
// its batches: see [Config.ShutdownTimeout]. If it gives up waiting, its error also wraps
// [ErrShutdownTimeout]. A panic in the worker is returned as an error.
//
// A guard runs one worker: a second call fails. To restart, use [Guard.Supervise].
func (g *Guard) Run(ctx context.Context, worker Worker) error {
	if worker == nil {
		return fmt.Errorf("kclguard: %w", errNilWorker)
	}
	return g.claim(ctx, false, func(ctx context.Context, s *session) error {
		s.underRun.Store(true)
		end := s.run(ctx, func() (Worker, error) { return worker, nil }, nil)
		switch {
		case end.failure == nil:
			g.stopWatching()
			return end.err
		case end.err != nil:
			return fmt.Errorf("%w; %w", end.failure, end.err)
		default:
			return end.failure
		}
	})
}

// claim gives body the guard for good, a context that also ends at Close, and the
// first worker's session.
func (g *Guard) claim(ctx context.Context, supervised bool, body func(context.Context, *session) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if err := g.reserve(cancel); err != nil {
		return err
	}
	s, err := g.firstSession(supervised)
	if err != nil {
		return err
	}
	err = body(ctx, s)
	if err == nil && errors.Is(context.Cause(ctx), ErrClosed) {
		return ErrClosed
	}
	return err
}

func (g *Guard) reserve(cancel context.CancelCauseFunc) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.closed:
		return ErrClosed
	case g.cancelRun != nil:
		return errClaimed
	default:
		g.cancelRun = cancel
		return nil
	}
}

// firstSession forgets the calls so far, which were not the worker's, unless they have led to a failure.
func (g *Guard) firstSession(supervised bool) (*session, error) {
	unattended := g.current.Load()
	alarm := unattended.end()
	if alarm != nil {
		return unattended, nil
	}
	return g.startSession(supervised)
}

// ending is how a worker has ended.
type ending struct {
	failure *Failure
	err     error // the worker's own, a panic, or the shutdown timeout
	restart bool  // Supervise is to go on
}

// run is the one way to run and stop a worker, which Run takes once and Supervise
// in a loop. Supervision is nil under Run.
func (s *session) run(ctx context.Context, build func() (Worker, error), supervision *SuperviseConfig) ending {
	leave := s.worker.Attend()
	defer leave()
	t := launch(ctx, func(ctx context.Context, t *task) error { return s.logEnding(ctx, t, s.work(ctx, t, build)) })
	select {
	case <-t.done:
	case <-s.failed:
	case <-ctx.Done():
	}

	var end ending
	gaveUp := isClosed(t.done) && ctx.Err() == nil && !isClosed(s.failed)
	finished := gaveUp && (t.err == nil || t.panicked)
	var cause *health.Problem
	if gaveUp && !finished {
		cause, end.err = s.explain(t)
	}
	alarm := s.end()
	goesOn := supervision != nil && ctx.Err() == nil && !finished
	switch {
	case goesOn && s.reporter.standingFailure() != nil:
		end.restart = true
	case goesOn && end.err != nil && (supervision.RestartOnError || lostRaceForTable(cause)):
		end.restart = true
		s.reporter.giveUp(cmp.Or(cause, &health.Problem{
			Diagnosis: diagnosis.Diagnosis{Message: end.err.Error(), Remedy: ownErrorRemedy}, Role: detector.Essential, Since: s.cfg.Clock.Now(),
		}))
	default:
		s.reporter.stop(cause)
	}

	awaitsRestart := func() bool { return end.restart && ctx.Err() == nil }
	timedOut := s.stop(t, alarm, supervision != nil, awaitsRestart)
	switch {
	case timedOut != nil:
		end.err = timedOut
		end.restart = false
	case t.panicked:
		end.err = t.err
		end.restart = false
	case !gaveUp && alarm == nil && t.started.Load() && !causedBy(ctx, t.err):
		end.err = redact.Error(t.err) // such as a last checkpoint that was not saved
	}
	if alarm != nil {
		end.failure = alarm.failure
	}
	return end
}

// lostRaceForTable reports whether a peer has created the lease table between the worker's look and its
// own attempt. The next worker will find the table. Cause may be nil.
func lostRaceForTable(cause *health.Problem) bool {
	return cause != nil && cause.Operation == "CreateTable" && cause.Code == api.InUse
}

const ownErrorRemedy = "The error is the worker's own, and Supervise starts a new one after its backoff. If it comes again and again, remove its cause."

func (s *session) logEnding(ctx context.Context, t *task, err error) error {
	message := "kclguard: the worker has ended with an error"
	if !t.started.Load() && s.worker.IsRestart() {
		message = "kclguard: the new worker did not start"
	}
	if err != nil && !t.panicked && (ctx.Err() == nil || !causedBy(ctx, err)) {
		s.cfg.Logger.Warn(message, "error", redact.Text(err.Error()))
	}
	return err
}

// causedBy reports whether err, if there is one, says nothing but that ctx has ended.
func causedBy(ctx context.Context, err error) bool {
	if err == nil {
		return true
	}
	_, saysMore := errtree.Find(err, func(e error) bool {
		_, joins := e.(interface{ Unwrap() []error })
		quoted := strings.Contains(e.Error(), fmt.Sprint(ctx.Err())) && !strings.Contains(e.Error(), "\n")
		return !joins && errors.Unwrap(e) == nil && !quoted && !errors.Is(e, ctx.Err()) && !errors.Is(context.Cause(ctx), e)
	})
	return !saysMore
}

// explain handles the error with which a worker has given up. If a denial caused
// it, that becomes the failure. Otherwise it returns the error to pass on, with the
// problem behind it if it is AWS's.
func (s *session) explain(t *task) (cause *health.Problem, err error) {
	err, starting := redact.Error(t.err), !t.started.Load()
	if denial, found := s.judge.Blame(t.err, starting); found {
		if !starting {
			err = nil // the failure says it all
		}
		s.reporter.fail(denial, err)
		return nil, nil
	}
	if last := s.lastError.Load(); last != nil && errors.Is(err, last.Err) {
		p := s.reporter.diagnose(judge.Trouble{Streak: *last}, shards.Sightings{}).Problem
		p.Since = s.cfg.Clock.Now()
		cause = &p
		err = fmt.Errorf("%w. %s", err, cause.Remedy)
	}
	if starting {
		err = fmt.Errorf("kclguard: the worker did not start: %w", err)
	}
	return cause, err
}
