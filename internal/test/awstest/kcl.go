package awstest

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	kinesistypes "github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/kclguard/kclguard/internal/lease"
)

// KCL makes the calls of a Go KCL worker, one step at a time and in the order that
// a test chooses. Like the KCL, it drops their errors. It is for one goroutine.
type KCL struct {
	Clients
	Stream string
	// Lease, unless zero, is how long the leases that it writes last.
	Lease time.Duration
	// From is where Seek begins.
	From kinesistypes.ShardIteratorType

	ctx       context.Context
	name      string
	iterators map[int]*string
}

// NewKCL returns a worker of [Stream], and creates the lease table if it can.
func NewKCL(tb testing.TB, cfg aws.Config, name string) *KCL {
	k := &KCL{Clients: NewClients(cfg), Stream: Stream, From: kinesistypes.ShardIteratorTypeTrimHorizon, ctx: tb.Context(), name: name, iterators: map[int]*string{}}
	_, _ = k.DynamoDB.CreateTable(k.ctx, &dynamodb.CreateTableInput{
		TableName:            &k.Table,
		BillingMode:          types.BillingModePayPerRequest,
		KeySchema:            []types.KeySchemaElement{{AttributeName: aws.String(lease.KeyName), KeyType: types.KeyTypeHash}},
		AttributeDefinitions: []types.AttributeDefinition{{AttributeName: aws.String(lease.KeyName), AttributeType: types.ScalarAttributeTypeS}},
	})
	return k
}

// ShardID returns the ID of a stream's nth shard.
func ShardID(n int) string { return fmt.Sprintf("shardId-%012d", n) }

// List lists the shards, two to a page.
func (k *KCL) List() {
	for in := (&kinesis.ListShardsInput{StreamName: &k.Stream, MaxResults: aws.Int32(2)}); ; {
		out, err := k.Kinesis.ListShards(k.ctx, in)
		if err != nil || out.NextToken == nil {
			return
		}
		in.StreamName, in.NextToken = nil, out.NextToken
	}
}

// Look reads a lease, and returns it.
func (k *KCL) Look(shard int) lease.Item {
	out, err := k.DynamoDB.GetItem(k.ctx, &dynamodb.GetItemInput{TableName: &k.Table, Key: lease.Key(ShardID(shard))})
	if err != nil {
		return nil
	}
	return out.Item
}

// Take takes or renews a lease.
func (k *KCL) Take(shard int) {
	k.put(shard, k.Look(shard).Checkpoint(), aws.String("attribute_exists(ShardID) OR attribute_not_exists(ShardID)"))
}

// Checkpoint saves some progress.
func (k *KCL) Checkpoint(shard int) { k.put(shard, "1", nil) }

// Finish notes that a shard has been read to its end, and releases it.
func (k *KCL) Finish(shard int) {
	k.put(shard, "SHARD_END", nil)
	k.Release(shard)
}

func (k *KCL) put(shard int, checkpoint string, condition *string) {
	item := lease.Key(ShardID(shard))
	item["AssignedTo"] = &types.AttributeValueMemberS{Value: k.name}
	if checkpoint != "" {
		item["Checkpoint"] = &types.AttributeValueMemberS{Value: checkpoint}
	}
	if k.Lease > 0 {
		item["LeaseTimeout"] = &types.AttributeValueMemberS{Value: time.Now().Add(k.Lease).UTC().Format(time.RFC3339Nano)}
	}
	_, _ = k.DynamoDB.PutItem(k.ctx, &dynamodb.PutItemInput{TableName: &k.Table, Item: item, ConditionExpression: condition})
}

// Release tries to take the worker's name off a lease.
func (k *KCL) Release(shard int) {
	_, _ = k.DynamoDB.UpdateItem(k.ctx, &dynamodb.UpdateItemInput{
		TableName: &k.Table, Key: lease.Key(ShardID(shard)), UpdateExpression: aws.String("remove AssignedTo"),
	})
}

// Open takes the shards, and reads and checkpoints each once.
func (k *KCL) Open(shards ...int) {
	for _, shard := range shards {
		k.Take(shard)
		k.Seek(shard)
		_ = k.Read(shard)
		k.Checkpoint(shard)
	}
}

// Seek gets an iterator.
func (k *KCL) Seek(shard int) {
	out, err := k.Kinesis.GetShardIterator(k.ctx, &kinesis.GetShardIteratorInput{
		StreamName: &k.Stream, ShardId: aws.String(ShardID(shard)), ShardIteratorType: k.From,
	})
	if err == nil {
		k.iterators[shard] = out.ShardIterator
	}
}

// Read reads on from the shard's iterator.
func (k *KCL) Read(shard int) error {
	out, err := k.Kinesis.GetRecords(k.ctx, &kinesis.GetRecordsInput{ShardIterator: k.iterators[shard]})
	if err == nil {
		k.iterators[shard] = out.NextShardIterator
	}
	return err
}
