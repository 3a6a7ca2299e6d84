package e2e

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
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

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

var throttledWrites = guardtest.Rule{Operations: []string{"PutItem", "UpdateItem"}, Code: guardtest.Throttled}

// loseShard takes the KCL through what makes it skip a shard for good: a release
// fails, and so does the next attempt to take the lease.
func (r *rig) loseShard(k *awstest.KCL, shard int) {
	defer r.iam.Deny(throttledWrites)()
	k.Release(shard)
	k.Take(shard)
}

// waitForParent has the worker read the only shard, and take a child of it after a split.
func (r *rig) waitForParent(k *awstest.KCL) {
	k.Open(0)
	r.backend.Reshard(awstest.Stream, 2)
	k.List()
	k.Take(1)
}

func TestAStuckShardIsNamedWithItsCauseAndItsCure(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(3)
		run := r.run(&worker{})
		var told health.Status
		r.Subscribe(func(_, to health.Status) { told = to })
		k.List()
		k.Open(0, 1, 2)
		r.loseShard(k, 1)
		work := func() { k.List(); _, _ = k.Read(0), k.Read(2) }

		every(time.Minute, resetGap-time.Minute, work)
		assert.Equal(t, health.Running, r.state(), "the KCL may yet come back to it")
		every(time.Minute, time.Hour, work)
		assert.False(t, run.returned())
		assert.Equal(t, []string{awstest.ShardID(1)}, r.stuck())
		progress := r.Status().Progress
		assert.Equal(t, []int{3, 2, 1}, []int{progress.ShardsListed, progress.ShardsReading, progress.ShardsStuck})
		logged := r.log.find(t, "kclguard: shard stuck")
		for _, shown := range []string{r.get().Body.String(), logged.Message + logged.Remedy, told.Message} {
			assert.Regexp(t, `(?is)shardId-000000000001.*PutItem failed with ProvisionedThroughputExceededException.*restart`, shown)
		}
		assert.Contains(t, told.Problems[0].Remedy, "a peer may have taken")

		k.Open(1)
		pass(time.Second)
		assert.Equal(t, health.Running, r.state())
		assert.Equal(t, 1, r.log.Count("shard no longer stuck"))
	}, noProbes)
}

func TestAParentIsStuckIfARenewalOutlastsItsReader(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		r.waitForParent(k)
		k.Release(0)
		k.Take(0)                    // the answer to the renewal comes after the release has been sent
		poll := func() { k.Look(0) } // as the child waits

		every(10*time.Second, resetGap+time.Minute, poll)
		assert.Contains(t, r.stuck(), awstest.ShardID(0))
		awstest.NewKCL(t, r.aws, "me").Release(0) // it may reach the table last
		every(10*time.Second, time.Minute, poll)
		assert.Contains(t, r.stuck(), awstest.ShardID(0))
	})
}

func TestSuperviseCuresAStuckShard(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		s := r.supervise(kclguard.SuperviseConfig{}, idle)
		k.List()
		k.Open(0)
		r.loseShard(k, 0)
		pass(resetGap + 3*time.Second)
		require.Equal(t, health.Failed, r.state())
		assert.True(t, r.Status().Failure.Stuck)
		assert.Contains(t, r.Status().Message, "has a stuck shard")

		states := r.states()
		pass(time.Hour)
		assert.Contains(t, r.symptom(health.Unread).Message, "has not read it yet")
		assert.NotContains(t, states(), health.Running)

		awstest.NewKCL(t, r.Wrap(r.aws), "new").Open(0)
		pass(time.Second)
		assert.Equal(t, health.Running, r.state())
		assert.Equal(t, []int32{2, 1}, []int32{s.built.Load(), r.alarms.Load()})
	}, noProbes)
}

func TestAWorkerThatWillGetToItsShardsIsNotStuck(t *testing.T) {
	for name, history := range map[string]func(*rig, *awstest.KCL){
		"a slow batch": func(_ *rig, k *awstest.KCL) { k.Open(0) },
		"a failed release, and then other shards first": func(r *rig, k *awstest.KCL) {
			k.Open(0)
			defer r.iam.Deny(throttledWrites)()
			k.Release(0)
		},
		"a lease with no checkpoint, which the KCL does not believe": func(r *rig, k *awstest.KCL) {
			k.Take(0)
			r.loseShard(k, 0)
		},
		"a peer's lease": func(r *rig, k *awstest.KCL) {
			k.Open(1)
			awstest.NewKCL(r.t, r.aws, "peer").Open(0)
			r.loseShard(k, 0)
		},
		"a claim, which bears the peer's name": func(r *rig, k *awstest.KCL) {
			k.Open(1)
			awstest.NewKCL(r.t, r.aws, "peer").Open(0)
			claim := k.Look(0)
			claim["ClaimRequest"] = &types.AttributeValueMemberS{Value: "me"}
			_, err := k.DynamoDB.PutItem(r.t.Context(), &dynamodb.PutItemInput{TableName: &k.Table, Item: claim, ConditionExpression: aws.String("attribute_exists(ShardID)")})
			require.NoError(r.t, err)
		},
		"a child that waits for its parent": func(r *rig, k *awstest.KCL) {
			k.Open(0)
			r.backend.Reshard("orders", 3)
			k.List()
			k.Take(2)
		},
		"a child that polls a parent whose release failed": func(r *rig, k *awstest.KCL) {
			k.Open(0)
			r.backend.Reshard("orders", 3)
			k.List()
			k.Take(2)
			defer r.iam.Deny(throttledWrites)()
			k.Release(0)
			k.Look(0)
		},
		"a finished shard whose release failed": func(r *rig, k *awstest.KCL) {
			k.Open(0)
			defer r.deny("UpdateItem")()
			k.Finish(0)
			k.Look(0)
		},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			k := r.onBackend(2)
			run := r.superviseOnce()
			k.List()
			history(r, k)
			every(time.Minute, 14*time.Minute, k.List)
			assert.False(t, run.returned())
			assert.Equal(t, health.Running, r.state())
		})
	}
}

func TestAChildsPollsDoNotHideItsStuckParent(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		r.waitForParent(k)
		r.loseShard(k, 0)
		every(10*time.Second, resetGap+time.Minute, func() { k.Look(0) })
		assert.Equal(t, []string{awstest.ShardID(0)}, r.stuck())
	})
}

func TestAChildsPollsOfItsLostParentAreNoSignOfLife(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		run := r.run(&worker{})
		r.waitForParent(k)
		r.deny("PutItem", "UpdateItem")
		k.Release(0)
		k.Take(0)
		every(10*time.Second, resetGap+time.Minute, func() { k.Look(0) })
		assert.True(t, run.failure(t).Stalled)
	}, noProbes)
}

func TestAShardCanBeLostWhileItsReleaseIsStillRetried(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		k.List()
		k.Open(0)
		slow := awstest.NewKCL(t, r.Wrap(awstest.Config(awstest.HTTP(func(req *http.Request) (*http.Response, error) {
			<-time.After(10 * time.Second)
			return r.iam.Do(req)
		}))), "me")
		r.iam.Deny(throttledWrites)
		go slow.Release(0)
		pass(time.Second)
		k.Take(0)
		pass(resetGap + time.Minute)
		assert.Equal(t, []string{awstest.ShardID(0)}, r.stuck())
	})
}

func TestAChildHasTheWholeGapOnceItsParentIsFinished(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		r.waitForParent(k)
		pass(time.Hour)
		k.Finish(0)
		pass(resetGap - time.Second)
		assert.Empty(t, r.stuck())
		pass(time.Minute)
		assert.Equal(t, []string{awstest.ShardID(1)}, r.stuck())
	})
}

func TestOneScanCanMakeAShardStuck(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(2)
		k.List()
		k.Open(0, 1)
		allow := r.iam.Deny(throttledWrites)
		k.Release(1)
		allow()
		every(time.Minute, resetGap+time.Minute, func() { r.call("Scan") })
		assert.Equal(t, []string{awstest.ShardID(1)}, r.stuck())
	})
}

func TestABatchInHandIsLifeAndAFinishedLeaseIsNot(t *testing.T) {
	for name, finished := range map[string]bool{"a batch in hand": false, "a finished shard": true} {
		subtest(t, name, func(t *testing.T, r *rig) {
			k := r.onBackend(1)
			run := r.run(&worker{})
			if k.Open(0); finished {
				k.Finish(0)
			}
			r.deny("PutItem", "ListShards")
			k.Take(0)
			every(time.Minute, 30*time.Minute, func() {
				if finished {
					k.Look(0)
				} else {
					k.List()
				}
			})
			assert.Equal(t, finished, run.returned())
		}, noProbes)
	}
}

func TestLeasesInTwoTablesAreNotTakenForOneWorkers(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(2)
		k.List()
		k.Open(0)
		k.Table = "another-app"
		k.Take(1)
		pass(time.Hour)
		r.loseShard(k, 0)
		pass(time.Hour)
		assert.Empty(t, r.stuck())
	}, func(c *kclguard.Config) { c.LeaseTable = "" })
}

func TestOnlyTheDeniedStreamsGuardFailsOnSharedClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := guardtest.NewBackend()
		cfg := backend.Config()
		var rigs []*rig
		for _, stream := range []string{"a", "b", "c"} {
			backend.AddStream(stream, 3)
			r := newRig(t, func(c *kclguard.Config) { c.Stream = stream })
			rigs, cfg = append(rigs, r), r.Wrap(cfg)
		}
		s := rigs[1].supervise(kclguard.SuperviseConfig{}, idle)
		var readers []*awstest.KCL
		for _, r := range rigs {
			k := awstest.NewKCL(t, cfg, "me")
			k.Stream, readers = r.Status().Stream, append(readers, k)
			k.Seek(0)
		}

		backend.Deny(guardtest.Rule{Target: "stream/b", Operations: []string{"GetRecords"}})
		states := rigs[1].states()
		every(10*time.Second, 20*time.Minute, func() {
			for _, k := range readers {
				k.List()
				_ = k.Read(0)
			}
		})
		assert.Greater(t, s.built.Load(), int32(2))
		assert.Equal(t, []health.State{health.Degraded, health.Failed}, states(), "another stream's reads are no evidence for a new worker")
		for _, r := range []*rig{rigs[0], rigs[2]} {
			assert.Equal(t, health.Running, r.state())
			assert.Empty(t, r.Stats().Denials)
			assert.Equal(t, 3, r.Status().Progress.ShardsListed)
		}
	})
}

// subscribe reads a shard's subscription to its end.
func subscribe(ctx context.Context, cfg aws.Config, shard int) {
	out, err := kinesis.NewFromConfig(cfg).SubscribeToShard(ctx, &kinesis.SubscribeToShardInput{
		ConsumerARN: aws.String(awstest.ConsumerARN), ShardId: aws.String(awstest.ShardID(shard)), StartingPosition: &kinesistypes.StartingPosition{Type: "LATEST"},
	})
	if err == nil {
		_, _ = awstest.Drain(out.GetStream())
	}
}

func TestOneFailingSubscriptionAmongHealthyOnesIsReportedSteadily(t *testing.T) {
	for _, code := range []string{"InternalFailureException", guardtest.KMSDisabled} {
		subtest(t, code, func(t *testing.T, r *rig) {
			r.onBackend(21)
			run, states := r.run(&worker{}), r.states()
			for shard := range 20 {
				go func() {
					for t.Context().Err() == nil {
						subscribe(t.Context(), r.Wrap(r.aws), shard)
					}
				}()
			}
			r.keepUp(time.Minute, r.listShards)
			broken := guardtest.NewClient(r.backend)
			broken.Deny(guardtest.Rule{Code: code, InStream: true})
			every(time.Minute, 7*time.Minute, func() { subscribe(t.Context(), r.Wrap(awstest.Config(broken)), 20) })

			assert.False(t, run.returned())
			assert.Equal(t, []health.State{health.Degraded}, slices.Compact(states()))
			assert.Equal(t, awstest.ShardID(20), r.Status().Problems[0].Shard)
			assert.Equal(t, 21, r.Status().Progress.ShardsReading+1, "the failing shard is not among those being read")
			pass(2*resetGap + 2*time.Second)
			assert.Equal(t, health.Running, r.state())
			assert.Equal(t, 1, r.log.Count(`"reason":"the calls ceased"`))
		}, customCheckpointer)
	}
}

func TestACallThatMostlyFailsIsReportedSteadily(t *testing.T) {
	for name, tc := range map[string]struct {
		fails func(n int) bool
		want  []health.State
	}{
		"12 of 13": {func(n int) bool { return n%13 != 0 }, []health.State{health.Degraded, health.Running}},
		"1 of 2":   {func(n int) bool { return n%2 == 0 }, []health.State{health.Degraded, health.Running}},
		"1 of 13":  {func(n int) bool { return n%13 == 0 }, nil},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.run(&worker{})
			r.call("ListShards")
			states, calls, failed := r.states(), 0, uint64(0)
			every(2*time.Second, 10*time.Minute, func() {
				if calls++; tc.fails(calls) {
					failed++
					defer r.iam.Deny(throttledWrites)()
				}
				r.call("PutItem")
			})
			r.repeat(2*time.Second, time.Minute, "PutItem")

			assert.Equal(t, tc.want, states())
			assert.Equal(t, len(tc.want)/2, r.log.Count(`"reason":"a call succeeded"`))
			assert.Equal(t, map[kclguard.DenialKey]uint64{{Service: "DynamoDB", Operation: "PutItem", Code: guardtest.Throttled}: failed}, r.Stats().Errors)
		})
	}
}

func TestAReadThatNeverAnswersIsReported(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(2)
		run, states := r.run(&worker{}), r.states()
		hang, release := blocker(t)
		var hanging atomic.Bool
		slow := awstest.NewKCL(t, r.Wrap(awstest.Config(awstest.HTTP(func(req *http.Request) (*http.Response, error) {
			if hanging.Load() {
				hang()
			}
			return r.iam.Do(req)
		}))), "me")
		k.Open(0)
		slow.Open(1)
		hanging.Store(true)
		go func() { _ = slow.Read(1) }()

		every(10*time.Second, 20*time.Minute, func() { _ = k.Read(0) })
		assert.False(t, run.returned())
		assert.Equal(t, []health.State{health.Degraded, health.Degraded}, states(), "first for the call, and then for its shard")
		for _, problem := range r.Status().Problems {
			assert.Equal(t, awstest.ShardID(1), problem.Shard)
			assert.Contains(t, problem.Remedy, "gets no answer")
		}

		release()
		pass(time.Second)
		slow.Seek(1)
		assert.Equal(t, health.Running, r.state())
	})
}

func TestAnExpiredIteratorLastsOnlyIfTheConsumerKeepsUsingIt(t *testing.T) {
	for name, releases := range map[string]bool{"it gives the shard up": true, "it tries again": false} {
		subtest(t, name, func(t *testing.T, r *rig) {
			k := r.onBackend(1)
			k.Open(0)
			pass(6 * time.Minute)
			every(time.Minute, 3*time.Minute, func() {
				if require.Error(t, k.Read(0)); releases {
					k.Release(0)
				}
			})
			assert.Equal(t, releases, r.state() == health.Running)
		})
	}
}

func TestIteratorsThatExpireOneAfterAnotherAreNoLastingError(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(4)
		for shard := range 4 {
			k.Open(shard)
		}
		pass(5 * time.Minute)
		for shard := range 4 {
			pass(time.Minute)
			require.Error(t, k.Read(shard))
		}
		assert.Zero(t, r.log.Count("lasting error began"))
	})
}

func TestAnErrorOfUnknownCauseGetsAnHonestRemedy(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.iam.Deny(guardtest.Rule{Code: "BrandNewException"})
		r.repeat(time.Minute, threshold, "GetRecords")
		assert.Contains(t, r.Status().Problems[0].Remedy, "does not know the cause")
	})
}

func TestProgress(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(3)
		r.supervise(kclguard.SuperviseConfig{}, idle)
		k.List()
		k.Open(0, 1)
		checkpointed := time.Now()
		pass(time.Minute)
		require.NoError(t, k.Read(0))
		read := time.Now()
		k.Take(0)
		k.Release(1)
		pass(time.Hour)

		progress := r.Status().Progress
		assert.WithinDuration(t, read, progress.LastRead, time.Second)
		assert.WithinDuration(t, checkpointed, progress.LastCheckpoint, time.Second, "a renewal is no checkpoint")
		assert.Contains(t, r.get().Body.String(), `"progress":{"shards_listed":3,"shards_reading":1,"shards_stuck":0,"last_read":"2000-`)

		r.lockOut()
		pass(time.Minute)
		assert.Equal(t, health.Progress{ShardsListed: 3, ShardsOpen: 3, LastRead: progress.LastRead, LastCheckpoint: progress.LastCheckpoint}, r.Status().Progress, "under a new worker")
	})
}

func TestAStandbyThatSyncsSeldomHasNotStalled(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		run := r.run(&worker{})
		sync := func() {
			pass(6 * time.Minute)
			k.List()
			k.Look(0)
		}
		sync()
		allow := r.deny("GetItem")
		k.Look(0)
		allow()
		sync()
		assert.False(t, run.returned())
	}, onlyTheStream)
}
