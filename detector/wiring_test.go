package detector_test

// One test for each deprecated name that the rule's tests do not use.

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
)

const shardA = "a"

// show tells of shard A. The worker is called "me".
func (r rig) show(event detector.ShardEvent, owner, checkpoint string) {
	call := putItem
	switch event {
	case detector.ShardListed, detector.ListEnded:
		call = listShards
	case detector.ShardEnded:
		call = getRecords
	case detector.LeaseProbed:
		call = detector.Call{}
	default:
	}
	r.ObserveShard(detector.ShardFact{Call: call, Event: event, Shard: shardA, Owner: owner, Checkpoint: checkpoint})
}

// takeAndLeave has the worker take shard A, and never read it.
func (r rig) takeAndLeave() {
	r.show(detector.ShardListed, "", "")
	r.show(detector.LeaseTaken, "me", "")
}

func TestWhichFactsLeaveAShardStuck(t *testing.T) {
	for name, tc := range map[string]struct {
		then  func(rig)
		stuck bool
	}{
		"nothing":                    {func(rig) {}, true},
		"a release":                  {func(r rig) { r.show(detector.LeaseDropped, "", "") }, false},
		"a peer's name":              {func(r rig) { r.show(detector.LeaseRead, "peer", "1") }, false},
		"its end":                    {func(r rig) { r.show(detector.Checkpointed, "", "SHARD_END") }, false},
		"a failed renewal":           {func(r rig) { r.show(detector.LeaseMissed, "me", "") }, true},
		"its own name, after a Scan": {func(r rig) { r.show(detector.LeaseDropped, "", ""); r.show(detector.LeaseScanned, "me", "1") }, true},
		"listings that leave it out": {func(r rig) { r.repeat(time.Second, 2*time.Second, func() { r.show(detector.ListEnded, "", "") }) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.takeAndLeave()
			tc.then(r)
			r.Advance(resetGap + time.Minute)
			assert.Equal(t, tc.stuck, len(r.Snapshot().Stuck) == 1)
			assert.Equal(t, tc.stuck, r.Progress().ShardsStuck == 1)
			assert.Nil(t, r.verdict())
		})
	}
}

func TestAProbeOfALeaseDecidesWhetherItIsStuck(t *testing.T) {
	for owner, stuck := range map[string]int{"me": 1, "peer": 0} {
		r := newRig(t, func(c *detector.Config) { c.ProbeLeases = true })
		r.takeAndLeave()
		r.Advance(time.Hour)
		assert.Empty(t, r.Snapshot().Stuck, "however long the probe takes")
		assert.Equal(t, []string{shardA}, r.Snapshot().LeasesToProbe)
		r.show(detector.LeaseProbed, owner, "1")
		r.Advance(time.Second)
		assert.Len(t, r.Snapshot().Stuck, stuck, owner)
	}
}

func TestProgressFollowsListingsReadsAndCheckpoints(t *testing.T) {
	r := newRig(t)
	r.show(detector.ShardListed, "", "")
	r.ObserveShard(detector.ShardFact{Call: listShards, Event: detector.ShardListed, Shard: "child", Parents: [2]string{shardA}})
	read := detector.Observation{Call: getRecords, Shard: shardA}
	r.Observe(read)
	r.Advance(time.Second)
	r.show(detector.Checkpointed, "", "1")
	want := detector.Progress{ShardsListed: 2, ShardsOpen: 1, ShardsReading: 1, LastRead: epoch, OldestRead: epoch, LastCheckpoint: epoch.Add(time.Second)}
	assert.Equal(t, want, r.Progress())

	r.show(detector.ShardEnded, "", "")
	assert.Zero(t, r.Progress().ShardsReading)
}

func TestBlameFindsTheDenialThatAnErrorWraps(t *testing.T) {
	r := newRig(t)
	r.deny(putItem)
	denial, found := r.Blame(fmt.Errorf("giving up: %w", errAWS), false)
	assert.True(t, found)
	assert.Equal(t, putItem, denial.Call)

	_, found = r.Blame(assert.AnError, false)
	assert.False(t, found)
	_, found = r.Blame(assert.AnError, true)
	assert.True(t, found, "any error of Start is put down to the first denial")
}

func TestOnEndSaysWhyAStreakHasEnded(t *testing.T) {
	succeeded := map[detector.Call]bool{}
	r := newRig(t, func(c *detector.Config) {
		c.OnEnd = func(ended detector.Streak, ok bool) { succeeded[ended.Call] = ok }
	})
	r.deny(scan)
	r.deny(putItem)
	r.succeed(putItem)
	r.Advance(resetGap + time.Second)
	assert.Equal(t, map[detector.Call]bool{putItem: true, scan: false}, succeeded)
}

func TestADetectorTellsItsSettings(t *testing.T) {
	r := newRig(t, func(c *detector.Config) { c.OtherTables, c.Threshold = []string{"members"}, time.Hour })
	assert.Equal(t, 2*time.Hour, r.ResetGap())
	assert.True(t, r.Owns(onTable("Scan", "members")))
	assert.False(t, r.Owns(onTable("Scan", "invoices")))
	assert.Equal(t, detector.Essential, r.Role(onTable("PutItem", "members")))
	assert.Equal(t, detector.Absorbed, r.Role(onTable("PutItem", "invoices")))
}

func TestAnEmptyReadDisprovesAllButKMS(t *testing.T) {
	assert.True(t, detector.Empty.Disproves(codes.Permission))
	assert.False(t, detector.Empty.Disproves(codes.KMS))
	assert.True(t, detector.Authorized.Disproves(codes.KMS))
	assert.False(t, detector.Subscribed.Disproves(codes.Permission))
}
