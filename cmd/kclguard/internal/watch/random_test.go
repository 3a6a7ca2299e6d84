package watch_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

var (
	from  = flag.Uint64("from", 1, "the first seed of the random scenarios")
	seeds = flag.Uint64("seeds", 20, "how many random scenarios to play")
)

// step divides the interval unevenly, so that a scenario's events fall anywhere in a round.
const step = 7 * time.Second

// world is a random scenario, which knows the true lag.
type world struct {
	*account
	dice   *rand.Rand
	tables []string
	shards []*trueShard
	// blurredUntil is the end of the last time in which the watcher could not see the records come.
	blurredUntil time.Time
}

type trueShard struct {
	number   int
	closed   bool
	busy     int // the chance in 100 that a step brings records
	numbers  []string
	arrivals []time.Time
	readers  []*trueReader // one for each table
}

type trueReader struct {
	done    int // how many records its checkpoint has passed
	pace    int // the most records that it handles in a step
	savedAt time.Time
}

func (w *world) chance(percent int) bool { return w.dice.IntN(100) < percent }

func (w *world) oneOf(choices ...int) int { return choices[w.dice.IntN(len(choices))] }

func (w *world) addShard() {
	sh := &trueShard{number: len(w.shards), busy: w.oneOf(0, 2, 20, 100)}
	for _, table := range w.tables {
		sh.readers = append(sh.readers, &trueReader{pace: w.oneOf(0, 1, 1000, 1000), savedAt: time.Now()})
		w.lease(table, sh.number, "TRIM_HORIZON", time.Hour)
	}
	w.shards = append(w.shards, sh)
}

func (w *world) reshard() {
	for _, sh := range w.shards {
		sh.closed = true
	}
	children := 2 * len(w.shards)
	w.Reshard(awstest.Stream, children)
	for range children {
		w.addShard()
	}
}

func (w *world) step() {
	for _, sh := range w.shards {
		if w.chance(1) {
			sh.busy = w.oneOf(0, 0, 2, 20, 100)
		}
		if !sh.closed && w.chance(sh.busy) {
			for _, number := range w.records(sh.number, w.oneOf(1, 1, 2, 20)) {
				sh.numbers = append(sh.numbers, number)
				sh.arrivals = append(sh.arrivals, time.Now())
			}
		}
		for i, r := range sh.readers {
			if w.chance(1) {
				r.pace = w.oneOf(0, 1, 5, 1000)
			}
			if done := min(r.done+r.pace, len(sh.numbers)); done > r.done {
				r.done = done
				r.savedAt = time.Now()
				w.lease(w.tables[i], sh.number, sh.numbers[done-1], time.Hour)
			}
		}
	}
	pass(step)
}

// lagAt is the true lag, given how many records were done.
func (sh *trueShard) lagAt(done int) time.Duration {
	if done == len(sh.numbers) {
		return 0
	}
	return time.Since(sh.arrivals[done])
}

// check is for just after a round, which has then seen every checkpoint.
func (w *world) check(t *testing.T) {
	for _, sh := range w.shards {
		for i, r := range sh.readers {
			labels := []string{w.tables[i], id(sh.number)}
			truth := sh.lagAt(r.done)
			if len(w.values(position, labels...)) == 0 {
				require.True(t, sh.closed && truth == 0 || time.Since(w.blurredUntil) < 5*time.Minute, "%s has no series", labels)
				continue
			}
			lag, still := w.age(position, labels...), w.age(moved, labels...)
			require.GreaterOrEqual(t, lag, truth-2*interval, "%s is understated", labels)
			require.LessOrEqual(t, still, time.Since(r.savedAt)+interval, "%s has moved", labels)

			// It may be overstated in records that came unseen, and for a few minutes after the last of those.
			isInTheUnseen := r.done > 0 && !sh.arrivals[r.done-1].After(w.blurredUntil) && truth > 0
			wasInTheUnseen := r.done > 0 && !sh.arrivals[r.done-1].After(w.blurredUntil) && time.Since(r.savedAt) < 5*time.Minute
			if !isInTheUnseen && !wasInTheUnseen {
				require.LessOrEqual(t, lag, truth+2*interval, "%s is overstated", labels)
			}
		}
	}
}

func TestRandomScenarios(t *testing.T) {
	for seed := *from; seed < *from+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			dice := rand.New(rand.NewPCG(seed, 0))
			shards := 1 + dice.IntN(2)
			scenario(t, shards, func(t *testing.T, a *account) {
				a.createTable("other", "ShardID")
				w := &world{account: a, dice: dice, tables: []string{app, "other"}[:1+dice.IntN(2)]}
				for range shards {
					w.addShard()
				}
				w.play(t)
			})
		})
	}
}

func (w *world) play(t *testing.T) {
	for range w.oneOf(0, 10, 200) {
		w.step()
	}
	w.blurredUntil = time.Now()
	began := time.Now()
	w.watch(w.tables...)
	pass(100 * time.Millisecond)

	reshardAt, outageAt, outageLasts := w.oneOf(-1, 50, 300), w.oneOf(-1, -1, 100), w.oneOf(5, 20, 120)
	var allow func()
	for n := range 500 {
		switch {
		case n == reshardAt:
			w.reshard()
		case n == outageAt:
			operation := []string{"GetRecords", "GetShardIterator", "ListShards", "Scan"}[w.dice.IntN(4)]
			allow = w.network.Deny(guardtest.Rule{Operations: []string{operation}, Status: 500})
		case allow != nil && n == outageAt+outageLasts:
			allow()
			allow = nil
			w.blurredUntil = time.Now().Add(interval)
		}
		w.step()
		sinceRound := time.Since(began) % interval
		hasJustLooked := sinceRound > time.Second && sinceRound < step
		if hasJustLooked && allow == nil && time.Now().After(w.blurredUntil) {
			w.check(t)
		}
	}

	made := w.calls.take()
	rounds := int(time.Since(began)/interval) + 1
	require.LessOrEqual(t, made.reads, 2*rounds*len(w.shards))
	if outageAt < 0 { // one at the start, and one for a stop in a backlog that no record follows
		require.LessOrEqual(t, made.oldRecords, 2*len(w.shards)*len(w.tables))
	}
}
