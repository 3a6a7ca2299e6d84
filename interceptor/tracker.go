package interceptor

import (
	"errors"
	"sync"
	"time"

	"github.com/kclguard/kclguard/detector"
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

// tracker keeps the calls that are under way, and the iterators. An interceptor shares it
// with its successors.
type tracker struct {
	mu    sync.Mutex
	calls []*pendingCall
	free  []*pendingCall
	iterators
}

// pendingCall is used again and again, so that a call allocates nothing.
type pendingCall struct {
	by     *Interceptor // nil unless the call is under way, and observed
	call   detector.Call
	shard  string
	sweeps int
}

// track completes the name of a call from its token, and notes that it is under way.
func (i *Interceptor) track(req *Request) {
	t := i.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	t.resolve(req, i.names)
	req.pending = t.freeCall()
	if !req.Untraced {
		*req.pending = pendingCall{by: i, call: req.Call, shard: req.Shard}
	}

	i.idle = 0
	i.planSweep()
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

// ageOf returns for how long a call has been under way, to within a sweep.
func (t *tracker) ageOf(req *Request) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Duration(req.pending.sweeps) * sweepInterval
}

// end notes that a call is over, and follows the token in its answer.
func (t *tracker) end(req *Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	req.pending.by = nil
	t.free = append(t.free, req.pending)
	t.follow(req)
}

// planSweep needs the tracker's lock.
func (i *Interceptor) planSweep() {
	if i.sweeper == nil && !i.closed.Load() {
		i.sweeper = i.cfg.Clock.AfterFunc(sweepInterval, i.sweep)
	}
}

// sweep reports the calls that are overdue, and forgets old iterators. It sets
// itself again for as long as there can be either.
func (i *Interceptor) sweep() {
	t := i.tracker
	var overdue []detector.Observation
	t.mu.Lock()
	for _, c := range t.calls {
		if c.by != i {
			continue
		}
		i.idle = 0
		c.sweeps++
		if c.sweeps >= overdueSweeps {
			overdue = append(overdue, detector.Observation{Call: c.call, Shard: c.shard, Outcome: detector.Unanswered, Err: errUnanswered})
		}
	}
	t.age()
	i.idle++
	i.sweeper = nil
	if i.idle <= idleSweeps {
		i.planSweep()
	}
	t.mu.Unlock()

	for _, observation := range overdue {
		i.emit(observation)
	}
}
