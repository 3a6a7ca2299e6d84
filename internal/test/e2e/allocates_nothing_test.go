//go:build !race

// The race detector makes sync.Pool drop items at random, which blurs the counts.

package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/internal/sdkconfig"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

func TestCostOfAHealthyCallIsThatOfAnEmptyMiddleware(t *testing.T) {
	r := newRig(t, func(c *kclguard.Config) { c.Clock = clock.NewFake(time.Unix(0, 0)) })
	floor := awstest.NewClients(sdkconfig.With(r.aws, awstest.Floor))
	allocations := func(clients awstest.Clients, operation string) float64 {
		return testing.AllocsPerRun(200, func() { _ = clients.Call(t.Context(), operation) })
	}

	for _, before := range []func(){func() {}, func() { r.deny("Scan"); r.call("Scan") }} {
		before()
		for _, operation := range []string{"GetRecords", "PutItem"} {
			assert.LessOrEqual(t, allocations(r.clients, operation), allocations(floor, operation))
		}
	}
}

func TestCostOfFollowingShardsIsNoAllocation(t *testing.T) {
	for name, edit := range map[string]func(*kclguard.Config){"watching": noProbes, "probing": goKCL} {
		t.Run(name, func(t *testing.T) {
			const shards = 1000
			r := newRig(t, edit, func(c *kclguard.Config) { c.Clock = clock.NewFake(time.Unix(0, 0)) })
			traffic := awstest.NewTraffic(r.Wrap(r.aws), 0, shards)
			traffic.List()
			traffic.Open()

			assert.Zero(t, testing.AllocsPerRun(50, func() {
				for n := range shards {
					traffic.Read(n)
					traffic.Look(n)
					traffic.Renew(n)
					traffic.Checkpoint(n)
				}
			}))
			assert.LessOrEqual(t, testing.AllocsPerRun(50, traffic.List), 1.0, "it names its goroutine")
			assert.Equal(t, shards, r.Status().Progress.ShardsReading)
		})
	}
}
