// Package probe asks AWS whether a consumer's calls are allowed, with harmless copies of
// calls that the consumer has made. It judges nothing: it is told what to ask, and its
// answers are observations.
//
// The file keep.go holds on to the calls, this one picks the next, and send.go sends it and
// reads the answer. One probe is no copy: see retention.go.
package probe

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/judge"
	"github.com/kclguard/kclguard/internal/tenure"
	"github.com/kclguard/kclguard/internal/timing"
)

const (
	// A step sends at most one probe. The pause between two keeps a guard under 1,800 an hour,
	// and the jitter keeps a fleet's apart.
	minPause  = 2 * time.Second
	maxJitter = time.Second

	// neededInterval is how often a denied call that the consumer needs is probed.
	neededInterval = 4 * time.Second
	// otherInterval is the same for a denied call that it can do without, and for the
	// calls that it has stopped making since it was denied.
	otherInterval = 15 * time.Second
)

// Prober outlives workers, so that it can ask while none runs. It is safe for concurrent use.
type Prober struct {
	judge    *judge.Judge
	codes    codes.Set
	logger   *slog.Logger
	lifetime context.Context
	end      context.CancelFunc
	timedOut atomic.Bool // the last probe has

	mu         sync.Mutex
	kept       []*kept
	worker     *tenure.Tenure // the present one
	shielded   map[string]int // by operation: how many calls have been given a shield
	timer      clock.Timer    // set from when a step is planned until it has ended
	woken      bool           // since the step began
	leasesNext bool
	retention  retentionProbe
}

// New returns a prober, which sets no timer until it is woken.
func New(j *judge.Judge, first *tenure.Tenure, terminal codes.Set, logger *slog.Logger) *Prober {
	p := &Prober{judge: j, worker: first, codes: terminal, logger: logger, shielded: map[string]int{}}
	p.lifetime, p.end = context.WithCancel(context.Background())
	return p
}

// Wake has the prober see whether there is anything to ask.
func (p *Prober) Wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.woken = true
	if p.timer == nil && p.lifetime.Err() == nil {
		p.timer = p.judge.Clock.AfterFunc(pauseFrom(p.judge.Clock.Now()), p.step)
	}
}

func pauseFrom(now time.Time) time.Duration { return minPause + timing.Jitter(maxJitter, now) }

// Close ends the probes for good, and lets go of the calls.
func (p *Prober) Close() {
	p.end()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
	}
	p.kept = nil
	p.retention = retentionProbe{}
}

// step sends the next probe, if one is due, and plans another step while there are questions.
func (p *Prober) step() {
	start := p.judge.Clock.Now()
	p.mu.Lock()
	p.woken = false
	questions := p.judge.Questions()
	next := p.pick(questions, start)
	p.mu.Unlock()

	if next == nil {
		p.planStep(questions, start)
		return
	}
	p.runBriefly(func() {
		p.ask(next)
		p.planStep(questions, start)
	})
}

func (p *Prober) planStep(questions judge.Questions, last time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = nil
	inQuestion := len(questions.Denied) > 0 || len(questions.Leases) > 0 || questions.Retention && p.retention.carrier != nil
	if p.lifetime.Err() == nil && (p.woken || inQuestion) {
		spent := p.judge.Clock.Now().Sub(last)
		p.timer = p.judge.Clock.AfterFunc(pauseFrom(last)-spent, p.step)
	}
}

// briefly is real time, and far longer than a call takes in memory.
const briefly = time.Second

// runBriefly is for the sake of a fake clock, which stands still until a timer's function returns. So a
// probe is answered at the time that it was sent, but one that hangs must be left behind to meet its timeout.
func (p *Prober) runBriefly(probe func()) {
	mayHang := p.timedOut.Load()
	done := make(chan struct{})
	go func() {
		defer close(done)
		probe()
	}()
	if mayHang {
		return
	}
	select {
	case <-done:
	case <-time.After(briefly):
	}
}

// pick takes calls and leases in turn, so that neither can starve the other. A call that
// a verdict waits for comes before both, and before the retention.
func (p *Prober) pick(q judge.Questions, now time.Time) *request {
	p.countWorkersCalls(now)
	call := p.mostOverdue(q.Denied, now)
	p.leasesNext = !p.leasesNext
	switch {
	case q.Retention && p.retention.isDue(now) && (call.kept == nil || !call.decides()):
		return p.retention.request()
	case len(q.Leases) > 0 && call.kept == nil, len(q.Leases) > 0 && p.leasesNext && !call.decides():
		return p.leaseRequest(q.GetLease, q.Leases[0])
	case call.kept != nil:
		return p.callRequest(call.kept, call.question, now)
	default:
		return nil
	}
}

// countWorkersCalls lets a call that the worker has made with success stand for a probe.
func (p *Prober) countWorkersCalls(now time.Time) {
	for _, k := range p.kept {
		if k.worked {
			k.worked = false
			k.lastAsked = now
		}
	}
}

// candidate is a call that may be probed next.
type candidate struct {
	kept     *kept
	question detector.Question // zero unless the call is denied
	due      time.Time         // zero if a verdict waits for it
}

func (c candidate) decides() bool { return c.due.IsZero() }

// mostOverdue returns a zero candidate if none is due.
func (p *Prober) mostOverdue(denied []detector.Question, now time.Time) (next candidate) {
	for _, k := range p.kept {
		c := candidate{kept: k}
		if i := slices.IndexFunc(denied, func(q detector.Question) bool { return q.Call == k.call }); i >= 0 {
			c.question = denied[i]
		} else if !isInDoubt(k.call, denied) {
			continue
		}
		c.due = dueAt(k, c.question, now)
		if !c.due.After(now) && (next.kept == nil || c.due.Before(next.due)) {
			next = c
		}
	}
	return next
}

// isInDoubt is for a call that is not known to be denied. Once a needed call is, the worker may no longer get
// to its others. A write is in doubt only if that denial is on its own table.
func isInDoubt(call detector.Call, denied []detector.Question) bool {
	return slices.ContainsFunc(denied, func(q detector.Question) bool {
		sameTable := q.Call.Service == call.Service && q.Call.Name == call.Name
		return q.Needed && (sameTable || !call.IsItemWrite())
	})
}

func dueAt(k *kept, q detector.Question, now time.Time) time.Time {
	switch {
	case q.Due.After(k.lastAsked) && !q.Due.After(now):
		return time.Time{}
	case q.Needed:
		return k.lastAsked.Add(neededInterval)
	default:
		return k.lastAsked.Add(otherInterval)
	}
}
