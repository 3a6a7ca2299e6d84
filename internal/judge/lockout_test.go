package judge

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kclguard/kclguard/codes"
)

// Package detector's tests hold the rule's main cases. These are its edges.

func TestADenialThatHasSettledIsOverAtItsNextSuccess(t *testing.T) {
	b := newBench(t)
	for range 1 + relapsesIfOnAndOff {
		b.tell(Observation{Call: reads})
		b.deny(reads, noPermission)
	}
	for range denialsIfOnAndOff - 1 {
		b.deny(reads, noPermission)
	}
	b.tell(Observation{Call: reads})
	assert.Empty(t, b.Snapshot().Streaks)
}

func TestEmptyReadsCountOnlyForTheirOwnOutage(t *testing.T) {
	b := newBench(t)
	b.deny(reads, noKey)
	b.tell(Observation{Call: reads, Outcome: Empty})
	b.tell(Observation{Call: reads})

	b.deny(reads, noKey)
	b.pass(threshold)
	b.deny(reads, noKey)
	assert.True(t, b.failed())
}

func TestOnlyAnEventWithRecordsDisprovesKMS(t *testing.T) {
	b := newBench(t)
	b.deny(subscriptions, noKey)
	b.tell(Observation{Call: subscriptions, Outcome: Delivered})
	assert.Len(t, b.Snapshot().Streaks, 1)
	b.tell(Observation{Call: subscriptions, Outcome: Delivered, Batch: Batch{Records: true}})
	assert.Empty(t, b.Snapshot().Streaks)
}

func TestAnEmptyRepeatOfTheDeniedReadRestartsTheClock(t *testing.T) {
	b := newBench(t, withProbes)
	b.deny(reads, noKey)
	b.pass(time.Minute)
	b.tell(Observation{Call: reads, Outcome: Empty, Probe: true})
	b.pass(time.Minute)
	for range denialsIfEmptyReads {
		b.deny(reads, noKey)
	}
	assert.False(t, b.failed())
}

func TestSoDoesAnEmptyEventAtTheTipIfTheSubscriptionBeganAtAFixedPlace(t *testing.T) {
	for from, failure := range map[Position]bool{after("7"): false, {Type: Latest}: true} {
		b := newBench(t)
		denial := Observation{Call: subscriptions, Shard: "a", Outcome: Denied, Class: noKey, Err: errDenied}
		b.tell(denial)
		b.tell(Observation{Call: subscriptions, Shard: "a", Outcome: Subscribed, Event: ShardOpened, From: &from})
		b.tell(Observation{Call: subscriptions, Shard: "a", Outcome: Delivered, Batch: Batch{HasLag: true}})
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
		b.tell(Observation{Call: reads, Outcome: Denied, Class: class, Err: errDenied, Probe: true})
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
		b.tell(Observation{Call: reads, Outcome: Empty})
		b.pass(pause)
		b.tell(Observation{Call: reads, Outcome: Empty})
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
	old := b.number
	b.deny(reads, noPermission)
	b.restart()

	_, blamed := b.Blame(assert.AnError, true)
	assert.False(t, blamed)
	b.Observe(&Observation{Call: puts, Outcome: Denied, Class: noPermission, Err: errDenied, Worker: old})
	assert.Len(t, b.Snapshot().Streaks, 1)
}
