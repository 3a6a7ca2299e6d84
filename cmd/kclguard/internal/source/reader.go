package source

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/kclguard/kclguard/codes"
)

const (
	// callsAtOnce are each about another shard, and Kinesis limits these calls by the shard.
	callsAtOnce = 32
	// ReadInterval is the pause between two reads of a shard. It leaves the consumer three of its five reads a second.
	ReadInterval = 500 * time.Millisecond
)

// Reader makes the calls about many shards at once. It is safe for concurrent use.
type Reader struct {
	stream Stream
	// turns are taken for each call, so that a long walk on one shard keeps no other from its first read.
	turns chan struct{}
	// denial spares the other shards a call that IAM has refused.
	denial atomic.Pointer[CallError]
}

// NewReader returns a reader for one look at the shards. It never tries a call again that IAM has refused.
func (s Stream) NewReader() *Reader {
	return &Reader{stream: s, turns: make(chan struct{}, callsAtOnce)}
}

// call returns nil for a success.
func (r *Reader) call(operation string, send func() error) *CallError {
	r.turns <- struct{}{}
	defer func() { <-r.turns }()
	if denial := r.denial.Load(); denial != nil && denial.Operation == operation {
		return denial
	}
	err := send()
	if err == nil {
		return nil
	}
	failure := r.stream.explain(operation, err)
	if failure.Kind == codes.Permission {
		r.denial.Store(failure)
	}
	return failure
}

// Place is where a shard is opened.
type Place struct {
	kind           types.ShardIteratorType
	sequenceNumber *string
	timestamp      *time.Time
}

// The places of a shard's oldest record, and of the next one to come.
var (
	Oldest = Place{kind: types.ShardIteratorTypeTrimHorizon}
	Tip    = Place{kind: types.ShardIteratorTypeLatest}
)

// From is the place of the first record that has arrived at that time or later.
func From(t time.Time) Place { return Place{kind: types.ShardIteratorTypeAtTimestamp, timestamp: &t} }

// After is the place that follows a record.
func After(sequenceNumber string) Place {
	return Place{kind: types.ShardIteratorTypeAfterSequenceNumber, sequenceNumber: &sequenceNumber}
}

// Open asks for an iterator, which reads nothing.
func (r *Reader) Open(ctx context.Context, shard string, at Place) (iterator string, _ *CallError) {
	name, streamARN := r.stream.nameOrARN()
	var out *kinesis.GetShardIteratorOutput
	failure := r.call("GetShardIterator", func() (err error) {
		out, err = r.stream.Client.GetShardIterator(ctx, &kinesis.GetShardIteratorInput{
			StreamName: name, StreamARN: streamARN, ShardId: &shard,
			ShardIteratorType: at.kind, StartingSequenceNumber: at.sequenceNumber, Timestamp: at.timestamp,
		})
		return err
	})
	if failure != nil {
		return "", failure
	}
	return aws.ToString(out.ShardIterator), nil
}

// Page is what a read has found. It has no record's data.
type Page struct {
	Records int
	// First and Last are sequence numbers.
	First, Last string
	// Arrival is that of the first record.
	Arrival time.Time
	// Behind is how far from the shard's tip the read has ended.
	Behind time.Duration
	// Next is the iterator to go on with. It is empty at the end of a closed shard.
	Next string
}

// IsAtTip reports whether no record follows the page's. An empty page may have records after it.
func (p Page) IsAtTip() bool { return p.Behind == 0 || p.Next == "" }

// Read reads up to that many records.
func (r *Reader) Read(ctx context.Context, iterator string, limit int32) (Page, *CallError) {
	_, streamARN := r.stream.nameOrARN()
	var out *kinesis.GetRecordsOutput
	failure := r.call("GetRecords", func() (err error) {
		out, err = r.stream.Client.GetRecords(ctx, &kinesis.GetRecordsInput{StreamARN: streamARN, ShardIterator: &iterator, Limit: &limit})
		return err
	})
	if failure != nil {
		return Page{}, failure
	}

	page := Page{
		Records: len(out.Records),
		Behind:  time.Duration(aws.ToInt64(out.MillisBehindLatest)) * time.Millisecond,
		Next:    aws.ToString(out.NextShardIterator),
	}
	if page.Records > 0 {
		page.First = aws.ToString(out.Records[0].SequenceNumber)
		page.Last = aws.ToString(out.Records[page.Records-1].SequenceNumber)
		page.Arrival = aws.ToTime(out.Records[0].ApproximateArrivalTimestamp)
	}
	return page, nil
}

// Sleep waits for that long, or until the context ends. The next call then has that error.
func Sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
