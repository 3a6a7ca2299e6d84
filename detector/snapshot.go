package detector

import (
	"time"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/internal/judge/lockout"
	"github.com/kclguard/kclguard/internal/shards"
)

// Streak is a run of denials of one call or, if Class is not terminal, a run of
// other errors. The second sort never leads to a verdict.
//
// Deprecated: A kclguard.Guard does this wiring itself. It keeps working, and gets nothing new.
type Streak struct {
	Call        Call
	Role        Role
	Since, Last time.Time   // of the first and the latest error
	Class       codes.Class // of the latest error
	Err         error       // the latest error, as the SDK gave it: it may hold secrets
	Shard       string      // set if the call fails on one shard only
	Silent      bool        // the consumer has shown no sign of life since
}

func streakOf(s lockout.Streak) Streak {
	return Streak{Call(s.Call), Role(s.Role), s.Since, s.Last, s.Class, s.Err, s.Shard, s.Silent}
}

// Verdict says that the consumer must be stopped.
//
// Deprecated: A kclguard.Guard does this wiring itself. It keeps working, and gets nothing new.
type Verdict struct {
	Streak  Streak
	Stalled bool // the consumer no longer retries
}

// Snapshot is a detector's knowledge at one moment.
//
// Deprecated: A kclguard.Guard does this wiring itself. It keeps working, and gets nothing new.
type Snapshot struct {
	// Streaks holds, oldest first, every open streak of denials, and the streaks
	// of other errors that have lasted for the threshold.
	Streaks []Streak
	// Stuck has an entry for each stuck shard, by ID. Its Since is when the worker
	// left the shard, and its Err, if any, is that of the last call about the shard
	// that failed.
	Stuck []Streak
	// LeasesToProbe lists the shards for which a [LeaseProbed] is due.
	LeasesToProbe []string
	// Verdict is nil while the consumer may run. Once set, it is final.
	Verdict *Verdict
}

// Snapshot returns what is wrong, and the verdict.
func (d *Detector) Snapshot() Snapshot {
	from := d.judge.Snapshot()
	snap := Snapshot{LeasesToProbe: d.judge.Questions().Leases}
	for _, s := range from.Streaks {
		snap.Streaks = append(snap.Streaks, streakOf(s))
	}
	for _, t := range from.Troubles {
		if t.Finding == shards.Stuck {
			snap.Stuck = append(snap.Stuck, streakOf(t.Streak))
		}
	}
	if v := from.Verdict; v != nil {
		snap.Verdict = &Verdict{streakOf(v.Streak), v.Stalled}
	}
	return snap
}

// Progress is how far a consumer is getting.
type Progress struct {
	// ShardsListed counts the stream's shards that the consumer has listed,
	// ShardsReading those that it reads, and ShardsStuck those that it has lost.
	ShardsListed  int `json:"shards_listed"`
	ShardsReading int `json:"shards_reading"`
	ShardsStuck   int `json:"shards_stuck"`

	// LastRead is the last successful read, even an empty one. A new subscription
	// counts as one, and so does each of its events.
	LastRead time.Time `json:"last_read,omitzero"`
	// LastCheckpoint is the last PutItem with no condition on the consumer's tables.
	LastCheckpoint time.Time `json:"last_checkpoint,omitzero"`

	// ShardsOpen counts the shards that are there to be read, by this worker or a peer,
	// and ShardsUnread those of them that are known to have no reader.
	ShardsOpen   int `json:"shards_open"`
	ShardsUnread int `json:"shards_unread"`
	// LagSeconds is the greatest lag of the shards that it reads, or nil if none is known. A
	// shard's lag is the age of its oldest record that is not known to be processed.
	LagSeconds *float64 `json:"lag_seconds,omitempty"`
	// OldestRead is the last read of the shard that it holds and has left longest.
	OldestRead time.Time `json:"oldest_read,omitzero"`
}

// Progress returns the consumer's progress. After the verdict or Close, no shard
// counts as being read.
func (d *Detector) Progress() Progress { return Progress(d.judge.Progress()) }
