package kclguard_test

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
)

// A hang is reported, and stops nothing. This program would rather exit, and so get a new process.
// That cures a hang that does not come again. But it also ends a processor that only waits for its
// database, loses what is in its buffers, and repeats for as long as one record hangs every reader.
func ExampleGuard_Subscribe_exitOnAHang() {
	backend := guardtest.NewBackend()
	backend.AddStream("orders", 1)
	backend.Put("orders", "an order")
	ctx, exit := context.WithCancel(context.Background()) // your program calls os.Exit(1)
	defer exit()

	guard, err := kclguard.New(kclguard.Config{
		Stream:       "orders",
		Profile:      detector.Generic(),
		MaxBatchTime: 500 * time.Millisecond, // yours is some minutes
		Logger:       slog.New(slog.DiscardHandler),
	})
	if err != nil {
		panic(err)
	}
	defer guard.Close()

	guard.Subscribe(func(_, to health.Status) {
		for _, problem := range to.Problems {
			if problem.Symptom == health.Hung && ctx.Err() == nil {
				fmt.Println("exiting, since", problem.Shard, "is hung")
				exit()
			}
		}
	})

	client := kinesis.NewFromConfig(guard.Wrap(backend.Config()))
	_ = guard.Run(ctx, kclguard.Func(func(ctx context.Context) error { return readAndHang(ctx, client) }))
	// Output: exiting, since shardId-000000000000 is hung
}

// readAndHang stands in for a consumer whose processor never returns.
func readAndHang(ctx context.Context, client *kinesis.Client) error {
	opened, err := client.GetShardIterator(ctx, &kinesis.GetShardIteratorInput{
		StreamName:        aws.String("orders"),
		ShardId:           aws.String("shardId-000000000000"),
		ShardIteratorType: "TRIM_HORIZON",
	})
	if err != nil {
		return err
	}
	if _, err := client.GetRecords(ctx, &kinesis.GetRecordsInput{ShardIterator: opened.ShardIterator}); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}
