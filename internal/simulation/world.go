package simulation

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/awstest"
	"github.com/kclguard/kclguard/internal/kclmodel"
)

// Mode is how a fleet is guarded.
type Mode int

// The modes.
const (
	Unguarded Mode = iota
	Defaults       // Run, in a process that is started again a minute after it exits
	Best           // Probe, StopWhenStuck and Supervise
	modes
)

func (m Mode) String() string { return [...]string{"unguarded", "defaults", "best settings"}[m] }

// Build makes the worker that is put to the test.
type Build func(aws.Config, kclmodel.Config) kclguard.Worker

// Model builds the model of the Go KCL.
func Model(awsCfg aws.Config, cfg kclmodel.Config) kclguard.Worker { return kclmodel.New(awsCfg, cfg) }

// world is one run of a scenario. It lives in a synctest bubble.
type world struct {
	Scenario
	mode    Mode
	build   Build
	log     io.Writer // nil unless the run is traced
	start   time.Time
	backend *guardtest.Backend
	admin   awstest.Clients // no fault touches it

	mu     sync.Mutex // guards the rest, and the fields of pods, workers and shards
	pods   []*pod
	shards []*shard
	// changed is when a worker last came or went.
	changed time.Duration
	result  Result
}

// shard is the truth about a shard.
type shard struct {
	id      string
	parents []*shard
	closed  bool
	records []record

	due       time.Duration // since when it has been there to read
	firstRead time.Duration
	lastBatch time.Duration // when a processor last got a batch of it
	resumed   time.Duration // when one last got a batch after a long pause
	lastDone  time.Duration // when one last finished a batch
	inHand    int           // batches
	next      int           // the record after the newest that was delivered
	ended     bool          // a processor has seen its end
}

type record struct {
	put       time.Duration
	delivered bool
	// skippedByRestart is set if a pod's later worker began past the record, though
	// it came after an earlier one had read the shard or was stopped.
	skippedByRestart bool
}

func (w *world) now() time.Duration { return time.Since(w.start) }

func (w *world) at(t time.Duration, f func()) { time.AfterFunc(t-w.now(), f) }

func (w *world) trace(line string) {
	if w.log != nil {
		_, _ = fmt.Fprintf(w.log, "%9v %s\n", w.now().Round(time.Second), line)
	}
}

func (w *world) run() {
	w.start, w.backend = time.Now(), guardtest.NewBackend()
	w.admin = awstest.NewClients(w.backend.Config())
	w.backend.AddStream(awstest.Stream, w.Shards)
	w.findShards()

	ctx, end := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for i := range w.Pods {
		p := w.newPod(i)
		w.pods = append(w.pods, p)
		running.Go(func() { p.live(ctx) })
	}
	running.Go(func() { w.produce(ctx) })
	for w.now() < w.Length {
		time.Sleep(sampleEvery)
		w.sample()
	}
	w.conclude()

	end()
	running.Wait()
	time.Sleep(time.Hour) // for abandoned workers to notice that their network is gone
}

func (w *world) findShards() {
	out, err := w.admin.Kinesis.ListShards(context.Background(), &kinesis.ListShardsInput{StreamName: aws.String(awstest.Stream)})
	if err != nil {
		panic(err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, listed := range out.Shards[len(w.shards):] {
		s := &shard{id: *listed.ShardId, due: w.now()}
		for _, id := range []*string{listed.ParentShardId, listed.AdjacentParentShardId} {
			if id != nil {
				w.shard(*id).closed = true
				s.parents = append(s.parents, w.shard(*id))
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
	for reshard := w.Reshard > 0; sleep(ctx, w.Gap); {
		if reshard && w.now() >= w.Reshard {
			reshard = false
			w.backend.Reshard(awstest.Stream, w.ReshardTo)
			w.findShards()
		}
		w.mu.Lock()
		for n, s := range w.shards {
			if !s.closed && (w.IdleEvery == 0 || n%w.IdleEvery != 0) {
				w.backend.PutTo(awstest.Stream, s.id, strconv.Itoa(len(s.records)))
				s.records = append(s.records, record{put: w.now()})
			}
		}
		w.mu.Unlock()
	}
}

// process is the record processor of every worker.
func (k *worker) process(b kclmodel.Batch) {
	w := k.world
	if k.life.Err() != nil {
		return
	}
	s, takes := k.receive(b)
	finished := sleep(k.life, takes)

	w.mu.Lock()
	s.inHand--
	k.inHand--
	k.lastBatch, s.lastDone = w.now(), w.now()
	for _, r := range b.Records {
		n, _ := strconv.Atoi(string(r.Data))
		s.records[n].delivered = s.records[n].delivered || finished
	}
	w.mu.Unlock()
	if finished && (!b.Last || w.Bug != NoShardEnd) {
		b.Save()
	}
}

// receive notes a batch's arrival, and returns how long it takes.
func (k *worker) receive(b kclmodel.Batch) (s *shard, takes time.Duration) {
	w := k.world
	w.mu.Lock()
	defer w.mu.Unlock()
	s, now := w.shard(b.Shard), w.now()
	if k.stopped && k.pod.worker != k && w.mode == Best {
		w.violate(Overlap, fmt.Sprintf("%s got a batch after its successor had started", k.name))
	}
	if now-s.lastBatch > threshold {
		s.resumed = now
	}
	s.lastBatch, k.lastBatch, k.lastRead = now, now, now
	s.inHand++
	k.inHand++
	s.ended = s.ended || b.Last
	for _, p := range w.pods {
		delete(p.stoppedFor, s.id)
	}
	if _, read := k.pod.firstRead[s]; !read {
		k.pod.firstRead[s] = now
	}
	s.firstRead = cmp.Or(s.firstRead, now)
	if len(b.Records) == 0 {
		return s, 0
	}

	k.lastRecord = now
	first, _ := strconv.Atoi(string(b.Records[0].Data))
	if k.pod.firstStop > 0 && !k.stopped {
		for n := s.next; n < first; n++ {
			s.records[n].skippedByRestart = s.records[n].put > min(k.pod.firstStop, k.pod.firstRead[s])
		}
	}
	if first > s.next {
		w.trace(fmt.Sprintf("%s skips %d records of %s, put from %v on", k.name, first-s.next, s.id, s.records[s.next].put))
	}
	s.next = max(s.next, first+len(b.Records))

	buggy := s == w.shards[0] && now >= w.BugAt
	switch random := rand.New(rand.NewPCG(w.Seed, uint64(first))); {
	case buggy && w.Bug == Hangs && !w.result.hung:
		w.result.hung = true
		return s, w.Length
	case buggy && w.Bug == TooSlow:
		return s, 8 * w.Gap
	case w.Batch > 0 && random.IntN(2) == 0:
		return s, time.Duration(random.Int64N(int64(w.Batch)))
	default:
		return s, 0
	}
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
