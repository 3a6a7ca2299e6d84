package tap

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/lease"
)

// beforeCall tells what a request shows by itself, and returns the context to send it with.
func (o *Observer) beforeCall(ctx context.Context, seen *fact.Observation, req *request, in middleware.InitializeInput) context.Context {
	switch p := in.Parameters.(type) {
	case *dynamodb.UpdateItemInput:
		// The KCL has let go of the shard by now, and may look at it again while the SDK still retries.
		if seen.Shard != "" && lease.Releases(p) {
			o.tell(seen, fact.Observation{
				Observation: detector.Observation{Shard: seen.Shard},
				Event:       fact.LeaseDropped,
			})
		}
	case *kinesis.GetShardIteratorInput:
		seen.From = positionOf(p.ShardIteratorType, p.StartingSequenceNumber, p.Timestamp)
	case *kinesis.SubscribeToShardInput:
		ctx, req.events = o.listen(ctx, seen)
		if at := p.StartingPosition; at != nil {
			seen.From = positionOf(at.Type, at.SequenceNumber, at.Timestamp)
		}
	}
	return ctx
}

func positionOf(kind types.ShardIteratorType, sequenceNumber *string, timestamp *time.Time) *fact.Position {
	return &fact.Position{Type: string(kind), SequenceNumber: aws.ToString(sequenceNumber), Timestamp: aws.ToTime(timestamp)}
}

// afterCall tells a call's outcome, and what it shows of shards and their leases.
func (o *Observer) afterCall(seen *fact.Observation, req *request, in middleware.InitializeInput, out middleware.InitializeOutput, err error) {
	if put, ok := in.Parameters.(*dynamodb.PutItemInput); ok {
		seen.Event = writeEvent(put, err == nil)
		seen.Lease = lease.Item(put.Item).Lease()
	}
	if seen.Call.Service == detector.DynamoDB && seen.Shard == "" {
		o.tellRows(seen, in, out, err)
	}
	if err == nil && seen.From != nil {
		seen.Event = fact.ShardOpened
	}
	if read, _ := out.Result.(*kinesis.GetRecordsOutput); read != nil {
		seen.Batch = batchOf(read)
		if req.limit < mostRecords && len(read.Records) == req.limit {
			seen.Batch.FullAt = req.limit
		}
		if !seen.Batch.Records {
			seen.Outcome = detector.Empty
		}
		if err == nil && read.NextShardIterator == nil {
			seen.Event = fact.ShardEnded
			for _, child := range read.ChildShards {
				o.tell(seen, naming(aws.ToString(child.ShardId), child.ParentShards))
			}
		}
	} else if err == nil {
		switch result := out.Result.(type) {
		case *dynamodb.GetItemOutput:
			if result != nil {
				seen.Event = fact.LeaseRead
				seen.Lease = lease.Item(result.Item).Lease()
			}
		case *dynamodb.ScanOutput:
			o.tellLeases(seen, result)
		case *kinesis.ListShardsOutput:
			o.tellShards(seen, result, req.filtered)
		case *kinesis.SubscribeToShardOutput:
			if stream := subscriptionIn(result); stream != nil {
				o.watch(*seen, stream)
				return
			}
		}
	}
	o.classify(seen, err)
	o.emit(seen)
}

func writeEvent(put *dynamodb.PutItemInput, succeeded bool) fact.Event {
	switch {
	case put.ConditionExpression == nil && succeeded:
		return fact.Checkpointed
	case put.ConditionExpression == nil:
		return fact.CheckpointMissed
	case lease.Item(put.Item).IsClaim():
		return fact.NoEvent
	case succeeded:
		return fact.LeaseTaken
	default:
		return fact.LeaseMissed
	}
}

// mostRecords is the highest limit that GetRecords takes.
const mostRecords = 10_000

func batchOf(read *kinesis.GetRecordsOutput) fact.Batch {
	batch := fact.Batch{HasLag: read.MillisBehindLatest != nil, Lag: time.Duration(aws.ToInt64(read.MillisBehindLatest)) * time.Millisecond}
	if n := len(read.Records); n > 0 {
		batch.Records = true
		batch.First = aws.ToString(read.Records[0].SequenceNumber)
		batch.Last = aws.ToString(read.Records[n-1].SequenceNumber)
		batch.Oldest = arrivalOf(&read.Records[0])
		batch.Newest = arrivalOf(&read.Records[n-1])
	}
	return batch
}

func arrivalOf(record *types.Record) int64 {
	if record.ApproximateArrivalTimestamp == nil {
		return 0
	}
	return record.ApproximateArrivalTimestamp.UnixMilli()
}

// tell reports one more thing that a call shows, beside its outcome. It borrows the call's own
// observation for that, since another would have to be allocated.
func (o *Observer) tell(seen *fact.Observation, event fact.Observation) {
	own := *seen
	*seen = event
	seen.Call = own.Call
	seen.Outcome = fact.NoOutcome
	o.emit(seen)
	*seen = own
}

// naming is a last read's word on a child.
func naming(child string, parents []string) fact.Observation {
	named := fact.Observation{
		Observation: detector.Observation{Shard: child},
		Event:       fact.ShardNamed,
	}
	copy(named.Parents[:], parents)
	return named
}

func (o *Observer) tellLeases(seen *fact.Observation, scan *dynamodb.ScanOutput) {
	if scan == nil {
		return
	}
	for _, item := range scan.Items {
		o.tell(seen, fact.Observation{
			Observation: detector.Observation{Shard: lease.Item(item).Shard()},
			Event:       fact.LeaseScanned,
			Lease:       lease.Item(item).Lease(),
		})
	}
}

func (o *Observer) tellShards(seen *fact.Observation, list *kinesis.ListShardsOutput, filtered bool) {
	if list == nil {
		return
	}
	for i := range list.Shards {
		s := &list.Shards[i]
		o.tell(seen, fact.Observation{
			Observation: detector.Observation{Shard: aws.ToString(s.ShardId)},
			Event:       fact.ShardListed,
			Parents:     [2]string{aws.ToString(s.ParentShardId), aws.ToString(s.AdjacentParentShardId)},
			Closed:      s.SequenceNumberRange != nil && s.SequenceNumberRange.EndingSequenceNumber != nil,
		})
	}
	switch {
	case list.NextToken != nil:
	case filtered:
		seen.Event = fact.FilteredListEnded
	default:
		seen.Event = fact.ListEnded
	}
}
