package simulation

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/kclguard/kclguard/internal/fakeaws"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/loopmodel"
)

// world is one run of a scenario. It lives in a synctest bubble.
type world struct {
	Scenario
	subject Subject
	mode    Mode
	log     io.Writer // nil unless the run is traced
	start   time.Time
	account *fakeaws.Account
	admin   awstest.Clients // no fault touches it

	mu     sync.Mutex // guards the rest, and the fields of pods, processes, workers and shards
	pods   []*pod
	shards []*shard
	// badRecord is the record of the first shard on which the Bug has shown, or noRecord.
	badRecord int
	// unwellAt is when the fleet as a whole was last seen in any trouble.
	unwellAt time.Duration
	result   Result
}

const noRecord = -1

func (w *world) now() time.Duration { return time.Since(w.start) }

func (w *world) since(t time.Duration) time.Duration { return w.now() - t }

func (w *world) at(t time.Duration, f func()) { time.AfterFunc(t-w.now(), f) }

func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) trace(line string) {
	if w.log != nil {
		_, _ = fmt.Fprintf(w.log, "%9v %s\n", w.now().Round(time.Second), line)
	}
}

// note traces an event, and makes it part of the run's fingerprint. It needs the lock.
func (w *world) note(event string) {
	w.trace(event)
	w.result.Fingerprint += hash(fmt.Append(nil, w.now().Round(time.Millisecond), event))
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func (w *world) run() {
	w.start = time.Now().Add(w.Backlog)
	w.badRecord = noRecord
	// Batches that all take long stand for events so large that none can wait in the client.
	w.account = &fakeaws.Account{Realistic: !w.EveryBatch}
	w.admin = awstest.NewClients(awstest.Config(w.account))
	must(w.account.AddStream(awstest.Stream, w.Shards))
	if w.Consumer == Loop {
		must(loopmodel.CreateTable(context.Background(), w.admin.DynamoDB, awstest.LeaseTable))
	}
	w.findShards()

	ctx, end := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { w.produce(ctx) })
	if w.Spike.Records > 0 {
		w.at(w.Spike.At+time.Second/4, func() { w.locked(w.putSpike) })
	}
	time.Sleep(time.Until(w.start))
	for i := range w.Pods {
		p := w.newPod(i)
		w.pods = append(w.pods, p)
		running.Go(func() { p.live(ctx) })
	}
	time.Sleep(time.Second / 2) // the scenario's events are on whole seconds
	for w.now() < w.Length {
		time.Sleep(sampleEvery)
		w.locked(w.sample)
	}
	w.locked(w.conclude)

	end()
	running.Wait()
	time.Sleep(time.Hour) // for abandoned workers to notice that their network is gone
}

func (w *world) findShards() {
	out, err := w.admin.Kinesis.ListShards(context.Background(), &kinesis.ListShardsInput{StreamName: aws.String(awstest.Stream)})
	must(err)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, listed := range out.Shards[len(w.shards):] {
		s := &shard{id: *listed.ShardId, movedAt: max(0, w.now()), firstRead: never, newest: noRecord, blockedBy: noRecord}
		for _, id := range []*string{listed.ParentShardId, listed.AdjacentParentShardId} {
			if id != nil {
				parent := w.shard(*id)
				parent.children = append(parent.children, s)
				s.parents = append(s.parents, parent)
			}
		}
		w.shards = append(w.shards, s)
	}
}

func (w *world) shard(id string) *shard {
	n, _ := strconv.Atoi(id[len("shardId-"):])
	return w.shards[n]
}

// produce puts records, each of which holds its own index, and reshards.
func (w *world) produce(ctx context.Context) {
	pause := max(w.Gap, w.Burst)
	count := int(pause / w.Gap)
	for reshard := w.Reshard > 0; sleep(ctx, pause); {
		w.locked(func() { w.put(count) })
		if reshard && w.now() >= w.Reshard {
			reshard = false
			must(w.account.Reshard(awstest.Stream, w.ReshardTo))
			w.findShards()
		}
	}
}

func (w *world) put(count int) {
	for n, s := range w.shards {
		idle := w.IdleEvery > 0 && n%w.IdleEvery == 0
		if s.closed() || idle {
			continue
		}
		for range count {
			w.putOne(s, 0)
		}
	}
}

func (w *world) putSpike() {
	open := w.shards[slices.IndexFunc(w.shards, func(s *shard) bool { return !s.closed() })]
	for range w.Spike.Records {
		w.putOne(open, w.Spike.Takes/time.Duration(w.Spike.Records))
	}
}

func (w *world) putOne(s *shard, takes time.Duration) {
	must(w.account.PutTo(awstest.Stream, s.id, strconv.Itoa(len(s.records))))
	s.records = append(s.records, record{put: w.now(), takes: takes})
}

// sleep reports whether all of d has passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
