package clock_test

import (
	"fmt"
	"time"

	"github.com/kclguard/kclguard/clock"
)

func ExampleFake() {
	c := clock.NewFake(time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC))
	c.AfterFunc(2*time.Minute, func() { fmt.Println("fired at", c.Now().Format(time.Kitchen)) })
	c.Advance(time.Hour)
	// Output: fired at 12:02PM
}
