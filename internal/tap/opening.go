package tap

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
)

// open sends a call that opens a shard. One at LATEST is sent with a carried position instead. The worker
// never learns that Kinesis has refused such a position: the next is tried, and last its own.
func (t *Tap) open(
	ctx context.Context, seen *fact.Observation, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	if seen.From.Type != fact.Latest {
		return t.forward(ctx, seen, in, next)
	}
	for _, from := range t.cfg.Judge.Carry(seen.Call, seen.Shard) {
		if from.Type == fact.AtTimestamp && seen.Call.Operation == api.GetShardIterator {
			return t.openAtTime(ctx, seen, in, from, next)
		}
		out, metadata, err := t.forward(ctx, seen, moved(in, from), next)
		if !t.refusesPosition(err) {
			seen.From = &from
			seen.Carried = true
			return out, metadata, err
		}
	}
	return t.forward(ctx, seen, in, next)
}

// answerTime is how long a carried time may go unanswered. It is longer than the SDK's retries take by default.
const answerTime = 8 * time.Second

// openAtTime is for a carried time, which is the last choice. The emulator kinesalite never answers that if no record
// follows it. So after a silence the shard is opened as asked, and the time is tried once more. If that stays unanswered too,
// no record lies between the two.
func (t *Tap) openAtTime(
	ctx context.Context, seen *fact.Observation, in middleware.InitializeInput, from fact.Position, next middleware.InitializeHandler,
) (out middleware.InitializeOutput, metadata middleware.Metadata, err error) {
	tryTime := func() (taken bool) {
		limited, cancel := context.WithCancel(ctx)
		defer cancel()
		defer t.cfg.Judge.Clock.AfterFunc(answerTime, cancel).Stop()
		timeOut, timeMetadata, timeErr := t.forward(limited, seen, moved(in, from), next)
		unanswered := timeErr != nil && limited.Err() != nil && ctx.Err() == nil
		if unanswered || t.refusesPosition(timeErr) {
			return false
		}
		out, metadata, err = timeOut, timeMetadata, timeErr
		seen.From = &from
		seen.Carried = true
		return true
	}

	if tryTime() {
		return out, metadata, err
	}
	out, metadata, err = t.forward(ctx, seen, in, next)
	if opened, _ := out.Result.(*kinesis.GetShardIteratorOutput); opened != nil && err == nil {
		asked := *opened // recent SDKs decode the next answer into the same struct
		out.Result = &asked
		tryTime()
	}
	return out, metadata, err
}

func (t *Tap) refusesPosition(err error) bool {
	if err == nil {
		return false
	}
	code := t.cfg.Codes.Classify(err).Code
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
