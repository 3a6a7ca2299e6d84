// Command streams reads three streams in two accounts. Each has a guard of its own,
// and the process has one readiness probe and one liveness probe.
package main

import (
	"context"
	"errors"
	"log"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/detector"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	ours, err1 := config.LoadDefaultConfig(ctx)
	partner, err2 := config.LoadDefaultConfig(ctx, config.WithSharedConfigProfile("partner"))
	err := errors.Join(err1, err2)
	if err == nil {
		mux := http.NewServeMux()
		go func() { log.Fatal(http.ListenAndServe("127.0.0.1:8081", mux)) }()
		err = run(ctx, mux, map[string]aws.Config{"orders": ours, "payments": ours, "shipments": partner}, logRecord)
	}
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, mux *http.ServeMux, streams map[string]aws.Config, handle handler) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var guards []*kclguard.Guard
	var consumers sync.WaitGroup
	for stream, awsCfg := range streams {
		guard, err := kclguard.New(kclguard.Config{Stream: stream, Profile: detector.Generic()})
		if err != nil {
			return err
		}
		guards = append(guards, guard)
		p := &poller{stream: stream, handle: handle}
		consumers.Go(func() {
			defer guard.Close()
			err := guard.Supervise(ctx, awsCfg, func(wrapped aws.Config) (kclguard.Worker, error) {
				return kclguard.Func(func(ctx context.Context) error { return p.poll(ctx, kinesis.NewFromConfig(wrapped)) }), nil
			}, kclguard.SuperviseConfig{})
			log.Println("the consumer of", stream, "has ended:", err) // and liveness fails
		})
	}
	mux.Handle("GET /readyz", kclguard.Readiness(guards...))
	mux.Handle("GET /livez", kclguard.Liveness(guards...))
	consumers.Wait()
	return nil
}
