package e2e

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
)

// bothKinds are the two ways in which the Go KCL reads.
var bothKinds = map[string]kclmodel.Config{"polling": {}, "fan-out": {ConsumerARN: awstest.ConsumerARN}}

// app is a consumer on the model of the Go KCL, with its producer.
type app struct {
	*running
	r     *rig
	built atomic.Int32
	put   []string

	mu  sync.Mutex
	got map[string]bool
}

// newWorker gives each worker a name of its own, unless cfg has one. The processor of
// cfg, if there is one, comes before the checkpoint.
func (a *app) newWorker(awsCfg aws.Config, cfg kclmodel.Config) kclguard.Worker {
	n, before := a.built.Add(1), cfg.Process
	cfg.Stream, cfg.LeaseTable, cfg.Seed, cfg.Idle, cfg.Lease = awstest.Stream, awstest.LeaseTable, uint64(n), 10*time.Second, time.Minute
	if cfg.WorkerID == "" {
		cfg.WorkerID = fmt.Sprint("worker-", n)
	}
	cfg.Process = func(b kclmodel.Batch) {
		if before != nil {
			before(b)
		}
		a.mu.Lock()
		for _, record := range b.Records {
			a.got[string(record.Data)] = true
		}
		a.mu.Unlock()
		b.Save()
	}
	return kclmodel.New(awsCfg, cfg)
}

func (r *rig) newApp() *app {
	r.t.Cleanup(func() { pass(10 * time.Minute) }) // a worker may outlast the shutdown timeout
	return &app{r: r, got: map[string]bool{}}
}

func (r *rig) superviseModel(cfg kclmodel.Config) *app {
	a := r.newApp()
	a.running = r.background(func(ctx context.Context) error {
		return r.Supervise(ctx, r.aws, func(awsCfg aws.Config) (kclguard.Worker, error) { return a.newWorker(awsCfg, cfg), nil }, kclguard.SuperviseConfig{})
	})
	return a
}

// watchModel starts a worker that the guard only watches.
func (r *rig) watchModel(cfg kclmodel.Config) {
	w := r.newApp().newWorker(r.Wrap(r.aws), cfg)
	require.NoError(r.t, w.Start())
	r.t.Cleanup(w.Shutdown)
}

// produce puts a record every half minute.
func (a *app) produce(length time.Duration) {
	every(30*time.Second, length, func() {
		a.put = append(a.put, fmt.Sprint("record ", len(a.put)))
		a.r.backend.Put(awstest.Stream, a.put[len(a.put)-1])
	})
}

// undelivered waits for the reads under way, and returns what no processor has had.
func (a *app) undelivered() (lost []string) {
	pass(time.Minute)
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, data := range a.put {
		if !a.got[data] {
			lost = append(lost, data)
		}
	}
	return lost
}
