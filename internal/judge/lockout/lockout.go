// Package lockout decides whether AWS has locked a worker out.
//
// Its model is the streak: a run of denials of one call. A streak that has lasted for the
// threshold is a failure, if the call's role says that the worker needs it. So is a worker that
// falls silent after a denial. Runs of other errors are streaks too, but stop nothing.
//
// It knows no shards and no leases. What it needs of those, it is told in a [Worker].
//
// rule.go is docs/rule.md, number by number, and blame.go is its last rule. The other files keep
// the books.
package lockout

import (
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/timing"
)

// Config configures a [Rule].
type Config struct {
	Roles
	Times timing.Settings
	// Stall and ReportSilence are those of detector.Profile.
	Stall, ReportSilence bool
	// Probes is set if the rule's [Rule.Questions] get an answer.
	Probes bool
}

// Worker is what the rule is told of the worker, with each call and at each tick.
type Worker struct {
	// HoldsShard is set if a lease or an open subscription shows that it is reading now.
	HoldsShard bool
	LastRead   time.Time
	// Supervised is set if a stop leads to a new worker.
	Supervised bool
	// StandsBy is set if the application has said that it means to read nothing.
	StandsBy bool

	// BatchesUnseen is set if nothing shows what it does between two reads. The next three matter only then.
	BatchesUnseen bool
	InBatch       bool // some shard's last read returned records
	// LastInBatch is when it last had a batch in hand.
	LastInBatch  time.Time
	ReadDenied   bool          // its last read was
	LongestPause time.Duration // between two reads, with no failed one between them

	// The rest is about the call at hand.

	// Routine is set if a worker that has stalled would make the call too.
	Routine bool
	// HandsOver is set if its error only means that a peer has taken the shard over.
	HandsOver bool
	// OtherSubscriptions counts those that it has open on other shards.
	OtherSubscriptions int
	// AtFixedPlace is set if it has opened the shard at a record or at the start, and not at a time.
	AtFixedPlace bool
}

// Failure says that the worker is locked out.
type Failure struct {
	Streak  Streak
	Stalled bool
}

// Rule applies the lock-out rule. It is not safe for concurrent use.
type Rule struct {
	Config

	// These outlive a worker.
	streaks []*streak // in the order in which they opened
	awaited Evidence

	// These are the present worker's.
	lastHeld       time.Time // when it last held a shard
	lastSignOfLife time.Time
	lastDenial     Streak // for Blame, in case its streak has ended

	changed bool
	endings []Ending
}

// Ending is the end of a streak that was shown.
type Ending struct {
	Streak    Streak
	Succeeded bool // the call has, and is not merely no longer made
}

// New returns a rule that has seen no call.
func New(cfg Config) *Rule { return &Rule{Config: cfg} }

// Observe takes in the outcome of a call. It returns nil unless that locks the worker out.
func (r *Rule) Observe(o *fact.Observation, w Worker, now time.Time) *Failure {
	r.noteHolding(w, now)
	if r.isSignOfLife(o, w) {
		r.lastSignOfLife = now
	}
	r.expire(w, now)
	r.weigh(o, now)

	switch o.Outcome {
	case fact.Denied:
		return r.onDenied(o, w, now)
	case fact.Errored, fact.Unanswered:
		r.onError(o, w, now)
	case fact.Authorized, fact.Empty, fact.Delivered:
		r.onSuccess(o, w)
	default:
	}
	return nil
}

// onSuccess sets a success against the denials and the errors of its call.
func (r *Rule) onSuccess(o *fact.Observation, w Worker) {
	if s := r.denialsOf(o.Call); s != nil {
		r.onAllowed(s, o, w)
	}
	if o.Probe {
		return
	}
	if s := r.errorsOf(o.Call); s != nil {
		r.repay(s, o.Shard)
	}
	if o.Call.Operation == fact.GetShardIterator {
		r.ForgetExpiredIterator()
	}
}

// Tick applies what time alone decides about the streaks.
func (r *Rule) Tick(w Worker, now time.Time) {
	r.noteHolding(w, now)
	r.expire(w, now)
	r.dropProbesFindings()
}

// NextDeadline returns how long it is until a reset gap runs out, or else limit. A tick at that
// time makes the rule exact.
func (r *Rule) NextDeadline(now time.Time, limit time.Duration) time.Duration {
	for _, s := range r.streaks {
		for _, from := range []time.Time{s.Last, r.lastSignOfLife} {
			if left := from.Add(r.Times.ResetGap() + time.Nanosecond).Sub(now); left > 0 {
				limit = min(limit, left)
			}
		}
	}
	return limit
}

// EndWorker keeps only the denials that probes can follow, and stops their clocks. Without
// probes the streaks stay as they are, to be shown with the failure.
func (r *Rule) EndWorker() {
	if !r.Probes {
		return
	}
	r.streaks = slices.DeleteFunc(r.streaks, func(s *streak) bool { return !s.isDenial() || !s.shown })
	for _, s := range r.streaks {
		s.failingSince = time.Time{}
		s.refused = false
		s.Silent = false
	}
}

// BeginWorker turns to a new worker. Only after a restart with probes do any streaks stay.
func (r *Rule) BeginWorker(restart bool) {
	if !restart || !r.Probes {
		r.streaks = nil
	}
	for _, s := range r.streaks {
		s.Own = false
	}
	r.lastHeld = time.Time{}
	r.lastSignOfLife = time.Time{}
	r.lastDenial = Streak{}
	r.endings = nil
}

// Streaks returns those that are shown, oldest first.
func (r *Rule) Streaks() (shown []Streak) {
	for _, s := range r.streaks {
		if s.shown {
			shown = append(shown, s.Streak)
		}
	}
	slices.SortStableFunc(shown, func(a, b Streak) int { return a.Since.Compare(b.Since) })
	return shown
}

// HasStreaks reports whether time alone can still change anything.
func (r *Rule) HasStreaks() bool { return len(r.streaks) > 0 }

// TableFails reports whether the worker's last attempt at an essential call to its tables has failed.
func (r *Rule) TableFails() bool {
	return slices.ContainsFunc(r.streaks, func(s *streak) bool {
		return s.Call.Service == fact.DynamoDB && s.Role == Essential && !s.failingSince.IsZero()
	})
}

// StillFails reports whether the call has failed within the reset gap, and has not been found to work since.
func (r *Rule) StillFails(call fact.Call, now time.Time) bool {
	return slices.ContainsFunc(r.streaks, func(s *streak) bool {
		return s.Call == call && !s.over && now.Sub(s.Last) <= r.Times.ResetGap()
	})
}

// TakeChange reports whether there has been news since it was last called.
func (r *Rule) TakeChange() bool {
	changed := r.changed
	r.changed = false
	return changed
}

// TakeEndings returns the streaks that have ended since it was last called.
func (r *Rule) TakeEndings() []Ending {
	endings := r.endings
	r.endings = nil
	return endings
}
