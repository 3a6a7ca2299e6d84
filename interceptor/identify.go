package interceptor

import (
	"cmp"
	"context"
	"reflect"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/lease"
)

// identify reads a call, and reports whether it is one to observe.
func (r *Request) identify(ctx context.Context, in middleware.InitializeInput) bool {
	// Reads are nearly all of a consumer's calls, so they are spared the searches of the context.
	if read, ok := in.Parameters.(*kinesis.GetRecordsInput); ok {
		r.Call = detector.Call{Service: detector.Kinesis, Operation: api.GetRecords}
		r.resource = arns.Parse(aws.ToString(read.StreamARN), "")
		r.token = read.ShardIterator
		return true
	}

	r.Call = detector.Call{Service: awsmiddleware.GetServiceID(ctx), Operation: awsmiddleware.GetOperationName(ctx)}
	var nameOrARN string
	switch r.Call.Service {
	case detector.Kinesis:
		nameOrARN = r.identifyOnStream(in)
	case detector.DynamoDB:
		nameOrARN = r.identifyOnTable(in)
	default:
		return false
	}
	region := awsmiddleware.GetRegion(ctx)
	r.resource = arns.Parse(nameOrARN, region)
	if r.Call.Operation == api.SubscribeToShard { // an emulator hands out the ARNs of one region, whichever is asked
		r.resource.Region = region
	}
	return r.Call.Operation != ""
}

// The inputs share no interface, and reflection is slow. So these switches list the
// operations that a consumer makes often, or of which more than the resource matters.

func (r *Request) identifyOnStream(in middleware.InitializeInput) (stream string) {
	switch p := in.Parameters.(type) {
	case *kinesis.SubscribeToShardInput:
		r.Shard = aws.ToString(p.ShardId)
		return aws.ToString(p.ConsumerARN)
	case *kinesis.ListShardsInput:
		r.token = p.NextToken
		r.Filtered = p.ShardFilter != nil || p.ExclusiveStartShardId != nil
		return aws.ToString(cmp.Or(p.StreamARN, p.StreamName))
	case *kinesis.GetShardIteratorInput:
		r.Shard = aws.ToString(p.ShardId)
		return aws.ToString(cmp.Or(p.StreamARN, p.StreamName))
	case *kinesis.PutRecordInput:
		return aws.ToString(cmp.Or(p.StreamARN, p.StreamName))
	case *kinesis.PutRecordsInput:
		return aws.ToString(cmp.Or(p.StreamARN, p.StreamName))
	default:
		return firstField(in, "StreamARN", "StreamName", "ConsumerARN", "ResourceARN")
	}
}

func (r *Request) identifyOnTable(in middleware.InitializeInput) (table string) {
	switch p := in.Parameters.(type) {
	case *dynamodb.GetItemInput:
		r.Shard = lease.Item(p.Key).Shard()
		return aws.ToString(p.TableName)
	case *dynamodb.PutItemInput:
		r.Shard = lease.Item(p.Item).Shard()
		return aws.ToString(p.TableName)
	case *dynamodb.UpdateItemInput:
		r.Shard = lease.Item(p.Key).Shard()
		return aws.ToString(p.TableName)
	case *dynamodb.QueryInput:
		r.Call.Index = aws.ToString(p.IndexName)
		return aws.ToString(p.TableName)
	case *dynamodb.ScanInput:
		r.Call.Index = aws.ToString(p.IndexName)
		return aws.ToString(p.TableName)
	case *dynamodb.BatchGetItemInput:
		return soleKey(p.RequestItems)
	case *dynamodb.BatchWriteItemInput:
		return soleKey(p.RequestItems)
	case *dynamodb.TransactWriteItemsInput:
		return soleTable(p.TransactItems)
	default:
		return firstField(in, "TableName", "TableArn", "ResourceArn")
	}
}

// firstField returns the first of the input's named fields that is set, if any is.
func firstField(in middleware.InitializeInput, names ...string) string {
	input := reflect.Indirect(reflect.ValueOf(in.Parameters))
	if input.Kind() != reflect.Struct {
		return ""
	}
	for _, name := range names {
		field := input.FieldByName(name)
		if !field.IsValid() {
			continue
		}
		if text, _ := reflect.TypeAssert[*string](field); text != nil {
			return *text
		}
	}
	return ""
}

// soleKey returns the table of a batch, if it has only one.
func soleKey[V any](byTable map[string]V) string {
	for table := range byTable {
		if len(byTable) == 1 {
			return table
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
			table = aws.ToString(item.Put.TableName)
		case item.Update != nil:
			table = aws.ToString(item.Update.TableName)
		case item.Delete != nil:
			table = aws.ToString(item.Delete.TableName)
		case item.ConditionCheck != nil:
			table = aws.ToString(item.ConditionCheck.TableName)
		}
		if sole != "" && arns.Name(table) != arns.Name(sole) {
			return ""
		}
		sole = table
	}
	return sole
}
