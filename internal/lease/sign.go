package lease

// This file tells a consumer's table by its items.

import (
	"regexp"
	"slices"

	"github.com/kclguard/kclguard/internal/fact"
)

// kcl3Index is the index by which KCL 3.x finds its leases. A standby may make no other call to the table.
const kcl3Index = "LeaseOwnerToLeaseKeyIndex"

// IndexSign is for a query of the named index.
func IndexSign(index string) fact.Sign {
	if index == kcl3Index {
		return fact.OfSomeStream
	}
	return fact.NoSign
}

var endsInShardID = regexp.MustCompile(`shardId-\d{12}$`)

// KeySign is for a key, which is all that a denied call shows.
func (i Item) KeySign(stream string) fact.Sign {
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
	if known {
		return fact.NoSign
	}
	for name := range i {
		if endsInShardID.MatchString(i.text(name)) {
			return fact.OwnLayout
		}
	}
	return fact.NoSign
}

// RowSign is for a whole item. The application's own may name a shard too, so it takes an owner or a checkpoint.
func (i Item) RowSign(stream string) fact.Sign {
	for _, l := range Layouts {
		if !l.hasKeys(i) {
			continue
		}
		if entry, _ := l.Entry(i, stream); entry.Owner != "" || entry.Checkpoint != "" {
			return l.signOf(i)
		}
	}
	return fact.NoSign
}

func (l *Layout) hasKeys(i Item) bool {
	return !slices.ContainsFunc(l.keys, func(key string) bool { return i[key] == nil })
}

func (l *Layout) signOf(i Item) fact.Sign {
	if i.text(l.scope) != "" {
		return fact.OfThisStream
	}
	return fact.OfSomeStream
}
