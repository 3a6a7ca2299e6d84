package judge

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
)

// Findings are made at a tick, and a call can change what they rest on before the next.
func TestTheJudgeAnswersAfterAnyCall(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		b := newBench(t, func(c *Config) {
			c.Probes = seed%2 == 0
			if seed%3 == 0 {
				noLeases(c)
			}
		})
		require.NotPanics(t, func() {
			for range 150 {
				b.takeRandomStep(random)
				b.Snapshot()
				b.TakeNotices()
				b.Progress()
				b.Rows()
				b.Marks()
				b.Questions()
				b.Exposed()
			}
		}, "seed %d", seed)
	}
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (b *bench) takeRandomStep(random *rand.Rand) {
	o := fact.Observation{
		Observation: detector.Observation{Shard: oneOf(random, "a", "a", "b")},
		Chain:       random.Uint64N(3),
	}
	lag := oneOf(random, 0, time.Minute, 20*time.Minute, time.Hour)
	at := b.now.Now().Add(-lag)
	sequence := strconv.FormatInt(at.Unix(), 10)

	switch random.IntN(12) {
	case 0, 1, 2:
		b.pass(oneOf(random, time.Millisecond, 10*time.Second, 3*time.Minute, 9*time.Minute))
		return
	case 3:
		if b.failed() {
			b.restart()
		}
		b.list(oneOf(random, []string{"a", "b"}, []string{"b"})...)
		return
	case 4:
		o.Call = oneOf(random, iterators, subscriptions)
		o.Event = fact.ShardOpened
		o.From = &fact.Position{}
		if o.Call == subscriptions {
			o.Outcome = detector.Subscribed
		}
	case 5:
		o.Call = oneOf(random, reads, subscriptions, puts, listings)
		o.Class = oneOf(random, noPermission, noKey, codes.Class{Code: api.ExpiredIterator})
		o.Err = errDenied
		o.Outcome = detector.Denied
		if !o.Class.Terminal() {
			o.Outcome = oneOf(random, detector.Errored, detector.Unanswered)
		}
	case 6, 7:
		o.Call = puts
		o.Event = oneOf(random, fact.LeaseRead, fact.LeaseTaken, fact.LeaseDropped, fact.Checkpointed, fact.RowRead, fact.RowSaved)
		o.Lease = fact.Lease{Owner: oneOf(random, "me", "peer", ""), Checkpoint: oneOf(random, "", sequence, sequence, shardEnd)}
		o.Lease.Timeout = b.now.Now().Add(time.Minute).Format(time.RFC3339)
	case 8:
		o.Call = subscriptions
		o.Outcome = oneOf(random, detector.Heartbeat, detector.Empty, detector.Unsubscribed)
		o.Event = oneOf(random, fact.NoEvent, fact.SubscriptionDrained, fact.ShardEnded)
		o.Batch = fact.Batch{HasLag: true, Lag: lag}
	default:
		o.Call = reads
		o.Batch = fact.Batch{Records: 1, HasLag: true, Lag: lag, First: sequence, Last: sequence, Oldest: at.UnixMilli(), Newest: at.UnixMilli()}
	}
	b.tell(o)
}
