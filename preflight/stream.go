package preflight

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/harmless"
)

// The probes of the stream and its key.

var (
	errNoIterator  = errors.New("GetShardIterator gave no iterator to read with")
	errNoStreamARN = errors.New("it needs the stream's ARN, from DescribeStream or from the account's ID")
)

func (p *prober) onStream(operation string) detector.Call {
	return detector.Call{Service: detector.Kinesis, Operation: operation, Name: arns.Name(p.consumer.Stream)}
}

// streamRef returns the stream as it was given. Only an ARN reaches another account.
func (p *prober) streamRef() (name, streamARN *string) {
	if arn.IsARN(p.consumer.Stream) {
		return nil, &p.consumer.Stream
	}
	return &p.consumer.Stream, nil
}

func (p *prober) listShards(ctx context.Context) Result {
	_, err := p.fetchShards(ctx)
	return judge(p.onStream("ListShards"), err, "")
}

func (p *prober) getShardIterator(ctx context.Context) Result {
	_, err := p.fetchIterator(ctx)
	return judge(p.onStream("GetShardIterator"), err, "")
}

func (p *prober) getRecords(ctx context.Context) Result {
	_, err := p.fetchRecord(ctx)
	// A KMS denial belongs to kms:Decrypt, unless the report has no such line.
	if p.consumer.KMSKey != "" && deniedByKMS(err) {
		return unverified("the read failed on the KMS key")
	}
	return judge(p.onStream("GetRecords"), err, "")
}

func (p *prober) decrypt(ctx context.Context) Result {
	out, err := p.fetchRecord(ctx)
	switch {
	case deniedByKMS(err):
		return judge(p.onStream("GetRecords"), err, "")
	case err != nil:
		return unverified("only a read with GetRecords can show it, and that failed")
	case len(out.Records) == 0:
		return unverified("no new record came to decrypt, and reading an old one would raise the stream's iterator age")
	case out.Records[0].EncryptionType != types.EncryptionTypeKms:
		return unverified("the record that was read is not encrypted")
	default:
		return Result{Outcome: Allowed}
	}
}

func deniedByKMS(err error) bool { return codes.Default().Classify(err).Kind == codes.KMS }

func (p *prober) describeStream(ctx context.Context) Result {
	_, err := p.fetchStream(ctx)
	return judge(p.onStream("DescribeStream"), err, "")
}

func (p *prober) describeStreamConsumer(ctx context.Context) Result {
	_, err := p.fetchConsumer(ctx)
	if errors.Is(err, errNoStreamARN) {
		return unverified(err.Error())
	}
	return judge(p.onStream("DescribeStreamConsumer"), err, "")
}

func (p *prober) registerStreamConsumer(ctx context.Context) Result {
	if p.consumerARN(ctx) != "" {
		return unverified(notNeeded + "the consumer is registered")
	}
	return unverified("trying would register a consumer; needed only while there is none")
}

// subscribeToShard names a shard that cannot exist, since a real one's live subscription
// would be taken over.
func (p *prober) subscribeToShard(ctx context.Context) Result {
	consumerARN := p.consumerARN(ctx)
	if consumerARN == "" {
		return unverified("it needs the ARN of a registered consumer")
	}
	out, err := p.kinesis.SubscribeToShard(ctx, &kinesis.SubscribeToShardInput{
		ConsumerARN: &consumerARN, ShardId: aws.String(harmless.NoSuchShard), StartingPosition: &types.StartingPosition{Type: types.ShardIteratorTypeLatest},
	})
	switch call := p.onStream("SubscribeToShard"); {
	case err == nil: // only an emulator subscribes to such a shard
		_ = out.GetStream().Close()
		return Result{Outcome: Allowed}
	case harmless.OnlyTheShardIsMissing(err):
		return Result{Outcome: Allowed, Assumption: "AWS refused a shard that does not exist, and is assumed to authorize a subscription before it looks for the shard"}
	case codeOf(err) == notFound:
		return broken(call, err)
	default:
		return judge(call, err, "")
	}
}

// consumerARN is empty if it cannot be found.
func (p *prober) consumerARN(ctx context.Context) string {
	if !p.consumer.fanOutByName() {
		return p.consumer.FanOutConsumer
	}
	if out, err := p.fetchConsumer(ctx); err == nil && out.ConsumerDescription != nil {
		return aws.ToString(out.ConsumerDescription.ConsumerARN)
	}
	return ""
}

func (p *prober) fetchConsumer(ctx context.Context) (*kinesis.DescribeStreamConsumerOutput, error) {
	return p.fanOut.get(func() (*kinesis.DescribeStreamConsumerOutput, error) {
		streamARN := p.consumer.resources(stream)[0]
		if out, err := p.fetchStream(ctx); err == nil && out.StreamDescription != nil {
			streamARN = aws.ToString(out.StreamDescription.StreamARN)
		} else if _, account := p.consumer.home(p.consumer.Stream); account == "" {
			return nil, errNoStreamARN
		}
		return p.kinesis.DescribeStreamConsumer(ctx, &kinesis.DescribeStreamConsumerInput{StreamARN: &streamARN, ConsumerName: &p.consumer.FanOutConsumer})
	})
}

func (p *prober) fetchStream(ctx context.Context) (*kinesis.DescribeStreamOutput, error) {
	return p.stream.get(func() (*kinesis.DescribeStreamOutput, error) {
		name, streamARN := p.streamRef()
		return p.kinesis.DescribeStream(ctx, &kinesis.DescribeStreamInput{StreamName: name, StreamARN: streamARN, Limit: aws.Int32(1)})
	})
}

func (p *prober) fetchShards(ctx context.Context) (*kinesis.ListShardsOutput, error) {
	return p.shards.get(func() (*kinesis.ListShardsOutput, error) {
		name, streamARN := p.streamRef()
		return p.kinesis.ListShards(ctx, &kinesis.ListShardsInput{StreamName: name, StreamARN: streamARN})
	})
}

func (p *prober) fetchIterator(ctx context.Context) (*kinesis.GetShardIteratorOutput, error) {
	return p.iterator.get(func() (*kinesis.GetShardIteratorOutput, error) {
		// With ListShards denied, a guess lets the same check reach the next permission.
		shard := aws.String("shardId-000000000000")
		if out, err := p.fetchShards(ctx); err == nil && len(out.Shards) > 0 {
			shard = out.Shards[len(out.Shards)-1].ShardId // the newest is open
		}
		// Reading an old record would raise the iterator age, on which the stream's owners have an alarm.
		name, streamARN := p.streamRef()
		return p.kinesis.GetShardIterator(ctx, &kinesis.GetShardIteratorInput{
			StreamName: name, StreamARN: streamARN, ShardId: shard, ShardIteratorType: types.ShardIteratorTypeLatest,
		})
	})
}

func (p *prober) fetchRecord(ctx context.Context) (*kinesis.GetRecordsOutput, error) {
	return p.records.get(func() (*kinesis.GetRecordsOutput, error) {
		out, err := p.fetchIterator(ctx)
		if err != nil {
			return nil, errNoIterator // not err, which would read as a denial of GetRecords
		}
		_, streamARN := p.streamRef()
		return p.kinesis.GetRecords(ctx, &kinesis.GetRecordsInput{StreamARN: streamARN, ShardIterator: out.ShardIterator, Limit: aws.Int32(1)})
	})
}
