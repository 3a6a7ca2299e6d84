package preflight

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go"

	"github.com/kclguard/kclguard/internal/lease"
)

// leasesToTry bounds the calls of one check. Shard IDs begin alike in every stream, so
// another stream's checkpoints are among the first.
const leasesToTry = 10

// findForeignCheckpoints marks GetItem as broken if the lease table is another stream's.
// Its consumer would hold the leases, and this one would be a standby for ever.
func (p *prober) findForeignCheckpoints(ctx context.Context, report Report) {
	at := slices.IndexFunc(report, func(r Result) bool { return r.Action == "dynamodb:GetItem" && r.Outcome == Allowed })
	if at < 0 || !p.consumer.isKCL() {
		return
	}
	description, _ := p.fetchTable(ctx)
	list, err := p.fetchShards(ctx)
	if err != nil || description.TableName == nil {
		return
	}
	for _, shard := range list.Shards[:min(len(list.Shards), leasesToTry)] {
		if err := p.tryCheckpoint(ctx, shard); codeOf(err) == invalidArgument {
			report[at].Outcome, report[at].Diagnosis = Broken, broken(p.onStream("GetShardIterator"), err).Diagnosis
			return
		}
	}
}

const invalidArgument = "InvalidArgumentException"

// tryCheckpoint asks for an iterator at a shard's checkpoint, and reads nothing with it.
func (p *prober) tryCheckpoint(ctx context.Context, shard types.Shard) error {
	out, err := p.dynamodb.GetItem(ctx, &dynamodb.GetItemInput{TableName: &p.consumer.LeaseTable, Key: lease.Key(*shard.ShardId)})
	if err != nil {
		return err
	}
	switch checkpoint := lease.Item(out.Item).Checkpoint(); {
	case checkpoint == lease.ShardEnd && shard.SequenceNumberRange != nil && shard.SequenceNumberRange.EndingSequenceNumber == nil:
		return &smithy.GenericAPIError{Code: invalidArgument, Message: "the starting sequence number of " + *shard.ShardId + " is SHARD_END, but the shard is open"}
	case checkpoint != "" && checkpoint != lease.ShardEnd:
		name, streamARN := p.streamRef()
		_, err = p.kinesis.GetShardIterator(ctx, &kinesis.GetShardIteratorInput{
			StreamName: name, StreamARN: streamARN, ShardId: shard.ShardId, ShardIteratorType: types.ShardIteratorTypeAfterSequenceNumber, StartingSequenceNumber: &checkpoint,
		})
	}
	return err
}
