// Package timing names every duration that the rules use, gives its reason, and derives it from
// the user's settings. No rule works one out for itself.
package timing

import "time"

// Settings are the durations that a user can set. kclguard.Config describes them.
type Settings struct {
	Threshold    time.Duration
	SyncInterval time.Duration
	MaxBatchTime time.Duration
	MaxLag       time.Duration
	Retention    time.Duration
}

// The fixed durations.
const (
	// IteratorLifetime is the longest batch after which a consumer can read on without a new iterator.
	IteratorLifetime = 5 * time.Minute
	// LongestPace keeps one long outage from being taken for a consumer's pause between two reads.
	LongestPace = time.Hour
	// ClockSkew is how far the host's clock may be ahead of the one that stamps the records.
	ClockSkew = 5 * time.Second
	// LeaseProbeInterval is how often the lease of a shard that looks stuck is probed again.
	LeaseProbeInterval = 30 * time.Second
	// LateRenewal is by how much a lease may run out before that counts as a lapse.
	LateRenewal = time.Second
	// FiguresRefresh is how often the figures in the message of a shard that is behind are renewed.
	FiguresRefresh = time.Minute
)

// Tick is how often the judge looks at what time alone decides. It is shorter than a second
// only for the thresholds of tests.
func (s Settings) Tick() time.Duration { return min(time.Second, s.Threshold/4) }

// ResetGap is the longest pause within a streak, and the longest silence that is not a stall.
// It is twice the threshold, so that a call which is retried more slowly than the threshold is
// still reported. It is at least four syncs, since the Go KCL waits for up to three after a
// failed ListShards.
func (s Settings) ResetGap() time.Duration { return max(2*s.Threshold, 4*s.SyncInterval) }

// BetweenReads is how long a read shows that a shard has a reader, where no lease shows it. After
// a read with records, the consumer gets the time that its iterator gives it.
func (s Settings) BetweenReads(inBatch bool) time.Duration {
	if inBatch {
		return s.Threshold + IteratorLifetime
	}
	return s.Threshold
}

// Patience is how long a consumer whose batches are out of sight may go without a read, and still
// count as reading. Twice its longest pause so far allows for one that polls slowly.
func (s Settings) Patience(inBatch bool, longestPause time.Duration) time.Duration {
	return max(s.BetweenReads(inBatch), min(2*longestPause, LongestPace))
}

// Lasting is how long a symptom must last. It leaves a worker several syncs to cure it.
func (s Settings) Lasting() time.Duration { return 2 * s.ResetGap() }

// Hang is how long a reader may stay away with a batch. This is what MaxBatchTime means. The
// durations below that use it follow from that.
func (s Settings) Hang() time.Duration { return s.MaxBatchTime }

// Idle is how long a consumer may read no shard at all. Every shard may be in a batch.
func (s Settings) Idle() time.Duration { return s.Hang() }

// LagLifetime is how long a read's lag is still of use. The next is due within a batch.
func (s Settings) LagLifetime() time.Duration { return s.Hang() }

// Rewind is how far a carried position goes back before the last read. Older records were in a
// batch that has ended.
func (s Settings) Rewind() time.Duration { return s.Hang() }

// LeaseGrace is how long after its timeout a peer's lease still counts as live. A fan-out reader
// renews only between batches. The reset gap comes off, since an unread shard must then still last.
func (s Settings) LeaseGrace(fanOut bool) time.Duration {
	if fanOut {
		return max(s.Tick(), s.Hang()-s.ResetGap())
	}
	return s.Tick()
}

// FreshLease is how long ago a lease may have been seen for a worker to be stopped over it. It
// spans the tick that follows a probe.
func (s Settings) FreshLease() time.Duration { return 2 * s.Tick() }

// TimeToTake is how long a worker gets to take a lease that it has just found free.
func (s Settings) TimeToTake() time.Duration { return s.SyncInterval / 2 }

// SignLifetime is how long a sign that a shard has no reader is of use. The Go KCL takes one shard
// at each sync, in any order, so it may need a few rounds to come back to one.
func (s Settings) SignLifetime(openShards int) time.Duration {
	round := time.Duration(openShards) * s.SyncInterval
	return max(s.Lasting(), 3*round)
}

// LagRecovery is by how much the lag of a shard that is behind must shrink, which is more than
// the jitter of a steady lag.
func (s Settings) LagRecovery() time.Duration { return s.MaxLag / 3 }

// Wakefulness is how long after the last call the judge keeps ticking. By then every symptom
// that silence can cause has shown.
func (s Settings) Wakefulness() time.Duration { return s.Hang() + s.ResetGap() }

// Earlier returns the earlier of two times, of those that are not zero.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
