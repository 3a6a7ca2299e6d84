package e2e

import (
	"context"
	"errors"
	"fmt"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

var errBroken = errors.New("broken")

func onFailure(f func(context.Context, *kclguard.Failure)) func(*kclguard.Config) {
	return func(c *kclguard.Config) { c.OnFailure = f }
}

// blocker returns a function that blocks until release is called or the test ends.
func blocker(t *testing.T) (block, release func()) {
	t.Helper()
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return func() { <-released }, release
}

func TestShutdownMayWaitForTheGoroutineWhoseCallWasDenied(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.deny()
		w := newPoller(r.clients, "GetRecords")
		run := r.run(w)
		pass(threshold + 10*time.Second)

		assert.Same(t, run.failure(t), run.err)
		pass(time.Hour)
		assert.Equal(t, []int32{1, 1}, []int32{w.starts.Load(), w.shutdowns.Load()})
	})
}

func TestOneLabelledCallbackUnderConcurrentDenials(t *testing.T) {
	var profiles []string
	scenario(t, func(t *testing.T, r *rig) {
		r.deny()
		r.call("GetRecords", "PutItem")
		pass(threshold)
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() { r.call("GetRecords") })
			wg.Go(func() { r.call("PutItem") })
		}
		wg.Wait()
		synctest.Wait()

		require.Len(t, profiles, 1)
		assert.Contains(t, profiles[0], `"stream":"orders"`)
		assert.Equal(t, 1, r.log.Count("consumer locked out"))
	}, onFailure(func(context.Context, *kclguard.Failure) {
		var profile strings.Builder
		require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
		profiles = append(profiles, profile.String())
	}))
}

func TestTheCallbackMayUseTheGuardAndTheWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r *rig
		var shutdowns []string // unguarded, as in the KCL: the race detector checks the order
		w := &worker{shutdown: func() { shutdowns = append(shutdowns, "call") }}
		r = newRig(t, onFailure(func(ctx context.Context, _ *kclguard.Failure) {
			w.Shutdown()
			assert.Equal(t, health.Failed, r.state())
			require.Error(t, r.Run(ctx, w))
			r.call("GetRecords")
			r.Close()
			assert.Error(t, ctx.Err())
		}))
		run := r.run(w)
		r.lockOut()
		assert.Equal(t, "GetRecords", run.failure(t).Operation)
		assert.Len(t, shutdowns, 2)
	})
}

func TestNeitherACallbackNorASubscriberCanKeepTheWorkerRunning(t *testing.T) {
	for _, blocks := range []bool{false, true} {
		t.Run(fmt.Sprint("blocks ", blocks), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				misbehave, limit := func() { panic("bug") }, time.Duration(0)
				if blocks {
					misbehave, _ = blocker(t)
					limit = 5 * time.Second
				}
				r, w := newRig(t, onFailure(func(context.Context, *kclguard.Failure) { misbehave() })), &worker{}
				r.Subscribe(func(_, _ health.Status) { misbehave() })
				start, run := time.Now(), r.run(w)

				r.lockOut()
				assert.Equal(t, threshold, time.Since(start), "no call was delayed")
				pass(time.Second)
				assert.EqualValues(t, 1, w.shutdowns.Load())
				pass(time.Minute)
				assert.Equal(t, "GetRecords", run.failure(t).Operation)
				assert.Equal(t, threshold+limit, run.at.Sub(start))
				assert.Equal(t, !blocks, r.log.Count("OnFailure panicked") == 1)
			})
		})
	}
}

func TestRunLetsTheNewsGetOutBeforeItReturns(t *testing.T) {
	var paged, stored bool
	scenario(t, func(t *testing.T, r *rig) {
		r.Subscribe(func(_, to health.Status) { <-time.After(3 * time.Second); stored = to.State == health.Failed })
		run := r.run(&worker{})
		r.lockOut()
		require.Error(t, run.wait())
		assert.True(t, paged && stored)
	}, onFailure(func(context.Context, *kclguard.Failure) { <-time.After(2 * time.Second); paged = true }))
}

func TestAShutdownThatHangsDoesNotHangRun(t *testing.T) {
	for _, lockedOut := range []bool{false, true} {
		subtest(t, fmt.Sprint("locked out ", lockedOut), func(t *testing.T, r *rig) {
			hang, _ := blocker(t)
			run := r.run(&worker{shutdown: hang})
			if lockedOut {
				r.lockOut()
			}
			start := time.Now()

			err := run.stop()
			require.ErrorIs(t, err, kclguard.ErrShutdownTimeout)
			require.ErrorContains(t, err, "timed out")
			assert.InDelta(t, maxBatchTime, time.Since(start), float64(time.Second))
			assert.Equal(t, lockedOut, errors.As(err, new(*kclguard.Failure)))
		})
	}
}

func TestShutdownWaitsForStart(t *testing.T) {
	for name, interrupt := range map[string]func(*rig, *running){
		"cancelled":  func(_ *rig, run *running) { run.cancel() },
		"closed":     func(r *rig, _ *running) { r.Close() },
		"locked out": func(r *rig, _ *running) { r.lockOut() },
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			hang, release := blocker(t)
			w := &worker{start: func() error { hang(); return nil }}
			run := r.run(w)
			assert.Equal(t, health.Starting, r.state())

			interrupt(r, run)
			require.ErrorIs(t, run.wait(), kclguard.ErrShutdownTimeout, name)
			assert.Zero(t, w.shutdowns.Load())
			release()
			synctest.Wait()
			assert.EqualValues(t, 1, w.shutdowns.Load(), "a worker that starts late is still shut down")
		})
	}
}

func TestAStartErrorIsBlamedOnlyOnADenialThatCanHaveCausedIt(t *testing.T) {
	for name, tc := range map[string]struct {
		start  func(*rig) error
		blamed string
	}{
		"the first denial": {func(r *rig) error { r.call("DescribeTable", "CreateTable"); return errBroken }, "DescribeTable"},
		"another table, by Start's word": {func(r *rig) error {
			return r.clients.On("orders-app-CoordinatorState").Call(context.Background(), "CreateTable")
		}, "CreateTable"},
		"an error that is no denial": {func(r *rig) error {
			throttled := guardtest.NewClient(awstest.Healthy)
			throttled.Deny(guardtest.Rule{Code: guardtest.Throttled})
			_ = awstest.NewClients(r.Wrap(awstest.Config(throttled))).Call(context.Background(), "GetItem")
			return errBroken
		}, ""},
		"a denial from before Run": {func(*rig) error { return errBroken }, ""},
		"another table": {func(r *rig) error {
			_ = r.clients.On("invoices").Call(context.Background(), "CreateTable")
			return errBroken
		}, ""},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.deny()
			r.call("Scan")
			pass(time.Second)
			w := &worker{start: func() error { return tc.start(r) }}
			run := r.run(w)

			require.True(t, run.returned(), name)
			assert.Zero(t, w.shutdowns.Load())
			if tc.blamed == "" {
				require.ErrorIs(t, run.err, errBroken, name)
				assert.Equal(t, health.Stopped, r.state())
			} else {
				assert.Equal(t, tc.blamed, run.failure(t).Operation, name)
				assert.EqualValues(t, 1, r.alarms.Load())
			}
		})
	}
}

func TestAPanicInTheWorkerIsReturned(t *testing.T) {
	for want, w := range map[string]*worker{
		"Start panicked: bug":    {start: func() error { panic("bug") }},
		"Shutdown panicked: bug": {shutdown: func() { panic("bug") }},
		"nil pointer":            nil,
	} {
		subtest(t, want, func(t *testing.T, r *rig) {
			require.ErrorContains(t, r.run(w).stop(), want)
			assert.Equal(t, health.Stopped, r.state())
			assert.Equal(t, 1, r.log.Count(`"stack"`))
		})
	}
}

func TestMisuseOfRun(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		require.ErrorContains(t, r.Run(t.Context(), nil), "nil")
		first, second := &worker{}, &worker{}
		run := r.run(first)
		require.ErrorContains(t, r.Run(t.Context(), second), "already")
		assert.Equal(t, health.Running, r.state())

		r.Close()
		require.ErrorIs(t, run.wait(), kclguard.ErrClosed)
		require.ErrorIs(t, r.Run(t.Context(), second), kclguard.ErrClosed)
		assert.EqualValues(t, 1, first.shutdowns.Load())
		assert.Zero(t, second.starts.Load())
	})
}

func TestNoWorkerStartsOnceTheReasonToStopIsThere(t *testing.T) {
	w := &worker{}
	scenario(t, func(t *testing.T, r *rig) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		require.NoError(t, r.Run(ctx, w))
	})
	scenario(t, func(t *testing.T, r *rig) {
		r.lockOut()
		assert.Equal(t, "GetRecords", r.run(w).failure(t).Operation)
	})
	assert.Zero(t, w.starts.Load()+w.shutdowns.Load())
}

func TestDenialsDuringAnOrderlyShutdownAreNoFailure(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		run := r.run(&worker{shutdown: func() { <-time.After(10 * time.Second); r.call("PutItem") }})
		r.deny()
		r.repeat(time.Second, threshold-time.Second, "PutItem")
		require.NoError(t, run.stop())
		pass(time.Hour)
		assert.Equal(t, health.Stopped, r.state())
		assert.Zero(t, r.alarms.Load())
	})
}

func TestTheApplicationsOwnCallsDoNotMakeAStandbyLookStalled(t *testing.T) {
	for name, calls := range map[string][2][]string{"before Run": {{"GetItem", "DescribeTable"}, nil}, "during Run": {nil, {"DescribeTable"}}} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.call(calls[0]...)
			run := r.run(newPoller(r.clients, "ListShards")) // its checkpointer is not DynamoDB
			r.call(calls[1]...)
			allow := r.deny()
			r.call("GetRecords")
			allow()
			pass(time.Hour)
			assert.False(t, run.returned())
			assert.Equal(t, health.Running, r.state())
		}, customCheckpointer)
	}
}

// These two repeat, since the faults that they guard against are races.

func TestRunReturnsErrClosedIfCloseCameFirst(t *testing.T) {
	for range 100 {
		scenario(t, func(t *testing.T, r *rig) {
			run := r.run(&worker{})
			r.Close()
			require.ErrorIs(t, run.stop(), kclguard.ErrClosed)
		})
	}
}

func TestNoWorkerStartsIfTheReasonToStopComesWhileItIsBuilt(t *testing.T) {
	for name, interrupt := range map[string]func(*rig){
		"Close": func(r *rig) { r.Close() },
		"a failure": func(r *rig) {
			defer r.deny()()
			r.call("GetRecords")
			<-time.After(threshold)
			r.call("GetRecords")
		},
	} {
		t.Run(name, func(t *testing.T) {
			for range 100 {
				scenario(t, func(t *testing.T, r *rig) {
					w := &worker{}
					r.supervise(kclguard.SuperviseConfig{}, func(int32, awstest.Clients) *worker { interrupt(r); return w })
					pass(threshold + time.Second)
					require.Zero(t, w.starts.Load())
				})
			}
		})
	}
}
