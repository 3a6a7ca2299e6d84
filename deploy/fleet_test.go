//go:build alerts

package deploy_test

// Fleets of real guards, on virtual time.

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
	"github.com/kclguard/kclguard/internal/test/loopmodel"
	"github.com/kclguard/kclguard/internal/test/promtool"
	"github.com/kclguard/kclguard/metrics"
)

const (
	scrapeInterval = promtool.ScrapeInterval
	// poison is a record on which every processor hangs, until the fleet is cured.
	poison = "poison"
)

// consumer is a kind of application.
type consumer string

const (
	polling            consumer = "the KCL"
	fanOut             consumer = "the KCL with fan-out"
	customCheckpointer consumer = "the KCL with a custom checkpointer"
	loop               consumer = "a loop"
)

var everyConsumer = []consumer{polling, fanOut, customCheckpointer, loop}

// plan is what a pod runs.
type plan struct {
	consumer consumer
	guard    kclguard.Config
	kcl      kclmodel.Config
	// perBatch and perRecord are what its processor takes on the first shard.
	perBatch, perRecord time.Duration
	// readerEnds is asked after each empty read of a loop's first shard.
	readerEnds func() bool
	// slowToStop has a KCL's Shutdown wait until the fleet is cured.
	slowToStop    bool
	atLatest      bool
	noCheckpoints bool
	noShardSeries bool
	version       string
}

// fleet is a stream that gets a record on each shard at every scrape, and the pods that read it.
type fleet struct {
	*guardtest.Backend
	t      *testing.T
	shards []string // that get records
	pods   map[string]*pod
	cured  chan struct{}
	series *promtool.Recording
}

type pod struct {
	registry *prometheus.Registry
	version  string
	network  *guardtest.Client
	kill     func()
}

// play runs a script, and returns what Prometheus would have scraped.
func play(t *testing.T, shards int, script func(*fleet)) (series *promtool.Recording) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{Backend: guardtest.NewRealisticBackend(), t: t, pods: map[string]*pod{}, cured: make(chan struct{}), series: promtool.NewRecording()}
		f.AddStream(awstest.Stream, shards)
		f.feed(0, shards)
		script(f)
		for name := range f.pods {
			f.kill(name)
		}
		awstest.Pass(10 * time.Minute) // a worker may sleep before it notices
		series = f.series
	})
	return series
}

// feed says which shards get records from now on.
func (f *fleet) feed(first, count int) {
	f.shards = nil
	for n := range count {
		f.shards = append(f.shards, awstest.ShardID(first+n))
	}
}

// until lets the time pass, up to that minute of the run.
func (f *fleet) until(minute int) {
	for f.series.Length() <= time.Duration(minute)*time.Minute {
		var targets []promtool.Target
		for name, p := range f.pods {
			targets = append(targets, promtool.Target{Pod: name, Version: p.version, Registry: p.registry})
		}
		f.series.Scrape(f.t, targets...)
		for _, shard := range f.shards {
			f.PutTo(awstest.Stream, shard, "an order")
		}
		awstest.Pass(scrapeInterval)
	}
}

func (f *fleet) poison() { f.PutTo(awstest.Stream, awstest.ShardID(0), poison) }

func (f *fleet) kill(name string) {
	f.pods[name].kill()
	delete(f.pods, name)
}

func (f *fleet) start(name string, p plan) *pod {
	cfg := p.guard
	cfg.Stream = awstest.Stream
	cfg.Logger = slog.New(slog.DiscardHandler)
	if p.consumer == loop {
		cfg.Profile = detector.Generic()
	}
	guard, err := kclguard.New(cfg)
	require.NoError(f.t, err)

	life, end := context.WithCancel(context.Background())
	started := &pod{registry: prometheus.NewRegistry(), version: p.version, network: guardtest.NewClient(f.Backend)}
	started.registry.MustRegister(metrics.NewCollector(guard))
	if !p.noShardSeries {
		started.registry.MustRegister(metrics.NewShardCollector(guard))
	}
	started.kill = func() {
		started.network.Deny(guardtest.Rule{Status: 500})
		guard.Close()
		end()
	}

	app := &application{plan: p, name: name, life: life, cured: f.cured, unwatched: awstest.Config(started.network)}
	go func() {
		_ = guard.Supervise(life, app.unwatched, app.newWorker, kclguard.SuperviseConfig{RestartOnError: true})
	}()
	f.pods[name] = started
	return started
}

// application is the process of a pod.
type application struct {
	plan
	name      string
	life      context.Context
	cured     <-chan struct{}
	unwatched aws.Config

	mu      sync.Mutex
	workers uint64
}

func (a *application) newWorker(watched aws.Config) (kclguard.Worker, error) {
	if a.consumer == loop {
		return kclguard.Func(func(ctx context.Context) error { return a.runLoop(ctx, watched) }), nil
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	a.workers++
	cfg := a.kcl
	cfg.Stream = awstest.Stream
	cfg.LeaseTable = awstest.LeaseTable
	cfg.FromStart = !a.atLatest
	cfg.Idle = 5 * time.Second
	cfg.Seed = uint64(a.name[0])<<8 | a.workers // pods with one initial take the shards in one order
	cfg.Process = a.process
	if cfg.WorkerID == "" {
		cfg.WorkerID = fmt.Sprint(a.name, "-", a.workers)
	}
	if a.consumer == fanOut {
		cfg.ConsumerARN = awstest.ConsumerARN
	}
	if a.consumer == customCheckpointer {
		cfg.Checkpointer = &a.unwatched
	}
	worker := kclmodel.New(watched, cfg)
	if a.slowToStop {
		return slowWorker{Worker: worker, cured: a.cured}, nil
	}
	return worker, nil
}

type slowWorker struct {
	kclguard.Worker
	cured <-chan struct{}
}

func (w slowWorker) Shutdown() {
	w.Worker.Shutdown()
	<-w.cured
}

// process saves a checkpoint after each record.
func (a *application) process(b kclmodel.Batch) {
	for i, record := range b.Records {
		if a.handle(b.Shard, record, i == 0) != nil {
			return
		}
		if !a.noCheckpoints {
			_ = b.Checkpoint(*record.SequenceNumber)
		}
	}
	if b.Last {
		b.Save()
	}
}

func (a *application) runLoop(ctx context.Context, watched aws.Config) error {
	_ = loopmodel.CreateTable(ctx, dynamodb.NewFromConfig(a.unwatched), awstest.LeaseTable) // a peer may have
	return loopmodel.Run(ctx, watched, loopmodel.Config{
		Stream:    awstest.Stream,
		Table:     awstest.LeaseTable,
		FromStart: !a.atLatest,
		Idle:      5 * time.Second,
		Handle:    func(shard string, record types.Record) error { return a.handle(shard, record, false) },
		OnEnd:     func(string) {},
		OnEmpty: func(shard string) error {
			if shard == awstest.ShardID(0) && a.readerEnds != nil && a.readerEnds() {
				return loopmodel.ErrEndReader
			}
			return nil
		},
	})
}

func (a *application) handle(shard string, record types.Record, firstOfBatch bool) error {
	if shard != awstest.ShardID(0) {
		return a.life.Err()
	}
	takes := a.perRecord
	if firstOfBatch {
		takes += a.perBatch
	}
	if string(record.Data) == poison {
		takes = 1000 * time.Hour
	}
	select {
	case <-time.After(takes):
	case <-a.cured:
	case <-a.life.Done():
	}
	return a.life.Err()
}
