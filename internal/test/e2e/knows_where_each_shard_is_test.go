package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
)

func TestTheLagGrowsWhileAShardHangs(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		r.backend.Put(awstest.Stream, "bad")
		arrived := time.Now()
		pass(time.Minute)
		r.startReader(r.open(0, fromStart), hangingOnBad)
		pass(time.Hour)
		assert.InDelta(t, 61*60, *r.Status().Progress.LagSeconds, 1)
		assert.WithinDuration(t, arrived.Add(24*time.Hour), r.symptom(health.Hung).ExpiresAt, time.Second)
	}, generic)
}

func TestALagThatSawsUpwardsStaysBehind(t *testing.T) {
	for _, minutes := range []int{3, 7, 15, 30} {
		subtest(t, fmt.Sprint("a burst every ", minutes, " minutes"), func(t *testing.T, r *rig) {
			r.onRealisticStream(1)
			r.feed(time.Duration(minutes)*time.Minute, minutes)
			c := r.open(0, fromStart)
			c.limit = 1
			r.startReader(c, taking(80*time.Second))
			pass(3 * time.Hour)
			assert.Zero(t, r.minutesIn(health.Running, 2*time.Hour))
			r.symptom(health.Behind)
		}, generic)
	}
}

func TestCatchingUpOnBurstsIsNoProblem(t *testing.T) {
	for _, minutes := range []int{3, 7, 15} {
		subtest(t, fmt.Sprint("a burst every ", minutes, " minutes"), func(t *testing.T, r *rig) {
			r.onRealisticStream(1)
			r.feed(time.Duration(minutes)*time.Minute, minutes)
			pass(2 * time.Hour)
			c, states := r.open(0, fromStart), r.states()
			c.limit = 1
			r.startReader(c, taking(50*time.Second))
			pass(3 * time.Hour)
			assert.Greater(t, *r.Status().Progress.LagSeconds, 3600.0)
			assert.NotContains(t, states(), health.Degraded)
		}, generic)
	}
}

func TestASlowShardIsBehindThoughItChangesHands(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		r.feed(time.Minute, 2)
		slow := kclmodel.Config{FromStart: true, MaxRecords: 6, Process: func(kclmodel.Batch) { <-time.After(6 * time.Minute) }}
		peer := newRig(t)
		peer.aws = r.aws
		for name, pod := range map[string]*rig{"one": r, "other": peer} {
			slow.WorkerID = name
			pod.superviseModel(slow)
		}
		pass(90 * time.Minute)
		unnamed := 0
		every(time.Minute, time.Hour, func() {
			if r.state() == health.Running && peer.state() == health.Running {
				unnamed++
			}
		})
		assert.Less(t, unnamed, 5)
	})
}

func TestEventsThatWaitInTheClientCountAsLag(t *testing.T) {
	// With the longer pause, empty events lie between the records.
	for _, pause := range []time.Duration{2 * time.Second, 12 * time.Second} {
		subtest(t, pause.String(), func(t *testing.T, r *rig) {
			r.onRealisticStream(1)
			r.feed(pause, 1)
			var inHand atomic.Int64
			r.superviseLoop(func(ctx context.Context, cfg aws.Config) error {
				return follow(ctx, cfg, func(ctx context.Context, records []types.Record) {
					if len(records) > 0 {
						inHand.Store(records[0].ApproximateArrivalTimestamp.Unix())
						rest(ctx, 3*time.Minute)
					}
				})
			})
			pass(time.Hour)
			age := time.Since(time.Unix(inHand.Load(), 0))
			require.Greater(t, age, 40*time.Minute)
			assert.InDelta(t, age.Seconds(), *r.Status().Progress.LagSeconds, 60)
			assert.Greater(t, figure(t, `(\d+)% of the time goes into the record processor`, r.symptom(health.Behind).Message), 90)
		}, generic)
	}
}

func TestTheLastTwoEventsOfASubscriptionAreTwoBatches(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		r.feed(5*time.Second, 1)
		built := r.superviseLoop(func(ctx context.Context, cfg aws.Config) error {
			return follow(ctx, cfg, func(ctx context.Context, _ []types.Record) { rest(ctx, 150*time.Second) })
		})
		pass(time.Hour)
		assert.EqualValues(t, 1, built.Load())
		assert.Zero(t, r.log.Count("shard hung"))
	}, generic, shortBatches)
}

func TestACrashLoopOnOneRecordIsHung(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		r.backend.Put(awstest.Stream, "good", "bad")
		r.feed(time.Minute, 1)
		var mended atomic.Bool
		r.superviseLoop(func(ctx context.Context, cfg aws.Config) error {
			c, err := openCursor(ctx, kinesis.NewFromConfig(cfg), 0, fromStart)
			if err != nil {
				return err
			}
			c.limit = 1
			err = c.drain(ctx, func(ctx context.Context, record types.Record) bool { return mended.Load() || endingOnBad(ctx, record) })
			rest(ctx, 4*time.Minute)
			return errors.Join(err, errors.New("the record is refused"))
		})
		pass(20 * time.Minute)
		states := r.states()
		pass(time.Hour)
		assert.NotContains(t, states(), health.Running)
		assert.Contains(t, r.symptom(health.Hung).Remedy, "A restart will not help")

		mended.Store(true)
		pass(10 * time.Minute)
		assert.Equal(t, health.Running, r.state())
	}, generic)
}

func TestWithNoLeaseTheGoroutineTellsAHangFromAReaderThatHasEnded(t *testing.T) {
	for name, tc := range map[string]struct {
		profile func(*kclguard.Config)
		handle  func(context.Context, types.Record) bool
		closed  bool
		want    health.Symptom
	}{
		"a custom checkpointer, hanging":                 {customCheckpointer, hangingOnBad, false, health.Hung},
		"a custom checkpointer, hanging in a last batch": {customCheckpointer, hangingOnBad, true, health.Hung},
		"a custom checkpointer, handing over":            {customCheckpointer, endingOnBad, false, ""},
		"a custom checkpointer, finishing":               {customCheckpointer, endingOnBad, true, ""},
		"a loop, hanging in a last batch":                {generic, hangingOnBad, true, health.Hung},
		"a loop, ending":                                 {generic, endingOnBad, false, health.Unread},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.onRealisticStream(2)
			r.backend.PutTo(awstest.Stream, awstest.ShardID(0), "bad")
			if tc.closed {
				r.backend.Reshard(awstest.Stream, 3)
			}
			r.keepUp(time.Minute, r.listShards)
			r.startReader(r.open(0, fromStart), tc.handle)
			r.startReader(r.open(1, fromStart), tc.handle)
			pass(maxBatchTime - time.Minute)
			assert.Equal(t, health.Running, r.state())
			pass(time.Hour)
			if tc.want == "" {
				assert.Equal(t, health.Running, r.state())
			} else {
				assert.Equal(t, awstest.ShardID(0), r.symptom(tc.want).Shard)
			}
		}, tc.profile)
	}
}

func TestAKCLsLastBatchHangsThoughAChildIsRead(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		r.backend.Put(awstest.Stream, "bad")
		r.backend.Reshard(awstest.Stream, 2)
		r.keepUp(time.Minute, r.listShards)
		r.startReader(r.open(0, fromStart), hangingOnBad)
		r.startReader(r.open(1, fromStart), hangingOnBad)
		pass(maxBatchTime + time.Minute)
		assert.Equal(t, awstest.ShardID(0), r.symptom(health.Hung).Shard)
	}, customCheckpointer)
}

func TestAGoroutineThatMakesOtherCallsDoesNotHang(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		r.backend.Put(awstest.Stream, "x")
		r.next(r.open(0, fromStart))
		every(time.Minute, time.Hour, r.listShards)
		assert.Equal(t, health.Running, r.state())
	}, customCheckpointer)
}

func TestALoopThatSaysThatShardsChangeHandsMayLeaveOne(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(2)
		r.next(r.open(0, fromStart))
		r.startReader(r.open(1, fromStart), taking(0))
		pass(time.Minute)
		r.SetStandby(false)
		assert.Equal(t, 60, r.minutesIn(health.Running, time.Hour))
	}, generic)
}

func TestChildrenThatALastReadNamesMustBeOpened(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(2)
		r.startReader(r.open(0, fromStart), taking(0))
		r.startReader(r.open(1, fromStart), taking(0))
		r.backend.Reshard(awstest.Stream, 3)
		pass(time.Minute)
		assert.Equal(t, 3, r.Status().Progress.ShardsOpen)
		r.startReader(r.open(2, fromStart), taking(0))

		pass(time.Hour)
		assert.Len(t, r.Status().Problems, 1)
		assert.Equal(t, awstest.ShardID(3), r.symptom(health.Unread).Shard)
	}, generic)
}

func TestAShardThatAPeerHasTakenSetsNoDeadline(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(2)
		r.backend.PutTo(awstest.Stream, awstest.ShardID(0), "bad")
		r.keepUp(time.Minute, r.listShards)
		r.startReader(r.open(0, fromStart), endingOnBad)
		r.startReader(r.open(1, fromStart), taking(0))
		pass(5 * time.Hour)
		r.lockOut()
		assert.WithinDuration(t, time.Now().Add(24*time.Hour), r.Status().Failure.ExpiresAt, 5*time.Minute)
	}, customCheckpointer)
}

func TestAFilteredListingForgetsOnlyWhatNoFullOneGives(t *testing.T) {
	for alsoFull, want := range map[bool]int{false: 3, true: 4} {
		subtest(t, fmt.Sprint(alsoFull), func(t *testing.T, r *rig) {
			r.onRealisticStream(2)
			r.SetStandby(true)
			listOpen := func() {
				_, err := r.clients.Kinesis.ListShards(t.Context(), &kinesis.ListShardsInput{
					StreamName: aws.String(awstest.Stream), ShardFilter: &types.ShardFilter{Type: types.ShardFilterTypeAtLatest},
				})
				require.NoError(t, err)
			}
			listOpen()
			r.backend.Reshard(awstest.Stream, 3)
			if alsoFull {
				r.listShards()
			}
			every(time.Minute, 5*time.Minute, listOpen)
			assert.Equal(t, want, r.Status().Progress.ShardsListed)
		}, generic)
	}
}

func TestADeclaredStandbyNeedsNoCall(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.supervise(kclguard.SuperviseConfig{}, idle)
		r.SetStandby(true)
		assert.Equal(t, 60, r.minutesIn(health.Running, time.Hour))
		r.SetStandby(false)
		pass(resetGap + time.Second)
		r.symptom(health.Unwatched)
	}, generic)
}

func TestAWorkerThatStartsAfterALockOutGetsTimeForItsFirstCall(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		allow := r.deny()
		r.superviseModel(kclmodel.Config{})
		pass(20 * time.Minute)
		allow()
		pass(10 * time.Minute)
		assert.Equal(t, health.Running, r.state())
		assert.Zero(t, r.log.Count("are not watched"))
	})
}

func TestTheLogTakesAFewLinesOfAFlood(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		traffic := awstest.NewTraffic(r.Wrap(aws.Config{}), 0, 10_000)
		traffic.List()
		traffic.Open()
		pass(15 * time.Second)
		assert.Equal(t, 6, r.log.Count("shard hung"))
		assert.Equal(t, 1, r.log.Count(`"more_shards":9995`))
	}, func(c *kclguard.Config) { c.MaxBatchTime = time.Second })
}

func TestAReaderThatEndsJustInTimeIsNotHung(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		r.backend.Put(awstest.Stream, "x")
		states := r.states()
		r.keepUp(time.Minute, r.listShards)
		r.startReader(r.open(0, fromStart), func(ctx context.Context, _ types.Record) bool { return !rest(ctx, maxBatchTime-5*time.Second) })
		pass(time.Hour)
		assert.NotContains(t, states(), health.Degraded)
	}, customCheckpointer)
}

func TestADeniedListingStopsNoWorkerInALongBatch(t *testing.T) {
	for name, profile := range map[string]func(*kclguard.Config){"a loop": generic, "a custom checkpointer": customCheckpointer} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.onRealisticStream(1)
			r.backend.Put(awstest.Stream, "x")
			r.startReader(r.open(0, fromStart), func(ctx context.Context, _ types.Record) bool { return !rest(ctx, 12*time.Minute) })
			r.deny("ListShards")
			r.keepUp(time.Minute, r.listShards)
			assert.Zero(t, r.minutesIn(health.Failed, 13*time.Minute))
			pass(5 * time.Minute)
			assert.Equal(t, health.Failed, r.state())
		}, profile)
	}
}

func TestAnOutageIsNotTakenForAConsumersPace(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		c := r.open(0, fromStart)
		r.next(c)
		allow := r.iam.Deny(guardtest.Rule{Code: "ExpiredTokenException"})
		every(time.Minute, 30*time.Minute, func() { _, _ = c.next(t.Context()) })
		allow()
		r.next(r.open(0, fromStart))

		r.deny("ListShards")
		every(time.Minute, 5*time.Minute, r.listShards)
		assert.Equal(t, health.Failed, r.state())
	}, customCheckpointer)
}

func TestAReadThatHangsIsNotTakenForAConsumersPace(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		c := r.open(0, fromStart)
		r.next(c)
		defer r.iam.Deny(guardtest.Rule{Operations: []string{"GetRecords"}, Delay: 20 * time.Minute})()
		_, err := c.next(t.Context())
		require.ErrorContains(t, err, "ExpiredIterator")

		r.deny("ListShards")
		every(time.Minute, 3*time.Minute, r.listShards)
		assert.Equal(t, health.Failed, r.state())
	}, customCheckpointer)
}

func TestADeniedListingStopsNoWorkerWhoseReadsMeetOtherErrors(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.iam.Deny(guardtest.Rule{Operations: []string{"GetRecords"}, Code: guardtest.Throttled})
		r.deny("ListShards")
		r.repeat(time.Minute, 10*time.Minute, "GetRecords", "ListShards")
		assert.Equal(t, health.Degraded, r.state())

		r.repeat(time.Minute, 3*time.Minute, "ListShards")
		assert.Equal(t, health.Failed, r.state(), "it has given up reading")
	})
}

func TestADeniedReadOfAnotherShardDoesNotEndALongBatch(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(2)
		r.backend.PutTo(awstest.Stream, awstest.ShardID(0), "x")
		r.startReader(r.open(0, fromStart), func(ctx context.Context, _ types.Record) bool { return !rest(ctx, 12*time.Minute) })
		other := r.open(1, fromStart)
		pass(time.Minute)
		allow := r.deny("GetRecords")
		_, err := other.next(t.Context())
		require.Error(t, err)
		allow()

		r.deny("ListShards")
		r.keepUp(time.Minute, r.listShards)
		assert.Zero(t, r.minutesIn(health.Failed, 11*time.Minute))
	}, customCheckpointer)
}

func TestACrashLoopStaysHungThroughItsBackoff(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.onRealisticStream(1)
		r.backend.Put(awstest.Stream, "bad")
		r.superviseLoop(func(ctx context.Context, cfg aws.Config) error {
			c, err := openCursor(ctx, kinesis.NewFromConfig(cfg), 0, fromStart)
			if err != nil {
				return err
			}
			err = c.drain(ctx, endingOnBad)
			rest(ctx, 3*time.Minute)
			return errors.Join(err, errors.New("the record is refused"))
		})
		pass(30 * time.Minute)
		every(time.Second, 10*time.Minute, func() { r.symptom(health.Hung) })
	}, generic, func(c *kclguard.Config) { c.MaxBatchTime = 3 * time.Minute })
}

func TestAReshardDoesNotStartACrashLoopsTimeOver(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.onRealisticStream(1)
		r.backend.Put(awstest.Stream, "bad")
		r.superviseLoop(func(ctx context.Context, cfg aws.Config) error {
			c, err := openCursor(ctx, kinesis.NewFromConfig(cfg), 0, fromStart)
			if err != nil {
				return err
			}
			err = c.drain(ctx, endingOnBad)
			rest(ctx, 3*time.Minute)
			return errors.Join(err, errors.New("the record is refused"))
		})
		pass(5 * time.Minute)
		r.backend.Reshard(awstest.Stream, 2)
		pass(4 * time.Minute)
		r.symptom(health.Hung)
	}, generic, shortBatches)
}

func TestAGrandchildWaitsForItsWholeLine(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(3)
		for range 60 {
			r.backend.PutTo(awstest.Stream, awstest.ShardID(0), "x")
		}
		r.backend.Reshard(awstest.Stream, 1) // the first two shards merge, and then their child and the third
		r.keepUp(time.Minute, r.listShards)
		for shard := range 3 {
			c := r.open(shard, fromStart)
			c.limit = 1
			r.startReader(c, taking(time.Minute))
		}
		pass(20 * time.Minute)
		assert.False(t, slices.ContainsFunc(r.Status().Problems, func(p health.Problem) bool { return p.Symptom == health.Unread }))
	}, generic)
}

func TestAChildIsNotDueWhileItsParentsLastBatchMoves(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		r.createTable("shard_id")
		for range 25 {
			r.backend.Put(awstest.Stream, "x")
		}
		r.backend.Reshard(awstest.Stream, 2)
		r.startReader(r.open(0, fromStart), func(ctx context.Context, record types.Record) bool {
			row := itemOf("shard_id", awstest.ShardID(0), "namespace", "app-"+awstest.Stream, "sequence_number", *record.SequenceNumber)
			_, err := r.clients.DynamoDB.PutItem(ctx, &dynamodb.PutItemInput{TableName: &r.clients.Table, Item: row})
			return err == nil && rest(ctx, time.Minute)
		})
		assert.Equal(t, 30, r.minutesIn(health.Running, 30*time.Minute))

		pass(maxBatchTime)
		assert.Equal(t, health.Degraded, r.state())
	}, generic)
}

func TestReadersThatBeginAtOneCheckpointGetNoFurther(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		r.backend.Put(awstest.Stream, "good", "bad")
		saved := fact.After(*r.next(r.open(0, fromStart))[0].SequenceNumber)
		for range 3 {
			r.next(r.open(0, saved))
			pass(8 * time.Minute)
		}
		assert.Contains(t, r.symptom(health.Hung).Message, "opened again and again")
	}, generic)
}
