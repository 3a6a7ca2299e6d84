package detector_test

import (
	"fmt"
	"log"
	"runtime/pprof"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/detector"
)

// goroutineLabels returns the goroutine profile, in which each goroutine's labels stand.
func goroutineLabels() string {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder takes all
	return profile.String()
}

func TestOnVerdictIsCalledOnceOnALabelledGoroutineOfItsOwn(t *testing.T) {
	for _, stream := range []string{"orders", "arn:aws:kinesis:us-east-1:111122223333:stream/orders", ""} {
		synctest.Test(t, func(t *testing.T) {
			var r rig
			var verdicts []detector.Verdict
			release := make(chan struct{})
			r = newRig(t, func(c *detector.Config) {
				c.Stream = stream
				c.OnVerdict = func(v detector.Verdict) {
					<-release // as Shutdown waits for the goroutine of the call
					r.Close()
					verdicts = append(verdicts, v)
				}
			})
			r.repeat(time.Minute, time.Hour, func() { r.deny(getRecords) })
			synctest.Wait()
			assert.Contains(t, goroutineLabels(), `"stream":"orders"`)

			close(release)
			synctest.Wait()
			require.Len(t, verdicts, 1)
			assert.Equal(t, getRecords, verdicts[0].Streak.Call)
		})
	}
}

func TestAPanicInOnVerdictIsLogged(t *testing.T) {
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(c *detector.Config) {
			c.OnVerdict = func(detector.Verdict) { panic("no worker") }
		})
		r.repeat(time.Minute, threshold, func() { r.deny(getRecords) })
	})
	assert.Contains(t, logged.String(), "OnVerdict panicked")
}

func TestNewNamesTheFieldThatMakesNoSense(t *testing.T) {
	for field, cfg := range map[string]detector.Config{
		"Stream":           {Stream: "orders "},
		"LeaseTable":       {LeaseTable: "table/app"},
		"OtherTables":      {OtherTables: []string{""}},
		"Threshold":        {Threshold: 120},
		"Profile.DynamoDB": {Profile: detector.Profile{DynamoDB: map[string]detector.Role{"Scan": "vital"}}},
	} {
		_, err := detector.New(cfg)
		assert.ErrorContains(t, err, field)
	}
}

func TestAWorkerThatRenewsALeaseHoldsAShard(t *testing.T) {
	r := newRig(t)
	r.repeat(10*time.Second, time.Hour, func() {
		r.Observe(detector.Observation{Call: putItem, Shard: "a"})
		r.deny(listShards)
	})
	assert.Nil(t, r.verdict(), "it may be in a long batch")

	r.repeat(10*time.Second, threshold, func() { r.deny(listShards) })
	assert.NotNil(t, r.verdict())
}

func TestALoopGetsTimeForItsBatchWhicheverShardWasReadLast(t *testing.T) {
	r := newRig(t, func(c *detector.Config) { c.Profile = detector.Generic() })
	r.Observe(detector.Observation{Call: getRecords, Shard: "busy"})
	r.Observe(detector.Observation{Call: getRecords, Shard: "idle", Outcome: detector.Empty})
	r.repeat(time.Minute, 6*time.Minute, func() { r.deny(listShards) })
	assert.Nil(t, r.verdict())

	r.repeat(time.Minute, time.Minute, func() { r.deny(listShards) })
	assert.NotNil(t, r.verdict())
}

func TestOneDeniedSubscriptionStopsNoWorkerThatHasOthers(t *testing.T) {
	r := newRig(t)
	denial := detector.Observation{Call: subscribe, Shard: "bad", Outcome: detector.Denied, Class: noPermission, Err: errAWS}
	r.Observe(detector.Observation{Call: subscribe, Shard: "good", Outcome: detector.Subscribed})
	r.repeat(time.Minute, time.Hour, func() { r.Observe(denial) })
	assert.Nil(t, r.verdict())

	r.Observe(detector.Observation{Call: subscribe, Shard: "good", Outcome: detector.Unsubscribed})
	r.Observe(denial)
	assert.NotNil(t, r.verdict())
}

func TestTheVerdictIsFinal(t *testing.T) {
	r := newRig(t)
	r.repeat(time.Minute, threshold, func() { r.deny(getRecords) })
	want := r.Snapshot()
	require.NotNil(t, want.Verdict)

	r.succeed(getRecords)
	r.repeat(time.Minute, time.Hour, func() { r.deny(putItem) })
	assert.Equal(t, want, r.Snapshot())
}

func TestAClosedDetectorDecidesNothing(t *testing.T) {
	r := newRig(t)
	r.deny(putItem)
	r.Close()
	r.Close()
	r.Advance(time.Hour)
	r.repeat(time.Minute, time.Hour, func() { r.deny(putItem) })
	assert.Nil(t, r.verdict())
}

func TestAFloodOfDeniedTablesNeitherGrowsNorPushesOut(t *testing.T) {
	for _, leaseTable := range []string{"orders-app", ""} {
		t.Run("lease table "+leaseTable, func(t *testing.T) {
			r := newRig(t, func(c *detector.Config) { c.LeaseTable = leaseTable })
			r.deny(putItem)
			for i := range 100_000 {
				r.deny(onTable("PutItem", fmt.Sprint("tenant-", i)))
			}
			r.deny(getRecords)

			streaks := r.streaks()
			assert.LessOrEqual(t, len(streaks), 64+2)
			assert.Equal(t, putItem, streaks[0].Call)
			assert.Equal(t, getRecords, streaks[len(streaks)-1].Call)
		})
	}
}

func TestTheProfileIsCopied(t *testing.T) {
	profile := detector.Profile{DynamoDB: map[string]detector.Role{"Scan": detector.Essential}}
	r := newRig(t, func(c *detector.Config) { c.Profile = profile })
	clear(profile.DynamoDB)

	r.repeat(time.Minute, threshold, func() { r.deny(getRecords); r.deny(scan) })
	require.NotNil(t, r.verdict())
	assert.Equal(t, scan, r.verdict().Streak.Call)
}

func TestAHealthyCallAllocatesNothing(t *testing.T) {
	r := newRig(t)
	for _, before := range []func(){func() {}, func() { r.deny(scan) }, func() { r.deny(putItem); r.succeed(putItem) }} {
		before()
		assert.Zero(t, testing.AllocsPerRun(100, func() { r.succeed(getRecords); r.succeed(putItem) }))
	}
}
