package positions

import (
	"slices"

	"github.com/kclguard/kclguard/internal/fact"
)

// listingsToForget is how many listings a shard stays listed for. It is more than one
// because listings can overlap.
const listingsToForget = 3

// family is what listings say of a shard.
type family struct {
	parents, children []*Shard
	listings          int // left until it is no longer listed
	closed            bool
}

func (t *Stream) list(s *Shard, o *fact.Observation) {
	s.listings = listingsToForget
	s.closed = o.Closed
	for _, id := range o.Parents {
		if parent := t.shards[id]; parent != nil && !slices.Contains(s.parents, parent) {
			s.parents = append(s.parents, parent)
			parent.children = append(parent.children, s)
		}
	}
}

// EndListing notes that a listing has named all the shards that there are. It returns those that
// are no longer listed because of it.
func (t *Stream) EndListing() (gone []*Shard) {
	for _, s := range t.shards {
		if s.listings == 1 {
			gone = append(gone, s)
		}
		s.listings = max(s.listings-1, 0)
	}
	return gone
}

// Listed reports whether a recent listing has named the shard.
func (f *family) Listed() bool { return f.listings > 0 }

// Closed reports whether the shard takes no more records.
func (f *family) Closed() bool { return f.closed }

// AnyParent reports whether a parent of the shard passes the test.
func (f *family) AnyParent(test func(*Shard) bool) bool { return slices.ContainsFunc(f.parents, test) }

// AnyChild reports whether a child of the shard passes the test.
func (f *family) AnyChild(test func(*Shard) bool) bool { return slices.ContainsFunc(f.children, test) }
