package survey_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/cmd/kclguard/internal/survey"
)

var (
	javaKCL = []string{"leaseKey"}
	harlow  = []string{"namespace", "shard_id"}
)

func TestAnUnknownTableGetsAnErrorWithItsKeys(t *testing.T) {
	scenario(t, 1, []string{"customer", "day"}, func(t *testing.T, a *account) {
		_, err := a.try()
		assert.ErrorContains(t, err, `["customer" "day"]`)
	})
}

func (a *account) javaLease(key, owner, checkpoint string, counter int64) {
	a.put(item{"leaseKey": text(key), "leaseOwner": text(owner), "checkpoint": text(checkpoint), "leaseCounter": number(counter)})
}

func TestTheJavaKCLsOwnersAreAliveIfTheirCountersRise(t *testing.T) {
	scenario(t, 2, javaKCL, func(t *testing.T, a *account) {
		a.javaLease(id(0), "alive", "TRIM_HORIZON", 0)
		a.javaLease(id(1), "dead", "LATEST", 0)
		report := a.run()
		assert.Equal(t, survey.CannotTell, report.Verdict, "their leases may be very long")
		assert.Equal(t, []string{"0 unknown alive: no sign of the owner", "1 unknown dead: no sign of the owner"}, rows(report))

		for n := range 5 {
			time.AfterFunc(time.Duration(n)*3300*time.Millisecond, func() { a.javaLease(id(0), "alive", "TRIM_HORIZON", int64(n)) })
		}
		assert.Equal(t, []string{"1 unread dead: lease has run out", "0 reading alive"}, rows(a.run()))
		pass(time.Minute)
	})
}

func TestTheJavaKCLWithSeveralStreamsAndADeletedParent(t *testing.T) {
	scenario(t, 1, javaKCL, func(t *testing.T, a *account) {
		a.Reshard("orders", 2)
		for stream, shard := range map[string]int{"111122223333:orders:1700000000": 1, "111122223333:refunds:1700000000": 2} {
			a.put(item{"leaseKey": text(stream + ":" + id(shard)), "streamName": text(stream), "checkpoint": text("TRIM_HORIZON"), "leaseCounter": number(0)})
		}
		assert.Equal(t, []string{"1 unread: no owner", "2 unread: no lease"}, rows(a.run()))
	})
}

func (a *account) harlowCheckpoint(namespace string, shard int, checkpoint string) {
	a.put(item{"namespace": text(namespace), "shard_id": text(id(shard)), "sequence_number": text(checkpoint)})
}

func TestHarlowsStoreShowsNoOwner(t *testing.T) {
	scenario(t, 1, harlow, func(t *testing.T, a *account) {
		a.harlowCheckpoint("billing-orders", 0, a.record(0))
		a.harlowCheckpoint("billing-refunds", 0, "1")
		assert.Equal(t, []string{"0 unknown"}, rows(a.run()))
		assert.Equal(t, survey.CannotTell, a.run().Verdict)
		a.Lag = true
		assert.Equal(t, survey.Well, a.run().Verdict)

		a.harlowCheckpoint("audit-orders", 0, "1")
		_, err := a.try()
		require.ErrorContains(t, err, `-application: ["audit" "billing"]`)
		a.Application = "biling"
		_, err = a.try()
		require.ErrorContains(t, err, `no application "biling"`)
		a.Application = "billing"
		assert.Equal(t, survey.Well, a.run().Verdict)
	})
}

func TestHarlowPassesOverAParentOnceAChildHasACheckpoint(t *testing.T) {
	scenario(t, 1, harlow, func(t *testing.T, a *account) {
		a.harlowCheckpoint("app-orders", 0, a.record(0))
		last := a.record(0)
		a.Reshard("orders", 2)
		assert.Equal(t, []string{"0 unknown", "1 waiting: waits for a parent", "2 waiting: waits for a parent"}, rows(a.run()))

		a.harlowCheckpoint("app-orders", 1, a.record(1))
		assert.Equal(t, []string{"1 unknown", "2 unknown"}, rows(a.run()))
		a.Lag = true
		assert.Equal(t, "0 unread: closed, with records left", rows(a.run())[0])
		a.harlowCheckpoint("app-orders", 0, last)
		assert.Equal(t, []string{"1 unknown", "2 unknown"}, rows(a.run()))
	})
}

func TestHarlowsGroups(t *testing.T) {
	for _, table := range []string{"app", "groups"} {
		t.Run("in table "+table, func(t *testing.T) {
			scenario(t, 2, harlow, func(t *testing.T, a *account) {
				a.createTable("groups", harlow...)
				if table != a.Table {
					a.GroupTable = table
				}
				checkpoint := a.record(0)
				a.harlowCheckpoint("app-orders", 0, checkpoint)
				a.putTo(table, item{"namespace": text("app#orders"), "shard_id": text("WORKER#w")})
				for shard, lasts := range []time.Duration{time.Minute, -time.Second} {
					a.putTo(table, item{
						"namespace": text("app#orders"), "shard_id": text("LEASE#" + id(shard)), "lease_owner": text("w"),
						"lease_expires_at": number(time.Now().Add(lasts).UnixMilli()), "completed": &types.AttributeValueMemberBOOL{},
					})
				}
				report := a.run()
				assert.Equal(t, []string{"1 unread w: lease has run out", "0 reading w"}, rows(report))
				assert.Equal(t, checkpoint, report.Rows[1].Checkpoint)
			})
		})
	}
}

func TestBentoDeletesAFinishedShardAndWaitsForNoParent(t *testing.T) {
	scenario(t, 1, []string{"StreamID", "ShardID"}, func(t *testing.T, a *account) {
		claim := func(stream string, shard int) {
			a.put(item{"StreamID": text(stream), "ShardID": text(id(shard)), "ClientID": text("c"), "LeaseTimeout": after(time.Minute)})
		}
		const arn = "arn:aws:kinesis:us-east-1:111122223333:stream/orders"
		a.Reshard("orders", 2)
		claim(arn, 1)
		claim("big-orders", 2)
		assert.Equal(t, []string{"2 unread: no lease", "1 reading c"}, rows(a.run()))
		claim(arn, 0)
		assert.Equal(t, []string{"2 unread: no lease", "0 reading c", "1 reading c"}, rows(a.run()))
	})
}

func TestKinsumer(t *testing.T) {
	scenario(t, 1, []string{"Shard"}, func(t *testing.T, a *account) {
		a.Reshard("orders", 2)
		null := &types.AttributeValueMemberNULL{Value: true}
		for shard, finished := range []types.AttributeValue{number(1), null, null} {
			a.put(item{
				"Shard": text(id(shard)), "OwnerID": text("uuid"), "OwnerName": text("pod"), "SequenceNumber": null, "Finished": finished,
				"LastUpdate": number(time.Now().Add(-time.Duration(shard) * 3 * time.Minute).UnixNano()),
			})
		}
		assert.Equal(t, []string{"2 unread pod: lease has run out", "1 reading pod"}, rows(a.run()))
	})
}
