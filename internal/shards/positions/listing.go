package positions

import (
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/timing"
)

// listingsToForget is how many listings a shard stays listed for. It is more than one
// because listings can overlap.
const listingsToForget = 3

// family is what listings, and the last reads of its parents, say of a shard.
type family struct {
	parents, children []*Shard
	closed            bool

	listings   int  // left until it is no longer listed
	unfiltered bool // a listing with no filter has named it
	named      bool // only a parent's last read has, and nobody has opened it

	// bornAfter is the last listing with no filter that did not have it, if there was one.
	bornAfter time.Time
	// followed is set if the consumer has meant to get its records, and so those of its children.
	followed bool
	// belowOpened is set if a worker has opened one of its ancestors.
	belowOpened bool
}

func (t *Stream) list(s *Shard, o *fact.Observation) {
	s.listings = listingsToForget
	s.named = false
	s.closed = o.Closed
	t.join(s, o.Parents)
}

func (t *Stream) name(s *Shard, o *fact.Observation) {
	s.named = s.listings == 0 && !s.WasOpened()
	t.join(s, o.Parents)
}

func (t *Stream) join(s *Shard, parents [2]string) {
	for _, id := range parents {
		if parent := t.shards[id]; parent != nil && !slices.Contains(s.parents, parent) {
			s.parents = append(s.parents, parent)
			parent.children = append(parent.children, s)
		}
	}
	s.belowOpened = s.AnyParent(func(parent *Shard) bool { return parent.WasOpened() || parent.belowOpened })
}

// EndListing returns the shards that are no longer listed because of a listing. One with a filter
// may be the application's own, so it says nothing of the shards that one without has named.
func (t *Stream) EndListing(filtered bool, now time.Time) (gone []*Shard) {
	for _, s := range t.shards {
		if !filtered && s.listings == listingsToForget {
			s.unfiltered = true
		}
		if !filtered && s.named { // from now on the listings decide
			s.named = false
			s.listings = listingsToForget
		}
		if filtered && s.unfiltered {
			continue
		}
		if s.listings == 1 {
			gone = append(gone, s)
		}
		s.listings = max(s.listings-1, 0)
	}
	if !filtered {
		t.lastListing = now
	}
	return gone
}

// isOwed reports whether the shard is a child of which the consumer should get every record. One
// that was there before a consumer began at LATEST is not.
func (s *Shard) isOwed() bool {
	bornMeanwhile := len(s.parents) > 0 && !s.bornAfter.IsZero()
	return bornMeanwhile || s.AnyParent(func(parent *Shard) bool { return parent.followed })
}

// earliestRecord returns a time before which the shard has no record, or zero.
func (s *Shard) earliestRecord() time.Time {
	earliest := s.bornAfter
	for _, parent := range s.parents {
		if arrival := max(parent.passed.arrival, parent.inHand.last.arrival); arrival != 0 {
			earliest = timing.Later(earliest, time.UnixMilli(arrival))
		}
	}
	return earliest
}

// Listed reports whether a recent listing has named the shard.
func (f *family) Listed() bool { return f.listings > 0 }

// Known reports whether the shard is listed, or is a child that nobody has opened yet.
func (s *Shard) Known() bool { return s.Listed() || s.named && !s.WasOpened() }

// Closed reports whether the shard takes no more records.
func (f *family) Closed() bool { return f.closed }

// AnyParent reports whether a parent of the shard passes the test.
func (f *family) AnyParent(test func(*Shard) bool) bool { return slices.ContainsFunc(f.parents, test) }

// AnyChild reports whether a child of the shard passes the test.
func (f *family) AnyChild(test func(*Shard) bool) bool { return slices.ContainsFunc(f.children, test) }

// IsYetToCome reports whether a worker has opened an ancestor of the shard, and neither it nor a child of it.
func (s *Shard) IsYetToCome() bool {
	return s.belowOpened && !s.WasOpened() && !s.AnyChild((*Shard).WasOpened)
}

// DueSince returns since when the worker could have come back to the shard, or have opened it after
// reading a parent to its end. It is zero if the worker has done neither.
func (s *Shard) DueSince() time.Time {
	if s.WasOpened() || !s.lastBack.IsZero() {
		return s.lastBack
	}
	return s.parentEnded
}

// NoteFinished notes that the shard is marked finished. Unless this process has done that, another has read it.
func (s *Shard) NoteFinished() { s.followed = s.followed || !s.WasOpened() }
