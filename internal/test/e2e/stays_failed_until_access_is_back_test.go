package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/preflight"
)

func idle(int32, awstest.Clients) *worker { return &worker{} }

func TestOnlyTheSameResourceIsEvidenceThatCredentialsWork(t *testing.T) {
	for name, tc := range map[string]struct {
		table, operation string
		want             health.State
	}{
		"the same table":                 {"orders", "PutItem", health.Running},
		"another table":                  {"invoices", "PutItem", health.Failed},
		"a stream of the very same name": {"orders", "ListShards", health.Failed},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.supervise(kclguard.SuperviseConfig{}, idle)
			r.clients = r.clients.On("orders")
			allow := r.iam.Deny(guardtest.Rule{Code: guardtest.RejectedCredentials})
			r.repeat(time.Minute, threshold, "GetItem")
			allow()
			pass(time.Minute)
			require.NoError(t, r.clients.On(tc.table).Call(t.Context(), tc.operation))
			assert.Equal(t, tc.want, r.state())
		}, func(c *kclguard.Config) { c.LeaseTable = "orders" }, noProbes)
	}
}

func TestEvidenceCountsOnlyOnceTheWorkerHasStarted(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		hang, release := blocker(t)
		r.supervise(kclguard.SuperviseConfig{}, func(n int32, clients awstest.Clients) *worker {
			if n == 1 {
				return &worker{}
			}
			return &worker{start: func() error { defer hang(); return clients.Call(t.Context(), "GetRecords") }}
		})
		r.lockOut()
		pass(time.Minute)
		assert.Equal(t, health.Failed, r.state())
		release()
		pass(0)
		assert.Equal(t, health.Running, r.state())
	})
}

func TestReadyVouchesOnlyForAStandbyThatWorksNormally(t *testing.T) {
	for name, tc := range map[string]struct {
		calls           []string
		failing, refuse bool
		want            health.State
	}{
		"all is well":           {calls: []string{"ListShards", "GetItem"}, want: health.Running},
		"Ready disagrees":       {calls: []string{"ListShards", "GetItem"}, refuse: true, want: health.Failed},
		"a needed call fails":   {calls: []string{"ListShards", "GetItem"}, failing: true, want: health.Failed},
		"it never lists shards": {calls: []string{"GetItem"}, want: health.Failed},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			var asked atomic.Int32
			r.supervise(kclguard.SuperviseConfig{Ready: func(context.Context) error {
				if asked.Add(1) > 1 && tc.refuse {
					return errBroken
				}
				return nil
			}}, func(_ int32, clients awstest.Clients) *worker { return newPoller(clients, tc.calls...) })
			if r.lockOut(); tc.failing {
				r.iam.Deny(guardtest.Rule{Operations: []string{"GetItem"}, Code: guardtest.Throttled})
			}
			pass(20 * time.Minute)
			assert.Equal(t, tc.want, r.state())
		}, noProbes)
	}
}

func TestReadingDisprovesTheDenialOfACallThatIsNeverMadeAgain(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.deny("Scan")
		r.background(func(ctx context.Context) error {
			workers := []kclguard.Worker{kclguard.Func(func(ctx context.Context) error { return r.clients.Call(ctx, "Scan") }), readUntilError(r.clients)}
			return r.Supervise(ctx, r.aws, func(aws.Config) (next kclguard.Worker, _ error) {
				next, workers = workers[0], workers[1:]
				return next, nil
			}, kclguard.SuperviseConfig{})
		})
		pass(resetGap)
		assert.Equal(t, health.Failed, r.state())
		pass(time.Minute)
		assert.Equal(t, health.Running, r.state())
	}, generic, noProbes)
}

func TestWhatReadyFoundIsShownWithoutItsSecrets(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		var fixed atomic.Bool
		s := r.supervise(kclguard.SuperviseConfig{Ready: func(context.Context) error {
			if fixed.Load() {
				return nil
			}
			return errors.New("denied: dynamodb:PutItem, x-amz-security-token:HUSH")
		}}, idle)
		r.lockOut()
		pass(time.Hour)
		assert.EqualValues(t, 1, s.built.Load())
		assert.Contains(t, r.Status().Waiting, "denied: dynamodb:PutItem")
		assert.NotContains(t, r.get().Body.String()+r.log.String(), "HUSH")

		fixed.Store(true)
		pass(5 * time.Minute)
		assert.Empty(t, r.Status().Waiting)
	})
}

func TestNoWorkerIsBuiltWhileTheReadinessCheckCannotReachAWS(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		offline := awstest.Config(awstest.HTTP(func(*http.Request) (*http.Response, error) { return nil, errBroken }))
		ready, err := preflight.Ready(offline, preflight.Consumer{Stream: "orders", LeaseTable: "orders-app"})
		require.NoError(t, err)
		s := r.supervise(kclguard.SuperviseConfig{Ready: ready}, idle)
		r.lockOut()
		pass(time.Hour)
		assert.EqualValues(t, 1, s.built.Load())
	})
}

func TestEachPartOfTheCauseMakesANewFailure(t *testing.T) {
	const denial = "User: u is not authorized to perform: kinesis:GetRecords on resource: * because no identity-based policy allows it"
	for name, tc := range map[string]struct {
		then   guardtest.Rule
		alarms int32
	}{
		"the same":         {guardtest.Rule{Message: denial + ", once more"}, 1},
		"another code":     {guardtest.Rule{Message: denial, Code: "AccessDenied"}, 2},
		"another action":   {guardtest.Rule{Message: "User: u is not authorized to perform: kinesis:Other on resource: * because no identity-based policy allows it"}, 2},
		"another resource": {guardtest.Rule{Message: "User: u is not authorized to perform: kinesis:GetRecords on resource: arn:x because no identity-based policy allows it"}, 2},
		"another policy":   {guardtest.Rule{Message: "User: u is not authorized to perform: kinesis:GetRecords on resource: * because no session policy allows it"}, 2},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.supervise(kclguard.SuperviseConfig{}, idle)
			for _, rule := range []guardtest.Rule{{Message: denial}, tc.then} {
				allow := r.iam.Deny(rule)
				r.repeat(time.Minute, threshold, "GetRecords")
				allow()
				pass(time.Minute)
			}
			assert.Equal(t, tc.alarms, r.alarms.Load())
		}, noProbes)
	}
}

// alerts is a sink that knows which alerts are raised.
type alerts struct{ sync.Map }

func (a *alerts) Raise(status health.Status) error { a.Store(status.State, true); return nil }
func (a *alerts) Retire(state health.State) error  { a.Delete(state); return nil }

func TestRecoveringIntoDegradedRetiresTheFailedAlert(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		sink := &alerts{}
		r.Subscribe(health.Listener{Alerts: sink}.OnChange)
		r.deny("Scan")
		r.supervise(kclguard.SuperviseConfig{}, func(_ int32, c awstest.Clients) *worker { return newPoller(c, "Scan", "GetRecords") })
		allow := r.deny("GetRecords")
		pass(threshold + 10*time.Second)
		allow()
		pass(time.Minute)
		_, failed := sink.Load(health.Failed)
		assert.Equal(t, health.Degraded, r.state())
		assert.False(t, failed)
	})
}

func TestAnOldWorkersCallsDoNotCountHoweverItsConfigIsWrapped(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		configs := make(chan aws.Config, 2)
		r.background(func(ctx context.Context) error {
			return r.Supervise(ctx, r.Wrap(r.aws), func(cfg aws.Config) (kclguard.Worker, error) {
				configs <- r.Wrap(cfg)
				return &worker{}, nil
			}, kclguard.SuperviseConfig{})
		})
		r.lockOut()
		pass(time.Minute)
		for _, want := range []health.State{health.Failed, health.Running} {
			require.NoError(t, awstest.NewClients(<-configs).Call(t.Context(), "GetRecords"))
			assert.Equal(t, want, r.state())
		}
	}, noProbes)
}

func TestAShutdownFromOnFailureLetsNoTwoWorkersOverlap(t *testing.T) {
	for _, takes := range []time.Duration{15 * time.Second, 10 * time.Minute} {
		var latest atomic.Pointer[worker]
		subtest(t, fmt.Sprint(takes), func(t *testing.T, r *rig) {
			var live atomic.Int32
			s := r.supervise(kclguard.SuperviseConfig{}, func(n int32, _ awstest.Clients) *worker {
				var called atomic.Bool
				latest.Store(&worker{
					start: func() error { assert.EqualValues(t, 1, live.Add(1)); return nil },
					shutdown: func() {
						if first := !called.Swap(true); first && n == 1 { // as in the KCL, a second call does not wait
							<-time.After(takes)
							live.Add(-1)
						}
					},
				})
				return latest.Load()
			})
			r.lockOut()
			pass(takes + time.Minute)
			assert.EqualValues(t, 2, s.built.Load())
		}, onFailure(func(context.Context, *kclguard.Failure) { latest.Load().Shutdown() }))
	}
}

func TestAnOnFailureThatBlocksDoesNotKeepSuperviseFromRestarting(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		s := r.supervise(kclguard.SuperviseConfig{}, idle)
		r.lockOut()
		pass(time.Minute)
		assert.EqualValues(t, 2, s.built.Load())
	}, onFailure(func(ctx context.Context, _ *kclguard.Failure) { <-ctx.Done() }))
}

func TestAWorkerThatIgnoresShutdownIsEndedByFailingItsReads(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		last := make(chan []error, 1)
		s := r.supervise(kclguard.SuperviseConfig{}, func(n int32, c awstest.Clients) *worker {
			if n > 1 {
				return reader(n, c)
			}
			return &worker{shutdown: func() { // waits for a parent shard
				for c.Call(t.Context(), "GetItem") == nil {
					<-time.After(10 * time.Second)
				}
				last <- []error{c.Call(t.Context(), "PutItem"), c.On("invoices").Call(t.Context(), "GetItem"), r.clients.Call(t.Context(), "GetItem")}
				assert.ErrorContains(t, c.Call(t.Context(), "GetRecords"), "told to stop")
			}}
		})
		r.lockOut()
		pass(9 * time.Second)
		assert.Empty(t, last, "it has its time first")
		pass(time.Minute)
		assert.Equal(t, []error{nil, nil, nil}, <-last, "its checkpoint, its batch and the application are left alone")
		assert.EqualValues(t, 2, s.built.Load())
		assert.Equal(t, health.Running, r.state())
	})
}

func TestAWorkerThatStillDoesNotEndIsReported(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		hang, release := blocker(t)
		r.supervise(kclguard.SuperviseConfig{}, func(int32, awstest.Clients) *worker { return &worker{shutdown: hang} })
		liveness := func() int { return serve(kclguard.Liveness(r.Guard)).Code }
		r.lockOut()
		pass(maxBatchTime - time.Second)
		assert.Contains(t, r.Status().Waiting, "may be finishing a batch")
		assert.Equal(t, http.StatusOK, liveness())

		states := r.states()
		pass(time.Hour)
		assert.Contains(t, r.Status().Message, "The old worker has not stopped")
		assert.Len(t, states(), 1)
		assert.Equal(t, http.StatusServiceUnavailable, liveness())

		release()
		pass(0)
		assert.Empty(t, r.Status().Waiting)
		assert.Equal(t, http.StatusOK, liveness())
	})
}

func TestAnErrorOfReadyThatComesAfterTheRecoveryIsNotShown(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		allow := r.deny("GetRecords")
		var asked atomic.Int32
		secondCheck := make(chan struct{})
		ready := func(context.Context) error {
			if asked.Add(1) == 1 {
				allow()
				return nil
			}
			close(secondCheck)
			<-time.After(30 * time.Second)
			return errors.New("too late")
		}
		r.background(func(ctx context.Context) error {
			return r.Supervise(ctx, r.aws, func(cfg aws.Config) (kclguard.Worker, error) {
				if asked.Load() == 0 {
					return newPoller(awstest.NewClients(cfg), "GetRecords"), nil
				}
				return newPoller(awstest.NewClients(cfg), "ListShards", "GetItem"), nil
			}, kclguard.SuperviseConfig{Ready: ready})
		})

		<-secondCheck
		r.call("GetRecords")
		pass(time.Minute)
		assert.Equal(t, health.Running, r.state())
		assert.Empty(t, r.Status().Waiting)
	}, noProbes)
}
