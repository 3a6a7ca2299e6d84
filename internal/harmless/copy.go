// Package harmless makes calls that need the same permission as a consumer's own, and change nothing.
// The guard's probes are such calls, and so are those of package preflight.
package harmless

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	kinesistypes "github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/lease"
)

const (
	// Impossible holds for no item of any table, so a write under it changes nothing.
	Impossible = "attribute_exists(ShardID) AND attribute_not_exists(ShardID)"

	// NoSuchShard stands in for a real shard, whose live subscription a probe would
	// take over. Its number is the greatest that AWS accepts.
	NoSuchShard = "shardId-002147483647"
	// maxKeyBytes is DynamoDB's limit for a key attribute.
	maxKeyBytes = 2048
)

// Copy returns an input that needs the same permission as in, and changes
// nothing. It shares no memory with in, which the caller may reuse. KeyNames are
// those of the table, if they are known. What a policy can have a condition on, such as
// Select, is kept.
func Copy(call detector.Call, in middleware.InitializeInput, keyNames []string) (_ middleware.InitializeInput, ok bool) {
	one := aws.Int32(1)
	switch p := in.Parameters.(type) {
	case *kinesis.ListShardsInput:
		list := &kinesis.ListShardsInput{StreamName: clone(p.StreamName), StreamARN: clone(p.StreamARN), MaxResults: one}
		if cmp.Or(p.StreamName, p.StreamARN) == nil { // a later page, whose token would expire
			list.StreamName = &call.Name
		}
		in.Parameters = list
	case *kinesis.GetShardIteratorInput:
		in.Parameters = &kinesis.GetShardIteratorInput{
			StreamName: clone(p.StreamName), StreamARN: clone(p.StreamARN), ShardId: clone(p.ShardId), ShardIteratorType: kinesistypes.ShardIteratorTypeLatest,
		}
	case *kinesis.GetRecordsInput: // each probe gets an iterator, and most a limit of one
		in.Parameters = &kinesis.GetRecordsInput{StreamARN: clone(p.StreamARN), Limit: clone(p.Limit)}
	case *kinesis.SubscribeToShardInput:
		in.Parameters = &kinesis.SubscribeToShardInput{
			ConsumerARN: clone(p.ConsumerARN), ShardId: aws.String(NoSuchShard),
			StartingPosition: &kinesistypes.StartingPosition{Type: kinesistypes.ShardIteratorTypeLatest},
		}
	case *kinesis.DescribeStreamInput:
		in.Parameters = &kinesis.DescribeStreamInput{StreamName: clone(p.StreamName), StreamARN: clone(p.StreamARN), Limit: one}
	case *kinesis.DescribeStreamSummaryInput:
		in.Parameters = &kinesis.DescribeStreamSummaryInput{StreamName: clone(p.StreamName), StreamARN: clone(p.StreamARN)}
	case *kinesis.DescribeStreamConsumerInput:
		in.Parameters = &kinesis.DescribeStreamConsumerInput{StreamARN: clone(p.StreamARN), ConsumerName: clone(p.ConsumerName), ConsumerARN: clone(p.ConsumerARN)}

	case *dynamodb.DescribeTableInput:
		in.Parameters = &dynamodb.DescribeTableInput{TableName: clone(p.TableName)}
	case *dynamodb.GetItemInput:
		in.Parameters = &dynamodb.GetItemInput{
			TableName: clone(p.TableName), Key: keyOf(p.Key, nil), AttributesToGet: slices.Clone(p.AttributesToGet),
			ProjectionExpression: clone(p.ProjectionExpression), ExpressionAttributeNames: maps.Clone(p.ExpressionAttributeNames),
		}
	case *dynamodb.ScanInput:
		in.Parameters = &dynamodb.ScanInput{
			TableName: clone(p.TableName), IndexName: clone(p.IndexName), Limit: one, Select: p.Select, AttributesToGet: slices.Clone(p.AttributesToGet),
			FilterExpression: clone(p.FilterExpression), ProjectionExpression: clone(p.ProjectionExpression),
			ExpressionAttributeNames: maps.Clone(p.ExpressionAttributeNames), ExpressionAttributeValues: cloneValues(p.ExpressionAttributeValues),
		}
	case *dynamodb.QueryInput:
		in.Parameters = &dynamodb.QueryInput{
			TableName: clone(p.TableName), IndexName: clone(p.IndexName), Limit: one, Select: p.Select, AttributesToGet: slices.Clone(p.AttributesToGet),
			KeyConditionExpression: clone(p.KeyConditionExpression), FilterExpression: clone(p.FilterExpression), ProjectionExpression: clone(p.ProjectionExpression),
			ExpressionAttributeNames: maps.Clone(p.ExpressionAttributeNames), ExpressionAttributeValues: cloneValues(p.ExpressionAttributeValues),
			KeyConditions: maps.Clone(p.KeyConditions),
		}
	case *dynamodb.PutItemInput:
		if keyNames == nil && lease.Item(p.Item).Owner() != "" {
			keyNames = []string{lease.KeyName}
		}
		put := &dynamodb.PutItemInput{TableName: clone(p.TableName), Item: keyOf(p.Item, keyNames)}
		put.ConditionExpression, put.ExpressionAttributeNames = impossibleFor(put.Item)
		in.Parameters = put
	case *dynamodb.UpdateItemInput:
		update := &dynamodb.UpdateItemInput{TableName: clone(p.TableName), Key: keyOf(p.Key, nil)}
		update.ConditionExpression, update.ExpressionAttributeNames = impossibleFor(update.Key)
		in.Parameters = update
	case *dynamodb.DeleteItemInput:
		deletion := &dynamodb.DeleteItemInput{TableName: clone(p.TableName), Key: keyOf(p.Key, nil)}
		deletion.ConditionExpression, deletion.ExpressionAttributeNames = impossibleFor(deletion.Key)
		in.Parameters = deletion
	default:
		return middleware.InitializeInput{}, false
	}
	return in, true
}

// impossibleFor returns a condition that cannot hold. It names only an attribute of the item, so that
// a policy which lists the attributes of the worker's write allows the copy too.
func impossibleFor(item lease.Item) (condition *string, names map[string]string) {
	if item[lease.KeyName] != nil || len(item) == 0 {
		return aws.String(Impossible), nil
	}
	name := slices.Min(slices.Collect(maps.Keys(item)))
	return aws.String("attribute_exists(#key) AND attribute_not_exists(#key)"), map[string]string{"#key": name}
}

func clone[T any](p *T) *T {
	if p == nil {
		return nil
	}
	value := *p
	return &value
}

// keyOf copies the named attributes of an item or, without names, all that could
// be part of a key.
func keyOf(item lease.Item, names []string) lease.Item {
	key := lease.Item{}
	for name, value := range item {
		if scalar, size := cloneScalar(value); scalar != nil && size <= maxKeyBytes && (names == nil || slices.Contains(names, name)) {
			key[name] = scalar
		}
	}
	return key
}

// cloneValues copies the values of an expression, as far as they are scalars.
func cloneValues(values lease.Item) lease.Item {
	values = maps.Clone(values)
	maps.Copy(values, keyOf(values, nil))
	return values
}

func cloneScalar(value types.AttributeValue) (_ types.AttributeValue, size int) {
	switch v := value.(type) {
	case *types.AttributeValueMemberS:
		return clone(v), len(v.Value)
	case *types.AttributeValueMemberN:
		return clone(v), len(v.Value)
	case *types.AttributeValueMemberB:
		return &types.AttributeValueMemberB{Value: bytes.Clone(v.Value)}, len(v.Value)
	default:
		return nil, 0
	}
}
