package guardtest_test

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	kinesistypes "github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/internal/test/awstest"
)

const (
	ordersARN = "arn:aws:kinesis:us-east-1:111122223333:stream/orders"
	tableARN  = "arn:aws:dynamodb:us-east-1:111122223333:table/orders-app"
)

// assertOutcome wants an error with that text or, for an empty text, none.
func assertOutcome(t *testing.T, want string, err error, name string) {
	t.Helper()
	if want == "" {
		assert.NoError(t, err, name)
	} else {
		assert.ErrorContains(t, err, want, name)
	}
}

func TestOnlyItsOwnShardTakesASequenceNumber(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		r.AddStream("invoices", 1)
		numberOn := func(stream string, shard int) *string {
			r.PutTo(stream, *shardID(shard), "a")
			out, err := r.Kinesis.GetRecords(t.Context(), &kinesis.GetRecordsInput{ShardIterator: r.iterator(stream, shard)})
			require.NoError(t, err)
			return out.Records[0].SequenceNumber
		}
		for _, tc := range []struct {
			name   string
			number *string
			want   string
		}{
			{"its own", numberOn("orders", 0), ""},
			{"a neighbour's", numberOn("orders", 1), "InvalidArgumentException"},
			{"that of the same shard of another stream", numberOn("invoices", 0), "InvalidArgumentException"},
		} {
			_, err := r.Kinesis.GetShardIterator(t.Context(), &kinesis.GetShardIteratorInput{
				StreamName: orders, ShardId: shardID(0), ShardIteratorType: "AT_SEQUENCE_NUMBER", StartingSequenceNumber: tc.number,
			})
			assertOutcome(t, tc.want, err, tc.name)

			out, err := r.Kinesis.SubscribeToShard(t.Context(), &kinesis.SubscribeToShardInput{
				ConsumerARN: aws.String(awstest.ConsumerARN), ShardId: shardID(0),
				StartingPosition: &kinesistypes.StartingPosition{Type: "AFTER_SEQUENCE_NUMBER", SequenceNumber: tc.number},
			})
			assertOutcome(t, tc.want, err, tc.name)
			if err == nil {
				require.NoError(t, out.GetStream().Close())
			}
		}
	})
}

func TestAnARNMustHaveItsShapeAndBeOfThisAccount(t *testing.T) {
	onRealisticBackend(t, func(t *testing.T, r backendRig) {
		ctx := t.Context()
		r.putLease()
		r.AddStream("invoices", 1)
		list := func(arn string) error {
			return errorOf(r.Kinesis.ListShards(ctx, &kinesis.ListShardsInput{StreamARN: &arn}))
		}
		describe := func(table string) error {
			return errorOf(r.DynamoDB.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &table}))
		}
		read := func(stream string) error {
			return errorOf(r.Kinesis.GetRecords(ctx, &kinesis.GetRecordsInput{ShardIterator: r.iterator(stream, 0), StreamARN: aws.String(ordersARN)}))
		}
		_, subscribeErr := r.Kinesis.SubscribeToShard(ctx, &kinesis.SubscribeToShardInput{
			ConsumerARN: aws.String(ordersARN), ShardId: shardID(0), StartingPosition: &kinesistypes.StartingPosition{Type: "LATEST"},
		})
		for name, tc := range map[string]struct {
			err  error
			want string
		}{
			"the stream":                {list(ordersARN), ""},
			"another account's stream":  {list(strings.Replace(ordersARN, "1111", "9999", 1)), "ResourceNotFoundException"},
			"another region's stream":   {list(strings.Replace(ordersARN, "us-east", "eu-west", 1)), "ResourceNotFoundException"},
			"an ARN as a stream's name": {errorOf(r.Kinesis.ListShards(ctx, &kinesis.ListShardsInput{StreamName: aws.String(ordersARN)})), "at 'streamName'"},
			"a stream as a consumer":    {subscribeErr, "at 'consumerARN'"},
			"the iterator's stream":     {read("orders"), ""},
			"another than its stream":   {read("invoices"), "different streams"},
			"the table":                 {describe(tableARN), ""},
			"another account's table":   {describe(strings.Replace(tableARN, "1111", "9999", 1)), "ResourceNotFoundException"},
			"an index as a table":       {describe(tableARN + "/index/by-owner"), "at 'tableName'"},
		} {
			assertOutcome(t, tc.want, tc.err, name)
		}
	})
}

// createGroupTable creates a table with a sort key, and an index on the attribute worker.
func (r backendRig) createGroupTable() {
	defined := func(name string) types.AttributeDefinition {
		return types.AttributeDefinition{AttributeName: &name, AttributeType: "S"}
	}
	_, err := r.DynamoDB.CreateTable(r.t.Context(), &dynamodb.CreateTableInput{
		TableName:            &r.Table,
		KeySchema:            []types.KeySchemaElement{{AttributeName: aws.String("app"), KeyType: "HASH"}, {AttributeName: aws.String("id"), KeyType: "RANGE"}},
		AttributeDefinitions: []types.AttributeDefinition{defined("app"), defined("id"), defined("worker")},
		GlobalSecondaryIndexes: []types.GlobalSecondaryIndex{{
			IndexName: aws.String("by-worker"), Projection: &types.Projection{ProjectionType: "ALL"},
			KeySchema: []types.KeySchemaElement{{AttributeName: aws.String("worker"), KeyType: "HASH"}},
		}},
	})
	require.NoError(r.t, err)
}

var someValues = attributes{":s": text("s"), ":n": &types.AttributeValueMemberN{Value: "1"}, ":bad": &types.AttributeValueMemberN{Value: "one"}}

func TestKeyConditions(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		r.createGroupTable()
		for _, tc := range []struct{ index, condition, filter, want string }{
			{condition: "app = :s"},
			{condition: ":s = app"},
			{condition: "(id >= :s) AND (app = :s)"},
			{condition: "app = :s AND begins_with(id, :s)", filter: "worker = :s"},
			{condition: "worker = :s", index: "by-worker"},
			{condition: "app = :s", index: "by-worker", want: "missed key schema element: worker"},
			{condition: "id = :s", want: "missed key schema element: app"},
			{condition: "app > :s", want: "not supported"},
			{condition: "begins_with(app, :s)", want: "not supported"},
			{condition: "app = :s AND worker = :s", want: "not supported"},
			{condition: "app = :s AND id > :s AND id < :s", want: "one condition per key"},
			{condition: "app = :s OR id = :s", want: `"OR"`},
			{condition: "app = :s AND id <> :s", want: `"<>"`},
			{condition: "app = :n", want: "does not match schema type"},
			{condition: "app = :s", filter: "id = :s", want: "non-primary key attributes"},
		} {
			in := &dynamodb.QueryInput{TableName: &r.Table, KeyConditionExpression: &tc.condition, ExpressionAttributeValues: someValues}
			if tc.index != "" {
				in.IndexName = &tc.index
			}
			if tc.filter != "" {
				in.FilterExpression = &tc.filter
			}
			assertOutcome(t, tc.want, errorOf(r.DynamoDB.Query(t.Context(), in)), tc.condition)
		}
	})
}

func TestAnUpdateThatIsRefusedChangesNothing(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		r.createGroupTable()
		for update, want := range map[string]string{
			"":                              `does not understand ""`,
			"SET a = :s SET b = :s":         "only be used once",
			"SET a = :s, a = :n":            "overlap",
			"SET a = :s REMOVE a":           "overlap",
			"SET a = absent":                "does not exist in the item",
			"SET :s = :s":                   `":s"`,
			"REMOVE 1st":                    `"1st"`,
			"SET a = if_not_exists(:s, :s)": `":s"`,
			"SET a = :bad":                  "numeric value",
			"SET worker = :n":               "Index Key worker",
		} {
			_, err := r.DynamoDB.UpdateItem(t.Context(), &dynamodb.UpdateItemInput{
				TableName: &r.Table, Key: attributes{"app": text("a"), "id": text("1")}, UpdateExpression: &update, ExpressionAttributeValues: someValues,
			})
			assertOutcome(t, want, err, update)
		}
		left, err := r.DynamoDB.Scan(t.Context(), &dynamodb.ScanInput{TableName: &r.Table})
		require.NoError(t, err)
		assert.Empty(t, left.Items)
	})
}

func TestOtherMistakesInExpressions(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		r.putLease()
		for want, in := range map[string]dynamodb.ScanInput{
			"overlap":           {ProjectionExpression: aws.String("a, a")},
			`":s"`:              {FilterExpression: aws.String("attribute_exists(:s)"), ExpressionAttributeValues: someValues},
			`"("`:               {FilterExpression: aws.String("if_not_exists(a, :s) = :s"), ExpressionAttributeValues: someValues},
			"must not be empty": {FilterExpression: aws.String("attribute_exists(a)"), ExpressionAttributeValues: attributes{}},
		} {
			in.TableName = &r.Table
			assert.ErrorContains(t, errorOf(r.DynamoDB.Scan(t.Context(), &in)), want)
		}
	})
}
