package judge

// After a failure, the judge collects evidence that its call is allowed again. It does not know
// the failure: it is told which call to watch.

import (
	"slices"
	"time"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
)

// Evidence is what has been seen of the call behind a failure, since that failure.
type Evidence struct {
	Call detector.Call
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
func (e Evidence) isProvedBy(o *detector.Observation) bool {
	allowed := o.Outcome.Disproves(e.Kind) || o.Outcome == detector.Delivered
	// Bad credentials fail every call of their client. Another stream or table may be
	// reached through another client.
	refusedEveryCall := e.Kind != codes.Permission && e.Kind != codes.KMS && e.Kind != codes.Missing
	sameResource := o.Call.Service == e.Call.Service && o.Call.Name == e.Call.Name
	return allowed && (o.Call == e.Call || refusedEveryCall && sameResource && !o.Probe)
}

// Await begins to collect evidence about a denial, in place of any other. A zero call ends that.
func (j *Judge) Await(call detector.Call, kind codes.Kind) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.awaited = Evidence{Call: call, Kind: kind}
}

func (j *Judge) weigh(o *detector.Observation, now time.Time) {
	e := &j.awaited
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
		j.changed = true
	case o.Call == e.Call:
		if o.Outcome == detector.Denied {
			e.AllowedAt = time.Time{}
		}
		if !o.Probe {
			e.Tries++
		}
	case e.Allowed() && o.Outcome == detector.Denied: // this call may now be the one to fix
		j.changed = true
	}
}

// addQuestion has probes ask about the call, until it is found to be allowed.
func (e Evidence) addQuestion(questions []detector.Question) []detector.Question {
	asked := slices.ContainsFunc(questions, func(q detector.Question) bool { return q.Call == e.Call })
	if !e.isAwaited() || e.Allowed() || asked {
		return questions
	}
	return append(questions, detector.Question{Call: e.Call, Needed: true, KMS: e.Kind == codes.KMS})
}

// Resume ends the wait for evidence, as the present worker runs. It returns the calls that are still denied.
func (j *Judge) Resume() []detector.Call {
	j.mu.Lock()
	defer j.mu.Unlock()
	sameAccess := j.awaited.ByProbe && j.awaited.Allowed() // an old worker's client has seen the fix too
	j.awaited = Evidence{}
	return j.lockout.Resume(sameAccess)
}
