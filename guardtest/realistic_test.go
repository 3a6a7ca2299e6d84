package guardtest_test

import (
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/internal/test/awstest"
)

// subscribe opens the first shard at its tip.
func (r backendRig) subscribe() *kinesis.SubscribeToShardEventStream {
	out, err := kinesis.NewFromConfig(r.Config()).SubscribeToShard(r.t.Context(), &kinesis.SubscribeToShardInput{
		ConsumerARN: aws.String(awstest.ConsumerARN), ShardId: shardID(0), StartingPosition: &types.StartingPosition{Type: "LATEST"},
	})
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = out.GetStream().Close() })
	return out.GetStream()
}

func eventOf(e types.SubscribeToShardEventStream) types.SubscribeToShardEvent {
	return e.(*types.SubscribeToShardEventStreamMemberSubscribeToShardEvent).Value
}

func TestEventsComeAtOnceWithRecordsAndAfterFiveQuietSeconds(t *testing.T) {
	onRealisticBackend(t, func(t *testing.T, r backendRig) {
		stream, start := r.subscribe(), time.Now()
		time.AfterFunc(7*time.Second, func() { r.Put("orders", "a") })
		time.AfterFunc(14*time.Second, func() { r.Reshard("orders", 1) })
		var seconds []float64
		var records []int
		for e := range stream.Events() {
			seconds = append(seconds, time.Since(start).Seconds())
			records = append(records, len(eventOf(e).Records))
		}
		assert.InDeltaSlice(t, []float64{0, 5, 7, 12, 14}, seconds, 0.01)
		assert.Equal(t, []int{0, 0, 1, 0, 0}, records)
	})
}

func TestEventsWaitForASlowConsumerAndDoNotShowIt(t *testing.T) {
	onRealisticBackend(t, func(t *testing.T, r backendRig) {
		stream := r.subscribe()
		for range 400 {
			awstest.Pass(time.Second)
			r.PutTo("orders", *shardID(0), "a")
		}
		events := 0
		for e := range stream.Events() {
			assert.Zero(t, *eventOf(e).MillisBehindLatest)
			assert.LessOrEqual(t, len(eventOf(e).Records), 1)
			events++
		}
		assert.InDelta(t, 301, events, 1, "one for each second of the subscription")
	})
}

func TestNoMoreEventsWaitThanFitTheWindow(t *testing.T) {
	onRealisticBackend(t, func(t *testing.T, r backendRig) {
		stream := r.subscribe()
		for range 12 {
			awstest.Pass(time.Second)
			r.PutTo("orders", *shardID(0), strings.Repeat("a", 600<<10))
		}
		largest := 0
		for e := range stream.Events() {
			largest = max(largest, len(eventOf(e).Records))
		}
		assert.Greater(t, largest, 1, "what did not fit comes together")
	})
}

func TestEventsThatWereSentComeBeforeATakeOver(t *testing.T) {
	onRealisticBackend(t, func(t *testing.T, r backendRig) {
		first := r.subscribe()
		awstest.Pass(32 * time.Second)
		r.subscribe()
		awstest.Pass(time.Minute)
		events, err := awstest.Drain(first)
		require.ErrorAs(t, err, new(*types.ResourceInUseException))
		assert.Equal(t, 7, events)
	})
}

// emptyReads returns the lags of the empty reads before the first record.
func (r backendRig) emptyReads(iterator *string) (lags []time.Duration) {
	for {
		out, err := r.Kinesis.GetRecords(r.t.Context(), &kinesis.GetRecordsInput{ShardIterator: iterator})
		require.NoError(r.t, err)
		if len(out.Records) > 0 {
			return lags
		}
		lags = append(lags, (time.Duration(*out.MillisBehindLatest) * time.Millisecond).Round(time.Minute))
		iterator = out.NextShardIterator
	}
}

func TestAnEmptyReadCanHaveRecordsAfterIt(t *testing.T) {
	onRealisticBackend(t, func(t *testing.T, r backendRig) {
		awstest.Pass(17 * time.Minute)
		r.Put("orders", "a")
		assert.Equal(t, []time.Duration{12 * time.Minute, 7 * time.Minute, 2 * time.Minute}, r.emptyReads(r.iterator("orders", 0)))
	})
}

func TestFromAnExpiredCheckpointTheLagIsTheRetention(t *testing.T) {
	onRealisticBackend(t, func(t *testing.T, r backendRig) {
		r.PutTo("orders", *shardID(0), "expired")
		awstest.Pass(25 * time.Hour)
		r.PutTo("orders", *shardID(0), "kept")
		opened, err := r.Kinesis.GetShardIterator(t.Context(), &kinesis.GetShardIteratorInput{
			StreamName: orders, ShardId: shardID(0), ShardIteratorType: "AFTER_SEQUENCE_NUMBER", StartingSequenceNumber: aws.String("1"),
		})
		require.NoError(t, err)
		lags := r.emptyReads(opened.ShardIterator)
		assert.Equal(t, []time.Duration{24 * time.Hour, 24 * time.Hour, 24*time.Hour - 5*time.Minute}, lags[10:13])
	})
}
