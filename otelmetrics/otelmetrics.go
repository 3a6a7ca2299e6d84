// Package otelmetrics serves a guard's figures to OpenTelemetry. Only a program that
// imports it links OpenTelemetry.
//
// The instruments are those of package metrics, with the same attributes. docs/operating.md lists them.
package otelmetrics

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/internal/series"
)

// Register has the provider observe a guard, until the registration is undone.
// Guards that differ in stream or lease table can share a provider.
func Register(provider metric.MeterProvider, guard *kclguard.Guard) (metric.Registration, error) {
	return register(provider, guard, series.Guard)
}

// RegisterShards is like [Register], for [kclguard.Guard.ShardStats]. It has up to three series
// for each shard that this process reads or has read.
func RegisterShards(provider metric.MeterProvider, guard *kclguard.Guard) (metric.Registration, error) {
	return register(provider, guard, series.Shards)
}

func register(provider metric.MeterProvider, guard *kclguard.Guard, set series.Set) (metric.Registration, error) {
	meter := provider.Meter("github.com/kclguard/kclguard")
	var instruments []metric.Float64Observable
	var observables []metric.Observable
	for _, m := range set.Metrics {
		instrument, err := newInstrument(meter, m)
		if err != nil {
			return nil, fmt.Errorf("otelmetrics: creating %s: %w", m.Name, err)
		}
		instruments = append(instruments, instrument)
		observables = append(observables, instrument)
	}

	stats := guard.Stats()
	return meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		set.Read(guard, func(i int, value float64, labels []string) {
			attributes := []attribute.KeyValue{attribute.String("stream", stats.Stream), attribute.String("lease_table", stats.LeaseTable)}
			for j, label := range labels {
				attributes = append(attributes, attribute.String(set.Metrics[i].Labels[j], label))
			}
			observer.ObserveFloat64(instruments[i], value, metric.WithAttributes(attributes...))
		})
		return nil
	}, observables...)
}

func newInstrument(meter metric.Meter, m series.Metric) (metric.Float64Observable, error) {
	help := metric.WithDescription(m.Help)
	switch {
	case m.Counter:
		return meter.Float64ObservableCounter(m.Name, help)
	case m.Seconds:
		return meter.Float64ObservableGauge(m.Name, help, metric.WithUnit("s"))
	default:
		return meter.Float64ObservableGauge(m.Name, help)
	}
}
