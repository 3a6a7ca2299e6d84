package e2e

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

// supervised is a Supervise under way.
type supervised struct {
	*running
	built atomic.Int32
}

// supervise gives build each worker's number, from 1, and its clients. The base
// config is wrapped already, as a user's may be.
func (r *rig) supervise(cfg kclguard.SuperviseConfig, build func(n int32, clients awstest.Clients) *worker) *supervised {
	s := &supervised{}
	s.running = r.background(func(ctx context.Context) error {
		return r.Supervise(ctx, r.Wrap(r.aws), func(cfg aws.Config) (kclguard.Worker, error) {
			if w := build(s.built.Add(1), awstest.NewClients(cfg)); w != nil {
				return w, nil
			}
			return nil, errBroken
		}, cfg)
	})
	return s
}

func reader(_ int32, clients awstest.Clients) *worker {
	return newPoller(clients, "ListShards", "GetItem", "GetRecords")
}

// readerThenStandby loses its leases to a peer after the first failure.
func readerThenStandby(n int32, clients awstest.Clients) *worker {
	if n == 1 {
		return reader(n, clients)
	}
	return newPoller(clients, "ListShards", "GetItem")
}

func alwaysReady(context.Context) error { return nil }

func TestSuperviseStaysFailedWhileTheDenialLastsAndThenResumes(t *testing.T) {
	for _, cfg := range []kclguard.SuperviseConfig{{}, {Ready: alwaysReady}} {
		subtest(t, fmt.Sprint("with Ready ", cfg.Ready != nil), func(t *testing.T, r *rig) {
			states, allow := r.states(), r.deny("GetRecords")
			s := r.supervise(cfg, reader)
			pass(time.Hour)
			assert.Greater(t, s.built.Load(), int32(5))
			assert.Equal(t, []health.State{health.Running, health.Degraded, health.Failed}, states())
			assert.EqualValues(t, 1, r.alarms.Load())

			allow()
			pass(6 * time.Minute)
			assert.Equal(t, health.Running, r.state())

			r.deny("GetRecords")
			pass(threshold + 10*time.Second + 10*time.Second)
			assert.EqualValues(t, 2, r.alarms.Load(), "a new outage is a new failure")
			require.NoError(t, s.stop())
			assert.Equal(t, health.Failed, r.state())
		})
	}
}

func TestTheBackoffIsJitteredDoublesIsCappedAndIsReset(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		var mu sync.Mutex
		var waits []time.Duration
		var last time.Time
		lap := func() int {
			mu.Lock()
			defer mu.Unlock()
			waits, last = append(waits, time.Since(last)), time.Now()
			return len(waits)
		}
		cfg := kclguard.SuperviseConfig{MinBackoff: time.Second, MaxBackoff: 8 * time.Second, Ready: func(context.Context) error {
			if lap() < 8 {
				return errBroken
			}
			return nil
		}}
		s := r.supervise(cfg, func(int32, awstest.Clients) *worker { return &worker{shutdown: func() { lap() }} })
		r.lockOut()
		pass(time.Minute)
		assert.EqualValues(t, 2, s.built.Load(), "no worker starts until Ready agrees")
		r.call("GetRecords")
		r.lockOut()
		pass(time.Minute)
		require.NoError(t, s.stop())

		for i, seconds := range map[int]time.Duration{1: 1, 2: 2, 3: 4, 4: 8, 5: 8, 6: 8, 7: 8, 9: 1} {
			assert.LessOrEqual(t, waits[i], seconds*time.Second)
			assert.GreaterOrEqual(t, waits[i], seconds*time.Second/2)
		}
		assert.False(t, waits[5] == waits[6] && waits[6] == waits[7], "no jitter")
	}, noProbes)
}

func TestNoNewWorkerWhileTheOldShutdownHangs(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		hang, release := blocker(t)
		s := r.supervise(kclguard.SuperviseConfig{}, func(int32, awstest.Clients) *worker { return &worker{shutdown: hang} })
		r.lockOut()
		pass(time.Hour)
		assert.EqualValues(t, 1, s.built.Load())
		assert.Equal(t, 1, r.log.Count("the old worker does not stop"))

		release()
		pass(time.Minute)
		assert.EqualValues(t, 2, s.built.Load())
	})
}

func TestAnOldWorkersLateCallsCountNeitherAgainstNorForTheNewOne(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		clients := make(chan awstest.Clients, 2)
		r.supervise(kclguard.SuperviseConfig{}, func(_ int32, c awstest.Clients) *worker { clients <- c; return &worker{} })
		old := <-clients

		// One call is under way on clients that all workers share.
		hang, release := blocker(t)
		slow := awstest.Config(awstest.HTTP(func(req *http.Request) (*http.Response, error) { hang(); return r.iam.Do(req) }))
		go func() { _ = awstest.NewClients(r.Wrap(slow)).Call(context.Background(), "PutItem") }()

		r.lockOut()
		fresh := <-clients
		require.NoError(t, old.Call(t.Context(), "GetRecords"))
		pass(0)
		assert.Equal(t, health.Failed, r.state())
		require.NoError(t, fresh.Call(t.Context(), "GetRecords"))
		assert.Equal(t, health.Running, r.state())

		r.deny()
		release()
		r.clients = old
		r.repeat(time.Minute, time.Hour, "GetRecords")
		assert.Equal(t, health.Running, r.state())
	}, noProbes)
}

func TestWhatCountsAsEvidence(t *testing.T) {
	for name, tc := range map[string]struct {
		code  string
		ready func(context.Context) error
		build func(int32, awstest.Clients) *worker
		want  health.State
	}{
		"any call, for credentials":            {guardtest.RejectedCredentials, nil, readerThenStandby, health.Running},
		"not another call, for a permission":   {guardtest.MissingPermission, nil, readerThenStandby, health.Failed},
		"a check that passes, for a standby":   {guardtest.MissingPermission, alwaysReady, readerThenStandby, health.Running},
		"an empty read, for a permission":      {guardtest.MissingPermission, nil, reader, health.Running},
		"not an empty read or a check for KMS": {guardtest.KMSDisabled, alwaysReady, reader, health.Failed},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			iam := guardtest.NewClient(awstest.HTTP(func(req *http.Request) (*http.Response, error) { return awstest.OK(req, "{}"), nil }))
			r.aws = awstest.Config(iam)
			allow := iam.Deny(guardtest.Rule{Operations: []string{"GetRecords"}, Code: tc.code})
			r.supervise(kclguard.SuperviseConfig{Ready: tc.ready}, tc.build)
			pass(threshold + 10*time.Second)
			require.Equal(t, health.Failed, r.state())
			allow()
			pass(time.Hour)
			assert.Equal(t, tc.want, r.state(), name)
		}, noProbes)
	}
}

func TestANewCauseReplacesTheFailureAndStartingDoesNotDisproveTheOldOne(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		states, allowRead := r.states(), r.deny("GetRecords")
		r.supervise(kclguard.SuperviseConfig{MaxBackoff: time.Second}, func(n int32, clients awstest.Clients) *worker {
			if err := clients.Call(t.Context(), "DescribeTable"); err != nil {
				return &worker{start: func() error { return err }}
			}
			return reader(n, clients)
		})
		allowStart := r.deny("DescribeTable")
		pass(5 * time.Minute)
		assert.Equal(t, "DescribeTable", r.Status().Failure.Operation)
		allowStart()
		pass(5 * time.Minute)
		assert.Equal(t, "GetRecords", r.Status().Failure.Operation)
		allowRead()
		pass(5 * time.Minute)

		assert.Equal(t, []health.State{health.Running, health.Degraded, health.Failed, health.Failed, health.Failed, health.Running}, states())
		assert.EqualValues(t, 3, r.alarms.Load())
	}, noProbes)
}

func TestStartingDisprovesAFailureToStart(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		allow := r.deny()
		r.supervise(kclguard.SuperviseConfig{}, func(n int32, clients awstest.Clients) *worker {
			if n > 1 {
				return &worker{} // the table has been created by hand
			}
			return &worker{start: func() error { return clients.Call(t.Context(), "CreateTable") }}
		})
		assert.Equal(t, health.Failed, r.state())
		allow()
		pass(10 * time.Second)
		assert.Equal(t, health.Running, r.state())
	}, noProbes)
}

func TestOnlyTheFirstWorkerMustStart(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s := r.supervise(kclguard.SuperviseConfig{}, func(int32, awstest.Clients) *worker { return nil })
		require.ErrorIs(t, s.wait(), errBroken)
		assert.Equal(t, health.Stopped, r.state())
	})
	scenario(t, func(t *testing.T, r *rig) {
		r.supervise(kclguard.SuperviseConfig{}, func(n int32, clients awstest.Clients) *worker {
			return map[int32]*worker{1: {}, 3: {start: func() error { return errBroken }}, 4: reader(n, clients)}[n]
		})
		r.lockOut()
		pass(2 * time.Minute)
		assert.Equal(t, health.Running, r.state())
		assert.Equal(t, 2, r.log.Count("the new worker did not start"))
	})
}

func TestAPanicInAWorkerEndsSuperviseAndOneInReadyDoesNot(t *testing.T) {
	for want, workers := range map[string][]*worker{
		"Shutdown panicked": {{shutdown: func() { panic("bug") }}},
		"Start panicked":    {{}, {start: func() error { panic("bug") }}},
	} {
		subtest(t, want, func(t *testing.T, r *rig) {
			var asked atomic.Int32
			s := r.supervise(kclguard.SuperviseConfig{Ready: func(ctx context.Context) error {
				switch asked.Add(1) {
				case 1:
					panic("bug")
				case 2:
					<-ctx.Done() // after a minute
				}
				return ctx.Err()
			}}, func(n int32, _ awstest.Clients) *worker { return workers[n-1] })
			r.lockOut()
			require.ErrorContains(t, s.wait(), want)
			assert.EqualValues(t, len(workers), s.built.Load())
		})
	}
}

func TestSuperviseEndsAtEveryStage(t *testing.T) {
	for stage, hung := range map[string]bool{"build": true, "start": true, "run": false, "shutdown": true, "backoff": false, "ready": false} {
		for _, closing := range []bool{false, true} {
			subtest(t, fmt.Sprint(stage, ", closing ", closing), func(t *testing.T, r *rig) {
				hang, release := blocker(t)
				at := func(here string) {
					if here == stage {
						hang()
					}
				}
				cfg := kclguard.SuperviseConfig{Ready: func(context.Context) error { at("ready"); return errBroken }}
				w := &worker{start: func() error { at("start"); return nil }, shutdown: func() { at("shutdown") }}
				s := r.supervise(cfg, func(int32, awstest.Clients) *worker { at("build"); return w })
				if stage == "shutdown" || stage == "backoff" || stage == "ready" {
					r.lockOut()
					pass(time.Minute)
				}

				var want error
				end := s.cancel
				if closing {
					want, end = kclguard.ErrClosed, r.Close
				}
				if hung {
					want = kclguard.ErrShutdownTimeout
				}
				end()
				require.ErrorIs(t, s.wait(), want, stage)
				release()
				pass(time.Hour)
				assert.Equal(t, w.starts.Load(), w.shutdowns.Load(), stage)
				assert.Equal(t, stage == "build", w.starts.Load() == 0)
				assert.EqualValues(t, 1, s.built.Load())
			})
		}
	}
}

func TestMisuseOfSupervise(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		none := func(aws.Config) (kclguard.Worker, error) { return nil, nil }
		supervise := func(cfg kclguard.SuperviseConfig) error { return r.Supervise(t.Context(), r.aws, none, cfg) }

		require.ErrorContains(t, r.Supervise(t.Context(), r.aws, nil, kclguard.SuperviseConfig{}), "newWorker is nil")
		require.ErrorContains(t, supervise(kclguard.SuperviseConfig{MinBackoff: -1}), "MinBackoff")
		require.ErrorContains(t, supervise(kclguard.SuperviseConfig{MinBackoff: time.Hour, MaxBackoff: time.Minute}), "less than")
		require.ErrorContains(t, supervise(kclguard.SuperviseConfig{}), "the worker is nil")
		require.ErrorContains(t, supervise(kclguard.SuperviseConfig{}), "already")
	})
}

// writerFunc is a function as a log's destination.
type writerFunc func(line string)

func (f writerFunc) Write(p []byte) (int, error) {
	f(string(p))
	return len(p), nil
}

// The worker is unwatched, which is logged again as each new one begins.
func TestALogHandlerMayCloseTheGuardAtAnyLine(t *testing.T) {
	for line := range int32(5) {
		synctest.Test(t, func(t *testing.T) {
			var r *rig
			var written atomic.Int32
			closeAtTheLine := writerFunc(func(string) {
				if written.Add(1) == line+1 {
					r.Close()
				}
			})
			r = newRig(t, func(c *kclguard.Config) { c.Logger = slog.New(slog.NewTextHandler(closeAtTheLine, nil)) })
			err := r.Supervise(t.Context(), r.aws, func(aws.Config) (kclguard.Worker, error) {
				return kclguard.Func(func(ctx context.Context) error {
					select {
					case <-time.After(resetGap + time.Minute):
						return errors.New("try again")
					case <-ctx.Done():
						return nil
					}
				}), nil
			}, kclguard.SuperviseConfig{RestartOnError: true})
			require.Error(t, err)
			assert.Equal(t, health.Stopped, r.state())
		})
	}
}
