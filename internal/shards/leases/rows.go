package leases

// This file follows the rows of other libraries, whose layouts are in package lease.

import (
	"cmp"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
)

// claim is whose a shard is, by its row.
type claim int

const (
	unclaimed claim = iota // no row has said
	own
	givenUp
	peers
)

// rows is what the present worker has shown of such tables.
type rows struct {
	claimant         string // its name
	claimTable       string
	lastListing      time.Time // of that table
	keepsCheckpoints bool
}

func (b *Book) observeRow(l *lease, o *fact.Observation, now time.Time) (change Change) {
	switch o.Event {
	case fact.RowRead:
		b.readRow(l, o.Lease.Owner, now)
		return change
	case fact.RowClaimed:
		b.claimant = cmp.Or(o.Lease.Owner, b.claimant)
		b.claimTable = o.Call.Name
		l.claim = own
		l.lastSeen = now
		l.lastCall = now
	case fact.RowReleased:
		change.Released = l.claim == own
		l.claim = givenUp
		return change
	default:
	}

	change.Checkpoint = o.Lease.Checkpoint
	change.Saved = change.Checkpoint != "" && o.Event != fact.RowMissed
	if change.Checkpoint != "" || o.Event == fact.CheckpointAskedFor {
		b.keepsCheckpoints = true
	}
	return change
}

func (b *Book) readRow(l *lease, owner string, now time.Time) {
	switch {
	case b.claimant == "": // so any name may be the worker's
	case owner == b.claimant:
		l.claim = own
		l.lastSeen = now
	case owner == "":
		l.claim = givenUp
	default:
		l.claim = peers
	}
}

func (b *Book) observeListing(o *fact.Observation, now time.Time) {
	lists := o.Call.Operation == "Query" || o.Call.Operation == "Scan"
	if lists && o.Outcome == detector.Authorized && o.Call.Name == b.claimTable {
		b.lastListing = now
	}
}

// claims reports whether the worker has claimed the shard, and the listings of its table since have agreed.
func (b *Book) claims(l *lease) bool {
	return l.claim == own && b.lastListing.Sub(l.lastSeen) < b.cfg.Times.ResetGap()
}
