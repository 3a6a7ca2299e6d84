package e2e

// Consumers with no lease of the Go KCL's, for the tests of positions.

import (
	"context"
	"maps"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

// customCheckpointer is the default profile with no lease table.
func customCheckpointer(c *kclguard.Config) { c.LeaseTable = "" }

func shortBatches(c *kclguard.Config) { c.MaxBatchTime = 3 * time.Minute }

var (
	fromStart = fact.Position{Type: fact.TrimHorizon}
	atLatest  = fact.Position{Type: fact.Latest}
)

// onRealisticStream gives the rig a stream, and makes no call.
func (r *rig) onRealisticStream(shards int) {
	r.backend = guardtest.NewRealisticBackend()
	r.backend.AddStream(awstest.Stream, shards)
	r.iam = guardtest.NewClient(r.backend)
	r.aws = awstest.Config(r.iam)
	r.clients = awstest.NewClients(r.Wrap(r.aws))
}

func (r *rig) listShards() {
	_, _ = r.clients.Kinesis.ListShards(r.t.Context(), &kinesis.ListShardsInput{StreamName: aws.String(awstest.Stream)})
}

func rest(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// keepUp calls step once per interval until the test ends.
func (r *rig) keepUp(interval time.Duration, step func()) {
	r.background(func(ctx context.Context) error {
		for more := true; more; more = rest(ctx, interval) {
			step()
		}
		return nil
	})
}

// feed puts a burst of records on the first shard once per interval.
func (r *rig) feed(interval time.Duration, burst int) {
	r.keepUp(interval, func() {
		for range burst {
			r.backend.PutTo(awstest.Stream, awstest.ShardID(0), "x")
		}
	})
}

// cursor reads a shard by polling.
type cursor struct {
	client   *kinesis.Client
	iterator *string
	limit    int32
	last     string
}

func openCursor(ctx context.Context, client *kinesis.Client, shard int, from fact.Position) (*cursor, error) {
	at := from.SDK()
	out, err := client.GetShardIterator(ctx, &kinesis.GetShardIteratorInput{
		StreamName:             aws.String(awstest.Stream),
		ShardId:                aws.String(awstest.ShardID(shard)),
		ShardIteratorType:      types.ShardIteratorType(at.Type),
		StartingSequenceNumber: at.SequenceNumber,
		Timestamp:              at.Timestamp,
	})
	if err != nil {
		return nil, err
	}
	return &cursor{client: client, iterator: out.ShardIterator, limit: 10_000}, nil
}

func (c *cursor) next(ctx context.Context) ([]types.Record, error) {
	out, err := c.client.GetRecords(ctx, &kinesis.GetRecordsInput{ShardIterator: c.iterator, Limit: &c.limit})
	if err != nil {
		return nil, err
	}
	c.iterator = out.NextShardIterator
	for _, record := range out.Records {
		c.last = *record.SequenceNumber
	}
	return out.Records, nil
}

// readOnce opens the first shard and reads it, whatever comes of that.
func readOnce(ctx context.Context, cfg aws.Config, from fact.Position) {
	if c, err := openCursor(ctx, kinesis.NewFromConfig(cfg), 0, from); err == nil {
		_, _ = c.next(ctx)
	}
}

// drain hands each record to handle, until the shard ends or handle returns false.
func (c *cursor) drain(ctx context.Context, handle func(context.Context, types.Record) bool) error {
	for c.iterator != nil {
		records, err := c.next(ctx)
		if err != nil {
			return err
		}
		for _, record := range records {
			if !handle(ctx, record) {
				return nil
			}
		}
		if len(records) == 0 && c.iterator != nil && !rest(ctx, 20*time.Second) {
			return nil
		}
	}
	return nil
}

func (r *rig) open(shard int, from fact.Position) *cursor {
	c, err := openCursor(r.t.Context(), r.clients.Kinesis, shard, from)
	require.NoError(r.t, err)
	return c
}

// outsider opens a shard at its start, unseen by the guard.
func (r *rig) outsider(shard int) *cursor {
	c, err := openCursor(r.t.Context(), kinesis.NewFromConfig(r.aws), shard, fromStart)
	require.NoError(r.t, err)
	return c
}

func (r *rig) next(c *cursor) []types.Record {
	records, err := c.next(r.t.Context())
	require.NoError(r.t, err)
	return records
}

// startReader drains a cursor on a goroutine of its own.
func (r *rig) startReader(c *cursor, handle func(context.Context, types.Record) bool) {
	r.background(func(ctx context.Context) error { return c.drain(ctx, handle) })
}

// follow subscribes to the first shard again and again, and hands each event to handle.
func follow(ctx context.Context, cfg aws.Config, handle func(context.Context, []types.Record)) error {
	for from := (types.StartingPosition{Type: fact.Latest}); ctx.Err() == nil; {
		out, err := kinesis.NewFromConfig(cfg).SubscribeToShard(ctx, &kinesis.SubscribeToShardInput{
			ConsumerARN: aws.String(awstest.ConsumerARN), ShardId: aws.String(awstest.ShardID(0)), StartingPosition: &from,
		})
		if err != nil {
			return err
		}
		for e := range out.GetStream().Events() {
			event := e.(*types.SubscribeToShardEventStreamMemberSubscribeToShardEvent).Value
			from = types.StartingPosition{Type: fact.AfterSequenceNumber, SequenceNumber: event.ContinuationSequenceNumber}
			handle(ctx, event.Records)
		}
		_ = out.GetStream().Close()
	}
	return nil
}

// superviseLoop returns how many workers have been built.
func (r *rig) superviseLoop(consume func(context.Context, aws.Config) error) *atomic.Int32 {
	var built atomic.Int32
	r.background(func(ctx context.Context) error {
		return r.Supervise(ctx, r.aws, func(cfg aws.Config) (kclguard.Worker, error) {
			built.Add(1)
			return kclguard.Func(func(ctx context.Context) error { return consume(ctx, cfg) }), nil
		}, kclguard.SuperviseConfig{RestartOnError: true})
	})
	return &built
}

func taking(d time.Duration) func(context.Context, types.Record) bool {
	return func(ctx context.Context, _ types.Record) bool { return rest(ctx, d) }
}

func hangingOnBad(ctx context.Context, record types.Record) bool {
	if string(record.Data) == "bad" {
		<-ctx.Done()
	}
	return ctx.Err() == nil
}

func endingOnBad(_ context.Context, record types.Record) bool { return string(record.Data) != "bad" }

// warnings leaves out those that were never given.
func (r *rig) warnings() map[string]uint64 {
	given := r.Stats().Warnings
	maps.DeleteFunc(given, func(_ string, count uint64) bool { return count == 0 })
	return given
}

// minutesIn passes the time, and counts the minutes at whose end the state was the given one.
func (r *rig) minutesIn(state health.State, length time.Duration) (minutes int) {
	for range length / time.Minute {
		pass(time.Minute)
		if r.state() == state {
			minutes++
		}
	}
	return minutes
}
