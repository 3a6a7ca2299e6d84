package bench_test

import (
	"fmt"
	"log/slog"
	"runtime"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/sony/gobreaker/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/sdkconfig"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

func newGuard(b *testing.B) *kclguard.Guard {
	guard, err := kclguard.New(kclguard.Config{Stream: awstest.Stream, LeaseTable: awstest.LeaseTable, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		b.Fatal(err)
	}
	return guard
}

// BenchmarkCall measures a whole call through a real SDK client.
func BenchmarkCall(b *testing.B) {
	guard, bare := newGuard(b), awstest.Config(awstest.Healthy)
	defer guard.Close()
	for _, operation := range []string{"GetRecords", "PutItem"} {
		for _, variant := range []struct {
			name string
			cfg  aws.Config
		}{{"bare", bare}, {"floor", sdkconfig.With(bare, awstest.Floor)}, {"guarded", guard.Wrap(bare)}} {
			b.Run(operation+"/"+variant.name, func(b *testing.B) {
				clients := awstest.NewClients(variant.cfg)
				for b.Loop() {
					if err := clients.Call(b.Context(), operation); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

// BenchmarkNew measures all that making a guard allocates, which is more than an
// idle one holds.
func BenchmarkNew(b *testing.B) {
	for b.Loop() {
		newGuard(b).Close()
	}
}

const shards = 1000

// serialAndParallel measures a step on one goroutine, and on eight per processor.
// Prepare returns the step of a goroutine that has count shards, from first on.
func serialAndParallel(b *testing.B, prepare func(b *testing.B) func(first, count int) (step func(shard int))) {
	b.Run("serial", func(b *testing.B) {
		step := prepare(b)(0, shards)
		for n := 0; b.Loop(); n++ {
			step(n % shards)
		}
	})
	b.Run("parallel", func(b *testing.B) {
		const perProcessor = 8
		steps, newStep := make(chan func(int), perProcessor*runtime.GOMAXPROCS(0)), prepare(b)
		count := max(shards/cap(steps), 1)
		for i := range cap(steps) {
			steps <- newStep(i*count, count)
		}
		b.SetParallelism(perProcessor)
		b.ResetTimer()
		b.RunParallel(func(pb *testing.PB) {
			for n, step := 0, <-steps; pb.Next(); n++ {
				step(n % count)
			}
		})
	})
}

// BenchmarkBookkeeping measures the lock-out rule's work on a healthy call, in a detector. Like
// gobreaker, it is handed what happened.
func BenchmarkBookkeeping(b *testing.B) {
	getRecords := detector.Call{Service: detector.Kinesis, Operation: "GetRecords", Name: awstest.Stream}
	putItem := detector.Call{Service: detector.DynamoDB, Operation: "PutItem", Name: awstest.LeaseTable}
	read := func(d *detector.Detector, shard string) {
		d.Observe(detector.Observation{Call: getRecords, Shard: shard})
	}
	renew := func(d *detector.Detector, shard string) {
		d.Observe(detector.Observation{Call: putItem, Shard: shard})
	}
	for _, call := range []struct {
		name string
		make func(*detector.Detector, string)
	}{{"read", read}, {"renewal", renew}} {
		b.Run(call.name, func(b *testing.B) {
			serialAndParallel(b, func(b *testing.B) func(int, int) func(int) {
				d, err := detector.New(detector.Config{Stream: awstest.Stream, LeaseTable: awstest.LeaseTable})
				require.NoError(b, err)
				b.Cleanup(d.Close)
				return func(first, count int) func(int) {
					var ids []string
					for n := range count {
						ids = append(ids, awstest.ShardID(first+n))
						renew(d, ids[n])
						read(d, ids[n])
					}
					return func(shard int) { call.make(d, ids[shard]) }
				}
			})
		})
	}
}

// BenchmarkMiddleware adds all else that a guard does: reading the request and the
// answer, following the iterator, and noting that the call is under way.
func BenchmarkMiddleware(b *testing.B) {
	for _, call := range []struct {
		name string
		make func(*awstest.Traffic, int)
	}{{"GetRecords", (*awstest.Traffic).Read}, {"GetItem", (*awstest.Traffic).Look}, {"PutItem", (*awstest.Traffic).Renew}} {
		b.Run(call.name, func(b *testing.B) {
			serialAndParallel(b, func(b *testing.B) func(int, int) func(int) {
				guard := newGuard(b)
				b.Cleanup(func() {
					assert.InDelta(b, shards, guard.Status().Progress.ShardsReading, shards/10)
					guard.Close()
				})
				return func(first, count int) func(int) {
					traffic := awstest.NewTraffic(guard.Wrap(aws.Config{}), first, count)
					traffic.Open()
					return func(shard int) { call.make(traffic, shard) }
				}
			})
		})
	}
}

// BenchmarkShare measures the middleware as a share of a whole GetRecords. It takes turns between the two, so
// that a machine whose speed varies slows both alike.
func BenchmarkShare(b *testing.B) {
	const callsPerTurn, readsPerTurn = 100, 10_000
	guard := newGuard(b)
	defer guard.Close()
	traffic := awstest.NewTraffic(guard.Wrap(aws.Config{}), 0, shards)
	traffic.Open()
	bare := awstest.NewClients(awstest.Config(awstest.Healthy))

	var inCalls, inMiddleware time.Duration
	for b.Loop() {
		began := time.Now()
		for range callsPerTurn {
			require.NoError(b, bare.Call(b.Context(), "GetRecords"))
		}
		inCalls += time.Since(began)

		began = time.Now()
		for n := range readsPerTurn {
			traffic.Read(n % shards)
		}
		inMiddleware += time.Since(began)
	}
	perCall, perRead := inCalls.Seconds()/callsPerTurn, inMiddleware.Seconds()/readsPerTurn
	b.ReportMetric(100*perRead/perCall, "%-of-a-call")
}

// BenchmarkShards measures the work that grows with the number of shards: the look at
// each of them that a guard takes every second, and a status.
func BenchmarkShards(b *testing.B) {
	for _, count := range []int{100, 1000, 10_000} {
		now := clock.NewFake(time.Unix(0, 0))
		guard, err := kclguard.New(kclguard.Config{
			Stream: awstest.Stream, LeaseTable: awstest.LeaseTable, MaxBatchTime: 365 * 24 * time.Hour,
			Clock: now, Logger: slog.New(slog.DiscardHandler),
		})
		require.NoError(b, err)
		traffic := awstest.NewTraffic(guard.Wrap(aws.Config{}), 0, count)
		traffic.List()
		traffic.Open()
		measure := func(name string, step func()) {
			b.Run(fmt.Sprint(name, "/", count), func(b *testing.B) {
				for b.Loop() {
					step()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*count), "ns/shard")
			})
		}
		measure("second", func() { now.Advance(time.Second) })
		measure("status", func() { guard.Status() })
		assert.Equal(b, count, guard.Status().Progress.ShardsReading)
		guard.Close()
	}
}

func BenchmarkGobreaker(b *testing.B) {
	breaker := gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{})
	succeed := func() (struct{}, error) { return struct{}{}, nil }
	step := func(int) { _, _ = breaker.Execute(succeed) }
	serialAndParallel(b, func(*testing.B) func(int, int) func(int) { return func(int, int) func(int) { return step } })
}
