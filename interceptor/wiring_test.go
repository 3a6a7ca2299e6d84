package interceptor_test

// One test for each deprecated name that the other tests do not use.

import (
	"context"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/smithy-go/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/interceptor"
	"github.com/kclguard/kclguard/internal/sdkconfig"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

// attached returns an interceptor, and a config whose calls to the backend it sees.
func attached(t *testing.T, backend *guardtest.Backend, cfg interceptor.Config) (*interceptor.Interceptor, aws.Config) {
	t.Helper()
	if cfg.Observe == nil {
		cfg.Observe = func(detector.Observation) {}
	}
	i, err := interceptor.New(cfg)
	require.NoError(t, err)
	t.Cleanup(i.Close)
	return i, sdkconfig.With(awstest.Config(backend), i.Attach)
}

func oneShard() *guardtest.Backend {
	backend := guardtest.NewBackend()
	backend.AddStream(awstest.Stream, 1)
	return backend
}

func TestObserveShardGetsTheFactsOfAShardsLife(t *testing.T) {
	backend := oneShard()
	var facts []detector.ShardFact
	_, cfg := attached(t, backend, interceptor.Config{ObserveShard: func(f detector.ShardFact) { facts = append(facts, f) }})
	k := awstest.NewKCL(t, cfg, "me")
	k.List()
	backend.Reshard(awstest.Stream, 2)
	k.Open(0)
	require.NoError(t, k.Call(t.Context(), "Scan"))
	backend.Deny(guardtest.Rule{Operations: []string{"PutItem"}})
	k.Take(0)
	k.Release(0)

	var events []detector.ShardEvent
	for _, f := range facts {
		events = append(events, f.Event)
	}
	require.Equal(t, []detector.ShardEvent{
		detector.ShardListed, detector.ListEnded, detector.LeaseRead, detector.LeaseTaken, detector.ShardEnded,
		detector.Checkpointed, detector.LeaseScanned, detector.LeaseRead, detector.LeaseMissed, detector.LeaseDropped,
	}, events)
	scanned := facts[6]
	assert.Equal(t, []string{awstest.ShardID(0), "me", "1"}, []string{scanned.Shard, scanned.Owner, scanned.Checkpoint})
}

func TestSendTakesThePlaceOfNext(t *testing.T) {
	var sent []detector.Call
	_, cfg := attached(t, oneShard(), interceptor.Config{Send: func(
		ctx context.Context, call detector.Call, in middleware.InitializeInput, next middleware.InitializeHandler,
	) (middleware.InitializeOutput, middleware.Metadata, error) {
		sent = append(sent, call)
		return next.HandleInitialize(ctx, in)
	}})
	require.NoError(t, awstest.NewClients(cfg).Call(t.Context(), "ListShards"))
	assert.Equal(t, []detector.Call{{Service: detector.Kinesis, Operation: "ListShards", Name: awstest.Stream}}, sent)
}

func TestASuccessorKnowsTheIteratorsOfThePreviousOne(t *testing.T) {
	backend := oneShard()
	first, cfg := attached(t, backend, interceptor.Config{})
	opened, err := kinesis.NewFromConfig(cfg).GetShardIterator(t.Context(), &kinesis.GetShardIteratorInput{
		StreamName: aws.String(awstest.Stream), ShardId: aws.String(awstest.ShardID(0)), ShardIteratorType: "LATEST",
	})
	require.NoError(t, err)

	var seen detector.Observation
	_, cfg = attached(t, backend, interceptor.Config{Previous: first, Observe: func(o detector.Observation) { seen = o }})
	_, err = kinesis.NewFromConfig(cfg).GetRecords(t.Context(), &kinesis.GetRecordsInput{ShardIterator: opened.ShardIterator})
	require.NoError(t, err)
	assert.Equal(t, awstest.Stream, seen.Call.Name)
	assert.Equal(t, awstest.ShardID(0), seen.Shard)
}

func TestCodesSayWhatIsADenial(t *testing.T) {
	var seen detector.Observation
	_, cfg := attached(t, oneShard(), interceptor.Config{
		Codes: codes.Set{"ResourceNotFoundException": codes.Missing}, Observe: func(o detector.Observation) { seen = o },
	})
	require.Error(t, awstest.NewClients(cfg).Call(t.Context(), "GetItem"))
	assert.Equal(t, detector.Denied, seen.Outcome)
}
