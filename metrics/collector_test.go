package metrics_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/metrics"
)

func TestTwoGuardsInOneRegistry(t *testing.T) {
	now, registry := clock.NewFake(time.Unix(0, 0)), prometheus.NewPedanticRegistry()
	iam := guardtest.NewClient(awstest.Healthy)
	iam.Deny(guardtest.Rule{})
	register := func(leaseTable string) awstest.Clients {
		guard, err := kclguard.New(kclguard.Config{Stream: "orders", LeaseTable: leaseTable, Clock: now, Logger: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		t.Cleanup(guard.Close)
		require.NoError(t, registry.Register(metrics.NewCollector(guard)))
		return awstest.NewClients(guard.Wrap(awstest.Config(iam)))
	}
	named, unnamed := register("orders-app"), register("")

	require.Error(t, named.Call(t.Context(), "GetRecords"))
	require.Error(t, named.Call(t.Context(), "Query"))
	for i := range 30 {
		now.Advance(time.Second)
		require.Error(t, named.On(fmt.Sprint("tenant-", i)).Call(t.Context(), "PutItem"))
	}
	require.Error(t, unnamed.Call(t.Context(), "Scan"))
	now.Advance(90 * time.Second)
	require.Error(t, named.Call(t.Context(), "GetRecords"))

	require.NoError(t, testutil.GatherAndCompare(registry, strings.NewReader(`
# HELP kclguard_denials_total Calls that ended in a terminal code.
# TYPE kclguard_denials_total counter
kclguard_denials_total{code="AccessDeniedException",lease_table="",operation="Scan",service="DynamoDB",stream="orders"} 1
kclguard_denials_total{code="AccessDeniedException",lease_table="orders-app",operation="GetRecords",service="Kinesis",stream="orders"} 2
kclguard_denials_total{code="AccessDeniedException",lease_table="orders-app",operation="PutItem",service="DynamoDB",stream="orders"} 30
kclguard_denials_total{code="AccessDeniedException",lease_table="orders-app",operation="Query",service="DynamoDB",stream="orders"} 1
# HELP kclguard_state 1 for the consumer's current state, 0 for the others.
# TYPE kclguard_state gauge
kclguard_state{lease_table="",state="degraded",stream="orders"} 1
kclguard_state{lease_table="",state="failed",stream="orders"} 0
kclguard_state{lease_table="",state="running",stream="orders"} 0
kclguard_state{lease_table="",state="starting",stream="orders"} 0
kclguard_state{lease_table="",state="stopped",stream="orders"} 0
kclguard_state{lease_table="orders-app",state="degraded",stream="orders"} 0
kclguard_state{lease_table="orders-app",state="failed",stream="orders"} 1
kclguard_state{lease_table="orders-app",state="running",stream="orders"} 0
kclguard_state{lease_table="orders-app",state="starting",stream="orders"} 0
kclguard_state{lease_table="orders-app",state="stopped",stream="orders"} 0
# HELP kclguard_streak_age_seconds Time since the first denial of an open streak.
# TYPE kclguard_streak_age_seconds gauge
kclguard_streak_age_seconds{lease_table="",operation="Scan",role="absorbed",scope="other",service="DynamoDB",stream="orders"} 90
kclguard_streak_age_seconds{lease_table="orders-app",operation="GetRecords",role="essential",scope="stream",service="Kinesis",stream="orders"} 120
kclguard_streak_age_seconds{lease_table="orders-app",operation="PutItem",role="absorbed",scope="other",service="DynamoDB",stream="orders"} 119
kclguard_streak_age_seconds{lease_table="orders-app",operation="Query",role="essential",scope="index",service="DynamoDB",stream="orders"} 120
`), "kclguard_denials_total", "kclguard_state", "kclguard_streak_age_seconds"))
}

func TestProgressAndOtherErrors(t *testing.T) {
	now, backend := clock.NewFake(time.Unix(1000, 0)), guardtest.NewBackend()
	backend.AddStream("orders", 3)
	guard, err := kclguard.New(kclguard.Config{Stream: "orders", LeaseTable: "orders-app", Clock: now})
	require.NoError(t, err)
	defer guard.Close()
	kcl := awstest.NewKCL(t, guard.Wrap(awstest.Config(backend)), "me")
	kcl.List()
	kcl.Open(0, 1)
	now.Advance(10 * time.Second)
	kcl.Checkpoint(0)
	for _, code := range []string{guardtest.Throttled, "Made", "Up"} {
		allow := backend.Deny(guardtest.Rule{Code: code})
		kcl.Checkpoint(0)
		allow()
	}

	require.NoError(t, testutil.CollectAndCompare(metrics.NewCollector(guard), strings.NewReader(`
# HELP kclguard_errors_total Calls that ended in another error.
# TYPE kclguard_errors_total counter
kclguard_errors_total{code="ProvisionedThroughputExceededException",lease_table="orders-app",operation="PutItem",service="DynamoDB",stream="orders"} 1
kclguard_errors_total{code="other",lease_table="orders-app",operation="PutItem",service="DynamoDB",stream="orders"} 2
# HELP kclguard_shards_reading Shards that the worker reads.
# TYPE kclguard_shards_reading gauge
kclguard_shards_reading{lease_table="orders-app",stream="orders"} 2
# HELP kclguard_shards_stuck Shards that the worker believes that it owns, and does not read.
# TYPE kclguard_shards_stuck gauge
kclguard_shards_stuck{lease_table="orders-app",stream="orders"} 0
# HELP kclguard_last_read_timestamp_seconds Unix time of the last successful read.
# TYPE kclguard_last_read_timestamp_seconds gauge
kclguard_last_read_timestamp_seconds{lease_table="orders-app",stream="orders"} 1000
# HELP kclguard_last_checkpoint_timestamp_seconds Unix time of the last checkpoint.
# TYPE kclguard_last_checkpoint_timestamp_seconds gauge
kclguard_last_checkpoint_timestamp_seconds{lease_table="orders-app",stream="orders"} 1010
`), "kclguard_errors_total", "kclguard_shards_reading", "kclguard_shards_stuck",
		"kclguard_last_read_timestamp_seconds", "kclguard_last_checkpoint_timestamp_seconds"))
}

func TestAShardInTroubleShowsItsLagAndItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := guardtest.NewBackend()
		backend.AddStream("orders", 3)
		guard, err := kclguard.New(kclguard.Config{Stream: "orders", Logger: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		defer guard.Close()
		kcl, collector := awstest.NewKCL(t, guard.Wrap(backend.Config()), "me"), metrics.NewCollector(guard)
		require.Zero(t, testutil.CollectAndCount(collector, "kclguard_lag_seconds"), "none is known")
		kcl.List()
		kcl.Open(0)
		awstest.Pass(time.Hour)

		var want strings.Builder
		var names []string
		for _, m := range [][3]string{
			{"shards_open", "Shards that are there to be read, by this worker or a peer.", "3"},
			{"shards_unread", "Open shards that are known to have no reader.", "0"},
			{"lag_seconds", "The greatest lag of the shards that the worker reads.", "3600"},
			{"oldest_read_timestamp_seconds", "Unix time of the last read of the shard that the worker has left longest.", "946684800"},
			{"expiry_timestamp_seconds", "Unix time at which the oldest record of a shard in trouble leaves the stream.", "946771200"},
		} {
			names = append(names, "kclguard_"+m[0])
			fmt.Fprintf(&want, "# HELP kclguard_%s %s\n# TYPE kclguard_%[1]s gauge\nkclguard_%[1]s{lease_table=\"\",stream=\"orders\"} %[3]s\n", m[0], m[1], m[2])
		}
		require.NoError(t, testutil.CollectAndCompare(collector, strings.NewReader(want.String()), names...))
	})
}

// scrape returns each series as its name and its own labels' values.
func scrape(t *testing.T, collector prometheus.Collector) map[string]float64 {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collector)
	families, err := registry.Gather()
	require.NoError(t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			key := strings.TrimPrefix(family.GetName(), "kclguard_")
			for _, label := range m.GetLabel() {
				if label.GetName() != "stream" && label.GetName() != "lease_table" {
					key += " " + label.GetValue()
				}
			}
			values[key] = m.GetGauge().GetValue()
		}
	}
	return values
}

func newKCL(t *testing.T, shards int, cfg kclguard.Config) (*guardtest.Backend, *kclguard.Guard, *awstest.KCL) {
	t.Helper()
	backend := guardtest.NewBackend()
	backend.AddStream("orders", shards)
	cfg.Stream = "orders"
	cfg.Logger = slog.New(slog.DiscardHandler)
	guard, err := kclguard.New(cfg)
	require.NoError(t, err)
	t.Cleanup(guard.Close)
	return backend, guard, awstest.NewKCL(t, guard.Wrap(backend.Config()), "me")
}

func TestProblemsAreCountedBeyondThoseThatAreListed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, guard, kcl := newKCL(t, 30, kclguard.Config{})
		collector := metrics.NewCollector(guard)
		require.Subset(t, scrape(t, collector), map[string]float64{"problems hung": 0, "problems unread": 0, "problems behind": 0, "problems unwatched": 0})
		for shard := range 30 {
			kcl.Open(shard)
		}
		awstest.Pass(time.Hour)
		require.Subset(t, scrape(t, collector), map[string]float64{"problems hung": 30, "problems unread": 0})
	})
}

func TestAStopForAStuckShardCountsOnceAndIsRemembered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend, guard, kcl := newKCL(t, 1, kclguard.Config{})
		idle := func(aws.Config) (kclguard.Worker, error) {
			return kclguard.Func(func(ctx context.Context) error { <-ctx.Done(); return nil }), nil
		}
		go func() {
			_ = guard.Supervise(t.Context(), backend.Config(), idle, kclguard.SuperviseConfig{MinBackoff: 3 * time.Hour})
		}()
		synctest.Wait()
		kcl.List()
		kcl.Open(0)
		allow := backend.Deny(guardtest.Rule{Operations: []string{"UpdateItem"}})
		kcl.Release(0)
		allow()
		kcl.Look(0)
		left := float64(time.Now().Unix())
		awstest.Pass(time.Hour)

		series := scrape(t, metrics.NewCollector(guard))
		require.Subset(t, series, map[string]float64{"state failed": 1, "problems unread": 1})
		require.InDelta(t, left+4*60, series["last_stop_timestamp_seconds unread"], 5)
	})
}

func TestOnlyShardsThatWereReadHaveSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend, guard, kcl := newKCL(t, 4, kclguard.Config{Retention: 48 * time.Hour})
		start := float64(time.Now().Unix())
		backend.PutTo("orders", awstest.ShardID(0), "x")
		awstest.Pass(time.Minute)
		kcl.List()
		kcl.Take(0)
		kcl.Seek(0)
		require.NoError(t, kcl.Read(0)) // and hangs
		kcl.Open(1, 2)
		kcl.Finish(2)
		awstest.Pass(time.Minute)
		require.NoError(t, kcl.Read(1))
		kcl.Release(1)

		require.Equal(t, map[string]float64{
			"retention_seconds": 48 * 3600,
			"shard_position_timestamp_seconds " + awstest.ShardID(0): start,
			"shard_reading " + awstest.ShardID(0):                    1,
			"shard_position_timestamp_seconds " + awstest.ShardID(1): start + 120,
			"shard_moved_timestamp_seconds " + awstest.ShardID(1):    start + 120,
			"shard_reading " + awstest.ShardID(1):                    0,
			"shard_finished " + awstest.ShardID(2):                   1,
		}, scrape(t, metrics.NewShardCollector(guard)))
	})
}
