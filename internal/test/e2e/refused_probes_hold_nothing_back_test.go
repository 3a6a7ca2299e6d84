package e2e

// A role may be allowed all that its worker does, and still be refused a probe.

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/wire"
)

// refuseWrites answers probes as the rig's account does, but for the copies of writes.
func (r *rig) refuseWrites(req *http.Request) (*http.Response, error) {
	if _, operation := wire.Operation(req); operation == "PutItem" || operation == "UpdateItem" {
		return wire.Error(req, guardtest.MissingPermission, ""), nil
	}
	return r.iam.Do(req)
}

func TestARefusedCopyOfAWriteHoldsNoWorkerBack(t *testing.T) {
	for _, operation := range []string{"GetRecords", "GetItem"} {
		subtest(t, "while "+operation+" is denied", func(t *testing.T, r *rig) {
			k, _ := r.probed(r.refuseWrites)
			s := r.supervise(kclguard.SuperviseConfig{MaxBackoff: time.Hour}, idle)
			everyCall(k)
			allow := r.deny(operation)
			k.Look(0)
			_ = k.Read(0)
			pass(10 * time.Minute)
			require.Equal(t, operation, r.Status().Failure.Operation)

			allow()
			pass(time.Minute)
			assert.Equal(t, health.Running, r.state())
			assert.EqualValues(t, 2, s.built.Load())
			assert.Zero(t, r.log.Count("consumer still locked out"))
			if operation == "GetRecords" {
				assert.NotContains(t, r.log.String(), "PutItem", "nothing has put the table in doubt")
			}
		}, patient)
	}
}

func TestADenialThatOnlyProbesMeetEndsWithTheWorkersOwn(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k, probes := r.probed(nil)
		everyCall(k)
		r.deny("DescribeTable") // which a worker needs only to start
		allow := r.deny("GetRecords")
		require.Error(t, k.Read(0))
		pass(time.Minute)
		assert.Contains(t, r.missing(), "dynamodb:DescribeTable")

		allow()
		require.NoError(t, k.Read(0))
		pass(10 * time.Second)
		assert.Equal(t, health.Running, r.state())
		probes.take()
		pass(time.Minute)
		assert.Empty(t, probes.take())
	})
}

func TestACallThatTheWorkerHasDoneWithoutIsNotProbedForEver(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k, probes := r.probed(nil)
		r.deny("DescribeTable")
		everyCall(k)
		assert.Equal(t, health.Degraded, r.state())
		pass(resetGap + 10*time.Second)
		assert.Equal(t, health.Running, r.state())
		probes.take()
		pass(time.Minute)
		assert.Empty(t, probes.take())
	}, knownRetention)
}

func TestTheCopyOfAWriteNamesNoAttributeOfItsOwn(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		k, probes := r.probed(nil)
		r.deny("UpdateItem")
		_, err := k.DynamoDB.UpdateItem(t.Context(), &dynamodb.UpdateItemInput{
			TableName:        &k.Table,
			Key:              map[string]types.AttributeValue{"name": &types.AttributeValueMemberS{Value: "a"}},
			UpdateExpression: aws.String("REMOVE holder"),
		})
		require.Error(t, err)
		pass(5 * time.Second)

		sent := probes.take()
		require.Len(t, sent, 1)
		assert.JSONEq(t, `{"TableName": "orders-app", "Key": {"name": {"S": "a"}}, "ExpressionAttributeNames": {"#key": "name"},
			"ConditionExpression": "attribute_exists(#key) AND attribute_not_exists(#key)"}`, sent[0].body)
	})
}

func TestAFakeClockIsNotHeldUpByProbesThatHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := clock.NewFake(time.Now())
		r := newRig(t, func(c *kclguard.Config) { c.Clock = fake })
		allow := r.deny()
		r.call("ListShards")
		allow()
		r.iam.Deny(guardtest.Rule{Hang: true})

		began := time.Now()
		fake.Advance(time.Hour)
		assert.LessOrEqual(t, time.Since(began), time.Second, "only the first is waited for")
	})
}
