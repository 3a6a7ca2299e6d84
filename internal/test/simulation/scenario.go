// Package simulation runs random fleets of workers through random faults, with and
// without a guard, and checks the guard's promises against what really happened.
// CONTRIBUTING.md describes it.
//
// A seed picks a scenario (pick.go). A world plays it, with pods that run processes, which
// run workers. The world keeps the truth about each shard. The files named oracle_*.go hold
// that truth against what the guards say and do, and known.go lists the checks that the guard
// does not meet yet.
package simulation

import (
	"cmp"
	"slices"
	"time"

	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
)

// Scenario is all that a seed decides. Its times count from the start.
type Scenario struct {
	Seed     uint64
	Consumer Consumer
	// Worker holds the settings of the KCL. A loop uses those that it has too.
	Worker kclmodel.Config
	// FixedID gives a pod's workers one name, as a host name would.
	FixedID bool
	Pods    []Pod
	// MaxBatchTime is the guard's setting, which may be zero.
	MaxBatchTime time.Duration
	// ToldAll gives the guard the lease table and the shard sync, which it otherwise learns.
	ToldAll bool
	// RunWithoutProbes sets DisableProbes under Run.
	RunWithoutProbes bool
	// Liveness has the orchestrator replace a process whose liveness probe fails.
	Liveness bool
	// Grace is how long a process gets to exit before it is killed.
	Grace time.Duration
	// Deploy, unless zero, is when the first pod's process is replaced.
	Deploy time.Duration

	LoopStyle
	Stream
	Processor
	Faults []Fault
	// Outage is when the application's database is away, so that every write waits.
	Outage Outage
	Length time.Duration
}

// Consumer is the kind of program that reads the stream.
type Consumer string

// The consumers.
const (
	KCL       Consumer = "the KCL"
	CustomKCL Consumer = "the KCL with a custom checkpointer"
	Loop      Consumer = "a loop"
)

// LoopStyle is how a loop differs from harlow's, if it does.
type LoopStyle struct {
	// Updates and Leases are those of loopmodel.Config.
	Updates, Leases bool
	// DefaultProfile is set if its guard is not told that it is a loop.
	DefaultProfile bool
}

// Stream is what the producers and the stream's owner do.
type Stream struct {
	Shards int
	// Gap is the mean time between a shard's records. Every IdleEvery-th shard gets none.
	Gap       time.Duration
	IdleEvery int
	// Burst, unless zero, is the time for which the producer saves records up.
	Burst time.Duration
	// Spike is one great burst on the first shard.
	Spike Spike
	// Backlog is how long the producer has been at work before the start.
	Backlog time.Duration
	// Reshard, unless zero, is when the stream goes to ReshardTo shards.
	Reshard   time.Duration
	ReshardTo int
}

// Spike is so many records at once. It is zero if there is none.
type Spike struct {
	At      time.Duration
	Records int
	// Takes is how long the processor needs for all of them.
	Takes time.Duration
}

// Outage is a stretch of time. It is zero if there is none.
type Outage struct{ From, For time.Duration }

func (o Outage) end() time.Duration { return o.From + o.For }

func (o Outage) holdsAt(t time.Duration) bool { return o.From <= t && t < o.end() }

// Processor is what the application does with its records.
type Processor struct {
	// Half of the batches take some time up to Batch or, with EveryBatch, all take that long.
	// Each record takes PerRecord besides.
	Batch, PerRecord time.Duration
	EveryBatch       bool
	Checkpoints      Checkpoints
	// RetriesCheckpoints has a KCL's processor try each until it is saved.
	RetriesCheckpoints bool
	// Queue, unless zero, is how many records can wait between the readers and a writer. A checkpoint
	// passes a record once it is in there, and a worker that stops first empties it.
	Queue int
	// WriterSaves leaves each checkpoint to that writer instead, once it has written the batch.
	WriterSaves bool
	// Traced has the processor run under pprof labels of its own, as under a tracer.
	Traced bool
	// Bug shows on the first shard, from BugAt on.
	Bug   Bug
	BugAt time.Duration
	// Slowness is how many times longer than Gap a record takes, if the Bug is TooSlow.
	Slowness float64
}

// Checkpoints is when a KCL's processor saves its place. A loop's store does so every minute.
type Checkpoints string

// The habits.
const (
	EachBatch Checkpoints = "after each batch"
	OnATimer  Checkpoints = "every two minutes"
	Never     Checkpoints = "never"
)

// Bug is a flaw of the application.
type Bug string

// The bugs.
const (
	HangsOnce     Bug = "hangs once"
	HangsAtTheEnd Bug = "hangs once, in the last batch of a closed shard"
	HangsAlways   Bug = "hangs on one record, whoever reads it"
	FailsAlways   Bug = "fails on one record, whoever reads it"
	ReaderEnds    Bug = "lets one shard's reader end"
	TooSlow       Bug = "is slower than its records come"
	Outlasts      Bug = "tries one record for longer than an iterator lasts, whoever reads it"
	Drops         Bug = "drops every batch, and saves no checkpoint for it"
	WriterHangs   Bug = "has its writer hang, behind a long queue"
	NoShardEnd    Bug = "never marks a shard finished"
)

// Pod is a place in the fleet. It leaves in good order, or dies, at End, unless that is zero.
type Pod struct {
	Join, End time.Duration
	Dies      bool
}

// Fault is a rule that holds for a while, for one pod or for all.
type Fault struct {
	Name       string
	Rule       guardtest.Rule
	Denial     bool
	From, For  time.Duration
	Pod        int  // or everyPod
	OnlyIfData bool // it spares empty reads, as KMS may
}

const everyPod = -1

func (f Fault) hits(pod int) bool { return f.Pod == everyPod || f.Pod == pod }

func (f Fault) end() time.Duration { return f.From + f.For }

func (f Fault) holdsAt(t time.Duration) bool { return f.From <= t && t < f.end() }

func (f Fault) covers(operation string) bool {
	return f.Rule.Operations == nil || slices.Contains(f.Rule.Operations, operation)
}

func (f Fault) isKMS() bool { return f.Rule.Code == guardtest.KMSAccessDenied }

func (s Scenario) fanOut() bool { return s.Worker.ConsumerARN != "" }

// batchLimit is the longest that a batch may take, by the guard's setting or its default.
func (s Scenario) batchLimit() time.Duration { return cmp.Or(s.MaxBatchTime, 5*time.Minute) }

// calm returns the time after which nothing more happens to the fleet.
func (s Scenario) calm() time.Duration {
	last := max(s.Reshard, s.BugAt, s.Deploy, s.Outage.end(), s.Spike.At+s.Spike.Takes)
	for _, f := range s.Faults {
		last = max(last, f.end())
	}
	for _, p := range s.Pods {
		last = max(last, p.Join, p.End)
	}
	return last
}

// sound reports whether a guard could get every shard read. None can repair a processor,
// or read more shards than the lease limit allows.
func (s Scenario) sound() bool {
	enoughLeases := s.Worker.MaxLeases == 0 || s.Worker.MaxLeases >= max(s.Shards, s.ReshardTo)
	return s.Bug == "" && enoughLeases
}
