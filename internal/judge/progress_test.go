package judge

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/goroutines"
	"github.com/kclguard/kclguard/internal/shards"
	"github.com/kclguard/kclguard/internal/timing"
)

func TestAFinishedShardIsNeverHung(t *testing.T) {
	b := newBench(t)
	b.open("a")
	b.tell(fact.Observation{
		Observation: detector.Observation{Call: puts, Shard: "a"},
		Event:       fact.Checkpointed,
		Lease:       fact.Lease{Checkpoint: shardEnd},
	})
	b.minutes(30, func() { b.list("a") })
	assert.Equal(t, shards.Well, b.finding())
}

func TestReadsThatCannotBeTracedMayBeOfAnyShard(t *testing.T) {
	for untraced, want := range map[bool]shards.Finding{false: shards.ReaderGone, true: shards.Well} {
		b := newBench(t, noLeases)
		b.read("a", 0)
		b.minutes(20, func() {
			if b.read("b", 0); untraced {
				b.see(detector.Observation{Call: reads, Outcome: detector.Untraced})
			}
		})
		assert.Equal(t, want, b.finding())
	}
}

func TestAShardThatIsHeldOutlivesItsListing(t *testing.T) {
	b := newBench(t)
	b.list("a")
	b.open("a")
	b.minutes(5, func() { b.list() })
	assert.Equal(t, 1, b.Progress().ShardsReading)
}

var mine = fact.Lease{Owner: "me", Checkpoint: "1"}

func TestEachCallAboutASkippedShardPutsStuckOff(t *testing.T) {
	b := newBench(t)
	b.list("a")
	b.take("a")
	b.releaseA()
	b.minutes(7, func() { b.look(mine) })
	b.pass(resetGap - time.Minute)
	assert.Equal(t, shards.NoReader, b.finding())
	b.pass(2 * time.Second)
	assert.Equal(t, shards.Stuck, b.finding())
}

func TestAShardThatIsReadAgainGetsAnotherRestart(t *testing.T) {
	b := newBench(t)
	b.supervise()
	skip := func() (stopped bool) {
		b.list("a")
		b.take("a")
		b.pass(resetGap + 2*time.Second)
		defer b.restart()
		return b.failed()
	}
	assert.True(t, skip())
	assert.False(t, skip())
	b.read("a", 0)
	b.take("a")
	b.releaseA()
	assert.True(t, skip())
}

func TestAFreeLease(t *testing.T) {
	free := func(b *bench) func() { return func() { b.list("a"); b.look(fact.Lease{}) } }
	t.Run("is unread once that has lasted, and the worker has had time to take it", func(t *testing.T) {
		b := newBench(t)
		b.take("b")
		b.minutes(4, free(b))
		free(b)()
		b.pass(29 * time.Second)
		assert.Equal(t, shards.Well, b.finding())
		b.pass(5 * time.Second)
		assert.Equal(t, shards.NoReader, b.finding())
	})
	t.Run("is not while the worker gains shards", func(t *testing.T) {
		b, n := newBench(t), 0
		b.minutes(14, func() { free(b)(); n++; b.open(fmt.Sprint(n)) })
		assert.Equal(t, shards.Well, b.finding())
	})
	t.Run("is forgotten if nothing confirms it", func(t *testing.T) {
		b := newBench(t)
		free(b)()
		b.minutes(20, func() { b.list("a") })
		b.minutes(2, free(b))
		assert.Equal(t, shards.Well, b.finding())
	})
}

func TestAFanOutPeerMayLetItsLeaseRunOutDuringABatch(t *testing.T) {
	for fanOut, want := range map[bool]shards.Finding{false: shards.NoReader, true: shards.Well} {
		b := newBench(t)
		if fanOut {
			b.see(detector.Observation{Call: subscriptions, Outcome: detector.Subscribed})
		}
		lease := fact.Lease{Owner: "peer", Timeout: b.now.Now().Format(time.RFC3339)}
		b.minutes(14, func() { b.list("a"); b.look(lease) })
		assert.Equal(t, want, b.finding())
		b.minutes(8, func() { b.list("a"); b.look(lease) })
		assert.Equal(t, shards.NoReader, b.finding())
	}
}

func TestOneMissingShardEndIsNoHabit(t *testing.T) {
	b := newBench(t)
	readToEnd := func() {
		b.list("a")
		b.open("a")
		b.tell(fact.Observation{
			Observation: detector.Observation{Call: reads, Shard: "a"},
			Event:       fact.ShardEnded,
		})
		b.releaseA()
	}
	b.minutes(15, readToEnd)
	assert.Equal(t, shards.Well, b.finding())
	b.minutes(1, readToEnd)
	assert.Equal(t, shards.NeverFinished, b.finding())
}

func TestLag(t *testing.T) {
	readWith := func(b *bench, minutes int, lag time.Duration) shards.Finding {
		b.minutes(minutes, func() { b.list("a"); b.read("a", lag) })
		return b.finding()
	}
	t.Run("up to MaxLag is no problem", func(t *testing.T) {
		b := newBench(t)
		assert.Equal(t, shards.Well, readWith(b, 30, 15*time.Minute))
		assert.Equal(t, shards.Behind, readWith(b, 10, 16*time.Minute))
		assert.Equal(t, shards.Well, readWith(b, 1, 15*time.Minute))
	})
	t.Run("that shrinks is none either", func(t *testing.T) {
		b := newBench(t)
		for n := range 60 {
			assert.Equal(t, shards.Well, readWith(b, 1, 23*time.Hour-time.Duration(n)*time.Second))
		}
	})
	t.Run("that stays is one, until it has clearly shrunk", func(t *testing.T) {
		b := newBench(t)
		assert.Equal(t, shards.Well, readWith(b, int(timing.LagSpan.Minutes())-1, time.Hour))
		assert.Equal(t, shards.Behind, readWith(b, 2, time.Hour))
		assert.Equal(t, shards.Behind, readWith(b, 1, time.Hour-20*time.Second))
		assert.Equal(t, shards.Well, readWith(b, 1, 59*time.Minute))
	})
	t.Run("is forgotten once the worker has left the shard", func(t *testing.T) {
		b := newBench(t)
		readWith(b, 10, time.Hour)
		b.minutes(int(batchTime.Minutes()), func() { b.list("a") })
		assert.Equal(t, shards.Well, b.finding())
	})
}

func TestAnEventThatIsReadAheadIsNoNewLag(t *testing.T) {
	b := newBench(t)
	deliver := func(age time.Duration) {
		oldest, newest := b.now.Now().Add(-age).UnixMilli(), b.now.Now().UnixMilli()
		batch := fact.Batch{Records: 1, HasLag: true, Oldest: oldest, Newest: newest}
		b.tell(fact.Observation{
			Observation: detector.Observation{Call: subscriptions, Shard: "a", Outcome: detector.Delivered},
			Batch:       batch,
		})
	}
	subscribe := func() {
		b.take("a")
		b.see(detector.Observation{Call: subscriptions, Shard: "a", Outcome: detector.Subscribed})
	}
	b.list("a")
	subscribe()
	deliver(0)
	b.restart()
	b.look(fact.Lease{Owner: "peer", Timeout: b.now.Now().Add(time.Minute).Format(time.RFC3339)})
	b.pass(25 * time.Minute)

	subscribe()
	deliver(25 * time.Minute) // all that has come in the outage, which takes 10 minutes
	b.pass(5 * time.Second)
	deliver(0)
	b.pass(10 * time.Minute)
	assert.Equal(t, shards.Well, b.finding())
}

func TestOneStepBackIsNoTrend(t *testing.T) {
	b := newBench(t)
	b.list("a")
	b.open("a")
	b.read("a", 0)
	b.pass(14 * time.Minute)
	b.read("a", 14*time.Minute)
	b.pass(2 * time.Minute)
	b.read("a", 15*time.Minute+time.Second)

	b.open("a")
	b.tell(fact.Observation{
		Observation: detector.Observation{Call: reads, Shard: "a"},
		Chain:       1,
		Batch:       fact.Batch{Records: 1, HasLag: true, Lag: 45 * time.Minute},
	})
	b.pass(10 * time.Minute)
	assert.Equal(t, shards.Well, b.finding())
}

func TestAStartThatWaitsForAnAnswerIsNotUnwatched(t *testing.T) {
	b := newBench(t)
	describe := detector.Call{Service: detector.DynamoDB, Operation: "DescribeTable", Name: "t"}
	b.minutes(10, func() { b.see(detector.Observation{Call: describe, Outcome: detector.Unanswered, Err: errDenied}) })
	assert.Empty(t, b.Snapshot().Troubles)
}

func TestTheTimeWhenAShardWasCaughtUpCountsAsItsLow(t *testing.T) {
	b := newBench(t)
	b.list("a")
	b.open("a")
	for _, minutes := range []time.Duration{14, 20, 16, 22} {
		b.read("a", minutes*time.Minute)
		b.pass(7 * time.Minute)
	}
	assert.Equal(t, shards.Behind, b.finding())
}

func TestOpeningsAtLaterCheckpointsAreProgress(t *testing.T) {
	b := newBench(t, noLeases)
	for _, checkpoint := range []string{"9", "1", "2", "3", "4"} {
		from := fact.After(checkpoint)
		b.tell(fact.Observation{
			Observation: detector.Observation{Call: iterators, Shard: "a"},
			Event:       fact.ShardOpened,
			From:        &from,
		})
		b.read("a", 0)
		b.pass(6 * time.Minute)
		assert.Equal(t, shards.Well, b.finding())
	}
}

func TestAShardWhoseReadGetsNoAnswerIsUnread(t *testing.T) {
	b := newBench(t)
	b.list("a")
	b.open("a")
	b.read("a", 0)
	wait := func() {
		b.see(detector.Observation{Call: reads, Shard: "a", Outcome: detector.Unanswered, Err: errDenied})
	}
	b.minutes(4, wait)
	assert.Equal(t, shards.Well, b.finding())
	b.minutes(3, wait)
	assert.Equal(t, shards.NoReader, b.finding())

	b.read("a", 0)
	b.pass(time.Second)
	assert.Equal(t, shards.Well, b.finding())
}

func TestASecondReaderThatFailsToSubscribeFinishesNoBatchOfTheFirst(t *testing.T) {
	b := newBench(t)
	b.list("a")
	b.take("a")
	b.tell(fact.Observation{
		Observation: detector.Observation{Call: subscriptions, Shard: "a", Outcome: detector.Subscribed},
		Event:       fact.ShardOpened,
		From:        &fact.Position{Type: fact.TrimHorizon},
		Chain:       1,
	})
	oldest := b.now.Now().Add(-10 * time.Minute)
	batch := fact.Batch{Records: 1, HasLag: true, Oldest: oldest.UnixMilli(), Newest: b.now.Now().UnixMilli()}
	b.tell(fact.Observation{
		Observation: detector.Observation{Call: subscriptions, Shard: "a", Outcome: detector.Delivered},
		Batch:       batch,
		Chain:       1,
	})

	b.take("a")
	b.tell(fact.Observation{
		Observation: detector.Observation{Call: subscriptions, Shard: "a", Outcome: detector.Errored, Err: errDenied},
		Chain:       2,
	})
	b.releaseA()
	assert.WithinDuration(t, oldest, b.Marks()[0].Position, 0)
}

func TestAnUnreadShardIsNotWellOnItsWayToStuck(t *testing.T) {
	b := newBench(t)
	b.list("a")
	b.take("a")
	b.open("a")
	b.read("a", 0)
	b.minutes(10, func() {
		b.see(detector.Observation{Call: reads, Shard: "a", Outcome: detector.Errored, Err: errDenied})
	})
	assert.Equal(t, shards.NoReader, b.finding())
	for range 60 {
		b.pass(time.Minute)
		b.look(mine)
		assert.NotEqual(t, shards.Well, b.finding())
	}
}

func TestTheWorkersOwnRenewalWithNoAnswerIsNotAPeers(t *testing.T) {
	b := newBench(t)
	b.list("a")
	b.take("a")
	timeout := b.now.Now().Add(time.Minute).Format(time.RFC3339)
	b.tell(fact.Observation{
		Observation: detector.Observation{Call: puts, Shard: "a"},
		Event:       fact.LeaseMissed,
		Lease:       fact.Lease{Owner: "me", Timeout: timeout},
	})
	b.pass(resetGap + 2*time.Second)
	assert.Equal(t, shards.Stuck, b.finding())

	b.tell(fact.Observation{
		Observation: detector.Observation{Call: gets, Probe: true, Shard: "a"},
		Event:       fact.LeaseProbed,
		Lease:       fact.Lease{Timeout: timeout, Checkpoint: "1"},
	})
	b.pass(2 * time.Second)
	assert.Equal(t, shards.Stuck, b.finding())
}

func TestLooksForReadersBeginOnceOneIsOverdueAndTakeAThousandthOfTheTime(t *testing.T) {
	b := newBench(t, noLeases)
	looks := 0
	b.findGoroutines = func(ids []goroutines.ID) map[goroutines.ID]*goroutines.Stack {
		looks++
		b.pass(time.Second)
		return map[goroutines.ID]*goroutines.Stack{ids[0]: {}}
	}
	b.read("a", 0)
	b.pass(5*time.Minute - time.Second)
	assert.Zero(t, looks)

	b.pass(3500 * time.Second)
	assert.Equal(t, 4, looks)
}
