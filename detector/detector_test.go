package detector_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/detector"
)

func TestOnChangeTellsOfNewsAndNotOfEveryDenial(t *testing.T) {
	var r rig
	var open []int
	r = newRig(t, func(c *detector.Config) {
		c.OnChange = func() { open = append(open, len(r.streaks())) } // would deadlock under the lock
	})
	r.repeat(time.Second, time.Minute, func() { r.deny(scan); r.succeed(getItem) })
	r.succeed(scan)
	assert.Equal(t, []int{1, 0}, open)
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
	assert.True(t, r.Needs(detector.DynamoDB))
	assert.False(t, r.Needs(detector.Kinesis))
}

func TestAHealthyCallAllocatesNothing(t *testing.T) {
	r := newRig(t)
	for _, before := range []func(){func() {}, func() { r.deny(scan) }, func() { r.deny(putItem); r.succeed(putItem) }} {
		before()
		assert.Zero(t, testing.AllocsPerRun(100, func() { r.succeed(getRecords); r.succeed(putItem) }))
	}
}
