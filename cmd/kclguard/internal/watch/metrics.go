package watch

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// figures are what a round has found of a consumer. They are never changed.
type figures struct {
	// lastSuccess is the time by which the table and every shard had been seen.
	lastSuccess time.Time
	expiresAt   time.Time
	retention   time.Duration
	open        int
	showsOwners bool
	shards      map[string]shardFigures
}

type shardFigures struct {
	hasReader bool
	// These are served until expiresAt, which is zero while they are not known.
	position, movedAt time.Time
	lag               time.Duration
	expiresAt         time.Time
}

// greatestLag is known only if every shard's is.
func (f *figures) greatestLag(now time.Time) (lag time.Duration, shard string, known bool) {
	for id, sh := range f.shards {
		if now.After(sh.expiresAt) {
			return 0, "", false
		}
		if sh.lag > lag {
			lag, shard = sh.lag, id
		}
	}
	return lag, shard, true
}

// metric is a gauge.
type metric struct{ name, help string }

// All but the first have the same name and meaning as a guard's.
var (
	lastSuccess = metric{"kclguard_watch_last_success_timestamp_seconds", "Unix time at which the consumer's table and all its shards were last seen, or 0."}
	lag         = metric{"kclguard_lag_seconds", "The greatest lag of the consumer's shards."}
	shardsOpen  = metric{"kclguard_shards_open", "Shards that are there to be read."}
	retention   = metric{"kclguard_retention_seconds", "The stream's retention."}
	position    = metric{"kclguard_shard_position_timestamp_seconds", "Unix time at which the shard's oldest record after the checkpoint arrived."}
	moved       = metric{"kclguard_shard_moved_timestamp_seconds", "Unix time at which the shard last got further, or had no reason to."}
	reading     = metric{"kclguard_shard_reading", "1 while the shard has an owner that seems alive, else 0."}
)

// Describe describes nothing, since only some consumers have the label application.
func (w *Watcher) Describe(chan<- *prometheus.Desc) {}

// Collect serves the last figures of each consumer, unless they have expired.
func (w *Watcher) Collect(ch chan<- prometheus.Metric) {
	for _, s := range w.streams {
		for _, c := range s.consumers {
			c.collect(ch, time.Now())
		}
	}
}

func (c *consumer) collect(ch chan<- prometheus.Metric, now time.Time) {
	gauge := func(m metric, labels ...string) func(float64, ...string) {
		desc := prometheus.NewDesc(m.name, m.help, labels, c.labels)
		return func(value float64, values ...string) {
			ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, values...)
		}
	}

	f := c.figures.Load()
	gauge(lastSuccess)(unixSeconds(f.lastSuccess))
	if now.After(f.expiresAt) {
		return
	}
	gauge(shardsOpen)(float64(f.open))
	if f.retention > 0 {
		gauge(retention)(f.retention.Seconds())
	}
	if greatest, _, known := f.greatestLag(now); known {
		gauge(lag)(greatest.Seconds())
	}

	setPosition, setMoved, setReading := gauge(position, "shard"), gauge(moved, "shard"), gauge(reading, "shard")
	for id, sh := range f.shards {
		if f.showsOwners {
			setReading(oneIf(sh.hasReader), id)
		}
		if !now.After(sh.expiresAt) {
			setPosition(unixSeconds(sh.position), id)
			setMoved(unixSeconds(sh.movedAt), id)
		}
	}
}

func unixSeconds(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMilli()) / 1000
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
