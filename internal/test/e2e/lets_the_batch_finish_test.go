package e2e

// A stop lets the batch finish.

import (
	"context"
	"slices"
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
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
)

// bothWays are the two ways to run the model of the KCL.
var bothWays = map[string]func(*rig, kclmodel.Config) *app{"Run": (*rig).runModel, "Supervise": (*rig).superviseModel}

func (r *rig) runModel(cfg kclmodel.Config) *app {
	a := r.newApp()
	a.running = r.run(a.newWorker(r.Wrap(r.aws), cfg))
	return a
}

// longBatch is a processor that takes a minute for each record, and saves a checkpoint after each.
type longBatch struct{ done atomic.Int32 }

func (l *longBatch) process(b kclmodel.Batch) {
	for _, record := range b.Records {
		<-time.After(time.Minute)
		_ = b.Checkpoint(*record.SequenceNumber)
		l.done.Add(1)
	}
}

// putBatch gives the first shard so many records at once.
func (r *rig) putBatch(records int) {
	r.backend.PutTo(awstest.Stream, awstest.ShardID(0), slices.Repeat([]string{"x"}, records)...)
}

func TestADeployWaitsForABatchThatMoves(t *testing.T) {
	for way, start := range bothWays {
		subtest(t, way, func(t *testing.T, r *rig) {
			r.onBackend(1)
			r.putBatch(20)
			var batch longBatch
			a := start(r, kclmodel.Config{FromStart: true, Process: batch.process})
			pass(2 * time.Minute)

			require.NoError(t, a.stop())
			assert.EqualValues(t, 20, batch.done.Load())
		}, shortBatches)
	}
}

func TestAShutdownTimeoutThatIsSetIsTheLimit(t *testing.T) {
	for way, start := range bothWays {
		subtest(t, way, func(t *testing.T, r *rig) {
			r.onBackend(1)
			r.putBatch(5)
			a := start(r, kclmodel.Config{FromStart: true, Process: new(longBatch).process})
			pass(2 * time.Minute)

			told := time.Now()
			require.ErrorIs(t, a.stop(), kclguard.ErrShutdownTimeout)
			assert.Equal(t, 90*time.Second, time.Since(told))
		}, func(c *kclguard.Config) { c.ShutdownTimeout = 90 * time.Second })
	}
}

func TestAfterALockOutABatchThatMovesKeepsItsProcessAndItsLease(t *testing.T) {
	for way, start := range bothWays {
		subtest(t, way, func(t *testing.T, r *rig) {
			r.onBackend(2)
			r.putBatch(20)
			var batch longBatch
			a := start(r, kclmodel.Config{FromStart: true, Process: batch.process})
			pass(3 * time.Minute)
			r.deny("GetRecords")
			pass(5 * time.Minute)
			require.Equal(t, health.Failed, r.state())

			peer := awstest.NewKCL(t, r.aws, "peer")
			every(15*time.Second, 10*time.Minute, func() {
				require.True(t, r.isAlive())
				require.Greater(t, peer.Look(0).Lease().Timeout, time.Now().UTC().Format(time.RFC3339), "the lease has run out")
			})
			require.NoError(t, ignoreFailure(a.stop()), "a deploy that comes meanwhile waits too")
			assert.EqualValues(t, 20, batch.done.Load())
		}, shortBatches)
	}
}

// ignoreFailure is for Run, which returns its failure.
func ignoreFailure(err error) error {
	if _, isFailure := err.(*kclguard.Failure); isFailure {
		return nil
	}
	return err
}

func TestRenewingALeaseOrRepeatingACheckpointIsNoMove(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(2)
		r.putBatch(1)
		r.superviseModel(kclmodel.Config{FromStart: true, Process: func(b kclmodel.Batch) {
			for len(b.Records) > 0 && rest(t.Context(), 10*time.Second) {
				b.Save()
			}
		}})
		pass(3 * time.Minute)
		r.deny("GetRecords")
		pass(3 * time.Minute)
		require.Equal(t, health.Failed, r.state())
		assert.True(t, r.isAlive())
		pass(3 * time.Minute)
		assert.False(t, r.isAlive())
	}, shortBatches)
}

func TestACheckpointThatIsSavedAtLastIsAMove(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		var allowed func()
		denied := make(chan struct{})
		r.superviseModel(kclmodel.Config{FromStart: true, Process: func(b kclmodel.Batch) {
			if len(b.Records) == 0 {
				return
			}
			allowed = r.iam.Deny(guardtest.Rule{Operations: []string{"PutItem"}})
			close(denied)
			for b.Checkpoint(*b.Records[0].SequenceNumber) != nil && rest(t.Context(), 10*time.Second) {
				continue
			}
			rest(t.Context(), time.Hour)
		}})
		r.backend.Put(awstest.Stream, "an order")
		<-denied
		pass(6 * time.Minute)
		require.Equal(t, health.Failed, r.state())

		allowed()
		pass(2 * time.Minute)
		assert.True(t, r.isAlive())
		pass(2 * time.Minute)
		assert.False(t, r.isAlive())
	}, shortBatches)
}

func TestTheFenceLetsABatchReadItsTables(t *testing.T) {
	for name, tc := range map[string]struct {
		table string
		edit  func(*kclguard.Config)
	}{
		"the application's, with no lease table named": {"invoices", customCheckpointer},
		"that of a loop's checkpoints":                 {awstest.LeaseTable, generic},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			lookUps := make(chan error, 1)
			r.supervise(kclguard.SuperviseConfig{MinBackoff: time.Hour}, func(_ int32, c awstest.Clients) *worker {
				return &worker{shutdown: func() {
					<-time.After(time.Minute)
					lookUps <- c.On(tc.table).Call(t.Context(), "GetItem")
				}}
			})
			r.lockOut()
			require.NoError(t, <-lookUps)
		}, tc.edit)
	}
}

func TestTheFenceLetsAKCLsReaderRenewItsSubscription(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(2)
		subscribe := func(shard int) error {
			out, err := awstest.NewClients(r.Wrap(r.aws)).Kinesis.SubscribeToShard(t.Context(), &kinesis.SubscribeToShardInput{
				ConsumerARN:      aws.String(awstest.ConsumerARN),
				ShardId:          aws.String(awstest.ShardID(shard)),
				StartingPosition: &types.StartingPosition{Type: types.ShardIteratorTypeTrimHorizon},
			})
			if err != nil {
				return err
			}
			return out.GetStream().Close()
		}
		var toItsOwn, toAnother error
		run := r.run(&worker{shutdown: func() {
			<-time.After(6 * time.Minute)
			toItsOwn = subscribe(0)
			toAnother = subscribe(1)
		}})
		k.Take(0)
		require.NoError(t, subscribe(0))
		require.NoError(t, run.stop())
		require.NoError(t, toItsOwn)
		require.ErrorContains(t, toAnother, "told to stop")
	})
}

func TestAChildThatWaitsForAPeersParentHoldsNoDeployUp(t *testing.T) {
	for way, start := range bothWays {
		subtest(t, way, func(t *testing.T, r *rig) {
			r.onBackend(1)
			peer := awstest.NewKCL(t, r.aws, "peer")
			peer.Lease = time.Hour
			peer.Checkpoint(0)
			r.backend.Reshard(awstest.Stream, 2)
			a := start(r, kclmodel.Config{})
			pass(5 * time.Minute)

			told := time.Now()
			require.NoError(t, a.stop())
			assert.WithinRange(t, time.Now(), told.Add(10*time.Second), told.Add(21*time.Second))
			assert.NoError(t, r.clients.Call(t.Context(), "GetItem"), "the fence is gone with the worker")
		})
	}
}

func TestAGuardThatOnlyWatchesLetsABatchFinishToo(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(2)
		r.putBatch(1)
		r.startReader(r.open(0, fromStart), func(ctx context.Context, _ types.Record) bool { return rest(ctx, time.Hour) })
		other := r.open(1, fromStart)
		pass(time.Second)
		r.deny("GetRecords")
		every(time.Minute, threshold, func() { _, _ = other.next(t.Context()) })
		require.Equal(t, health.Failed, r.state())

		assert.True(t, r.isAlive())
		pass(maxBatchTime)
		assert.False(t, r.isAlive())
	}, generic)
}

func TestALoopThatIgnoresItsContextIsEndedAfterItsBatch(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		r.feed(time.Minute, 1)
		var begun, finished atomic.Int32
		run := r.background(func(ctx context.Context) error {
			return r.Supervise(ctx, r.aws, func(cfg aws.Config) (kclguard.Worker, error) {
				return kclguard.Func(func(context.Context) error {
					c, err := openCursor(t.Context(), awstest.NewClients(cfg).Kinesis, 0, fromStart)
					if err != nil {
						return err
					}
					return c.drain(t.Context(), func(context.Context, types.Record) bool {
						begun.Add(1)
						defer finished.Add(1)
						return rest(t.Context(), time.Minute)
					})
				}), nil
			}, kclguard.SuperviseConfig{})
		})
		pass(10 * time.Minute)
		require.ErrorContains(t, run.stop(), "told to stop")
		assert.Equal(t, begun.Load(), finished.Load())
	}, generic)
}
