package interceptor

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/harmless"
)

// Request is what is known of a call before it is sent.
//
// It is for middleware that takes more from a call than its outcome, as a guard's does. That stands on the
// stack in the interceptor's place, and takes the steps of [Interceptor.HandleInitialize] itself:
// Begin, Answer, Watch and End.
type Request struct {
	Call detector.Call
	// Shard is the one that it reads, or whose lease it is about, if known.
	Shard string
	// Untraced is set if its stream cannot be told.
	Untraced bool
	// Filtered is set for a page of ListShards that may leave shards out.
	Filtered bool
	// Chain counts up with each opening of a shard. A read has that of the opening which led to it.
	Chain uint64
	// FirstOfChain is set for the first read after an opening.
	FirstOfChain bool

	resource arns.Resource
	token    *string // a shard iterator, or the token of a page of ListShards
	hash     uint64  // of the token
	next     *string // the token in its answer
	trail    *trail
	pending  *pendingCall
}

// Begin fills in req, and reports whether the call is one to observe. If so, End must follow.
func (i *Interceptor) Begin(ctx context.Context, in middleware.InitializeInput, req *Request) bool {
	if harmless.IsProbe(ctx) || !req.identify(ctx, in) {
		return false
	}
	namesStream := req.token == nil && req.Call.IsStreamRead()
	if namesStream && !i.closed.Load() { // an old worker's late calls teach nothing
		i.names.noteRead(req.resource)
	}
	i.track(req)
	return true
}

// Answer returns what became of the call. Of one whose stream cannot be told, only a read that succeeds counts.
func (i *Interceptor) Answer(req *Request, out middleware.InitializeOutput, err error) (seen detector.Observation, counts bool) {
	if err == nil {
		req.next = nextToken(out)
	}
	seen = detector.Observation{Call: req.Call, Shard: req.Shard}
	if req.Untraced {
		seen.Outcome = detector.Untraced
		return seen, err == nil && req.Call.Operation == api.GetRecords
	}
	if read, _ := out.Result.(*kinesis.GetRecordsOutput); read != nil && len(read.Records) == 0 {
		seen.Outcome = detector.Empty
	}
	i.classify(&seen, err)
	if err != nil {
		seen.Took = i.tracker.ageOf(req)
	}
	return seen, true
}

// classify sets the outcome, if there is an error.
func (i *Interceptor) classify(seen *detector.Observation, err error) {
	if err == nil {
		return
	}
	class := i.cfg.Codes.Classify(err)
	switch {
	case class.Terminal():
		seen.Outcome = detector.Denied
	case class.Code == api.ConditionFailed:
		seen.Outcome = detector.Authorized
		return
	default:
		seen.Outcome = detector.Errored
	}
	seen.Class = class
	seen.Err = err
}

// End notes that the call is over, and follows the token in its answer.
func (i *Interceptor) End(req *Request) { i.tracker.end(req) }
