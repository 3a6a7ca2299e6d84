package detector

import (
	"strings"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/internal/fact"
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

// Outcome is what became of a call.
//
// Deprecated: A kclguard.Guard does this wiring itself. It keeps working, and gets nothing new.
type Outcome int

// The outcomes. Subscribed and Unsubscribed come in pairs, and say nothing of
// access: a subscription also has one of the others as its outcome. So does
// a call that was Unanswered, once it ends.
const (
	Authorized   Outcome = iota // AWS let the call through
	Empty                       // an authorized read that returned no records
	Denied                      // an error with a terminal code
	Errored                     // any other error
	Subscribed                  // a subscription has opened
	Unsubscribed                // a subscription has ended
	Unanswered                  // the call is overdue; repeated for as long as it is
)

// Observation is the outcome of one call, after the SDK's retries.
//
// Deprecated: A kclguard.Guard does this wiring itself. It keeps working, and gets nothing new.
type Observation struct {
	Call    Call
	Outcome Outcome
	Class   codes.Class // of Err
	Err     error       // set if the outcome is Denied, Errored or Unanswered

	// Shard is the shard that was read, or whose lease the call was about, if known.
	Shard string
	// Probe is set if the call was not the worker's, but made to ask AWS.
	Probe bool
}

// Disproves reports whether the outcome shows that a denial of the given kind is
// over. A read with no records may have had nothing to decrypt.
func (o Outcome) Disproves(denial codes.Kind) bool { return fact.Outcome(o).Disproves(denial) }
