package lease

// This file is all that is known of each library's table.

import (
	"slices"
	"strings"
	"time"
)

// Layout describes a library's rows. It leaves out the attributes that the library does not have.
type Layout struct {
	// Library is its name in a sentence.
	Library string
	keys    []string // of the table, the partition key first

	shard  string
	prefix string // before the shard's ID
	// scope names the stream, after the application and the separator if there is one.
	scope, separator string

	checkpoint       string
	part             string // how far the checkpoint is into a record that holds several
	owner, ownerName string // the second is for people, if the first is not
	life             life
	lifeIn           string

	Ending Ending
	// endedIn is set once the shard is finished. Without it, the checkpoint is then SHARD_END.
	endedIn string
	// ChildrenWait is set if the library reads a shard only after its parents.
	ChildrenWait bool
}

// life is how a row shows that its owner is alive.
type life int

const (
	noSign         life = iota
	endsInRFC3339       // the lease's end
	endsInMillis        // the same, in Unix milliseconds
	updatedInNanos      // the owner's last write
	counter             // it rises with each renewal
)

// KinsumerLease is for how long after its last write an owner keeps a shard, by default.
const KinsumerLease = 5 * time.Minute

// Ending is what a library does to the row of a shard that it has finished.
type Ending int

// The endings.
const (
	Marks Ending = iota
	MarksThenDeletes
	Deletes
	Leaves
)

var (
	// GoKCL is the layout of vmware-go-kcl-v2.
	GoKCL = &Layout{
		Library: "the Go KCL", keys: []string{KeyName}, shard: KeyName,
		checkpoint: "Checkpoint", owner: "AssignedTo", life: endsInRFC3339, lifeIn: "LeaseTimeout",
		Ending: Marks, ChildrenWait: true,
	}
	// JavaKCL has a scope only if it reads several streams. Its key is then "account:stream:epoch:shard".
	JavaKCL = &Layout{
		Library: "the Java KCL", keys: []string{"leaseKey"}, shard: "leaseKey", scope: "streamName",
		checkpoint: "checkpoint", part: "checkpointSubSequenceNumber", owner: "leaseOwner", life: counter, lifeIn: "leaseCounter",
		Ending: MarksThenDeletes, ChildrenWait: true,
	}
	// HarlowGroups may share a table with harlowStore, which has their checkpoints.
	HarlowGroups = &Layout{
		Library: "harlow's consumer groups", keys: []string{"namespace", "shard_id"}, shard: "shard_id", prefix: "LEASE#", scope: "namespace", separator: "#",
		owner: "lease_owner", life: endsInMillis, lifeIn: "lease_expires_at",
		Ending: Marks, endedIn: "completed", ChildrenWait: true,
	}
	harlowStore = &Layout{
		Library: "harlow or Telegraf", keys: []string{"namespace", "shard_id"}, shard: "shard_id", scope: "namespace", separator: "-",
		checkpoint: "sequence_number",
		Ending:     Leaves, ChildrenWait: true,
	}
	kinsumer = &Layout{
		Library: "kinsumer", keys: []string{"Shard"}, shard: "Shard",
		checkpoint: "SequenceNumber", owner: "OwnerID", ownerName: "OwnerName", life: updatedInNanos, lifeIn: "LastUpdate",
		Ending: Marks, endedIn: "Finished",
	}
	bento = &Layout{
		Library: "Bento or Redpanda Connect", keys: []string{"StreamID", KeyName}, shard: KeyName, scope: "StreamID",
		checkpoint: "SequenceNumber", owner: "ClientID", life: endsInRFC3339, lifeIn: "LeaseTimeout",
		Ending: Deletes,
	}
)

// Layouts has them all. Of those with the same keys, the plainest comes first.
var Layouts = []*Layout{GoKCL, JavaKCL, harlowStore, HarlowGroups, bento, kinsumer}

// followed are those whose writes the guard can read, beside the Go KCL's.
var followed = []*Layout{HarlowGroups, harlowStore, kinsumer, bento}

// WithKeys returns the layouts of a table with these keys, the partition key first.
func WithKeys(keys []string) (layouts []*Layout) {
	for _, l := range Layouts {
		if slices.Equal(l.keys, keys) {
			layouts = append(layouts, l)
		}
	}
	return layouts
}

// HasOwners reports whether the library's rows say who reads a shard.
func (l *Layout) HasOwners() bool { return l.owner != "" }

// HasCheckpoints reports whether they say how far it has got.
func (l *Layout) HasCheckpoints() bool { return l.checkpoint != "" }

// RenewsWhenIdle is false if an owner may write its row only with a new checkpoint, as Twitch's kinsumer does.
func (l *Layout) RenewsWhenIdle() bool { return l.life != updatedInNanos }

// shardOf is empty for an item that is about no shard.
func (l *Layout) shardOf(i Item) string {
	key, found := strings.CutPrefix(i.text(l.shard), l.prefix)
	shard := key[strings.LastIndexByte(key, ':')+1:]
	if !found || !strings.HasPrefix(shard, "shardId-") {
		return ""
	}
	return shard
}
