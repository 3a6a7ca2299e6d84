// Package loopmodel is a model of harlow/kinesis-consumer with its DynamoDB store, for tests.
// One process reads every shard, and gives up at the first error.
package loopmodel

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
)

const (
	listEvery = 30 * time.Second
	// busyPause is the pause after a read that was not at the shard's tip.
	busyPause     = 250 * time.Millisecond
	throttlePause = 5 * time.Second
)

// ErrEndReader is for a callback to end one shard's reader, while the others read on. harlow has
// no such thing, but hand-written loops do it by mistake.
var ErrEndReader = errors.New("this shard's reader ends")

// Config holds a loop's settings.
type Config struct {
	Stream, Table string
	// FromStart opens a shard with no checkpoint at TRIM_HORIZON, and not at LATEST.
	FromStart bool
	// MaxRecords is the limit of a read. Zero means 10,000.
	MaxRecords int
	// Idle is the pause after an empty read at the shard's tip.
	Idle time.Duration
	// Updates has the store save with UpdateItem, as many loops do and harlow does not.
	Updates bool
	// Leases has it keep a lease on each shard that it has begun, in the rows of harlow's groups.
	Leases bool
	// Handle gets each record. An error ends the loop.
	Handle func(shard string, record types.Record) error
	// OnEmpty is told of each empty read. An error ends the loop too.
	OnEmpty func(shard string) error
	// OnEnd is told of the end of a shard.
	OnEnd func(shard string)
}

type loop struct {
	Config
	kinesis *kinesis.Client
	store   *store
	fail    context.CancelCauseFunc
	running sync.WaitGroup
	done    map[string]chan struct{} // by shard; closed once it has been read to its end
}

// Run reads the stream until ctx ends, or until it meets an error, which it returns.
func Run(ctx context.Context, awsCfg aws.Config, cfg Config) error {
	scan, fail := context.WithCancelCause(ctx)
	l := &loop{
		Config:  cfg,
		kinesis: kinesis.NewFromConfig(awsCfg),
		store:   &store{client: dynamodb.NewFromConfig(awsCfg), table: cfg.Table, namespace: "app-" + cfg.Stream, updates: cfg.Updates, unsaved: map[string]string{}},
		fail:    fail,
		done:    map[string]chan struct{}{},
	}
	l.running.Go(func() {
		for sleep(scan, saveEvery) {
			l.store.save()
		}
	})
	for more := true; more; more = sleep(scan, listEvery) {
		if err := l.findShards(scan); err != nil {
			fail(err)
		}
	}
	l.running.Wait()
	l.store.save()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(scan)
}

// findShards starts a reader for each new shard. Like harlow, it reads every checkpoint each time.
func (l *loop) findShards(ctx context.Context) error {
	out, err := l.kinesis.ListShards(ctx, &kinesis.ListShardsInput{StreamName: &l.Stream})
	if err != nil {
		return err
	}
	for _, shard := range out.Shards {
		if _, err := l.store.load(*shard.ShardId); err != nil {
			return err
		}
	}
	for _, shard := range out.Shards {
		if l.done[*shard.ShardId] == nil {
			l.start(ctx, shard)
		}
	}
	return nil
}

func (l *loop) start(ctx context.Context, shard types.Shard) {
	done := make(chan struct{})
	l.done[*shard.ShardId] = done
	parents := []chan struct{}{l.done[aws.ToString(shard.ParentShardId)], l.done[aws.ToString(shard.AdjacentParentShardId)]}
	l.running.Go(func() {
		for _, parent := range parents {
			if parent != nil && !await(ctx, parent) {
				return
			}
		}
		if l.Leases {
			l.running.Go(func() { l.keepLease(ctx, *shard.ShardId, done) })
		}
		switch err := l.read(ctx, *shard.ShardId); {
		case err == nil:
			l.OnEnd(*shard.ShardId)
			close(done)
		case !errors.Is(err, ErrEndReader):
			l.fail(err)
		}
	})
}

// read returns nil at the end of the shard.
func (l *loop) read(ctx context.Context, shard string) error {
	last, err := l.store.load(shard)
	if err != nil {
		return err
	}
	for {
		last, err = l.readAfter(ctx, shard, last)
		switch {
		case errors.As(err, new(*types.ExpiredIteratorException)):
		case errors.As(err, new(*types.ProvisionedThroughputExceededException)):
			sleep(ctx, throttlePause)
		default:
			return err
		}
	}
}

// readAfter follows one iterator, and returns the last record that was handled.
func (l *loop) readAfter(ctx context.Context, shard, last string) (string, error) {
	from := &kinesis.GetShardIteratorInput{StreamName: &l.Stream, ShardId: &shard, ShardIteratorType: types.ShardIteratorTypeLatest}
	if last != "" {
		from.ShardIteratorType = types.ShardIteratorTypeAfterSequenceNumber
		from.StartingSequenceNumber = aws.String(last)
	} else if l.FromStart {
		from.ShardIteratorType = types.ShardIteratorTypeTrimHorizon
	}
	opened, err := l.kinesis.GetShardIterator(ctx, from)
	if err != nil {
		return last, err
	}

	limit := int32(cmp.Or(l.MaxRecords, 10_000))
	for iterator := opened.ShardIterator; iterator != nil; {
		out, err := l.kinesis.GetRecords(ctx, &kinesis.GetRecordsInput{ShardIterator: iterator, Limit: &limit})
		if err != nil {
			return last, err
		}
		for _, record := range out.Records {
			if err := ctx.Err(); err != nil {
				return last, err
			}
			if err := l.Handle(shard, record); err != nil {
				return last, err
			}
			last = *record.SequenceNumber
			l.store.note(shard, last)
		}
		pause := busyPause
		if len(out.Records) == 0 {
			if err := l.OnEmpty(shard); err != nil {
				return last, err
			}
			if *out.MillisBehindLatest == 0 {
				pause = l.Idle
			}
		}
		iterator = out.NextShardIterator
		sleep(ctx, pause)
	}
	return last, nil
}

// await reports whether done was closed before ctx ended.
func await(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// sleep reports whether all of d has passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
