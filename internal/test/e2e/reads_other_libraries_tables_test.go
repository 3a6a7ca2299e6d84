package e2e

// The tables of libraries other than the Go KCL.

import (
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	kinesistypes "github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/lease"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

func itemOf(namesAndValues ...string) lease.Item {
	item := lease.Item{}
	for i := 0; i < len(namesAndValues); i += 2 {
		item[namesAndValues[i]] = &types.AttributeValueMemberS{Value: namesAndValues[i+1]}
	}
	return item
}

func (r *rig) createTable(key string) {
	awstest.CreateTable(r.t, r.clients.DynamoDB, r.clients.Table, key)
}

func TestAnotherLibrarysCheckpointsShowThatALongBatchMoves(t *testing.T) {
	shard := awstest.ShardID(0)
	for name, tc := range map[string]struct {
		row   []string // its key, and last the name of its checkpoint
		moves bool
	}{
		"harlow":                     {[]string{"shard_id", shard, "namespace", "app-" + awstest.Stream, "sequence_number"}, true},
		"harlow, for another stream": {[]string{"shard_id", shard, "namespace", "app-refunds", "sequence_number"}, false},
		"kinsumer":                   {[]string{"Shard", shard, "OwnerID", "me", "SequenceNumber"}, true},
		"Bento":                      {[]string{"ShardID", shard, "StreamID", awstest.Stream, "ClientID", "me", "SequenceNumber"}, true},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.onRealisticStream(1)
			r.createTable(tc.row[0])
			for range 20 {
				r.backend.Put(awstest.Stream, "x")
			}
			r.startReader(r.open(0, fromStart), func(ctx context.Context, record kinesistypes.Record) bool {
				row := itemOf(append(tc.row, *record.SequenceNumber)...)
				_, err := r.clients.DynamoDB.PutItem(ctx, &dynamodb.PutItemInput{TableName: &r.clients.Table, Item: row})
				return err == nil && rest(ctx, time.Minute)
			})
			pass(14 * time.Minute)
			assert.Equal(t, tc.moves, r.state() == health.Running, r.Status().Message)
		}, generic, shortBatches)
	}
}

func TestInAFleetAShardIsHungWhileItsRowIsTheWorkers(t *testing.T) {
	for name, tc := range map[string]struct{ key, shard, owner, release string }{
		"harlow's groups": {"shard_id", "LEASE#" + awstest.ShardID(0), "lease_owner", "SET lease_owner = :name"},
		"kinsumer":        {"Shard", awstest.ShardID(0), "OwnerID", "REMOVE OwnerID SET Reason = :name"},
	} {
		for _, ending := range []string{"it is released", "a peer takes it"} {
			subtest(t, name+", until "+ending, func(t *testing.T, r *rig) {
				r.onRealisticStream(1)
				r.createTable(tc.key)
				update := func(client *dynamodb.Client, expression, name string) {
					_, err := client.UpdateItem(t.Context(), &dynamodb.UpdateItemInput{
						TableName: &r.clients.Table, Key: itemOf(tc.key, tc.shard),
						UpdateExpression: aws.String(expression), ExpressionAttributeValues: itemOf(":name", name),
					})
					require.NoError(t, err)
				}
				heartbeat := func() {
					_, err := r.clients.DynamoDB.Scan(t.Context(), &dynamodb.ScanInput{TableName: &r.clients.Table})
					require.NoError(t, err)
				}

				update(r.clients.DynamoDB, "SET "+tc.owner+" = :name", "me")
				r.backend.Put(awstest.Stream, "x")
				r.next(r.open(0, fromStart))
				every(time.Minute, 30*time.Minute, heartbeat)
				r.symptom(health.Hung)

				if ending == "it is released" {
					update(r.clients.DynamoDB, tc.release, "")
				} else {
					update(dynamodb.NewFromConfig(r.aws), "SET "+tc.owner+" = :name", "peer")
				}
				every(time.Minute, 30*time.Minute, heartbeat)
				assert.Equal(t, health.Running, r.state())
			}, generic)
		}
	}
}
