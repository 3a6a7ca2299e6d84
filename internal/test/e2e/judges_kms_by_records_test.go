package e2e

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"

	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

// The key is denied for good, but that shows only while there is a record to decrypt. In
// between, the worker's subscriptions stay open for over a minute.
func TestSubscriptionsThatAreQuietBetweenKMSDenialsDoNotSaveTheWorker(t *testing.T) {
	for _, shards := range []int{1, 3} {
		subtest(t, fmt.Sprint(shards, " shards"), func(t *testing.T, r *rig) {
			r.onBackend(shards)
			r.superviseModel(bothKinds["fan-out"])
			pass(5 * time.Minute)
			for n := range 4 * shards {
				allow := r.iam.Deny(guardtest.Rule{Code: guardtest.KMSAccessDenied, InStream: true, Shard: awstest.ShardID(n % shards)})
				pass(time.Second)
				allow()
				pass(150 * time.Second / time.Duration(shards))
			}
			assert.EqualValues(t, 1, r.alarms.Load())
		})
	}
}

func TestAKMSFailureEndsThoughAPeerHasReadTheShardToItsEnd(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(1)
		r.backend.Put(awstest.Stream, "x")
		r.backend.Reshard(awstest.Stream, 2)
		peersCheckpoint := fact.After(*r.next(r.outsider(0))[0].SequenceNumber)
		allow := r.iam.Deny(guardtest.Rule{Operations: []string{"GetRecords"}, Code: guardtest.KMSDisabled})
		var workers atomic.Int32
		r.superviseLoop(func(ctx context.Context, cfg aws.Config) error {
			from := fromStart
			if workers.Add(1) > 1 {
				from = peersCheckpoint
			}
			for rest(ctx, 10*time.Second) {
				readOnce(ctx, cfg, from)
			}
			return nil
		})
		pass(20 * time.Minute)
		assert.Equal(t, health.Failed, r.state())
		allow()
		pass(10 * time.Minute)
		assert.NotEqual(t, health.Failed, r.state())
	}, customCheckpointer)
}
