package awstest

import (
	"context"
	"math/rand/v2"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	kinesistypes "github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/internal/lease"
)

// Traffic is a healthy worker's calls on many shards, made on a guard's middleware
// alone. With no SDK around it, what they cost is the guard's bookkeeping. It reuses
// one request and answer of each kind, since those of a real call are fresh in the
// processor's cache too. It is for one goroutine.
type Traffic struct {
	middleware middleware.InitializeMiddleware
	first      int
	ids        []string
	reads      []int // by shard

	list, seek, read, look, renew, checkpoint, release exchange

	// The requests and answers point to these.
	shard          types.AttributeValueMemberS
	iterator, next string
}

const (
	iteratorBytes = 256 // as in a real one
	// iteratorsPerShard is how many reads pass before a shard's iterator comes again,
	// long after the guard has dropped it.
	iteratorsPerShard = 8
	maxShards         = 10_000
)

// Each iterator is another stretch of this text.
var iteratorText = sync.OnceValue(func() string {
	random, text := rand.New(rand.NewPCG(1, 1)), make([]byte, maxShards*iteratorsPerShard+iteratorBytes)
	for i := range text {
		text[i] = byte('A' + random.IntN(26))
	}
	return string(text)
})

// exchange is a call with its answer.
type exchange struct {
	ctx context.Context
	in  middleware.InitializeInput
	out middleware.InitializeOutput
}

func (e *exchange) HandleInitialize(context.Context, middleware.InitializeInput) (middleware.InitializeOutput, middleware.Metadata, error) {
	return e.out, middleware.Metadata{}, nil
}

func newExchange[In, Out any](service, operation string, in *In, out *Out) (e exchange) {
	e.in.Parameters, e.out.Result = in, out
	names := awsmiddleware.RegisterServiceMetadata{ServiceID: service, OperationName: operation, Region: "us-east-1"}
	_, _, _ = names.HandleInitialize(context.Background(), e.in, middleware.InitializeHandlerFunc(
		func(ctx context.Context, in middleware.InitializeInput) (middleware.InitializeOutput, middleware.Metadata, error) {
			e.ctx = ctx
			return e.HandleInitialize(ctx, in)
		}))
	return e
}

// NewTraffic prepares the calls of count shards, from the shard first on, for the
// one middleware of cfg. It makes none yet.
func NewTraffic(cfg aws.Config, first, count int) *Traffic {
	stack := middleware.NewStack("traffic", nil)
	_ = cfg.APIOptions[0](stack)
	t := &Traffic{first: first, reads: make([]int, count)}
	t.middleware, _ = stack.Initialize.Get(stack.Initialize.List()[0])
	listed := &kinesis.ListShardsOutput{}
	for n := range count {
		id := ShardID(first + n)
		t.ids, listed.Shards = append(t.ids, id), append(listed.Shards, kinesistypes.Shard{ShardId: &id})
	}

	stream, table, key := aws.String(Stream), aws.String(LeaseTable), lease.Item{lease.KeyName: &t.shard}
	item := lease.Item{lease.KeyName: &t.shard, "AssignedTo": &types.AttributeValueMemberS{Value: "me"}, "Checkpoint": &types.AttributeValueMemberS{Value: "1"}}
	t.list = newExchange("Kinesis", "ListShards", &kinesis.ListShardsInput{StreamName: stream}, listed)
	t.seek = newExchange("Kinesis", "GetShardIterator",
		&kinesis.GetShardIteratorInput{StreamName: stream, ShardId: &t.shard.Value}, &kinesis.GetShardIteratorOutput{ShardIterator: &t.next})
	t.read = newExchange("Kinesis", "GetRecords",
		&kinesis.GetRecordsInput{ShardIterator: &t.iterator}, &kinesis.GetRecordsOutput{NextShardIterator: &t.next, Records: make([]kinesistypes.Record, 1)})
	t.look = newExchange("DynamoDB", "GetItem", &dynamodb.GetItemInput{TableName: table, Key: key}, &dynamodb.GetItemOutput{Item: item})
	t.renew = newExchange("DynamoDB", "PutItem", &dynamodb.PutItemInput{TableName: table, Item: item, ConditionExpression: aws.String("c")}, &dynamodb.PutItemOutput{})
	t.checkpoint = newExchange("DynamoDB", "PutItem", &dynamodb.PutItemInput{TableName: table, Item: item}, &dynamodb.PutItemOutput{})
	t.release = newExchange("DynamoDB", "UpdateItem", &dynamodb.UpdateItemInput{TableName: table, Key: key}, &dynamodb.UpdateItemOutput{})
	return t
}

func (t *Traffic) send(e *exchange, n int) {
	t.shard.Value = t.ids[n]
	_, _, _ = t.middleware.HandleInitialize(e.ctx, e.in, e)
}

func (t *Traffic) iteratorOf(n int) string {
	at := (t.first+n)*iteratorsPerShard + t.reads[n]%iteratorsPerShard
	return iteratorText()[at : at+iteratorBytes]
}

// Open takes each shard, and reads it once.
func (t *Traffic) Open() {
	for n := range t.ids {
		t.Look(n)
		t.Renew(n)
		t.Seek(n)
		t.Read(n)
	}
}

// Release gives every shard up.
func (t *Traffic) Release() {
	for n := range t.ids {
		t.send(&t.release, n)
	}
}

// List is a ListShards.
func (t *Traffic) List() { t.send(&t.list, 0) }

// Seek is a GetShardIterator on the nth shard.
func (t *Traffic) Seek(n int) {
	t.next = t.iteratorOf(n)
	t.send(&t.seek, n)
}

// Read is a GetRecords on the nth shard, with a new iterator each time.
func (t *Traffic) Read(n int) {
	t.iterator = t.iteratorOf(n)
	t.reads[n]++
	t.next = t.iteratorOf(n)
	t.send(&t.read, n)
}

// Look is the GetItem of a renewal.
func (t *Traffic) Look(n int) { t.send(&t.look, n) }

// Renew is its PutItem.
func (t *Traffic) Renew(n int) { t.send(&t.renew, n) }

// Checkpoint is a PutItem with no condition.
func (t *Traffic) Checkpoint(n int) { t.send(&t.checkpoint, n) }
