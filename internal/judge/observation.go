package judge

import (
	"time"

	"github.com/kclguard/kclguard/codes"
)

// The services, as the SDK names them.
const (
	Kinesis  = "Kinesis"
	DynamoDB = "DynamoDB"
)

// The operations that mean more to the rules than their role.
const (
	getRecords       = "GetRecords"
	getShardIterator = "GetShardIterator"
	subscribeToShard = "SubscribeToShard"
	getItem          = "GetItem"
)

// Call is an operation on a resource. It converts to a detector.Call.
type Call struct{ Service, Operation, Name, Index string }

// IsStreamRead reports whether the call is one by which a consumer reads a stream.
func (c Call) IsStreamRead() bool {
	switch c.Operation {
	case "ListShards", getShardIterator, getRecords, subscribeToShard:
		return true
	default:
		return false
	}
}

// Outcome is what became of a call. The first seven are package detector's.
type Outcome int

// The outcomes.
const (
	Authorized Outcome = iota
	Empty              // an authorized read that returned no records
	Denied
	Errored
	Subscribed
	Unsubscribed
	Unanswered // the call is overdue
	Delivered  // an event has come through an open subscription
	Untraced   // a read has succeeded, but its stream cannot be told
	NoOutcome  // the observation is only its Event
)

// Disproves reports whether the outcome shows that a denial of the given kind is
// over. A read with no records may have had nothing to decrypt.
func (o Outcome) Disproves(denial codes.Kind) bool {
	return o == Authorized || o == Empty && denial != codes.KMS
}

func (o Outcome) allowed() bool { return o == Authorized || o == Empty }

func (o Outcome) failed() bool { return o == Denied || o == Errored }

func (o Outcome) troubled() bool { return o.failed() || o == Unanswered }

// Event is what a call shows of a shard, beyond its outcome. Those from ShardListed
// to Checkpointed are package detector's, plus one.
type Event int

// The events.
const (
	NoEvent Event = iota
	ShardListed
	ListEnded
	ShardEnded
	LeaseRead
	LeaseScanned
	LeaseProbed // its Outcome is Errored if the probe has failed
	LeaseTaken
	LeaseMissed
	LeaseDropped
	Checkpointed
	CheckpointMissed
	ShardOpened       // by GetShardIterator or SubscribeToShard
	GroupLeaseRenewed // by one of harlow's consumer groups
)

// Observation is all that one call shows.
type Observation struct {
	Call    Call
	Outcome Outcome
	Class   codes.Class // of Err
	Err     error
	Shard   string
	Probe   bool
	Worker  int // that made the call, as Judge.Begin has numbered it

	Event   Event
	Lease   Lease
	Batch   Batch
	From    *Position // of ShardOpened
	Parents [2]string // of ShardListed
	Closed  bool      // of ShardListed
}

// Lease is an item of the Go KCL's lease table. Timeout is in RFC 3339.
type Lease struct{ Owner, Checkpoint, Timeout string }

// Batch is the answer to a read.
type Batch struct {
	Records bool
	HasLag  bool
	Lag     time.Duration
	Oldest  int64  // when the first record arrived, in Unix milliseconds, if known
	Last    string // the sequence number of the last record, if known
}

// Position is a place in a shard, in the terms of GetShardIterator.
type Position struct {
	Type, SequenceNumber string
	Timestamp            time.Time
}

// SDKPosition is a position whose absent parts are nil, as the SDK wants them.
type SDKPosition struct {
	Type           string
	SequenceNumber *string
	Timestamp      *time.Time
}

// SDK returns the position for a request.
func (p Position) SDK() SDKPosition {
	at := SDKPosition{Type: p.Type}
	if p.SequenceNumber != "" {
		at.SequenceNumber = &p.SequenceNumber
	}
	if !p.Timestamp.IsZero() {
		at.Timestamp = &p.Timestamp
	}
	return at
}

// Latest is the Type of the position at a shard's tip.
const Latest = "LATEST"
