package probe

// This file asks AWS, once, how long the stream keeps records.
//
// Only the worker's client is sure to have the right endpoint and credentials, and all that the guard has of it is
// the stacks of its calls. A listing that names nothing but its stream has the very body of a DescribeStreamSummary.
// So the question goes down a listing's stack, with the operation's name changed on the wire.

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/kclguard/kclguard/internal/api"
)

// carriers are the operations whose stack can take the question, the best first.
var carriers = []string{"ListShards", "DescribeStream", api.GetShardIterator}

// carrierInterval is how often the carrier is tried while it fails.
const carrierInterval = time.Minute

// retentionProbe is the state of the question. The prober's lock guards it.
type retentionProbe struct {
	carrier *kept
	// The question is put only just after the carrier itself has been allowed. So an outage does not use it up.
	carrierWorks bool
	notBefore    time.Time
}

// offerCarrier is told of each call that is kept with its stack prepared.
func (r *retentionProbe) offerCarrier(k kept) {
	rank := slices.Index(carriers, k.call.Operation)
	if rank < 0 {
		return
	}
	if r.carrier == nil || r.carrier.worker != k.worker || rank < slices.Index(carriers, r.carrier.call.Operation) {
		*r = retentionProbe{carrier: &k}
	}
}

func (r *retentionProbe) isDue(now time.Time) bool {
	return r.carrier != nil && !now.Before(r.notBefore)
}

func (r *retentionProbe) request() *request {
	req := claim(r.carrier)
	if req == nil {
		return nil
	}
	req.forRetention = true
	if r.carrierWorks {
		req.summary = &summary{}
		req.in = onlyTheStream(req.in)
		req.ctx = context.WithValue(req.ctx, summaryKey{}, req.summary)
	}
	return req
}

func onlyTheStream(in middleware.InitializeInput) middleware.InitializeInput {
	switch p := in.Parameters.(type) {
	case *kinesis.ListShardsInput:
		in.Parameters = &kinesis.ListShardsInput{StreamName: p.StreamName, StreamARN: p.StreamARN}
	case *kinesis.DescribeStreamInput:
		in.Parameters = &kinesis.DescribeStreamInput{StreamName: p.StreamName, StreamARN: p.StreamARN}
	case *kinesis.GetShardIteratorInput:
		in.Parameters = &kinesis.GetShardIteratorInput{StreamName: p.StreamName, StreamARN: p.StreamARN}
	}
	return in
}

// noteRetentionAnswer is for both of the question's requests. Neither is an observation, so neither is ever reported.
func (p *Prober) noteRetentionAnswer(req *request, err error) {
	if req.summary != nil {
		p.judge.NoteRetention(time.Duration(req.summary.StreamDescriptionSummary.RetentionPeriodHours) * time.Hour)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retention.carrierWorks = err == nil
	if err != nil {
		p.retention.notBefore = p.judge.Clock.Now().Add(carrierInterval)
	}
}

type summaryKey struct{}

// summary is the part of AWS's answer that matters.
type summary struct {
	StreamDescriptionSummary struct{ RetentionPeriodHours uint16 }
}

// summarizer turns a call into a DescribeStreamSummary, if its context has a summary to fill in.
type summarizer struct{}

func addSummarizer(stack *middleware.Stack) {
	_ = stack.Build.Add(summarizer{}, middleware.After) // without it, the question gets no answer
	_ = stack.Deserialize.Insert(summarizer{}, "OperationDeserializer", middleware.After)
}

func (summarizer) ID() string { return "kclguard retention" }

func (summarizer) HandleBuild(
	ctx context.Context, in middleware.BuildInput, next middleware.BuildHandler,
) (middleware.BuildOutput, middleware.Metadata, error) {
	if req, ok := in.Request.(*smithyhttp.Request); ok && ctx.Value(summaryKey{}) != nil {
		req.Header.Set("X-Amz-Target", "Kinesis_20131202.DescribeStreamSummary")
	}
	return next.HandleBuild(ctx, in)
}

func (summarizer) HandleDeserialize(
	ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler,
) (middleware.DeserializeOutput, middleware.Metadata, error) {
	out, metadata, err := next.HandleDeserialize(ctx, in)
	answer, wanted := ctx.Value(summaryKey{}).(*summary)
	resp, _ := out.RawResponse.(*smithyhttp.Response)
	if wanted && err == nil && resp != nil {
		var body bytes.Buffer
		_ = json.NewDecoder(io.TeeReader(resp.Body, &body)).Decode(answer) // any other answer leaves it zero
		_ = resp.Body.Close()
		resp.Body = io.NopCloser(&body)
	}
	return out, metadata, err
}
