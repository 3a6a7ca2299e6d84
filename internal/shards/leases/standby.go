package leases

// A standby is a healthy worker whose peers do the reading. The application may say so, a live
// lease under another name shows it, and so do the calls by which libraries share shards out.

import (
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
)

type standby struct {
	declared    bool
	lastStandby time.Time // the last sign of the present worker's being one
	stoodBy     time.Time // the same, of any worker
}

func (b *Book) standBy(now time.Time) {
	b.lastStandby = now
	b.stoodBy = now
}

// sharesShardsOut reports whether a call to the consumer's tables is of the kind by which harlow's
// consumer groups and kinsumer do that.
func sharesShardsOut(o *fact.Observation) bool {
	operation := o.Call.Operation
	return o.Outcome == detector.Authorized && (operation == "UpdateItem" || operation == "Query" || operation == "Scan")
}

// DeclareStandby is the application's word. A worker that is no longer one gets time to begin.
func (b *Book) DeclareStandby(standby bool, now time.Time) {
	b.declared = standby
	b.standBy(now)
}

// LastStandby returns when the worker was last known to be a standby, or zero.
func (b *Book) LastStandby(now time.Time) time.Time {
	if b.declared {
		return now
	}
	return b.lastStandby
}

// IsDeclaredStandby reports whether the application has said that it means to read nothing.
func (b *Book) IsDeclaredStandby() bool { return b.declared }

// NeverShares reports whether the consumer is no KCL, and its worker has shown no sign of a peer.
func (b *Book) NeverShares() bool { return b.cfg.NoLeases && b.lastStandby.IsZero() && !b.declared }
