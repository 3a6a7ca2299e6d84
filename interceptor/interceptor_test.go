package interceptor_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/interceptor"
	"github.com/kclguard/kclguard/internal/sdkconfig"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/wire"
)

// recorder is an interceptor that keeps what it observes.
type recorder struct {
	*interceptor.Interceptor
	mu   sync.Mutex
	seen []detector.Observation
}

func newRecorder(t *testing.T) *recorder {
	t.Helper()
	r := &recorder{}
	var err error
	r.Interceptor, err = interceptor.New(interceptor.Config{Stream: "orders", Observe: func(o detector.Observation) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.seen = append(r.seen, o)
	}})
	require.NoError(t, err)
	t.Cleanup(r.Close)
	return r
}

func (r *recorder) clients(client aws.HTTPClient) awstest.Clients {
	return awstest.NewClients(sdkconfig.With(awstest.Config(client), r.Attach))
}

// take returns the observations since the last take.
func (r *recorder) take() (seen []detector.Observation) {
	r.mu.Lock()
	defer r.mu.Unlock()
	seen, r.seen = r.seen, nil
	return seen
}

func (r *recorder) outcomes() (outcomes []detector.Outcome) {
	for _, o := range r.take() {
		outcomes = append(outcomes, o.Outcome)
	}
	return outcomes
}

func TestCallsAreNamedByServiceOperationAndResource(t *testing.T) {
	r := newRecorder(t)
	c, ctx := r.clients(awstest.Healthy), t.Context()
	named := func(want string, err error) {
		t.Helper()
		require.NoError(t, err)
		seen := r.take()
		require.Len(t, seen, 1)
		assert.Equal(t, want, fmt.Sprint(seen[0].Call.Service, " ", seen[0].Call.Operation, " ", seen[0].Call.Target()))
	}

	for _, operation := range []string{"ListShards", "GetShardIterator", "GetRecords"} {
		named("Kinesis "+operation+" stream/orders", c.Call(ctx, operation))
	}
	for _, operation := range []string{"DescribeTable", "CreateTable", "GetItem", "PutItem", "UpdateItem", "DeleteItem", "Scan", "TransactWriteItems"} {
		named("DynamoDB "+operation+" table/orders-app", c.Call(ctx, operation))
	}
	named("DynamoDB Query table/orders-app/index/by-owner", c.Call(ctx, "Query"))
	named("DynamoDB PutItem table/invoices", c.On("arn:aws:dynamodb:us-east-1:111122223333:table/invoices").Call(ctx, "PutItem"))

	_, err := c.Kinesis.ListShards(ctx, &kinesis.ListShardsInput{NextToken: aws.String("page 2")})
	named("Kinesis ListShards stream/orders", err)
	_, err = c.Kinesis.ListShards(ctx, &kinesis.ListShardsInput{StreamARN: aws.String("arn:aws:kinesis:us-east-1:111122223333:stream/invoices")})
	named("Kinesis ListShards stream/invoices", err)
	_, err = c.DynamoDB.BatchWriteItem(ctx, &dynamodb.BatchWriteItemInput{RequestItems: map[string][]types.WriteRequest{"one": {}}})
	named("DynamoDB BatchWriteItem table/one", err)
	_, err = c.DynamoDB.BatchWriteItem(ctx, &dynamodb.BatchWriteItemInput{RequestItems: map[string][]types.WriteRequest{"one": {}, "two": {}}})
	named("DynamoDB BatchWriteItem ", err)
}

func TestOutcomes(t *testing.T) {
	for code, want := range map[string]detector.Outcome{
		"AccessDeniedException":           detector.Denied,
		"ConditionalCheckFailedException": detector.Authorized,
		"ExpiredTokenException":           detector.Errored,
	} {
		t.Run(code, func(t *testing.T) {
			r, iam := newRecorder(t), guardtest.NewClient(awstest.Healthy)
			iam.Deny(guardtest.Rule{Code: code})
			require.Error(t, r.clients(iam).Call(t.Context(), "PutItem"))
			assert.Equal(t, []detector.Outcome{want}, r.outcomes(), code)
		})
	}

	r := newRecorder(t)
	idle := awstest.HTTP(func(req *http.Request) (*http.Response, error) { return awstest.OK(req, `{"Records":[]}`), nil })
	require.NoError(t, r.clients(idle).Call(t.Context(), "GetRecords"))
	require.NoError(t, r.clients(awstest.Healthy).Call(t.Context(), "GetRecords"))
	assert.Equal(t, []detector.Outcome{detector.Empty, detector.Authorized}, r.outcomes())
}

func TestARetriedCallHasOneOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, answers := newRecorder(t), []string{"ThrottlingException", "ThrottlingException", "AccessDeniedException"}
		cfg := awstest.Config(awstest.HTTP(func(req *http.Request) (*http.Response, error) {
			code := answers[0]
			answers = answers[1:]
			return wire.Error(req, code, ""), nil
		}))
		cfg.Retryer = nil
		require.Error(t, awstest.NewClients(sdkconfig.With(cfg, r.Attach)).Call(t.Context(), "GetItem"))
		assert.Empty(t, answers)
		assert.Equal(t, []detector.Outcome{detector.Denied}, r.outcomes())
	})
}

func TestAttachAndDetach(t *testing.T) {
	a, b := newRecorder(t), newRecorder(t)
	observed := func(options ...func(*middleware.Stack) error) [2]int {
		cfg := awstest.Config(awstest.Healthy)
		cfg.APIOptions = options
		require.NoError(t, awstest.NewClients(cfg).Call(t.Context(), "GetItem"))
		return [2]int{len(a.take()), len(b.take())}
	}
	assert.Equal(t, [2]int{1, 1}, observed(a.Attach, b.Attach, a.Attach))
	assert.Equal(t, [2]int{0, 1}, observed(a.Attach, b.Attach, a.Detach, a.Detach))
	assert.Equal(t, [2]int{0, 0}, observed(a.Attach, b.Attach, interceptor.DetachAll))
	a.Close()
	assert.Equal(t, [2]int{0, 1}, observed(a.Attach, b.Attach))
}

// invoke runs the middleware alone, around a handler with a fixed outcome.
func invoke(t *testing.T, r *recorder, names awsmiddleware.RegisterServiceMetadata, result middleware.InitializeOutput, callErr error) {
	t.Helper()
	stack := middleware.NewStack("test", nil)
	require.NoError(t, stack.Initialize.Add(&names, middleware.Before))
	require.NoError(t, r.Attach(stack))
	var metadata middleware.Metadata
	metadata.Set("key", "value")
	require.NoError(t, stack.Initialize.Add(middleware.InitializeMiddlewareFunc("end",
		func(context.Context, middleware.InitializeInput, middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
			return result, metadata, callErr
		}), middleware.After))

	got, gotMetadata, err := stack.Initialize.HandleMiddleware(t.Context(), nil, nil)
	assert.Same(t, result.Result, got)
	assert.Equal(t, metadata, gotMetadata)
	if callErr == nil {
		assert.NoError(t, err)
	} else {
		assert.Same(t, callErr, err)
	}
}

func TestResultsAndErrorsPassThroughUnchanged(t *testing.T) {
	r, names := newRecorder(t), awsmiddleware.RegisterServiceMetadata{ServiceID: "Kinesis", OperationName: "GetRecords"}
	for _, result := range []middleware.InitializeOutput{
		{Result: &kinesis.GetRecordsOutput{}},
		{Result: (*kinesis.GetRecordsOutput)(nil)},
		{Result: &kinesis.SubscribeToShardOutput{}}, // a stream that cannot be watched
	} {
		for _, err := range []error{nil, errors.New("plain"), &smithy.GenericAPIError{Code: "AccessDenied"}} {
			invoke(t, r, names, result, err)
		}
	}
	assert.Equal(t, []detector.Outcome{
		detector.Empty, detector.Errored, detector.Denied,
		detector.Authorized, detector.Errored, detector.Denied,
		detector.Authorized, detector.Errored, detector.Denied,
	}, r.outcomes())
}

func TestOtherServicesAndNamelessCallsAreIgnored(t *testing.T) {
	r := newRecorder(t)
	for _, names := range []awsmiddleware.RegisterServiceMetadata{
		{ServiceID: "Kinesis"},
		{ServiceID: "DynamoDB Streams", OperationName: "GetRecords"},
		{},
	} {
		t.Run(names.ServiceID, func(t *testing.T) {
			invoke(t, r, names, middleware.InitializeOutput{Result: new(int)}, &smithy.GenericAPIError{Code: "AccessDenied"})
		})
	}
	assert.Empty(t, r.take())
}

func TestNewRejectsNonsense(t *testing.T) {
	_, err := interceptor.New(interceptor.Config{})
	require.ErrorContains(t, err, "Observe")
	_, err = interceptor.New(interceptor.Config{Observe: func(detector.Observation) {}, Codes: codes.Set{"X": "y"}})
	require.ErrorContains(t, err, "Codes")
}

func TestASuccessorKnowsTheIteratorsOfThePreviousOne(t *testing.T) {
	backend := guardtest.NewBackend()
	backend.AddStream("invoices", 1)
	first := newRecorder(t)
	opened, err := first.clients(backend).Kinesis.GetShardIterator(t.Context(), &kinesis.GetShardIteratorInput{
		StreamName: aws.String("invoices"), ShardId: aws.String(awstest.ShardID(0)), ShardIteratorType: "LATEST",
	})
	require.NoError(t, err)

	var seen detector.Observation
	next := first.Next(func(o detector.Observation) { seen = o })
	defer next.Close()
	client := kinesis.NewFromConfig(sdkconfig.With(awstest.Config(backend), next.Attach))
	_, err = client.GetRecords(t.Context(), &kinesis.GetRecordsInput{ShardIterator: opened.ShardIterator})
	require.NoError(t, err)
	assert.Equal(t, "invoices", seen.Call.Name)
	assert.Equal(t, awstest.ShardID(0), seen.Shard)
}

func TestCodesSayWhatIsADenial(t *testing.T) {
	var seen detector.Observation
	i, err := interceptor.New(interceptor.Config{
		Codes:   codes.Set{"ResourceNotFoundException": codes.Missing},
		Observe: func(o detector.Observation) { seen = o },
	})
	require.NoError(t, err)
	defer i.Close()

	cfg := sdkconfig.With(awstest.Config(guardtest.NewBackend()), i.Attach)
	require.Error(t, awstest.NewClients(cfg).Call(t.Context(), "GetItem"))
	assert.Equal(t, detector.Denied, seen.Outcome)
}
