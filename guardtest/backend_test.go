package guardtest_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	kinesistypes "github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

// backendRig is a backend with the stream "orders" of two shards, and its clients.
type backendRig struct {
	*guardtest.Backend
	awstest.Clients
	t *testing.T
}

func onBackend(t *testing.T, test func(*testing.T, backendRig)) {
	t.Helper()
	on(t, guardtest.NewBackend(), test)
}

func onRealisticBackend(t *testing.T, test func(*testing.T, backendRig)) {
	t.Helper()
	on(t, guardtest.NewRealisticBackend(), test)
}

func on(t *testing.T, b *guardtest.Backend, test func(*testing.T, backendRig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		b.AddStream("orders", 2)
		test(t, backendRig{b, awstest.NewClients(b.Config()), t})
	})
}

func shardID(n int) *string { return aws.String(fmt.Sprintf("shardId-%012d", n)) }

func (r backendRig) iterator(stream string, shard int) *string {
	out, err := r.Kinesis.GetShardIterator(r.t.Context(), &kinesis.GetShardIteratorInput{StreamName: &stream, ShardId: shardID(shard), ShardIteratorType: "TRIM_HORIZON"})
	require.NoError(r.t, err)
	return out.ShardIterator
}

func (r backendRig) read(iterator *string) (data string, next *string, _ error) {
	out, err := r.Kinesis.GetRecords(r.t.Context(), &kinesis.GetRecordsInput{ShardIterator: iterator, Limit: aws.Int32(2)})
	if err != nil {
		return "", nil, err
	}
	for _, record := range out.Records {
		data += string(record.Data)
	}
	return data, out.NextShardIterator, nil
}

func TestAShardIsReadInOrderToItsEnd(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		r.Put("orders", "a", "b", "c", "d", "e")
		r.Reshard("orders", 1)
		r.Put("orders", "f")

		var batches []string
		for _, shard := range []int{0, 1} {
			for iterator := r.iterator("orders", shard); iterator != nil; {
				data, next, err := r.read(iterator)
				require.NoError(t, err)
				batches, iterator = append(batches, data), next
			}
		}
		data, next, err := r.read(r.iterator("orders", 2))
		require.NoError(t, err)
		assert.Equal(t, []string{"ac", "e", "bd", "f"}, append(batches, data))

		awstest.Pass(5*time.Minute + time.Second)
		_, _, err = r.read(next)
		require.ErrorAs(t, err, new(*kinesistypes.ExpiredIteratorException))
	})
}

func TestChildrenNameTheirParentsOnEveryPage(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		r.Reshard("orders", 1)
		r.Reshard("orders", 2)
		var parents []string
		for in := (&kinesis.ListShardsInput{StreamName: aws.String("orders"), MaxResults: aws.Int32(2)}); in.StreamName != nil || in.NextToken != nil; {
			out, err := r.Kinesis.ListShards(t.Context(), in)
			require.NoError(t, err)
			for _, shard := range out.Shards {
				parents = append(parents, aws.ToString(shard.ParentShardId)+aws.ToString(shard.AdjacentParentShardId))
			}
			in.StreamName, in.NextToken = nil, out.NextToken
		}
		assert.Equal(t, []string{"", "", *shardID(0) + *shardID(1), *shardID(2), *shardID(2)}, parents)
	})
}

func TestARuleForOneStreamFollowsItsIterators(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		r.AddStream("invoices", 1)
		orders, invoices := r.iterator("orders", 0), r.iterator("invoices", 0)
		r.Deny(guardtest.Rule{Target: "stream/invoices", Code: guardtest.Throttled})
		_, _, err := r.read(orders)
		require.NoError(t, err)
		_, _, err = r.read(invoices)
		require.ErrorAs(t, err, new(*kinesistypes.ProvisionedThroughputExceededException))
	})
}

func TestASubscriptionDeliversRecordsForFiveMinutes(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		start := time.Now()
		out, err := r.Kinesis.SubscribeToShard(t.Context(), &kinesis.SubscribeToShardInput{
			ConsumerARN: aws.String(awstest.ConsumerARN), ShardId: shardID(0), StartingPosition: &kinesistypes.StartingPosition{Type: "LATEST"},
		})
		require.NoError(t, err)
		r.Put("orders", "a", "b", "c")
		var data string
		for event := range out.GetStream().Events() {
			for _, record := range event.(*kinesistypes.SubscribeToShardEventStreamMemberSubscribeToShardEvent).Value.Records {
				data += string(record.Data)
			}
		}
		require.NoError(t, out.GetStream().Close())
		assert.Equal(t, "ac", data)
		assert.Equal(t, 5*time.Minute, time.Since(start).Round(time.Second))
	})
}

type attributes = map[string]types.AttributeValue

func text(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }

// putLease creates the lease table, with one item.
func (r backendRig) putLease() (key attributes) {
	_, err := r.DynamoDB.CreateTable(r.t.Context(), &dynamodb.CreateTableInput{
		TableName:            &r.Table,
		KeySchema:            []types.KeySchemaElement{{AttributeName: aws.String("ShardID"), KeyType: "HASH"}},
		AttributeDefinitions: []types.AttributeDefinition{{AttributeName: aws.String("ShardID"), AttributeType: "S"}},
	})
	require.NoError(r.t, err)
	_, err = r.DynamoDB.PutItem(r.t.Context(), &dynamodb.PutItemInput{
		TableName: &r.Table, Item: attributes{"ShardID": text("s"), "Owner": text("me"), "Until": &types.AttributeValueMemberN{Value: "9"}},
	})
	require.NoError(r.t, err)
	return attributes{"ShardID": text("s")}
}

func TestConditions(t *testing.T) {
	const failed = "ConditionalCheckFailedException"
	for condition, want := range map[string]string{
		"#o = :me AND Until < :ten":                           "",
		"attribute_not_exists(Claim)AND Owner = :me":          "",
		"Claim <> :me and NOT (Until >= :ten)":                "",
		"Owner = :me OR Claim = :me AND Until = :ten":         "",
		"begins_with(Owner, :me)":                             "",
		"(Owner = :me OR Claim = :me) AND Until = :ten":       failed,
		"attribute_exists(Owner) AND attribute_exists(Claim)": failed,
		"Owner > :ten":                failed,
		"Owner = :undefined":          `does not understand ":undefined"`,
		"Until BETWEEN :ten AND :ten": `does not understand "BETWEEN"`,
	} {
		t.Run(condition, func(t *testing.T) {
			onBackend(t, func(t *testing.T, r backendRig) {
				_, err := r.DynamoDB.DeleteItem(t.Context(), &dynamodb.DeleteItemInput{
					TableName: &r.Table, Key: r.putLease(), ConditionExpression: &condition,
					ExpressionAttributeNames:  map[string]string{"#o": "Owner"},
					ExpressionAttributeValues: attributes{":me": text("me"), ":ten": &types.AttributeValueMemberN{Value: "10"}},
				})
				left, scanErr := r.DynamoDB.Scan(t.Context(), &dynamodb.ScanInput{TableName: &r.Table})
				require.NoError(t, scanErr)
				if want == "" {
					require.NoError(t, err)
					assert.Empty(t, left.Items)
				} else {
					require.ErrorContains(t, err, want)
					assert.Len(t, left.Items, 1)
				}
			})
		})
	}
}

func TestAnUpdateSetsAndRemoves(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		key := r.putLease()
		_, err := r.DynamoDB.UpdateItem(t.Context(), &dynamodb.UpdateItemInput{
			TableName: &r.Table, Key: key, ExpressionAttributeValues: attributes{":peer": text("peer")},
			UpdateExpression: aws.String("SET Owner = if_not_exists(Owner, :peer), Claim = :peer remove Until"),
		})
		require.NoError(t, err)
		out, err := r.DynamoDB.GetItem(t.Context(), &dynamodb.GetItemInput{TableName: &r.Table, Key: key})
		require.NoError(t, err)
		assert.Equal(t, attributes{"ShardID": text("s"), "Owner": text("me"), "Claim": text("peer")}, out.Item)
	})
}

func TestMistakesWithABackendAreNamed(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		assert.PanicsWithValue(t, "guardtest: Stream invoices under account 111122223333 not found.", func() { r.Put("invoices", "a") })
		assert.Panics(t, func() { r.AddStream("orders", 1) })
		assert.Panics(t, func() { r.Reshard("orders", 0) })
		require.ErrorAs(t, r.Call(t.Context(), "GetItem"), new(*types.ResourceNotFoundException))
		require.ErrorContains(t, r.Call(t.Context(), "TransactWriteItems"), `no operation "TransactWriteItems"`)
	})
}
