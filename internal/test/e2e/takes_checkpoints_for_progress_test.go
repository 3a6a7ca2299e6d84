package e2e

// For a consumer that saves checkpoints, a read proves only that records were fetched.

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
)

func defaultBatchTime(c *kclguard.Config) { c.MaxBatchTime = 0 }

// superviseProcessor runs a KCL whose processor saves its own checkpoints, and gets no empty batch.
func (r *rig) superviseProcessor(cfg kclmodel.Config, process func(kclmodel.Batch)) {
	cfg.Stream = awstest.Stream
	cfg.LeaseTable = awstest.LeaseTable
	cfg.WorkerID = "me"
	cfg.FromStart = true
	cfg.Idle = 10 * time.Second
	cfg.Lease = time.Minute
	cfg.Process = func(b kclmodel.Batch) {
		if len(b.Records) > 0 {
			process(b)
		}
	}
	r.background(func(ctx context.Context) error {
		return r.Supervise(ctx, r.aws, func(awsCfg aws.Config) (kclguard.Worker, error) { return kclmodel.New(awsCfg, cfg), nil }, kclguard.SuperviseConfig{})
	})
}

func savingEachBatch() func(kclmodel.Batch) { return kclmodel.Batch.Save }

func savingEvery(interval time.Duration) func(kclmodel.Batch) {
	var last time.Time
	return func(b kclmodel.Batch) {
		if time.Since(last) >= interval {
			last = time.Now()
			b.Save()
		}
	}
}

func savingEachNth(n int) func(kclmodel.Batch) {
	unsaved := 0
	return func(b kclmodel.Batch) {
		unsaved += len(b.Records)
		if unsaved >= n {
			unsaved = 0
			b.Save()
		}
	}
}

func TestAProcessorThatDropsItsBatchesIsReportedUntilItSavesAgain(t *testing.T) {
	for kind, cfg := range bothKinds {
		for habit, tc := range map[string]struct {
			save   func(kclmodel.Batch)
			within time.Duration
		}{
			"each batch":  {savingEachBatch(), 7 * time.Minute},
			"each minute": {savingEvery(time.Minute), 9 * time.Minute},
			"each tenth":  {savingEachNth(10), 16 * time.Minute},
		} {
			subtest(t, kind+", saving "+habit, func(t *testing.T, r *rig) {
				r.onBackend(1)
				r.feed(30*time.Second, 1)
				var drops atomic.Bool
				r.superviseProcessor(cfg, func(b kclmodel.Batch) {
					if !drops.Load() {
						tc.save(b)
					}
				})
				assert.Equal(t, 30, r.minutesIn(health.Running, 30*time.Minute))

				drops.Store(true)
				began := time.Now()
				pass(tc.within)
				assert.Contains(t, r.symptom(health.Hung).Message, "its checkpoint has stood still")
				assert.Zero(t, r.minutesIn(health.Running, time.Hour))
				assert.WithinDuration(t, began.Add(24*time.Hour), r.symptom(health.Hung).ExpiresAt, 6*time.Minute)
				assert.Greater(t, *r.Status().Progress.LagSeconds, 3600.0)
				assert.Greater(t, time.Since(r.ShardStats()[0].MovedAt), time.Hour, "so the fleet's alert fires too")

				drops.Store(false)
				pass(6 * time.Minute)
				assert.Equal(t, health.Running, r.state())
				assert.Zero(t, r.alarms.Load())
			}, defaultBatchTime)
		}
	}
}

func TestRareCheckpointsAreNoProblem(t *testing.T) {
	for habit, save := range map[string]func(kclmodel.Batch){
		"every 2 minutes":    savingEvery(2 * time.Minute),
		"every 20 minutes":   savingEvery(20 * time.Minute),
		"every 25th record":  savingEachNth(25),
		"only the first one": savingEvery(24 * time.Hour),
	} {
		subtest(t, habit, func(t *testing.T, r *rig) {
			r.onBackend(1)
			r.superviseProcessor(kclmodel.Config{}, save)
			states := r.states()
			put := func() { r.backend.Put(awstest.Stream, "x") }
			every(20*time.Second, time.Hour, put)
			pass(50 * time.Minute) // the last records have no checkpoint, and none come
			every(7*time.Minute, 2*time.Hour, put)
			every(20*time.Second, time.Hour, put)
			assert.NotContains(t, states(), health.Degraded)
		}, defaultBatchTime)
	}
}

// superviseQueue has a writer take the batches from a long queue, and save their checkpoints.
func (r *rig) superviseQueue(write func(context.Context)) {
	queue := make(chan kclmodel.Batch, 10_000)
	r.superviseProcessor(kclmodel.Config{}, func(b kclmodel.Batch) { queue <- b })
	r.background(func(ctx context.Context) error {
		for {
			select {
			case b := <-queue:
				write(ctx)
				b.Save()
			case <-ctx.Done():
				return nil
			}
		}
	})
}

func TestAWriterThatHangsBehindALongQueueIsReportedThoughNoMoreRecordsCome(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		written := 0
		r.superviseQueue(func(ctx context.Context) {
			written++
			rest(ctx, time.Minute)
			if written == 10 {
				<-ctx.Done()
			}
		})
		pass(2 * time.Minute)
		every(20*time.Second, 5*time.Minute, func() { r.backend.Put(awstest.Stream, "x") })
		assert.Equal(t, 8, r.minutesIn(health.Running, 8*time.Minute))

		pass(3 * time.Minute)
		assert.Equal(t, "10", r.symptom(health.Hung).SequenceNumber)
	}, defaultBatchTime)
}

func TestAWriterThatIsTooSlowIsBehindThoughItsReaderKeepsUp(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		r.feed(30*time.Second, 1)
		r.superviseQueue(func(ctx context.Context) { rest(ctx, time.Minute) })
		pass(3 * time.Hour)
		p := r.symptom(health.Behind)
		assert.InDelta(t, 30, figure(t, `about (\d+) minutes an hour`, p.Message), 5)
		assert.Contains(t, p.Message, "far ahead of its checkpoint")
		assert.InDelta(t, 90*60, *r.Status().Progress.LagSeconds, 5*60)
	}, defaultBatchTime)
}

func TestARecordThatOutlastsEachIteratorKeepsItsShardReported(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		r.feed(30*time.Second, 1)
		r.superviseProcessor(kclmodel.Config{}, func(b kclmodel.Batch) {
			if slices.ContainsFunc(b.Records, func(record types.Record) bool { return string(record.Data) == "bad" }) {
				rest(t.Context(), 6*time.Minute)
			} else {
				b.Save()
			}
		})
		pass(10 * time.Minute)
		r.backend.Put(awstest.Stream, "bad")
		pass(17 * time.Minute)
		assert.Zero(t, r.minutesIn(health.Running, time.Hour))
		p := r.symptom(health.Hung)
		assert.Contains(t, p.Message, "opened again and again")
		assert.Contains(t, p.Remedy, "Save checkpoints within a batch")
	}, defaultBatchTime)
}

func TestAnotherStreamsCheckpointsAreNoProgress(t *testing.T) {
	for name, tc := range map[string]struct {
		namespace  string
		checkpoint int // the first, beside the records 101 to 200 that the reader has in hand
	}{
		"whose name ends alike":               {"app-pre" + awstest.Stream, 110},
		"whose rows look the same, and lower": {"app-pre-" + awstest.Stream, 10},
		"or higher":                           {"app-pre-" + awstest.Stream, 210},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.onRealisticStream(1)
			r.createTable("shard_id")
			r.backend.Put(awstest.Stream, slices.Repeat([]string{"bad"}, 200)...)
			r.startReader(r.open(0, fact.After("100")), hangingOnBad)
			checkpoint := tc.checkpoint
			every(time.Minute, 7*time.Minute, func() {
				checkpoint++
				row := itemOf("shard_id", awstest.ShardID(0), "namespace", tc.namespace, "sequence_number", strconv.Itoa(checkpoint))
				_, err := r.clients.DynamoDB.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &r.clients.Table, Item: row})
				require.NoError(t, err)
			})
			r.symptom(health.Hung)
		}, generic, defaultBatchTime)
	}
}
