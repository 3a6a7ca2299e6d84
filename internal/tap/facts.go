package tap

import (
	"cmp"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/interceptor"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/goroutines"
	"github.com/kclguard/kclguard/internal/lease"
)

// beforeCall tells what a request shows by itself.
func (t *Tap) beforeCall(seen *fact.Observation, in middleware.InitializeInput) {
	switch p := in.Parameters.(type) {
	case *dynamodb.UpdateItemInput:
		// The KCL has let go of the shard by now, and may look at it again while the SDK still retries.
		if seen.Shard != "" && lease.Releases(p) {
			t.tell(seen.Call, seen.Shard, fact.Observation{Event: fact.LeaseDropped, Goroutine: goroutines.Current()})
		}
	case *kinesis.GetShardIteratorInput:
		seen.From = positionOf(p.ShardIteratorType, p.StartingSequenceNumber, p.Timestamp)
	case *kinesis.SubscribeToShardInput:
		if at := p.StartingPosition; at != nil {
			seen.From = positionOf(at.Type, at.SequenceNumber, at.Timestamp)
		}
	}
}

func positionOf(kind types.ShardIteratorType, sequenceNumber *string, timestamp *time.Time) *fact.Position {
	return &fact.Position{Type: string(kind), SequenceNumber: aws.ToString(sequenceNumber), Timestamp: aws.ToTime(timestamp)}
}

// afterCall tells a call's outcome, and what it shows of shards and their leases.
func (t *Tap) afterCall(seen *fact.Observation, req *interceptor.Request, in middleware.InitializeInput, out middleware.InitializeOutput, err error) {
	took := seen.Took
	seen.Observation, _ = t.calls.Answer(req, out, err)
	seen.Took = cmp.Or(took, seen.Took)
	if needsGoroutine(seen, req) {
		seen.Goroutine = goroutines.Current()
	}

	if put, ok := in.Parameters.(*dynamodb.PutItemInput); ok {
		seen.Event = writeEvent(put, err == nil)
		seen.Lease = lease.Item(put.Item).Lease()
	}
	if seen.Call.Service == detector.DynamoDB && seen.Shard == "" {
		t.tellRows(seen.Call, in, out, err)
	}
	if err != nil {
		t.emit(seen)
		return
	}

	if seen.From != nil {
		seen.Event = fact.ShardOpened
	}
	switch result := out.Result.(type) {
	case *kinesis.GetRecordsOutput:
		t.noteBatch(seen, in, result)
	case *dynamodb.GetItemOutput:
		if result != nil {
			seen.Event = fact.LeaseRead
			seen.Lease = lease.Item(result.Item).Lease()
		}
	case *dynamodb.ScanOutput:
		t.tellLeases(seen.Call, result)
	case *kinesis.ListShardsOutput:
		t.tellShards(seen, result, req.Filtered)
	case *kinesis.SubscribeToShardOutput:
		if t.calls.Watch(req, out, t.watcher(*seen)) {
			return
		}
	}
	t.emit(seen)
}

// needsGoroutine reports whether it matters which goroutine has made the call. Finding that out is too slow for every read.
func needsGoroutine(seen *fact.Observation, req *interceptor.Request) bool {
	beginsToRead := seen.From != nil || req.FirstOfChain
	return beginsToRead || seen.Call.Operation == api.ListShards || seen.Outcome == detector.Denied
}

// watcher returns the function that is told of a subscription.
func (t *Tap) watcher(opening fact.Observation) func(detector.Observation) {
	return func(news detector.Observation) {
		seen := opening
		seen.Observation = news
		if news.Outcome != detector.Subscribed {
			seen.Event = fact.NoEvent
			seen.Goroutine = 0
		}
		// The tap sees the events, so only one with records shows that KMS allows the subscription.
		if news.Outcome == detector.Authorized {
			seen.Outcome = detector.Empty
		}
		t.emit(&seen)
	}
}

func (t *Tap) noteBatch(seen *fact.Observation, in middleware.InitializeInput, read *kinesis.GetRecordsOutput) {
	asked, _ := in.Parameters.(*kinesis.GetRecordsInput)
	if asked == nil || read == nil {
		return
	}
	seen.Batch = batchOf(read)
	if limit := int(aws.ToInt32(asked.Limit)); limit < mostRecords && len(read.Records) == limit {
		seen.Batch.FullAt = limit
	}
	if read.NextShardIterator == nil {
		seen.Event = fact.ShardEnded
		for _, child := range read.ChildShards {
			t.tell(seen.Call, aws.ToString(child.ShardId), naming(child.ParentShards))
		}
	}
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
		batch.Records = n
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

// tell reports one more thing that a call shows of a shard, beside its outcome.
func (t *Tap) tell(call detector.Call, shard string, event fact.Observation) {
	event.Observation = detector.Observation{Call: call, Shard: shard, Outcome: fact.NoOutcome}
	t.emit(&event)
}

// naming is a last read's word on a child.
func naming(parents []string) fact.Observation {
	named := fact.Observation{Event: fact.ShardNamed}
	copy(named.Parents[:], parents)
	return named
}

func (t *Tap) tellLeases(call detector.Call, scan *dynamodb.ScanOutput) {
	if scan == nil {
		return
	}
	for _, item := range scan.Items {
		t.tell(call, lease.Item(item).Shard(), fact.Observation{Event: fact.LeaseScanned, Lease: lease.Item(item).Lease()})
	}
}

func (t *Tap) tellShards(seen *fact.Observation, list *kinesis.ListShardsOutput, filtered bool) {
	if list == nil {
		return
	}
	for i := range list.Shards {
		s := &list.Shards[i]
		t.tell(seen.Call, aws.ToString(s.ShardId), fact.Observation{
			Event:   fact.ShardListed,
			Parents: [2]string{aws.ToString(s.ParentShardId), aws.ToString(s.AdjacentParentShardId)},
			Closed:  s.SequenceNumberRange != nil && s.SequenceNumberRange.EndingSequenceNumber != nil,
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
