package guardtest_test

import (
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/lease"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

func TestARuleForOneShardCoversItsReadsAndItsLease(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		r.putLease()
		iterators := []*string{r.iterator("orders", 0), r.iterator("orders", 1)}
		r.Deny(guardtest.Rule{Shard: *shardID(1)})
		for n, iterator := range iterators {
			_, _, err := r.read(iterator)
			assert.Equal(t, n == 1, err != nil)
			err = errorOf(r.DynamoDB.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &r.Table, Item: lease.Key(*shardID(n))}))
			assert.Equal(t, n == 1, err != nil)
		}
		require.NoError(t, r.Call(t.Context(), "ListShards"))
	})
}

func TestARateRefusesThatShareAndTheSameCallsOnEveryRun(t *testing.T) {
	run := func() (denied []int) {
		iam, clients := setup()
		iam.Deny(guardtest.Rule{Rate: 0.2})
		for n := range 500 {
			if clients.Call(t.Context(), "GetItem") != nil {
				denied = append(denied, n)
			}
		}
		return denied
	}
	first := run()
	assert.InDelta(t, 100, len(first), 30)
	assert.Equal(t, first, run())
}

func TestACallCanBeHeldBack(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		took := func(ctx context.Context) (time.Duration, error) {
			start := time.Now()
			err := r.Call(ctx, "ListShards")
			return time.Since(start).Round(time.Second), err
		}
		allow := r.Deny(guardtest.Rule{Delay: time.Minute})
		d, err := took(t.Context())
		require.NoError(t, err)
		assert.Equal(t, time.Minute, d)
		allow()

		time.AfterFunc(time.Hour, r.Deny(guardtest.Rule{Hang: true}))
		impatient, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.ErrorIs(t, errorOf(took(impatient)), context.DeadlineExceeded)
		d, err = took(t.Context())
		require.NoError(t, err)
		assert.Equal(t, 59*time.Minute, d)
	})
}

func TestAWriteWhoseAnswerIsLostTakesEffect(t *testing.T) {
	onBackend(t, func(t *testing.T, r backendRig) {
		key := r.putLease()
		r.Deny(guardtest.Rule{Operations: []string{"DeleteItem"}, LoseAnswer: true})
		require.ErrorContains(t, errorOf(r.DynamoDB.DeleteItem(t.Context(), &dynamodb.DeleteItemInput{TableName: &r.Table, Key: key})), "connection reset")
		out, err := r.DynamoDB.GetItem(t.Context(), &dynamodb.GetItemInput{TableName: &r.Table, Key: key})
		require.NoError(t, err)
		assert.Empty(t, out.Item)
	})
}

func TestAServerError(t *testing.T) {
	iam, clients := setup()
	iam.Deny(guardtest.Rule{Status: 503})
	err := clients.Call(t.Context(), "ListShards")
	var response *awshttp.ResponseError
	require.ErrorAs(t, err, &response)
	assert.Equal(t, 503, response.HTTPStatusCode())
	assert.Equal(t, "InternalFailure", apiError(t, err).ErrorCode())
}

func TestARuleThatContradictsItselfPanics(t *testing.T) {
	iam := guardtest.NewClient(aws.HTTPClient(awstest.Healthy))
	for _, rule := range []guardtest.Rule{
		{Operations: []string{"ListShard"}},
		{Operations: []string{"Options"}},
		{Operations: []string{"PutItem"}, Target: "stream/orders"},
		{Operations: []string{"ListShards"}, Shard: *shardID(0)},
		{Target: "stream/"},
		{Target: "table/*", InStream: true},
		{Shard: "0"},
		{Rate: 50},
		{Status: 200},
		{Delay: -time.Second},
		{LoseAnswer: true, Code: guardtest.Throttled},
	} {
		assert.Panics(t, func() { iam.Deny(rule) }, "%+v", rule)
	}
}
