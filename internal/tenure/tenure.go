// Package tenure says which worker is at work, and whether it has ended. The session of a
// worker ends its tenure. The tap, the judge, the prober and the reporter only ask.
//
// A tenure ends as the worker is told to stop. The worker may then still finish a batch, and its
// calls go on showing where its shards are until the tenure is over.
package tenure

import (
	"sync"
	"sync/atomic"
)

// Tenure is the time in which one worker's calls count. It is safe for concurrent use.
type Tenure struct {
	number     int
	supervised bool
	ended      atomic.Bool
	attended   atomic.Bool
	done       chan struct{}
	once       sync.Once
}

// New returns the tenure that a guard has before Run or Supervise.
func New() *Tenure { return &Tenure{done: make(chan struct{})} }

// Next returns the tenure of the worker that follows. Supervised is set if another can follow that one.
func (t *Tenure) Next(supervised bool) *Tenure {
	return &Tenure{number: t.number + 1, supervised: supervised, done: make(chan struct{})}
}

// IsSupervised reports whether a stop of the worker leads to a new one.
func (t *Tenure) IsSupervised() bool { return t.supervised }

// OnlyWatched reports whether the calls are of a worker that the guard has not started.
func (t *Tenure) OnlyWatched() bool { return t.number == 0 }

// IsRestart reports whether the guard has started another worker before this one.
func (t *Tenure) IsRestart() bool { return t.number > 1 }

// End is idempotent.
func (t *Tenure) End() {
	t.ended.Store(true)
	t.once.Do(func() { close(t.done) })
}

// Ended reports whether End has been called.
func (t *Tenure) Ended() bool { return t.ended.Load() }

// Done returns a channel that End closes.
func (t *Tenure) Done() <-chan struct{} { return t.done }

// Attend notes that the guard runs the worker or waits for it, until leave is called.
func (t *Tenure) Attend() (leave func()) {
	t.attended.Store(true)
	return func() { t.attended.Store(false) }
}

// IsAttended reports whether the guard runs the worker, or waits for it to stop.
func (t *Tenure) IsAttended() bool { return t.attended.Load() }

// Over reports whether the tenure has ended, and the guard no longer waits for the worker.
func (t *Tenure) Over() bool { return t.Ended() && !t.IsAttended() }
