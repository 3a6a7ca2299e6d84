package simulation

import (
	"context"
	"log/slog"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/guardtest"
)

// pod is a place in the fleet, which an orchestrator keeps filled with a process.
type pod struct {
	*world
	index   int
	network *guardtest.Client

	process *process // nil while none runs, or once the pod is told to leave
	leaving *process // one that has been asked to exit, until it has
	built   int      // workers so far
}

// process is one run of the application.
type process struct {
	*pod
	began           time.Duration
	life            context.Context // ends once the process has exited or is killed
	askToExit, kill func()
	guard           Guard   // nil in an unguarded run
	worker          *worker // the latest

	shardsMet map[*shard]*acquaintance
	// stats is the guard's, at the last sample.
	stats       kclguard.Stats
	failedSince time.Duration // or never
	outOfAction time.Duration // when it last said that it cannot read at all
	// habit is what has lain between its checkpoints.
	habit habit
	// blamed is set if the guard has had it ended, by its liveness probe or by returning too soon.
	blamed bool
	// owed counts the warnings that the guard should have given, by name, and due those of the last sample.
	owed, due map[string]uint64
}

// acquaintance is what has passed between a process and a shard.
type acquaintance struct {
	firstRead time.Duration // or never
	lastRead  time.Duration
	// behindSince is the first of the batches in a row that it has got more than maxLag late, or never.
	behindSince time.Duration
	// readWhileDue is set if it has had a record of the shard, or has read it before it was closed.
	readWhileDue bool
	newest       int // the newest record that it has finished, or noRecord
	tries        int // at a record that outlasts its iterator
	// peerOpened is set if another process has opened it since this one last read it.
	peerOpened bool
	// firstPeer is when the first lease of another process that it has seen was written, or never.
	firstPeer time.Duration
	// lastFirsts are the first records of its last batches, the latest first.
	lastFirsts [3]int
	// sinceSave is what has come since it last tried to save a checkpoint.
	sinceSave sinceSave
	// stoppedAsStuck is set from a stop for the shard until anybody reads it.
	stoppedAsStuck bool
	// seesStill and seesBehind are since when it could have known of each without a break, or never.
	seesStill, seesBehind time.Duration
}

func (p *process) met(s *shard) *acquaintance {
	if p.shardsMet[s] == nil {
		p.shardsMet[s] = &acquaintance{firstRead: never, firstPeer: never, behindSince: never, newest: noRecord, seesStill: never, seesBehind: never}
	}
	return p.shardsMet[s]
}

func (w *world) newPod(index int) *pod {
	p := &pod{world: w, index: index}
	p.network = guardtest.NewClient(p.delayed(w.account))
	for i, f := range w.Faults {
		if f.hits(index) && !f.OnlyIfData {
			order := time.Duration(i) // the oldest rule answers a call
			w.at(f.From+order, func() { w.at(f.end()+order, p.network.Deny(f.Rule)) })
		}
	}
	return p
}

func (p *pod) id() uint64 { return uint64(p.index + 1) }

// processes returns those that an operator expects to be at work.
func (w *world) processes() (running []*process) {
	for _, p := range w.pods {
		if p.process != nil {
			running = append(running, p.process)
		}
	}
	return running
}

func (p *pod) runProcess(wanted, powered context.Context) error {
	ctx, askToExit := context.WithCancel(wanted)
	life, kill := context.WithCancel(powered)
	defer askToExit()
	defer kill()
	proc := &process{
		pod:         p,
		began:       p.now(),
		life:        life,
		askToExit:   askToExit,
		kill:        kill,
		failedSince: never,
		shardsMet:   map[*shard]*acquaintance{},
		owed:        map[string]uint64{},
	}
	if p.mode != Unguarded {
		proc.guard = p.subject.NewGuard(p.guardConfig())
		defer proc.guard.Close()
	}
	p.locked(func() { p.process = proc })
	if p.guardedByLiveness() {
		go proc.probeLiveness(ctx)
	}
	defer p.locked(proc.noteExit)
	return proc.consume(ctx)
}

func (w *world) probes() bool { return w.mode == Supervised || !w.RunWithoutProbes }

func (p *pod) guardConfig() kclguard.Config {
	cfg := kclguard.Config{
		Stream:        p.Worker.Stream,
		MaxBatchTime:  p.MaxBatchTime,
		DisableProbes: !p.probes(),
		Clock:         podClock{Clock: clock.Real(), pod: p},
		Logger:        slog.New(slog.DiscardHandler),
	}
	if p.Consumer == Loop && !p.DefaultProfile {
		cfg.Profile = detector.Generic()
	}
	if p.ToldAll && p.Consumer != Loop {
		cfg.Profile.ShardSyncInterval = p.Worker.Sync
	}
	if p.ToldAll && p.Consumer != CustomKCL {
		cfg.LeaseTable = p.Worker.LeaseTable
	}
	if p.log != nil {
		cfg.Logger = slog.New(slog.NewTextHandler(p.log, nil)).With("pod", p.index)
	}
	return cfg
}

func (p *process) consume(ctx context.Context) error {
	awsCfg := p.connect()
	switch p.mode {
	case Unguarded:
		return p.newWorker(awsCfg).runAlone(ctx)
	case UnderRun:
		return p.guard.Run(ctx, p.newWorker(p.guard.Wrap(awsCfg)).forGuard())
	default:
		build := func(watched aws.Config) (kclguard.Worker, error) { return p.newWorker(watched).forGuard(), nil }
		return p.guard.Supervise(ctx, awsCfg, build, kclguard.SuperviseConfig{RestartOnError: p.Consumer == Loop})
	}
}
