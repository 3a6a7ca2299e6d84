package observe

import (
	"cmp"
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/lease"
)

// request is what is known of a call before it is sent.
type request struct {
	call     fact.Call
	shard    string
	token    *string // a shard iterator, or the token of a page of ListShards
	filtered bool    // it is a ListShards that may leave shards out
	limit    int     // of a read

	events *listener // of a subscription

	// For the tracker.
	untraced     bool    // its stream cannot be told
	next         *string // the token in its answer
	hash         uint64
	chain        uint64
	firstOfChain bool
	trail        *trail
	pending      *pendingCall
}

// identify names a call, and reports whether it is one to observe.
func (r *request) identify(ctx context.Context, in middleware.InitializeInput) bool {
	if r.identifyFrequent(in) {
		return true
	}
	r.call = fact.Call{Service: awsmiddleware.GetServiceID(ctx), Operation: awsmiddleware.GetOperationName(ctx)}
	switch r.call.Service {
	case fact.Kinesis:
		r.identifyStream(in)
	case fact.DynamoDB:
		r.identifyTable(in)
	default:
		return false
	}
	return r.call.Operation != ""
}

// assume gives a stream to a Kinesis call that has none.
func (r *request) assume(stream string) {
	if r.call.Name == "" && r.call.Service == fact.Kinesis {
		r.call.Name = stream
	}
}

// The inputs share no interface, and reflection would allocate on every call.
// So these switches list the operations of consumers and their neighbours.

// identifyFrequent spares the calls that make up nearly all of a consumer's
// traffic a search of the context.
func (r *request) identifyFrequent(in middleware.InitializeInput) bool {
	switch p := in.Parameters.(type) {
	case *kinesis.GetRecordsInput:
		r.call = fact.Call{Service: fact.Kinesis, Operation: "GetRecords", Name: nameOf(p.StreamARN)}
		r.token = p.ShardIterator
		r.limit = int(aws.ToInt32(p.Limit))
	case *dynamodb.GetItemInput:
		r.call = fact.Call{Service: fact.DynamoDB, Operation: "GetItem", Name: nameOf(p.TableName)}
		r.shard = lease.Item(p.Key).Shard()
	case *dynamodb.PutItemInput:
		r.call = fact.Call{Service: fact.DynamoDB, Operation: "PutItem", Name: nameOf(p.TableName)}
		r.shard = lease.Item(p.Item).Shard()
	default:
		return false
	}
	return true
}

func (r *request) identifyStream(in middleware.InitializeInput) {
	var ref *string
	switch p := in.Parameters.(type) {
	case *kinesis.SubscribeToShardInput:
		ref = p.ConsumerARN
		r.shard = aws.ToString(p.ShardId)
	case *kinesis.ListShardsInput:
		ref = cmp.Or(p.StreamName, p.StreamARN)
		r.token = p.NextToken
		r.filtered = p.ShardFilter != nil || p.ExclusiveStartShardId != nil
	case *kinesis.GetShardIteratorInput:
		ref = cmp.Or(p.StreamName, p.StreamARN)
		r.shard = aws.ToString(p.ShardId)
	case *kinesis.DescribeStreamInput:
		ref = cmp.Or(p.StreamName, p.StreamARN)
	case *kinesis.DescribeStreamSummaryInput:
		ref = cmp.Or(p.StreamName, p.StreamARN)
	case *kinesis.DescribeStreamConsumerInput:
		ref = cmp.Or(p.StreamARN, p.ConsumerARN)
	case *kinesis.RegisterStreamConsumerInput:
		ref = p.StreamARN
	case *kinesis.PutRecordInput:
		ref = cmp.Or(p.StreamName, p.StreamARN)
	case *kinesis.PutRecordsInput:
		ref = cmp.Or(p.StreamName, p.StreamARN)
	}
	r.call.Name = nameOf(ref)
}

func (r *request) identifyTable(in middleware.InitializeInput) {
	switch p := in.Parameters.(type) {
	case *dynamodb.UpdateItemInput:
		r.call.Name = nameOf(p.TableName)
		r.shard = lease.Item(p.Key).Shard()
	case *dynamodb.DeleteItemInput:
		r.call.Name = nameOf(p.TableName)
	case *dynamodb.QueryInput:
		r.call.Name = nameOf(p.TableName)
		r.call.Index = aws.ToString(p.IndexName)
	case *dynamodb.ScanInput:
		r.call.Name = nameOf(p.TableName)
		r.call.Index = aws.ToString(p.IndexName)
	case *dynamodb.DescribeTableInput:
		r.call.Name = nameOf(p.TableName)
	case *dynamodb.CreateTableInput:
		r.call.Name = nameOf(p.TableName)
	case *dynamodb.UpdateTableInput:
		r.call.Name = nameOf(p.TableName)
	case *dynamodb.BatchGetItemInput:
		r.call.Name = soleKey(p.RequestItems)
	case *dynamodb.BatchWriteItemInput:
		r.call.Name = soleKey(p.RequestItems)
	case *dynamodb.TransactWriteItemsInput:
		r.call.Name = soleTable(p.TransactItems)
	}
}

func nameOf(nameOrARN *string) string { return arns.Name(aws.ToString(nameOrARN)) }

// soleKey returns the table of a batch, if it has only one.
func soleKey[V any](byTable map[string]V) string {
	for table := range byTable {
		if len(byTable) == 1 {
			return arns.Name(table)
		}
	}
	return ""
}

// soleTable returns the table of a transaction, if it has only one.
func soleTable(items []types.TransactWriteItem) (sole string) {
	for _, item := range items {
		var table string
		switch {
		case item.Put != nil:
			table = nameOf(item.Put.TableName)
		case item.Update != nil:
			table = nameOf(item.Update.TableName)
		case item.Delete != nil:
			table = nameOf(item.Delete.TableName)
		case item.ConditionCheck != nil:
			table = nameOf(item.ConditionCheck.TableName)
		}
		if sole != "" && table != sole {
			return ""
		}
		sole = table
	}
	return sole
}
