//go:build integration

package integration_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/preflight"
)

var described = preflight.Consumer{Stream: awstest.Stream, LeaseTable: awstest.LeaseTable, LeaseStealing: true}

// start runs body with a new guard, and returns a function that waits for its result.
func (w *world) start(body func(context.Context, *kclguard.Guard) error) (_ *kclguard.Guard, cancel func(), wait func() error) {
	guard, err := kclguard.New(kclguard.Config{
		Stream: awstest.Stream, Threshold: time.Second, DisableProbes: !w.probe,
		Profile: detector.Profile{ShardSyncInterval: 5 * time.Second}, // room for a busy machine
		Logger:  slog.New(slog.NewTextHandler(w.t.Output(), nil)),
	})
	require.NoError(w.t, err)
	ctx, cancel := context.WithTimeout(w.t.Context(), 2*time.Minute)
	done := make(chan struct{})
	var result error
	go func() {
		defer close(done)
		defer guard.Close()
		result = body(ctx, guard)
	}()
	w.t.Cleanup(func() { cancel(); <-done })
	return guard, cancel, func() error { <-done; return result }
}

func (w *world) run(owner string) (cancel func(), wait func() error) {
	_, cancel, wait = w.start(func(ctx context.Context, guard *kclguard.Guard) error {
		return guard.Run(ctx, w.consumer(guard.Wrap(w.aws), owner))
	})
	return cancel, wait
}

func TestARevokedPermissionStopsTheWorkerAndANewStartLosesNothing(t *testing.T) {
	w := newWorld(t)
	w.produce()
	_, wait := w.run("first")
	w.awaitConsumed()

	allow := w.iam.Deny(guardtest.Rule{Operations: []string{"GetRecords"}})
	var failure *kclguard.Failure
	require.ErrorAs(t, wait(), &failure)
	assert.Equal(t, "kinesis:GetRecords", failure.Action)
	w.produce()

	allow()
	cancel, wait := w.run("second")
	w.awaitConsumed()
	cancel()
	require.NoError(t, wait())
}

func TestSuperviseResumesWithNoManualStep(t *testing.T) {
	w := newWorld(t)
	w.produce()
	var workers, checks atomic.Int32
	ready, err := preflight.Ready(w.aws, described)
	require.NoError(t, err)
	guard, cancel, wait := w.start(func(ctx context.Context, guard *kclguard.Guard) error {
		return guard.Supervise(ctx, w.aws, func(cfg aws.Config) (kclguard.Worker, error) {
			return w.consumer(cfg, fmt.Sprint("worker ", workers.Add(1))), nil
		}, kclguard.SuperviseConfig{
			Ready:      func(ctx context.Context) error { checks.Add(1); return ready(ctx) },
			MaxBackoff: 200 * time.Millisecond,
		})
	})
	w.awaitConsumed()

	allow := w.iam.Deny(guardtest.Rule{Operations: []string{"GetRecords"}})
	w.eventually("it fails and keeps checking", func() bool { return checks.Load() > 3 })
	assert.Equal(t, health.Failed, guard.Status().State)
	assert.EqualValues(t, 1, workers.Load())
	w.produce()

	allow()
	w.awaitConsumed()
	assert.Equal(t, health.Running, guard.Status().State)
	assert.EqualValues(t, 2, workers.Load())
	cancel()
	require.NoError(t, wait())
}

type countingStops struct {
	kclguard.Worker
	stopped *atomic.Int32
}

func (c countingStops) Shutdown() {
	c.Worker.Shutdown()
	c.stopped.Add(1)
}

func TestProbesResumeTheConsumerAndChangeNoLease(t *testing.T) {
	w := newWorld(t)
	w.probe = true
	w.produce()
	var workers, stopped atomic.Int32
	guard, cancel, wait := w.start(func(ctx context.Context, guard *kclguard.Guard) error {
		return guard.Supervise(ctx, w.aws, func(cfg aws.Config) (kclguard.Worker, error) {
			return countingStops{w.consumer(cfg, fmt.Sprint("worker ", workers.Add(1))), &stopped}, nil
		}, kclguard.SuperviseConfig{MinBackoff: 200 * time.Millisecond})
	})
	w.awaitConsumed()

	allowWrite := w.iam.Deny(guardtest.Rule{Operations: []string{"PutItem"}})
	w.eventually("a write is denied", func() bool { return guard.Status().State != health.Running })
	allowRead := w.iam.Deny(guardtest.Rule{Operations: []string{"GetRecords"}})
	w.eventually("the worker has stopped, and both are listed", func() bool { return stopped.Load() == 1 && len(guard.Status().Problems) == 2 })
	before, err := w.leases()
	require.NoError(t, err)

	allowWrite()
	w.eventually("a probe finds the write allowed", func() bool { return len(guard.Status().Problems) == 1 })
	after, err := w.leases()
	require.NoError(t, err)
	assert.Equal(t, before, after)
	assert.EqualValues(t, 1, workers.Load())

	w.produce()
	allowRead()
	w.awaitConsumed()
	assert.Equal(t, health.Running, guard.Status().State)
	cancel()
	require.NoError(t, wait())
}

func TestTheRetentionIsLearnedInAnOutage(t *testing.T) {
	w := newWorld(t)
	w.probe = true
	_, err := kinesis.NewFromConfig(w.aws).IncreaseStreamRetentionPeriod(t.Context(), &kinesis.IncreaseStreamRetentionPeriodInput{
		StreamName: aws.String(awstest.Stream), RetentionPeriodHours: aws.Int32(72),
	})
	require.NoError(t, err)
	w.produce()
	guard, _, _ := w.start(func(ctx context.Context, guard *kclguard.Guard) error {
		return guard.Supervise(ctx, w.aws, func(cfg aws.Config) (kclguard.Worker, error) { return w.consumer(cfg, "worker"), nil }, kclguard.SuperviseConfig{})
	})
	w.awaitConsumed()

	w.iam.Deny(guardtest.Rule{Operations: []string{"GetRecords"}})
	w.eventually("AWS has been asked", func() bool { return guard.Stats().Retention == 72*time.Hour })
}
