package kclguard

import (
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/redact"
	"github.com/kclguard/kclguard/internal/symptom"
)

// Stats is what a metrics system needs from a guard. Package metrics serves it to
// Prometheus, and package otelmetrics to OpenTelemetry.
type Stats struct {
	// Status lists every denial, and not only the first 20.
	health.Status
	// LeaseTable is the name from the Config, if any, so it never changes. OtherTables has the
	// others from the Config, and then those that the guard has learned.
	LeaseTable  string
	OtherTables []string
	// Time is the present on the guard's clock, from which to tell a problem's age.
	Time time.Time
	// Denials counts the worker's denied calls since New. It has few keys, since a
	// code must be one of Config.Codes.
	Denials map[DenialKey]uint64
	// Errors counts its calls that failed in another way. It has few keys too: a code
	// that is not one of the common ones, or no code, counts as "other".
	Errors map[DenialKey]uint64
	// Warnings counts, since New, the faults that change no state. It always has the keys
	// "skipped_records", "replayed_records", "second_reader", "unsaved_records", "slow_start"
	// and "lease_lapsed".
	Warnings map[string]uint64
	// LastStop is when the guard last stopped a worker, or zero. LastStopSymptom is the symptom
	// for which it did, and is empty for a lock-out. Unlike the failure, they stay.
	LastStop        time.Time
	LastStopSymptom health.Symptom
	// Retention is how long the stream is taken to keep records: see [Config.Retention]. It is zero if a read has disproved that.
	Retention time.Duration
}

// ShardStats is how far this process has got with a shard. The stats of a fleet's processes can be
// put together, to find a shard that none of them moves. A time that is not known is zero.
type ShardStats struct {
	Shard string
	// Position is when the oldest record that is not known to be processed arrived. It is not
	// known once a peer has the shard. MovedAt is when the shard was last seen to get further.
	Position, MovedAt time.Time
	// Reading is set while the worker has a reader for the shard, even one that hangs. Finished
	// is set once the shard has been processed to its end, and then nothing else is.
	Reading, Finished bool
}

// ShardStats returns the stats of the shards that this process reads or has read, in the order of their IDs.
func (g *Guard) ShardStats() []ShardStats {
	var shards []ShardStats
	for _, mark := range g.judge.Marks() {
		mark.Shard = redact.Text(mark.Shard)
		shards = append(shards, ShardStats(mark))
	}
	return shards
}

// DenialKey is what denials and errors are counted by.
type DenialKey struct{ Service, Operation, Code string }

// Stats returns the guard's figures.
func (g *Guard) Stats() Stats {
	stats := Stats{
		Status:     g.reporter.status(math.MaxInt),
		LeaseTable: arns.Name(g.cfg.LeaseTable),
		Time:       g.cfg.Clock.Now(),
		Retention:  g.judge.Retention(),
	}
	for _, table := range slices.Concat(g.cfg.OtherTables, g.judge.LearnedTables()) {
		stats.OtherTables = append(stats.OtherTables, arns.Name(table))
	}
	stats.LastStop, stats.LastStopSymptom = g.reporter.lastStop()
	stats.Denials, stats.Errors = g.counters.snapshot()
	stats.Warnings = map[string]uint64{}
	counts := g.judge.Warnings()
	for warning, w := range symptom.Warnings {
		if w.Name != "" {
			stats.Warnings[w.Name] += counts[warning]
		}
	}
	return stats
}

// commonCodes bounds the keys, since a code is text from the network.
var commonCodes = []string{
	"ProvisionedThroughputExceededException", "ThrottlingException", "LimitExceededException", "RequestLimitExceeded",
	"KMSThrottlingException", "KMSInvalidStateException", "ExpiredTokenException", "ExpiredToken", "ExpiredIteratorException",
	"ResourceNotFoundException", "ResourceInUseException", "ValidationException", "InvalidArgumentException",
	"InternalServerError", "InternalFailure", "InternalFailureException", "ServiceUnavailable",
}

type counters struct {
	mu              sync.Mutex
	denials, errors map[DenialKey]uint64
}

func (c *counters) add(o *fact.Observation) {
	key, counts := DenialKey{o.Call.Service, o.Call.Operation, o.Class.Code}, &c.errors
	switch {
	case o.Outcome == detector.Denied:
		counts = &c.denials
	case !slices.Contains(commonCodes, key.Code):
		key.Code = "other"
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if *counts == nil {
		*counts = map[DenialKey]uint64{}
	}
	(*counts)[key]++
}

func (c *counters) snapshot() (denials, errors map[DenialKey]uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.denials), maps.Clone(c.errors)
}
