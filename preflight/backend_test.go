package preflight_test

import (
	"net/http"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/lease"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/preflight"
)

// newBackend has the stream, with a record, and the lease table.
func newBackend(t *testing.T) (*guardtest.Backend, *awstest.KCL) {
	t.Helper()
	backend := guardtest.NewBackend()
	backend.AddStream(awstest.Stream, 2)
	backend.PutTo(awstest.Stream, awstest.ShardID(1), "old")
	return backend, awstest.NewKCL(t, backend.Config(), "peer")
}

func checkOn(t *testing.T, network aws.HTTPClient, c preflight.Consumer) preflight.Report {
	t.Helper()
	report, err := preflight.Check(t.Context(), awstest.Config(network), c)
	require.NoError(t, err)
	return report
}

func TestACheckReadsNoOldRecord(t *testing.T) {
	backend, _ := newBackend(t)
	report := checkOn(t, awstest.HTTP(func(req *http.Request) (*http.Response, error) {
		resp, err := backend.Do(req)
		require.NoError(t, err)
		assert.NotContains(t, awstest.Peek(resp), `"Data"`)
		return resp, nil
	}), poller)
	assert.Contains(t, actions(report, preflight.Allowed), "GetRecords")
}

func TestTheCheckpointsOfAnotherStreamAreFound(t *testing.T) {
	for checkpoint, foreign := range map[string]bool{"1": false, "49612345678901234567890123456789012345678901234567890018": true, "SHARD_END": true} {
		t.Run(checkpoint, func(t *testing.T) {
			backend, k := newBackend(t)
			item := lease.Key(awstest.ShardID(1))
			item["Checkpoint"] = &types.AttributeValueMemberS{Value: checkpoint}
			_, err := k.DynamoDB.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &k.Table, Item: item})
			require.NoError(t, err)

			if err := checkOn(t, backend, poller).Err(); foreign {
				require.ErrorContains(t, err, "of its own")
			} else {
				require.NoError(t, err)
			}
		})
	}
}

func TestAMissingTableFailsOnlyIfItIsRequired(t *testing.T) {
	backend, _ := newBackend(t)
	mistyped := with(func(c *preflight.Consumer) { c.LeaseTable = "order-app" })
	require.NoError(t, checkOn(t, backend, mistyped).Err())
	mistyped.RequireTable = true
	require.ErrorContains(t, checkOn(t, backend, mistyped).Err(), "order-app")
}

func TestCreateTableIsNeededOnlyWithoutATable(t *testing.T) {
	backend, _ := newBackend(t)
	needed := func(c preflight.Consumer) string {
		return actions(checkOn(t, backend, c).Needed(), preflight.Unverified)
	}
	assert.NotContains(t, needed(poller), "CreateTable")
	assert.Contains(t, needed(with(func(c *preflight.Consumer) { c.LeaseTable = "new" })), "CreateTable")
}

func TestASubscriptionIsTried(t *testing.T) {
	backend, _ := newBackend(t)
	fanOut := with(func(c *preflight.Consumer) { c.FanOutConsumer = awstest.ConsumerARN })
	assert.Regexp(t, `SubscribeToShard\n +allowed, on an assumption`, checkOn(t, backend, fanOut).String())
	backend.Deny(deny("", "SubscribeToShard"))
	assert.Equal(t, "SubscribeToShard", actions(checkOn(t, backend, fanOut), preflight.Denied))
}

func TestOtherLibraries(t *testing.T) {
	backend, k := newBackend(t)
	for _, table := range []string{"checkpoints", "groups"} {
		_, err := k.DynamoDB.CreateTable(t.Context(), &dynamodb.CreateTableInput{
			TableName: &table, AttributeDefinitions: []types.AttributeDefinition{},
			KeySchema: []types.KeySchemaElement{{AttributeName: aws.String("namespace"), KeyType: "HASH"}, {AttributeName: aws.String("shard_id"), KeyType: "RANGE"}},
		})
		require.NoError(t, err)
	}
	const reads = "ListShards GetShardIterator GetRecords"
	for want, edit := range map[string]func(*preflight.Consumer){
		reads:                      func(c *preflight.Consumer) { c.Library, c.LeaseTable = preflight.Loop, "" },
		reads + " GetItem PutItem": func(c *preflight.Consumer) { c.Library, c.LeaseTable = preflight.Harlow, "checkpoints" },
		reads + " GetItem PutItem Query PutItem UpdateItem": func(c *preflight.Consumer) {
			c.Library, c.LeaseTable, c.ConsumerGroupTable = preflight.Harlow, "checkpoints", "groups"
		},
	} {
		report := checkOn(t, backend, with(edit))
		assert.Equal(t, want, actions(report, preflight.Allowed), report)
		assert.NotContains(t, policy(t, with(edit)), "CreateTable")
		for _, result := range report {
			assert.Contains(t, policy(t, with(edit)), result.Resource)
		}
	}
}
