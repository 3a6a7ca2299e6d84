package judge

import (
	"slices"
	"time"

	"github.com/kclguard/kclguard/codes"
)

// Evidence is what has been seen of the call behind a failure, since that failure.
type Evidence struct {
	Call Call
	Kind codes.Kind
	// AllowedAt is when the call was found to be allowed. It is zero until then, and
	// again once the call is denied.
	AllowedAt time.Time
	ByProbe   bool
	// Tries counts the worker's attempts that proved nothing.
	Tries int
}

func (e *Evidence) pending() bool { return e.Call.Operation != "" }

// Await begins to collect evidence about a denial, in place of any other.
func (j *Judge) Await(call Call, kind codes.Kind) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.awaited = Evidence{Call: call, Kind: kind}
}

func (j *Judge) weigh(o *Observation, now time.Time) {
	e := &j.awaited
	// Bad credentials fail every call of their client. Another stream or table may be
	// reached through another client.
	refusedEveryCall := e.Kind != codes.Permission && e.Kind != codes.KMS && e.Kind != codes.Missing
	sameResource := o.Call.Service == e.Call.Service && o.Call.Name == e.Call.Name
	proves := o.Outcome.Disproves(e.Kind) || o.Outcome == Delivered && o.Batch.Records
	switch proven := !e.AllowedAt.IsZero(); {
	case !e.pending() || proven && !e.ByProbe:
	case proves && (o.Call == e.Call || refusedEveryCall && sameResource && !o.Probe):
		if !proven || !o.Probe {
			e.AllowedAt, e.ByProbe, j.changed = now, o.Probe, true
		}
	case o.Call == e.Call:
		if o.Outcome == Denied {
			e.AllowedAt = time.Time{}
		}
		if !o.Probe {
			e.Tries++
		}
	case proven && o.Outcome == Denied: // this call may now be the one to fix
		j.changed = true
	}
}

// Resume ends the wait for evidence, as the present worker runs. The denials that it has
// not met itself came through the clients of earlier workers. They are forgotten, unless
// a probe through those clients has seen the fix. Resume returns the calls that are
// still denied.
func (j *Judge) Resume() (denied []Call) {
	j.mu.Lock()
	defer j.mu.Unlock()
	sameAccess := j.awaited.ByProbe && !j.awaited.AllowedAt.IsZero()
	for _, s := range slices.Backward(j.streaks) {
		switch {
		case !s.Class.Terminal():
		case s.worker != j.number && (s.over || !sameAccess):
			j.forget(s, s.over)
		default:
			denied = append(denied, s.Call)
		}
	}
	j.awaited = Evidence{}
	return denied
}
