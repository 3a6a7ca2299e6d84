package detector_test

import (
	"fmt"
	"time"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
)

func Example() {
	now := clock.NewFake(time.Now())
	d, err := detector.New(detector.Config{Clock: now})
	if err != nil {
		panic(err)
	}
	defer d.Close()

	denial := detector.Observation{
		Call:    detector.Call{Service: detector.Kinesis, Operation: "GetRecords", Name: "orders"},
		Outcome: detector.Denied,
		Class:   codes.Class{Code: "AccessDeniedException", Kind: codes.Permission},
	}
	for minute := range 3 {
		d.Observe(denial)
		fmt.Println("minute", minute, "locked out:", d.Snapshot().Verdict != nil)
		now.Advance(time.Minute)
	}
	// Output:
	// minute 0 locked out: false
	// minute 1 locked out: false
	// minute 2 locked out: true
}
