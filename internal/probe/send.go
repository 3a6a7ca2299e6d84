package probe

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/internal/errtree"
	"github.com/kclguard/kclguard/internal/judge"
	"github.com/kclguard/kclguard/internal/lease"
	"github.com/kclguard/kclguard/internal/recovered"
)

// timeout keeps a probe that hangs from delaying a verdict by more than 10 s.
const timeout = 5 * time.Second

type marker struct{}

// underWay counts the probes of all guards. While all is well it is zero, which
// spares a healthy call the search of its context.
var underWay atomic.Int32

// Is reports whether a call is a probe, which no observer may take for a worker's.
func Is(ctx context.Context) bool { return underWay.Load() > 0 && ctx.Value(marker{}) != nil }

// request is a probe that is ready to send. Its stack is marked busy.
type request struct {
	kept
	lease string // the shard whose lease it reads
	opens bool   // it gets an iterator for the probes of GetRecords
}

// claim returns nil if a probe of another guard is on the call's stack.
func claim(k *kept) *request {
	if k.busy.Swap(true) {
		return nil
	}
	return &request{kept: *k}
}

func (p *Prober) callRequest(k *kept, q judge.Question, now time.Time) (req *request) {
	read, isRead := k.in.Parameters.(*kinesis.GetRecordsInput)
	if isRead && k.iterator == "" {
		k.lastAsked = now
		return p.openRequest(k, q)
	}
	if req = claim(k); req == nil {
		return nil
	}
	if k.lastAsked = now; isRead {
		again := kinesis.GetRecordsInput{StreamARN: read.StreamARN, ShardIterator: aws.String(k.iterator), Limit: aws.Int32(1)}
		if q.KMS { // the first record may be plain, or under another key
			again.Limit = read.Limit
		}
		req.in.Parameters = &again
	}
	return req
}

// openRequest asks for an iterator at the tip, since reading old records would raise the
// stream's iterator age. Only KMS must be asked about the worker's own next records.
func (p *Prober) openRequest(reader *kept, q judge.Question) (req *request) {
	if opener := p.find(judge.Call{Service: judge.Kinesis, Operation: "GetShardIterator", Name: reader.call.Name}); opener != nil {
		req = claim(opener)
	}
	if req != nil {
		open := *req.in.Parameters.(*kinesis.GetShardIteratorInput)
		if open.ShardId = aws.String(cmp.Or(reader.shard, aws.ToString(open.ShardId))); q.KMS {
			at := p.judge.Position(*open.ShardId).SDK()
			open.ShardIteratorType, open.StartingSequenceNumber, open.Timestamp = types.ShardIteratorType(at.Type), at.SequenceNumber, at.Timestamp
		}
		req.in.Parameters, req.opens = &open, true
	}
	return req
}

func (p *Prober) leaseRequest(get judge.Call, shard string) (req *request) {
	k := p.find(get)
	if k == nil {
		return &request{lease: shard}
	}
	if req = claim(k); req != nil {
		table := k.in.Parameters.(*dynamodb.GetItemInput).TableName
		req.in.Parameters, req.lease = &dynamodb.GetItemInput{TableName: table, Key: lease.Key(shard), ConsistentRead: aws.Bool(true)}, shard
	}
	return req
}

// ask sends a probe, and has its answer observed.
func (p *Prober) ask(req *request) {
	out, err := p.send(req)
	seen := judge.Observation{Call: req.call, Class: p.codes.Classify(err), Err: err, Probe: true}
	seen.Outcome = outcome(&seen, out)
	if req.lease != "" {
		seen = judge.Observation{Event: judge.LeaseProbed, Shard: req.lease, Outcome: judge.Errored, Probe: true}
		if got, _ := out.Result.(*dynamodb.GetItemOutput); got != nil {
			seen.Outcome, seen.Lease = judge.NoOutcome, lease.Item(got.Item).Lease()
		}
	}
	if p.moveOn(req, &seen, out) {
		p.judge.Observe(&seen)
	}
}

// moveOn keeps the iterator for the next probe of GetRecords. It reports false if the
// answer no longer counts, as it came through the client of a worker that has been replaced.
func (p *Prober) moveOn(req *request, seen *judge.Observation, out middleware.InitializeOutput) (counts bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	read, _ := out.Result.(*kinesis.GetRecordsOutput)
	opened, _ := out.Result.(*kinesis.GetShardIteratorOutput)
	switch reader := p.find(judge.Call{Service: judge.Kinesis, Operation: "GetRecords", Name: req.call.Name}); {
	case reader == nil:
	case req.opens && opened != nil && reader.iterator == "":
		reader.iterator, reader.lastAsked = aws.ToString(opened.ShardIterator), time.Time{}
	case req.call != reader.call || req.iterator != reader.iterator:
	case seen.Class.Code == "ExpiredIteratorException":
		reader.iterator, reader.lastAsked = "", time.Time{}
	case read != nil: // an iterator is a place and not a cursor, so this moves no reader
		reader.iterator, reader.denied = aws.ToString(read.NextShardIterator), reader.denied && len(read.Records) == 0
		if len(read.Records) > 0 { // going on from there would fall ever further behind
			reader.iterator = ""
		}
	}
	k := p.find(req.call)
	return req.lease != "" || k != nil && k.worker == req.worker
}

var errNotSent = errors.New("there is no call to copy")

func (p *Prober) send(req *request) (out middleware.InitializeOutput, err error) {
	if req.next == nil {
		return out, errNotSent
	}
	defer req.busy.Store(false)
	if p.lifetime.Err() != nil {
		return out, p.lifetime.Err()
	}
	underWay.Add(1)
	defer underWay.Add(-1)
	ctx, cancel := context.WithCancel(context.WithValue(req.ctx, marker{}, marker{}))
	defer cancel()
	defer context.AfterFunc(p.lifetime, cancel)()
	defer p.judge.Clock.AfterFunc(timeout, cancel).Stop()

	var metadata middleware.Metadata
	panicked := recovered.Call(p.logger, "a probe of "+req.call.Operation, func() { out, metadata, err = req.next.HandleInitialize(ctx, req.in) })
	if panicked != nil {
		p.drop(req.call)
	}
	if err = cmp.Or(panicked, err); err != nil {
		return middleware.InitializeOutput{}, err
	}
	if !isShielded(metadata) && awsmiddleware.GetRawResponse(metadata) != nil { // the stack of a denied call
		out.Result = moved(out.Result)
	}
	if subscribed, _ := out.Result.(*kinesis.SubscribeToShardOutput); subscribed != nil && subscribed.GetStream() != nil {
		_ = subscribed.GetStream().Close() // only an emulator subscribes to a shard that does not exist
	}
	return out, nil
}

const notFound = "ResourceNotFoundException"

// proofs lists the operations whose probe, if allowed, ends in an error.
var proofs = map[string]string{"PutItem": ConditionFailed, "UpdateItem": ConditionFailed, "DeleteItem": ConditionFailed, "SubscribeToShard": notFound}

// outcome is Errored if the answer proves nothing.
func outcome(seen *judge.Observation, out middleware.InitializeOutput) judge.Outcome {
	proof, code := proofs[seen.Call.Operation], seen.Class.Code
	read, _ := out.Result.(*kinesis.GetRecordsOutput)
	switch {
	case proof == notFound && OnlyTheShardIsMissing(seen.Err):
		return judge.Empty // like an empty read, it says nothing about KMS
	case proof == ConditionFailed && code == ConditionFailed:
		return judge.Authorized
	case seen.Call.Operation == "DescribeTable" && code == notFound: // the KCL then creates it
		return judge.Authorized
	case seen.Class.Terminal():
		return judge.Denied
	case seen.Err != nil || proof != "":
		return judge.Errored
	case read != nil && len(read.Records) == 0:
		return judge.Empty
	default:
		return judge.Authorized
	}
}

var (
	namesShard  = regexp.MustCompile(`(?i)\bshard`)
	namesParent = regexp.MustCompile(`(?i)stream|consumer`)
)

// OnlyTheShardIsMissing reports whether a subscription to [NoSuchShard] was allowed.
func OnlyTheShardIsMissing(err error) bool {
	_, found := errtree.Find(err, func(e smithy.APIError) bool {
		return e.ErrorCode() == notFound && (namesShard.MatchString(e.ErrorMessage()) || !namesParent.MatchString(e.ErrorMessage()))
	})
	return found
}
