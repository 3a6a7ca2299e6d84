package e2e

// What a fleet meets with the recommended set-up.

import (
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
)

func TestTwoReplicasThatRaceToCreateTheTableBothStart(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onRealisticStream(2)
		r.iam.Deny(guardtest.Rule{Operations: []string{"CreateTable"}, Delay: time.Second})
		peer := newRig(t)
		peer.aws = r.aws
		one, other := r.superviseModel(kclmodel.Config{WorkerID: "one"}), peer.superviseModel(kclmodel.Config{WorkerID: "other"})
		pass(5 * time.Second)
		assert.Contains(t, r.get().Body.String()+peer.get().Body.String(), "a peer that started at the same moment")

		pass(5 * time.Minute)
		assert.False(t, one.returned() || other.returned())
		assert.EqualValues(t, 3, one.built.Load()+other.built.Load())
		assert.Equal(t, []health.State{health.Running, health.Running}, []health.State{r.state(), peer.state()})
	})
}

func TestAFanOutStandbyIsReadyAfterAKMSOutage(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		r.feed(10*time.Second, 1)
		r.superviseModel(bothKinds["fan-out"])
		pass(2 * time.Minute)
		allow := r.iam.Deny(guardtest.Rule{InStream: true, Code: guardtest.KMSAccessDenied})
		pass(10 * time.Minute)
		require.Zero(t, r.minutesIn(health.Running, time.Hour), "it is denied each time that it takes the shard")
		require.Equal(t, health.Failed, r.state())

		peer := awstest.NewKCL(t, r.aws, "peer")
		peer.Lease = time.Minute
		r.keepUp(time.Second, func() { peer.Take(0) })
		pass(time.Minute)
		allow()
		pass(15 * time.Minute)
		assert.Equal(t, health.Running, r.state())
	})
}

func TestAnIteratorAfterNoSequenceNumberIsNotTheCheckpointsFault(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.onBackend(1)
		r.superviseLoop(func(ctx context.Context, _ aws.Config) error {
			_, err := openCursor(ctx, r.clients.Kinesis, 0, fact.After(""))
			return err
		})
		pass(time.Minute)
		assert.Contains(t, r.Status().Problems[0].Remedy, "Leave the checkpoints as they are")
	}, generic)
}
