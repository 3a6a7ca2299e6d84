package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"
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
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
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
	return r.superviseByHand()
}

func (r *rig) superviseByHand() *restartable {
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
	pass(100 * time.Millisecond)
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
		assert.Equal(t, once("skipped_records"), r.warnings(), "nothing shows that the peer has read")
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
		assert.InDelta(t, 4*time.Minute, w.ageAtLatest(), float64(time.Minute), "the last batch comes again")
	})
}

func TestAWorkerThatTakesAShardAgainGoesOnAfterItsLastRecord(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		w := r.restartable()
		w.List()
		w.Take(0)
		c := r.open(0, atLatest)
		pass(time.Minute)
		require.NotEmpty(t, r.next(c))

		w.Release(0)
		pass(time.Hour)
		w.Take(0)
		assert.Len(t, r.next(r.open(0, atLatest)), 60)
		assert.Equal(t, noWarning, r.warnings())
	})
}

func TestAnEventThatNoReaderHasTakenComesAgain(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		w := r.superviseByHand()
		subscribe := func() *kinesis.SubscribeToShardEventStream {
			w.Take(0)
			out, err := kinesis.New(w.Kinesis.Options()).SubscribeToShard(t.Context(), &kinesis.SubscribeToShardInput{
				ConsumerARN:      aws.String(awstest.ConsumerARN),
				ShardId:          aws.String(awstest.ShardID(0)),
				StartingPosition: &types.StartingPosition{Type: fact.Latest},
			})
			require.NoError(t, err)
			return out.GetStream()
		}
		r.backend.Put(awstest.Stream, "untaken")
		pass(2 * time.Second)
		first := subscribe()
		pass(10 * time.Second)
		require.NoError(t, first.Close())
		w.Release(0)

		second := subscribe()
		event := (<-second.Events()).(*types.SubscribeToShardEventStreamMemberSubscribeToShardEvent)
		assert.Len(t, event.Value.Records, 1)
		require.NoError(t, second.Close())
	})
}

func TestAConsumerThatSavesCheckpointsGetsAgainWhatHasNone(t *testing.T) {
	for read, want := range map[time.Duration]time.Duration{5 * time.Minute: 4 * time.Minute, 3 * time.Hour: maxBatchTime} {
		subtest(t, fmt.Sprint("after ", read), func(t *testing.T, r *rig) {
			w := r.restartable()
			w.Take(1)
			w.Checkpoint(1)
			w.Take(0)
			c := r.open(0, atLatest)
			every(time.Minute, read, func() { w.Take(0); r.next(c) })
			stop := time.Now()
			w.restart()
			assert.InDelta(t, want+time.Since(stop), w.ageAtLatest(), float64(time.Minute))
		})
	}
}

func TestANewProcessGoesOnFromALeaseWithNoCheckpoint(t *testing.T) {
	for name, tc := range map[string]struct {
		gone  time.Duration // the process before it
		fresh bool
		want  time.Duration
	}{
		"the consumer's very first start": {fresh: true},
		"a deploy":                        {gone: 3 * time.Minute, want: 4 * time.Minute},
		"after a day":                     {gone: 24 * time.Hour, want: maxBatchTime},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.onBackend(1)
			r.feed(time.Minute, 1)
			pass(time.Hour - time.Second)
			if !tc.fresh {
				earlier := awstest.NewKCL(t, r.aws, "earlier")
				earlier.Lease = time.Minute
				earlier.Take(0)
				earlier.Release(0)
			}
			pass(tc.gone)
			assert.InDelta(t, tc.want, r.superviseByHand().ageAtLatest(), float64(time.Second+100*time.Millisecond))
		})
	}
}

func TestAWorkerThatCannotListLeavesNoGap(t *testing.T) {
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

// refusing applies a rule to the openings at some types of position.
func refusing(next aws.HTTPClient, rule guardtest.Rule, positions ...string) aws.HTTPClient {
	refusal := guardtest.NewClient(next)
	refusal.Deny(rule)
	return awstest.HTTP(func(req *http.Request) (*http.Response, error) {
		body, err := io.ReadAll(req.Body)
		if err != nil {
			return nil, err
		}
		req.Body = io.NopCloser(bytes.NewReader(body))
		if slices.ContainsFunc(positions, func(position string) bool { return bytes.Contains(body, []byte(position)) }) {
			return refusal.Do(req)
		}
		return next.Do(req)
	})
}

func TestAWorkerNeverLearnsThatACarriedPositionWasRefused(t *testing.T) {
	for name, tc := range map[string]struct {
		refused []string
		carried string
	}{
		"none":              {nil, "AFTER_SEQUENCE_NUMBER"},
		"a sequence number": {[]string{"SEQUENCE_NUMBER"}, "AT_TIMESTAMP"},
		"a time too":        {[]string{"SEQUENCE_NUMBER", "AT_TIMESTAMP"}, ""},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.onBackend(1)
			r.feed(time.Minute, 1)
			r.aws = awstest.Config(refusing(r.iam, guardtest.Rule{Code: "InvalidArgumentException"}, tc.refused...))
			w := r.superviseByHand()
			w.ageAtLatest()
			allow := r.iam.Deny(guardtest.Rule{Operations: []string{"PutItem"}, Status: 500})
			w.Checkpoint(0)
			allow()
			w.restart()

			assert.Equal(t, tc.carried != "", w.ageAtLatest() > 0)
			assert.Equal(t, tc.carried != "", r.log.Count(`"position":"`+tc.carried) > 0)
		})
	}
}

func TestATimeThatIsNeverAnsweredHoldsNoWorkerUp(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		r.aws = awstest.Config(refusing(r.iam, guardtest.Rule{Hang: true}, "AT_TIMESTAMP"))
		a := r.superviseModel(kclmodel.Config{})
		pass(2 * time.Minute)
		a.produce(2 * time.Minute)
		assert.Empty(t, a.undelivered())
		assert.Equal(t, health.Running, r.state())
	})
}

func TestANetworkThatHangsLeavesNoGap(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		time.AfterFunc(10*time.Minute, r.iam.Deny(guardtest.Rule{Operations: []string{"GetShardIterator"}, Hang: true}))
		a := r.superviseModel(kclmodel.Config{})
		pass(time.Second)
		a.produce(12 * time.Minute)
		assert.Empty(t, a.undelivered())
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
		assert.InDelta(t, maxBatchTime+3*time.Minute, time.Since(*records[0].ApproximateArrivalTimestamp), float64(time.Minute))
	}, customCheckpointer)
}

func TestChildrenBeginWhereTheirParentEnded(t *testing.T) {
	for kind, cfg := range bothKinds {
		subtest(t, kind, func(t *testing.T, r *rig) {
			r.onBackend(1)
			cfg.Process = func(b kclmodel.Batch) {
				if b.Shard == awstest.ShardID(0) {
					<-time.After(time.Duration(len(b.Records)) * 2 * time.Minute)
				}
			}
			a := r.superviseModel(cfg)
			pass(2 * time.Minute)
			a.produce(10 * time.Minute)
			r.backend.Reshard(awstest.Stream, 2)
			a.produce(45 * time.Minute) // the parent takes half an hour more

			assert.Empty(t, a.undelivered())
			assert.Zero(t, r.warnings()["skipped_records"])
		})
	}
}

func TestANewProcessReadsAllThatFollowsAParentsCheckpoint(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		r.backend.Put(awstest.Stream, "saved")
		earlier := awstest.NewKCL(t, r.aws, "earlier")
		earlier.Lease = time.Minute
		earlier.Open(0)
		r.backend.Reshard(awstest.Stream, 2)
		r.backend.Put(awstest.Stream, "of a child")
		pass(3 * time.Hour)

		a := r.superviseModel(kclmodel.Config{})
		pass(10 * time.Minute)
		a.mu.Lock()
		defer a.mu.Unlock()
		assert.Equal(t, map[string]bool{"of a child": true}, a.got)
	})
}

func TestTheVeryFirstStartSkipsWhatClosedShardsAndTheirChildrenHold(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		r.backend.Put(awstest.Stream, "too old")
		r.backend.Reshard(awstest.Stream, 2)
		r.backend.Put(awstest.Stream, "too old", "too old")
		a := r.superviseModel(kclmodel.Config{})
		pass(time.Second)
		a.produce(10 * time.Minute)

		assert.Empty(t, a.undelivered())
		assert.NotContains(t, a.got, "too old")
		assert.Equal(t, noWarning, r.warnings())
	})
}

// tail is a loop with no store, which opens the first shard at LATEST. It counts what it has written.
type tail struct {
	mu      sync.Mutex
	written map[string]int
}

func (r *rig) superviseTail(handle func(context.Context, types.Record) error) *tail {
	r.onRealisticStream(1)
	loop := &tail{written: map[string]int{}}
	r.superviseLoop(func(ctx context.Context, cfg aws.Config) error {
		c, err := openCursor(ctx, kinesis.NewFromConfig(cfg), 0, atLatest)
		if err != nil {
			return err
		}
		var failed error
		err = c.drain(ctx, func(ctx context.Context, record types.Record) bool {
			failed = handle(ctx, record)
			loop.mu.Lock()
			defer loop.mu.Unlock()
			if failed == nil {
				loop.written[string(record.Data)]++
			}
			return failed == nil
		})
		return errors.Join(err, failed)
	})
	pass(time.Minute)
	return loop
}

func (l *tail) counts() map[string]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.written)
}

func TestALoopLosesNothingInItsBackoff(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		loop := r.superviseTail(func(context.Context, types.Record) error { return nil })
		r.backend.Put(awstest.Stream, "before")
		pass(time.Minute)
		allow := r.deny("GetRecords")
		pass(time.Minute)
		r.backend.Put(awstest.Stream, "during")
		pass(3 * time.Hour)
		allow()
		r.backend.Put(awstest.Stream, "after")
		pass(10 * time.Minute)
		assert.Equal(t, map[string]int{"before": 1, "during": 1, "after": 1}, loop.counts())
	}, generic)
}

func TestALoopGetsABatchThatItHasFailedOnOnceMore(t *testing.T) {
	for failures, want := range map[int]map[string]int{
		1:    {"first": 2, "bad": 1, "last": 1, "later": 1},
		1000: {"first": 2, "later": 1},
	} {
		subtest(t, fmt.Sprint(failures, " failures"), func(t *testing.T, r *rig) {
			loop := r.superviseTail(func(_ context.Context, record types.Record) error {
				if string(record.Data) == "bad" && failures > 0 {
					failures--
					return errBroken
				}
				return nil
			})
			r.backend.Put(awstest.Stream, "first", "bad", "last")
			pass(5 * time.Minute)
			r.backend.Put(awstest.Stream, "later")
			pass(time.Minute)
			assert.Equal(t, want, loop.counts())
		}, generic)
	}
}

func TestAShardThatWasForgottenIsNotReadFromTheBeginning(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		w := r.restartable()
		w.Take(0) // with no listing, nothing keeps the shard in mind
		c := r.open(0, atLatest)
		every(time.Minute, 3*time.Hour, func() { r.next(c) })
		w.Release(0)
		pass(time.Hour)
		assert.InDelta(t, time.Hour+maxBatchTime, w.ageAtLatest(), float64(maxBatchTime+time.Minute))
	})
}

func TestALoopThatOpensItsShardAgainMayMeanToSkip(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		w := r.restartable()
		w.restart()
		r.next(r.open(0, atLatest))
		pass(10 * time.Minute)
		assert.Empty(t, r.next(r.open(0, atLatest)))
		assert.Equal(t, once("skipped_records"), r.warnings())
	}, generic)
}

func TestAGuardThatOnlyWatchesChangesNoCall(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k := r.onBackend(1)
		r.feed(time.Minute, 1)
		pass(10*time.Minute + time.Second)
		k.Take(0)
		assert.Empty(t, r.next(r.open(0, atLatest)))
	})
}

// The iterator of so long a batch is forgotten, so the read that fails on it does not show its shard.
func TestALongBatchIsNoSignOfAPeerUnderACustomCheckpointer(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		r.run(&worker{})
		r.keepUp(time.Minute, r.listShards)
		c := r.open(0, atLatest)
		r.backend.Put(awstest.Stream, "slow")
		require.Len(t, r.next(c), 1)
		r.backend.Put(awstest.Stream, "next")
		<-time.After(20 * time.Minute)
		_, err := c.next(t.Context())
		require.Error(t, err)

		records := r.next(r.open(0, atLatest))
		require.Len(t, records, 1)
		assert.Equal(t, "next", string(records[0].Data))
	}, onlyTheStream)
}
