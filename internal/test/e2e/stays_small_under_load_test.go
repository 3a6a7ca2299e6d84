package e2e

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/harmless"
	"github.com/kclguard/kclguard/internal/sdkconfig"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

type outcomeKey struct{}

// noteOutcome, added after the guard, keeps the error that the guard is handed.
func noteOutcome(stack *middleware.Stack) error {
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("note",
		func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
			out, metadata, err := next.HandleInitialize(ctx, in)
			if note, ok := ctx.Value(outcomeKey{}).(*error); ok && !harmless.IsProbe(ctx) { // a probe has the context of a call that is over
				*note = err
			}
			return out, metadata, err
		}), middleware.After)
}

func TestAThousandCallersWhileDenialsSwitchAndTheGuardCloses(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		clients, states := awstest.NewClients(sdkconfig.With(r.Wrap(r.aws), noteOutcome)), r.states()
		run := r.run(&worker{})
		operations := []string{"GetRecords", "PutItem", "ListShards", "Scan"}
		const rounds = 8
		var denied atomic.Int32
		var wg sync.WaitGroup

		// All wake at the same virtual instants, and then really race.
		everyRound := func(step func(round int)) {
			wg.Go(func() {
				for round := range rounds {
					step(round)
					<-time.After(10 * time.Second)
				}
			})
		}
		for i := range 1000 {
			everyRound(func(int) {
				var inner error
				err := clients.Call(context.WithValue(t.Context(), outcomeKey{}, &inner), operations[i%len(operations)])
				require.ErrorIs(t, err, inner)
				if err != nil {
					denied.Add(1)
				}
				switch i % 100 {
				case 0:
					r.get()
					r.Stats()
				case 1:
					r.ReportProblem("busy")
					r.Subscribe(func(_, _ health.Status) {})()
					r.ClearProblem()
				}
			})
		}
		allow := r.deny()
		everyRound(func(round int) {
			if allow(); round%2 == 0 {
				allow = r.deny()
			}
			if round == rounds-2 {
				r.Close()
			}
		})
		wg.Wait()

		require.ErrorIs(t, run.wait(), kclguard.ErrClosed)
		assert.Positive(t, denied.Load())
		assert.Contains(t, states(), health.Degraded)
		assert.Equal(t, health.Stopped, states()[len(states())-1])
	})
}

func TestManyGuardsDecideEachForItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rigs []*rig
		for i := range 50 {
			r := newRig(t, func(c *kclguard.Config) { c.Stream = fmt.Sprint("stream-", i) })
			if i%2 == 0 {
				r.deny()
			}
			r.run(newPoller(r.clients, "GetRecords"))
			rigs = append(rigs, r)
		}
		pass(3 * time.Minute)
		for i, r := range rigs {
			assert.Equal(t, []health.State{health.Failed, health.Running}[i%2], r.state())
			assert.EqualValues(t, 1-i%2, r.alarms.Load())
		}
	})
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAnIdleGuardHoldsUnder16KiB(t *testing.T) {
	guards := make([]*kclguard.Guard, 1000)
	configs := make([]aws.Config, len(guards))
	before := liveHeap()
	for i := range guards {
		var err error
		guards[i], err = kclguard.New(kclguard.Config{Stream: "orders"})
		require.NoError(t, err)
		configs[i] = guards[i].Wrap(aws.Config{})
	}
	each := (liveHeap() - before) / int64(len(guards))
	t.Log("bytes per guard:", each)
	assert.Less(t, each, int64(16<<10))
	runtime.KeepAlive(configs)
}

func TestMemoryDoesNotGrowWithCallsSubscriptionsTablesOrTime(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.run(&worker{})
		r.deny("Scan")
		next := 0
		work := func(rounds int) {
			for range rounds {
				next++
				r.call("GetRecords")
				require.Error(t, r.clients.On(fmt.Sprint("tenant-", next)).Call(t.Context(), "Scan"))
				stream, err := r.clients.Subscribe(t.Context())
				require.NoError(t, err)
				require.NoError(t, stream.Close())
				pass(3 * time.Second)
			}
		}
		work(100)
		before := liveHeap()
		work(500)
		assert.Less(t, liveHeap()-before, int64(32<<10))
		assert.LessOrEqual(t, len(r.Status().Problems), 64)
	}, func(c *kclguard.Config) { c.Logger = slog.New(slog.DiscardHandler) })
}

func TestMemoryIsAFewKiBAShardAndFlatAcrossReshards(t *testing.T) {
	const shards = 1000
	now := clock.NewFake(time.Unix(0, 0))
	r := newRig(t, func(c *kclguard.Config) { c.Clock = now })
	generation := func(n int) (perShard int64) {
		traffic := awstest.NewTraffic(r.Wrap(r.aws), n*shards, shards)
		traffic.Open()
		for range 11 {
			now.Advance(time.Minute)
			traffic.List()
			for shard := range shards {
				traffic.Read(shard)
			}
		}
		require.Equal(t, shards, r.Status().Progress.ShardsListed)
		traffic.Release()
		return liveHeap() / shards
	}

	before := liveHeap() / shards
	first := generation(0) - before
	generation(1)
	settled := generation(2) - before
	generation(3)
	last := generation(4) - before
	t.Log("bytes per shard:", first, "at first,", last, "after four reshards")
	assert.Less(t, last, int64(4<<10))
	assert.InDelta(t, settled, last, 64)
}
