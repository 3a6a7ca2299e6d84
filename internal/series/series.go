// Package series defines a guard's metrics once, for Prometheus and OpenTelemetry.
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
	// read emits each series, with its values for Labels.
	read func(figures, Emit)
}

// Emit takes one series.
type Emit func(value float64, labels ...string)

// Set is metrics that are served together. Every series also has the labels stream and lease_table.
type Set struct {
	Metrics  []Metric
	perShard bool
}

// figures is what a guard says at one scrape.
type figures struct {
	kclguard.Stats
	shards []kclguard.ShardStats
}

// Read emits every series, with the index of its metric.
func (set Set) Read(guard *kclguard.Guard, emit func(metric int, value float64, labels []string)) {
	f := figures{Stats: guard.Stats()}
	if set.perShard {
		f.shards = guard.ShardStats()
	}
	for i, m := range set.Metrics {
		m.read(f, func(value float64, labels ...string) { emit(i, value, labels) })
	}
}

var callLabels = []string{"service", "operation", "code"}

// Guard has a bounded number of series, since no label takes text from a call or an error.
var Guard = Set{Metrics: []Metric{
	{Name: "kclguard.state", Help: "1 for the consumer's current state, 0 for the others.", Labels: []string{"state"}, read: state},
	{Name: "kclguard.denials", Help: "Calls that ended in a terminal code.", Counter: true, Labels: callLabels,
		read: func(s figures, emit Emit) { counts(s.Denials, emit) }},
	{Name: "kclguard.errors", Help: "Calls that ended in another error.", Counter: true, Labels: callLabels,
		read: func(s figures, emit Emit) { counts(s.Errors, emit) }},
	{Name: "kclguard.streak.age", Help: "Time since the first denial of an open streak.", Seconds: true,
		Labels: []string{"service", "operation", "role", "scope"}, read: streakAges},
	{Name: "kclguard.shards.reading", Help: "Shards that the worker reads.",
		read: func(s figures, emit Emit) { emit(float64(s.Progress.ShardsReading)) }},
	{Name: "kclguard.shards.stuck", Help: "Shards that the worker believes that it owns, and does not read.",
		read: func(s figures, emit Emit) { emit(float64(s.Progress.ShardsStuck)) }},
	{Name: "kclguard.shards.open", Help: "Shards that are there to be read, by this worker or a peer.",
		read: func(s figures, emit Emit) { emit(float64(s.Progress.ShardsOpen)) }},
	{Name: "kclguard.shards.unread", Help: "Open shards that are known to have no reader.",
		read: func(s figures, emit Emit) { emit(float64(s.Progress.ShardsUnread)) }},
	{Name: "kclguard.lag", Help: "The greatest lag of the shards that the worker reads.", Seconds: true, read: lag},
	{Name: "kclguard.warnings", Help: "Faults that change no state.", Counter: true, Labels: []string{"warning"}, read: warnings},
	{Name: "kclguard.expiry.timestamp", Help: "Unix time at which the oldest record of a shard in trouble leaves the stream.", Seconds: true, read: expiry},
	{Name: "kclguard.oldest_read.timestamp", Help: "Unix time of the last read of the shard that the worker has left longest.", Seconds: true,
		read: func(s figures, emit Emit) { timestamp(s.Progress.OldestRead, emit) }},
	{Name: "kclguard.last_read.timestamp", Help: "Unix time of the last successful read.", Seconds: true,
		read: func(s figures, emit Emit) { timestamp(s.Progress.LastRead, emit) }},
	{Name: "kclguard.last_checkpoint.timestamp", Help: "Unix time of the last checkpoint.", Seconds: true,
		read: func(s figures, emit Emit) { timestamp(s.Progress.LastCheckpoint, emit) }},
	{Name: "kclguard.problems", Help: "Problems with a symptom.", Labels: []string{"symptom"}, read: problems},
	{Name: "kclguard.last_stop.timestamp", Help: "Unix time at which the guard last stopped a worker. The symptom is empty for a lock-out.", Seconds: true,
		Labels: []string{"symptom"}, read: func(s figures, emit Emit) { timestamp(s.LastStop, emit, string(s.LastStopSymptom)) }},
}}

// problems counts a failure too, unless the same problem is still listed.
func problems(stats figures, emit Emit) {
	for _, symptom := range []health.Symptom{health.Unread, health.Hung, health.Behind, health.Unwatched} {
		count := stats.MoreProblems[string(symptom)]
		for _, p := range stats.Problems {
			if p.Symptom == symptom {
				count++
			}
		}
		if stats.Failure != nil && stats.Failure.Symptom == symptom {
			count = max(count, 1)
		}
		emit(float64(count), string(symptom))
	}
}

func state(stats figures, emit Emit) {
	for _, state := range []health.State{health.Starting, health.Running, health.Degraded, health.Failed, health.Stopped} {
		emit(oneIf(state == stats.State), string(state))
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func counts(byKey map[kclguard.DenialKey]uint64, emit Emit) {
	for key, count := range byKey {
		emit(float64(count), key.Service, key.Operation, key.Code)
	}
}

// lag emits nothing while none is known, as zero would be a guess.
func lag(stats figures, emit Emit) {
	if seconds := stats.Progress.LagSeconds; seconds != nil {
		emit(*seconds)
	}
}

func warnings(stats figures, emit Emit) {
	for name, count := range stats.Warnings {
		emit(float64(count), name)
	}
}

func expiry(stats figures, emit Emit) {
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

func timestamp(t time.Time, emit Emit, labels ...string) {
	if !t.IsZero() {
		emit(float64(t.Unix()), labels...)
	}
}

func streakAges(stats figures, emit Emit) {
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
func scope(target string, stats figures) string {
	path, _, onIndex := strings.Cut(target, "/index/")
	table, onTable := strings.CutPrefix(path, "table/")
	own := onTable && (table == stats.LeaseTable || slices.Contains(stats.OtherTables, table))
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
