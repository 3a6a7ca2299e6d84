package health

import "time"

// Symptom is a way in which a consumer fails to make progress, whatever the cause.
type Symptom string

// The symptoms.
const (
	Unread    Symptom = "unread"    // an open shard has no reader
	Hung      Symptom = "hung"      // a shard has a reader, and gets no further
	Behind    Symptom = "behind"    // a shard moves, but too slowly
	Unwatched Symptom = "unwatched" // the guard does not see the consumer's calls
)

// ShardState says who reads a shard, as far as this worker can tell.
type ShardState string

// The states of a shard.
const (
	ShardReading ShardState = "reading" // this worker does
	ShardPeer    ShardState = "peer"    // its lease was last seen live under another name
	ShardUnread  ShardState = "unread"  // nobody does
	ShardUnknown ShardState = "unknown" // this worker cannot tell
	ShardWaiting ShardState = "waiting" // it has an unfinished parent
)

// Shard describes an unfinished shard. What is not known is left zero.
type Shard struct {
	Shard string     `json:"shard"`
	State ShardState `json:"state"`
	// Owner is the name on its lease, when that was last seen.
	Owner string `json:"owner,omitempty"`
	// LagSeconds is the age of its oldest record that is not known to be processed.
	LagSeconds *float64  `json:"lag_seconds,omitempty"`
	LastRead   time.Time `json:"last_read,omitzero"`
	// UnsavedSince is when the worker got its oldest records with no checkpoint after them.
	UnsavedSince time.Time `json:"unsaved_since,omitzero"`
	// Stack is that of a [Problem]. It is there once the reader has stayed away for 5 minutes, or
	// MaxBatchTime if that is less. Only the first 20 have one.
	Stack string `json:"stack,omitempty"`
}
