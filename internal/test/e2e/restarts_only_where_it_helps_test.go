package e2e

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
)

const carriedOver = "position carried over"

func TestARestartAtLatestLosesNoRecord(t *testing.T) {
	for kind, cfg := range bothKinds {
		for history, denied := range map[string][]string{
			"a checkpoint that could not be saved": {"PutItem"},
			"a shard that never had a record":      {"GetRecords", "SubscribeToShard"},
		} {
			subtest(t, kind+", "+history, func(t *testing.T, r *rig) {
				r.onBackend(2)
				r.backend.Put(awstest.Stream, "too old", "too old")
				pass(time.Minute)
				a := r.superviseModel(cfg)
				pass(3 * time.Minute)

				allow := r.deny(denied...)
				pass(10 * time.Minute * time.Duration(len(denied)-1)) // until the subscriptions have ended
				a.produce(10 * time.Minute)
				require.Equal(t, health.Failed, r.state())
				allow()
				a.produce(10 * time.Minute)

				assert.Empty(t, a.undelivered())
				assert.NotContains(t, a.got, "too old")
				assert.Equal(t, health.Running, r.state())
				assert.GreaterOrEqual(t, r.log.Count(carriedOver), 2)
			})
		}
	}
}

func TestAWorkerThatIsStoppedBeforeItsFirstShardLeavesNoGap(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		allow, a := r.deny("ListShards"), r.superviseModel(kclmodel.Config{})
		pass(time.Minute)
		a.produce(8 * time.Minute)
		require.Equal(t, health.Failed, r.state())
		allow()
		a.produce(8 * time.Minute)
		assert.Empty(t, a.undelivered())
	})
}

func TestLatestIsLeftAloneUnlessALeaseShowsThatThereIsNoCheckpoint(t *testing.T) {
	for name, before := range map[string]func(*awstest.KCL){
		"a saved checkpoint": func(k *awstest.KCL) { k.Take(0); k.Checkpoint(0); k.Take(0) },
		"no lease":           func(*awstest.KCL) {},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.onBackend(1)
			var k *awstest.KCL
			r.background(func(ctx context.Context) error {
				return r.Supervise(ctx, r.aws, func(cfg aws.Config) (kclguard.Worker, error) {
					k = awstest.NewKCL(t, cfg, "me")
					return &worker{}, nil
				}, kclguard.SuperviseConfig{})
			})
			readAtLatest := func() (records int) {
				before(k)
				at, err := k.Kinesis.GetShardIterator(t.Context(), &kinesis.GetShardIteratorInput{
					StreamName: &k.Stream, ShardId: aws.String(awstest.ShardID(0)), ShardIteratorType: "LATEST",
				})
				require.NoError(t, err)
				out, err := k.Kinesis.GetRecords(t.Context(), &kinesis.GetRecordsInput{ShardIterator: at.ShardIterator})
				require.NoError(t, err)
				return len(out.Records)
			}
			pass(time.Second)
			readAtLatest()
			old := k
			r.clients = k.Clients
			r.lockOut()
			r.backend.Put(awstest.Stream, "meanwhile")
			pass(time.Minute)

			require.NotSame(t, old, k)
			assert.Zero(t, readAtLatest())
			assert.Zero(t, r.log.Count(carriedOver))
		})
	}
}

func TestUnderRunTheFailureSaysHowToLeaveNoGap(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(2)
		pass(time.Hour)
		began, a := time.Now(), r.newApp()
		run := r.run(a.newWorker(r.Wrap(r.aws), kclmodel.Config{}))
		pass(3 * time.Minute)
		r.backend.PutTo(awstest.Stream, awstest.ShardID(0), "saved")
		pass(time.Minute)
		r.deny("GetRecords")
		pass(5 * time.Minute)

		advice := regexp.MustCompile(`No checkpoint is saved for (.*), so .* AT_TIMESTAMP (\S+),`).FindStringSubmatch(run.failure(t).Error())
		require.NotNil(t, advice)
		assert.Equal(t, awstest.ShardID(1), advice[1])
		from, err := time.Parse(time.RFC3339, advice[2])
		require.NoError(t, err)
		assert.WithinRange(t, from, began.Truncate(time.Second), began.Add(3*time.Minute))
	})
}

func TestAStuckShardGetsOneRestart(t *testing.T) {
	for name, want := range map[string]health.State{"": health.Running, "pod-0": health.Degraded} {
		subtest(t, fmt.Sprintf("worker ID %q", name), func(t *testing.T, r *rig) {
			r.onBackend(8)
			earlier := awstest.NewKCL(t, r.aws, "pod-0")
			earlier.Lease = time.Second
			for shard := range 4 { // their releases have failed
				earlier.Checkpoint(shard)
			}
			var first atomic.Bool
			a := r.newApp()
			r.background(func(ctx context.Context) error {
				return r.Supervise(ctx, r.aws, func(awsCfg aws.Config) (kclguard.Worker, error) {
					cfg := kclmodel.Config{Steal: true, WorkerID: name}
					if !first.Swap(true) {
						cfg.WorkerID = "pod-0"
					}
					return a.newWorker(awsCfg, cfg), nil
				}, kclguard.SuperviseConfig{})
			})
			pass(time.Hour)

			assert.EqualValues(t, 2, a.built.Load())
			require.Equal(t, want, r.state())
			if want == health.Degraded {
				assert.Contains(t, r.Status().Problems[0].Remedy, "needs a new ID")
			} else {
				assert.Equal(t, 8, r.Status().Progress.ShardsReading)
			}
		})
	}
}

func TestTheRestartOfAStuckShardWaitsUntilItCanHelp(t *testing.T) {
	for name, rule := range map[string]guardtest.Rule{
		"the lease cannot be probed": {Operations: []string{"GetItem"}, Shard: awstest.ShardID(0), Status: 500},
		"writes still fail":          throttledWrites,
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			k, run := r.onBackend(2), r.superviseOnce()
			k.List()
			k.Open(0, 1)
			r.loseShard(k, 0)
			work := func() { k.List(); k.Take(1); _ = k.Read(1) }
			lift := r.iam.Deny(rule)
			every(time.Minute, 10*time.Minute, work)
			assert.Equal(t, []string{awstest.ShardID(0)}, r.stuck())
			require.False(t, run.returned())

			lift()
			every(time.Minute, time.Minute, work)
			assert.True(t, run.failure(t).Stuck)
		})
	}
}

func TestAStuckShardGetsNoRestartWhileAnotherMayHang(t *testing.T) {
	for name, hangsAfter := range map[string]time.Duration{"that is hung": 0, "that has only just got its batch": resetGap - time.Minute} {
		subtest(t, name, func(t *testing.T, r *rig) {
			k, run := r.onBackend(2), r.superviseOnce()
			k.List()
			k.Open(0, 1)
			r.loseShard(k, 0)
			every(time.Minute, hangsAfter, func() { require.NoError(t, k.Read(1)) })
			r.backend.PutTo(awstest.Stream, awstest.ShardID(1), "x")
			require.NoError(t, k.Read(1))

			every(time.Minute, time.Hour, func() { k.Take(1) })
			assert.Equal(t, []string{awstest.ShardID(0)}, r.stuck())
			require.False(t, run.returned())

			k.Seek(1)
			pass(time.Minute)
			assert.True(t, run.failure(t).Stuck)
		}, shortBatches)
	}
}

func TestAShardThatAPeerHasJustLetGoIsNoReasonToStop(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k, run := r.onBackend(1), r.superviseOnce()
		peer := awstest.NewKCL(t, r.aws, "peer")
		k.Lease, peer.Lease = time.Minute, time.Minute
		k.List()
		k.Open(0)
		r.loseShard(k, 0)
		pass(3 * time.Minute)
		peer.Open(0)
		peer.Release(0)
		pass(resetGap)
		assert.False(t, run.returned())
		pass(2 * time.Minute)
		assert.True(t, run.failure(t).Stuck, "nobody has come for it")
	})
}

func TestTheBackoffGoesOnGrowingWhileAStuckShardIsUnread(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(3)
		s := r.supervise(kclguard.SuperviseConfig{MinBackoff: time.Minute, MaxBackoff: time.Hour}, idle)
		for shard := range 3 {
			k.List()
			k.Open(shard)
			r.loseShard(k, shard)
			pass(resetGap + 2*time.Second)
			require.Equal(t, health.Failed, r.state())
			backoff := time.Minute << shard
			pass(backoff/2 - 3*time.Second)
			assert.EqualValues(t, shard+1, s.built.Load(), "the backoff has started over")
			pass(backoff/2 + 5*time.Second)
			require.EqualValues(t, shard+2, s.built.Load())
		}
	}, noProbes)
}

func TestRestartOnError(t *testing.T) {
	expired := guardtest.Rule{Code: "ExpiredTokenException"}
	start := func(r *rig, cfg kclguard.SuperviseConfig) *running {
		return r.background(func(ctx context.Context) error {
			return r.Supervise(ctx, r.aws, func(cfg aws.Config) (kclguard.Worker, error) { return readUntilError(awstest.NewClients(cfg)), nil }, cfg)
		})
	}
	subtest(t, "set", func(t *testing.T, r *rig) {
		run, allow := start(r, kclguard.SuperviseConfig{RestartOnError: true}), r.iam.Deny(expired)
		states := r.states()
		pass(10 * time.Minute)
		assert.Contains(t, r.Status().Message, "ExpiredTokenException")
		assert.InDelta(t, 7, r.log.Count("starting a new worker"), 2, "with a backoff")
		assert.Equal(t, 200, serve(kclguard.Liveness(r.Guard)).Code)
		assert.NotContains(t, states(), health.Running, "starting is no proof")

		allow()
		pass(6 * time.Minute)
		assert.Equal(t, health.Running, r.state())
		assert.Zero(t, r.alarms.Load())
		require.NoError(t, run.stop())
	}, generic)
	subtest(t, "not set", func(t *testing.T, r *rig) {
		r.iam.Deny(expired)
		require.ErrorContains(t, start(r, kclguard.SuperviseConfig{}).wait(), "ExpiredTokenException")
		assert.Regexp(t, `the worker has ended with an error.*ExpiredTokenException`, r.log.String())
	}, generic)
	subtest(t, "a worker that is done stays done", func(t *testing.T, r *rig) {
		done := kclguard.Func(func(context.Context) error { return nil })
		require.NoError(t, r.Supervise(t.Context(), r.aws, func(aws.Config) (kclguard.Worker, error) { return done, nil }, kclguard.SuperviseConfig{RestartOnError: true}))
	})
}

func TestAnErrorBesideTheContextsIsReturned(t *testing.T) {
	for name, combine := range map[string]func(ended error) error{
		"joined":        func(ended error) error { return errors.Join(ended, errBroken) },
		"wrapped twice": func(ended error) error { return fmt.Errorf("closing: %w", fmt.Errorf("%w, and %w", errBroken, ended)) },
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			run := r.run(kclguard.Func(func(ctx context.Context) error {
				<-ctx.Done()
				return combine(ctx.Err())
			}))
			require.ErrorIs(t, run.stop(), errBroken)
		})
	}
}

func TestWhatWasSeenBeforeRunIsNotHeldAgainstTheWorker(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.deny("GetRecords")
		r.repeat(10*time.Second, threshold-10*time.Second, "GetRecords")
		run := r.run(&worker{})
		assert.Equal(t, health.Running, r.state())
		r.repeat(10*time.Second, threshold-10*time.Second, "GetRecords")
		assert.False(t, run.returned())
	})
}

func TestTheFenceIsOnlyForTheGuardsOwnStream(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		r.backend.AddStream("returns", 1)
		var own, other *awstest.KCL
		block, _ := blocker(t)
		r.background(func(ctx context.Context) error {
			return r.Supervise(ctx, r.aws, func(cfg aws.Config) (kclguard.Worker, error) {
				own, other = awstest.NewKCL(t, cfg, "me"), awstest.NewKCL(t, cfg, "me")
				return &worker{shutdown: block}, nil
			}, kclguard.SuperviseConfig{})
		})
		pass(time.Second)
		other.Stream, r.clients = "returns", own.Clients
		own.Seek(0)
		other.Seek(0)
		r.deny("PutItem")
		r.repeat(time.Minute, threshold, "PutItem")
		pass(time.Minute)

		require.ErrorContains(t, own.Read(0), "told to stop")
		require.NoError(t, other.Read(0))
		require.NoError(t, other.Read(0))
	})
}
