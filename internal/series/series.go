// Package series defines a guard's metrics once, for Prometheus and OpenTelemetry.
// No label takes text from a call or an error, so the number of series is bounded.
package series

import (
	"slices"
	"strings"
	"time"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/health"
)

// Metric is one metric, with its OpenTelemetry name.
type Metric struct {
	Name, Help string
	Counter    bool // and not a gauge
	Seconds    bool
	Labels     []string
	// Read emits each series, with its values for Labels.
	Read func(kclguard.Stats, Emit)
}

// Emit takes one series.
type Emit func(value float64, labels ...string)

var callLabels = []string{"service", "operation", "code"}

// All lists the metrics. Every series also has the labels stream and lease_table.
var All = []Metric{
	{Name: "kclguard.state", Help: "1 for the consumer's current state, 0 for the others.", Labels: []string{"state"}, Read: state},
	{Name: "kclguard.denials", Help: "Calls that ended in a terminal code.", Counter: true, Labels: callLabels,
		Read: func(s kclguard.Stats, emit Emit) { counts(s.Denials, emit) }},
	{Name: "kclguard.errors", Help: "Calls that ended in another error.", Counter: true, Labels: callLabels,
		Read: func(s kclguard.Stats, emit Emit) { counts(s.Errors, emit) }},
	{Name: "kclguard.streak.age", Help: "Time since the first denial of an open streak.", Seconds: true,
		Labels: []string{"service", "operation", "role", "scope"}, Read: streakAges},
	{Name: "kclguard.shards.reading", Help: "Shards that the worker reads.",
		Read: func(s kclguard.Stats, emit Emit) { emit(float64(s.Progress.ShardsReading)) }},
	{Name: "kclguard.shards.stuck", Help: "Shards that the worker believes that it owns, and does not read.",
		Read: func(s kclguard.Stats, emit Emit) { emit(float64(s.Progress.ShardsStuck)) }},
	{Name: "kclguard.shards.open", Help: "Shards that are there to be read, by this worker or a peer.",
		Read: func(s kclguard.Stats, emit Emit) { emit(float64(s.Progress.ShardsOpen)) }},
	{Name: "kclguard.shards.unread", Help: "Open shards that are known to have no reader.",
		Read: func(s kclguard.Stats, emit Emit) { emit(float64(s.Progress.ShardsUnread)) }},
	{Name: "kclguard.lag", Help: "The greatest lag of the shards that the worker reads.", Seconds: true, Read: lag},
	{Name: "kclguard.warnings", Help: "Faults that change no state.", Counter: true, Labels: []string{"warning"}, Read: warnings},
	{Name: "kclguard.expiry.timestamp", Help: "Unix time at which the oldest record of a shard in trouble leaves the stream.", Seconds: true, Read: expiry},
	{Name: "kclguard.oldest_read.timestamp", Help: "Unix time of the last read of the shard that the worker has left longest.", Seconds: true,
		Read: func(s kclguard.Stats, emit Emit) { timestamp(s.Progress.OldestRead, emit) }},
	{Name: "kclguard.last_read.timestamp", Help: "Unix time of the last successful read.", Seconds: true,
		Read: func(s kclguard.Stats, emit Emit) { timestamp(s.Progress.LastRead, emit) }},
	{Name: "kclguard.last_checkpoint.timestamp", Help: "Unix time of the last checkpoint.", Seconds: true,
		Read: func(s kclguard.Stats, emit Emit) { timestamp(s.Progress.LastCheckpoint, emit) }},
}

func state(stats kclguard.Stats, emit Emit) {
	for _, state := range []health.State{health.Starting, health.Running, health.Degraded, health.Failed, health.Stopped} {
		var value float64
		if state == stats.State {
			value = 1
		}
		emit(value, string(state))
	}
}

func counts(byKey map[kclguard.DenialKey]uint64, emit Emit) {
	for key, count := range byKey {
		emit(float64(count), key.Service, key.Operation, key.Code)
	}
}

// lag emits nothing while none is known, as zero would be a guess.
func lag(stats kclguard.Stats, emit Emit) {
	if seconds := stats.Progress.LagSeconds; seconds != nil {
		emit(*seconds)
	}
}

func warnings(stats kclguard.Stats, emit Emit) {
	for name, count := range stats.Warnings {
		emit(float64(count), name)
	}
}

func expiry(stats kclguard.Stats, emit Emit) {
	var soonest time.Time
	if stats.Failure != nil {
		soonest = stats.Failure.ExpiresAt
	}
	for _, p := range stats.Problems {
		if soonest.IsZero() || !p.ExpiresAt.IsZero() && p.ExpiresAt.Before(soonest) {
			soonest = p.ExpiresAt
		}
	}
	timestamp(soonest, emit)
}

func timestamp(t time.Time, emit Emit) {
	if !t.IsZero() {
		emit(float64(t.Unix()))
	}
}

func streakAges(stats kclguard.Stats, emit Emit) {
	sent := map[[4]string]bool{}
	for _, p := range stats.Problems { // oldest first, so of those with the same labels the oldest is sent
		labels := [4]string{p.Service, p.Operation, string(p.Role), scope(p.Target, stats)}
		if p.Kind != "" && !sent[labels] {
			sent[labels] = true
			emit(stats.Time.Sub(p.Since).Seconds(), labels[:]...)
		}
	}
}

// scope stands in for the resource's name, of which there can be any number.
func scope(target string, stats kclguard.Stats) string {
	path, _, onIndex := strings.Cut(target, "/index/")
	table, onTable := strings.CutPrefix(path, "table/")
	own := onTable && (stats.LeaseTable == "" || table == stats.LeaseTable || slices.Contains(stats.OtherTables, table))
	switch {
	case target == "stream/"+stats.Stream:
		return "stream"
	case own && onIndex:
		return "index"
	case own:
		return "table"
	default:
		return "other"
	}
}
