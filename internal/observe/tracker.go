package observe

import (
	"errors"
	"sync"
	"time"

	"github.com/kclguard/kclguard/internal/judge"
)

// A healthy call reads no clock, so ages are counted in sweeps.
const (
	sweepInterval = 10 * time.Second
	// overdueSweeps is when a call counts as unanswered: after 30 to 40 s, which is
	// longer than the SDK's longest pause between two attempts.
	overdueSweeps = 4
	// idleSweeps is when an unused iterator is forgotten: at twice its lifetime.
	idleSweeps = 60
)

var errUnanswered = errors.New("the call has had no answer for more than 30 seconds")

// tracker keeps the calls that are under way, and the iterators. An observer shares it
// with its successors.
type tracker struct {
	mu    sync.Mutex
	calls []*pendingCall
	free  []*pendingCall
	iterators
}

// pendingCall is used again and again, so that a call allocates nothing.
type pendingCall struct {
	observer *Observer // nil unless the call is under way, and observed
	call     judge.Call
	shard    string
	sweeps   int

	seen judge.Observation // only the call's own goroutine touches it
}

// begin completes the name of a call from its token, and notes that it is under way. It
// returns the observation to fill in, which is the caller's until end.
func (o *Observer) begin(req *request) *judge.Observation {
	t := o.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	t.resolve(req, o.cfg.Stream)
	if last := len(t.free) - 1; last >= 0 {
		req.pending, t.free = t.free[last], t.free[:last]
	} else {
		req.pending = &pendingCall{}
		t.calls = append(t.calls, req.pending)
	}
	c := req.pending
	if c.call, c.shard, c.sweeps = req.call, req.shard, 0; !req.untraced && !req.unobserved {
		c.observer = o
	}
	if o.idle = 0; o.sweeper == nil && !o.closed.Load() {
		o.sweeper = o.cfg.Clock.AfterFunc(sweepInterval, o.sweep)
	}
	c.seen = judge.Observation{Call: req.call, Shard: req.shard}
	return &c.seen
}

// end notes that a call is over, and follows the token in its answer.
func (t *tracker) end(req *request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	req.pending.observer, t.free = nil, append(t.free, req.pending)
	t.follow(req)
}

// sweep reports the calls that are overdue, and forgets old iterators. It sets
// itself again for as long as there can be either.
func (o *Observer) sweep() {
	t := o.tracker
	var overdue []judge.Observation
	t.mu.Lock()
	for _, c := range t.calls {
		if c.observer == o {
			o.idle = 0
			if c.sweeps++; c.sweeps >= overdueSweeps {
				overdue = append(overdue, judge.Observation{Call: c.call, Shard: c.shard, Outcome: judge.Unanswered, Err: errUnanswered})
			}
		}
	}
	t.age()
	o.sweeper, o.idle = nil, o.idle+1
	if o.idle <= idleSweeps && !o.closed.Load() {
		o.sweeper = o.cfg.Clock.AfterFunc(sweepInterval, o.sweep)
	}
	t.mu.Unlock()

	for _, observation := range overdue {
		o.emit(&observation)
	}
}
