package symptom

import "github.com/kclguard/kclguard/internal/shards"

// NotWatched is the log's message for calls that the guard does not see.
const NotWatched = "the worker's calls are not watched"

// Warning is the words of one. Several share a Name, by which they are counted. One with none is not.
type Warning struct{ Name, Message, Remedy string }

// Warnings has the words of each.
var Warnings = map[shards.Warning]Warning{
	shards.SkippedRecords: {
		Name:    "skipped_records",
		Message: "records may have been skipped",
		Remedy: "The shard was opened ahead of its position, as at LATEST. Set the initial position to TRIM_HORIZON, and checkpoint every shard. " +
			"To get the records back, read the shard from AT_TIMESTAMP over this span, as the runbook shows.",
	},
	shards.ExpiredRecords: {
		Name:    "skipped_records",
		Message: "records may have expired unread",
		Remedy:  "The stream no longer has the records of this span, if there were any. Get them again from their source, and raise the stream's retention.",
	},
	shards.ReplayedRecords: {
		Name:    "replayed_records",
		Message: "records are read again",
		Remedy:  "The shard was opened far behind its position. Open it after the last record that was processed, and checkpoint more often.",
	},
	shards.CheckpointWentBack: {
		Name:    "replayed_records",
		Message: "a checkpoint went back",
		Remedy:  "The next reader will process records again. Save a shard's checkpoints in order, from one goroutine.",
	},
	shards.ReadTwice: {
		Name:    "second_reader",
		Message: "this process reads a shard twice",
		Remedy:  "Records may be processed twice. Start one reader for each shard, and with the KCL make the lease (FailoverTimeMillis) longer than a batch.",
	},
	shards.SharedWorkerID: {
		Name:    "second_reader",
		Message: "another process has this worker's ID",
		Remedy:  "Both process every record. Give each worker an ID of its own, such as the pod's name and a random suffix.",
	},
	shards.TakenOver: {
		Name:    "second_reader",
		Message: "a subscription is taken over again and again",
		Remedy:  "Give each application its own fan-out consumer. Within one, make the lease (FailoverTimeMillis) longer than a batch.",
	},
	shards.UnsavedRecords: {
		Name:    "unsaved_records",
		Message: "records have no checkpoint",
		Remedy:  "The next reader will process them again, or at LATEST skip what comes meanwhile. Save a checkpoint every few minutes, and check its error.",
	},
	shards.SlowStart: {
		Name:    "slow_start",
		Message: "shards wait long for their first reader",
		Remedy:  "The Go KCL takes one shard at each sync. Lower ShardSyncIntervalMillis, or add workers.",
	},
	shards.LeaseLapses: {
		Name:    "lease_lapsed",
		Message: "a lease keeps running out",
		Remedy:  "A peer may process the same records. Make the lease (FailoverTimeMillis) longer than a batch.",
	},
	shards.TwoStreamsOfOneName: {
		Message: "two streams of this name are read",
		Remedy:  "The guard follows the one in the region of the config that it has wrapped, or else the first that was read. To choose, set Config.Stream to its ARN.",
	},
	shards.NoTableCalls: {
		Message: NotWatched,
		Remedy:  "No DynamoDB call on a lease table was seen. " + checkpointerAdvice + " With a custom checkpointer, ignore this. If the consumer is no KCL, set Config.Profile to detector.Generic().",
	},
}
