package probe

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/harmless"
	"github.com/kclguard/kclguard/internal/lease"
	"github.com/kclguard/kclguard/internal/recovered"
)

// timeout keeps a probe that hangs from delaying a verdict by more than 10 s.
const timeout = 5 * time.Second

// request is a probe that is ready to send. Its stack is marked busy.
type request struct {
	kept
	lease string // the shard whose lease it reads
	opens bool   // it gets an iterator for the probes of GetRecords

	forRetention bool
	summary      *summary // set if it asks for the retention, and does not only try the way
}

// claim returns nil if a probe of another guard is on the call's stack.
func claim(k *kept) *request {
	if k.busy.Swap(true) {
		return nil
	}
	return &request{kept: *k}
}

func (p *Prober) callRequest(k *kept, q detector.Question, now time.Time) *request {
	read, isRead := k.in.Parameters.(*kinesis.GetRecordsInput)
	if isRead && k.iterator == "" {
		k.lastAsked = now
		return p.openRequest(k, q)
	}
	req := claim(k)
	if req == nil {
		return nil
	}
	k.lastAsked = now
	if isRead {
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
func (p *Prober) openRequest(reader *kept, q detector.Question) *request {
	opener := p.find(detector.Call{Service: detector.Kinesis, Operation: api.GetShardIterator, Name: reader.call.Name})
	if opener == nil {
		return nil
	}
	req := claim(opener)
	if req == nil {
		return nil
	}
	open := *req.in.Parameters.(*kinesis.GetShardIteratorInput)
	open.ShardId = aws.String(cmp.Or(reader.shard, aws.ToString(open.ShardId)))
	if q.KMS {
		at := p.judge.NextRecord(*open.ShardId).SDK()
		open.ShardIteratorType = types.ShardIteratorType(at.Type)
		open.StartingSequenceNumber = at.SequenceNumber
		open.Timestamp = at.Timestamp
	}
	req.in.Parameters = &open
	req.opens = true
	return req
}

func (p *Prober) leaseRequest(get detector.Call, shard string) *request {
	k := p.find(get)
	if k == nil {
		return &request{lease: shard} // it fails, and the judge waits no longer
	}
	req := claim(k)
	if req == nil {
		return nil
	}
	table := k.in.Parameters.(*dynamodb.GetItemInput).TableName
	req.in.Parameters = &dynamodb.GetItemInput{TableName: table, Key: lease.Key(shard), ConsistentRead: aws.Bool(true)}
	req.lease = shard
	return req
}

// ask sends a probe, and has its answer observed.
func (p *Prober) ask(req *request) {
	out, err := p.send(req)
	if req.forRetention {
		p.noteRetentionAnswer(req, err)
		return
	}
	if req.lease != "" {
		p.judge.Observe(leaseAnswer(req.lease, out))
		return
	}
	seen := &fact.Observation{Observation: detector.Observation{Call: req.call, Class: p.codes.Classify(err), Err: err, Probe: true}}
	seen.Outcome = outcome(seen, out)
	p.keepIterator(req, seen.Class.Code, out)
	if p.stillCounts(req) {
		p.judge.Observe(seen)
	}
}

func leaseAnswer(shard string, out middleware.InitializeOutput) *fact.Observation {
	seen := &fact.Observation{
		Observation: detector.Observation{Shard: shard, Outcome: detector.Errored, Probe: true},
		Event:       fact.LeaseProbed,
	}
	if got, _ := out.Result.(*dynamodb.GetItemOutput); got != nil {
		seen.Outcome = fact.NoOutcome
		seen.Lease = lease.Item(got.Item).Lease()
	}
	return seen
}

// keepIterator takes the iterator for the next probe of GetRecords from an answer.
func (p *Prober) keepIterator(req *request, code string, out middleware.InitializeOutput) {
	p.mu.Lock()
	defer p.mu.Unlock()
	read, _ := out.Result.(*kinesis.GetRecordsOutput)
	opened, _ := out.Result.(*kinesis.GetShardIteratorOutput)
	reader := p.find(detector.Call{Service: detector.Kinesis, Operation: api.GetRecords, Name: req.call.Name})
	switch {
	case reader == nil:
	case req.opens && opened != nil && reader.iterator == "":
		reader.retryWith(aws.ToString(opened.ShardIterator))
	case req.call != reader.call || req.iterator != reader.iterator:
	case code == api.ExpiredIterator:
		reader.retryWith("")
	case read != nil && len(read.Records) > 0: // going on from there would fall ever further behind
		reader.iterator = ""
		reader.denied = false
	case read != nil: // an iterator is a place and not a cursor, so this moves no reader
		reader.iterator = aws.ToString(read.NextShardIterator)
	}
}

// retryWith makes the read due at once, since its last probe has proved nothing.
func (k *kept) retryWith(iterator string) {
	k.iterator = iterator
	k.lastAsked = time.Time{}
}

// stillCounts is false for an answer that came through the client of a worker which has been replaced.
func (p *Prober) stillCounts(req *request) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	k := p.find(req.call)
	return k != nil && k.worker == req.worker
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
	ctx, cancel := context.WithCancel(harmless.BeginProbe(req.ctx))
	defer harmless.EndProbe()
	defer cancel()
	defer context.AfterFunc(p.lifetime, cancel)()
	defer p.judge.Clock.AfterFunc(timeout, cancel).Stop()

	var metadata middleware.Metadata
	panicked := recovered.Call(p.logger, "a probe of "+req.call.Operation, func() { out, metadata, err = req.next.HandleInitialize(ctx, req.in) })
	p.timedOut.Store(ctx.Err() != nil)
	if panicked != nil {
		p.drop(req.call)
		return middleware.InitializeOutput{}, panicked
	}
	if err != nil {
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

// proofs lists the operations whose probe, if allowed, ends in an error.
var proofs = map[string]string{"PutItem": api.ConditionFailed, "UpdateItem": api.ConditionFailed, "DeleteItem": api.ConditionFailed, "SubscribeToShard": api.NotFound}

// outcome is Errored if the answer proves nothing.
func outcome(seen *fact.Observation, out middleware.InitializeOutput) detector.Outcome {
	proof, code := proofs[seen.Call.Operation], seen.Class.Code
	read, _ := out.Result.(*kinesis.GetRecordsOutput)
	switch {
	case proof == api.NotFound && harmless.OnlyTheShardIsMissing(seen.Err):
		return detector.Empty // like an empty read, it says nothing about KMS
	case proof == api.ConditionFailed && code == api.ConditionFailed:
		return detector.Authorized
	case seen.Call.Operation == "DescribeTable" && code == api.NotFound: // the KCL then creates it
		return detector.Authorized
	case seen.Class.Terminal():
		return detector.Denied
	case seen.Err != nil || proof != "":
		return detector.Errored
	case read != nil && len(read.Records) == 0:
		return detector.Empty
	default:
		return detector.Authorized
	}
}
