package kclguard

import (
	"log/slog"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/kclguard/kclguard/health"
)

var (
	running  = health.Status{State: health.Running}
	degraded = health.Status{State: health.Degraded, Problems: []health.Problem{{}}}
)

func newList() *subscribers { return &subscribers{last: running, log: slog.New(slog.DiscardHandler)} }

func TestABlockedSubscriberHasABoundedBacklogAndEndsOnTheTruth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		list, release := newList(), make(chan struct{})
		var slow, panicking int
		last := running
		list.add(func(from, to health.Status) {
			<-release
			assert.Equal(t, last, from)
			assert.NotEqual(t, from, to)
			slow, last = slow+1, to
		})
		list.add(func(_, _ health.Status) { panicking++; panic("bug") })

		for range 1000 {
			list.publish(degraded)
			list.publish(running)
			synctest.Wait()
		}
		list.publish(health.Status{State: health.Failed})
		close(release)
		for _, done := range list.pending() {
			<-done
		}

		assert.Equal(t, 2001, panicking)
		assert.InDelta(t, 1024, slow, 1)
		assert.Equal(t, health.Failed, last.State)
	})
}

func TestASubscriberMayCallBackAndCancelItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		list, calls := newList(), 0
		var cancel func()
		cancel = list.add(func(_, to health.Status) {
			calls++
			to.Problems[0].Code = "changed"
			list.publish(running)
			cancel()
		})
		list.publish(degraded)
		synctest.Wait()
		assert.Equal(t, 1, calls)
		assert.Empty(t, degraded.Problems[0].Code, "a subscriber gets a copy")
	})
}
