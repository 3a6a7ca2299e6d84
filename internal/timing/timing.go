// Package timing names every duration that the rules use, gives its reason, and derives it from
// the user's settings. No rule works one out for itself.
package timing

import (
	"cmp"
	"time"
)

// Settings are the durations that a user can set. kclguard.Config describes them.
type Settings struct {
	Threshold    time.Duration
	SyncInterval time.Duration // zero unless the user has set it
	MaxBatchTime time.Duration
	MaxLag       time.Duration
	Retention    time.Duration // zero unless the user has set it

	// Syncs stands in for a SyncInterval of zero. It may be nil.
	Syncs *Syncs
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
	// ReaderLookInterval is how often the goroutine of a reader that stays away is looked for again.
	ReaderLookInterval = time.Minute

	// ShortestRetention is the least that a stream can have, so an expiry that goes by it is never too late.
	ShortestRetention = 24 * time.Hour
	// LateTrim is by how much a record may outlive the retention, by the host's clock, and not disprove it.
	LateTrim = 5 * time.Minute

	// LagSpan is how long a lag gets to show that it shrinks. It is longer than a pause between two
	// readers, and than most bursts.
	LagSpan = 20 * time.Minute
	// LagMemory is how long a lag is worth comparing with, and so the longest that a span can get.
	LagMemory = time.Hour

	// QuickRead is a time from one read to the next that leaves no room for more reads. Kinesis allows five a second.
	QuickRead = 400 * time.Millisecond

	// NoGap is how soon after its position a shard may be opened at LATEST, and count as having lost nothing.
	NoGap = time.Second
	// PeersLag is how far an earlier process is taken to have been behind, when it last renewed a lease. It
	// is short, since nothing shows that the consumer wanted the records from before that process.
	PeersLag = time.Minute
	// FarBack is more than a consumer repeats when it goes back to a recent checkpoint.
	FarBack = 20 * time.Minute
	// Unsaved is how long records may go without a checkpoint.
	Unsaved = time.Hour
	// RecurrenceGap is how close together signs of a second reader must be, to be no chance.
	RecurrenceGap = 30 * time.Minute
	// SlowStart is a wait for a shard's first reader that the operator must know of.
	SlowStart = 10 * time.Minute
)

// Tick is how often the judge looks at what time alone decides. It is shorter than a second
// only for the thresholds of tests.
func (s Settings) Tick() time.Duration { return min(time.Second, s.Threshold/4) }

// Sync is the time from one shard sync to the next.
func (s Settings) Sync() time.Duration { return cmp.Or(s.SyncInterval, s.Syncs.measured(), usualSync) }

// slowSync is for the durations that lead to a stop. The application may list shards too, so a measurement
// only lengthens them, and only if the KCL's default cannot explain it.
func (s Settings) slowSync() time.Duration {
	if s.SyncInterval == 0 && s.Sync() <= longestUsualSync {
		return usualSync
	}
	return s.Sync()
}

// ResetGap is the longest pause within a streak, and the longest silence that is not a stall.
// It is twice the threshold, so that a call which is retried more slowly than the threshold is
// still reported. It is at least four syncs, since the Go KCL waits for up to three after a
// failed ListShards.
func (s Settings) ResetGap() time.Duration { return max(2*s.Threshold, 4*s.slowSync()) }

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

// LastBatch is how long a worker that was told to stop may show no move, before it counts as not
// stopping. It is at least two syncs, since the Go KCL can sleep for one and a half before it notices.
func (s Settings) LastBatch() time.Duration { return max(s.MaxBatchTime, 2*s.slowSync()) }

// Overdue is from when on the guard looks for a reader that stays away. By the time that the fleet's alert
// fires, the answer is there.
func (s Settings) Overdue() time.Duration { return min(s.MaxBatchTime, IteratorLifetime) }

// BeforeAnyFinding is the lag at which the guard asks for the retention, so that the first report has it.
func (s Settings) BeforeAnyFinding() time.Duration { return min(s.MaxBatchTime, s.ResetGap()) * 9 / 10 }

// Rewind is how far a shard is opened at most, in place of LATEST, before the furthest that a reader
// has got. Older records were in a batch that has ended.
func (s Settings) Rewind() time.Duration { return s.MaxBatchTime }

// LeaseGrace is how long after its timeout a peer's lease still counts as live. A fan-out reader
// renews only between batches. The reset gap comes off, since an unread shard must then still last.
func (s Settings) LeaseGrace(fanOut bool) time.Duration {
	if fanOut {
		return max(s.Tick(), s.MaxBatchTime-s.ResetGap())
	}
	return s.Tick()
}

// FreshLease is how long ago a lease may have been seen for a worker to be stopped over it. It
// spans the tick that follows a probe.
func (s Settings) FreshLease() time.Duration { return 2 * s.Tick() }

// TimeToTake is how long a worker gets to take a lease that it has just found free.
func (s Settings) TimeToTake() time.Duration { return s.Sync() / 2 }

// SignLifetime is how long a sign that a shard has no reader is of use. The Go KCL takes one shard
// at each sync, in any order, so it may need a few rounds to come back to one.
func (s Settings) SignLifetime(openShards int) time.Duration {
	round := time.Duration(openShards) * s.Sync()
	return max(s.Lasting(), 3*round)
}

// LagRecovery is by how much the lag of a shard that is behind must shrink, which is more than
// the jitter of a steady lag.
func (s Settings) LagRecovery() time.Duration { return s.MaxLag / 30 }

// Wakefulness is how long after the last call the judge keeps ticking. By then every symptom
// that silence can cause has shown.
func (s Settings) Wakefulness() time.Duration { return s.MaxBatchTime + s.ResetGap() }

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

// OnTheWall returns t as the host's clock would put it now. A time that was read before the clock
// was set still has the old wall reading.
func OnTheWall(t, now time.Time) time.Time { return now.Add(t.Sub(now)) }
