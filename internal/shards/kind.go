package shards

import (
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/timing"
)

// This file decides what kind of consumer the guard watches, and has every question that depends on it.

// kind is how a consumer comes by its shards.
type kind int

const (
	goKCL        kind = iota // by the Go KCL's leases, which the guard sees
	hiddenLeases             // as the Go KCL does, but through a custom checkpointer
	otherLeases              // by another library's leases
	noLeases                 // it reads what it likes
)

// consumer is what the calls of all workers have shown of it.
type consumer struct {
	kind kind
	// tableKind is what the items of its tables show, once showsKind is set.
	tableKind kind
	showsKind bool

	callsTable bool      // it has made any call to its tables
	needsTable bool      // and one that it cannot do without
	lastSync   time.Time // when it last tried to list the shards

	standsBy   bool      // by the application's word
	lastShared time.Time // the last sign that other processes read some of the shards

	savesCheckpoints bool          // or has asked for one
	habit            habit         // on any shard
	leaseTime        time.Duration // how long a lease lasts, by the last that a worker has taken
}

func (r *Rule) decideKind(now time.Time) {
	c, profile := &r.consumer, &r.cfg.Profile
	lastSync := timing.Later(c.lastSync, r.worker.began)
	switch {
	case c.showsKind:
		c.kind = c.tableKind
	case profile.NoLeases:
		c.kind = noLeases
	case !profile.Stall: // the profile is of a library that the guard does not know
		c.kind = otherLeases
	case now.Sub(lastSync) > r.cfg.Times.ResetGap(): // a KCL would have listed the shards, so this is a loop
		c.kind = noLeases
	default:
		c.kind = hiddenLeases
	}
}

// noteKind takes in what an item shows. A lease outweighs a checkpoint that has no owner.
func (r *Rule) noteKind(shown kind) {
	c := &r.consumer
	if !c.showsKind || shown < c.tableKind {
		c.showsKind = true
		c.tableKind = shown
		c.kind = shown
	}
}

// shouldMove reports whether this process is the one to move the shard.
func (r *Rule) shouldMove(s *shard, now time.Time) bool {
	renews := s.leased && now.Sub(s.renewedAt) < r.cfg.Times.ResetGap()
	switch {
	case renews && !s.finished && !r.waitsForParent(s):
		return true
	case r.consumer.kind == goKCL:
		return r.holds(s) && !s.finished
	case r.isLeftToPeers(s) && !s.inBatch:
		return false
	default:
		return r.hasReader(s, now) || r.isInLastBatch(s) || r.owes(s) && (s.isBegun() || !r.waitsForParent(s))
	}
}

// holds reports whether the Go KCL has the shard's lease, and a reader for it. It ends every reader
// with a release, so this lasts through any batch.
func (r *Rule) holds(s *shard) bool { return r.consumer.kind == goKCL && s.leased && s.reading }

// owes reports whether a consumer with no leases has begun on the shard or on an ancestor, and has
// neither finished it nor gone on to its children.
func (r *Rule) owes(s *shard) bool {
	if r.consumer.kind != noLeases || s.finished || r.isLeftToPeers(s) {
		return false
	}
	return (s.isBegun() || s.belowOpened) && !s.anyChild((*shard).wasOpened)
}

// isLeftToPeers reports whether the consumer has shared shards out since its last call about this one.
func (r *Rule) isLeftToPeers(s *shard) bool {
	return r.consumer.standsBy || r.consumer.lastShared.After(s.lastOfItsLine())
}

// isDone reports whether nothing is left to read of the shard. Only the Go KCL's leases show whether a
// closed shard was finished elsewhere. Under any other consumer, one that is not this process's is taken to be.
func (r *Rule) isDone(s *shard) bool {
	if s.finished || r.consumer.kind == goKCL {
		return s.finished
	}
	return s.closed && !s.reading && !s.leased && !r.owes(s)
}

// isAlone reports whether no other process can have read a shard.
func (r *Rule) isAlone() bool {
	return r.consumer.kind == noLeases && r.consumer.lastShared.IsZero() && !r.consumer.standsBy
}

// seesLeases reports whether the calls show who has each shard, and when it is finished.
func (r *Rule) seesLeases() bool { return r.consumer.kind == goKCL }

// isKCL reports whether the consumer takes one shard at each sync, and marks those that it has finished.
func (r *Rule) isKCL() bool { return r.consumer.kind == goKCL || r.consumer.kind == hiddenLeases }

// noteTableCall takes in a call of the worker's to its own tables.
func (r *Rule) noteTableCall(o *fact.Observation, role detector.Role, now time.Time) {
	r.consumer.callsTable = true
	if role == detector.Essential && o.Outcome != fact.NoOutcome {
		r.consumer.needsTable = true
	}
	if o.Outcome != detector.Authorized {
		return
	}

	// Libraries share shards out by these calls. But one that has read may only be saving a checkpoint with its update.
	switch o.Call.Operation {
	case "Query", "Scan":
		r.consumer.lastShared = now
	case "UpdateItem":
		if r.lastRead.IsZero() {
			r.consumer.lastShared = now
		}
	}
}

// SetStandby says whether the consumer means to read nothing. One that no longer does gets time to begin.
func (r *Rule) SetStandby(standby bool, now time.Time) {
	r.consumer.standsBy = standby
	r.consumer.lastShared = now
}
