package contract

// What a guarded consumer must do when its permissions come and go.

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
	"github.com/kclguard/kclguard/preflight"
)

func consumerCases() []Case {
	return []Case{
		{"the check finds the policy enough", checkPasses},
		{"the policy for fan-out is enough by itself", fanOutPolicyIsEnough},
		{"a short denial passes", shortDenial},
		{"a lasting denial of reads stops the worker, and its end resumes it", lockOut("kinesis:GetRecords", codes.Permission, false)},
		{"the same for writes", lockOut("dynamodb:PutItem", codes.Permission, false)},
		{"the same for subscriptions", lockOut("kinesis:SubscribeToShard", codes.Permission, true)},
		{"the same for a key that AWS does not know", lockOut(Everything, codes.Credentials, false)},
	}
}

func checkPasses(r *run) {
	for _, fanOut := range []string{"", r.ConsumerARN} {
		report, err := preflight.Check(r.ctx, r.Config, preflight.Consumer{Stream: r.Stream, LeaseTable: r.Table, FanOutConsumer: fanOut, LeaseStealing: true})
		require.NoError(r, err)
		require.NoError(r, report.Err())
		require.NoError(r, report.Unchecked())
	}
}

func fanOutPolicyIsEnough(r *run) {
	r.needs(r.OnlyFanOut != nil, "fan-out")
	undo, err := r.OnlyFanOut()
	require.NoError(r, err)
	r.Cleanup(undo)
	assert.Empty(r, r.consume(2*time.Minute, true).Stats().Denials)
}

type consumer struct {
	*run
	*kclguard.Guard
	workers, records atomic.Int32
}

// consume returns once records flow. At the end of the case, it checks that the log
// shows no session token.
func (r *run) consume(threshold time.Duration, fanOut bool) *consumer {
	const sync = time.Second
	var log strings.Builder // the handler has a lock
	guard, err := kclguard.New(kclguard.Config{
		Stream: r.Stream, LeaseTable: r.Table, Threshold: threshold,
		Profile: detector.Profile{ShardSyncInterval: 5 * sync}, Logger: slog.New(slog.NewJSONHandler(&log, nil)),
	})
	require.NoError(r, err)
	c := &consumer{run: r, Guard: guard}
	ctx, cancel := context.WithCancel(r.ctx)
	done := make(chan error)
	go func() {
		done <- guard.Supervise(ctx, r.Config, func(cfg aws.Config) (kclguard.Worker, error) {
			model := kclmodel.Config{
				Stream: r.Stream, LeaseTable: r.Table, WorkerID: time.Now().String(), Sync: sync, Lease: 4*sync + threshold/2,
				Process: func(b kclmodel.Batch) { c.records.Add(int32(len(b.Records))); b.Save() },
			}
			if c.workers.Add(1); fanOut {
				model.ConsumerARN = r.ConsumerARN
			}
			return kclmodel.New(cfg, model), nil
		}, kclguard.SuperviseConfig{})
	}()
	r.Cleanup(func() {
		cancel()
		err := <-done
		guard.Close()
		require.NoError(r, err)
		if credentials, err := r.Config.Credentials.Retrieve(r.ctx); err == nil && credentials.SessionToken != "" {
			assert.NotContains(r, log.String(), credentials.SessionToken)
		}
	})
	c.awaitRecords()
	return c
}

func (c *consumer) awaitRecords() {
	before := c.records.Load()
	c.eventually(2*time.Minute, "records flowed", func() bool {
		require.NoError(c, c.Put("an order"))
		return c.records.Load() > before && c.Status().State == health.Running
	})
}

// await allows for an open subscription, which lasts five minutes whatever is denied.
func (c *consumer) await(state health.State) {
	c.eventually(7*time.Minute, "the state was "+string(state), func() bool { return c.Status().State == state })
}

func shortDenial(r *run) {
	c := r.consume(2*time.Minute, false)
	allow := r.deny("kinesis:GetRecords")
	c.await(health.Degraded)
	allow()
	c.awaitRecords()
	assert.EqualValues(r, 1, c.workers.Load())
}

func lockOut(action string, kind codes.Kind, fanOut bool) func(*run) {
	return func(r *run) {
		r.needs(!fanOut || r.ConsumerARN != "", "fan-out")
		c := r.consume(2*time.Second, fanOut)
		allow := r.deny(action)
		c.await(health.Failed)
		failure := c.Status().Failure
		assert.Equal(r, kind, failure.Kind)
		if kind == codes.Permission {
			assert.Equal(r, action, failure.Action)
			assert.True(r, failure.ExplicitDeny, failure.Message)
		}
		allow()
		c.awaitRecords()
	}
}
