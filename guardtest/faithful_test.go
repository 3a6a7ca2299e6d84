package guardtest_test

import (
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	kinesistypes "github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/harmless"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

var orders = aws.String("orders")

func errorOf[T any](_ T, err error) error { return err }

func TestTheLagIsTheAgeOfTheNextRecord(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		r.PutTo("orders", *shardID(1), "a", "b", "c")
		awstest.Pass(40 * time.Minute)
		first, err := r.Kinesis.GetRecords(t.Context(), &kinesis.GetRecordsInput{ShardIterator: r.iterator("orders", 1), Limit: aws.Int32(2)})
		require.NoError(t, err)
		assert.InDelta(t, 40*60_000, *first.MillisBehindLatest, 100)
		second, err := r.Kinesis.GetRecords(t.Context(), &kinesis.GetRecordsInput{ShardIterator: first.NextShardIterator})
		require.NoError(t, err)
		assert.Zero(t, *second.MillisBehindLatest)
	})
}

func TestRecordsAndClosedShardsLastADay(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		r.Reshard("orders", 1)
		r.Put("orders", "old")
		awstest.Pass(time.Hour)
		r.Put("orders", "new")
		awstest.Pass(23*time.Hour + time.Second)

		data, _, err := r.read(r.iterator("orders", 2))
		require.NoError(t, err)
		assert.Equal(t, "new", data)
		list, err := r.Kinesis.ListShards(t.Context(), &kinesis.ListShardsInput{StreamName: orders})
		require.NoError(t, err)
		assert.Len(t, list.Shards, 1)
	})
}

func TestTheLastReadOfAShardNamesItsChildren(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		r.Reshard("orders", 1)
		out, err := r.Kinesis.GetRecords(t.Context(), &kinesis.GetRecordsInput{ShardIterator: r.iterator("orders", 0)})
		require.NoError(t, err)
		require.Len(t, out.ChildShards, 1)
		assert.Equal(t, []string{*shardID(0), *shardID(1)}, out.ChildShards[0].ParentShards)
		assert.Panics(t, func() { r.PutTo("orders", *shardID(0), "late") })
	})
}

func TestAFilterHoldsOnEveryPage(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		before := time.Now()
		awstest.Pass(time.Minute)
		r.Reshard("orders", 3) // 0 becomes 2 and 3
		for filter, want := range map[kinesistypes.ShardFilter]string{
			{Type: "AT_LATEST"}:                                 "123",
			{Type: "AT_TRIM_HORIZON"}:                           "01",
			{Type: "AT_TIMESTAMP", Timestamp: &before}:          "01",
			{Type: "FROM_TIMESTAMP", Timestamp: &before}:        "0123",
			{Type: "AFTER_SHARD_ID", ShardId: shardID(1)}:       "23",
			{Type: kinesistypes.ShardFilterTypeFromTrimHorizon}: "0123",
		} {
			got := ""
			for in := (&kinesis.ListShardsInput{StreamName: orders, ShardFilter: &filter}); in.StreamName != nil || in.NextToken != nil; {
				in.MaxResults = aws.Int32(1)
				out, err := r.Kinesis.ListShards(t.Context(), in)
				require.NoError(t, err)
				got += (*out.Shards[0].ShardId)[19:]
				in = &kinesis.ListShardsInput{NextToken: out.NextToken}
			}
			assert.Equal(t, want, got, filter.Type)
		}
	})
}

func TestDescribeStreamPages(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		for after, more := range map[*string]bool{nil: true, shardID(0): false} {
			out, err := r.Kinesis.DescribeStream(t.Context(), &kinesis.DescribeStreamInput{StreamName: orders, Limit: aws.Int32(1), ExclusiveStartShardId: after})
			require.NoError(t, err)
			assert.Len(t, out.StreamDescription.Shards, 1)
			assert.Equal(t, more, *out.StreamDescription.HasMoreShards)
			assert.EqualValues(t, 24, *out.StreamDescription.RetentionPeriodHours)
			assert.NotNil(t, out.StreamDescription.StreamCreationTimestamp)
		}
	})
}

func TestASecondSubscriptionIsRefusedAtFirstAndThenTakesOver(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		subscribe := func() (*kinesis.SubscribeToShardOutput, error) {
			return kinesis.NewFromConfig(r.Config()).SubscribeToShard(t.Context(), &kinesis.SubscribeToShardInput{
				ConsumerARN: aws.String(awstest.ConsumerARN), ShardId: shardID(0), StartingPosition: &kinesistypes.StartingPosition{Type: "LATEST"},
			})
		}
		first, err := subscribe()
		require.NoError(t, err)
		require.ErrorAs(t, errorOf(subscribe()), new(*kinesistypes.ResourceInUseException))

		awstest.Pass(5 * time.Second)
		second, err := subscribe()
		require.NoError(t, err)
		require.ErrorAs(t, errorOf(awstest.Drain(first.GetStream())), new(*kinesistypes.ResourceInUseException))
		require.NoError(t, errorOf(awstest.Drain(second.GetStream())))
	})
}

func TestWhatAWSRejectsAndWhatIsNotImplementedIsRefused(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		ctx, key, table := t.Context(), r.putLease(), &r.Table
		seek := func(in kinesis.GetShardIteratorInput) error {
			in.StreamName = orders
			return errorOf(r.Kinesis.GetShardIterator(ctx, &in))
		}
		for want, err := range map[string]error{
			"StreamCreationTimestamp": errorOf(r.Kinesis.ListShards(ctx, &kinesis.ListShardsInput{StreamName: orders, StreamCreationTimestamp: aws.Time(time.Now())})),
			"NextToken cannot":        errorOf(r.Kinesis.ListShards(ctx, &kinesis.ListShardsInput{StreamName: orders, NextToken: r.iterator("orders", 0)})),
			"StreamName, StreamARN or": errorOf(r.Kinesis.ListShards(ctx, &kinesis.ListShardsInput{
				StreamARN: aws.String("arn:aws:kinesis:us-east-1:111122223333:stream/orders"), NextToken: r.iterator("orders", 0),
			})),
			"Either StreamName":      errorOf(r.Kinesis.ListShards(ctx, &kinesis.ListShardsInput{})),
			"'10001' at 'limit'":     errorOf(r.Kinesis.GetRecords(ctx, &kinesis.GetRecordsInput{ShardIterator: r.iterator("orders", 0), Limit: aws.Int32(10_001)})),
			"Must either specify":    seek(kinesis.GetShardIteratorInput{ShardId: shardID(0), ShardIteratorType: "LATEST", StartingSequenceNumber: aws.String("1")}),
			"needs a Timestamp":      seek(kinesis.GetShardIteratorInput{ShardId: shardID(0), ShardIteratorType: "AT_TIMESTAMP"}),
			"out of range":           seek(kinesis.GetShardIteratorInput{ShardId: aws.String("shardId-002147483648"), ShardIteratorType: "LATEST"}),
			"AttributesToGet":        errorOf(r.DynamoDB.GetItem(ctx, &dynamodb.GetItemInput{TableName: table, Key: key, AttributesToGet: []string{"a"}})),
			"does not match":         errorOf(r.DynamoDB.GetItem(ctx, &dynamodb.GetItemInput{TableName: table, Key: attributes{"ShardID": text("s"), "More": text("m")}})),
			"UPDATED_NEW":            errorOf(r.DynamoDB.UpdateItem(ctx, &dynamodb.UpdateItemInput{TableName: table, Key: key, ReturnValues: "UPDATED_NEW"})),
			"part of the key":        errorOf(r.DynamoDB.UpdateItem(ctx, &dynamodb.UpdateItemInput{TableName: table, Key: key, UpdateExpression: aws.String("REMOVE ShardID")})),
			"KeyConditionExpression": errorOf(r.DynamoDB.Query(ctx, &dynamodb.QueryInput{TableName: table})),
			"specified index":        errorOf(r.DynamoDB.Scan(ctx, &dynamodb.ScanInput{TableName: table, IndexName: aws.String("none")})),
			"goes with Select":       errorOf(r.DynamoDB.Scan(ctx, &dynamodb.ScanInput{TableName: table, Select: "SPECIFIC_ATTRIBUTES"})),
		} {
			assert.ErrorContains(t, err, want)
		}
	})
}

func TestAnIndexHasItsOwnOrderAndAttributes(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		_, err := r.DynamoDB.CreateTable(t.Context(), &dynamodb.CreateTableInput{
			TableName: &r.Table, KeySchema: []types.KeySchemaElement{{AttributeName: aws.String("id"), KeyType: "HASH"}},
			AttributeDefinitions: []types.AttributeDefinition{{AttributeName: aws.String("id"), AttributeType: "S"}, {AttributeName: aws.String("worker"), AttributeType: "S"}},
			GlobalSecondaryIndexes: []types.GlobalSecondaryIndex{{
				IndexName: aws.String("by-worker"), Projection: &types.Projection{ProjectionType: "KEYS_ONLY"},
				KeySchema: []types.KeySchemaElement{{AttributeName: aws.String("worker"), KeyType: "HASH"}},
			}},
		})
		require.NoError(t, err)
		for _, item := range []attributes{{"id": text("1"), "worker": text("b"), "more": text("m")}, {"id": text("2"), "worker": text("a")}, {"id": text("3")}} {
			require.NoError(t, errorOf(r.DynamoDB.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &r.Table, Item: item})))
		}
		var got []attributes
		for pages := dynamodb.NewScanPaginator(r.DynamoDB, &dynamodb.ScanInput{TableName: &r.Table, IndexName: aws.String("by-worker"), Limit: aws.Int32(1)}); pages.HasMorePages(); {
			page, err := pages.NextPage(t.Context())
			require.NoError(t, err)
			got = append(got, page.Items...)
		}
		assert.Equal(t, []attributes{{"id": text("2"), "worker": text("a")}, {"id": text("1"), "worker": text("b")}}, got)

		one, err := r.DynamoDB.GetItem(t.Context(), &dynamodb.GetItemInput{TableName: &r.Table, Key: attributes{"id": text("1")}, ProjectionExpression: aws.String("more")})
		require.NoError(t, err)
		assert.Equal(t, attributes{"more": text("m")}, one.Item)
	})
}

func TestAnInStreamRuleOpensNoSubscriptionForAProbe(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		r.Deny(guardtest.Rule{Code: guardtest.KMSAccessDenied, InStream: true})
		_, err := r.Kinesis.SubscribeToShard(t.Context(), &kinesis.SubscribeToShardInput{
			ConsumerARN:      aws.String(awstest.ConsumerARN),
			ShardId:          aws.String(harmless.NoSuchShard),
			StartingPosition: &kinesistypes.StartingPosition{Type: "LATEST"},
		})
		require.ErrorAs(t, err, new(*kinesistypes.ResourceNotFoundException))
	})
}

func TestTheSDKHasNothingToSayOfATablesAnswers(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		var log strings.Builder
		cfg := r.Config()
		cfg.Logger = logging.NewStandardLogger(&log)
		clients := awstest.NewKCL(t, cfg, "me")

		require.NoError(t, clients.Call(t.Context(), "GetItem"))
		require.Error(t, clients.On("missing").Call(t.Context(), "GetItem"))
		r.Deny(guardtest.Rule{})
		require.Error(t, clients.Call(t.Context(), "GetItem"))
		assert.Empty(t, log.String())
	})
}
