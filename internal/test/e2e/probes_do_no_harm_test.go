package e2e

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/smithy-go/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/harmless"
	"github.com/kclguard/kclguard/internal/sdkconfig"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/wire"
)

// onOldRecord passes calls on to next, and lets answer replace each result that holds the
// record "old".
func onOldRecord(next aws.HTTPClient, answer func(*http.Request, *http.Response) *http.Response) awstest.HTTP {
	return func(req *http.Request) (*http.Response, error) {
		resp, err := next.Do(req)
		if err == nil && strings.Contains(awstest.Peek(resp), `"Data":"b2xk"`) {
			resp = answer(req, resp)
		}
		return resp, err
	}
}

// withResults has the application's own middleware see every call, further in than the guard's.
func withResults(cfg aws.Config, see func(context.Context, middleware.InitializeOutput)) aws.Config {
	return sdkconfig.With(cfg, func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("application", func(
			ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
		) (middleware.InitializeOutput, middleware.Metadata, error) {
			out, metadata, err := next.HandleInitialize(ctx, in)
			see(ctx, out)
			return out, metadata, err
		}), middleware.After)
	})
}

func TestProbesReadNoRecordThatTheWorkerHasPassed(t *testing.T) {
	for name, rule := range map[string]guardtest.Rule{"another call is denied": {Operations: []string{"PutItem"}}, "KMS": kmsOff} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.onBackend(1)
			r.backend.Put(awstest.Stream, "old")
			reads := 0
			log := &probeLog{next: onOldRecord(r.iam, func(_ *http.Request, resp *http.Response) *http.Response { reads++; return resp })}
			r.aws.HTTPClient = log
			k := awstest.NewKCL(t, r.Wrap(r.aws), "me")
			k.Open(0)
			lift := r.iam.Deny(rule)
			k.Take(0)
			_ = k.Read(0)
			every(time.Minute, 20*time.Minute, func() { r.backend.Put(awstest.Stream, "new") })
			lift()
			pass(time.Minute)

			assert.True(t, slices.ContainsFunc(log.take(), func(p sentProbe) bool { return p.operation == "GetRecords" }))
			assert.Equal(t, 1, reads, "only the worker's")
		})
	}
}

func TestARecordThatIsNotEncryptedDisprovesNoKMSDenial(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		r.backend.Put(awstest.Stream, "from before the key", "old")
		r.aws.HTTPClient = onOldRecord(r.iam, func(req *http.Request, _ *http.Response) *http.Response {
			return wire.Error(req, guardtest.KMSAccessDenied, "")
		})
		k := awstest.NewKCL(t, r.Wrap(r.aws), "me")
		k.Open(0)
		k.Release(0)
		pass(threshold + 10*time.Second)
		assert.Equal(t, health.Failed, r.state())
	})
}

func TestAResultThatTheApplicationsMiddlewareKeepsIsLeftAlone(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(2)
		var kept []*kinesis.ListShardsOutput
		k := awstest.NewKCL(t, withResults(r.Wrap(r.aws), func(_ context.Context, out middleware.InitializeOutput) {
			if list, ok := out.Result.(*kinesis.ListShardsOutput); ok {
				kept = append(kept, list)
			}
		}), "me")
		k.List()
		r.deny("PutItem")
		k.Take(0)
		pass(time.Minute)
		r.Close()

		require.Greater(t, len(kept), 1, "it has seen probes too")
		assert.Len(t, kept[0].Shards, 2)
		for _, list := range kept[1:] {
			assert.Len(t, list.Shards, 1)
		}
	})
}

func TestAPanicInAProbeIsLoggedOnce(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.clients = awstest.NewClients(withResults(r.Wrap(r.aws), func(ctx context.Context, _ middleware.InitializeOutput) {
			if harmless.IsProbe(ctx) {
				panic("no such item")
			}
		}))
		r.deny("PutItem")
		r.call("PutItem")
		pass(time.Minute)
		assert.Equal(t, 1, r.log.Count("no such item"))
		assert.Equal(t, health.Degraded, r.state())
	})
}

func TestProbesSpendNoneOfTheWorkersRetries(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.aws.Retryer = nil // the SDK's own, with its quota
		r.clients = awstest.NewClients(r.Wrap(r.aws))
		r.call("GetItem", "PutItem", "Scan")
		r.deny("GetRecords")
		lift := r.iam.Deny(guardtest.Rule{Target: "table/*", Status: 500})
		r.call("GetRecords")
		pass(30 * time.Minute)

		time.AfterFunc(time.Nanosecond, lift)
		require.NoError(t, r.clients.Call(t.Context(), "PutItem"))
	})
}

func TestACopyKeepsWhatAPolicyCanAskAbout(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k, log := r.probed(nil)
		r.deny("Scan")
		_, err := k.DynamoDB.Scan(t.Context(), &dynamodb.ScanInput{TableName: &k.Table, Select: "SPECIFIC_ATTRIBUTES", ProjectionExpression: aws.String("ShardID")})
		require.Error(t, err)
		pass(5 * time.Second)
		assert.Regexp(t, `"ProjectionExpression":"ShardID".*"Select":"SPECIFIC_ATTRIBUTES"`, log.take()[0].body)
	})
}

func TestALeaseIsProbedWhereLeasesAreTaken(t *testing.T) {
	for name, edit := range map[string]func(*kclguard.Config){
		"named":   func(c *kclguard.Config) { c.OtherTables = []string{"offsets"} },
		"unnamed": func(c *kclguard.Config) { c.LeaseTable = "" },
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			k, log := r.probed(nil)
			k.List()
			k.Open(0)
			r.loseShard(k, 0)
			_ = k.On("offsets").Call(t.Context(), "GetItem")
			awstest.NewKCL(t, r.aws, "peer").Open(0)
			pass(10 * time.Minute)

			assert.Equal(t, health.Running, r.state())
			assert.Contains(t, log.take()[0].body, `"TableName":"orders-app"`)
		}, edit, knownRetention)
	}
}

func TestLeasesAndCallsAreProbedInTurn(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		const lost = 200
		r.onBackend(lost + 1)
		log := &probeLog{next: r.iam}
		r.aws.HTTPClient = log
		k := awstest.NewKCL(t, r.Wrap(r.aws), "me")
		k.List()
		for shard := range lost + 1 {
			if k.Open(shard); shard < lost {
				r.loseShard(k, shard)
			}
		}
		r.deny("ListShards", "GetShardIterator")
		every(time.Minute, 7*time.Minute, func() { k.List(); k.Seek(lost); _ = k.Read(lost) })

		assert.Equal(t, lost, r.Status().Progress.ShardsStuck, "even those whose turn has not come")
		leases, calls := map[string]bool{}, 0
		for _, p := range log.take() {
			if strings.Contains(p.body, "ConsistentRead") {
				leases[p.body] = true
			} else if len(leases) > 0 {
				calls++
			}
		}
		assert.Greater(t, len(leases), 30)
		assert.InDelta(t, len(leases), calls, 3)
	})
}
