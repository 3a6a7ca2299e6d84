package preflight

import (
	"context"
	"regexp"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/diagnosis"
)

const (
	notFound = "ResourceNotFoundException"
	// notNeeded begins the reason of a permission to create what exists already.
	notNeeded = "not needed, since "
)

// prober makes the calls of one check.
type prober struct {
	*checker

	// The calls that more than one probe needs.
	shards    shared[*kinesis.ListShardsOutput]
	iterator  shared[*kinesis.GetShardIteratorOutput]
	records   shared[*kinesis.GetRecordsOutput]
	stream    shared[*kinesis.DescribeStreamOutput]
	fanOut    shared[*kinesis.DescribeStreamConsumerOutput]
	described shared[*dynamodb.DescribeTableOutput]
	item      shared[*dynamodb.GetItemOutput]
}

// shared is a call that is made once, when the first probe asks. It is not a
// sync.OnceValues, whose waiters would freeze the clock of a testing/synctest bubble.
type shared[T any] struct {
	once sync.Once
	made sync.WaitGroup
	out  T
	err  error
}

func (s *shared[T]) get(call func() (T, error)) (T, error) {
	s.once.Do(func() { s.made.Go(func() { s.out, s.err = call() }) })
	s.made.Wait()
	return s.out, s.err
}

func unverified(reason string) Result { return Result{Outcome: Unverified, Reason: reason} }

func broken(call detector.Call, err error) Result {
	d := diagnosis.Explain(call, err, nil)
	return Result{Outcome: Broken, Diagnosis: &d}
}

// never is the probe of an action that cannot be tried safely.
func never(reason string) func(*prober, context.Context) Result {
	return func(*prober, context.Context) Result { return unverified(reason) }
}

// judge turns a call's error into a result. Proof is an error code, if any, that
// shows that the call was authorized.
func judge(call detector.Call, err error, proof string) Result {
	if err == nil || proof != "" && codeOf(err) == proof {
		return Result{Outcome: Allowed}
	}
	switch d := diagnosis.Explain(call, err, nil); {
	case d.Kind == codes.Clock: // newer SDKs correct for it, so the consumer may never be refused
		return inconclusive(d)
	case d.Kind != "":
		return Result{Outcome: Denied, Diagnosis: &d}
	case d.Code == notFound && (call.Operation == "ListShards" || call.Operation == "DescribeStream"),
		d.Code == "ValidationException" && aboutKey.MatchString(d.Message),
		d.Code == "KMSInvalidStateException":
		return broken(call, err)
	case d.Code == notFound && (call.Service == detector.DynamoDB || call.Operation == "DescribeStreamConsumer"):
		return unverified("what it needs of " + d.Target + " does not exist yet, and the KCL will create it")
	default:
		return inconclusive(d)
	}
}

// aboutKey matches DynamoDB's complaints about a key schema or a KMS key.
var aboutKey = regexp.MustCompile(`\bkeys?\b`)

func inconclusive(d diagnosis.Diagnosis) Result {
	return Result{Outcome: Unverified, Inconclusive: true, Reason: strings.TrimSpace(strings.TrimSuffix(d.Message, ".") + ". " + d.Remedy)}
}

func codeOf(err error) string { return codes.Default().Classify(err).Code }
