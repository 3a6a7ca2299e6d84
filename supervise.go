package kclguard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/judge"
	"github.com/kclguard/kclguard/internal/recovered"
	"github.com/kclguard/kclguard/internal/redact"
	"github.com/kclguard/kclguard/internal/sdkconfig"
	"github.com/kclguard/kclguard/internal/timing"
)

// SuperviseConfig configures [Guard.Supervise]. The zero value is ready to use.
type SuperviseConfig struct {
	// Ready is asked before each restart, which waits for it to return nil. It is also
	// asked while a new worker is a standby that never makes the call that was denied.
	// Package preflight has one. It must respect its context, which ends after a minute.
	// Its error shows in the status. Nil means that probes find out whether access is
	// back or, with Config.DisableProbes, a new worker.
	Ready func(context.Context) error

	// MinBackoff is the first wait after a failure. It doubles with each attempt, up
	// to MaxBackoff, and each wait is shortened at random by up to half, so that a
	// fleet spreads out. Zero means 10 s and 5 minutes, or the other value if the two
	// would otherwise cross.
	MinBackoff, MaxBackoff time.Duration

	// RestartOnError has a worker that gives up with any error started again, after the
	// same backoff. The state is degraded, and shows the error, until a worker reads
	// again. False means that Supervise returns such an error.
	RestartOnError bool
}

const (
	// readyTimeout leaves room for a check that makes a dozen calls, each with its retries.
	readyTimeout = time.Minute
	// pollInterval is how often a pause looks at what probes have found.
	pollInterval = time.Second
)

func (c *SuperviseConfig) resolve() error {
	first := 10 * time.Second
	if c.MaxBackoff > 0 {
		first = min(first, c.MaxBackoff)
	}
	err := errors.Join(
		timing.Default("MaxBackoff", &c.MaxBackoff, max(5*time.Minute, c.MinBackoff)),
		timing.Default("MinBackoff", &c.MinBackoff, first),
	)
	if err == nil && c.MaxBackoff < c.MinBackoff {
		return fmt.Errorf("MaxBackoff (%v) is less than MinBackoff (%v)", c.MaxBackoff, c.MinBackoff)
	}
	return err
}

// Supervise is like [Guard.Run], but after a failure it waits and starts a new
// worker, until ctx ends. Then it returns nil.
//
// A KCL worker cannot start twice, so newWorker builds each one. It gets awsCfg
// wrapped for that worker alone, and should build the clients from it: then no call
// of an old worker, however late, counts against a new one.
//
// The state stays failed until a new worker has started and the call that was denied
// has been authorized. A restart that meets the same cause again is not a new failure,
// so it calls neither OnFailure nor a subscriber. A worker is built as soon as probes find
// that AWS no longer denies a call that it needs, and until then only once in every MaxBackoff.
//
// Since a new worker follows, Supervise also stops one in two cases that Run only reports. The Go KCL gets one
// restart for a stuck shard. A loop is replaced if it has made no call since an error, and has no batch in hand.
//
// A shard that a worker would open at LATEST is opened where its last reader left off, so that
// a restart skips no record.
//
// Two workers never run at once: Supervise waits for the old one, however long that takes. If it
// shows no move for [Config.MaxBatchTime], [Liveness] fails.
//
// Supervise returns an error if a worker panics. It also returns the error of a worker that gives
// up for another reason than a denial, unless the state is failed, RestartOnError is set, or a
// peer has just created the lease table: then it tries again.
func (g *Guard) Supervise(ctx context.Context, awsCfg aws.Config, newWorker func(aws.Config) (Worker, error), cfg SuperviseConfig) error {
	if newWorker == nil {
		return errors.New("kclguard: newWorker is nil")
	}
	if err := cfg.resolve(); err != nil {
		return fmt.Errorf("kclguard: invalid SuperviseConfig: %w", err)
	}
	g.noteConfig(awsCfg)
	sv := &supervisor{parts: g.parts, SuperviseConfig: cfg, awsCfg: awsCfg, newWorker: newWorker, startSession: g.startSession}
	return g.claim(ctx, true, func(ctx context.Context, first *session) error {
		g.reporter.supervise()
		defer g.reporter.stop(nil)
		defer g.stopWatching()
		return sv.loop(ctx, first)
	})
}

// supervisor decides when to restart.
type supervisor struct {
	parts
	SuperviseConfig
	awsCfg       aws.Config
	newWorker    func(aws.Config) (Worker, error)
	startSession func(supervised bool) (*session, error)
	backoff      time.Duration
}

func (sv *supervisor) loop(ctx context.Context, s *session) (err error) {
	sv.backoff = sv.MinBackoff
	for {
		began := sv.cfg.Clock.Now()
		end := sv.runWorker(ctx, s)
		if !end.restart {
			return end.err
		}

		// A worker that fails at once each time must not be restarted at full speed.
		lasted := sv.cfg.Clock.Now().Sub(began) >= sv.cfg.Threshold
		if lasted && sv.reporter.hasRecovered() && !sv.judge.Snapshot().Uncured {
			sv.backoff = sv.MinBackoff
		}
		if !sv.awaitRestart(ctx) {
			return nil
		}
		s, err = sv.startSession(true)
		if err != nil {
			return err
		}
		sv.cfg.Logger.Info("kclguard: starting a new worker")
	}
}

func (sv *supervisor) runWorker(ctx context.Context, s *session) ending {
	if sv.reporter.standingFailure() != nil {
		var ready func(context.Context) bool
		if sv.Ready != nil {
			ready = sv.askReady
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go s.awaitOtherEvidence(ctx, ready)
	}
	watched := sdkconfig.With(sv.awsCfg, s.attachWorkers)
	return s.run(ctx, func() (Worker, error) { return sv.newWorker(watched) }, &sv.SuperviseConfig)
}

// awaitRestart waits until a new worker is worth trying. It returns false if ctx
// ends first.
func (sv *supervisor) awaitRestart(ctx context.Context) bool {
	for {
		sv.pause(ctx)
		if ctx.Err() != nil {
			return false
		}
		if sv.Ready == nil || sv.askReady(ctx) {
			return ctx.Err() == nil
		}
	}
}

// freshFor is how long a denial holds a restart back unless a probe confirms it. That is
// time enough to probe every call in turn.
const freshFor = 40 * time.Second

// pause backs off, or waits until ctx ends.
func (sv *supervisor) pause(ctx context.Context) {
	wait := sv.backoff - timing.Jitter(sv.backoff/2, sv.cfg.Clock.Now())
	sv.backoff = min(2*sv.backoff, sv.MaxBackoff)
	if sv.prober == nil || sv.reporter.standingFailure() == nil {
		sv.await(ctx.Done(), wait)
	} else {
		sv.pauseWithProbes(ctx, wait)
	}
}

// pauseWithProbes is cut short when they find access back. While they find it denied it lasts
// longer, but only up to MaxBackoff: they go through the old worker's clients, and a new one may
// have other credentials.
func (sv *supervisor) pauseWithProbes(ctx context.Context, wait time.Duration) {
	said := ""
	say := func(reason string) {
		if reason != said {
			said = reason
			sv.reporter.setWaiting(reason)
		}
	}
	defer say("")

	began := sv.cfg.Clock.Now()
	confirmed := false // a probe has been denied during this pause
	for ctx.Err() == nil {
		snap, now := sv.judge.Snapshot(), sv.cfg.Clock.Now()
		until := wait
		if denial, found := freshDenial(snap, now); found {
			say(sv.stillDenied(denial))
			until = sv.MaxBackoff
			confirmed = confirmed || denial.Last.After(began)
		} else {
			say("")
			if confirmed && snap.Awaited.Allowed() {
				return
			}
		}
		left := until - now.Sub(began)
		if left <= 0 {
			return
		}
		sv.await(ctx.Done(), min(left, pollInterval))
	}
}

// freshDenial returns one that a new worker would meet.
func freshDenial(snap judge.Snapshot, now time.Time) (_ detector.Streak, found bool) {
	for _, s := range snap.Streaks {
		matters := s.PreventsReading() || s.Call == snap.Awaited.Call
		if matters && now.Sub(s.Last) < freshFor {
			return s, true
		}
	}
	return detector.Streak{}, false
}

func (sv *supervisor) stillDenied(denial detector.Streak) string {
	return fmt.Sprintf("%s on %s is still denied. A new worker is tried once probes find it allowed, or else after %v.",
		denial.Call.Operation, redact.Text(denial.Call.Target()), sv.MaxBackoff)
}

// askReady runs the readiness check, and shows its error. A check that ignores its context is waited for,
// so that such checks do not pile up, but not beyond the end of ctx.
func (sv *supervisor) askReady(ctx context.Context) bool {
	check := launch(ctx, func(ctx context.Context, _ *task) (err error) {
		panicked := recovered.Call(sv.cfg.Logger, "Ready", func() { err = sv.Ready(ctx) })
		return cmp.Or(panicked, err)
	})
	defer check.cancel()
	defer sv.cfg.Clock.AfterFunc(readyTimeout, check.cancel).Stop()
	waitForEither(check.done, ctx.Done())
	if ctx.Err() != nil {
		return false
	}

	var found string
	if check.err != nil {
		found = redact.Text(check.err.Error())
		sv.cfg.Logger.Warn("kclguard: not ready", "error", found)
		found = "The readiness check failed: " + found
	}
	sv.reporter.setWaiting(found)
	return check.err == nil
}
