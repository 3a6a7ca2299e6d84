package e2e

// A shard that stands still is reported if this process should move it, however its consumer is written.

import (
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/stretchr/testify/assert"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/lease"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

// update sets one attribute of an item, on the goroutine that calls it.
func (r *rig) update(ctx context.Context, key lease.Item, attribute, value string) {
	_, _ = r.clients.DynamoDB.UpdateItem(ctx, &dynamodb.UpdateItemInput{
		TableName:                 &r.clients.Table,
		Key:                       key,
		UpdateExpression:          aws.String("SET " + attribute + " = :value"),
		ExpressionAttributeValues: itemOf(":value", value),
	})
}

func TestALoopsReaderThatEndsIsReported(t *testing.T) {
	for name, tc := range map[string]struct {
		profile        func(*kclguard.Config)
		key, attribute string // of its checkpoints, if it saves any
		lists          bool   // again and again
	}{
		"saving with UpdateItem":              {profile: generic, key: "id", attribute: "seq", lists: true},
		"under the default profile":           {profile: goKCL},
		"under it, with checkpoints in sight": {profile: namedTable, key: "shard_id", attribute: "sequence_number", lists: true},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.onRealisticStream(2)
			r.feed(time.Minute, 1)
			r.listShards()
			if tc.lists {
				r.keepUp(time.Minute, r.listShards)
			}
			if tc.key != "" {
				r.createTable(tc.key)
			}
			r.startReader(r.open(0, fromStart), func(ctx context.Context, record types.Record) bool {
				if tc.key != "" {
					r.update(ctx, itemOf(tc.key, awstest.ShardID(0)), tc.attribute, *record.SequenceNumber)
				}
				return true
			})
			r.startReader(r.open(1, fromStart), endingOnBad)
			assert.Equal(t, 10, r.minutesIn(health.Running, 10*time.Minute))

			r.backend.PutTo(awstest.Stream, awstest.ShardID(1), "bad")
			pass(6 * time.Minute)
			assert.Equal(t, awstest.ShardID(1), r.symptom(health.Unread).Shard)
			assert.Zero(t, r.minutesIn(health.Running, time.Hour))
		}, customCheckpointer, defaultBatchTime, tc.profile)
	}
}

func TestALeaseThatIsRenewedAndNeverReadIsReported(t *testing.T) {
	shard := awstest.ShardID(0)
	for name, prepare := range map[string]func(*rig) (renew func()){
		"the Go KCL's": func(r *rig) func() {
			k := awstest.NewKCL(r.t, r.Wrap(r.aws), "me")
			return func() { k.Take(0) }
		},
		"harlow's": func(r *rig) func() {
			r.createTable("shard_id")
			return func() { r.update(r.t.Context(), itemOf("shard_id", "LEASE#"+shard), "lease_expires_at", "1") }
		},
		"kinsumer's": func(r *rig) func() {
			r.createTable("Shard")
			return func() { r.update(r.t.Context(), itemOf("Shard", shard), "OwnerID", "me") }
		},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.onRealisticStream(2)
			renew := prepare(r)
			r.keepUp(time.Minute, r.listShards)
			r.startReader(r.open(1, fromStart), taking(0))
			every(20*time.Second, 4*time.Minute, renew)
			assert.Equal(t, health.Running, r.state())

			every(20*time.Second, 2*time.Minute, renew)
			assert.Contains(t, r.symptom(health.Unread).Message, "renews the lease of "+shard)
		}, generic, namedTable, defaultBatchTime)
	}
}

func TestAFinishedParentIsNotOpenUnderKCL3(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		r.backend.Reshard(awstest.Stream, 2)
		r.keepUp(time.Minute, func() { r.listShards(); r.call("Query") })
		r.startReader(r.open(1, fromStart), taking(0))
		r.startReader(r.open(2, fromStart), taking(0))
		pass(10 * time.Minute)
		assert.Equal(t, 2, r.Status().Progress.ShardsOpen)
		assert.Equal(t, 2, r.Status().Progress.ShardsReading)
	}, func(c *kclguard.Config) { c.Profile = detector.KCL3() })
}

func TestOfTheShardsThatOneGoroutineReadsOnlyTheLastIsHung(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(2)
		cursors := []*cursor{r.open(0, fromStart), r.open(1, fromStart)}
		r.background(func(ctx context.Context) error {
			for rest(ctx, 10*time.Second) {
				for _, c := range cursors {
					if records, _ := c.next(ctx); len(records) > 0 {
						waitForDatabase(ctx)
					}
				}
			}
			return nil
		})
		pass(time.Minute)
		r.backend.PutTo(awstest.Stream, awstest.ShardID(0), "x")
		pass(7 * time.Minute)

		symptoms := map[string]health.Symptom{}
		for _, p := range r.Status().Problems {
			symptoms[p.Shard] = p.Symptom
		}
		assert.Equal(t, map[string]health.Symptom{awstest.ShardID(0): health.Hung, awstest.ShardID(1): health.Unread}, symptoms)
	}, generic, defaultBatchTime)
}
