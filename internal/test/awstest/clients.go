package awstest

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	dynamodbtypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	kinesistypes "github.com/aws/aws-sdk-go-v2/service/kinesis/types"
)

// Clients makes a consumer's calls by name.
type Clients struct {
	Kinesis  *kinesis.Client
	DynamoDB *dynamodb.Client
	Table    string
	cfg      aws.Config
}

// NewClients returns clients for [Stream] and [LeaseTable].
func NewClients(cfg aws.Config) Clients {
	return Clients{kinesis.NewFromConfig(cfg), dynamodb.NewFromConfig(cfg), LeaseTable, cfg}
}

// On returns the same clients, for another table.
func (c Clients) On(table string) Clients {
	c.Table = table
	return c
}

// Call makes one call. A Query goes to [Index].
func (c Clients) Call(ctx context.Context, operation string) (err error) {
	stream, table := aws.String(Stream), &c.Table
	key := map[string]dynamodbtypes.AttributeValue{"ShardID": &dynamodbtypes.AttributeValueMemberS{Value: "shard"}}
	switch operation {
	case "ListShards":
		_, err = c.Kinesis.ListShards(ctx, &kinesis.ListShardsInput{StreamName: stream})
	case "GetShardIterator":
		_, err = c.Kinesis.GetShardIterator(ctx, &kinesis.GetShardIteratorInput{StreamName: stream, ShardId: aws.String("shard"), ShardIteratorType: "LATEST"})
	case "GetRecords":
		_, err = c.Kinesis.GetRecords(ctx, &kinesis.GetRecordsInput{ShardIterator: aws.String("i")})
	case "DescribeTable":
		_, err = c.DynamoDB.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: table})
	case "CreateTable":
		_, err = c.DynamoDB.CreateTable(ctx, &dynamodb.CreateTableInput{
			TableName: table, KeySchema: []dynamodbtypes.KeySchemaElement{}, AttributeDefinitions: []dynamodbtypes.AttributeDefinition{},
		})
	case "GetItem":
		_, err = c.DynamoDB.GetItem(ctx, &dynamodb.GetItemInput{TableName: table, Key: key})
	case "PutItem":
		_, err = c.DynamoDB.PutItem(ctx, &dynamodb.PutItemInput{TableName: table, Item: key})
	case "UpdateItem":
		_, err = c.DynamoDB.UpdateItem(ctx, &dynamodb.UpdateItemInput{TableName: table, Key: key})
	case "DeleteItem":
		_, err = c.DynamoDB.DeleteItem(ctx, &dynamodb.DeleteItemInput{TableName: table, Key: key})
	case "Scan":
		_, err = c.DynamoDB.Scan(ctx, &dynamodb.ScanInput{TableName: table})
	case "Query":
		_, err = c.DynamoDB.Query(ctx, &dynamodb.QueryInput{TableName: table, IndexName: aws.String(Index)})
	case "TransactWriteItems":
		_, err = c.DynamoDB.TransactWriteItems(ctx, &dynamodb.TransactWriteItemsInput{
			TransactItems: []dynamodbtypes.TransactWriteItem{{Put: &dynamodbtypes.Put{TableName: table, Item: key}}},
		})
	default:
		panic("awstest: no call named " + operation)
	}
	return err
}

// Subscribe opens a subscription on a client of its own, because recent SDKs
// race when subscriptions share one.
func (c Clients) Subscribe(ctx context.Context) (*kinesis.SubscribeToShardEventStream, error) {
	out, err := kinesis.NewFromConfig(c.cfg).SubscribeToShard(ctx, &kinesis.SubscribeToShardInput{
		ConsumerARN:      aws.String(ConsumerARN),
		ShardId:          aws.String("shard"),
		StartingPosition: &kinesistypes.StartingPosition{Type: "LATEST"},
	})
	if err != nil {
		return nil, err
	}
	return out.GetStream(), nil
}

// Drain reads a subscription to its end, and returns the error that ended it.
func Drain(stream *kinesis.SubscribeToShardEventStream) (events int, _ error) {
	for range stream.Events() {
		events++
	}
	return events, stream.Close()
}
