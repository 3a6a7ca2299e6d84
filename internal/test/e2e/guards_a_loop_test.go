package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

// generic is the recommended set-up for a loop.
func generic(c *kclguard.Config) {
	c.Profile = detector.Generic()
	c.LeaseTable = ""
}

func namedTable(c *kclguard.Config) { c.LeaseTable = awstest.LeaseTable }

// readUntilError is a consumer that gives up at its first error, as harlow's does.
func readUntilError(clients awstest.Clients) kclguard.Worker {
	return kclguard.Func(func(ctx context.Context) error {
		for {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(10 * time.Second):
			}
			if err := clients.Call(ctx, "GetRecords"); err != nil {
				return fmt.Errorf("shard 0: %w", err)
			}
		}
	})
}

func (r *rig) superviseFunc() {
	r.background(func(ctx context.Context) error {
		return r.Supervise(ctx, r.aws, func(cfg aws.Config) (kclguard.Worker, error) {
			return readUntilError(awstest.NewClients(cfg)), nil
		}, kclguard.SuperviseConfig{})
	})
}

func TestAFunctionThatKeepsRetryingIsCancelledAtTheVerdict(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		run := r.run(kclguard.Func(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }))
		assert.Equal(t, health.Running, r.state())
		r.lockOut()
		assert.Same(t, run.failure(t), run.err)
	}, generic)
}

func TestAFunctionThatReturnsItsDenialHasFailedAtOnce(t *testing.T) {
	for name, report := range map[string]func(*rig, error) error{
		"wrapped": func(_ *rig, err error) error { return fmt.Errorf("scan: %w", err) },
		"as text": func(_ *rig, err error) error { return errors.New("scan: " + err.Error()) },
		"as AWS's message": func(r *rig, err error) error {
			var api smithy.APIError
			require.ErrorAs(r.t, err, &api)
			return errors.New(api.ErrorMessage())
		},
		"after a later denial":  func(r *rig, err error) error { defer r.deny()(); r.call("GetRecords", "PutItem"); return err },
		"after a later success": func(r *rig, err error) error { r.call("GetRecords"); return err },
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			run := r.run(kclguard.Func(func(ctx context.Context) error {
				allow := r.deny()
				r.call("Scan")
				err := r.clients.Call(ctx, "GetRecords")
				allow()
				return report(r, err)
			}))
			assert.Contains(t, run.failure(t).Remedy, "Grant kinesis:GetRecords")
			assert.Same(t, run.failure(t), run.err)
			assert.Equal(t, health.Failed, r.state())
			assert.EqualValues(t, 1, r.alarms.Load())
		}, generic)
	}
}

func TestAFunctionsOwnResultIsNotBlamedOnAWS(t *testing.T) {
	for name, own := range map[string]error{
		"an error":                 errBroken,
		"another service's denial": &smithy.GenericAPIError{Code: "AccessDeniedException", Message: "S3 says no"},
		"success":                  nil,
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.deny()
			run := r.run(kclguard.Func(func(context.Context) error { r.call("GetRecords"); return own }))
			assert.Equal(t, own, run.wait())
			assert.Equal(t, health.Stopped, r.state())
			assert.Zero(t, r.alarms.Load())
		}, generic)
	}
}

func TestAWorkerThatGivesUpOverAnotherErrorOfAWSsGetsItsRemedy(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.iam.Deny(guardtest.Rule{Code: "ResourceNotFoundException"})
		err := r.run(readUntilError(r.clients)).wait()
		require.ErrorAs(t, err, new(smithy.APIError))
		require.ErrorContains(t, err, "The stream orders was not found")
		assert.Equal(t, health.Stopped, r.state())
		assert.Contains(t, r.Status().Problems[0].Remedy, "The stream orders was not found")
	})
}

func TestWhatAFunctionReturnsOnceItsCallerHasCancelled(t *testing.T) {
	for name, tc := range map[string]struct{ returns, want error }{
		"nothing":             {nil, nil},
		"the context's error": {fmt.Errorf("scan: %w", context.Canceled), nil},
		"the same as text":    {errors.New("scan: context canceled"), nil},
		"a failed last flush": {errBroken, errBroken},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			run := r.run(kclguard.Func(func(ctx context.Context) error { <-ctx.Done(); return tc.returns }))
			assert.Equal(t, tc.want, run.stop())
			assert.Equal(t, health.Stopped, r.state())
		})
	}
}

func TestAFunctionThatMisbehaves(t *testing.T) {
	subtest(t, "it ignores its context", func(t *testing.T, r *rig) {
		hang, _ := blocker(t)
		run := r.run(kclguard.Func(func(context.Context) error { hang(); return nil }))
		r.lockOut()
		require.ErrorIs(t, run.wait(), kclguard.ErrShutdownTimeout)
		assert.Equal(t, "GetRecords", run.failure(t).Operation)
	})
	subtest(t, "it panics", func(t *testing.T, r *rig) {
		require.ErrorContains(t, r.run(kclguard.Func(func(context.Context) error { panic("bug") })).wait(), "panicked: bug")
	})
	subtest(t, "it is nil", func(t *testing.T, r *rig) {
		require.ErrorContains(t, r.Run(t.Context(), kclguard.Func(nil)), "nil")
	})
}

func TestAFunctionInsideAnotherWorkerIsStartedAndShutDown(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		var ended atomic.Bool
		run := r.run(struct{ kclguard.Worker }{kclguard.Func(func(ctx context.Context) error { <-ctx.Done(); ended.Store(true); return nil })})
		assert.False(t, ended.Load())
		require.NoError(t, run.stop())
		assert.True(t, ended.Load())
	})
}

func TestSuperviseBacksOffFromAFunctionThatFailsAtOnce(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		states, allow := r.states(), r.deny("GetRecords")
		r.superviseFunc()
		pass(time.Hour)
		assert.InDelta(t, 20, r.log.Count("starting a new worker"), 10)
		allow()
		pass(6 * time.Minute)
		assert.Equal(t, []health.State{health.Running, health.Degraded, health.Failed, health.Running}, states())
	}, generic)
}

func TestTheGenericProfileStopsOnlyAConsumerThatNoLongerReads(t *testing.T) {
	for name, tc := range map[string]struct {
		batch, pause time.Duration // a read with records; one without
		stops        bool
	}{
		"quick reads":     {pause: 10 * time.Second},
		"6-minute batch":  {batch: 6 * time.Minute},
		"10-minute pause": {pause: 10 * time.Minute},
		"no more reads":   {batch: time.Hour, stops: true},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			k := r.onBackend(1)
			run := r.run(&worker{})
			read := func() {
				if tc.batch > 0 {
					r.backend.Put("orders", "a")
				}
				k.Seek(0)
				require.NoError(t, k.Read(0))
			}
			if tc.pause > 0 { // the guard has seen its pace
				read()
				pass(tc.pause)
			}
			r.deny("PutItem")
			for start := time.Now(); time.Since(start) < 30*time.Minute; {
				read()
				every(10*time.Second, tc.batch+tc.pause, func() { r.call("PutItem") })
			}
			assert.Equal(t, tc.stops, run.returned())
			assert.Contains(t, r.get().Body.String(), "Grant dynamodb:PutItem")
		}, generic, namedTable)
	}
}

// harlow's consumer groups can hang like this after a denial.
func TestAnUnknownConsumerThatFallsSilentAfterADenialIsNotRunning(t *testing.T) {
	for name, edit := range map[string]func(*kclguard.Config){"watching": noProbes, "probing": generic} {
		subtest(t, name, func(t *testing.T, r *rig) {
			run := r.run(&worker{})
			allow := r.deny()
			r.call("GetRecords")
			allow()
			r.call("PutItem") // its last flush
			pass(time.Hour)
			assert.Contains(t, r.get().Body.String(), "stopped retrying and needs a restart")
			assert.False(t, run.returned(), "no new worker would follow")
			assert.Equal(t, "the consumer has made no call since Kinesis GetRecords on stream/orders was denied", r.Status().Message)
			r.call("ListShards")
			assert.Equal(t, health.Running, r.state(), "it was only slow to retry")
		}, generic, patient, edit)
	}
}

func TestSuperviseReplacesALoopThatFallsSilentAfterAnyError(t *testing.T) {
	outage := guardtest.Rule{Status: http.StatusServiceUnavailable}
	failedRead := func(r *rig, k *awstest.KCL, rule guardtest.Rule) {
		defer r.iam.Deny(rule)()
		require.Error(r.t, k.Read(0))
	}
	for name, tc := range map[string]struct {
		lastCalls func(*rig, *awstest.KCL)
		replaced  bool
	}{
		"a denial":   {func(r *rig, k *awstest.KCL) { failedRead(r, k, guardtest.Rule{}) }, true},
		"an outage":  {func(r *rig, k *awstest.KCL) { failedRead(r, k, outage) }, true},
		"throttling": {func(r *rig, k *awstest.KCL) { failedRead(r, k, guardtest.Rule{Code: guardtest.Throttled}) }, true},
		"an outage, and a last read of another shard": {func(r *rig, k *awstest.KCL) {
			failedRead(r, k, outage)
			require.NoError(r.t, k.Read(1))
		}, true},

		"no error": {func(*rig, *awstest.KCL) {}, false},
		"an outage that it has got over": {func(r *rig, k *awstest.KCL) {
			failedRead(r, k, outage)
			require.NoError(r.t, k.Read(0))
		}, false},
		"an outage, with a batch in hand": {func(r *rig, k *awstest.KCL) {
			r.backend.PutTo(awstest.Stream, awstest.ShardID(1), "a")
			k.Seek(1)
			require.NoError(r.t, k.Read(1))
			go failedRead(r, k, outage)
		}, false},
		"an outage, as a standby": {func(r *rig, k *awstest.KCL) {
			failedRead(r, k, outage)
			r.SetStandby(true)
		}, false},
		"a call that it has ended itself": {func(r *rig, k *awstest.KCL) {
			ctx, cancel := context.WithCancel(r.t.Context())
			cancel()
			require.Error(r.t, k.Call(ctx, "ListShards"))
		}, false},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			k := r.onBackend(2)
			s := r.supervise(kclguard.SuperviseConfig{}, idle)
			k.Seek(0)
			k.Seek(1)
			tc.lastCalls(r, k)
			pass(time.Hour)
			assert.Equal(t, tc.replaced, s.built.Load() > 1)
		}, generic)
	}
}

func TestASilentLoopIsNotSaidToBeLockedOut(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.supervise(kclguard.SuperviseConfig{}, idle)
		allow := r.iam.Deny(guardtest.Rule{Status: http.StatusServiceUnavailable})
		r.call("GetRecords")
		allow()
		pass(resetGap + 2*time.Second)

		status := r.Status()
		require.Equal(t, health.Failed, status.State)
		assert.Equal(t, health.Unread, status.Failure.Symptom)
		assert.Contains(t, status.Message, "has fallen silent. The consumer has no batch in hand, and has made no call since GetRecords failed")
		assert.Equal(t, 1, r.log.Count("consumer stopped for its silence"))
		pass(time.Minute)
		assert.Equal(t, health.Running, r.state(), "a new worker has started")
		assert.Zero(t, r.log.Count("access is back"), "it was never gone")
	}, generic)
}

func TestTheGenericProfileExpectsNoDynamoDB(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.run(readUntilError(r.clients))
		pass(time.Hour)
		assert.Empty(t, r.log.String())
	}, generic)
}

func TestOtherTablesCountAsTheLeaseTableDoes(t *testing.T) {
	for table, want := range map[string]health.State{"checkpoints": health.Failed, "invoices": health.Degraded} {
		subtest(t, table, func(t *testing.T, r *rig) {
			r.deny()
			r.clients = r.clients.On(table)
			r.repeat(time.Minute, threshold, "PutItem")
			assert.Equal(t, want, r.state())
		}, func(c *kclguard.Config) {
			c.OtherTables = []string{"arn:aws:dynamodb:us-east-1:111122223333:table/checkpoints"}
		})
	}
}

func TestALockOutUnderSuperviseFailsReadinessAndNotLiveness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		orders, invoices := newRig(t, generic), newRig(t, generic, func(c *kclguard.Config) { c.Stream = "invoices" })
		readiness, liveness := kclguard.Readiness(orders.Guard, invoices.Guard), kclguard.Liveness(orders.Guard, invoices.Guard)
		codes := func() [2]int { return [2]int{serve(readiness).Code, serve(liveness).Code} }
		assert.Equal(t, [2]int{503, 200}, codes(), "starting")
		orders.superviseFunc()
		invoices.superviseFunc()
		assert.Equal(t, [2]int{200, 200}, codes())

		allow := invoices.deny("GetRecords")
		pass(10 * time.Second)
		every(time.Second, 20*time.Minute, func() { require.Equal(t, [2]int{503, 200}, codes()) })
		assert.Contains(t, serve(readiness).Body.String(), `{"ok":false,"in_trouble":["invoices"],"streams":[{"stream":"orders","state":"running"`)

		allow()
		pass(6 * time.Minute)
		assert.Equal(t, [2]int{200, 200}, codes())
		orders.Close()
		assert.Equal(t, [2]int{503, 503}, codes())
	})
}

func TestAFailureThatNothingWillResumeFailsLiveness(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.lockOut()
		assert.Equal(t, http.StatusServiceUnavailable, serve(kclguard.Liveness(r.Guard)).Code)
		assert.Panics(t, func() { kclguard.Liveness(r.Guard, nil) })
	})
}

func TestAPodIsNotReadyUntilAWorkerHasGotGoing(t *testing.T) {
	for name, tc := range map[string]struct {
		build func(ctx context.Context, clients awstest.Clients) (kclguard.Worker, error)
		want  int
	}{
		"the build fails": {func(context.Context, awstest.Clients) (kclguard.Worker, error) { return nil, errBroken }, http.StatusServiceUnavailable},
		"the build hangs": {func(ctx context.Context, _ awstest.Clients) (kclguard.Worker, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}, http.StatusServiceUnavailable},
		"the function gives up before it reads": {func(context.Context, awstest.Clients) (kclguard.Worker, error) {
			return kclguard.Func(func(context.Context) error { return errBroken }), nil
		}, http.StatusServiceUnavailable},
		"it gives up after it has read": {func(_ context.Context, clients awstest.Clients) (kclguard.Worker, error) {
			return kclguard.Func(func(ctx context.Context) error { return cmp.Or(clients.Call(ctx, "GetRecords"), errBroken) }), nil
		}, http.StatusOK},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.background(func(ctx context.Context) error {
				build := func(cfg aws.Config) (kclguard.Worker, error) { return tc.build(ctx, awstest.NewClients(cfg)) }
				return r.Supervise(ctx, r.aws, build, kclguard.SuperviseConfig{RestartOnError: true})
			})
			pass(15 * time.Minute)
			assert.Equal(t, health.Degraded, r.state())
			assert.Equal(t, tc.want, serve(kclguard.Readiness(r.Guard)).Code)
		}, generic)
	}
}
