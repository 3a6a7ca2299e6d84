package guardtest

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/fakeaws"
)

// Codes for a [Rule], each with a message in the form that AWS gives it.
const (
	MissingPermission   = "AccessDeniedException"
	RejectedCredentials = "UnrecognizedClientException"
	KMSAccessDenied     = "KMSAccessDeniedException"
	KMSDisabled         = "KMSDisabledException"
	Throttled           = "ProvisionedThroughputExceededException"
)

// Rule says which calls to spoil, and how. The zero rule refuses every call for
// a missing permission.
type Rule struct {
	// Operations are names such as "GetRecords". Empty means all.
	Operations []string

	// Target is the end of an ARN, such as "stream/orders", "table/app" or
	// "table/app/index/by-owner", and may end in a wildcard, as "table/*" does.
	// As in IAM, a table does not cover its indexes. A Kinesis call that names no
	// stream matches every stream, except on a [Backend], which knows its own
	// iterators. Empty means all.
	Target string

	// Code is any AWS error code. Empty means MissingPermission.
	Code string

	// Message is the error's text. Empty means one that fits the code and the call.
	Message string

	// InStream limits the rule to SubscribeToShard, and sends the error inside the
	// event stream, after a 200, as Kinesis does with KMS errors. It also ends the
	// subscriptions that are open. It spares the guard's probe, which names a shard that
	// does not exist and so gets no event stream.
	InStream bool

	// Shard, such as "shardId-000000000000", limits the rule to the calls that read
	// that shard or touch its lease. Only on a [Backend] does GetRecords show its
	// shard. Empty means all.
	Shard string

	// Rate is the share of the matching calls that the rule affects, from 0 to 1. They
	// are picked at random, in the same way on every run. Zero means all.
	Rate float64

	// Status is the error's HTTP status. Zero means 400. From 500 on, an empty Code
	// means "InternalFailure".
	Status int

	// Delay holds a call back for that long, and Hang until the rule is lifted. The
	// call then goes ahead, unless the rule also has a Code, a Message or a Status.
	// Both end with the call's context.
	Delay time.Duration
	Hang  bool

	// LoseAnswer lets the call take effect, and then breaks the connection.
	LoseAnswer bool
}

var (
	validTarget = regexp.MustCompile(`^(stream/[\w.-]+|table/[\w.-]+(/index/[\w.-]+)?|(stream|table)/[\w./-]*\*)$`)
	validShard  = regexp.MustCompile(`^shardId-\d{12}$`)

	clientOf        = map[string]reflect.Type{"stream": reflect.TypeFor[*kinesis.Client](), "table": reflect.TypeFor[*dynamodb.Client]()}
	callsOnOneShard = []string{"GetShardIterator", "GetRecords", subscribeToShard, "GetItem", "PutItem", "UpdateItem", "DeleteItem"}
)

// isOperation reports whether the SDK has an operation on a "stream" or a "table".
func isOperation(name, on string) bool {
	method, found := clientOf[on].MethodByName(name)
	return found && method.Type.IsVariadic()
}

func (r *Rule) validate() error {
	on, _, _ := strings.Cut(r.Target, "/")
	switch {
	case r.Target != "" && !validTarget.MatchString(r.Target):
		return fmt.Errorf("Rule.Target is %q: want stream/NAME or table/NAME, with at most a final *", r.Target)
	case r.Shard != "" && !validShard.MatchString(r.Shard):
		return fmt.Errorf("Rule.Shard is %q: want an ID such as shardId-000000000000", r.Shard)
	case !(r.Rate >= 0 && r.Rate <= 1):
		return fmt.Errorf("Rule.Rate is %v: want 0 to 1", r.Rate)
	case r.Status != 0 && (r.Status < 400 || r.Status > 599):
		return fmt.Errorf("Rule.Status is %d: want 400 to 599", r.Status)
	case r.Delay < 0:
		return fmt.Errorf("Rule.Delay is %v: want none, or more", r.Delay)
	case r.InStream && (on == "table" || r.Status != 0 || r.holdsBack() || r.LoseAnswer):
		return errors.New("Rule.InStream is set: want no table as Target, and no Status, Delay, Hang or LoseAnswer")
	case r.LoseAnswer && r.hasError():
		return errors.New("Rule.LoseAnswer is set: want no Code, Message or Status, since no answer arrives")
	}
	for _, operation := range r.Operations {
		switch {
		case !isOperation(operation, "stream") && !isOperation(operation, "table"):
			return fmt.Errorf("Rule.Operations has %q: want an operation of Kinesis or DynamoDB, such as GetRecords", operation)
		case on != "" && !isOperation(operation, on):
			return fmt.Errorf("Rule.Target is a %s, but %s is no call to one", on, operation)
		case r.InStream && operation != subscribeToShard:
			return fmt.Errorf("Rule.InStream is set, but %s has no event stream", operation)
		case r.Shard != "" && !slices.Contains(callsOnOneShard, operation):
			return fmt.Errorf("Rule.Shard is set, but %s names no shard", operation)
		}
	}
	return nil
}

func (r *Rule) holdsBack() bool { return r.Hang || r.Delay > 0 }

func (r *Rule) hasError() bool { return r.Code != "" || r.Message != "" || r.Status != 0 }

func (r *Rule) refuses() bool { return r.hasError() || !r.holdsBack() && !r.LoseAnswer }

func (r *Rule) matches(c call) bool {
	if len(r.Operations) > 0 && !slices.Contains(r.Operations, c.Operation) {
		return false
	}
	if r.InStream && !c.opensEventStream() {
		return false
	}
	prefix, wildcard := strings.CutSuffix(r.Target, "*")
	switch {
	case r.Shard != "" && r.Shard != c.shard:
		return false
	case r.Target == "":
		return true
	case c.Name == "":
		return c.isKinesis() && strings.HasPrefix(r.Target, "stream/")
	case wildcard:
		return strings.HasPrefix(c.Target(), prefix)
	default:
		return c.Target() == r.Target
	}
}

func (r *Rule) code() string {
	if r.Status >= http.StatusInternalServerError {
		return cmp.Or(r.Code, "InternalFailure")
	}
	return cmp.Or(r.Code, MissingPermission)
}

const account = fakeaws.ID

func (r *Rule) message(c call, lastStream string) string {
	if r.Message != "" {
		return r.Message
	}
	if c.Name == "" && c.isKinesis() {
		c.Name = cmp.Or(strings.TrimPrefix(r.Target, "stream/"), lastStream)
	}
	c.Name = cmp.Or(c.Name, "*")

	switch r.code() {
	case MissingPermission:
		return fmt.Sprintf("User: arn:%s:sts::%s:assumed-role/consumer/session is not authorized to perform: %s on resource: %s because no identity-based policy allows the %[3]s action",
			arns.Partition(c.region), account, c.action, cmp.Or(c.consumerARN, arns.Build(c.Service, c.region, account, c.Target())))
	case RejectedCredentials:
		return "The security token included in the request is invalid."
	case KMSAccessDenied:
		return fmt.Sprintf("User AROAGUARDTEST:session is not authorized to decrypt records in stream %s:%s:1767225600", account, c.Name)
	case KMSDisabled:
		return arns.Build("kms", c.region, account, "key/00000000-0000-4000-8000-000000000000") + " is disabled."
	case Throttled:
		return "Rate exceeded for " + c.Target() + "."
	default:
		return "refused by guardtest"
	}
}
