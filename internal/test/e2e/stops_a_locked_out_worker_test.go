package e2e

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
	"github.com/aws/smithy-go/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/wire"
)

func kcl3(c *kclguard.Config) { c.Profile = detector.KCL3() }

func goKCL(c *kclguard.Config) { c.Profile = detector.GoKCL() }

func TestADeniedIndexQueryAmongHealthyCallsIsReportedAtThe14thAttempt(t *testing.T) {
	for name, profile := range map[string]func(*kclguard.Config){"GoKCL": goKCL, "KCL3": kcl3} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.iam.Deny(guardtest.Rule{Target: "table/orders-app/index/*"})
			start, run := time.Now(), r.run(&worker{})

			r.repeat(9975*time.Millisecond, 12*9975*time.Millisecond, "UpdateItem", "Scan", "Query", "GetItem", "GetRecords")
			assert.Equal(t, health.Degraded, r.state(), "after 13 attempts")
			pass(9975 * time.Millisecond)
			r.call("Query")

			failure := run.failure(t)
			assert.Equal(t, 129675*time.Millisecond, run.at.Sub(start))
			assert.Equal(t, "arn:aws:dynamodb:us-east-1:111122223333:table/orders-app/index/by-owner", failure.Resource)
			assert.Equal(t, start, failure.Since)
		}, profile, noProbes)
	}
}

func TestACallRetriedMoreSlowlyThanTheThresholdIsReported(t *testing.T) {
	for interval, want := range map[time.Duration]health.State{3 * time.Minute: health.Failed, resetGap + time.Millisecond: health.Degraded} {
		subtest(t, interval.String(), func(t *testing.T, r *rig) {
			r.deny("Query")
			r.repeat(interval, time.Hour, "Query")
			assert.Equal(t, want, r.state())
		}, kcl3, noProbes)
	}
}

func TestWhatKCL3AbsorbsStopsNothing(t *testing.T) {
	for _, operation := range []string{"Scan", "DescribeTable", "TransactWriteItems", "UpdateItem", "GetItem", "PutItem"} {
		subtest(t, operation, func(t *testing.T, r *rig) {
			run, allow := r.run(&worker{}), r.deny(operation)
			r.call("ListShards")
			r.repeat(10*time.Second, 20*time.Minute, operation)
			assert.False(t, run.returned(), operation)
			assert.Equal(t, health.Degraded, r.state())

			allow()
			r.call(operation)
			assert.Equal(t, health.Running, r.state())
			assert.Equal(t, 1, r.log.Count("denial began"))
			assert.Equal(t, 1, r.log.Count("denial ended"))
		}, kcl3)
	}
}

func TestCloudWatchIsIgnoredUnderEveryProfile(t *testing.T) {
	custom := func(c *kclguard.Config) {
		roles := map[string]detector.Role{"PutMetricData": detector.Essential}
		c.Profile = detector.Profile{Kinesis: roles, DynamoDB: roles}
	}
	denyAll := awstest.HTTP(func(req *http.Request) (*http.Response, error) {
		body := "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"
		if req.Header.Get("Smithy-Protocol") != "" { // recent SDKs speak CBOR
			body = "\xa1\x66__type\x6cAccessDenied"
		}
		resp := wire.Response(req, http.StatusForbidden, io.NopCloser(strings.NewReader(body)))
		resp.Header.Set("Smithy-Protocol", req.Header.Get("Smithy-Protocol"))
		return resp, nil
	})
	for name, profile := range map[string]func(*kclguard.Config){"GoKCL": goKCL, "KCL3": kcl3, "Generic": generic, "custom": custom} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.run(newPoller(r.clients, "GetRecords", "GetItem"))
			client := cloudwatch.NewFromConfig(r.Wrap(awstest.Config(denyAll)))
			for range 20 {
				_, err := client.PutMetricData(t.Context(), &cloudwatch.PutMetricDataInput{
					Namespace: aws.String("orders-app"), MetricData: []types.MetricDatum{{MetricName: aws.String("m")}},
				})
				require.True(t, codes.Default().Classify(err).Terminal(), "%v", err)
				pass(time.Minute)
			}
			assert.Equal(t, health.Running, r.state())
		}, profile)
	}
}

func TestADenialOnTheApplicationsOwnTableStopsNothing(t *testing.T) {
	for table, stops := range map[string]bool{"invoices": false, awstest.LeaseTable: true} {
		subtest(t, table, func(t *testing.T, r *rig) {
			run := r.run(&worker{})
			r.call("ListShards", "GetItem")
			r.iam.Deny(guardtest.Rule{Target: "table/*"})
			r.clients = r.clients.On(table)
			r.repeat(time.Minute, 20*time.Minute, "PutItem", "Query")
			require.Equal(t, stops, run.returned(), "the same calls stop the worker only on its own table")
			if !stops {
				assert.Equal(t, "DynamoDB PutItem on table/invoices is denied (AccessDeniedException); "+
					"DynamoDB Query on table/invoices/index/by-owner is denied (AccessDeniedException)", r.Status().Message)
				pass(time.Hour)
				assert.Equal(t, health.Running, r.state(), "the silence after them is no stall")
			}
		}, noProbes)
	}
}

func TestCloseEndsAllWatching(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		stream, err := r.clients.Subscribe(t.Context())
		require.NoError(t, err)
		defer func() { _ = stream.Close() }()
		r.deny()
		r.call("PutItem")
		r.Close()
		logged, counted := r.log.String(), r.Stats().Denials

		r.repeat(time.Minute, time.Hour, "PutItem")
		assert.Equal(t, counted, r.Stats().Denials, "the interceptor is closed")
		assert.Equal(t, logged, r.log.String())
		assert.Equal(t, health.Stopped, r.state())
	})
}

// timers is a clock that knows how many of its timers are set.
type timers struct {
	*clock.Fake
	set atomic.Int32
}

type countedTimer func() bool

func (stop countedTimer) Stop() bool { return stop() }

func (c *timers) AfterFunc(d time.Duration, f func()) clock.Timer {
	c.set.Add(1)
	timer := c.Fake.AfterFunc(d, func() { c.set.Add(-1); f() })
	return countedTimer(func() bool { return timer.Stop() && c.set.Add(-1) >= 0 })
}

func TestNoTimerOutlastsCloseOrALongSilence(t *testing.T) {
	for name, end := range map[string]func(*rig, *timers){
		"Close":   func(r *rig, _ *timers) { r.Close() },
		"silence": func(_ *rig, now *timers) { now.Advance(time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			now := &timers{Fake: clock.NewFake(time.Unix(0, 0))}
			r := newRig(t, func(c *kclguard.Config) { c.Clock = now })
			assert.Zero(t, now.set.Load())
			allow := r.deny()
			r.call("Scan")
			allow()
			assert.Positive(t, now.set.Load())
			end(r, now)
			assert.Zero(t, now.set.Load())
		})
	}
}

func TestEveryTerminalCodeStopsTheWorker(t *testing.T) {
	for code, kind := range codes.Default() {
		subtest(t, code, func(t *testing.T, r *rig) {
			r.iam.Deny(guardtest.Rule{Code: code})
			run := r.run(newPoller(r.clients, "GetRecords"))
			pass(threshold + 10*time.Second)
			assert.Equal(t, code, run.failure(t).Code)
			assert.Equal(t, kind, run.failure(t).Kind)
		})
	}
}

func TestCodesCanBeAddedAndRemoved(t *testing.T) {
	for code, want := range map[string]health.State{"KMSDisabledException": health.Degraded, "KMSInvalidStateException": health.Failed} {
		subtest(t, code, func(t *testing.T, r *rig) {
			r.iam.Deny(guardtest.Rule{Code: code})
			r.repeat(time.Minute, time.Hour, "GetRecords")
			assert.Equal(t, want, r.state(), code)
		}, func(c *kclguard.Config) {
			c.Codes = codes.Default()
			c.Codes["KMSInvalidStateException"] = codes.KMS
			delete(c.Codes, "KMSDisabledException")
		})
	}
}

func TestARNsInTheConfigMatchCallsByName(t *testing.T) {
	for _, operation := range []string{"ListShards", "PutItem"} {
		subtest(t, operation, func(t *testing.T, r *rig) {
			r.deny()
			r.repeat(time.Minute, threshold, operation)
			assert.Equal(t, health.Failed, r.state())
		}, func(c *kclguard.Config) {
			c.Stream = "arn:aws:kinesis:us-east-1:111122223333:stream/orders"
			c.LeaseTable = "arn:aws:dynamodb:us-east-1:111122223333:table/orders-app"
		})
	}
}

func TestTheClockCanBeReplaced(t *testing.T) {
	fake := clock.NewFake(time.Unix(0, 0))
	r := newRig(t, func(c *kclguard.Config) { c.Clock = fake })
	r.deny()
	r.call("PutItem")
	fake.Advance(resetGap + time.Nanosecond)
	assert.Equal(t, health.Failed, r.state())
}

func TestWrapLeavesTheCallersConfigAloneAndObservesOnce(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		other := newRig(t)
		r.deny()
		base := r.aws
		base.APIOptions = make([]func(*middleware.Stack) error, 0, 4)

		wrapped := r.Wrap(base)
		assert.Nil(t, base.APIOptions[:1][0], "the spare capacity is the caller's")
		for _, cfg := range []aws.Config{base, r.Wrap(other.Wrap(wrapped))} {
			require.Error(t, awstest.NewClients(cfg).Call(context.Background(), "Scan"))
		}
		want := map[kclguard.DenialKey]uint64{{Service: "DynamoDB", Operation: "Scan", Code: "AccessDeniedException"}: 1}
		assert.Equal(t, want, r.Stats().Denials)
		assert.Equal(t, want, other.Stats().Denials)
	})
}

func TestAKMSErrorInsideSubscriptionsStopsTheWorker(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		run := r.run(&worker{})
		r.iam.Deny(guardtest.Rule{Code: guardtest.KMSAccessDenied, InStream: true})
		for range 3 {
			assert.False(t, run.returned())
			pass(time.Minute)
			stream, err := r.clients.Subscribe(t.Context())
			require.NoError(t, err)
			_, err = awstest.Drain(stream)
			require.Error(t, err)
		}
		synctest.Wait()
		assert.Equal(t, "kms:Decrypt", run.failure(t).Action)
	})
}

func TestNewNamesTheFieldThatMakesNoSense(t *testing.T) {
	for _, tc := range []struct {
		field string
		edit  func(*kclguard.Config)
	}{
		{"Stream", func(c *kclguard.Config) { c.Stream = "" }},
		{"Stream", func(c *kclguard.Config) { c.Stream = "orders\n" }},
		{"Stream", func(c *kclguard.Config) { c.Stream = "arn:aws:dynamodb:us-east-1:111122223333:table/orders" }},
		{"LeaseTable", func(c *kclguard.Config) { c.LeaseTable = "orders app" }},
		{"OtherTables has an empty name", func(c *kclguard.Config) { c.LeaseTable, c.OtherTables = "a", []string{""} }},
		{"OtherTables[1]", func(c *kclguard.Config) { c.LeaseTable, c.OtherTables = "a", []string{"b", "c d"} }},
		{"Threshold", func(c *kclguard.Config) { c.Threshold = -time.Second }},
		{"Threshold", func(c *kclguard.Config) { c.Threshold = 120 }},
		{"Threshold", func(c *kclguard.Config) { c.Threshold = 1<<63 - 1 }},
		{"ShutdownTimeout", func(c *kclguard.Config) { c.ShutdownTimeout = -1 }},
		{"Codes", func(c *kclguard.Config) { c.Codes = codes.Set{"X": ""} }},
		{"Profile.ShardSyncInterval", func(c *kclguard.Config) { c.Profile.ShardSyncInterval = 60000 }},
		{"Profile.Kinesis", func(c *kclguard.Config) {
			c.Profile.Kinesis = map[string]detector.Role{"kinesis:GetRecords": detector.Essential}
		}},
		{"Profile.DynamoDB", func(c *kclguard.Config) { c.Profile.DynamoDB = map[string]detector.Role{"Scan": "vital"} }},
	} {
		t.Run(tc.field, func(t *testing.T) {
			cfg := kclguard.Config{Stream: "orders"}
			tc.edit(&cfg)
			_, err := kclguard.New(cfg)
			require.ErrorContains(t, err, tc.field)
		})
	}
}
