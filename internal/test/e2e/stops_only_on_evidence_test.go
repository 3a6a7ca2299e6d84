package e2e

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
	"github.com/kclguard/kclguard/internal/wire"
)

var kmsOff = guardtest.Rule{Operations: []string{"GetRecords"}, Code: guardtest.KMSDisabled}

// slowOnce returns a processor whose first batch with records takes so long.
func slowOnce(length time.Duration) func(kclmodel.Batch) {
	var done atomic.Bool
	return func(b kclmodel.Batch) {
		if len(b.Records) > 0 && !done.Swap(true) {
			<-time.After(length)
		}
	}
}

func TestAKMSBlipBehindASlowBatchStopsNothing(t *testing.T) {
	for name, edit := range map[string]func(*kclguard.Config){"watching": noProbes, "probing": goKCL} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.onBackend(1)
			a := r.superviseModel(kclmodel.Config{ConsumerARN: awstest.ConsumerARN, Process: slowOnce(7 * time.Minute)})
			pass(2 * time.Minute)
			a.produce(0)
			pass(10 * time.Second)
			r.iam.Deny(guardtest.Rule{Code: guardtest.KMSDisabled, InStream: true})()
			a.produce(15 * time.Minute)
			assert.Zero(t, r.alarms.Load())
			assert.Empty(t, a.undelivered())
		}, edit)
	}
}

func TestAWorkerThatWaitsForAnAnswerHasNotStalled(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		allow := r.deny("GetRecords")
		r.call("GetRecords")
		allow()
		r.iam.Deny(guardtest.Rule{Operations: []string{"ListShards"}, Delay: 7 * time.Minute})
		r.call("ListShards", "GetRecords")
		assert.Zero(t, r.alarms.Load())
	})
}

func TestKMSOnAnIdleStream(t *testing.T) {
	// readIdly reads nothing for a while, and is then denied once.
	readIdly := func(r *rig, k *awstest.KCL, length time.Duration) {
		k.Take(0)
		k.Seek(0)
		every(5*time.Second, length, func() { require.NoError(r.t, k.Read(0)) })
		defer r.iam.Deny(kmsOff)()
		require.Error(r.t, k.Read(0))
		k.Release(0)
	}
	subtest(t, "no number of blips is a lock-out if the worker reads from where it was", func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		for range 8 {
			readIdly(r, k, time.Minute)
		}
		assert.Equal(t, health.Degraded, r.state())
	}, noProbes)
	subtest(t, "at LATEST, two are none", func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		k.From = "LATEST"
		readIdly(r, k, time.Minute)
		readIdly(r, k, 3*time.Minute)
		assert.Equal(t, health.Degraded, r.state())
	}, noProbes)
	subtest(t, "but a denial of every record is one", func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		k.From = "LATEST"
		for range 3 {
			readIdly(r, k, time.Minute)
		}
		assert.Equal(t, health.Failed, r.state())
	}, noProbes)
}

func TestADenialThatComesAndGoes(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.run(&worker{})
		states := r.states()
		round := func(denials int) {
			allow := r.deny("GetRecords")
			r.repeat(30*time.Second, time.Duration(denials-1)*30*time.Second, "GetRecords")
			allow()
			r.call("GetRecords")
		}
		round(1)
		round(1)
		round(1)
		before := len(states())
		round(9)
		round(9)
		assert.Equal(t, health.Degraded, r.state(), "even just after a success")
		assert.Len(t, states(), before, "and steadily")
		round(10)
		assert.Equal(t, health.Failed, r.state())
	}, noProbes, customCheckpointer)
}

func TestAnIteratorThatIsUsedTwiceHidesNoRead(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		r.backend.AddStream("returns", 1)
		other := awstest.NewKCL(t, r.Wrap(r.aws), "me")
		other.Stream = "returns"
		other.Seek(0)
		at, err := k.Kinesis.GetShardIterator(t.Context(), &kinesis.GetShardIteratorInput{
			StreamName: &k.Stream, ShardId: aws.String(awstest.ShardID(0)), ShardIteratorType: "TRIM_HORIZON",
		})
		require.NoError(t, err)

		r.deny("ListShards")
		iterator, reads := at.ShardIterator, 0
		every(20*time.Second, 20*time.Minute, func() {
			k.List()
			r.backend.Put(awstest.Stream, "a")
			out, err := k.Kinesis.GetRecords(t.Context(), &kinesis.GetRecordsInput{ShardIterator: iterator})
			require.NoError(t, err)
			if reads++; reads%3 != 0 { // or else the handler has failed, and the batch is read again
				iterator = out.NextShardIterator
			}
		})
		assert.Equal(t, health.Degraded, r.state())
		assert.Equal(t, 1, r.Status().Progress.ShardsReading)
	}, generic)
}

func TestTheFailureOnShowIsTheOneToDisprove(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		a := r.superviseModel(kclmodel.Config{})
		a.produce(3 * time.Minute)
		allowLeases := r.deny("GetItem")
		pass(4 * time.Minute)
		allowReads := r.deny("GetRecords")
		pass(30 * time.Second)
		allowLeases()
		pass(time.Minute)
		require.Equal(t, "GetRecords", r.Status().Failure.Operation)

		heal := r.iam.Deny(guardtest.Rule{Operations: []string{"GetRecords"}, Status: 503})
		allowReads()
		pass(10 * time.Minute)
		assert.Equal(t, health.Failed, r.state(), "no read has been allowed")
		heal()
		pass(3 * time.Minute)
		assert.Equal(t, health.Running, r.state())
	})
}

func TestProbesWithARevokedKeyHoldARestartBackOnlyForMaxBackoff(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		firstKey, a := guardtest.NewClient(r.backend), r.newApp()
		r.aws.HTTPClient = awstest.HTTP(func(req *http.Request) (*http.Response, error) {
			if strings.Contains(req.Header.Get("Authorization"), "=first/") {
				return firstKey.Do(req)
			}
			return r.backend.Do(req)
		})
		r.background(func(ctx context.Context) error {
			return r.Supervise(ctx, r.aws, func(cfg aws.Config) (kclguard.Worker, error) {
				if a.built.Load() == 0 {
					cfg.Credentials = credentials.NewStaticCredentialsProvider("first", "fake", "")
				}
				return a.newWorker(cfg, kclmodel.Config{}), nil
			}, kclguard.SuperviseConfig{})
		})
		pass(2 * time.Minute)
		firstKey.Deny(guardtest.Rule{Code: guardtest.RejectedCredentials})
		pass(5 * time.Minute)
		assert.EqualValues(t, 1, a.built.Load())
		assert.Contains(t, r.Status().Waiting, "is still denied")

		states := r.states()
		pass(30 * time.Minute)
		assert.EqualValues(t, 2, a.built.Load())
		assert.Equal(t, []health.State{health.Running}, states())
	})
}

func TestAProbeThatTheNewWorkerOvertakesDoesNotCount(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		var second atomic.Pointer[awstest.Clients]
		r.aws.HTTPClient = &probeLog{next: r.iam, answer: func(req *http.Request) (*http.Response, error) {
			if clients := second.Swap(nil); clients != nil {
				assert.NoError(t, clients.Call(t.Context(), "GetRecords"))
			}
			return wire.Error(req, guardtest.RejectedCredentials, ""), nil
		}}
		allow := r.deny("GetRecords")
		r.supervise(kclguard.SuperviseConfig{}, func(n int32, clients awstest.Clients) *worker {
			if n == 1 {
				return newPoller(clients, "GetRecords")
			}
			allow()
			second.Store(&clients)
			return &worker{}
		})
		pass(8 * time.Minute)
		assert.Equal(t, health.Running, r.state())
	}, customCheckpointer)
}
