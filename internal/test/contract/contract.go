// Package contract tests what kclguard assumes about AWS. The same tests run on
// guardtest, on the emulators and on a real account. docs/testing.md lists them.
package contract

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/guardtest"
)

// Account has a stream of one shard, and an empty table with the Go KCL's key.
type Account struct {
	// Config is a consumer's. It is allowed what the consumer needs, until Deny is called.
	Config        aws.Config
	Stream, Table string
	// ConsumerARN is empty if there is no fan-out.
	ConsumerARN string
	Put         func(data string) error
	// Deny refuses an action such as "kinesis:GetRecords" by an explicit Deny, or every
	// call if it is [Everything].
	Deny func(action string) (allow func(), _ error)
	// OnlyFanOut leaves the consumer nothing but the policy that kclguard writes for fan-out. It may be nil.
	OnlyFanOut func() (undo func(), _ error)
	// Foreign is the sequence number of a record on another stream's first shard. It may be empty.
	Foreign string
	// Encrypted is set if the stream has a key for which "kms:Decrypt" can be denied.
	Encrypted bool
	// Hurried is set if nobody wants to wait for an iterator to expire.
	Hurried bool
}

// Everything makes Deny act as a revoked key does.
const Everything = "*"

// DenyThrough is Deny for what enforces no IAM by itself.
func DenyThrough(client *guardtest.Client) func(string) (func(), error) {
	return func(action string) (func(), error) {
		switch _, operation, _ := strings.Cut(action, ":"); action {
		case Everything:
			return client.Deny(guardtest.Rule{Code: guardtest.RejectedCredentials}), nil
		case "kms:Decrypt":
			reads := client.Deny(guardtest.Rule{Operations: []string{"GetRecords"}, Code: guardtest.KMSAccessDenied})
			events := client.Deny(guardtest.Rule{InStream: true, Code: guardtest.KMSAccessDenied})
			return func() { reads(); events() }, nil
		default:
			return client.Deny(guardtest.Rule{Operations: []string{operation}, Message: "User: arn:aws:sts::111122223333:assumed-role/consumer/session " +
				"is not authorized to perform: " + action + " on resource: * with an explicit deny in a session policy"}), nil
		}
	}
}

// Case is one assumption.
type Case struct {
	Name string
	test func(*run)
}

// Run tests the assumption. It fails at once if ctx ends.
func (c Case) Run(ctx context.Context, t *testing.T, a Account) {
	require.NoError(t, ctx.Err())
	c.test(&run{t, a, ctx, kinesis.NewFromConfig(a.Config), dynamodb.NewFromConfig(a.Config)})
}

// Cases may share an account, one after another.
func Cases() []Case { return append(callCases(), consumerCases()...) }

type run struct {
	*testing.T
	Account
	ctx      context.Context
	kinesis  *kinesis.Client
	dynamodb *dynamodb.Client
}

var firstShard = aws.String("shardId-000000000000")

func codeOf(err error) string { return codes.Default().Classify(err).Code }

func (r *run) needs(present bool, what string) {
	if !present {
		r.Skip("it needs " + what)
	}
}

func (r *run) deny(action string) (allow func()) {
	allow, err := r.Deny(action)
	require.NoError(r, err)
	r.Cleanup(allow)
	return allow
}

// eventually polls once a second, which a shard's quota allows.
func (r *run) eventually(limit time.Duration, what string, holds func() bool) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.ctx, limit)
	defer cancel()
	for !holds() {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			require.Fail(r, "it did not come to pass that "+what, ctx.Err())
		}
	}
}

func (r *run) tip() *string {
	out, err := r.kinesis.GetShardIterator(r.ctx, &kinesis.GetShardIteratorInput{StreamName: &r.Stream, ShardId: firstShard, ShardIteratorType: types.ShardIteratorTypeLatest})
	require.NoError(r, err)
	return out.ShardIterator
}

func (r *run) read(iterator *string) (*kinesis.GetRecordsOutput, error) {
	return r.kinesis.GetRecords(r.ctx, &kinesis.GetRecordsInput{ShardIterator: iterator})
}

// firstRecord reads on until a record comes, since a single read may be empty.
func (r *run) firstRecord(iterator *string) (record types.Record, err error) {
	r.eventually(time.Minute, "a record was read", func() bool {
		var out *kinesis.GetRecordsOutput
		if out, err = r.read(iterator); err != nil {
			return true
		}
		require.NotNil(r, out.MillisBehindLatest, "every read gives its lag")
		if iterator = out.NextShardIterator; len(out.Records) > 0 {
			record = out.Records[0]
		}
		return len(out.Records) > 0
	})
	return record, err
}

// subscribe uses a client of its own, since recent SDKs race when subscriptions share one.
func (r *run) subscribe(shard *string, from types.StartingPosition) (*kinesis.SubscribeToShardOutput, error) {
	return kinesis.NewFromConfig(r.Config).SubscribeToShard(r.ctx, &kinesis.SubscribeToShardInput{ConsumerARN: &r.ConsumerARN, ShardId: shard, StartingPosition: &from})
}

var latest = types.StartingPosition{Type: types.ShardIteratorTypeLatest}

// subscription waits until the last one is old enough to be replaced.
func (r *run) subscription(from types.StartingPosition) (stream *kinesis.SubscribeToShardEventStream) {
	r.eventually(time.Minute, "a subscription began", func() bool {
		out, err := r.subscribe(firstShard, from)
		if isUnsettled(err) {
			return false
		}
		require.NoError(r, err)
		stream = out.GetStream()
		r.Cleanup(func() { _ = stream.Close() })
		return true
	})
	return stream
}
