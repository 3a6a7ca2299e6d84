// Package kclmodel is a model of vmware-go-kcl-v2, for tests and the demo. It makes
// the calls that the real one makes, and has its bugs, each marked "As the KCL". Like
// the real one, it tells nobody when a call fails.
package kclmodel

import (
	"cmp"
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
)

// ShardEnd is the checkpoint of a finished shard.
const ShardEnd = "SHARD_END"

// Config holds a worker's settings. Zero means the KCL's default.
type Config struct {
	Stream, LeaseTable, WorkerID string
	// ConsumerARN selects fan-out.
	ConsumerARN string
	// FromStart opens a shard with no checkpoint at TRIM_HORIZON, and not at LATEST.
	FromStart, Steal      bool
	MaxLeases, MaxRecords int
	// Sync is the mean time between shard syncs. Lease is how long a lease lasts,
	// and Idle the pause after an empty read.
	Sync, Lease, Idle time.Duration
	// Checkpointer, unless nil, is the config of the lease table's client. One that the guard
	// has not wrapped stands for a custom checkpointer.
	Checkpointer *aws.Config
	// Seed decides the times of the syncs, and the order in which shards are taken.
	Seed uint64
	// Process gets the result of every read, even an empty one.
	Process func(Batch)
}

// Batch is the result of one read.
type Batch struct {
	Shard   string
	Records []types.Record
	// Last is set on one more batch, with no records, after the end of the shard.
	Last bool
	// Checkpoint saves a sequence number, or ShardEnd.
	Checkpoint func(string) error
}

// Save checkpoints the batch, as a good processor does.
func (b Batch) Save() {
	if b.Last {
		_ = b.Checkpoint(ShardEnd)
	} else if len(b.Records) > 0 {
		_ = b.Checkpoint(*b.Records[len(b.Records)-1].SequenceNumber)
	}
}

// Worker can be started once.
type Worker struct {
	Config
	aws      aws.Config
	kinesis  *kinesis.Client
	dynamodb *dynamodb.Client
	stop     chan struct{}
	running  sync.WaitGroup

	// Only the sync loop touches these.
	random   *rand.Rand
	shards   map[string]*shard
	lastScan time.Time
	claiming bool
}

// No call of the KCL can be cancelled.
var ctx = context.Background()

// New returns a worker whose clients are built from awsCfg.
func New(awsCfg aws.Config, cfg Config) *Worker {
	cfg.MaxLeases, cfg.MaxRecords = cmp.Or(cfg.MaxLeases, math.MaxInt16), cmp.Or(cfg.MaxRecords, 10_000)
	cfg.Sync, cfg.Lease, cfg.Idle = cmp.Or(cfg.Sync, time.Minute), cmp.Or(cfg.Lease, 10*time.Second), cmp.Or(cfg.Idle, time.Second)
	return &Worker{
		Config: cfg, aws: awsCfg, kinesis: kinesis.NewFromConfig(awsCfg), dynamodb: dynamodb.NewFromConfig(*cmp.Or(cfg.Checkpointer, &awsCfg)),
		stop: make(chan struct{}), random: rand.New(rand.NewPCG(cfg.Seed, 0)), shards: map[string]*shard{},
	}
}

// Start creates the lease table if it cannot see one, and begins to sync.
func (w *Worker) Start() error {
	if err := w.ensureTable(); err != nil {
		return err
	}
	w.running.Go(func() {
		for {
			pause := w.Sync/2 + time.Duration(w.random.Int64N(int64(w.Sync)))
			select {
			case <-w.stop:
				return
			case <-time.After(pause):
			}
			if w.sync() != nil {
				time.Sleep(pause) // As the KCL, it is deaf to Shutdown meanwhile.
			}
		}
	})
	return nil
}

// Shutdown waits for every shard's reader.
func (w *Worker) Shutdown() {
	if !w.stopping() {
		close(w.stop)
		w.running.Wait()
	}
}

func (w *Worker) stopping() bool {
	select {
	case <-w.stop:
		return true
	default:
		return false
	}
}

func (w *Worker) sync() error {
	listed, err := w.list()
	if err != nil {
		return err
	}
	held := 0
	for _, s := range w.inRandomOrder() {
		if !listed[s.id] {
			delete(w.shards, s.id)
			w.forget(s)
		} else if b := s.belief(); b.owner == w.WorkerID && b.checkpoint != ShardEnd {
			held++
		}
	}
	if held < w.MaxLeases {
		w.takeOne()
	}
	if w.Steal {
		w.rebalance()
	}
	return nil
}

func (w *Worker) list() (map[string]bool, error) {
	listed := map[string]bool{}
	for in := (&kinesis.ListShardsInput{StreamName: &w.Stream}); ; {
		out, err := w.kinesis.ListShards(ctx, in)
		if err != nil {
			return nil, err
		}
		for _, s := range out.Shards {
			if listed[*s.ShardId] = true; w.shards[*s.ShardId] == nil {
				w.shards[*s.ShardId] = &shard{id: *s.ShardId, parent: aws.ToString(s.ParentShardId)}
			}
		}
		if in = (&kinesis.ListShardsInput{NextToken: out.NextToken}); in.NextToken == nil {
			return listed, nil
		}
	}
}

func (w *Worker) inRandomOrder() []*shard {
	shards := slices.SortedFunc(maps.Values(w.shards), func(a, b *shard) int { return cmp.Compare(a.id, b.id) })
	w.random.Shuffle(len(shards), func(i, j int) { shards[i], shards[j] = shards[j], shards[i] })
	return shards
}

func (w *Worker) takeOne() {
	for _, s := range w.inRandomOrder() {
		// As the KCL, it skips a shard that it believes to be its own, read or not.
		if s.belief().owner == w.WorkerID {
			continue
		}
		if _, err := w.fetch(s); err == nil && s.belief().checkpoint != ShardEnd && w.take(s) == nil {
			w.running.Go(func() { w.consume(s) })
			return
		}
	}
}

// rebalance claims one shard of the busiest worker, if this one has too few.
func (w *Worker) rebalance() {
	if w.scan() != nil {
		return
	}
	byOwner, total := map[string][]*shard{}, 0
	for _, s := range w.inRandomOrder() {
		switch b := s.belief(); {
		case b.checkpoint == ShardEnd:
		case b.owner == "":
			return
		default:
			byOwner[b.owner], total = append(byOwner[b.owner], s), total+1
		}
	}
	if w.claiming {
		if _, err := w.list(); err != nil {
			return
		}
		w.claiming = false
	}
	workers, mine := len(byOwner), len(byOwner[w.WorkerID])
	if workers >= total || mine == w.MaxLeases {
		return
	}
	if mine == 0 {
		workers++
	}
	busiest := slices.MaxFunc(slices.Sorted(maps.Keys(byOwner)), func(a, b string) int { return len(byOwner[a]) - len(byOwner[b]) })
	if fair := total / workers; mine < fair && len(byOwner[busiest]) > fair {
		w.claiming = w.claim(byOwner[busiest][0]) == nil
	}
}
