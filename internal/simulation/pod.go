package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/guardtest"
)

const (
	restartDelay = time.Minute
	gracePeriod  = 30 * time.Second
)

// pod is a place in the fleet, which an orchestrator keeps filled with a process.
type pod struct {
	*world
	index   int
	network *guardtest.Client

	present bool
	guard   *kclguard.Guard // nil while no guarded process runs
	worker  *worker         // the latest
	built   int
	// refusedSince is, by operation, when the refusals began that no success has followed.
	refusedSince map[string]time.Duration

	// These last as long as a process.
	firstRead  map[*shard]time.Duration
	firstStop  time.Duration   // zero until a new worker has replaced an old one
	stoppedFor map[string]bool // stuck shards that have not been read since
}

// worker notes what is done to a worker, and what it does.
type worker struct {
	kclguard.Worker
	world *world
	pod   *pod
	name  string
	life  context.Context // ends with the process

	told           time.Duration // to stop
	running        bool
	stopped        bool
	inHand, called int // batches and calls under way
	lastRecord     time.Duration
	lastRead       time.Duration
	lastBatch      time.Duration // its start, or else its end
}

func (w *world) newPod(index int) *pod {
	p := &pod{world: w, index: index, network: guardtest.NewClient(w.backend), refusedSince: map[string]time.Duration{}}
	for _, f := range w.Faults {
		if f.hits(index) && !f.OnlyIfData {
			w.at(f.From, func() { w.at(f.From+f.For, p.network.Deny(f.Rule)) })
		}
	}
	return p
}

func (p *pod) locked(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

func (p *pod) live(ctx context.Context) {
	plan := p.Pods[p.index]
	wanted, terminate := context.WithCancel(ctx)
	powered, kill := context.WithCancel(ctx)
	defer terminate()
	defer kill()
	if plan.End > 0 {
		p.at(plan.End, func() {
			p.locked(func() { p.present, p.changed = false, p.now() })
			if plan.Dies {
				kill()
			}
			terminate()
			time.AfterFunc(gracePeriod, kill)
		})
	}
	for delay := plan.Join; sleep(wanted, delay); delay = restartDelay {
		life, exit := context.WithCancel(powered)
		p.locked(func() {
			p.present, p.firstRead, p.firstStop, p.stoppedFor = wanted.Err() == nil, map[*shard]time.Duration{}, 0, map[string]bool{}
			p.worker = nil
		})
		err := p.runProcess(wanted, life)
		exit()
		p.trace(fmt.Sprintf("pod %d exits: %v", p.index, err))
	}
}

func (p *pod) runProcess(ctx, life context.Context) error {
	awsCfg := p.connect(life)
	if p.mode == Unguarded {
		k := p.newWorker(life, awsCfg)
		if err := k.Start(); err != nil {
			return err
		}
		<-ctx.Done()
		k.Shutdown()
		return nil
	}

	logger := slog.New(slog.DiscardHandler)
	if p.log != nil {
		logger = slog.New(slog.NewTextHandler(p.log, nil)).With("pod", p.index)
	}
	guard, err := kclguard.New(kclguard.Config{
		Stream: p.Worker.Stream, LeaseTable: p.Worker.LeaseTable, Profile: detector.Profile{ShardSyncInterval: p.Worker.Sync},
		Probe: p.mode == Best, StopWhenStuck: p.mode == Best, Logger: logger,
	})
	if err != nil {
		panic(err)
	}
	defer guard.Close()
	p.locked(func() { p.guard = guard })
	defer p.locked(func() { p.guard = nil })
	if p.mode == Defaults {
		return guard.Run(ctx, p.newWorker(life, guard.Wrap(awsCfg)))
	}
	return guard.Supervise(ctx, awsCfg, func(cfg aws.Config) (kclguard.Worker, error) { return p.newWorker(life, cfg), nil }, kclguard.SuperviseConfig{})
}

func (p *pod) newWorker(life context.Context, awsCfg aws.Config) *worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	k := &worker{world: p.world, pod: p, life: life, name: fmt.Sprintf("pod-%d", p.index), lastBatch: p.now()}
	if !p.FixedID {
		k.name += fmt.Sprintf("-%d", p.built)
	}
	if old := p.worker; old != nil {
		if old.running {
			p.violate(Overlap, old.name+" still ran when its successor was built")
		}
		if p.firstStop == 0 {
			p.firstStop = old.told
		}
	}
	cfg := p.Worker
	cfg.WorkerID, cfg.Process, cfg.Seed = k.name, k.process, p.Seed<<16|uint64(p.index<<12+p.built)
	k.Worker = p.build(k.markCalls(awsCfg), cfg)
	p.worker, p.changed = k, p.now()
	p.built++
	return k
}

func (k *worker) Start() error {
	err := k.Worker.Start()
	k.pod.locked(func() { k.running = err == nil })
	k.world.trace(fmt.Sprintf("%s starts: %v", k.name, err))
	return err
}

func (k *worker) Shutdown() {
	k.world.judgeStop(k)
	k.Worker.Shutdown()
	k.pod.locked(func() { k.running, k.stopped = false, true })
	k.world.trace(k.name + " has stopped")
}
