package health

import "time"

// Progress is how far a consumer is getting.
type Progress struct {
	// ShardsListed counts the stream's shards that the consumer has listed,
	// ShardsReading those that it reads, and ShardsStuck those that it has lost.
	ShardsListed  int `json:"shards_listed"`
	ShardsReading int `json:"shards_reading"`
	ShardsStuck   int `json:"shards_stuck"`

	// LastRead is the last successful read, even an empty one. A new subscription
	// counts as one, and so does each of its events.
	LastRead time.Time `json:"last_read,omitzero"`
	// LastCheckpoint is the last PutItem with no condition on the consumer's tables.
	LastCheckpoint time.Time `json:"last_checkpoint,omitzero"`

	// ShardsOpen counts the shards that are there to be read, by this worker or a peer,
	// and ShardsUnread those of them that are known to have no reader.
	ShardsOpen   int `json:"shards_open"`
	ShardsUnread int `json:"shards_unread"`
	// LagSeconds is the greatest lag of the shards that it reads, or nil if none is known. A
	// shard's lag is the age of its oldest record that is not known to be processed.
	LagSeconds *float64 `json:"lag_seconds,omitempty"`
	// OldestRead is the last read of the shard that it holds and has left longest.
	OldestRead time.Time `json:"oldest_read,omitzero"`
}
