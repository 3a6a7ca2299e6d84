package kclguard

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/credsfile"
	"github.com/kclguard/kclguard/internal/judge"
	"github.com/kclguard/kclguard/internal/probe"
	"github.com/kclguard/kclguard/internal/redact"
	"github.com/kclguard/kclguard/internal/sdkconfig"
	"github.com/kclguard/kclguard/internal/tenure"
)

// Guard watches the AWS calls of one consumer. It is safe for concurrent use.
type Guard struct {
	parts
	current atomic.Pointer[session]

	mu        sync.Mutex              // orders Close against a new run
	cancelRun context.CancelCauseFunc // set for good by Run or Supervise
	closed    bool
}

// parts is what outlives a worker, and is lent to each session.
type parts struct {
	cfg         *Config
	judge       *judge.Judge
	prober      *probe.Prober // nil with Config.DisableProbes
	reporter    *reporter
	counters    *counters
	credentials *credsfile.Finder
}

// New returns a guard, or an error that names the field that makes no sense. It
// starts no goroutine.
func New(cfg Config) (*Guard, error) {
	g, err := newGuard(&cfg)
	if err != nil {
		return nil, fmt.Errorf("kclguard: invalid Config: %w", err)
	}
	return g, nil
}

func newGuard(cfg *Config) (*Guard, error) {
	if err := cfg.resolve(); err != nil {
		return nil, err
	}
	g := &Guard{parts: parts{cfg: cfg, counters: &counters{}, credentials: &credsfile.Finder{}}}
	first := tenure.New()
	var err error
	g.judge, err = judge.New(cfg.forJudge(g.onChange), first)
	if err != nil {
		return nil, err
	}
	if !cfg.DisableProbes {
		g.prober = probe.New(g.judge, first, cfg.Codes, cfg.Logger)
	}
	g.reporter = newReporter(g.parts)
	s, err := newSession(g.parts, first)
	if err != nil {
		return nil, err
	}
	g.current.Store(s)
	return g, nil
}

func (g *Guard) onChange() {
	g.reporter.update(func() {})
	if g.prober != nil {
		g.prober.Wake()
	}
}

// startSession turns to a new worker. The session before it must have ended. That may write to
// the log, so it holds no lock. If Close comes meanwhile, one of the two ends the new session.
func (g *Guard) startSession(supervised bool) (*session, error) {
	if g.isClosed() {
		return nil, ErrClosed
	}
	next := g.current.Load().next(supervised)
	g.current.Store(next)
	if g.isClosed() {
		_ = next.end()
		return nil, ErrClosed
	}
	return next, nil
}

func (g *Guard) isClosed() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.closed
}

// Wrap returns a copy of cfg whose Kinesis and DynamoDB clients the guard watches.
// Build the consumer's clients from it. Wrapping twice observes once. The guards of
// several streams may wrap one config.
func (g *Guard) Wrap(cfg aws.Config) aws.Config {
	g.noteConfig(cfg)
	// The option runs as a call begins, so a call belongs to the worker of that moment.
	return sdkconfig.With(cfg, func(stack *middleware.Stack) error {
		return g.current.Load().attachWrapped(stack)
	})
}

// noteConfig keeps what the calls of a config's clients do not show.
func (g *Guard) noteConfig(cfg aws.Config) {
	g.current.Load().tap.NoteHomeRegion(cfg.Region)
	g.credentials.Watch(cfg.Credentials)
}

// Status returns the consumer's condition.
func (g *Guard) Status() health.Status { return g.reporter.status(mostProblems) }

// Shards describes each unfinished shard of the stream, in the order of their IDs.
func (g *Guard) Shards() []health.Shard {
	shards := []health.Shard{}
	stacks := 0
	for _, row := range g.judge.Rows() {
		shard := health.Shard{
			Shard: redact.Text(row.Shard), State: row.State, Owner: redact.Text(row.Owner),
			LagSeconds: row.LagSeconds, LastRead: row.LastRead, UnsavedSince: row.UnsavedSince,
		}
		if row.Stack != nil && stacks < mostProblems {
			shard.Stack = row.Stack.Text
			stacks++
		}
		shards = append(shards, shard)
	}
	return shards
}

// SetStandby says whether a consumer without leases means to read nothing, as while
// another process is the leader. A standby's shards are not reported as unread.
func (g *Guard) SetStandby(standby bool) { g.judge.SetStandby(standby) }

// Subscribe has subscriber told of every later change of state or message, in
// order, until cancel is called. It runs on a goroutine of its own, so it may block,
// panic or call the guard. Once it is 1,024 changes behind, newer ones are merged.
func (g *Guard) Subscribe(subscriber health.Subscriber) (cancel func()) {
	return g.reporter.subscribers.add(subscriber)
}

// ReportProblem makes the state degraded for a transient reason of the
// application's own. The first message is kept until ClearProblem. It never stops
// the worker, and never hides a failure.
func (g *Guard) ReportProblem(message string) { g.reporter.reportProblem(message) }

// ClearProblem withdraws what ReportProblem reported, and nothing else.
func (g *Guard) ClearProblem() { g.reporter.clearProblem() }

// Close ends the guard's timers, goroutines and probes, and a Run or Supervise that
// is under way. The state becomes stopped, unless it is failed. Wrapped clients go
// on working. Close waits for nothing, and is idempotent.
func (g *Guard) Close() {
	g.mu.Lock()
	g.closed = true
	if g.cancelRun != nil {
		g.cancelRun(ErrClosed)
	}
	g.mu.Unlock()

	_ = g.current.Load().end()
	g.stopWatching()
	g.reporter.close()
}

func (g *Guard) stopWatching() {
	g.judge.Close()
	if g.prober != nil {
		g.prober.Close()
	}
}
