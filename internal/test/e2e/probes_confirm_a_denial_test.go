package e2e

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/harmless"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/wire"
)

func noProbes(c *kclguard.Config) { c.DisableProbes = true }

// sentProbe is a probe as AWS gets it.
type sentProbe struct {
	at                    time.Time
	operation, body, host string
	authorization         string
}

// probeLog is an HTTP client that notes the probes that pass through it.
type probeLog struct {
	next   aws.HTTPClient
	answer awstest.HTTP // if set, it answers the probes

	mu   sync.Mutex
	sent []sentProbe
}

func (l *probeLog) Do(req *http.Request) (*http.Response, error) {
	if !harmless.IsProbe(req.Context()) {
		return l.next.Do(req)
	}
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, err
	}
	req.Body = io.NopCloser(bytes.NewReader(body))
	_, operation := wire.Operation(req)
	l.mu.Lock()
	l.sent = append(l.sent, sentProbe{time.Now(), operation, string(body), req.URL.Host, req.Header.Get("Authorization")})
	l.mu.Unlock()
	if l.answer != nil {
		return l.answer(req)
	}
	return l.next.Do(req)
}

func (l *probeLog) take() (sent []sentProbe) {
	l.mu.Lock()
	defer l.mu.Unlock()
	sent, l.sent = l.sent, nil
	return sent
}

// probed puts the rig on a backend, and returns a KCL whose probes are noted.
func (r *rig) probed(answer awstest.HTTP) (*awstest.KCL, *probeLog) {
	r.onBackend(2)
	r.backend.Put("orders", "a", "b")
	log := &probeLog{next: r.iam, answer: answer}
	r.aws.HTTPClient = log
	return awstest.NewKCL(r.t, r.Wrap(r.aws), "me"), log
}

// everyCall makes each call of the KCL's once.
func everyCall(k *awstest.KCL) {
	k.List()
	k.Open(0)
	k.Release(1)
	for _, operation := range []string{"DescribeTable", "Scan", "DeleteItem"} {
		_ = k.Call(context.Background(), operation)
	}
}

func (r *rig) missing() (actions []string) {
	for _, p := range r.Status().Problems {
		actions = append(actions, p.Action)
	}
	return actions
}

func TestAProbeBringsTheVerdictWithin10SecondsOfTheThreshold(t *testing.T) {
	for name, rule := range map[string]guardtest.Rule{
		"reads":       {Operations: []string{"GetRecords"}},
		"the KMS key": {Operations: []string{"GetRecords"}, Code: guardtest.KMSDisabled},
		"writes":      {Operations: []string{"PutItem"}},
		"everything":  {Code: guardtest.RejectedCredentials},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			k, _ := r.probed(nil)
			run := r.run(&worker{})
			everyCall(k)
			r.iam.Deny(rule)
			everyCall(k) // and never again
			denials := r.Stats().Denials
			pass(10 * time.Minute)
			failure := run.failure(t)
			assert.False(t, failure.Stalled)
			assert.WithinRange(t, run.at, failure.Since.Add(threshold), failure.Since.Add(threshold+10*time.Second))
			assert.Equal(t, denials, r.Stats().Denials, "a probe is not counted")
		})
	}
}

func TestProbesTellTwoShortOutagesFromALongOne(t *testing.T) {
	for name, edit := range map[string]func(*kclguard.Config){"probing": goKCL, "watching": noProbes} {
		subtest(t, name, func(t *testing.T, r *rig) {
			k, _ := r.probed(nil)
			run := r.run(&worker{})
			k.Open(0)
			for range 2 {
				allow := r.deny("PutItem")
				k.Take(0)
				pass(time.Minute)
				allow()
				pass(90 * time.Second)
			}
			assert.Equal(t, name == "watching", run.returned())
			assert.Equal(t, name == "probing", r.state() == health.Running)
		}, edit)
	}
}

func TestEveryMissingPermissionIsListedUntilItIsFixed(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k, probes := r.probed(nil)
		s := r.supervise(kclguard.SuperviseConfig{}, idle)
		everyCall(k)
		every(time.Minute, time.Hour, func() { require.NoError(t, k.Read(0)) })
		assert.Empty(t, probes.take(), "all is well")

		allowPut, allowRead := r.deny("PutItem"), r.deny("GetRecords")
		r.deny("DeleteItem")
		k.Take(0) // the worker gets no further
		pass(time.Minute)
		assert.ElementsMatch(t, []string{"dynamodb:PutItem", "kinesis:GetRecords", "dynamodb:DeleteItem"}, r.missing())
		pass(time.Hour)
		assert.Equal(t, "dynamodb:PutItem", r.Status().Failure.Action)

		allowPut()
		pass(time.Minute)
		assert.NotContains(t, r.get().Body.String(), "PutItem")
		assert.Equal(t, "kinesis:GetRecords", r.Status().Failure.Action)
		assert.EqualValues(t, 2, s.built.Load(), "one was tried after MaxBackoff, and has made no call")

		allowRead()
		pass(time.Minute)
		assert.Equal(t, health.Running, r.state(), "no worker has met the denial of DeleteItem")
		assert.Equal(t, []int32{2, 1}, []int32{s.built.Load(), r.alarms.Load()})
		assert.Equal(t, []int{3, 3}, []int{r.log.Count("denial began"), r.log.Count("denial ended")})
	}, patient)
}

func TestOneFixForEveryCallRaisesNoFurtherAlert(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k, _ := r.probed(nil)
		r.supervise(kclguard.SuperviseConfig{}, idle)
		everyCall(k)
		allow := r.iam.Deny(guardtest.Rule{Code: guardtest.RejectedCredentials})
		require.Error(t, k.Read(0))
		pass(time.Hour)
		states := r.states()
		allow()
		pass(time.Minute)
		assert.NotContains(t, states(), health.Failed)
		assert.Equal(t, health.Running, r.state())
	})
}

func TestSuperviseWithProbesWaitsOutADenialThatMadeStartFail(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.probed(nil)
		allow := r.deny("DescribeTable")
		s := r.supervise(kclguard.SuperviseConfig{MinBackoff: time.Millisecond, MaxBackoff: 2 * time.Hour}, func(_ int32, c awstest.Clients) *worker {
			return &worker{start: func() error { return c.Call(t.Context(), "DescribeTable") }}
		})
		pass(time.Hour)
		assert.EqualValues(t, 1, s.built.Load())
		assert.Contains(t, r.Status().Waiting, "DescribeTable on table/orders-app is still denied")
		allow()
		pass(time.Minute)
		r.call("ListShards")
		pass(time.Second)
		assert.Equal(t, health.Running, r.state())
	})
}

func TestProbesDoNoHarm(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k, probes := r.probed(nil)
		everyCall(k)
		leases := func() []map[string]types.AttributeValue {
			out, err := dynamodb.NewFromConfig(r.backend.Config()).Scan(t.Context(), &dynamodb.ScanInput{TableName: &k.Table})
			require.NoError(t, err)
			return out.Items
		}
		before := leases()
		go subscribe(t.Context(), r.Wrap(r.aws), 0)
		r.deny("GetItem")
		k.Look(0)
		r.backend.Put("orders", "c", "d")
		pass(resetGap)

		sent := probes.take()
		harmless := map[string]string{
			"ListShards": `"MaxResults":1`, "GetShardIterator": "", "GetRecords": `"Limit":1`, "SubscribeToShard": "shardId-002147483647",
			"DescribeStreamSummary": `{"StreamName":"orders"}`,
			"DescribeTable":         "", "GetItem": "", "Scan": `"Limit":1`, "UpdateItem": harmless.Impossible, "DeleteItem": harmless.Impossible,
			"PutItem": harmless.Impossible + `","Item":{"ShardID":{"S":"shardId-000000000000"}}`,
		}
		pauses := map[time.Duration]bool{}
		for i, p := range sent {
			require.Contains(t, harmless, p.operation)
			assert.Contains(t, p.body, harmless[p.operation])
			if i > 0 {
				pauses[p.at.Sub(sent[i-1].at)] = true
				assert.GreaterOrEqual(t, p.at.Sub(sent[i-1].at), 2*time.Second)
			}
		}
		for operation := range harmless {
			assert.True(t, slices.ContainsFunc(sent, func(p sentProbe) bool { return p.operation == operation }), operation)
		}
		assert.Greater(t, len(pauses), 10, "no jitter")
		assert.Equal(t, before, leases())
		assert.Equal(t, []string{"dynamodb:GetItem"}, r.missing())

		r.Close()
		pass(time.Hour)
		assert.Empty(t, probes.take())
	})
}

// Recent SDKs decode every answer that comes through a call's stack into the same struct.
func TestAProbeLeavesTheBatchInHandAlone(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k, probes := r.probed(nil)
		start, err := k.Kinesis.GetShardIterator(t.Context(), &kinesis.GetShardIteratorInput{StreamName: &k.Stream, ShardId: aws.String(awstest.ShardID(0)), ShardIteratorType: "TRIM_HORIZON"})
		require.NoError(t, err)
		batch, err := k.Kinesis.GetRecords(t.Context(), &kinesis.GetRecordsInput{ShardIterator: start.ShardIterator})
		require.NoError(t, err)
		next := *batch.NextShardIterator

		r.backend.Put("orders", "c", "d")
		r.deny("PutItem")
		k.Take(0)
		pass(time.Minute)
		require.True(t, slices.ContainsFunc(probes.take(), func(p sentProbe) bool { return p.operation == "GetRecords" }))
		require.Len(t, batch.Records, 1)
		assert.Equal(t, []string{"a", next}, []string{string(batch.Records[0].Data), *batch.NextShardIterator})
	})
}

func TestTwoGuardsNeverProbeThroughOneCallAtOnce(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		var underWay atomic.Int32
		_, probes := r.probed(func(req *http.Request) (*http.Response, error) {
			assert.EqualValues(t, 1, underWay.Add(1))
			defer underWay.Add(-1)
			select {
			case <-time.After(2 * time.Second):
			case <-req.Context().Done():
			}
			return wire.Error(req, guardtest.MissingPermission, ""), nil
		})
		r.deny()
		require.Error(t, awstest.NewClients(newRig(t).Wrap(r.Wrap(r.aws))).Call(t.Context(), "GetItem"))
		pass(threshold + 10*time.Second)
		assert.Greater(t, len(probes.take()), 20)
	})
}

func TestTheSDKsRetriesCountAgainstTheRateOfProbes(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		_, probes := r.probed(func(req *http.Request) (*http.Response, error) { return wire.Error(req, guardtest.Throttled, ""), nil })
		r.aws.Retryer = nil
		k := awstest.NewKCL(t, r.Wrap(r.aws), "me")
		r.deny()
		everyCall(k)
		pass(resetGap)
		assert.InDelta(t, 90, len(probes.take()), 30)
	})
}

func TestAProbeUsesTheClientWhoseCallFailed(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k, probes := r.probed(nil)
		k.Kinesis = kinesis.NewFromConfig(r.Wrap(r.aws), func(o *kinesis.Options) {
			o.BaseEndpoint = aws.String("https://127.0.0.2")
			o.Credentials = credentials.NewStaticCredentialsProvider("reader", "fake", "")
		})
		r.call("ListShards") // through another client, which is allowed
		r.deny()
		k.List()
		k.Look(0)
		pass(time.Minute)

		got := map[string]string{}
		for _, p := range probes.take() {
			scope := strings.Split(strings.TrimPrefix(p.authorization, "AWS4-HMAC-SHA256 Credential="), "/")
			got[p.operation] = strings.Join([]string{scope[0], scope[2], p.host}, " ")
		}
		assert.Equal(t, map[string]string{"ListShards": "reader us-east-1 127.0.0.2", "GetItem": "fake us-east-1 127.0.0.1"}, got)
	})
}

func TestAnUnclearAnswerLeavesTheDecisionToTheWorkersCalls(t *testing.T) {
	for name, answer := range map[string]awstest.HTTP{
		"throttling": func(req *http.Request) (*http.Response, error) { return wire.Error(req, guardtest.Throttled, ""), nil },
		"no answer": func(req *http.Request) (*http.Response, error) {
			<-req.Context().Done()
			return nil, req.Context().Err()
		},
		"an impossible write passes": awstest.Healthy,
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			k, _ := r.probed(answer)
			s := r.supervise(kclguard.SuperviseConfig{}, idle)
			r.deny("PutItem")
			k.Take(0)
			pass(3 * time.Minute)
			assert.Equal(t, health.Degraded, r.state())
			k.Take(0)
			assert.Equal(t, health.Failed, r.state())
			pass(time.Minute)
			assert.EqualValues(t, 2, s.built.Load())
			assert.Equal(t, health.Failed, r.state())
		})
	}
}

func TestOnlyARecordDisprovesAKMSDenialEvenAfterTheIteratorHasExpired(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		r.supervise(kclguard.SuperviseConfig{}, idle)
		k.Open(0)
		allow := r.iam.Deny(guardtest.Rule{Operations: []string{"GetRecords"}, Code: guardtest.KMSDisabled})
		require.Error(t, k.Read(0))
		pass(20 * time.Minute)
		allow()
		pass(time.Minute)
		assert.Equal(t, health.Failed, r.state())
		r.backend.Put("orders", "a")
		pass(10 * time.Second)
		assert.Equal(t, health.Running, r.state())
	})
}

func TestASubscriptionIsProbedOnAShardThatCannotExist(t *testing.T) {
	for code, want := range map[string]health.State{guardtest.MissingPermission: health.Running, guardtest.KMSDisabled: health.Degraded} {
		subtest(t, code, func(t *testing.T, r *rig) {
			r.onBackend(1)
			allow := r.iam.Deny(guardtest.Rule{Code: code})
			subscribe(t.Context(), r.Wrap(r.aws), 0)
			allow()
			pass(time.Minute)
			assert.Equal(t, want, r.state())
		})
	}
}

func TestAProbeIsNoSignOfLifeToAnyGuard(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		outer, inner := newRig(t), newRig(t)
		k := awstest.NewKCL(t, inner.Wrap(r.Wrap(outer.Wrap(r.aws))), "me")
		allow := r.deny("PutItem")
		k.Take(0)
		pass(time.Minute)
		allow()
		pass(resetGap - time.Minute + time.Second)
		for _, guard := range []*rig{r, outer, inner} {
			assert.Contains(t, guard.Status().Message, "stopped retrying")
		}
	})
}

func TestAStuckShardsLeaseIsLookedAt(t *testing.T) {
	for name, peerTakesIt := range map[string]bool{"a peer has taken it": true, "nobody has": false} {
		subtest(t, name, func(t *testing.T, r *rig) {
			k, probes := r.probed(nil)
			run := r.superviseOnce()
			k.List()
			k.Open(0)
			if r.loseShard(k, 0); peerTakesIt {
				awstest.NewKCL(t, r.aws, "peer").Open(0)
			}
			pass(time.Hour)
			assert.Equal(t, peerTakesIt, !run.returned())
			assert.Equal(t, peerTakesIt, r.log.Count("shard stuck") == 0)
			assert.Len(t, probes.take(), 1)
		}, knownRetention)
	}
}

func TestAShardIsNoLongerStuckOnceAPeerTakesIt(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		k.List()
		k.Open(0)
		r.loseShard(k, 0)
		pass(time.Hour)
		assert.Len(t, r.stuck(), 1)
		awstest.NewKCL(t, r.aws, "peer").Open(0)
		pass(time.Minute)
		assert.Equal(t, health.Running, r.state())
	})
}
