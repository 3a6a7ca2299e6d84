package kclmodel

import (
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
)

const (
	throttleRetries = 5
	// readInterval keeps empty reads within a shard's five a second.
	readInterval = 200 * time.Millisecond
)

// consume reads one shard until anything fails. A later sync may take it again.
func (w *Worker) consume(s *shard) {
	defer w.release(s)
	if w.awaitParent(s) != nil {
		return
	}
	if _, err := w.fetch(s); err != nil {
		return
	}
	from := types.StartingPosition{Type: types.ShardIteratorTypeLatest}
	if checkpoint := s.belief().checkpoint; checkpoint != "" {
		from = after(&checkpoint)
	} else if w.FromStart {
		from.Type = types.ShardIteratorTypeTrimHorizon
	}
	if w.ConsumerARN == "" {
		w.poll(s, from)
		return
	}
	for more := true; more; {
		from, more = w.subscribe(s, from)
	}
}

func after(sequenceNumber *string) types.StartingPosition {
	return types.StartingPosition{Type: types.ShardIteratorTypeAfterSequenceNumber, SequenceNumber: sequenceNumber}
}

// awaitParent, as the KCL, is deaf to Shutdown, renews no lease, and does not wait for
// a parent that has no checkpoint.
func (w *Worker) awaitParent(s *shard) error {
	for parent := (&shard{id: s.parent}); s.parent != ""; time.Sleep(w.Sync / 6) {
		if found, err := w.fetch(parent); !found || parent.belief().checkpoint == ShardEnd {
			return err
		}
	}
	return nil
}

func (w *Worker) process(s *shard, records []types.Record, ended bool) {
	save := func(checkpoint string) error { return w.save(s, checkpoint) }
	w.Process(Batch{Shard: s.id, Records: records, Checkpoint: save})
	if ended {
		w.Process(Batch{Shard: s.id, Last: true, Checkpoint: save})
	}
}

func (w *Worker) poll(s *shard, from types.StartingPosition) {
	opened, err := w.kinesis.GetShardIterator(ctx, &kinesis.GetShardIteratorInput{
		StreamName: &w.Stream, ShardId: &s.id, ShardIteratorType: from.Type, StartingSequenceNumber: from.SequenceNumber,
	})
	if err != nil {
		return
	}
	done, lost := make(chan struct{}), make(chan error, 1)
	defer close(done)
	go w.renew(s, done, lost)

	// As the KCL, it notices a lost lease only after the batch in hand.
	for iterator, throttled := opened.ShardIterator, 0; iterator != nil; {
		out, err := w.kinesis.GetRecords(ctx, &kinesis.GetRecordsInput{ShardIterator: iterator, Limit: aws.Int32(int32(w.MaxRecords))})
		if err != nil {
			if throttled++; throttled > throttleRetries || !errors.As(err, new(*types.ProvisionedThroughputExceededException)) {
				return
			}
			time.Sleep(time.Second)
			continue
		}
		iterator, throttled = out.NextShardIterator, 0
		w.process(s, out.Records, iterator == nil)
		if len(out.Records) == 0 && iterator != nil {
			time.Sleep(w.pauseAfter(out))
		}
		if w.stopping() || len(lost) > 0 {
			return
		}
	}
}

// pauseAfter is for an empty read. The KCL rests only at the shard's tip.
func (w *Worker) pauseAfter(read *kinesis.GetRecordsOutput) time.Duration {
	if aws.ToInt64(read.MillisBehindLatest) < w.Idle.Milliseconds() {
		return w.Idle
	}
	return readInterval
}

// renew goes on while the processor hangs, and ends at its first failure, as the KCL's.
func (w *Worker) renew(s *shard, done <-chan struct{}, lost chan<- error) {
	for {
		select {
		case <-done:
			return
		case <-time.After(w.Lease / 4):
			if err := w.take(s); err != nil {
				lost <- err
				return
			}
		}
	}
}

// subscribe reads one subscription, and returns where the next begins. As the KCL, it
// renews the lease only between events.
func (w *Worker) subscribe(s *shard, from types.StartingPosition) (next types.StartingPosition, more bool) {
	// Recent SDKs race when subscriptions share a client.
	out, err := kinesis.NewFromConfig(w.aws).SubscribeToShard(ctx, &kinesis.SubscribeToShardInput{ConsumerARN: &w.ConsumerARN, ShardId: &s.id, StartingPosition: &from})
	if err != nil {
		return next, false
	}
	stream := out.GetStream()
	defer func() { more = stream.Close() == nil && more }()
	renewal := func() time.Time { return s.belief().timeout.Add(-w.Lease / 2) }
	if from.Type == types.ShardIteratorTypeAfterSequenceNumber {
		next = from
	}
	// Where several things are ready after a batch, the KCL picks one at random. Here they
	// have an order, so that a run repeats.
	for due := renewal(); !w.stopping(); {
		if !time.Now().Before(due) {
			if w.take(s) != nil {
				return next, false
			}
			due = renewal()
			continue
		}
		select {
		case <-w.stop:
		case <-time.After(time.Until(due)):
		case event, open := <-stream.Events():
			batch, ok := event.(*types.SubscribeToShardEventStreamMemberSubscribeToShardEvent)
			if !open || !ok {
				return next, next.SequenceNumber != nil
			}
			next = after(batch.Value.ContinuationSequenceNumber)
			if w.process(s, batch.Value.Records, next.SequenceNumber == nil); next.SequenceNumber == nil {
				return next, false
			}
		}
	}
	return next, false
}
