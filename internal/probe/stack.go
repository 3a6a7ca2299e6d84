package probe

// A probe reuses the stack of a worker's call. This file keeps it from spending that
// client's retry quota, and from touching that call's result.

import (
	"context"
	"reflect"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/internal/harmless"
)

// shieldedCalls is how many calls of an operation get a shield, since Prepare cannot tell
// which of them are to the consumer's own stream and tables.
const shieldedCalls = 8

var copiable = []string{
	"GetRecords", "GetItem", "PutItem", "UpdateItem", "DeleteItem", "Query", "Scan", "DescribeTable",
	"ListShards", "GetShardIterator", "SubscribeToShard", "DescribeStream", "DescribeStreamSummary", "DescribeStreamConsumer",
}

// Prepare readies the stack of a call that may be kept. It allocates only for the first
// few calls of each operation.
func (p *Prober) Prepare(stack *middleware.Stack) {
	if !slices.Contains(copiable, stack.ID()) {
		return
	}
	found, _ := stack.Finalize.Get("Retry")
	if attempt, ok := found.(*retry.Attempt); ok {
		_, _ = stack.Finalize.Swap(attempt.ID(), (*probesTryOnce)(attempt)) // it is there
	}

	p.mu.Lock()
	first := p.shielded[stack.ID()] < shieldedCalls
	if first {
		p.shielded[stack.ID()]++
	}
	p.mu.Unlock()
	if _, has := stack.Deserialize.Get(shield{}.ID()); first && !has {
		_ = stack.Deserialize.Insert(shield{}, "OperationDeserializer", middleware.Before) // without one, the call is not kept
		if slices.Contains(carriers, stack.ID()) {
			addSummarizer(stack)
		}
	}
}

// probesTryOnce is the SDK's retry middleware, which also corrects the clock's skew.
type probesTryOnce retry.Attempt

func (m *probesTryOnce) ID() string { return (*retry.Attempt)(m).ID() }

func (m *probesTryOnce) HandleFinalize(
	ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler,
) (middleware.FinalizeOutput, middleware.Metadata, error) {
	if !harmless.IsProbe(ctx) {
		return (*retry.Attempt)(m).HandleFinalize(ctx, in, next)
	}
	var hidden error // from the retryer, so that none can retry it
	out, metadata, err := (*retry.Attempt)(m).HandleFinalize(ctx, in, middleware.FinalizeHandlerFunc(
		func(ctx context.Context, in middleware.FinalizeInput) (out middleware.FinalizeOutput, metadata middleware.Metadata, _ error) {
			out, metadata, hidden = next.HandleFinalize(ctx, in)
			return out, metadata, nil
		}))
	if err == nil {
		err = hidden
	}
	return out, metadata, err
}

// shield moves each result out of the SDK's struct before any other middleware sees it.
// Recent SDKs decode every answer on a stack into one struct, so a probe would overwrite
// the batch that the worker is processing, and the stack would hold on to its records.
type shield struct{}

func (shield) ID() string { return "kclguard shield" }

func (shield) HandleDeserialize(
	ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler,
) (middleware.DeserializeOutput, middleware.Metadata, error) {
	out, metadata, err := next.HandleDeserialize(ctx, in)
	out.Result = moved(out.Result)
	metadata.Set(shield{}, true)
	return out, metadata, err
}

func isShielded(metadata middleware.Metadata) bool { return metadata.Has(shield{}) }

// moved returns a copy of the struct that a result points to, and zeroes the original.
func moved(result any) any {
	old := reflect.ValueOf(result)
	if old.Kind() != reflect.Pointer || old.IsNil() {
		return result
	}
	fresh := reflect.New(old.Type().Elem())
	fresh.Elem().Set(old.Elem())
	old.Elem().SetZero()
	return fresh.Interface()
}
