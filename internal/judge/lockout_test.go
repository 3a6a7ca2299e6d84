package judge

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
)

// Package detector's tests hold the rule's main cases. These are its edges.

func TestADenialThatHasSettledIsOverAtItsNextSuccess(t *testing.T) {
	b := newBench(t)
	for range 1 + relapsesIfOnAndOff {
		b.see(detector.Observation{Call: reads})
		b.deny(reads, noPermission)
	}
	for range denialsIfOnAndOff - 1 {
		b.deny(reads, noPermission)
	}
	b.see(detector.Observation{Call: reads})
	assert.Empty(t, b.Snapshot().Streaks)
}

func TestEmptyReadsCountOnlyForTheirOwnOutage(t *testing.T) {
	b := newBench(t)
	b.deny(reads, noKey)
	b.see(detector.Observation{Call: reads, Outcome: detector.Empty})
	b.see(detector.Observation{Call: reads})

	b.deny(reads, noKey)
	b.pass(threshold)
	b.deny(reads, noKey)
	assert.True(t, b.failed())
}

func TestOnlyAnEventWithRecordsDisprovesKMS(t *testing.T) {
	b := newBench(t)
	b.deny(subscriptions, noKey)
	b.see(detector.Observation{Call: subscriptions, Outcome: detector.Heartbeat})
	assert.Len(t, b.Snapshot().Streaks, 1)
	b.see(detector.Observation{Call: subscriptions, Outcome: detector.Delivered})
	assert.Empty(t, b.Snapshot().Streaks)
}

func TestAnEmptyRepeatOfTheDeniedReadRestartsTheClock(t *testing.T) {
	b := newBench(t, withProbes)
	b.deny(reads, noKey)
	b.pass(time.Minute)
	b.see(detector.Observation{Call: reads, Outcome: detector.Empty, Probe: true})
	b.pass(time.Minute)
	for range denialsIfEmptyReads {
		b.deny(reads, noKey)
	}
	assert.False(t, b.failed())
}

func TestSoDoesAnEmptyEventAtTheTipIfTheSubscriptionBeganAtAFixedPlace(t *testing.T) {
	for from, failure := range map[fact.Position]bool{fact.After("7"): false, {Type: fact.Latest}: true} {
		b := newBench(t)
		denial := fact.Observation{Observation: detector.Observation{Call: subscriptions, Shard: "a", Outcome: detector.Denied, Class: noKey, Err: errDenied}}
		b.tell(denial)
		b.tell(fact.Observation{
			Observation: detector.Observation{Call: subscriptions, Shard: "a", Outcome: detector.Subscribed},
			Event:       fact.ShardOpened,
			From:        &from,
		})
		b.tell(fact.Observation{
			Observation: detector.Observation{Call: subscriptions, Shard: "a", Outcome: detector.Heartbeat},
			Batch:       fact.Batch{HasLag: true},
		})
		b.pass(threshold)
		b.tell(denial)
		assert.False(t, b.failed(), "an empty event is an empty read")
		b.tell(denial)
		assert.Equal(t, failure, b.failed())
	}
}

func TestAProbeThatIsDeniedForAnotherReasonConfirmsNoKMSDenial(t *testing.T) {
	for class, failure := range map[codes.Class]bool{noKey: true, noPermission: false} {
		b := newBench(t, withProbes)
		b.deny(reads, noKey)
		b.pass(threshold)
		b.see(detector.Observation{Call: reads, Outcome: detector.Denied, Class: class, Err: errDenied, Probe: true})
		assert.Equal(t, failure, b.failed())
	}
}

func TestPatienceWithAConsumerThatHasNoLeases(t *testing.T) {
	// deniedListings returns after how many minutes they are a failure.
	deniedListings := func(b *bench) (minutes int) {
		for b.deny(listings, noPermission); !b.failed() && minutes < 600; b.deny(listings, noPermission) {
			b.pass(time.Minute)
			minutes++
		}
		return minutes
	}
	pausing := func(pause time.Duration) *bench {
		b := newBench(t, noLeases)
		b.see(detector.Observation{Call: reads, Outcome: detector.Empty})
		b.pass(pause)
		b.see(detector.Observation{Call: reads, Outcome: detector.Empty})
		return b
	}
	assert.Equal(t, 20, deniedListings(pausing(10*time.Minute)), "twice its pause")
	assert.Equal(t, 60, deniedListings(pausing(3*time.Hour)), "up to an hour")

	b := pausing(10 * time.Minute)
	b.deny(reads, noPermission)
	assert.Equal(t, 2, deniedListings(b), "and none once a read is denied")
}

func TestAnOldWorkersDenialsAreNotTheNewOnes(t *testing.T) {
	b := newBench(t, withProbes)
	old := b.tenure
	b.deny(reads, noPermission)
	b.restart()

	_, blamed := b.Blame(assert.AnError, true)
	assert.False(t, blamed)
	b.Observe(&fact.Observation{
		Observation: detector.Observation{Call: puts, Outcome: detector.Denied, Class: noPermission, Err: errDenied},
		Worker:      old,
	})
	assert.Len(t, b.Snapshot().Streaks, 1)
}

func TestADeniedSubscriptionEndsThePatienceWithASlowReader(t *testing.T) {
	b := newBench(t, noLeases)
	poll := detector.Observation{Call: reads, Shard: "a", Outcome: detector.Empty}
	b.see(poll)
	b.pass(10 * time.Minute)
	b.see(poll)
	b.deny(subscriptions, noPermission)
	b.minutes(4, func() { b.deny(listings, noPermission) })
	assert.True(t, b.failed())
}

func TestTheFirstKMSDenialShowsThatAnEarlierCauseIsOver(t *testing.T) {
	b := newBench(t)
	b.deny(reads, noPermission)
	b.pass(110 * time.Second)
	b.deny(reads, noKey)
	b.pass(time.Minute)
	b.deny(reads, noPermission)
	assert.False(t, b.failed())

	b.pass(time.Minute)
	b.deny(reads, noKey)
	assert.True(t, b.failed(), "causes that take turns must not put the stop off for ever")
}
