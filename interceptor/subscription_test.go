package interceptor_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/wire"
)

// These tests run in synctest bubbles, which fail if a goroutine is left behind.

func subscribe(t *testing.T) (r *recorder, stream *kinesis.SubscribeToShardEventStream, feed io.WriteCloser) {
	t.Helper()
	r = newRecorder(t)
	stream, err := r.clients(awstest.HTTP(func(req *http.Request) (resp *http.Response, _ error) {
		resp, feed = awstest.Subscription(req)
		return resp, nil
	})).Subscribe(t.Context())
	require.NoError(t, err)
	require.Equal(t, []detector.Outcome{detector.Subscribed}, r.outcomes(), "a 200 is not yet a success")
	return r, stream, feed
}

func TestTheOutcomeOfASubscription(t *testing.T) {
	const authorized, denied, errored, ended = detector.Authorized, detector.Denied, detector.Errored, detector.Unsubscribed
	for _, tc := range []struct {
		open          time.Duration
		exception     string
		before, after []detector.Outcome
	}{
		{open: time.Second, after: []detector.Outcome{authorized, ended}},
		{open: 30*time.Second - 1, exception: "KMSDisabledException", after: []detector.Outcome{denied, ended}},
		{open: time.Second, exception: "InternalFailureException", after: []detector.Outcome{errored, ended}},
		{open: 30 * time.Second, before: []detector.Outcome{authorized}, after: []detector.Outcome{ended}},
		{open: time.Minute, exception: "KMSDisabledException", before: []detector.Outcome{authorized}, after: []detector.Outcome{denied, ended}},
	} {
		t.Run(fmt.Sprint(tc.open, tc.exception), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, stream, feed := subscribe(t)
				awstest.Pass(tc.open)
				assert.Equal(t, tc.before, r.outcomes(), "%+v", tc)

				if tc.exception != "" {
					_, _ = feed.Write(wire.ExceptionFrame(tc.exception, "text"))
				}
				require.NoError(t, feed.Close())
				_, err := awstest.Drain(stream)
				assert.Equal(t, tc.exception != "", err != nil, "the consumer still gets the error")
				awstest.Pass(time.Hour)
				assert.Equal(t, tc.after, r.outcomes(), "%+v", tc)
			})
		})
	}
}

func TestWatchingLosesNoEventEvenIfClosedHalfway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, stream, feed := subscribe(t)
		const events = 500
		go func() {
			for i := range events {
				_, _ = feed.Write(wire.EventFrame(fmt.Sprintf(`{"MillisBehindLatest":%d}`, i)))
			}
			_ = feed.Close()
		}()

		var next int64
		for event := range stream.Events() {
			got, ok := event.(*types.SubscribeToShardEventStreamMemberSubscribeToShardEvent)
			require.True(t, ok)
			require.Equal(t, next, *got.Value.MillisBehindLatest)
			if next++; next == events/2 {
				r.Close()
			}
		}
		assert.EqualValues(t, events, next)
		awstest.Pass(time.Hour)
		assert.Empty(t, r.take())
	})
}

func TestASubscriptionThatTheConsumerClosesHasEndedCleanly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, stream, _ := subscribe(t)
		require.NoError(t, stream.Close())
		synctest.Wait()
		assert.Equal(t, []detector.Outcome{detector.Authorized, detector.Unsubscribed}, r.outcomes())
	})
}
