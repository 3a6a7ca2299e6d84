package detector

import (
	"errors"
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/timing"
)

// RuleConfig configures a [Rule]. Its functions are required.
type RuleConfig struct {
	// Profile and Threshold are as in [Config].
	Profile   Profile
	Threshold time.Duration
	// ResetGap returns the longest pause within a streak, and the longest silence that is no stall.
	ResetGap func() time.Duration
	// Owns reports whether a call is to the consumer's own stream or tables.
	Owns func(Call) bool
}

// Worker is what a [Rule] is told of the worker, with each call and at each tick. The rule itself
// knows no shards and no leases.
type Worker struct {
	// HoldsShard is set if a lease or an open subscription shows that it is reading now.
	HoldsShard bool
	// Supervised is set if a stop leads to a new worker.
	Supervised bool
	// StandsBy is set if the application has said that it means to read nothing.
	StandsBy bool
	// Recovering is set while an earlier failure stands.
	Recovering bool

	// BatchesUnseen is set if nothing shows what it does between two reads. The next two matter only then.
	BatchesUnseen bool
	// InBatch is set if some shard's last read returned records.
	InBatch bool
	// LastInBatch is when it was last known to work on a batch.
	LastInBatch time.Time

	// The rest is about the call at hand.

	// Routine is set if a worker that has stalled would make the call too.
	Routine bool
	// HandsOver is set if its error only means that a peer has taken the shard over.
	HandsOver bool
	// OtherSubscriptions counts those that it has open on other shards.
	OtherSubscriptions int
	// SkippedNothing is set if it has read to the shard's tip, from a record or from the start.
	SkippedNothing bool
}

// Verdict says that the worker is locked out, and must be stopped.
type Verdict struct {
	Streak  Streak
	Stalled bool // the worker no longer retries
}

// Rule applies the lock-out rule. It is not safe for concurrent use, but for [Rule.Role] and [Rule.Needs].
type Rule struct {
	profile  Profile
	times    timing.Settings
	resetGap func() time.Duration
	owns     func(Call) bool

	streaks []*streak // in the order in which they opened; they can outlive a worker

	// These are the present worker's.
	pace           pace
	lastHeld       time.Time // when it last held a shard
	lastSignOfLife time.Time
	lastDenial     Streak

	changed bool
	endings []Ending
}

// Ending is the end of a streak that was shown.
type Ending struct {
	Streak    Streak
	Succeeded bool // the call has, and is not merely no longer made
}

// NewRule returns a rule that has seen no call, or an error that names the field that makes no sense.
func NewRule(cfg RuleConfig) (*Rule, error) {
	if cfg.ResetGap == nil || cfg.Owns == nil {
		return nil, errors.New("the ResetGap and Owns functions are required")
	}
	profile, err := cfg.Profile.resolve()
	err = errors.Join(err, timing.Default("Threshold", &cfg.Threshold, timing.DefaultThreshold))
	if err != nil {
		return nil, err
	}
	return &Rule{profile: profile, times: timing.Settings{Threshold: cfg.Threshold}, resetGap: cfg.ResetGap, owns: cfg.Owns}, nil
}

// Observe takes in the outcome of a call. It returns nil unless that locks the worker out. It keeps no hold of o.
func (r *Rule) Observe(o *Observation, w Worker, now time.Time) *Verdict {
	if o.Outcome == Untraced {
		r.pace.noteRead(now)
		return nil
	}
	if !o.Probe && o.Call.Service == Kinesis && r.owns(o.Call) {
		r.pace.note(o, now)
	}
	r.noteHolding(w, now)
	if r.isSignOfLife(o, w) {
		r.lastSignOfLife = now
	}
	r.expire(w, now)

	switch o.Outcome {
	case Denied:
		return r.onDenied(o, w, now)
	case Errored, Unanswered:
		r.onError(o, w, now)
	case Authorized, Empty, Delivered, Heartbeat:
		r.onSuccess(o, w)
	default:
	}
	return nil
}

// NoteRead can take the place of Observe for a read of the worker's that has succeeded, while there is no streak.
func (r *Rule) NoteRead(now time.Time) { r.pace.noteRead(now) }

// onSuccess sets a success against the denials and the errors of its call.
func (r *Rule) onSuccess(o *Observation, w Worker) {
	if s := r.denialsOf(o.Call); s != nil {
		r.onAllowed(s, o, w)
	}
	if o.Probe {
		return
	}
	if s := r.errorsOf(o.Call); s != nil {
		r.repay(s, o.Shard)
	}
	if o.Call.Operation == api.GetShardIterator {
		r.ForgetExpiredIterator()
	}
}

// Tick applies what time alone decides. It returns nil unless the worker has stalled.
func (r *Rule) Tick(w Worker, now time.Time) *Verdict {
	r.Age(w, now)
	return r.checkStall(w, now)
}

// Age takes the place of Tick while no worker is at work, and so none can stall.
func (r *Rule) Age(w Worker, now time.Time) {
	r.noteHolding(w, now)
	r.expire(w, now)
	if !w.Recovering {
		r.dropProbesFindings()
	}
}

// NextDeadline returns how long it is until a reset gap runs out, or else limit. A tick at that
// time makes the rule exact.
func (r *Rule) NextDeadline(now time.Time, limit time.Duration) time.Duration {
	for _, s := range r.streaks {
		for _, from := range []time.Time{s.Last, r.lastSignOfLife} {
			if left := from.Add(r.resetGap() + time.Nanosecond).Sub(now); left > 0 {
				limit = min(limit, left)
			}
		}
	}
	return limit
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

// OwnDenials returns the present worker's denials that still stand, and its very last one, which may be zero.
func (r *Rule) OwnDenials() (standing []Streak, last Streak) {
	for _, s := range r.streaks {
		if s.isDenial() && s.Own && (s.refused || !s.over) {
			standing = append(standing, s.Streak)
		}
	}
	return standing, r.lastDenial
}

// HasStreaks reports whether time alone can still change anything.
func (r *Rule) HasStreaks() bool { return len(r.streaks) > 0 }

// TableFails reports whether the worker's last attempt at an essential call to its tables has failed.
func (r *Rule) TableFails() bool {
	return slices.ContainsFunc(r.streaks, func(s *streak) bool {
		return s.Call.Service == DynamoDB && s.Role == Essential && !s.failingSince.IsZero()
	})
}

// StillFails reports whether the call has failed within the reset gap, and has not been found to work since.
func (r *Rule) StillFails(call Call, now time.Time) bool {
	return slices.ContainsFunc(r.streaks, func(s *streak) bool {
		return s.Call == call && !s.over && now.Sub(s.Last) <= r.resetGap()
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
