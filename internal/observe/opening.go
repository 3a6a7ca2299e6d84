package observe

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/internal/fact"
)

// open sends a call that opens a shard. One at LATEST is sent with a carried position instead. The worker
// never learns that Kinesis has refused such a position: the next is tried, and last its own.
func (o *Observer) open(
	ctx context.Context, seen *fact.Observation, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	if seen.From.Type != fact.Latest || o.cfg.Carry == nil {
		return o.forward(ctx, seen, in, next)
	}
	for _, from := range o.cfg.Carry(seen.Call, seen.Shard) {
		out, metadata, err := o.forward(ctx, seen, moved(in, from), next)
		if !o.refusesPosition(err) {
			seen.From = &from
			seen.Carried = true
			return out, metadata, err
		}
	}
	return o.forward(ctx, seen, in, next)
}

func (o *Observer) refusesPosition(err error) bool {
	if err == nil {
		return false
	}
	code := o.cfg.Codes.Classify(err).Code
	return code == "InvalidArgumentException" || code == "ValidationException"
}

// moved returns a copy of an opening, at another position.
func moved(in middleware.InitializeInput, to fact.Position) middleware.InitializeInput {
	at := to.SDK()
	switch asked := in.Parameters.(type) {
	case *kinesis.GetShardIteratorInput:
		opening := *asked
		opening.ShardIteratorType = types.ShardIteratorType(at.Type)
		opening.StartingSequenceNumber = at.SequenceNumber
		opening.Timestamp = at.Timestamp
		in.Parameters = &opening
	case *kinesis.SubscribeToShardInput:
		opening := *asked
		opening.StartingPosition = &types.StartingPosition{Type: types.ShardIteratorType(at.Type), SequenceNumber: at.SequenceNumber, Timestamp: at.Timestamp}
		in.Parameters = &opening
	}
	return in
}
