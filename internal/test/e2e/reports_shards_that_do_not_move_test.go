package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
)

// symptom returns the oldest problem with a symptom, which must be want.
func (r *rig) symptom(want health.Symptom) health.Problem {
	r.t.Helper()
	status := r.Status()
	i := slices.IndexFunc(status.Problems, func(p health.Problem) bool { return p.Symptom != "" })
	require.GreaterOrEqual(r.t, i, 0, "no symptom in %+v", status)
	assert.Equal(r.t, health.Degraded, status.State)
	assert.Equal(r.t, want, status.Problems[i].Symptom)
	return status.Problems[i]
}

func TestAHungProcessorIsReportedOnceAndClearsByItself(t *testing.T) {
	for kind, cfg := range bothKinds {
		subtest(t, kind, func(t *testing.T, r *rig) {
			r.onBackend(2)
			cfg.Process = slowOnce(40 * time.Minute)
			a := r.superviseModel(cfg)
			pass(3 * time.Minute)
			states, began := r.states(), time.Now()
			a.produce(30 * time.Minute)

			p := r.symptom(health.Hung)
			assert.Equal(t, awstest.ShardID(0), p.Shard)
			assert.Contains(t, p.Message, "slowOnce")
			assert.Contains(t, p.Remedy, "restart the process")
			assert.WithinDuration(t, began.Add(24*time.Hour), p.ExpiresAt, 5*time.Minute)
			assert.Contains(t, p.Message, p.ExpiresAt.Format(time.RFC3339))
			progress := r.Status().Progress
			assert.WithinDuration(t, began, progress.OldestRead, 5*time.Minute)
			assert.WithinDuration(t, time.Now(), progress.LastRead, time.Minute)

			a.produce(15 * time.Minute)
			assert.Equal(t, []health.State{health.Degraded, health.Running}, states())
			assert.Equal(t, []int{1, 1}, []int{r.log.Count("shard hung"), r.log.Count("shard no longer hung")})
		})
	}
}

func TestAShardIsHungAfterMaxBatchTime(t *testing.T) {
	for setting, limit := range map[time.Duration]time.Duration{0: 5 * time.Minute, 3 * time.Minute: 3 * time.Minute} {
		subtest(t, setting.String(), func(t *testing.T, r *rig) {
			k := r.onBackend(1)
			k.Open(0)
			every(time.Minute, limit, func() { k.Take(0) })
			assert.Equal(t, health.Running, r.state())
			pass(3 * time.Second)
			r.symptom(health.Hung)
		}, func(c *kclguard.Config) { c.MaxBatchTime = setting })
	}
}

func TestWhatStaysRunning(t *testing.T) {
	for name, tc := range map[string]struct {
		shards int
		cfg    kclmodel.Config
		during func(*rig, *app)
	}{
		"an idle stream":           {2, kclmodel.Config{}, func(*rig, *app) { pass(40 * time.Minute) }},
		"shards taken one by one":  {20, kclmodel.Config{}, nil},
		"a 12-minute batch":        {1, kclmodel.Config{Process: slowOnce(12 * time.Minute)}, nil},
		"a worker at its limit":    {4, kclmodel.Config{MaxLeases: 2}, nil},
		"fan-out on an idle shard": {1, bothKinds["fan-out"], func(*rig, *app) { pass(40 * time.Minute) }},
		"a reshard": {2, kclmodel.Config{FromStart: true}, func(r *rig, a *app) {
			a.produce(5 * time.Minute)
			r.backend.Reshard(awstest.Stream, 4)
			a.produce(30 * time.Minute)
			assert.Equal(r.t, 4, r.Status().Progress.ShardsOpen)
		}},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.onBackend(tc.shards)
			a, states := r.superviseModel(tc.cfg), r.states()
			if tc.during == nil {
				a.produce(25 * time.Minute)
			} else {
				tc.during(r, a)
			}
			assert.Empty(t, states())
			assert.Equal(t, health.Running, r.state())
		})
	}
}

func TestReadsThatFailOnAnotherShardEachTime(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(32)
		heal := r.iam.Deny(guardtest.Rule{Operations: []string{"GetRecords"}, Code: "KMSInvalidStateException"})
		r.superviseModel(kclmodel.Config{})
		pass(6 * time.Minute)
		states := r.states()
		pass(time.Hour)
		assert.NotContains(t, states(), health.Running)
		assert.Contains(t, r.symptom(health.Unread).Message, "KMSInvalidStateException")

		heal()
		pass(45 * time.Minute)
		assert.Equal(t, health.Running, r.state())
	})
}

func TestChildrenThatWaitInVain(t *testing.T) {
	for remedy, sync := range map[string]func(*awstest.KCL){
		"SHARD_END":          func(k *awstest.KCL) { k.Open(0); k.Release(0) },
		"MaxLeasesForWorker": func(*awstest.KCL) {},
	} {
		subtest(t, remedy, func(t *testing.T, r *rig) {
			k := r.onBackend(1)
			r.waitForParent(k)
			k.Release(0)
			every(time.Minute, 20*time.Minute, func() { k.List(); k.Look(0); sync(k) })

			p := r.symptom(health.Unread)
			assert.Equal(t, awstest.ShardID(0), p.Shard)
			assert.Contains(t, p.Remedy, remedy)
			assert.Contains(t, p.Message, "children")

			k.Open(0)
			k.Finish(0)
			pass(time.Second)
			assert.Equal(t, health.Running, r.state())
		})
	}
}

func TestAChildThatWasReadMayStillWaitForItsParentsEnd(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		r.backend.Reshard(awstest.Stream, 2)
		sync := func() { k.List(); k.Look(0); k.Open(0); k.Release(0) }
		sync()
		pass(time.Minute)
		k.Open(1, 2)
		k.Release(1)
		every(time.Minute, 10*time.Minute, func() { sync(); k.Take(1); k.Open(2) })

		p := r.symptom(health.Unread)
		assert.Equal(t, awstest.ShardID(0), p.Shard)
		assert.Contains(t, p.Remedy, "SHARD_END")
	}, shortBatches)
}

func TestAShardIsFinishedIfItsOnlyCheckpointWasALostShardEnd(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(2)
		k.Take(0)
		k.Seek(0)
		r.backend.Reshard(awstest.Stream, 1)
		require.NoError(t, k.Read(0))
		lift := r.iam.Deny(guardtest.Rule{Operations: []string{"PutItem"}, Status: 500})
		k.Finish(0)
		lift()
		every(time.Minute, 20*time.Minute, func() { k.List(); k.Look(0) })
		assert.Equal(t, health.Running, r.state())
	})
}

func TestAPeerTakesASkippedShardAndDies(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		peer := awstest.NewKCL(t, r.aws, "peer")
		peer.Lease = 2 * time.Minute
		k.Open(0)
		r.loseShard(k, 0)
		every(time.Minute, 20*time.Minute, func() { k.List(); peer.Take(0) })
		assert.Equal(t, health.Running, r.state())
		assert.Equal(t, health.ShardPeer, r.Shards()[0].State)

		every(time.Minute, 10*time.Minute, k.List)
		assert.Equal(t, awstest.ShardID(0), r.symptom(health.Unread).Shard)
		assert.Equal(t, 1, r.Status().Progress.ShardsUnread)
	})
}

func TestALoopThatReadsNothing(t *testing.T) {
	for name, step := range map[string]func(*awstest.KCL){"lists": (*awstest.KCL).List, "falls silent": func(*awstest.KCL) {}} {
		subtest(t, name, func(t *testing.T, r *rig) {
			k := r.onBackend(2)
			k.List()
			every(time.Minute, maxBatchTime, func() { step(k) })
			assert.Equal(t, health.Running, r.state())
			every(time.Minute, time.Hour, func() { step(k) })
			assert.Contains(t, r.symptom(health.Unread).Remedy, "SetStandby")

			r.SetStandby(true)
			every(time.Minute, time.Hour, func() { step(k) })
			assert.Equal(t, health.Running, r.state())
			r.SetStandby(false)
			pass(maxBatchTime)
			assert.Equal(t, health.Running, r.state(), "it gets time to begin")
			pass(time.Minute)
			r.symptom(health.Unread)
		}, func(c *kclguard.Config) {
			c.Profile = detector.Profile{Kinesis: detector.GoKCL().Kinesis, NoLeases: true}
		})
	}
}

func TestAProcessorThatIsTooSlowFallsBehind(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		a := r.superviseModel(kclmodel.Config{MaxRecords: 1, Process: func(kclmodel.Batch) { <-time.After(time.Minute) }})
		states := r.states()
		a.produce(45 * time.Minute)
		p, lag := r.symptom(health.Behind), *r.Status().Progress.LagSeconds
		assert.InDelta(t, 22*60, lag, 120)
		assert.WithinDuration(t, time.Now().Add(7*24*time.Hour-time.Duration(lag)*time.Second), p.ExpiresAt, 2*time.Minute)

		pass(time.Hour)
		assert.Equal(t, []health.State{health.Running}, slices.Compact(states())[1:], "it has caught up")
		assert.Equal(t, 1, r.log.Count("shard behind"))
	}, func(c *kclguard.Config) { c.Retention = 7 * 24 * time.Hour })
}

func TestFanOutHasALagToo(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		r.superviseModel(bothKinds["fan-out"])
		assert.Nil(t, r.Status().Progress.LagSeconds, "none is known yet")
		pass(2 * time.Minute)
		assert.Equal(t, aws.Float64(0), r.Status().Progress.LagSeconds)
	})
}

func TestALockOutSaysHowLongThereIs(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		r.backend.Put(awstest.Stream, "a")
		want := time.Now().Add(24 * time.Hour)
		pass(5 * time.Hour)
		k.Take(0)
		k.Seek(0)
		require.NoError(t, k.Read(0))
		r.lockOut()
		assert.WithinDuration(t, want, r.Status().Failure.ExpiresAt, time.Second)
		assert.Contains(t, r.Status().Message, "begin to expire at "+want.UTC().Format(time.RFC3339))
	})
}

func TestAMistypedNameIsUnwatched(t *testing.T) {
	for seen, edit := range map[string]func(*kclguard.Config){
		awstest.Stream:     func(c *kclguard.Config) { c.Stream = "ordres" },
		awstest.LeaseTable: func(c *kclguard.Config) { c.LeaseTable = "order-app" },
	} {
		subtest(t, seen, func(t *testing.T, r *rig) {
			r.onBackend(1)
			r.superviseModel(kclmodel.Config{})
			pass(resetGap - time.Second)
			assert.Equal(t, health.Running, r.state())
			pass(time.Hour)
			assert.Contains(t, r.symptom(health.Unwatched).Message, "has seen calls to "+seen+".")
			assert.Equal(t, 1, r.log.Count("are not watched"))
		}, edit)
	}
}

func TestDynamoDBStreamsIsRefused(t *testing.T) {
	_, err := kclguard.New(kclguard.Config{Stream: "arn:aws:dynamodb:eu-west-1:111122223333:table/carts/stream/2025-05-05T05:05:05.005"})
	require.ErrorContains(t, err, "DynamoDB Streams is not served")
}

func TestEachGapIsLoggedAndAnyOtherWarningOnce(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		k.From, k.Lease = "LATEST", 10*time.Second
		assert.Equal(t, map[string]uint64{
			"skipped_records": 0, "replayed_records": 0, "second_reader": 0, "unsaved_records": 0, "slow_start": 0, "lease_lapsed": 0,
		}, r.Stats().Warnings)
		for range 4 {
			k.List()
			k.Take(0)
			k.Seek(0)
			pass(time.Minute)
			k.Release(0)
		}
		assert.Equal(t, map[string]uint64{"skipped_records": 3, "lease_lapsed": 2}, r.warnings())
		assert.Equal(t, []int{3, 1}, []int{r.log.Count("records may have been skipped"), r.log.Count("a lease keeps running out")})
		assert.Equal(t, health.Running, r.state())
	})
}

func TestEachUnfinishedShardHasARow(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(5)
		r.backend.Put(awstest.Stream, "a", "b")
		k.Open(0, 1)
		awstest.NewKCL(t, r.aws, "peer").Open(2)
		k.Look(2)
		k.Open(3)
		k.Finish(3)
		pass(time.Minute)
		r.backend.Put(awstest.Stream, "c", "d", "e", "f", "g")
		require.NoError(t, k.Read(1))
		r.backend.Reshard(awstest.Stream, 6)
		k.List()
		pass(time.Minute)

		for _, handler := range []http.Handler{r.Handler(), kclguard.Readiness(r.Guard), kclguard.Liveness(r.Guard)} {
			assert.NotContains(t, serve(handler).Body.String(), `"shards"`)
			response := httptest.NewRecorder()
			handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/?shards", nil))
			rows, err := json.Marshal(r.Shards())
			require.NoError(t, err)
			assert.Contains(t, response.Body.String(), `"shards":`+string(rows))
		}
		rows := r.Shards()
		var states []health.ShardState
		for _, row := range rows {
			states = append(states, row.State)
		}
		assert.Equal(t, []health.ShardState{"reading", "reading", "peer", "unknown", "waiting", "waiting"}, states)
		assert.Equal(t, []string{"me", "peer"}, []string{rows[1].Owner, rows[2].Owner})
		assert.Zero(t, rows[0].UnsavedSince)
		assert.WithinDuration(t, time.Now().Add(-time.Minute), rows[1].UnsavedSince, time.Second)
		assert.Equal(t, 4, r.Status().Progress.ShardsOpen)
	})
}

func TestAStatusStaysSmall(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		traffic := awstest.NewTraffic(r.Wrap(aws.Config{}), 0, 500)
		traffic.List()
		traffic.Open()
		pass(2 * time.Minute)
		status := r.Status()
		assert.Len(t, status.Problems, 20)
		assert.Equal(t, map[string]int{"hung": 480}, status.MoreProblems)
		assert.Less(t, r.get().Body.Len(), 16<<10)
	}, func(c *kclguard.Config) { c.MaxBatchTime = time.Minute })
}
