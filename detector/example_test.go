package detector_test

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"fmt"
	"time"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/interceptor"
)

// This is the whole wiring without a guard. The worker is a loop whose every listing is denied.
func Example() {
	now := clock.NewFake(time.Now()) // leave it out for the real one
	stopped := make(chan detector.Verdict)
	d, err := detector.New(detector.Config{
		Stream:    "orders",
		Clock:     now,
		OnVerdict: func(v detector.Verdict) { stopped <- v }, // call the worker's Shutdown here
	})
	if err != nil {
		panic(err)
	}
	defer d.Close()
	i, err := interceptor.New(interceptor.Config{Stream: "orders", Clock: now, Observe: d.Observe})
	if err != nil {
		panic(err)
	}
	defer i.Close()

	backend := guardtest.NewBackend() // stands in for AWS
	backend.Deny(guardtest.Rule{})
	client := kinesis.NewFromConfig(backend.Config(), kinesis.WithAPIOptions(i.Attach))
	for range 3 {
		_, _ = client.ListShards(context.Background(), &kinesis.ListShardsInput{StreamName: aws.String("orders")})
		now.Advance(time.Minute)
	}

	call := (<-stopped).Streak.Call
	fmt.Println("locked out of", call.Operation, "on", call.Target())
	// Output: locked out of ListShards on stream/orders
}

func ExampleDetector_Snapshot() {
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
