// Package fact is what one call shows of shards and leases, beyond the outcome that package detector
// gets. It knows no SDK.
package fact

import (
	"cmp"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/goroutines"
	"github.com/kclguard/kclguard/internal/tenure"
)

// NoOutcome is the outcome of an observation that is only its Event. The lock-out rule gets none of those.
const NoOutcome detector.Outcome = -1

// Event is what a call shows of a shard, beyond its outcome.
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
	ShardOpened         // by GetShardIterator or SubscribeToShard
	ShardNamed          // as a child, by its parent's last read
	FilteredListEnded   // a listing that may have left shards out
	SubscriptionDrained // the SDK has read the last of its events

	// These are about a row of another library's table.
	RowRead
	RowClaimed  // or renewed
	RowReleased // or found to be another's by a write
	RowSaved    // with a checkpoint, and no word on its owner
	RowMissed   // a checkpoint was not saved
	CheckpointAskedFor
)

// IsOfRow reports whether the event is about a row of another library's table.
func (e Event) IsOfRow() bool { return e >= RowRead }

// Observation is all that one call shows.
type Observation struct {
	detector.Observation
	Worker *tenure.Tenure // that made the call

	Event   Event
	Lease   Lease
	Batch   Batch
	From    *Position // of a call that opens a shard
	Carried bool      // From is the guard's, and not the worker's
	Parents [2]string // of ShardListed and ShardNamed
	Closed  bool      // of ShardListed

	// Chain counts up with each opening of a shard. A read or an event has that of the opening which led to it.
	Chain uint64
	// Goroutine has made the call. It is known for a listing, a denial, a release, an opening, and the first read after one.
	Goroutine goroutines.ID
}

// AsksForLatest reports whether the worker has asked to open a shard at LATEST, wherever that has got it.
func (o *Observation) AsksForLatest() bool { return o.Carried || o.From.Type == Latest }

// Step is what a call to Kinesis means for the reader of a shard.
type Step int

// The steps.
const (
	NoStep      Step = iota
	Opened           // it has got an iterator or a subscription
	Read             // it has got a batch, which may be empty
	Settled          // its subscription has stayed open, or has ended cleanly
	ReadFailed       // it has got an error
	ReadOverdue      // it still waits for an answer
	Closed           // its subscription has ended
)

// Step returns what the observation means for a shard's reader. A probe is no reader.
func (o *Observation) Step() Step {
	switch {
	case o.Call.Service != detector.Kinesis || o.Outcome == NoOutcome || o.Probe:
		return NoStep
	case o.Outcome == detector.Unsubscribed:
		return Closed
	case o.Outcome == detector.Unanswered:
		return ReadOverdue
	case o.Outcome.Failed():
		return ReadFailed
	case o.Outcome == detector.Subscribed || o.Call.Operation == api.GetShardIterator:
		return Opened
	case o.Outcome.IsEvent() || o.Call.Operation == api.GetRecords:
		return Read
	case o.Shard != "":
		return Settled
	default:
		return NoStep
	}
}

// Lease is an item of the Go KCL's lease table. Timeout is in RFC 3339.
type Lease struct{ Owner, Checkpoint, Timeout string }

// Sign is what an item shows of its table.
type Sign int

// The signs.
const (
	NoSign       Sign = iota
	OwnLayout         // its key is a shard, in no library's layout
	OfSomeStream      // it is a library's lease or checkpoint, and names no stream
	OfThisStream      // it is one, and names the stream
)

// Batch is the answer to a read, or an event of a subscription.
type Batch struct {
	Records int
	HasLag  bool
	Lag     time.Duration
	// Waited is for how long, at most, an event has lain in the client. Its Lag leaves that out.
	Waited time.Duration
	// Oldest and Newest are when the first and the last record arrived, in Unix milliseconds, if known.
	Oldest, Newest int64
	// First and Last are their sequence numbers, if known.
	First, Last string
	// FullAt is the read's limit, if it has returned that many records and could have asked for more.
	FullAt int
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

// The types of position that the rules tell apart.
const (
	Latest              = "LATEST"
	TrimHorizon         = "TRIM_HORIZON"
	AtTimestamp         = "AT_TIMESTAMP"
	AtSequenceNumber    = "AT_SEQUENCE_NUMBER"
	AfterSequenceNumber = "AFTER_SEQUENCE_NUMBER"
)

// After returns the position that follows a record.
func After(sequenceNumber string) Position {
	return Position{Type: AfterSequenceNumber, SequenceNumber: sequenceNumber}
}

// IsLater compares two sequence numbers, which are decimal and of any length.
func IsLater(a, b string) bool { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) > 0 }
