// Package source reads a stream and a consumer's table from outside, for the commands. It writes nothing.
//
// It lists and reads shards (stream.go, reader.go), scans the table (table.go), and puts the two together (match.go).
package source

import (
	"cmp"
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/kclguard/kclguard/detector"
)

// Stream makes the calls about one stream.
type Stream struct {
	Client *kinesis.Client
	// Name may be an ARN. Only that reaches another account.
	Name string
	// Command is the one that makes the calls, for their remedies.
	Command string
}

// Listed is a shard as Kinesis lists it.
type Listed struct {
	ID      string
	Start   string // its first sequence number
	Closed  bool
	parents []string
}

func (s Stream) nameOrARN() (name, streamARN *string) {
	if arn.IsARN(s.Name) {
		return nil, &s.Name
	}
	return &s.Name, nil
}

func (s Stream) explain(operation string, err error) *CallError {
	return explain(s.Command, detector.Kinesis, operation, s.Name, err)
}

// List returns all shards. Before each page, it tells progress how many it has.
func (s Stream) List(ctx context.Context, progress func(count int)) (listed []Listed, _ error) {
	name, streamARN := s.nameOrARN()
	in := &kinesis.ListShardsInput{StreamName: name, StreamARN: streamARN}
	for {
		progress(len(listed))
		out, err := s.Client.ListShards(ctx, in)
		if err != nil {
			return nil, s.explain("ListShards", err)
		}
		for _, sh := range out.Shards {
			numbers := cmp.Or(sh.SequenceNumberRange, &types.SequenceNumberRange{})
			listed = append(listed, Listed{
				ID:      aws.ToString(sh.ShardId),
				Start:   aws.ToString(numbers.StartingSequenceNumber),
				Closed:  numbers.EndingSequenceNumber != nil,
				parents: []string{aws.ToString(sh.ParentShardId), aws.ToString(sh.AdjacentParentShardId)},
			})
		}
		if out.NextToken == nil {
			return listed, nil
		}
		in = &kinesis.ListShardsInput{NextToken: out.NextToken} // AWS refuses a token that comes with a stream
	}
}

// Retention returns for how long the stream keeps a record.
func (s Stream) Retention(ctx context.Context) (time.Duration, error) {
	name, streamARN := s.nameOrARN()
	out, err := s.Client.DescribeStreamSummary(ctx, &kinesis.DescribeStreamSummaryInput{StreamName: name, StreamARN: streamARN})
	if err != nil {
		return 0, s.explain("DescribeStreamSummary", err)
	}
	return time.Duration(aws.ToInt32(out.StreamDescriptionSummary.RetentionPeriodHours)) * time.Hour, nil
}
