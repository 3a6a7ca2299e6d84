package survey

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/lease"
)

const (
	// callsAtOnce are each about another shard, and Kinesis limits these calls by the shard.
	callsAtOnce = 32
	// readInterval leaves the consumer three of a shard's five reads a second.
	readInterval = 500 * time.Millisecond
)

// shard is all that was found out about one.
type shard struct {
	id      string
	start   string // its first sequence number
	closed  bool
	parents []*shard // that are listed

	entry    lease.Entry
	hasLease bool
	seenAt   time.Time // its lease
	renewals int       // of its counter, since then
	finished bool
	// passedOver is set if it has records left, though the consumer has gone on to its children.
	passedOver bool

	refused bool       // Kinesis does not take its checkpoint
	failure *callError // of a call that has left a question open

	measured bool
	lag      time.Duration
	oldest   time.Time // the arrival of the first record after the checkpoint, if there is one
	atEnd    bool      // it is closed, and has no such record
	// reach is how far behind the tip the first read was, even if it was empty.
	reach time.Duration
}

// streamRef returns the stream as it was given. Only an ARN reaches another account.
func (s *survey) streamRef() (name, streamARN *string) {
	if arn.IsARN(s.Stream) {
		return nil, &s.Stream
	}
	return &s.Stream, nil
}

func (s *survey) listShards(ctx context.Context) error {
	var listed []types.Shard
	name, streamARN := s.streamRef()
	for in := (&kinesis.ListShardsInput{StreamName: name, StreamARN: streamARN}); in != nil; {
		s.Progress("Listing the shards", fmt.Sprint(len(listed)))
		out, err := s.Kinesis.ListShards(ctx, in)
		if err != nil {
			return explain(detector.Kinesis, "ListShards", s.Stream, err)
		}
		listed = append(listed, out.Shards...)
		in = nil
		if out.NextToken != nil {
			in = &kinesis.ListShardsInput{NextToken: out.NextToken} // AWS refuses a token that comes with a stream
		}
	}

	s.shards = map[string]*shard{}
	for _, l := range listed {
		numbers := cmp.Or(l.SequenceNumberRange, &types.SequenceNumberRange{})
		sh := &shard{id: aws.ToString(l.ShardId), closed: numbers.EndingSequenceNumber != nil, start: aws.ToString(numbers.StartingSequenceNumber)}
		s.shards[sh.id] = sh
	}
	for _, l := range listed {
		child := s.shards[aws.ToString(l.ShardId)]
		for _, id := range []*string{l.ParentShardId, l.AdjacentParentShardId} {
			if parent := s.shards[aws.ToString(id)]; parent != nil {
				child.parents = append(child.parents, parent)
			}
		}
	}
	return nil
}

func (s *survey) readRetention(ctx context.Context) {
	name, streamARN := s.streamRef()
	out, err := s.Kinesis.DescribeStreamSummary(ctx, &kinesis.DescribeStreamSummaryInput{StreamName: name, StreamARN: streamARN})
	if err != nil {
		s.gaps = append(s.gaps, explain(detector.Kinesis, "DescribeStreamSummary", s.Stream, err))
		return
	}
	s.retention = time.Duration(aws.ToInt32(out.StreamDescriptionSummary.RetentionPeriodHours)) * time.Hour
}

// tryCheckpoints asks for an iterator at each checkpoint, which reads nothing. With Lag it reads on from there.
func (s *survey) tryCheckpoints(ctx context.Context) {
	var wanted []*shard
	for _, sh := range s.shards {
		if s.isWorthTrying(sh) {
			wanted = append(wanted, sh)
		}
	}

	const step = "Trying the checkpoints"
	s.Progress(step, "")
	var trying sync.WaitGroup
	var done atomic.Int64
	r := &reader{survey: s, turns: make(chan struct{}, callsAtOnce)}
	for _, sh := range wanted {
		trying.Go(func() {
			sh.failure = r.try(ctx, sh)
			s.Progress(step, fmt.Sprint(done.Add(1), " of ", len(wanted)))
		})
	}
	trying.Wait()
	s.reviewFinished()
}

func (s *survey) isWorthTrying(sh *shard) bool {
	switch {
	case sh.finished: // where nothing marks it so, records may be left all the same
		return s.Lag && s.layout.Ending == lease.Leaves && sh.hasSequenceNumber()
	case sh.hasSequenceNumber():
		return true
	default:
		return s.Lag && (s.layout.HasCheckpoints() || s.seesCheckpoints) && sh.entry.Checkpoint != lease.ShardEnd
	}
}

// hasSequenceNumber is false for a checkpoint that is a word, such as TRIM_HORIZON.
func (sh *shard) hasSequenceNumber() bool {
	return sh.entry.Checkpoint != "" && strings.Trim(sh.entry.Checkpoint, "0123456789") == ""
}

// reader makes the calls about many shards at once.
type reader struct {
	*survey
	// turns are taken for each call, so that a long walk on one shard keeps no other from its first read.
	turns chan struct{}
	// denial spares the other shards a call that IAM has refused.
	denial atomic.Pointer[callError]
}

// call returns nil for a success.
func (r *reader) call(operation string, send func() error) *callError {
	r.turns <- struct{}{}
	defer func() { <-r.turns }()
	if denial := r.denial.Load(); denial != nil && denial.Operation == operation {
		return denial
	}
	err := send()
	if err == nil {
		return nil
	}
	failure := explain(detector.Kinesis, operation, r.Stream, err)
	if failure.Kind == codes.Permission {
		r.denial.Store(failure)
	}
	return failure
}

func (r *reader) try(ctx context.Context, sh *shard) *callError {
	name, streamARN := r.streamRef()
	in := &kinesis.GetShardIteratorInput{StreamName: name, StreamARN: streamARN, ShardId: &sh.id, ShardIteratorType: types.ShardIteratorTypeTrimHorizon}
	if sh.hasSequenceNumber() {
		in.ShardIteratorType = types.ShardIteratorTypeAfterSequenceNumber
		in.StartingSequenceNumber = &sh.entry.Checkpoint
	}
	var out *kinesis.GetShardIteratorOutput
	failure := r.call("GetShardIterator", func() (err error) {
		out, err = r.Kinesis.GetShardIterator(ctx, in)
		return err
	})
	switch {
	case failure != nil && sh.hasSequenceNumber() && (failure.Code == "InvalidArgumentException" || failure.Code == "ValidationException"):
		sh.refused = true
		return nil
	case failure != nil || !r.Lag:
		return failure
	default:
		return r.measure(ctx, sh, out.ShardIterator)
	}
}

// measure reads one record. An empty read may have records after it, so it goes on to the shard's tip.
func (r *reader) measure(ctx context.Context, sh *shard, iterator *string) *callError {
	_, streamARN := r.streamRef()
	for {
		var out *kinesis.GetRecordsOutput
		failure := r.call("GetRecords", func() (err error) {
			out, err = r.Kinesis.GetRecords(ctx, &kinesis.GetRecordsInput{StreamARN: streamARN, ShardIterator: iterator, Limit: aws.Int32(1)})
			return err
		})
		if failure != nil {
			return failure
		}

		behind := time.Duration(aws.ToInt64(out.MillisBehindLatest)) * time.Millisecond
		if len(out.Records) > 0 {
			sh.oldest = aws.ToTime(out.Records[0].ApproximateArrivalTimestamp)
			sh.lag = max(time.Since(sh.oldest), 0)
		}
		sh.reach = max(sh.reach, behind, sh.lag)
		sh.atEnd = len(out.Records) == 0 && out.NextShardIterator == nil
		sh.measured = len(out.Records) > 0 || sh.atEnd || behind == 0
		if sh.measured {
			return nil
		}
		iterator = out.NextShardIterator
		_ = sleep(ctx, readInterval) // the read has the same error
	}
}
