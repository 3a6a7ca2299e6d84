package survey_test

import (
	"strconv"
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
		assert.Regexp(t, "checkpoint is gone.*restart a worker", a.run().Findings[1].Remedy)
	})
}

func TestTheCheckpointsOfABusyJavaShardSayNothingOfHowOftenLeasesAreRenewed(t *testing.T) {
	for name, checkpointOf := range map[string]func(n int64) (string, int64){
		"new records":             func(n int64) (string, int64) { return strconv.FormatInt(100+n, 10), 0 },
		"new parts of one record": func(n int64) (string, int64) { return "100", n },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, 2, javaKCL, func(t *testing.T, a *account) {
				a.javaLease(id(1), "pod", "LATEST", 0)
				save := func(n int64) {
					checkpoint, part := checkpointOf(n)
					a.put(item{
						"leaseKey": text(id(0)), "leaseOwner": text("pod"), "leaseCounter": number(n),
						"checkpoint": text(checkpoint), "checkpointSubSequenceNumber": number(part),
					})
				}
				save(0)
				for n := range int64(20) {
					time.AfterFunc(time.Duration(n)*time.Second, func() { save(n) })
				}
				assert.Equal(t, []string{"1 unknown pod: no sign of the owner", "0 reading pod"}, rows(a.run()))
				pass(time.Minute)
			})
		})
	}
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

func TestHarlowsRowsAboutAStreamWithALongerNameAreLeftOut(t *testing.T) {
	scenario(t, 2, harlow, func(t *testing.T, a *account) {
		own, foreign := a.record(0), a.record(1)
		a.harlowCheckpoint("billing-eu-orders", 0, foreign)
		assert.Equal(t, "0 unread: foreign checkpoint", rows(a.run())[0], "alone, it may be a stream that was created again")

		a.harlowCheckpoint("my-billing-orders", 0, own)
		assert.Equal(t, own, a.run().Rows[0].Checkpoint)

		a.harlowCheckpoint("billing-eu-orders", 0, own)
		_, err := a.try()
		assert.ErrorContains(t, err, `["billing-eu" "my-billing"]`)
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
		closed := a.run().Findings[1]
		assert.Equal(t, []string{id(0)}, closed.Shards)
		assert.Contains(t, closed.Message, "does not show whether the shard was read")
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
		assert.Equal(t, []string{"2 unknown pod: no sign of the owner", "1 reading pod"}, rows(a.run()))
	})
}

func TestASilentKinsumerIsUnreadOnlyIfRecordsWait(t *testing.T) {
	scenario(t, 2, []string{"Shard"}, func(t *testing.T, a *account) {
		for shard := range 2 {
			a.put(item{
				"Shard": text(id(shard)), "OwnerID": text("uuid"), "OwnerName": text("pod"),
				"SequenceNumber": text(a.record(shard)), "LastUpdate": number(time.Now().UnixNano()),
			})
		}
		a.Lag = true
		pass(10 * time.Minute)
		a.record(1)
		assert.Equal(t, survey.Well, a.run().Verdict)
		pass(330 * time.Second)
		assert.Equal(t, []string{"1 unread pod: lease has run out", "0 unknown pod"}, rows(a.run()))
	})
}
