package e2e

// What a symptom says of its cause.

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime/pprof"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/sdkconfig"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
)

func waitForDatabase(ctx context.Context) { <-ctx.Done() }

// waitForQueue starts a goroutine, which must not be taken for the reader.
func waitForQueue(ctx context.Context) {
	go waitForDatabase(ctx)
	<-ctx.Done()
}

func (r *rig) firstRecord(shard int) types.Record {
	records, err := r.outsider(shard).next(r.t.Context())
	require.NoError(r.t, err)
	return records[0]
}

func TestEachHungShardShowsWhereItsOwnReaderWaits(t *testing.T) {
	for kind, cfg := range bothKinds {
		subtest(t, kind, func(t *testing.T, r *rig) {
			r.onBackend(2)
			waits := map[string]func(context.Context){awstest.ShardID(0): waitForDatabase, awstest.ShardID(1): waitForQueue}
			cfg.Process = func(b kclmodel.Batch) {
				if len(b.Records) > 0 {
					waits[b.Shard](t.Context())
				}
			}
			r.superviseModel(cfg)
			pass(4 * time.Minute)
			for shard := range waits {
				r.backend.PutTo(awstest.Stream, shard, "a secret")
			}

			pass(6 * time.Minute)
			assert.Equal(t, health.Running, r.state())
			assert.Contains(t, r.Shards()[1].Stack, "waitForQueue", "the fleet's alert fires by now")

			pass(time.Hour)
			problems := r.Status().Problems
			require.Len(t, problems, 2)
			for _, p := range problems {
				shard, function := 0, "waitForDatabase"
				if p.Shard == awstest.ShardID(1) {
					shard, function = 1, "waitForQueue"
				}
				record := r.firstRecord(shard)
				assert.Regexp(t, `waits in e2e\.`+function+` \(says_why_a_shard_stands_still_test.go:\d+\)`, p.Message)
				assert.Regexp(t, `^\S+\.`+function+` `, p.Stack)
				assert.NotContains(t, p.Stack, "0x")
				assert.Equal(t, *record.SequenceNumber, p.SequenceNumber)
				assert.Contains(t, p.Message, record.ApproximateArrivalTimestamp.UTC().Format(time.RFC3339))
			}
			assert.Equal(t, 2, r.log.Count(`"stack"`))
			assert.Contains(t, r.get().Body.String(), `"sequence_number"`)
			assert.NotContains(t, r.get().Body.String()+r.log.String(), "a secret")
		})
	}
}

func TestACheckpointInsideTheBatchNarrowsAHangDown(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		r.backend.Put(awstest.Stream, "good", "bad")
		good := *r.firstRecord(0).SequenceNumber
		r.superviseModel(kclmodel.Config{FromStart: true, Process: func(b kclmodel.Batch) {
			_ = b.Checkpoint(good)
			waitForDatabase(t.Context())
		}})
		pass(20 * time.Minute)
		assert.Contains(t, r.symptom(health.Hung).Message, "Those up to "+good+" are processed.")
	})
}

func TestAReaderIsFoundUnderATracersLabels(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		r.superviseModel(kclmodel.Config{Process: func(kclmodel.Batch) { pprof.Do(t.Context(), pprof.Labels("span", "1"), waitForDatabase) }})
		pass(20 * time.Minute)
		p := r.symptom(health.Hung)
		assert.Contains(t, p.Stack, "waitForDatabase")
	})
}

func TestARecordThatNoReaderGetsPastIsNamed(t *testing.T) {
	for limit, remedy := range map[int32]string{1: "set the shard's checkpoint to ", 10: "how to find and skip it"} {
		subtest(t, fmt.Sprint("with batches of ", limit), func(t *testing.T, r *rig) {
			r.onRealisticStream(1)
			r.backend.Put(awstest.Stream, "good", "bad", "good")
			records, err := r.outsider(0).next(t.Context())
			require.NoError(t, err)
			r.superviseLoop(func(ctx context.Context, cfg aws.Config) error {
				c, err := openCursor(ctx, kinesis.NewFromConfig(cfg), 0, fromStart)
				if err != nil {
					return err
				}
				c.limit = limit
				return errors.Join(c.drain(ctx, endingOnBad), errors.New("the record is refused"))
			})
			pass(time.Hour)

			p := r.symptom(health.Hung)
			assert.Contains(t, p.Remedy, remedy)
			if limit == 1 {
				assert.Equal(t, *records[1].SequenceNumber, p.SequenceNumber)
				assert.Contains(t, p.Remedy, remedy+p.SequenceNumber)
			} else {
				assert.Equal(t, *records[0].SequenceNumber, p.SequenceNumber)
				assert.Contains(t, p.Message, "up to "+*records[2].SequenceNumber)
			}
		}, generic)
	}
}

// afterEachRead returns a client whose answers to GetRecords pass through edit before the guard sees them.
func (r *rig) afterEachRead(edit func(context.Context, *kinesis.GetRecordsOutput)) *kinesis.Client {
	step := middleware.SerializeMiddlewareFunc("edit", func(
		ctx context.Context, in middleware.SerializeInput, next middleware.SerializeHandler,
	) (middleware.SerializeOutput, middleware.Metadata, error) {
		out, metadata, err := next.HandleSerialize(ctx, in)
		if read, isRead := out.Result.(*kinesis.GetRecordsOutput); isRead {
			edit(ctx, read)
		}
		return out, metadata, err
	})
	return kinesis.NewFromConfig(sdkconfig.With(r.Wrap(r.aws), func(s *middleware.Stack) error { return s.Serialize.Add(step, middleware.Before) }))
}

func figure(t *testing.T, pattern, text string) int {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	require.NotNil(t, match, text)
	n, err := strconv.Atoi(match[1])
	require.NoError(t, err)
	return n
}

func TestBehindSaysWhereTheTimeGoes(t *testing.T) {
	for _, tc := range []struct {
		use, remedy        string
		perMinute          int // records that come
		limit              int32
		perRead, perRecord time.Duration
		share, lossPerHour int
	}{
		{use: "the record processor", remedy: "processor faster", perMinute: 4, limit: 1, perRead: 6 * time.Second, perRecord: 54 * time.Second, share: 90, lossPerHour: 45},
		{use: "slow or throttled reads", remedy: "fan-out", perMinute: 6, limit: 1, perRead: 15 * time.Second, perRecord: 5 * time.Second, share: 75, lossPerHour: 30},
		{use: "batches that are too small", remedy: "Raise that limit", perMinute: 1800, limit: 1, perRead: 20 * time.Millisecond, perRecord: 313 * time.Millisecond, share: 100, lossPerHour: 54},
	} {
		subtest(t, tc.use, func(t *testing.T, r *rig) {
			r.onBackend(1)
			r.feed(time.Minute, tc.perMinute)
			r.clients.Kinesis = r.afterEachRead(func(ctx context.Context, _ *kinesis.GetRecordsOutput) { rest(ctx, tc.perRead) })
			c := r.open(0, fromStart)
			c.limit = tc.limit
			r.startReader(c, taking(tc.perRecord))
			pass(50 * time.Minute)

			p := r.symptom(health.Behind)
			assert.InDelta(t, tc.share, figure(t, `(\d+)% of the time goes into `+tc.use, p.Message), 3)
			assert.InDelta(t, tc.lossPerHour, figure(t, `about (\d+) minutes an hour`, p.Message), 6)
			assert.Contains(t, p.Remedy, tc.remedy)
		}, generic)
	}
}

func TestThePausesAfterThrottledReadsAreNotTheProcessors(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		r.feed(time.Minute, 10)
		c := r.open(0, fromStart)
		c.limit = 2
		r.listShards()
		every(20*time.Second, time.Hour, func() {
			r.next(c)
			defer r.iam.Deny(guardtest.Rule{Operations: []string{"GetRecords"}, Code: guardtest.Throttled})()
			_, err := c.next(t.Context())
			require.Error(t, err)
		})
		assert.Regexp(t, "100% of the time goes into slow or throttled reads.*"+guardtest.Throttled, r.symptom(health.Behind).Message)
	}, generic)
}

func TestAWalkFromAnOldCheckpointIsNotTheProcessors(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		r.clients.Kinesis = r.afterEachRead(func(_ context.Context, read *kinesis.GetRecordsOutput) {
			read.MillisBehindLatest = aws.Int64((24 * time.Hour).Milliseconds())
		})
		r.startReader(r.open(0, fromStart), taking(0))
		pass(30 * time.Minute)
		p := r.symptom(health.Behind)
		assert.Contains(t, p.Message, "stays about the same. 100% of the time goes into empty reads")
		assert.Contains(t, p.Remedy, "old checkpoint")
	}, generic)
}

func TestTheApplicationsLabelsAreLeftAlone(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		r.backend.Put(awstest.Stream, "bad")
		c := r.open(0, fromStart)
		r.background(func(ctx context.Context) error {
			pprof.SetGoroutineLabels(pprof.WithLabels(ctx, pprof.Labels("tenant", "blue")))
			return c.drain(ctx, hangingOnBad)
		})
		pass(time.Hour)
		assert.Contains(t, r.symptom(health.Hung).Stack, "hangingOnBad")

		var profile strings.Builder
		require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
		assert.Regexp(t, `labels: \{"tenant":"blue"\}\n.*hangingOnBad`, profile.String())
	}, generic)
}

// Each record takes 3 s and one comes every 2 s. So the lag grows by 20 minutes an hour, and each batch is longer than the last.
func TestAReaderThatKeepsItsPaceIsBehindAndNeverHung(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		r.feed(2*time.Second, 1)
		r.background(func(ctx context.Context) error {
			for from := fromStart; ctx.Err() == nil; {
				c, err := openCursor(ctx, r.clients.Kinesis, 0, from)
				if err != nil {
					return err
				}
				_ = c.drain(ctx, taking(3*time.Second)) // until a batch outlasts its iterator
				from = fact.After(c.last)
			}
			return nil
		})
		pass(90 * time.Minute)
		every(time.Minute, time.Hour, func() {
			assert.InDelta(t, 20, figure(t, `grows by about (\d+) minutes an hour`, r.symptom(health.Behind).Message), 2)
		})
		assert.Contains(t, r.log.String(), "At the pace of its last batch")
		assert.Zero(t, r.log.Count("shard hung"))
	}, generic, defaultBatchTime)
}

func TestASlowReaderThatLosesItsPaceIsHung(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.onRealisticStream(1)
		r.backend.Put(awstest.Stream, "x")
		r.startReader(r.open(0, fromStart), func(ctx context.Context, record types.Record) bool {
			return rest(ctx, time.Minute) && hangingOnBad(ctx, record)
		})
		pass(time.Second)
		r.backend.Put(awstest.Stream, "x", "x", "x", "bad")
		pass(7 * time.Minute)
		r.symptom(health.Behind)
		pass(3 * time.Minute)
		r.symptom(health.Hung)
	}, generic, defaultBatchTime)
}
