package observe

import (
	"context"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/internal/judge"
	"github.com/kclguard/kclguard/internal/lease"
)

// beforeCall tells what a request shows by itself, and returns the request to send.
func (o *Observer) beforeCall(ctx context.Context, seen *judge.Observation, in middleware.InitializeInput) (context.Context, middleware.InitializeInput) {
	switch p := in.Parameters.(type) {
	case *dynamodb.UpdateItemInput:
		// The KCL has let go of the shard by now, and may look at it again while the SDK
		// still retries. Its release is "remove AssignedTo": an update that sets is another write.
		if verb, _, _ := strings.Cut(aws.ToString(p.UpdateExpression), " "); seen.Shard != "" && !strings.EqualFold(verb, "SET") {
			seen.Event, seen.Outcome = judge.LeaseDropped, judge.NoOutcome
			o.emit(seen)
			seen.Event, seen.Outcome = judge.NoEvent, judge.Authorized
		}
	case *kinesis.GetShardIteratorInput:
		if o.position(seen, types.StartingPosition{Type: p.ShardIteratorType, SequenceNumber: p.StartingSequenceNumber, Timestamp: p.Timestamp}) {
			moved, at := *p, seen.From.SDK()
			moved.ShardIteratorType, moved.StartingSequenceNumber, moved.Timestamp = types.ShardIteratorType(at.Type), at.SequenceNumber, at.Timestamp
			in.Parameters = &moved
		}
	case *kinesis.SubscribeToShardInput:
		if p.StartingPosition != nil && o.position(seen, *p.StartingPosition) {
			moved, at := *p, seen.From.SDK()
			moved.StartingPosition = &types.StartingPosition{Type: types.ShardIteratorType(at.Type), SequenceNumber: at.SequenceNumber, Timestamp: at.Timestamp}
			in.Parameters = &moved
		}
		ctx = o.listen(ctx, judge.Observation{Call: seen.Call, Shard: seen.Shard})
	}
	return ctx, in
}

// position notes where a shard is opened, and reports whether that is not where the
// worker has asked for.
func (o *Observer) position(seen *judge.Observation, asked types.StartingPosition) (carried bool) {
	seen.From = &judge.Position{Type: string(asked.Type), SequenceNumber: aws.ToString(asked.SequenceNumber), Timestamp: aws.ToTime(asked.Timestamp)}
	if asked.Type == types.ShardIteratorTypeLatest && o.cfg.Carry != nil {
		var at judge.Position
		if at, carried = o.cfg.Carry(seen.Call, seen.Shard); carried {
			*seen.From = at
		}
	}
	return carried
}

// afterCall tells a call's outcome, and what it shows of shards and their leases.
func (o *Observer) afterCall(seen *judge.Observation, req *request, in middleware.InitializeInput, out middleware.InitializeOutput, err error) {
	if put, ok := in.Parameters.(*dynamodb.PutItemInput); ok {
		seen.Event, seen.Lease = writeEvent(put, err == nil), lease.Item(put.Item).Lease()
	}
	if err == nil && seen.From != nil {
		seen.Event = judge.ShardOpened
	}
	if read, _ := out.Result.(*kinesis.GetRecordsOutput); read != nil {
		if seen.Batch = batchOf(read); !seen.Batch.Records {
			seen.Outcome = judge.Empty
		}
		if err == nil && read.NextShardIterator == nil {
			seen.Event = judge.ShardEnded
		}
	} else if err == nil {
		switch result := out.Result.(type) {
		case *dynamodb.GetItemOutput:
			if result != nil {
				seen.Event, seen.Lease = judge.LeaseRead, lease.Item(result.Item).Lease()
			}
		case *dynamodb.UpdateItemOutput:
			o.tellRenewal(seen, in)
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

func writeEvent(put *dynamodb.PutItemInput, succeeded bool) judge.Event {
	switch {
	case put.ConditionExpression == nil && succeeded:
		return judge.Checkpointed
	case put.ConditionExpression == nil:
		return judge.CheckpointMissed
	case lease.Item(put.Item).IsClaim():
		return judge.NoEvent
	case succeeded:
		return judge.LeaseTaken
	default:
		return judge.LeaseMissed
	}
}

func batchOf(read *kinesis.GetRecordsOutput) judge.Batch {
	batch := judge.Batch{HasLag: read.MillisBehindLatest != nil, Lag: time.Duration(aws.ToInt64(read.MillisBehindLatest)) * time.Millisecond}
	if n := len(read.Records); n > 0 {
		batch.Records, batch.Last = true, aws.ToString(read.Records[n-1].SequenceNumber)
		if arrival := read.Records[0].ApproximateArrivalTimestamp; arrival != nil {
			batch.Oldest = arrival.UnixMilli()
		}
	}
	return batch
}

// These three borrow seen, and leave it as the call's own observation.

func (o *Observer) tellRenewal(seen *judge.Observation, in middleware.InitializeInput) {
	if update, ok := in.Parameters.(*dynamodb.UpdateItemInput); ok {
		if shard, renews := lease.RenewedByHarlow(update); renews {
			seen.Outcome, seen.Event, seen.Shard = judge.NoOutcome, judge.GroupLeaseRenewed, shard
			o.emit(seen)
			*seen = judge.Observation{Call: seen.Call}
		}
	}
}

func (o *Observer) tellLeases(seen *judge.Observation, scan *dynamodb.ScanOutput) {
	if scan == nil {
		return
	}
	for _, item := range scan.Items {
		seen.Outcome, seen.Event, seen.Shard, seen.Lease = judge.NoOutcome, judge.LeaseScanned, lease.Item(item).Shard(), lease.Item(item).Lease()
		o.emit(seen)
	}
	*seen = judge.Observation{Call: seen.Call}
}

func (o *Observer) tellShards(seen *judge.Observation, list *kinesis.ListShardsOutput, filtered bool) {
	if list == nil {
		return
	}
	for i := range list.Shards {
		s := &list.Shards[i]
		seen.Outcome, seen.Event, seen.Shard = judge.NoOutcome, judge.ShardListed, aws.ToString(s.ShardId)
		seen.Parents = [2]string{aws.ToString(s.ParentShardId), aws.ToString(s.AdjacentParentShardId)}
		seen.Closed = s.SequenceNumberRange != nil && s.SequenceNumberRange.EndingSequenceNumber != nil
		o.emit(seen)
	}
	if *seen = (judge.Observation{Call: seen.Call}); list.NextToken == nil && !filtered {
		seen.Event = judge.ListEnded
	}
}
