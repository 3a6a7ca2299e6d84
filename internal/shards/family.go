package shards

import (
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/timing"
)

// This file knows which shards the stream has, and how they descend from one another.

// listingsToForget is how many listings a shard stays listed for. It is more than one
// because listings can overlap.
const listingsToForget = 3

// family is what listings, and the last reads of its parents, say of a shard.
type family struct {
	parents, children []*shard
	closed            bool

	listings   int       // left until it is no longer listed
	unfiltered bool      // a listing with no filter has named it
	bornAfter  time.Time // the last such listing that did not have it, if there was one

	followed    bool // the consumer has meant to get its records, and so those of its children
	belowOpened bool // a worker has opened one of its ancestors
}

func (s *shard) isListed() bool { return s.listings > 0 }

func (s *shard) anyParent(test func(*shard) bool) bool { return slices.ContainsFunc(s.parents, test) }

func (s *shard) anyChild(test func(*shard) bool) bool { return slices.ContainsFunc(s.children, test) }

// observeListing takes in a call to the stream that is about no one shard.
func (r *Rule) observeListing(o *fact.Observation, now time.Time) {
	if o.Call.Operation != api.ListShards {
		return
	}
	r.consumer.lastSync = now
	r.decideKind(now)
	if o.Event == fact.ListEnded || o.Event == fact.FilteredListEnded {
		r.endListing(o.Event == fact.FilteredListEnded, now)
	}
}

func (r *Rule) list(s *shard, o *fact.Observation) {
	s.listings = listingsToForget
	s.closed = o.Closed
	r.join(s, o.Parents)
}

func (r *Rule) join(s *shard, parents [2]string) {
	for _, id := range parents {
		if parent := r.byID[id]; parent != nil && !slices.Contains(s.parents, parent) {
			s.parents = append(s.parents, parent)
			parent.children = append(parent.children, s)
		}
	}
	s.belowOpened = s.anyParent(func(parent *shard) bool { return parent.wasOpened() || parent.belowOpened })
}

// endListing forgets the shards that are no longer listed, unless they are still read. A listing with a
// filter may be the application's own, so it says nothing of the shards that one without has named.
func (r *Rule) endListing(filtered bool, now time.Time) {
	counts := func(s *shard) bool { return !filtered || !s.unfiltered }
	r.forget(func(s *shard) bool { return counts(s) && s.listings == 1 && !r.hasReader(s, now) && !s.inBatch })
	for _, s := range r.shards {
		if !filtered && s.listings == listingsToForget {
			s.unfiltered = true
		}
		if counts(s) {
			s.listings = max(s.listings-1, 0)
		}
	}
	if !filtered {
		r.lastListing = now
	}
}

// waitsForParent reports whether the shard has a parent that is still to be read, or hangs in its last batch.
func (r *Rule) waitsForParent(s *shard) bool {
	return s.anyParent(func(parent *shard) bool {
		isKnown := parent.isListed() || parent.isBegun() || parent.belowOpened
		return isKnown && !r.isDone(parent) || r.isInLastBatch(parent)
	})
}

// lastOfItsLine returns when a reader was last at work on the shard or, until one has been, on a parent.
func (s *shard) lastOfItsLine() time.Time {
	if s.isBegun() {
		return s.lastActive
	}
	var last time.Time
	for _, parent := range s.parents {
		last = timing.Later(last, parent.lastActive)
	}
	return last
}

// isOwed reports whether the shard is a child of which the consumer should get every record. One
// that was there before a consumer began at LATEST is not.
func (s *shard) isOwed() bool {
	bornMeanwhile := len(s.parents) > 0 && !s.bornAfter.IsZero()
	return bornMeanwhile || s.anyParent(func(parent *shard) bool { return parent.followed })
}

// earliestRecord returns a time before which the shard has no record, or zero.
func (s *shard) earliestRecord() time.Time {
	earliest := s.bornAfter
	for _, parent := range s.parents {
		if arrival := max(parent.passed.arrival, parent.lastGiven().last.arrival); arrival != 0 {
			earliest = timing.Later(earliest, time.UnixMilli(arrival))
		}
	}
	return earliest
}
