package watch

import (
	"time"

	"github.com/kclguard/kclguard/cmd/kclguard/internal/source"
	"github.com/kclguard/kclguard/internal/lease"
)

// signOfLife is for how long a new counter or checkpoint shows that an owner is alive.
const signOfLife = 5 * time.Minute

// tenancy is what a shard's row has shown of its owner.
type tenancy struct {
	entry     lease.Entry
	hasRunOut bool      // its lease
	writtenAt time.Time // when its counter or its checkpoint last changed
	// outlasts is set once an owner has worked on after its lease had run out. The Go KCL renews none during a batch.
	outlasts bool
}

func (t *tenancy) take(sh *source.Shard, hasNewCheckpoint bool, now time.Time) {
	if hasNewCheckpoint || sh.Entry.Counter != t.entry.Counter {
		t.writtenAt = now
	}
	if hasNewCheckpoint && t.hasRunOut && sh.Entry.Owner == t.entry.Owner {
		t.outlasts = true
	}
	t.entry = sh.Entry
	t.hasRunOut = !sh.Entry.Until.After(sh.SeenAt)
}

func (t *tenancy) hasReader(layout *lease.Layout, now time.Time) bool {
	switch {
	case t.entry.Owner == "":
		return false
	case !t.hasRunOut || !layout.RenewsWhenIdle():
		return true
	default:
		return (t.entry.Counter != "" || t.outlasts) && now.Sub(t.writtenAt) < signOfLife
	}
}
