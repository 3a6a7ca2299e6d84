// Package metrics serves a guard's figures to Prometheus. Only a program that
// imports it links client_golang.
//
// docs/operating.md lists the metrics, and deploy/alerts.yaml has rules for them. Every series
// has the labels stream and lease_table.
package metrics

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/internal/series"
)

// NewCollector returns a collector for one guard. The collectors of guards that
// differ in stream or lease table can share a registry. No label takes text from a call or
// an error, so the number of series is bounded.
func NewCollector(guard *kclguard.Guard) prometheus.Collector {
	return newCollector(guard, series.Guard)
}

// NewShardCollector returns a collector of [kclguard.Guard.ShardStats], to register beside
// [NewCollector]. It has up to three series for each shard that this process reads or has read.
// With them, an alert can name a shard that stands still within minutes.
func NewShardCollector(guard *kclguard.Guard) prometheus.Collector {
	return newCollector(guard, series.Shards)
}

type collector struct {
	guard   *kclguard.Guard
	set     series.Set
	metrics []metric // in the order of the set's
}

type metric struct {
	desc      *prometheus.Desc
	valueType prometheus.ValueType
}

func newCollector(guard *kclguard.Guard, set series.Set) *collector {
	c, stats := &collector{guard: guard, set: set}, guard.Stats()
	for _, m := range set.Metrics {
		name, valueType := strings.ReplaceAll(m.Name, ".", "_"), prometheus.GaugeValue
		if m.Seconds {
			name += "_seconds"
		}
		if m.Counter {
			name += "_total"
			valueType = prometheus.CounterValue
		}
		desc := prometheus.NewDesc(name, m.Help, m.Labels, prometheus.Labels{"stream": stats.Stream, "lease_table": stats.LeaseTable})
		c.metrics = append(c.metrics, metric{desc, valueType})
	}
	return c
}

func (c *collector) Describe(ch chan<- *prometheus.Desc) {
	for _, m := range c.metrics {
		ch <- m.desc
	}
}

func (c *collector) Collect(ch chan<- prometheus.Metric) {
	c.set.Read(c.guard, func(i int, value float64, labels []string) {
		ch <- prometheus.MustNewConstMetric(c.metrics[i].desc, c.metrics[i].valueType, value, labels...)
	})
}
