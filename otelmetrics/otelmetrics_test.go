package otelmetrics_test

import (
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/otelmetrics"
)

// recorder stands in for OpenTelemetry's SDK, which stays out of go.mod.
type recorder struct {
	noop.MeterProvider
	noop.Observer
	refusal  error
	callback metric.Callback
	series   []string
}

type meter struct {
	noop.Meter
	*recorder
}

type gauge struct {
	noop.Float64ObservableGauge
	text string
}

type counter struct {
	noop.Float64ObservableCounter
	text string
}

func (g gauge) String() string   { return g.text }
func (c counter) String() string { return c.text }

func (r *recorder) Meter(string, ...metric.MeterOption) metric.Meter { return meter{recorder: r} }

func (m meter) Float64ObservableGauge(name string, options ...metric.Float64ObservableGaugeOption) (metric.Float64ObservableGauge, error) {
	return gauge{text: fmt.Sprintf("gauge %s[%s]", name, metric.NewFloat64ObservableGaugeConfig(options...).Unit())}, m.refusal
}

func (m meter) Float64ObservableCounter(name string, _ ...metric.Float64ObservableCounterOption) (metric.Float64ObservableCounter, error) {
	return counter{text: "counter " + name}, nil
}

func (m meter) RegisterCallback(callback metric.Callback, _ ...metric.Observable) (metric.Registration, error) {
	m.callback = callback
	return noop.Registration{}, nil
}

func (r *recorder) ObserveFloat64(instrument metric.Float64Observable, value float64, options ...metric.ObserveOption) {
	attributes := metric.NewObserveConfig(options).Attributes()
	r.series = append(r.series, fmt.Sprint(instrument, " ", attributes.Encoded(attribute.DefaultEncoder()), " ", value))
}

func TestTheInstrumentsShowWhatTheGuardKnows(t *testing.T) {
	now, iam := clock.NewFake(time.Unix(1000, 0)), guardtest.NewClient(awstest.Healthy)
	guard, err := kclguard.New(kclguard.Config{Stream: "orders", LeaseTable: "orders-app", Clock: now, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer guard.Close()
	r := &recorder{}
	_, err = otelmetrics.Register(r, guard)
	require.NoError(t, err)

	clients := awstest.NewClients(guard.Wrap(awstest.Config(iam)))
	require.NoError(t, clients.Call(t.Context(), "GetRecords"))
	iam.Deny(guardtest.Rule{})
	require.Error(t, clients.Call(t.Context(), "Scan"))
	now.Advance(time.Minute)

	require.NoError(t, r.callback(t.Context(), r))
	assert.Subset(t, r.series, []string{
		"gauge kclguard.state[] lease_table=orders-app,state=degraded,stream=orders 1",
		"gauge kclguard.state[] lease_table=orders-app,state=running,stream=orders 0",
		"counter kclguard.denials code=AccessDeniedException,lease_table=orders-app,operation=Scan,service=DynamoDB,stream=orders 1",
		"gauge kclguard.streak.age[s] lease_table=orders-app,operation=Scan,role=absorbed,scope=table,service=DynamoDB,stream=orders 60",
		"gauge kclguard.shards.stuck[] lease_table=orders-app,stream=orders 0",
		"gauge kclguard.shards.open[] lease_table=orders-app,stream=orders 0",
		"gauge kclguard.shards.unread[] lease_table=orders-app,stream=orders 0",
		"counter kclguard.warnings lease_table=orders-app,stream=orders,warning=lease_lapsed 0",
		"gauge kclguard.last_read.timestamp[s] lease_table=orders-app,stream=orders 1000",
	})

	_, err = otelmetrics.Register(&recorder{refusal: errors.New("no")}, guard)
	require.EqualError(t, err, "otelmetrics: creating kclguard.state: no")
}

func TestTheSeriesOfEachShard(t *testing.T) {
	backend := guardtest.NewBackend()
	backend.AddStream("orders", 2)
	guard, err := kclguard.New(kclguard.Config{Stream: "orders", Clock: clock.NewFake(time.Unix(1000, 0))})
	require.NoError(t, err)
	defer guard.Close()
	r := &recorder{}
	_, err = otelmetrics.RegisterShards(r, guard)
	require.NoError(t, err)
	awstest.NewKCL(t, guard.Wrap(backend.Config()), "me").Open(1)

	require.NoError(t, r.callback(t.Context(), r))
	assert.Equal(t, []string{
		"gauge kclguard.shard.position.timestamp[s] lease_table=,shard=shardId-000000000001,stream=orders 1000",
		"gauge kclguard.shard.moved.timestamp[s] lease_table=,shard=shardId-000000000001,stream=orders 1000",
		"gauge kclguard.shard.reading[] lease_table=,shard=shardId-000000000001,stream=orders 1",
		"gauge kclguard.retention[s] lease_table=,stream=orders 86400",
	}, r.series)
}
