//go:build alerts

package watch_test

// Each test plays an incident on a consumer with no guard, and runs the shipped rules over the watcher's series.

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
	"github.com/kclguard/kclguard/internal/test/loopmodel"
	"github.com/kclguard/kclguard/internal/test/promtool"
)

const (
	firstShard = `shard="shardId-000000000000"`
	several    = `shard="several"`
)

var (
	empty  = promtool.Empty
	holds  = promtool.Holds
	firing = promtool.Firing
	pages  = promtool.Pages
)

// fleet is a consumer, whose shards get a record at every scrape.
type fleet struct {
	*account
	t      *testing.T
	isLoop bool
	series *promtool.Recording
	fed    []int
	kcl    kclmodel.Config
	// takes is what a record of that shard takes.
	takes func(shard string) time.Duration
	// cured is closed to end the hang of a processor that has met the poison.
	cured   chan struct{}
	workers int
	kills   []func()
}

// play runs a script on the Go KCL's model, and on a loop whose table has no owners.
func play(t *testing.T, shards int, script func(*fleet), claims ...[]promtool.Claim) {
	t.Parallel()
	for _, isLoop := range []bool{false, true} {
		t.Run(fmt.Sprint("loop=", isLoop), func(t *testing.T) {
			t.Parallel()
			record(t, shards, isLoop, script).Check(t, claims...)
		})
	}
}

func record(t *testing.T, shards int, isLoop bool, script func(*fleet)) (series *promtool.Recording) {
	scenario(t, shards, func(t *testing.T, a *account) {
		f := &fleet{account: a, t: t, isLoop: isLoop, series: promtool.NewRecording(), cured: make(chan struct{})}
		f.takes = func(string) time.Duration { return 0 }
		f.feed(0, shards)
		require.NoError(t, loopmodel.CreateTable(t.Context(), a.dynamoDB, "store"))
		a.watch(f.table())
		script(f)
		f.killAll()
		pass(10 * time.Minute) // a worker may sleep before it notices
		series = f.series
	})
	return series
}

func (f *fleet) table() string {
	if f.isLoop {
		return "store"
	}
	return app
}

func (f *fleet) feed(first, count int) {
	f.fed = nil
	for n := range count {
		f.fed = append(f.fed, first+n)
	}
}

// until lets the time pass, up to that minute of the run.
func (f *fleet) until(minute int) {
	for f.series.Length() <= time.Duration(minute)*time.Minute {
		f.series.Scrape(f.t, promtool.Target{Pod: "watch", Registry: f.registry})
		for _, shard := range f.fed {
			f.PutTo(awstest.Stream, id(shard), "an order")
		}
		pass(promtool.ScrapeInterval)
	}
}

func (f *fleet) poison() { f.PutTo(awstest.Stream, id(0), "poison") }

func (f *fleet) killAll() {
	for _, kill := range f.kills {
		kill()
	}
	f.kills = nil
}

func (f *fleet) start() {
	life, end := context.WithCancel(context.Background())
	network := guardtest.NewClient(f.Backend)
	f.kills = append(f.kills, func() {
		network.Deny(guardtest.Rule{Status: 500})
		end()
	})
	takes := f.takes
	handle := func(shard string, record types.Record) error {
		wait := takes(shard)
		if string(record.Data) == "poison" {
			wait = 1000 * time.Hour
		}
		select {
		case <-time.After(wait):
		case <-f.cured:
		case <-life.Done():
		}
		return life.Err()
	}

	if f.isLoop {
		cfg := loopmodel.Config{Stream: awstest.Stream, Table: f.table(), FromStart: true, Idle: 5 * time.Second, Handle: handle}
		cfg.OnEnd = func(string) {}
		cfg.OnEmpty = func(string) error { return nil }
		go func() { _ = loopmodel.Run(life, awstest.Config(network), cfg) }()
		return
	}

	f.workers++
	cfg := f.kcl
	cfg.Stream = awstest.Stream
	cfg.LeaseTable = f.table()
	cfg.WorkerID = fmt.Sprint("worker-", f.workers)
	cfg.FromStart = true
	cfg.Idle = 5 * time.Second
	cfg.Process = func(b kclmodel.Batch) {
		for _, record := range b.Records {
			if handle(b.Shard, record) != nil {
				return
			}
			_ = b.Checkpoint(*record.SequenceNumber)
		}
		if b.Last {
			b.Save()
		}
	}
	worker := kclmodel.New(awstest.Config(network), cfg)
	require.NoError(f.t, worker.Start())
	context.AfterFunc(life, worker.Shutdown)
}

func TestAHungShardPagesOnceWithItsName(t *testing.T) {
	play(t, 3, func(f *fleet) {
		f.start()
		f.until(10)
		f.poison()
		f.until(25)
		f.watch(f.table()) // a new watcher knows nothing of the standstill
		f.until(60)
		close(f.cured)
		f.until(80)
	},
		empty(firing(promtool.AnyAlert), 0, 15),
		holds(firing("ShardStandsStill", firstShard), 18, 60),
		empty(firing(promtool.AnyAlert), 64, 80),
		pages(1, 80),
		holds(promtool.Query(t, "Each shard's lag")+" > 20 * 60", 32, 60),
		holds(promtool.Query(t, "How far behind")+" > 20 * 60", 32, 60),
		holds(promtool.Query(t, "Shards")+" == 3", 1, 80),
	)
}

func TestASlowConsumerPagesOnce(t *testing.T) {
	for name, slowShards := range map[string]int{firstShard: 1, several: 3} {
		t.Run(name, func(t *testing.T) {
			play(t, 3, func(f *fleet) {
				f.kcl = kclmodel.Config{MaxRecords: 1}
				f.takes = func(shard string) time.Duration {
					if shard < id(slowShards) {
						return 4 * promtool.ScrapeInterval
					}
					return 0
				}
				f.start()
				f.until(70)
			}, holds(firing("ShardFallsBehind", name), 25, 70), pages(1, 70))
		})
	}
}

func TestADeadFleetPagesOnce(t *testing.T) {
	play(t, 4, func(f *fleet) {
		f.start()
		f.until(10)
		f.killAll()
		f.until(60)
	}, holds(firing("ShardStandsStill", several), 18, 60), pages(1, 60))
}

func TestADeadKCLPagesOnAnIdleStreamToo(t *testing.T) {
	t.Parallel()
	record(t, 2, false, func(f *fleet) {
		f.start()
		f.until(5)
		f.feed(0, 0)
		f.until(10)
		f.killAll()
		f.until(40)
	}).Check(t, holds(firing("ShardsUnread"), 28, 40), pages(1, 40))
}

func TestABlindWatchPagesOnce(t *testing.T) {
	play(t, 2, func(f *fleet) {
		f.start()
		f.until(10)
		allow := f.network.Deny(guardtest.Rule{})
		f.until(40)
		allow()
		f.until(60)
	},
		holds(firing("WatchBlind"), 18, 40),
		empty(firing(promtool.AnyAlert), 43, 60),
		pages(1, 60),
		holds(promtool.Query(t, "Time since kclguard watch")+" > 600", 21, 40),
	)
}

func TestAnIdleStreamPagesNobody(t *testing.T) {
	play(t, 2, func(f *fleet) {
		f.start()
		f.until(5)
		f.feed(0, 0)
		f.until(40)
		f.feed(0, 1)
		f.until(41)
		f.feed(0, 0)
		f.until(80)
	}, holds("count(kclguard:shard_moved) == 2", 2, 80), pages(0, 80))
}

// The KCL takes one shard a minute.
func TestADeployPagesNobody(t *testing.T) {
	play(t, 16, func(f *fleet) {
		f.start()
		f.until(25)
		f.killAll()
		f.until(26)
		f.start()
		f.until(70)
	}, holds("max(kclguard_lag_seconds) < 120", 50, 70), pages(0, 70))
}

func TestAReshardPagesNobody(t *testing.T) {
	play(t, 4, func(f *fleet) {
		f.start()
		f.until(10)
		f.Reshard(awstest.Stream, 8)
		f.feed(4, 8)
		f.until(60)
	}, holds("count(kclguard:shard_moved) == 8", 25, 60), pages(0, 60))
}

// The KCL renews no lease during a batch.
func TestLongBatchesBesideAHungShardDoNotHideIt(t *testing.T) {
	play(t, 3, func(f *fleet) {
		f.takes = func(string) time.Duration { return 4 * time.Minute }
		f.feed(0, 0)
		f.start()
		for minute := 5; minute <= 60; minute += 5 {
			f.until(minute)
			if minute == 20 {
				f.poison()
			}
			f.Put(awstest.Stream, "an order", "an order", "an order")
		}
	}, holds(firing("ShardStandsStill"), 28, 60), pages(1, 60))
}
