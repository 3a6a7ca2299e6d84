package tap

import (
	"errors"
	"sync"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
)

// One timer serves every call under way, so ages are counted in its sweeps.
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
	call     detector.Call
	shard    string
	sweeps   int

	seen fact.Observation // only the call's own goroutine touches it
}

// begin completes the name of a call from its token, and notes that it is under way. It
// returns the observation to fill in, which is the caller's until end.
func (o *Observer) begin(req *request) *fact.Observation {
	t := o.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	t.resolve(req, o.cfg.Scope)
	c := t.freeCall()
	c.call = req.call
	c.shard = req.shard
	c.sweeps = 0
	c.seen = fact.Observation{
		Observation: detector.Observation{Call: req.call, Shard: req.shard},
		Chain:       req.chain,
	}
	if !req.untraced {
		c.observer = o
	}
	req.pending = c

	o.idle = 0
	o.planSweep()
	return &c.seen
}

func (t *tracker) freeCall() *pendingCall {
	if len(t.free) == 0 {
		c := &pendingCall{}
		t.calls = append(t.calls, c)
		return c
	}
	last := len(t.free) - 1
	c := t.free[last]
	t.free = t.free[:last]
	return c
}

// end notes that a call is over, and follows the token in its answer.
func (t *tracker) end(req *request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	req.pending.observer = nil
	t.free = append(t.free, req.pending)
	t.follow(req)
}

// planSweep needs the tracker's lock.
func (o *Observer) planSweep() {
	if o.sweeper == nil && !o.cfg.Worker.Ended() {
		o.sweeper = o.cfg.Clock.AfterFunc(sweepInterval, o.sweep)
	}
}

// sweep reports the calls that are overdue, and forgets old iterators. It sets
// itself again for as long as there can be either.
func (o *Observer) sweep() {
	t := o.tracker
	var overdue []fact.Observation
	t.mu.Lock()
	for _, c := range t.calls {
		if c.observer != o {
			continue
		}
		o.idle = 0
		c.sweeps++
		if c.sweeps >= overdueSweeps {
			overdue = append(overdue, fact.Observation{Observation: detector.Observation{Call: c.call, Shard: c.shard, Outcome: detector.Unanswered, Err: errUnanswered}})
		}
	}
	t.age()
	o.idle++
	o.sweeper = nil
	if o.idle <= idleSweeps {
		o.planSweep()
	}
	t.mu.Unlock()

	for _, observation := range overdue {
		o.emit(&observation)
	}
}
