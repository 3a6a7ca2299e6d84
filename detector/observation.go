package detector

import (
	"strings"
	"time"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/internal/api"
)

// The services that a consumer depends on, as the SDK names them.
const (
	Kinesis  = "Kinesis"
	DynamoDB = "DynamoDB"
)

// Call is an operation on a resource. It is the key of a streak.
type Call struct {
	Service   string // Kinesis or DynamoDB
	Operation string // as in "GetRecords"
	Name      string // of the stream or table; its ARN if it is a namesake of the consumer's; empty if there is no single one
	Index     string // of the table; an index is a resource apart
}

// Target names the resource as the end of its ARN does: "stream/orders",
// "table/app" or "table/app/index/by-owner". It is empty if Name is, and the whole ARN if Name is one.
func (c Call) Target() string {
	switch {
	case c.Name == "" || strings.HasPrefix(c.Name, "arn:"):
		return c.Name
	case c.Service == Kinesis:
		return "stream/" + c.Name
	case c.Index == "":
		return "table/" + c.Name
	default:
		return "table/" + c.Name + "/index/" + c.Index
	}
}

// IsStreamRead reports whether the call is one by which a consumer reads a stream.
func (c Call) IsStreamRead() bool {
	switch c.Operation {
	case api.ListShards, api.GetShardIterator, api.GetRecords, api.SubscribeToShard:
		return true
	default:
		return false
	}
}

// IsItemWrite reports whether the call changes one item of a table.
func (c Call) IsItemWrite() bool {
	return c.Operation == api.PutItem || c.Operation == "UpdateItem" || c.Operation == "DeleteItem"
}

// Outcome is what became of a call.
type Outcome int

// The outcomes. Every call ends in one of the first four. The others come on top of that.
const (
	Authorized Outcome = iota // AWS let the call through
	Empty                     // it did, but returned no records, and so may have had nothing to decrypt
	Denied                    // an error with a terminal code
	Errored                   // any other error

	Subscribed   // a subscription has opened
	Unsubscribed // it has ended
	Unanswered   // the call is overdue; repeated for as long as it is
	Delivered    // an event with records has come through a subscription
	Heartbeat    // an event with none has
	Untraced     // in place of the first two, for a read whose stream cannot be told
)

// Allowed reports whether AWS has let the call through.
func (o Outcome) Allowed() bool { return o == Authorized || o == Empty }

// Failed reports whether the call has ended in an error.
func (o Outcome) Failed() bool { return o == Denied || o == Errored }

// Troubled reports whether the call has failed, or is overdue.
func (o Outcome) Troubled() bool { return o.Failed() || o == Unanswered }

// IsEvent reports whether the outcome is of one event of a subscription.
func (o Outcome) IsEvent() bool { return o == Delivered || o == Heartbeat }

// Disproves reports whether the outcome shows that a denial of the given kind is over.
func (o Outcome) Disproves(denial codes.Kind) bool {
	return o == Authorized || o == Empty && denial != codes.KMS
}

// Observation is the outcome of one call, after the SDK's retries.
type Observation struct {
	Call    Call
	Outcome Outcome
	Class   codes.Class // of Err
	Err     error       // set if the outcome is Denied, Errored or Unanswered

	// Shard is the shard that was read, or whose lease the call was about, if known.
	Shard string
	// Took is how long a read has waited for its answer, or the SDK for an event, if known.
	Took time.Duration
	// Probe is set if the call was not the worker's, but made to ask AWS.
	Probe bool
}
