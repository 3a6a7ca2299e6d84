package series

import "github.com/kclguard/kclguard"

var shardLabel = []string{"shard"}

// Shards has up to three series for each shard that the process has read.
var Shards = Set{perShard: true, Metrics: []Metric{
	{
		Name: "kclguard.shard.position.timestamp", Help: "Unix time at which the shard's oldest record that is not known to be processed arrived.",
		Seconds: true, Labels: shardLabel,
		read: ofEachShard(func(s kclguard.ShardStats, emit Emit) { timestamp(s.Position, emit, s.Shard) }),
	},
	{
		Name: "kclguard.shard.moved.timestamp", Help: "Unix time at which this process last saw the shard get further.",
		Seconds: true, Labels: shardLabel,
		read: ofEachShard(func(s kclguard.ShardStats, emit Emit) { timestamp(s.MovedAt, emit, s.Shard) }),
	},
	{
		Name: "kclguard.shard.reading", Help: "1 while the worker has a reader for the unfinished shard, else 0.",
		Labels: shardLabel,
		read: ofEachShard(func(s kclguard.ShardStats, emit Emit) {
			if !s.Finished {
				emit(oneIf(s.Reading), s.Shard)
			}
		}),
	},
	{
		Name: "kclguard.shard.finished", Help: "1 once the shard has been processed to its end.",
		Labels: shardLabel,
		read: ofEachShard(func(s kclguard.ShardStats, emit Emit) {
			if s.Finished {
				emit(1, s.Shard)
			}
		}),
	},
	{
		Name: "kclguard.retention", Help: "The stream's retention, as far as the guard knows it. A shard's records expire that long after its position.",
		Seconds: true,
		read: func(f figures, emit Emit) {
			if f.Retention != 0 {
				emit(f.Retention.Seconds())
			}
		},
	},
}}

func ofEachShard(read func(kclguard.ShardStats, Emit)) func(figures, Emit) {
	return func(f figures, emit Emit) {
		for _, shard := range f.shards {
			read(shard, emit)
		}
	}
}
