package detector_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/detector"
)

func TestAStreakMaturesAtTheThresholdAndNotBefore(t *testing.T) {
	r := newRig(t)
	r.deny(getRecords)
	r.Advance(threshold - time.Nanosecond)
	r.deny(getRecords)
	assert.Nil(t, r.verdict())

	r.Advance(time.Nanosecond)
	assert.Nil(t, r.verdict(), "time alone matures nothing")
	r.deny(getRecords)
	assert.Equal(t, &detector.Verdict{Streak: detector.Streak{
		Call: getRecords, Role: detector.Essential, Since: epoch, Last: epoch.Add(threshold), Class: noPermission, Err: errAWS, Own: true,
	}}, r.verdict())
}

func TestBothSidesOfTheResetGap(t *testing.T) {
	for gap, stops := range map[time.Duration]bool{3 * time.Minute: true, resetGap: true, resetGap + time.Nanosecond: false} {
		t.Run(gap.String(), func(t *testing.T) {
			r := newRig(t)
			r.deny(getRecords)
			r.Advance(gap / 2)
			r.succeed(getItem)
			r.Advance(gap - gap/2)
			r.deny(getRecords)
			assert.Equal(t, stops, r.verdict() != nil, "gap %v", gap)
		})
	}
}

func TestOnlyTheSameCallEndsAStreak(t *testing.T) {
	query := onTable("Query", "orders-app")
	queryIndex := query
	queryIndex.Index = "by-owner"

	r := newRig(t)
	r.deny(queryIndex)
	r.succeed(query)
	r.succeed(putItem)
	r.fail(queryIndex)
	require.Len(t, r.streaks(), 1)
	assert.Equal(t, detector.Essential, r.streaks()[0].Role, "an index is part of the lease table")

	r.succeed(queryIndex)
	assert.Empty(t, r.streaks())
}

func TestOtherErrorsDoNotExtendAStreak(t *testing.T) {
	r := newRig(t)
	r.deny(getRecords)
	r.repeat(time.Minute, 5*time.Minute, func() { r.fail(getRecords) })
	r.deny(getRecords)
	assert.Nil(t, r.verdict())
}

func TestAnEssentialDenialStopsAConsumerThatReads(t *testing.T) {
	r := newRig(t)
	r.repeat(10*time.Second, threshold, func() { r.succeed(getRecords); r.deny(putItem) })
	assert.NotNil(t, r.verdict())
}

func TestADiscoveryDenialStopsOnlyAConsumerThatReadsNothing(t *testing.T) {
	r := newRig(t)
	r.repeat(time.Minute, time.Hour, func() { r.deny(listShards); r.see(getRecords, detector.Empty) })
	r.Advance(threshold - time.Nanosecond)
	r.deny(listShards)
	assert.Nil(t, r.verdict())

	r.Advance(time.Nanosecond)
	r.deny(listShards)
	assert.NotNil(t, r.verdict())
}

func TestAbsorbedDenialsNeverStopAndExpireByThemselves(t *testing.T) {
	otherStream := listShards
	otherStream.Name = "invoices"
	for _, call := range []detector.Call{scan, onTable("PutItem", "invoices"), otherStream} {
		t.Run(call.Target(), func(t *testing.T) {
			r := newRig(t)
			r.repeat(time.Minute, time.Hour, func() { r.deny(call) })
			r.Advance(resetGap)
			assert.Len(t, r.streaks(), 1)
			r.Advance(time.Nanosecond)
			assert.Zero(t, r.Snapshot())
		})
	}
}

func TestEveryTableCountsWithoutALeaseTable(t *testing.T) {
	r := newRig(t, func(c *detector.Config) { c.LeaseTable = "" })
	r.repeat(time.Minute, threshold, func() { r.deny(onTable("PutItem", "invoices")) })
	assert.NotNil(t, r.verdict())
}

func TestSilenceThatBeginsDuringAnEssentialStreakIsAStall(t *testing.T) {
	r := newRig(t)
	r.deny(getRecords)
	r.Advance(time.Second)
	r.deny(putItem)
	r.Advance(time.Second)
	r.succeed(getItem) // the last sign of life comes after the last denial
	r.repeat(time.Minute, resetGap, func() { r.succeed(listShards); r.succeed(scan) })
	assert.Nil(t, r.verdict())
	assert.Len(t, r.streaks(), 2, "no recovery is announced just before the stall")

	r.Advance(time.Nanosecond)
	require.NotNil(t, r.verdict())
	assert.True(t, r.verdict().Stalled)
	assert.Equal(t, putItem, r.verdict().Streak.Call, "the latest denial")
}

func TestSignsOfLifePreventAStall(t *testing.T) {
	for name, sign := range map[string]func(rig){
		"an essential call":        func(r rig) { r.succeed(getItem) },
		"a failed essential call":  func(r rig) { r.fail(getItem) },
		"a failed discovery call":  func(r rig) { r.fail(listShards) },
		"a subscription left open": func(r rig) { r.see(subscribe, detector.Subscribed) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.deny(putItem)
			r.repeat(3*time.Minute, 6*time.Minute, func() { sign(r) })
			r.Advance(time.Hour)
			assert.Zero(t, r.Snapshot(), name)
		})
	}
}

func TestAStandbyWithItsLeasesOutOfSightIsNotStalled(t *testing.T) {
	r := newRig(t)
	r.deny(getRecords)
	r.repeat(time.Minute, time.Hour, func() { r.succeed(listShards) })
	assert.Zero(t, r.Snapshot())

	r.deny(getRecords)
	r.Advance(time.Hour)
	assert.NotNil(t, r.verdict(), "total silence is still a stall")
}

func TestTheKCL3ProfileHasNoStall(t *testing.T) {
	r := newRig(t, func(c *detector.Config) { c.Profile = detector.KCL3() })
	r.deny(getRecords)
	r.Advance(time.Hour)
	assert.Zero(t, r.Snapshot())
}

func TestATenMinuteShardSyncWidensTheGap(t *testing.T) {
	slow := func(c *detector.Config) { c.Profile.ShardSyncInterval = 10 * time.Minute }

	standby := newRig(t, slow)
	standby.deny(putItem)
	standby.repeat(15*time.Minute, 3*time.Hour, func() { standby.succeed(listShards); standby.succeed(getItem) })
	assert.Zero(t, standby.Snapshot())

	lockedOut := newRig(t, slow)
	lockedOut.repeat(30*time.Minute, 30*time.Minute, func() { lockedOut.deny(listShards) })
	assert.NotNil(t, lockedOut.verdict())
}

func TestAnEmptyReadEndsEveryStreakButAKMSOne(t *testing.T) {
	r := newRig(t)
	r.deny(getRecords)
	r.see(getRecords, detector.Empty)
	assert.Empty(t, r.streaks())

	r.denyWith(getRecords, keyDisabled)
	r.see(getRecords, detector.Empty)
	assert.Len(t, r.streaks(), 1)
	r.succeed(getRecords)
	assert.Empty(t, r.streaks())
}

func TestAnOpenSubscriptionIsReading(t *testing.T) {
	r := newRig(t)
	r.see(subscribe, detector.Subscribed)
	r.repeat(time.Minute, time.Hour, func() { r.deny(listShards) })
	r.Advance(time.Minute)
	r.see(subscribe, detector.Unsubscribed)
	r.repeat(time.Minute, time.Minute, func() { r.deny(listShards) })
	assert.Nil(t, r.verdict())

	r.Advance(time.Minute)
	r.deny(listShards)
	assert.NotNil(t, r.verdict())
}

func TestOtherErrorsShowAfterTheThresholdAndNeverStop(t *testing.T) {
	r := newRig(t)
	r.repeat(time.Second, threshold-time.Second, func() { r.fail(getRecords); r.fail(scan) })
	assert.Empty(t, r.streaks())

	r.repeat(time.Second, time.Hour, func() { r.fail(getRecords); r.fail(scan) })
	require.Len(t, r.streaks(), 1)
	assert.Equal(t, epoch, r.streaks()[0].Since)

	r.see(getRecords, detector.Empty)
	assert.Zero(t, r.Snapshot())
}

func TestEveryProfileNeedsItsSubscriptions(t *testing.T) {
	for name, profile := range map[string]detector.Profile{"GoKCL": detector.GoKCL(), "KCL3": detector.KCL3(), "Generic": detector.Generic()} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, func(c *detector.Config) { c.Profile = profile })
			r.repeat(time.Minute, threshold, func() { r.deny(subscribe) })
			assert.NotNil(t, r.verdict())
		})
	}
}

func TestASuccessOnAnotherShardRestartsTheClockAndKeepsTheStreak(t *testing.T) {
	r := newRig(t)
	r.repeat(time.Minute, time.Hour, func() {
		r.Observe(detector.Observation{Call: getRecords, Shard: "bad", Outcome: detector.Denied, Class: keyDisabled, Err: errAWS})
		r.Observe(detector.Observation{Call: getRecords, Shard: "good"})
	})
	assert.Nil(t, r.verdict())
	require.Len(t, r.streaks(), 1)
	assert.Equal(t, epoch, r.streaks()[0].Since)

	r.Observe(detector.Observation{Call: getRecords, Shard: "bad"})
	assert.Empty(t, r.streaks())
}

func TestADenialThatProbesKeepContradictingIsShownAndNeverStops(t *testing.T) {
	r := newRig(t)
	var shown []int
	r.repeat(time.Minute, 4*time.Minute, func() {
		r.deny(putItem)
		r.Observe(detector.Observation{Call: putItem, Probe: true})
		shown = append(shown, len(r.streaks()))
	})
	assert.Equal(t, []int{0, 0, 1, 1, 1}, shown)
	assert.Nil(t, r.verdict())
}
