// Package health describes a consumer's state, and has a ready-made subscriber
// that turns changes of state into alerts and stored records.
package health

import (
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/diagnosis"
)

// State is the consumer's condition in a word.
type State string

// The states.
const (
	Starting State = "starting" // the worker has not started yet
	Running  State = "running"  // no call is failing, and no shard is known to stand still
	Degraded State = "degraded" // something is wrong, and may pass by itself
	Failed   State = "failed"   // AWS has locked the consumer out, or it was stopped for a stuck shard or its silence
	Stopped  State = "stopped"  // the consumer was ended, and had not failed
)

// Status is the consumer's condition in full. Its JSON is what a guard's handler
// serves. It holds no secret, but it may hold ARNs.
type Status struct {
	Stream string `json:"stream"`
	State  State  `json:"state"`
	// Message says on one line why the state is degraded or failed.
	Message string `json:"message,omitempty"`
	// Failure is set if the state is failed.
	Failure *Problem `json:"failure,omitempty"`
	// Waiting says why Supervise has not started a new worker: what probes or its
	// readiness check have found, or that the old worker has not stopped.
	Waiting string `json:"waiting,omitempty"`
	// Problems lists the calls that are failing and the shards that do not move, oldest
	// first. It holds the first 20 of each kind: "denial", "error", and each symptom.
	Problems []Problem `json:"problems,omitempty"`
	// MoreProblems counts, by kind, those that are left out.
	MoreProblems map[string]int `json:"more_problems,omitempty"`
	// Progress is zero until the consumer has listed a shard, read or checkpointed.
	Progress Progress `json:"progress,omitzero"`
}

// Problem is a call that is denied or keeps failing in another way, or a symptom.
// The diagnosis is of one of its errors, and not always of the latest. It always has
// a remedy.
type Problem struct {
	diagnosis.Diagnosis
	Role  detector.Role `json:"role"`
	Since time.Time     `json:"since"`
	// Shard is the one with the symptom, or the only one on which the call fails.
	Shard string `json:"shard,omitempty"`
	// Stuck is set if the worker believes that it owns the shard, but does not read
	// it. The call is then the one whose failure led to that, and Kind is empty.
	Stuck bool `json:"stuck,omitempty"`
	// Symptom is set if the problem is one of progress. Kind is then empty.
	Symptom Symptom `json:"symptom,omitempty"`
	// ExpiresAt is when the oldest unread record leaves the stream. It is set on a
	// symptom and on a failure, if the consumer's position is known.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// Stack is where the reader of a shard waits that is hung or in a long batch, if its goroutine was found. It has a line
	// for each call, the innermost first, and no values of arguments. A status repeats the same
	// stack at most four times.
	Stack string `json:"stack,omitempty"`
	// SequenceNumber is that of the first record which a hung shard is not known to have got past.
	SequenceNumber string `json:"sequence_number,omitempty"`
}

// Subscriber is told of each change of state or message, in order.
type Subscriber func(from, to Status)
