package detector

import (
	"time"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/internal/fact"
)

// Config configures a [Detector]. The zero value is ready to use.
//
// Deprecated: A kclguard.Guard does this wiring itself. It keeps working, and gets nothing new.
type Config struct {
	// Stream and LeaseTable are the names of the consumer's own stream and
	// table. Calls to others are absorbed. Empty means that every one counts.
	Stream, LeaseTable string

	// OtherTables names further tables of the consumer's own, which count as
	// LeaseTable does.
	OtherTables []string

	// Profile gives each operation its role. Zero means [GoKCL].
	Profile Profile

	// Threshold is how long a denial must last. It is a duration and not a count
	// because the cadences on one client differ by orders of magnitude. Zero
	// means 2 minutes.
	Threshold time.Duration

	// ProbeLeases says that the caller answers [Snapshot.LeasesToProbe]. A shard is
	// then stuck only once its lease has been probed.
	ProbeLeases bool

	// Clock is the time source. Nil means the real one.
	Clock clock.Clock

	// OnChange is called when there is news: read it with [Detector.Snapshot]. It
	// runs with no lock held, on the goroutine of an observation or of a timer, and
	// so possibly on several at once. It may be nil.
	OnChange func()

	// OnEnd is called just before OnChange when a streak has left the snapshot,
	// because the call has succeeded or else because it is no longer made. It may
	// be nil.
	OnEnd func(ended Streak, succeeded bool)
}

// ResetGap is the longest pause within a streak, and the longest silence that is
// not a stall.
//
// It is twice the threshold, so that a call retried more slowly than the
// threshold is still reported, and at least four shard syncs, because the Go KCL
// waits for up to three after a failed ListShards.
func (d *Detector) ResetGap() time.Duration { return d.judge.Times.ResetGap() }

// Owns reports whether call is to the consumer's own stream or tables. An index is
// part of its table.
func (d *Detector) Owns(call Call) bool { return d.judge.Owns(fact.Call(call)) }

// Needs reports whether the profile has an essential or discovery call to service.
// With [Profile.NoLeases], a consumer may do without DynamoDB.
func (d *Detector) Needs(service string) bool { return d.judge.Needs(service) }

// Role returns what a lasting denial of call means for the consumer.
func (d *Detector) Role(call Call) Role { return Role(d.judge.Role(fact.Call(call))) }
