package simulation

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
	"github.com/kclguard/kclguard/internal/test/loopmodel"
)

// worker is a KCL worker or a loop. It notes what is done to it, and what it does.
type worker struct {
	*process
	name string
	kcl  kclguard.Worker // nil for a loop
	aws  aws.Config

	running, stopped bool
	hangs            bool          // for good, in one of its batches
	told             time.Duration // to stop, or never
	readings         map[*shard]*reading

	queue       chan queued
	writerHangs bool
	unwritten   int // records that have been sent to it

	batches, calls int // under way
	// busyAt is when it was last seen with a batch, a write or a call under way, which Shutdown has to wait for.
	busyAt     time.Duration
	lastCall   time.Duration
	lastBatch  time.Duration // when it last got one, or was last at work on one
	lastRecord time.Duration // the same, for a batch that was not empty
	gotRecords time.Duration // when it last got such a batch
	lastOpened time.Duration // when it last turned to another shard
	// slowestBatch is the longest that it has taken over one.
	slowestBatch time.Duration
	// lastSearch is when it last looked at a lease that it could hope to take.
	lastSearch time.Duration
	// refusedSince is, by operation, when the errors began that no success has followed.
	refusedSince map[string]time.Duration
	// denials is, by the fault's index, when it was first and last refused a call that it needs.
	denials map[int]*span
}

type span struct{ first, last, longestPause time.Duration }

// reading is what has passed between a worker and a shard.
type reading struct {
	batches int // in hand
	record  int // the one in hand
	// doubled is set from a second reader's batch until the next one that comes alone.
	doubled       bool
	busySince     time.Duration // without a break, if it has a batch
	sawCheckpoint bool          // on the lease
	// lastBack is when the worker last got a batch, or saved a checkpoint that a guard can see.
	lastBack  time.Duration
	lastSave  time.Duration
	lastLook  time.Duration // at the lease
	lastLease time.Duration // when it last took or renewed that
	ownsIt    bool          // the lease had the worker's name when it last saw or wrote it
	letGo     bool          // the worker has released the lease since it last wrote it, or has tried to

	askedForLatest bool          // and has had no record since
	unsavedSince   time.Duration // or never
}

func (k *worker) reading(s *shard) *reading {
	if k.readings[s] == nil {
		k.readings[s] = &reading{lastLook: -time.Hour, lastLease: -time.Hour, unsavedSince: never}
	}
	return k.readings[s]
}

func (p *process) newWorker(awsCfg aws.Config) *worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	k := &worker{
		process:      p,
		name:         fmt.Sprintf("pod-%d", p.index),
		told:         never,
		readings:     map[*shard]*reading{},
		lastBatch:    p.now(),
		lastRecord:   p.now(),
		gotRecords:   p.now(),
		lastOpened:   p.now(),
		lastSearch:   p.now(),
		refusedSince: map[string]time.Duration{},
		denials:      map[int]*span{},
	}
	if !p.FixedID {
		k.name += fmt.Sprintf("-%d", p.built)
	}
	if old := p.worker; old != nil && old.running {
		p.violate(Overlap, Always, old.name+" still ran when its successor was built")
	}
	if p.Queue > 0 {
		k.queue = make(chan queued, p.Queue)
		go k.runWriter()
	}
	k.aws = k.watchCalls(awsCfg)
	if p.Consumer != Loop {
		k.kcl = p.subject.NewKCL(k.aws, k.kclConfig())
	}
	p.worker = k
	p.built++
	return k
}

func (k *worker) kclConfig() kclmodel.Config {
	cfg := k.Worker
	cfg.WorkerID = k.name
	cfg.Seed = k.Seed<<16 | uint64(k.index<<12+k.built)
	cfg.Process = func(b kclmodel.Batch) { _ = k.handle(b) } // a KCL's processor has no result
	if k.Consumer == CustomKCL {
		store := k.watchCalls(k.connectToStore())
		cfg.Checkpointer = &store
	}
	return cfg
}

func (k *worker) forGuard() kclguard.Worker {
	if k.Consumer == Loop {
		return kclguard.Func(k.runLoop)
	}
	return k
}

func (k *worker) runAlone(ctx context.Context) error {
	if k.Consumer == Loop {
		return k.runLoop(ctx)
	}
	if err := k.Start(); err != nil {
		return err
	}
	<-ctx.Done()
	k.Shutdown()
	return nil
}

func (k *worker) Start() error {
	err := k.kcl.Start()
	k.locked(func() { k.noteStart(err) })
	return err
}

func (k *worker) Shutdown() {
	k.locked(k.judgeStop)
	k.kcl.Shutdown()
	k.flush()
	k.locked(k.noteEnd)
}

func (k *worker) runLoop(ctx context.Context) error {
	k.locked(func() { k.noteStart(nil) })
	defer k.locked(k.noteEnd)
	defer context.AfterFunc(ctx, func() { k.locked(k.judgeStop) })()
	defer k.flush()
	return k.subject.RunLoop(ctx, k.aws, loopmodel.Config{
		Stream:     k.Worker.Stream,
		Table:      k.Worker.LeaseTable,
		FromStart:  k.Worker.FromStart,
		MaxRecords: k.Worker.MaxRecords,
		Idle:       k.Worker.Idle,
		Updates:    k.Updates,
		Leases:     k.Leases,
		Handle: func(shard string, r types.Record) error {
			return k.handle(kclmodel.Batch{Shard: shard, Records: []types.Record{r}})
		},
		OnEmpty: func(shard string) error { return k.handle(kclmodel.Batch{Shard: shard}) },
		OnEnd:   func(shard string) { _ = k.handle(kclmodel.Batch{Shard: shard, Last: true}) },
	})
}

func (k *worker) noteStart(err error) {
	k.running = err == nil
	k.note(fmt.Sprintf("%s starts: %v", k.name, k.running))
}

func (k *worker) noteEnd() {
	k.running = false
	k.stopped = true
	k.told = min(k.told, k.now())
	if k.life.Err() == nil { // what a killed process still does is of no account
		k.note(k.name + " has stopped")
	}
}

// idleFor returns how long the worker has had no batch, not even an empty one.
func (k *worker) idleFor() time.Duration {
	if k.batches > 0 {
		return 0
	}
	return k.since(k.lastBatch)
}

// doesNoWork reports whether the worker has no batch in hand, and has had none for a while.
func (k *worker) doesNoWork() bool { return k.idleFor() >= threshold-slack }

// starvedFor returns how long the worker has had no record.
func (k *worker) starvedFor() time.Duration {
	if k.batches > 0 {
		return 0
	}
	return k.since(k.lastRecord)
}
