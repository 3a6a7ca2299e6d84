package simulation

// A middleware ahead of the guard's tells the world what a worker asks for and what it learns.

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	kinesistypes "github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/internal/sdkconfig"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
)

// callerKey is the context key of an *atomic.Pointer[worker], which is set until the call has returned.
type callerKey struct{}

// callerOf returns the worker that makes a request. It is nil for a probe, which has the
// context of an earlier call.
func callerOf(ctx context.Context) *worker {
	if caller, found := ctx.Value(callerKey{}).(*atomic.Pointer[worker]); found {
		return caller.Load()
	}
	return nil
}

func (k *worker) watchCalls(cfg aws.Config) aws.Config {
	return sdkconfig.With(cfg, func(stack *middleware.Stack) error {
		return stack.Initialize.Add(callWatcher{k: k, operation: stack.ID()}, middleware.Before)
	})
}

type callWatcher struct {
	k         *worker
	operation string
}

func (callWatcher) ID() string { return "simulation" }

func (c callWatcher) HandleInitialize(
	ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	var caller atomic.Pointer[worker]
	caller.Store(c.k)
	defer caller.Store(nil)
	c.k.locked(func() {
		c.k.calls++
		c.k.noteRequest(in)
	})

	out, metadata, err := next.HandleInitialize(context.WithValue(ctx, callerKey{}, &caller), in)

	c.k.mu.Lock()
	defer c.k.mu.Unlock()
	c.k.calls--
	c.k.lastCall = c.k.now()
	c.k.noteOutcome(c.operation, err)
	c.k.judgeRefusal(in, err)
	if err == nil {
		c.k.noteAnswer(in, out)
	}
	return out, metadata, err
}

func (k *worker) noteOutcome(operation string, err error) {
	refused := err != nil && !errors.As(err, new(*types.ConditionalCheckFailedException))
	if _, before := k.refusedSince[operation]; refused && !before {
		k.refusedSince[operation] = k.now()
	}
	if !refused {
		delete(k.refusedSince, operation)
	}

	for i, f := range k.Faults {
		applies := f.Denial && f.hits(k.index) && f.holdsAt(k.now()) && f.covers(operation)
		if applies && !f.OnlyIfData && k.needs(operation) != notAtAll && (refused || f.Rule.InStream) {
			k.noteDenial(i)
		}
	}
}

func (k *worker) noteDenial(fault int) {
	// A worker that has not made the call for so long was a standby meanwhile.
	if old := k.denials[fault]; old == nil || k.since(old.last) > stopWithin/2 && !k.Faults[fault].OnlyIfData {
		k.denials[fault] = &span{first: k.now(), last: k.now()}
	}
	denials := k.denials[fault]
	denials.longestPause = max(denials.longestPause, k.since(denials.last))
	denials.last = k.now()
}

func (k *worker) noteAnswer(in middleware.InitializeInput, out middleware.InitializeOutput) {
	switch call := in.Parameters.(type) {
	case *kinesis.GetShardIteratorInput:
		k.noteOpening(k.shard(*call.ShardId), call.ShardIteratorType)
	case *kinesis.SubscribeToShardInput:
		k.noteOpening(k.shard(*call.ShardId), call.StartingPosition.Type)
	case *dynamodb.GetItemInput:
		if k.Consumer != Loop {
			k.noteLook(k.shard(text(call.Key, "ShardID")), out.Result.(*dynamodb.GetItemOutput).Item)
		}
	case *dynamodb.PutItemInput:
		k.noteWrite(call)
	case *dynamodb.UpdateItemInput:
		if checkpoint := text(call.ExpressionAttributeValues, ":last"); checkpoint != "" {
			k.noteSave(k.shard(text(call.Key, "shard_id")), checkpoint)
		}
	}
}

// noteRequest is for a release. Even if that fails, the worker has let go, and a peer may take the shard unseen.
func (k *worker) noteRequest(in middleware.InitializeInput) {
	if release, isRelease := in.Parameters.(*dynamodb.UpdateItemInput); isRelease && k.Consumer != Loop {
		r := k.reading(k.shard(text(release.Key, "ShardID")))
		r.ownsIt = false
		r.letGo = true
		r.unsavedSince = never
	}
}

func (k *worker) noteOpening(s *shard, at kinesistypes.ShardIteratorType) {
	r := k.reading(s)
	r.lastBack = k.now()
	for _, p := range k.processes() {
		p.met(s).peerOpened = p.met(s).peerOpened || p != k.process
	}
	r.askedForLatest = at == kinesistypes.ShardIteratorTypeLatest
	if r.askedForLatest {
		k.excuseGap(s)
		s.position = len(s.records)
	}
}

func (k *worker) noteLook(s *shard, lease map[string]types.AttributeValue) {
	r := k.reading(s)
	r.lastLook = k.now()
	r.sawCheckpoint = text(lease, "Checkpoint") != ""
	isOwn := text(lease, "AssignedTo") == k.name && r.lastLease >= 0
	if timeout, err := time.Parse(time.RFC3339Nano, text(lease, "LeaseTimeout")); err == nil && timeout.After(k.start) && !isOwn {
		k.met(s).firstPeer = min(k.met(s).firstPeer, timeout.Sub(k.start)-k.Worker.Lease)
	}
	r.ownsIt = text(lease, "AssignedTo") == k.name
	if !r.ownsIt && text(lease, "Checkpoint") != kclmodel.ShardEnd {
		k.lastSearch = k.now()
	}
}

func (k *worker) noteWrite(put *dynamodb.PutItemInput) {
	if k.Consumer == Loop {
		k.noteSave(k.shard(text(put.Item, "shard_id")), text(put.Item, "sequence_number"))
		return
	}
	if put.Item["ClaimRequest"] != nil {
		return
	}
	r := k.reading(k.shard(text(put.Item, "ShardID")))
	isCheckpoint := put.ConditionExpression == nil
	if isCheckpoint && k.Consumer == KCL {
		r.lastBack = k.now()
		r.unsavedSince = never
	}
	if isCheckpoint && r.letGo { // a writer saves it late
		return
	}
	if !isCheckpoint {
		r.lastLease = k.now()
	}
	if !isCheckpoint && (!r.ownsIt || r.letGo) {
		k.lastOpened = k.now()
		r.unsavedSince = never
	}
	r.ownsIt = true
	r.letGo = false
}

// noteSave is for a loop, which saves on a timer. However late that is, a new checkpoint looks like progress.
func (k *worker) noteSave(s *shard, checkpoint string) {
	if checkpoint != s.saved {
		s.saved = checkpoint
		k.met(s).seesStill = never
	}
}

func text(item map[string]types.AttributeValue, name string) string {
	if s, isText := item[name].(*types.AttributeValueMemberS); isText {
		return s.Value
	}
	return ""
}
