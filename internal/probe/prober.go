// Package probe asks AWS whether a consumer's calls are allowed, with harmless copies of
// calls that the consumer has made. It judges nothing: it is told what to ask, and its
// answers are observations.
//
// The file keep.go holds on to the calls, copy.go makes them harmless, this one picks
// the next, and send.go sends it and reads the answer.
package probe

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/internal/jitter"
	"github.com/kclguard/kclguard/internal/judge"
)

const (
	// A step sends at most one probe, and comes 2 to 3 s after the one before.
	minPause, maxJitter = 2 * time.Second, time.Second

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

	mu         sync.Mutex
	kept       []*kept
	worker     int            // counts the workers
	shielded   map[string]int // by operation: how many calls have been given a shield
	timer      clock.Timer    // set from when a step is planned until it has ended
	woken      bool           // since the step began
	leasesNext bool
}

// New returns a prober, which sets no timer until it is woken.
func New(j *judge.Judge, terminal codes.Set, logger *slog.Logger) *Prober {
	p := &Prober{judge: j, codes: terminal, logger: logger, shielded: map[string]int{}}
	p.lifetime, p.end = context.WithCancel(context.Background())
	return p
}

// Wake has the prober see whether there is anything to ask.
func (p *Prober) Wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.woken = true; p.timer == nil && p.lifetime.Err() == nil {
		p.timer = p.judge.Clock.AfterFunc(pauseFrom(p.judge.Clock.Now()), p.step)
	}
}

func pauseFrom(now time.Time) time.Duration { return minPause + jitter.Below(maxJitter, now) }

// Close ends the probes for good, and lets go of the calls.
func (p *Prober) Close() {
	p.end()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
	}
	p.kept = nil
}

// step sends the next probe, if one is due, and plans another step while there are questions.
func (p *Prober) step() {
	start := p.judge.Clock.Now()
	p.mu.Lock()
	p.woken = false
	questions := p.judge.Questions()
	next := p.pick(questions, start)
	p.mu.Unlock()

	if next != nil {
		p.ask(next)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer = nil; p.lifetime.Err() == nil && (p.woken || len(questions.Denied)+len(questions.Leases) > 0) {
		p.timer = p.judge.Clock.AfterFunc(pauseFrom(start)-p.judge.Clock.Now().Sub(start), p.step)
	}
}

// pick takes calls and leases in turn, so that neither can starve the other. A call that
// a verdict waits for comes before both.
func (p *Prober) pick(q judge.Questions, now time.Time) *request {
	k, question, due := p.mostOverdue(q.Denied, now)
	if p.leasesNext = !p.leasesNext; len(q.Leases) > 0 && (k == nil || p.leasesNext && !due.IsZero()) {
		return p.leaseRequest(q.GetLease, q.Leases[0])
	}
	if k == nil {
		return nil
	}
	return p.callRequest(k, question, now)
}

// mostOverdue returns the call to probe, and since when it has been due. That is zero if
// a verdict waits for it.
func (p *Prober) mostOverdue(denied []judge.Question, now time.Time) (next *kept, question judge.Question, due time.Time) {
	trouble := slices.ContainsFunc(denied, func(q judge.Question) bool { return q.Needed })
	for _, k := range p.kept {
		if k.worked {
			k.worked, k.lastAsked = false, now
		}
		var q judge.Question
		if i := slices.IndexFunc(denied, func(q judge.Question) bool { return q.Call == k.call }); i >= 0 {
			q = denied[i]
		} else if !trouble {
			continue
		}
		at := k.lastAsked.Add(otherInterval)
		if q.Due.After(k.lastAsked) && !q.Due.After(now) {
			at = time.Time{}
		} else if q.Needed {
			at = k.lastAsked.Add(neededInterval)
		}
		if !at.After(now) && (next == nil || at.Before(due)) {
			next, question, due = k, q, at
		}
	}
	return next, question, due
}
