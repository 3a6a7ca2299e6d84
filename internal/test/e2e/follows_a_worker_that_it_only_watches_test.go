package e2e

// With neither Run nor Supervise, nothing stops the worker.

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
)

func TestAGuardThatOnlyWatchesFollowsEachOutageToItsEnd(t *testing.T) {
	for name, edit := range map[string]func(*kclguard.Config){"with probes": goKCL, "without": noProbes} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.onBackend(1)
			r.feed(10*time.Second, 1)
			kcl := newKCL(r.Wrap(r.aws), awstest.Stream, kclmodel.Batch.Save)
			require.NoError(t, kcl.Start())
			defer kcl.Shutdown()
			pass(5 * time.Minute)

			for outage, operation := range []string{"GetRecords", "GetItem"} {
				allow := r.deny(operation)
				pass(20 * time.Minute)
				require.Equal(t, health.Failed, r.state())
				assert.Equal(t, operation, r.Status().Failure.Operation)
				assert.EqualValues(t, outage+1, r.alarms.Load())

				allow()
				pass(3 * time.Minute)
				assert.Equal(t, health.Running, r.state())
				assert.Equal(t, 1, r.Status().Progress.ShardsReading)
				assert.Equal(t, http.StatusOK, serve(kclguard.Liveness(r.Guard)).Code)
			}
		}, onlyTheStream, edit)
	}
}

func TestAWatchedWorkerThatIsGoneStaysFailedOnceAccessIsBack(t *testing.T) {
	for _, operation := range []string{"GetRecords", "ListShards"} {
		subtest(t, operation, func(t *testing.T, r *rig) {
			r.call("GetItem")
			allow := r.deny(operation)
			r.repeat(time.Minute, threshold, operation)
			require.Equal(t, health.Failed, r.state())
			r.call("PutItem") // its last checkpoint, as OnFailure stops it
			allow()
			pass(time.Hour)
			assert.Equal(t, health.Failed, r.state())
		})
	}
}
