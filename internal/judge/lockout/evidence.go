package lockout

// After a failure, the rule collects evidence that its call is allowed again. It does not know
// the failure: it is told which call to watch.

import (
	"slices"
	"time"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/internal/fact"
)

// Evidence is what has been seen of the call behind a failure, since that failure.
type Evidence struct {
	Call fact.Call
	Kind codes.Kind
	// AllowedAt is when the call was found to be allowed. It is zero until then, and
	// again once the call is denied.
	AllowedAt time.Time
	ByProbe   bool
	// Tries counts the worker's attempts that proved nothing.
	Tries int
}

func (e Evidence) isAwaited() bool { return e.Call.Operation != "" }

// Allowed reports whether the call has been found to be allowed.
func (e Evidence) Allowed() bool { return !e.AllowedAt.IsZero() }

// isFinal reports whether the worker itself has been allowed the call.
func (e Evidence) isFinal() bool { return e.Allowed() && !e.ByProbe }

// isProvedBy reports whether an observation shows that the denial is over.
func (e Evidence) isProvedBy(o *fact.Observation) bool {
	allowed := o.Outcome.Disproves(e.Kind) || o.Outcome == fact.Delivered && o.Batch.Records
	// Bad credentials fail every call of their client. Another stream or table may be
	// reached through another client.
	refusedEveryCall := e.Kind != codes.Permission && e.Kind != codes.KMS && e.Kind != codes.Missing
	sameResource := o.Call.Service == e.Call.Service && o.Call.Name == e.Call.Name
	return allowed && (o.Call == e.Call || refusedEveryCall && sameResource && !o.Probe)
}

// Await begins to collect evidence about a denial, in place of any other. A zero call ends that.
func (r *Rule) Await(call fact.Call, kind codes.Kind) { r.awaited = Evidence{Call: call, Kind: kind} }

// Awaited returns the evidence so far.
func (r *Rule) Awaited() Evidence { return r.awaited }

func (r *Rule) weigh(o *fact.Observation, now time.Time) {
	e := &r.awaited
	if !e.isAwaited() || e.isFinal() {
		return
	}
	switch {
	case e.isProvedBy(o):
		if e.Allowed() && o.Probe {
			return // a second probe adds nothing
		}
		e.AllowedAt = now
		e.ByProbe = o.Probe
		r.changed = true
	case o.Call == e.Call:
		if o.Outcome == fact.Denied {
			e.AllowedAt = time.Time{}
		}
		if !o.Probe {
			e.Tries++
		}
	case e.Allowed() && o.Outcome == fact.Denied: // this call may now be the one to fix
		r.changed = true
	}
}

// Resume ends the wait for evidence, as the present worker runs. The denials that it has
// not met itself came through the clients of earlier workers. They are forgotten, unless
// a probe through those clients has seen the fix. Resume returns the calls that are
// still denied.
func (r *Rule) Resume() (denied []fact.Call) {
	sameAccess := r.awaited.ByProbe && r.awaited.Allowed()
	r.awaited = Evidence{}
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
func (r *Rule) WorksAgain(o *fact.Observation, w Worker, now time.Time) bool {
	holdsItUp := func(s *streak) bool {
		needed := s.Role == Essential || s.Role == Discovery && !r.reading(w, now)
		return s.isDenial() && s.shown && !s.OnlyProbed && needed
	}
	return !o.Outcome.Troubled() && r.isSignOfLife(o, w) && !slices.ContainsFunc(r.streaks, holdsItUp)
}

// Question asks whether a call is allowed.
type Question struct {
	Call fact.Call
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
		if !s.shown || !s.isDenial() || !r.Owns(s.Call) {
			continue
		}
		q := Question{Call: s.Call, Needed: s.Role != Absorbed, KMS: s.isKMS()}
		if q.Needed && !s.failingSince.IsZero() {
			q.Due = s.failingSince.Add(r.Times.Threshold)
		}
		questions = append(questions, q)
	}

	e := r.awaited
	asked := slices.ContainsFunc(questions, func(q Question) bool { return q.Call == e.Call })
	if e.isAwaited() && !e.Allowed() && !asked {
		questions = append(questions, Question{Call: e.Call, Needed: true, KMS: e.Kind == codes.KMS})
	}
	return questions
}
