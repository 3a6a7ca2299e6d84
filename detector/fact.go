package detector

// ShardFact is what a call shows of one shard, beyond the call's outcome. It is
// observed before that outcome.
//
// Deprecated: A kclguard.Guard does this wiring itself. It keeps working, and gets nothing new.
type ShardFact struct {
	Call  Call
	Event ShardEvent
	Shard string

	// Parents is set for ShardListed.
	Parents [2]string
	// Owner is that of a lease that was read or taken, and Checkpoint that of one
	// that was read or checkpointed.
	Owner, Checkpoint string
}

// ShardEvent is the sort of a [ShardFact].
//
// Deprecated: A kclguard.Guard does this wiring itself. It keeps working, and gets nothing new.
type ShardEvent int

// The events. Those of a lease are how the Go KCL uses its table.
const (
	ShardListed  ShardEvent = iota // ListShards has named the shard
	ListEnded                      // ListShards has named all the shards that there are
	ShardEnded                     // a read has returned the shard's last records
	LeaseRead                      // by GetItem
	LeaseScanned                   // by Scan
	LeaseProbed                    // by a probe; the fact needs no Call, and has no Owner if the probe failed
	LeaseTaken                     // or renewed, by a PutItem with a condition
	LeaseMissed                    // the same PutItem has failed
	LeaseDropped                   // the worker is about to try to release it
	Checkpointed                   // by a PutItem with no condition
)
