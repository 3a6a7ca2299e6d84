package clock_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kclguard/kclguard/clock"
)

func TestFakeFiresTimersInOrderEachAtItsOwnTime(t *testing.T) {
	start := time.Unix(0, 0)
	c := clock.NewFake(start)
	var fired []string
	note := func(name string) func() {
		return func() { fired = append(fired, fmt.Sprint(name, " ", c.Now().Sub(start))) }
	}
	c.AfterFunc(3*time.Second, note("third"))
	c.AfterFunc(3*time.Second, note("fourth"))
	c.AfterFunc(time.Minute, note("too late"))
	c.AfterFunc(time.Second, func() {
		note("first")()
		c.AfterFunc(time.Second, note("nested"))
	})

	c.Advance(5 * time.Second)

	assert.Equal(t, []string{"first 1s", "nested 2s", "third 3s", "fourth 3s"}, fired)
	assert.Equal(t, start.Add(5*time.Second), c.Now())
}

func TestStopReportsWhetherItWasInTime(t *testing.T) {
	c := clock.NewFake(time.Unix(0, 0))
	stopped := c.AfterFunc(time.Second, func() { t.Error("a stopped timer fired") })
	fired := c.AfterFunc(time.Second, func() {})

	assert.True(t, stopped.Stop())
	c.Advance(time.Second)
	assert.False(t, stopped.Stop())
	assert.False(t, fired.Stop())
}

func TestFakeNeverGoesBack(t *testing.T) {
	c := clock.NewFake(time.Unix(0, 0))
	c.Advance(-time.Hour)
	assert.Equal(t, time.Unix(0, 0), c.Now())
}

func TestRealFollowsTheRuntime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, fired := clock.Real(), make(chan time.Time)
		start := c.Now()
		c.AfterFunc(time.Hour, func() { fired <- c.Now() })
		assert.Equal(t, time.Hour, (<-fired).Sub(start))
	})
}
