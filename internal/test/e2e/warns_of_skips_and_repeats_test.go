package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
)

func once(warning string) map[string]uint64 { return map[string]uint64{warning: 1} }

var noWarning = map[string]uint64{}

func TestWhereALoopOpensItsShardAgain(t *testing.T) {
	// The stream has a record for each minute. The loop has read them up to the 60th.
	ago := func(d time.Duration) fact.Position {
		return fact.Position{Type: fact.AtTimestamp, Timestamp: time.Now().Add(-d)}
	}
	for name, tc := range map[string]struct {
		pause time.Duration
		from  func() fact.Position
		want  map[string]uint64
	}{
		"after its last record":  {5 * time.Minute, func() fact.Position { return fact.After("60") }, noWarning},
		"a little before that":   {5 * time.Minute, func() fact.Position { return fact.After("50") }, noWarning},
		"at LATEST, with no gap": {0, func() fact.Position { return atLatest }, noWarning},
		"at LATEST":              {5 * time.Minute, func() fact.Position { return atLatest }, once("skipped_records")},
		"at a later time":        {5 * time.Minute, func() fact.Position { return ago(time.Minute) }, once("skipped_records")},
		"after a later record":   {5 * time.Minute, func() fact.Position { return fact.After("63") }, once("skipped_records")},
		"at the start":           {5 * time.Minute, func() fact.Position { return fromStart }, once("replayed_records")},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.onBackend(1)
			c := r.open(0, fromStart)
			every(time.Minute, 59*time.Minute, func() { r.backend.Put(awstest.Stream, "x"); r.next(c) })
			require.Equal(t, "60", c.last)
			r.next(c)
			for range tc.pause / time.Minute {
				pass(time.Minute)
				r.backend.Put(awstest.Stream, "x")
			}

			r.next(r.open(0, tc.from()))
			pass(time.Second)
			assert.Equal(t, tc.want, r.warnings())
			assert.Equal(t, len(tc.want), r.log.Count(`"shard":"`+awstest.ShardID(0)+`","from":"2000-01-01T00:`))
			assert.Equal(t, health.Running, r.state())
		}, generic)
	}
}

func TestEachChildThatIsOpenedAtLatestCounts(t *testing.T) {
	for before, want := range map[bool]map[string]uint64{false: {"skipped_records": 4}, true: noWarning} {
		subtest(t, fmt.Sprint("split before the application began: ", before), func(t *testing.T, r *rig) {
			r.onBackend(2)
			if !before {
				r.watchModel(kclmodel.Config{})
				pass(5 * time.Minute)
			}
			r.backend.Reshard(awstest.Stream, 4)
			if before {
				r.watchModel(kclmodel.Config{})
			}
			pass(15 * time.Minute)
			assert.Equal(t, want, r.warnings())
		})
	}
}

func TestACheckpointThatGoesBack(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		k.Open(0)
		save := func(checkpoint string) {
			row := itemOf("ShardID", awstest.ShardID(0), "AssignedTo", "me", "Checkpoint", checkpoint)
			_, err := k.DynamoDB.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &k.Table, Item: row})
			require.NoError(t, err)
		}
		save("9")
		save("10")
		save("10")
		assert.Equal(t, noWarning, r.warnings())
		save("9")
		assert.Equal(t, once("replayed_records"), r.warnings())
	})
}

func TestTwoReadersInOneProcess(t *testing.T) {
	for name, tc := range map[string]struct {
		first func(context.Context, types.Record) bool
		want  map[string]uint64
	}{
		"the first reads on":  {taking(0), once("second_reader")},
		"the first has ended": {endingOnBad, noWarning},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.onRealisticStream(1)
			r.backend.Put(awstest.Stream, "bad")
			r.startReader(r.open(0, fromStart), tc.first)
			pass(time.Minute + time.Second)
			r.startReader(r.open(0, fromStart), taking(0))
			pass(5 * time.Minute)
			assert.Equal(t, tc.want, r.warnings())
		}, generic)
	}
}

func TestAnotherProcessWithTheWorkersID(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		twin := awstest.NewKCL(t, r.aws, "me")
		k.Lease = time.Minute
		twin.Lease = time.Minute
		twin.Take(0)
		k.Open(0)
		every(10*time.Second, 2*time.Minute, func() { k.Take(0) })
		assert.Equal(t, noWarning, r.warnings(), "a restart under the old ID")

		every(10*time.Second, 2*time.Minute, func() { k.Take(0); pass(time.Second); twin.Take(0) })
		assert.NotZero(t, r.warnings()["second_reader"])
		assert.Equal(t, 1, r.log.Count("another process has this worker's ID"))
	})
}

func TestAFanOutConsumerThatAnotherApplicationUses(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		r.feed(time.Minute, 1)
		r.superviseModel(kclmodel.Config{ConsumerARN: awstest.ConsumerARN, FromStart: true})
		takeOver := func() {
			pass(3 * time.Minute)
			other := r.background(func(ctx context.Context) error { return follow(ctx, r.aws, func(context.Context, []types.Record) {}) })
			pass(time.Second)
			other.cancel()
		}
		takeOver()
		takeOver()
		assert.Equal(t, noWarning, r.warnings())
		takeOver()
		assert.Equal(t, once("second_reader"), r.warnings())
	})
}

func TestRecordsWithNoCheckpointForAnHour(t *testing.T) {
	for records, want := range map[bool]map[string]uint64{true: once("unsaved_records"), false: noWarning} {
		subtest(t, fmt.Sprint(records), func(t *testing.T, r *rig) {
			k := r.onBackend(1)
			k.Open(0)
			if records {
				r.feed(time.Minute, 1)
			}
			work := func() { k.Take(0); _ = k.Read(0) }
			every(time.Minute, 59*time.Minute, work)
			assert.Equal(t, noWarning, r.warnings())
			every(time.Minute, time.Hour, work)
			assert.Equal(t, want, r.warnings())
		})
	}
}

func TestASlowStartSaysHowLongItWillTake(t *testing.T) {
	for shards, want := range map[int]map[string]uint64{50: once("slow_start"), 15: noWarning} {
		subtest(t, fmt.Sprint(shards), func(t *testing.T, r *rig) {
			r.onBackend(shards)
			traffic := awstest.NewTraffic(r.Wrap(aws.Config{}), 0, shards)
			for n := range 14 {
				traffic.List()
				traffic.Renew(n)
				traffic.Seek(n)
				pass(time.Minute)
			}
			assert.Equal(t, want, r.warnings())
			assert.Equal(t, len(want), r.log.Count(`"shards_waiting":39,"longest_wait":"39m0s"`))
		})
	}
}

func TestRecordsThatHaveExpiredUnreadGetAWarning(t *testing.T) {
	for away, want := range map[time.Duration]map[string]uint64{23 * time.Hour: noWarning, 26 * time.Hour: once("skipped_records")} {
		subtest(t, away.String(), func(t *testing.T, r *rig) {
			r.onRealisticStream(1)
			r.backend.Put(awstest.Stream, "read")
			c := r.open(0, fromStart)
			r.next(c)
			r.backend.Put(awstest.Stream, "unread")
			r.SetStandby(true) // so that the guard does not tick all day
			pass(away)

			r.startReader(r.open(0, fact.After(c.last)), taking(0))
			pass(10 * time.Minute)
			assert.Equal(t, want, r.warnings())
			assert.Equal(t, len(want), r.log.Count(`"from":"2000-01-01T00:00:00.004Z","until":"2000-01-01T02:00:00`))
		}, generic)
	}
}

func TestEveryGapOfAReshardIsInTheLog(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(10)
		r.listShards()
		r.backend.Reshard(awstest.Stream, 20)
		pass(time.Minute)
		r.listShards()
		for child := 10; child < 30; child++ {
			r.open(child, atLatest)
		}
		assert.Equal(t, 20, r.log.Count("records may have been skipped"))
	}, generic)
}

func TestAKCLThatOpensAShardBesideItsOwnBatchReadsItTwice(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		r.backend.Put(awstest.Stream, "bad")
		k.Take(0)
		r.startReader(r.open(0, fromStart), hangingOnBad)
		pass(time.Minute)
		k.Take(0)
		k.Seek(0)
		assert.Equal(t, once("second_reader"), r.warnings())
	})
}
