// Command demo lets a consumer hang, then locks it out, and shows what its guard does.
// It runs real SDK clients against a backend in memory, and needs no AWS account.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
)

const (
	limit = 3 * time.Second // for a denial and for a batch
	pace  = 100 * time.Millisecond
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

// database is what the first shard's processor needs.
var database sync.RWMutex

func saveOrders() {
	database.RLock()
	defer database.RUnlock()
}

func run() error {
	backend := guardtest.NewBackend()
	backend.AddStream("orders", 2)

	guard, err := kclguard.New(kclguard.Config{
		Stream:    "orders",
		Threshold: limit, MaxBatchTime: limit, Profile: detector.Profile{ShardSyncInterval: pace},
		Logger: slog.New(slog.DiscardHandler), // the demo tells the story itself
	})
	if err != nil {
		return err
	}
	defer guard.Close()

	var records atomic.Int64
	consumer := kclmodel.New(guard.Wrap(backend.Config()), kclmodel.Config{
		Stream: "orders", LeaseTable: "orders-app", WorkerID: "demo", FromStart: true, Sync: pace, Idle: pace,
		Process: func(batch kclmodel.Batch) {
			if batch.Shard == "shardId-000000000000" {
				saveOrders()
			}
			records.Add(int64(len(batch.Records)))
			batch.Save()
		},
	})
	ctx, cancel := context.WithTimeout(context.Background(), 10*limit)
	defer cancel()
	go func() {
		for ; ctx.Err() == nil; time.Sleep(pace) {
			backend.Put("orders", "an order")
		}
	}()
	stopped := make(chan error, 1)
	go func() { stopped <- guard.Run(ctx, consumer) }()

	start := time.Now()
	say := func(state health.State, event string) health.Status {
		status := guard.Status()
		for ; status.State != state && ctx.Err() == nil; status = guard.Status() {
			time.Sleep(pace)
		}
		fmt.Printf("%4.1fs  %-8s  %2d records  %s\n", time.Since(start).Seconds(), status.State, records.Load(), event)
		return status
	}
	fmt.Printf("A model of the KCL reads a backend in memory. The limits are %v, not 5m and 2m.\n\n", limit)

	time.Sleep(time.Second)
	say(health.Running, "records flow; now one shard's processor hangs")
	database.Lock()
	for _, p := range say(health.Degraded, "the other shard is still read, and the guard says:").Problems {
		fmt.Print("\n", wrap(p.Message), wrap("To fix it: "+p.Remedy), "\n")
	}
	database.Unlock()
	say(health.Running, "the processor is back; now IAM denies kinesis:GetRecords")
	backend.Deny(guardtest.Rule{Operations: []string{"GetRecords"}})

	var failure *kclguard.Failure
	if err := <-stopped; !errors.As(err, &failure) {
		return errors.Join(errors.New("the guard did not stop the consumer"), err)
	}
	say(health.Failed, "the guard has stopped the consumer")
	fmt.Printf("\nThe consumer of stream %s is locked out: %s %s is denied.\n", failure.Stream, failure.Service, failure.Operation)
	fmt.Print(wrap("To fix it: " + failure.Remedy))
	return nil
}

// wrap breaks a paragraph into lines that fit a terminal.
func wrap(paragraph string) string {
	var text strings.Builder
	width := 0
	for word := range strings.FieldsSeq(paragraph) {
		gap := " "
		if width == 0 {
			gap = ""
		} else if width+len(word) > 95 {
			gap, width = "\n  ", 0
		}
		text.WriteString(gap + word)
		width += len(gap + word)
	}
	return text.String() + "\n"
}
