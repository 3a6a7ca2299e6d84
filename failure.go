package kclguard

import (
	"strings"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/diagnosis"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/judge"
	"github.com/kclguard/kclguard/internal/symptom"
)

// Failure says that AWS has locked the consumer out, why, and what to do. Under
// [Guard.Supervise] it may instead say that a shard is stuck, or that a loop has fallen silent. It is an
// error as a pointer. Its fields and its text hold no secret.
type Failure struct {
	// Stream is the consumer's stream.
	Stream string `json:"stream"`
	// Since is the time of the call's first denial, or at which the shard was left.
	Since time.Time `json:"since"`
	// Stalled is set if the worker has stopped retrying the call.
	Stalled bool `json:"stalled"`
	// Stuck is set if the failure is a stuck shard. Its Kind is then empty, as with any Symptom.
	Stuck bool `json:"stuck,omitempty"`
	// Shard is the stuck shard, or the only one on which the call was denied.
	Shard string `json:"shard,omitempty"`
	// Symptom is empty for a lock-out, and otherwise unread.
	Symptom health.Symptom `json:"symptom,omitempty"`
	// ExpiresAt is when the oldest unread record leaves the stream, if that is known.
	ExpiresAt time.Time `json:"expires_at,omitzero"`

	// Diagnosis holds the call, AWS's answer and the remedy.
	diagnosis.Diagnosis

	retention time.Duration // by which ExpiresAt goes
	call      detector.Call
	role      detector.Role
	err       error // the SDK's
	startErr  error // redacted; set if the denial made Start fail
}

func (r *reporter) newFailure(verdict judge.Verdict, snap judge.Snapshot) *Failure {
	verdict.Trouble.Streak = verdict.Streak
	p := r.diagnose(verdict.Trouble, snap.Sightings)
	if !p.Stuck {
		p.ExpiresAt = snap.ExpiresAt
	}
	if !r.supervised { // so no position can be carried over
		p.Remedy += symptom.Gap(r.judge.Exposed())
	}
	return &Failure{
		Stream:    r.stream,
		Since:     p.Since,
		Stalled:   verdict.Stalled,
		Stuck:     p.Stuck,
		Shard:     p.Shard,
		Symptom:   p.Symptom,
		ExpiresAt: p.ExpiresAt,
		Diagnosis: p.Diagnosis,
		retention: snap.Retention,
		call:      verdict.Streak.Call,
		role:      p.Role,
		err:       verdict.Streak.Err,
	}
}

func (f *Failure) problem() health.Problem {
	return health.Problem{
		Diagnosis: f.Diagnosis,
		Role:      f.role,
		Since:     f.Since,
		Shard:     f.Shard,
		Stuck:     f.Stuck,
		Symptom:   f.Symptom,
		ExpiresAt: f.ExpiresAt,
	}
}

// withRetention returns the failure as it is under a retention that has become known since. OnFailure
// may still have f, so a change is made to a copy.
func (f *Failure) withRetention(retention time.Duration) *Failure {
	if f.ExpiresAt.IsZero() || f.Symptom != "" || retention == 0 || retention == f.retention {
		return f
	}
	later := *f
	later.ExpiresAt = f.ExpiresAt.Add(retention - f.retention)
	later.retention = retention
	return &later
}

// curedByStarting reports whether a new worker that starts has disproved the failure.
func (f *Failure) curedByStarting() bool { return f.startErr != nil || f.Symptom != "" }

// Error gives the stream, the call, AWS's text and the remedy, on one line.
func (f *Failure) Error() string {
	what, deadline := " is locked out: "+f.String(), symptom.Expiry(f.ExpiresAt)
	switch {
	case f.Stuck:
		what = " has a stuck shard. " + f.Message
		deadline = "" // the message has it
	case f.Symptom != "":
		what = " has fallen silent. " + f.Message
	}
	if f.startErr != nil {
		what += ". Start returned: " + f.startErr.Error()
	}
	return "kclguard: the consumer of stream " + f.Stream + strings.TrimSuffix(what, ".") + "." + deadline + " " + f.Remedy
}

// Unwrap returns the SDK's error as it came. Unlike the failure, its text can echo
// a session token: do not log it.
func (f *Failure) Unwrap() error { return f.err }

// sameCause reports whether one fix would cure both failures.
func (f *Failure) sameCause(other *Failure) bool {
	return f.Kind == other.Kind && f.Code == other.Code && f.Symptom == other.Symptom &&
		f.Action == other.Action && f.Resource == other.Resource && f.PolicyType == other.PolicyType
}
