package detector

import (
	"slices"
	"time"
)

// Probes can follow a denial after its worker has gone. This file has what a guard needs for that: which
// calls to ask about, and which streaks pass from one worker to the next.

// Question asks whether a call is allowed.
type Question struct {
	Call Call
	// Needed is set if the consumer cannot do without the call.
	Needed bool
	// Due, unless zero, is when an answer would decide a failure.
	Due time.Time
	// KMS is set if the read must be repeated as it was, to meet the same records.
	KMS bool
}

// Questions returns the calls that probes should ask about.
func (r *Rule) Questions() (questions []Question) {
	for _, s := range r.streaks {
		if !s.shown || !s.isDenial() || !r.owns(s.Call) {
			continue
		}
		q := Question{Call: s.Call, Needed: s.Role != Absorbed, KMS: s.isKMS()}
		if q.Needed && !s.failingSince.IsZero() {
			q.Due = s.failingSince.Add(r.times.Threshold)
		}
		questions = append(questions, q)
	}
	return questions
}

// EndWorker keeps only the denials that probes can follow, and stops their clocks.
func (r *Rule) EndWorker() {
	r.streaks = slices.DeleteFunc(r.streaks, func(s *streak) bool { return !s.isDenial() || !s.shown })
	for _, s := range r.streaks {
		s.failingSince = time.Time{}
		s.refused = false
		s.Silent = false
	}
}

// BeginWorker turns to a new worker, which may inherit the streaks that EndWorker has kept.
func (r *Rule) BeginWorker(inherits bool) {
	if !inherits {
		r.streaks = nil
	}
	for _, s := range r.streaks {
		s.Own = false
	}
	r.pace = pace{}
	r.lastHeld = time.Time{}
	r.lastSignOfLife = time.Time{}
	r.lastDenial = Streak{}
	r.endings = nil
}

// Resume is called once a failure is over. The denials that the present worker has not met itself came
// through the clients of earlier ones. They are forgotten, unless it is known to have the same access.
// Resume returns the calls that are still denied.
func (r *Rule) Resume(sameAccess bool) (denied []Call) {
	r.dropProbesFindings()
	for _, s := range slices.Backward(r.streaks) {
		switch {
		case !s.isDenial():
		case !s.Own && s.over:
			r.forget(s, succeeded)
		case !s.Own && !sameAccess:
			r.forget(s, ceased)
		default:
			denied = append(denied, s.Call)
		}
	}
	return denied
}

// WorksAgain is for a worker that has been left running after its failure. It reports whether the call
// shows it at work, with no denial standing that it cannot do with. A probe cannot show that it is still there.
func (r *Rule) WorksAgain(o *Observation, w Worker, now time.Time) bool {
	holdsItUp := func(s *streak) bool {
		needed := s.Role == Essential || s.Role == Discovery && !r.reading(w, now)
		return s.isDenial() && s.shown && !s.OnlyProbed && needed
	}
	return !o.Outcome.Troubled() && r.isSignOfLife(o, w) && !slices.ContainsFunc(r.streaks, holdsItUp)
}
