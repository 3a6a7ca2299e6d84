package kclguard_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/awstest"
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
