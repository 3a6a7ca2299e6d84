package kclguard_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
)

// exampleWorker stands in for the KCL's worker: it reads until it is shut down.
type exampleWorker struct {
	client *kinesis.Client
	stop   chan struct{}
}

func newWorker(client *kinesis.Client) *exampleWorker {
	return &exampleWorker{client: client, stop: make(chan struct{})}
}

func (w *exampleWorker) Start() error {
	opened, err := w.client.GetShardIterator(context.Background(), &kinesis.GetShardIteratorInput{
		StreamName:        aws.String("orders"),
		ShardId:           aws.String("shardId-000000000000"),
		ShardIteratorType: "TRIM_HORIZON",
	})
	if err != nil {
		return err
	}
	go func() {
		for tick := time.Tick(time.Millisecond); ; {
			select {
			case <-w.stop:
				return
			case <-tick:
				_, _ = w.client.GetRecords(context.Background(), &kinesis.GetRecordsInput{ShardIterator: opened.ShardIterator})
			}
		}
	}()
	return nil
}

func (w *exampleWorker) Shutdown() { w.stop <- struct{}{} }

// lockedOutConfig stands in for config.LoadDefaultConfig, under a role that may not read.
func lockedOutConfig() (_ aws.Config, grant func()) {
	backend := guardtest.NewBackend()
	backend.AddStream("orders", 1)
	return backend.Config(), backend.Deny(guardtest.Rule{Operations: []string{"ListShards", "GetRecords"}})
}

func Example() {
	awsCfg, _ := lockedOutConfig()

	guard, err := kclguard.New(kclguard.Config{
		Stream:    "orders",
		Threshold: 10 * time.Millisecond, // leave it out for 2 minutes
		Logger:    slog.New(slog.DiscardHandler),
	})
	if err != nil {
		panic(err)
	}
	defer guard.Close()
	awsCfg = guard.Wrap(awsCfg)

	err = guard.Run(context.Background(), newWorker(kinesis.NewFromConfig(awsCfg)))

	var failure *kclguard.Failure
	if errors.As(err, &failure) {
		fmt.Println("grant", failure.Action, "on", failure.Resource)
	}
	// Output: grant kinesis:GetRecords on arn:aws:kinesis:us-east-1:111122223333:stream/orders
}

func ExampleGuard_Supervise() {
	awsCfg, grant := lockedOutConfig()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	guard, err := kclguard.New(kclguard.Config{Stream: "orders", Threshold: 10 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		panic(err)
	}
	defer guard.Close()
	guard.Subscribe(func(from, to health.Status) {
		switch {
		case to.State == health.Failed:
			fmt.Println("locked out")
			grant() // the operator's part
		case from.State == health.Failed:
			fmt.Println("back to", to.State)
			cancel()
		}
	})

	err = guard.Supervise(ctx, awsCfg, func(wrapped aws.Config) (kclguard.Worker, error) {
		return newWorker(kinesis.NewFromConfig(wrapped)), nil
	}, kclguard.SuperviseConfig{MinBackoff: 10 * time.Millisecond})
	fmt.Println("Supervise returned", err)
	// Output:
	// locked out
	// back to running
	// Supervise returned <nil>
}

func ExampleFunc() {
	awsCfg, _ := lockedOutConfig()
	poll := func(ctx context.Context, client *kinesis.Client) error { // your own loop
		_, err := client.ListShards(ctx, &kinesis.ListShardsInput{StreamName: aws.String("orders")})
		return fmt.Errorf("listing shards: %w", err)
	}

	guard, err := kclguard.New(kclguard.Config{Stream: "orders", Profile: detector.Generic(), Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		panic(err)
	}
	defer guard.Close()
	client := kinesis.NewFromConfig(guard.Wrap(awsCfg))
	err = guard.Run(context.Background(), kclguard.Func(func(ctx context.Context) error { return poll(ctx, client) }))

	var failure *kclguard.Failure
	if errors.As(err, &failure) {
		fmt.Println("grant", failure.Action)
	}
	// Output: grant kinesis:ListShards
}

func ExampleGuard_Mount() {
	guard, err := kclguard.New(kclguard.Config{Stream: "orders"})
	if err != nil {
		panic(err)
	}
	defer guard.Close()
	mux := http.NewServeMux()
	guard.Mount(mux)

	for _, route := range []string{"/healthz", "/readyz", "/livez"} {
		response := httptest.NewRecorder()
		mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, route, nil))
		fmt.Println(route, response.Code) // no worker has started yet
	}
	// Output:
	// /healthz 200
	// /readyz 503
	// /livez 200
}

func ExampleReadiness() {
	orders, _ := kclguard.New(kclguard.Config{Stream: "orders"})
	invoices, _ := kclguard.New(kclguard.Config{Stream: "invoices"})
	defer orders.Close()
	defer invoices.Close()

	for _, handler := range []http.Handler{kclguard.Readiness(orders, invoices), kclguard.Liveness(orders, invoices)} {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(response.Code) // neither has started yet
	}
	// Output:
	// 503
	// 200
}

func ExampleGuard_Handler() {
	guard, err := kclguard.New(kclguard.Config{Stream: "orders"})
	if err != nil {
		panic(err)
	}
	defer guard.Close()
	guard.ReportProblem("the database is slow")

	response := httptest.NewRecorder()
	guard.Handler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/healthz", nil))
	fmt.Println(response.Code, response.Body)
	// Output: 200 {"stream":"orders","state":"degraded","message":"the database is slow"}
}
