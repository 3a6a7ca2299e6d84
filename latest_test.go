package kclguard_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/awstest"
	"github.com/kclguard/kclguard/internal/kclmodel"
)

// restartable is a supervised worker whose calls the test makes.
type restartable struct {
	*awstest.KCL
	r *rig
}

// restartable also gives the rig one shard, with a record every minute.
func (r *rig) restartable() *restartable {
	r.onBackend(1)
	r.feed(time.Minute, 1)
	w, built := &restartable{r: r}, 0
	r.background(func(ctx context.Context) error {
		return r.Supervise(ctx, r.aws, func(cfg aws.Config) (kclguard.Worker, error) {
			built++
			w.KCL = awstest.NewKCL(r.t, cfg, fmt.Sprint("worker-", built))
			w.Lease = time.Minute
			r.clients = w.Clients
			return &worker{}, nil
		}, kclguard.SuperviseConfig{})
	})
	pass(time.Second)
	return w
}

func (w *restartable) restart() {
	old := w.KCL
	w.r.lockOut()
	pass(time.Minute)
	require.NotSame(w.r.t, old, w.KCL)
}

// ageAtLatest takes the first shard, opens it at LATEST, and returns the age of the first record that comes.
func (w *restartable) ageAtLatest() time.Duration {
	w.List()
	w.Take(0)
	records := w.r.next(w.r.open(0, atLatest))
	if len(records) == 0 {
		return 0
	}
	return time.Since(*records[0].ApproximateArrivalTimestamp)
}

func TestACarriedPositionAgesWhileAPeerHasTheShard(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		w := r.restartable()
		w.ageAtLatest()
		w.restart()

		peer := awstest.NewKCL(t, r.aws, "peer")
		peer.Lease = time.Minute
		every(time.Minute, 8*time.Hour, func() { peer.Take(0) })
		peer.Release(0)
		assert.InDelta(t, maxBatchTime, w.ageAtLatest(), float64(2*time.Minute))
	})
}

func TestTheOldWorkersNameIsNoPeer(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		w := r.restartable()
		w.Take(0)
		c := r.open(0, atLatest)
		every(time.Minute, 3*time.Hour, func() { w.Take(0); r.next(c) })
		w.restart()

		w.List()
		r.call("Scan")
		pass(time.Minute)
		assert.Equal(t, health.ShardUnknown, r.Shards()[0].State)
		assert.InDelta(t, maxBatchTime+4*time.Minute, w.ageAtLatest(), float64(2*time.Minute))
	})
}

func TestNothingIsCarriedOnceTheNewWorkerHasCaughtUp(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		w := r.restartable()
		w.ageAtLatest()
		w.restart()
		require.Greater(t, w.ageAtLatest(), threshold)

		w.Release(0)
		pass(time.Hour + time.Second)
		assert.Zero(t, w.ageAtLatest())
		assert.Equal(t, uint64(1), r.warnings()["skipped_records"])
	})
}

func TestAWorkerThatCannotListIsStillResuming(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		w := r.restartable()
		w.List()
		w.restart()

		allow := r.iam.Deny(guardtest.Rule{Operations: []string{"ListShards"}, Status: 500})
		every(2*time.Minute, 12*time.Minute, w.List)
		allow()
		assert.Greater(t, w.ageAtLatest(), 12*time.Minute)
	})
}

func TestASequenceNumberThatIsRefusedIsNotCarriedAgain(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		w := r.restartable()
		w.ageAtLatest()
		allow := r.iam.Deny(guardtest.Rule{Operations: []string{"PutItem"}, Status: 500})
		w.Checkpoint(0)
		allow()
		w.restart()

		w.Take(0)
		allow = r.iam.Deny(guardtest.Rule{Operations: []string{"GetShardIterator"}, Code: "InvalidArgumentException"})
		_, err := openCursor(t.Context(), w.Kinesis, 0, atLatest)
		require.Error(t, err)
		allow()
		assert.Greater(t, w.ageAtLatest(), threshold)
		assert.Equal(t, 1, r.log.count(`"after":"1"`))
		assert.Equal(t, 2, r.log.count(carriedOver))
	})
}

func TestAPositionIsCarriedUnderACustomCheckpointer(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		var got atomic.Int32
		r.superviseLoop(func(ctx context.Context, cfg aws.Config) error {
			c, err := openCursor(ctx, kinesis.NewFromConfig(cfg), 0, atLatest)
			if err != nil {
				return err
			}
			return c.drain(ctx, func(context.Context, types.Record) bool { return got.Add(1) > 0 })
		})
		pass(time.Minute)
		allow := r.deny("GetRecords")
		every(time.Minute, 9*time.Minute, func() { r.backend.Put(awstest.Stream, "x") })
		allow()
		pass(15 * time.Minute)
		assert.EqualValues(t, 10, got.Load())
	}, customCheckpointer)
}

func TestACarriedPositionAgesUnderACustomCheckpointer(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		r.feed(time.Minute, 1)
		r.superviseLoop(func(ctx context.Context, _ aws.Config) error { <-ctx.Done(); return nil })
		r.next(r.open(0, atLatest))
		every(time.Minute, 8*time.Hour, r.listShards) // while a peer has the shard
		r.lockOut()
		pass(time.Minute)

		c := r.open(0, atLatest)
		var records []types.Record
		for len(records) == 0 {
			records = r.next(c)
		}
		assert.InDelta(t, maxBatchTime, time.Since(*records[0].ApproximateArrivalTimestamp), float64(2*time.Minute))
	}, customCheckpointer)
}

func TestAGapBeforeAChildsCarriedPositionIsWarnedOf(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		for range 50 {
			r.backend.Put(awstest.Stream, "x")
		}
		// The first worker reads the parent, so that the children wait.
		slow := kclmodel.Config{FromStart: true, MaxRecords: 1, Process: func(kclmodel.Batch) { <-time.After(time.Minute) }}
		a := r.newApp()
		r.background(func(ctx context.Context) error {
			return r.Supervise(ctx, r.aws, func(cfg aws.Config) (kclguard.Worker, error) {
				defer func() { slow.FromStart = false }()
				return a.newWorker(cfg, slow), nil
			}, kclguard.SuperviseConfig{})
		})
		pass(5 * time.Minute)
		r.backend.Reshard(awstest.Stream, 2)
		pass(42 * time.Minute)
		allow := r.deny("GetRecords")
		pass(5 * time.Minute)
		allow()
		pass(30 * time.Minute)
		assert.Equal(t, uint64(2), r.warnings()["skipped_records"])
	}, probing)
}
