// Command minimal is the smallest guarded consumer: a poll loop that is denied every
// read. It uses only the public API and no network, so it also shows that an
// installation works. It wants to exit at the failure, so it uses Run and not Supervise.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/guardtest"
)

func main() {
	backend := guardtest.NewBackend() // in a real program: config.LoadDefaultConfig
	backend.AddStream("orders", 1)
	backend.Deny(guardtest.Rule{Operations: []string{"GetRecords"}})

	var failure *kclguard.Failure
	if err := consume(context.Background(), backend.Config()); !errors.As(err, &failure) {
		log.Fatal("expected a failure, got: ", err)
	}
	fmt.Println("stopped, as expected:", failure.Remedy)
}

func consume(ctx context.Context, awsCfg aws.Config) error {
	guard, err := kclguard.New(kclguard.Config{Stream: "orders", Profile: detector.Generic()})
	if err != nil {
		return err
	}
	defer guard.Close()
	client := kinesis.NewFromConfig(guard.Wrap(awsCfg))
	return guard.Run(ctx, kclguard.Func(func(ctx context.Context) error { return poll(ctx, client) }))
}

// poll knows nothing of the guard.
func poll(ctx context.Context, client *kinesis.Client) error {
	start, err := client.GetShardIterator(ctx, &kinesis.GetShardIteratorInput{
		StreamName: aws.String("orders"), ShardId: aws.String("shardId-000000000000"), ShardIteratorType: "TRIM_HORIZON",
	})
	if err != nil {
		return err
	}
	for iterator := start.ShardIterator; iterator != nil; time.Sleep(time.Second) {
		batch, err := client.GetRecords(ctx, &kinesis.GetRecordsInput{ShardIterator: iterator})
		if err != nil {
			return err
		}
		fmt.Println(len(batch.Records), "records")
		iterator = batch.NextShardIterator
	}
	return nil
}
