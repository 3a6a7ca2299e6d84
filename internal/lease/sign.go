package lease

// This file tells a consumer's table by its items.

import (
	"regexp"
	"slices"
)

// Sign is what an item shows of its table.
type Sign int

// The signs.
const (
	NoSign       Sign = iota
	OwnLayout         // its key is a shard, in no library's layout
	OfSomeStream      // it is a library's lease or checkpoint, and names no stream
	OfThisStream      // it is one, and names the stream
)

// kcl3Index is the index by which KCL 3.x finds its leases. A standby may make no other call to the table.
const kcl3Index = "LeaseOwnerToLeaseKeyIndex"

// IndexSign is for a query of the named index.
func IndexSign(index string) Sign {
	if index == kcl3Index {
		return OfSomeStream
	}
	return NoSign
}

var endsInShardID = regexp.MustCompile(`shardId-\d{12}$`)

// KeySign is for a key, which is all that a denied call shows.
func (i Item) KeySign(stream string) Sign {
	known := false
	for _, l := range Layouts {
		if len(i) != len(l.keys) || !l.hasKeys(i) {
			continue
		}
		known = true
		if _, found := l.Entry(i, stream); found {
			return l.signOf(i)
		}
	}
	for name := range i {
		if !known && endsInShardID.MatchString(i.text(name)) {
			return OwnLayout
		}
	}
	return NoSign
}

// RowSign is for a whole item. The application's own may name a shard too, so it takes an owner or a checkpoint.
func (i Item) RowSign(stream string) Sign {
	for _, l := range Layouts {
		if !l.hasKeys(i) {
			continue
		}
		if entry, _ := l.Entry(i, stream); entry.Owner != "" || entry.Checkpoint != "" {
			return l.signOf(i)
		}
	}
	return NoSign
}

func (l *Layout) hasKeys(i Item) bool {
	return !slices.ContainsFunc(l.keys, func(key string) bool { return i[key] == nil })
}

func (l *Layout) signOf(i Item) Sign {
	if i.text(l.scope) != "" {
		return OfThisStream
	}
	return OfSomeStream
}
