// Package simulation runs random fleets of workers through random faults, with and
// without a guard, and checks the guard's promises against what really happened.
// docs/simulation.md describes it.
package simulation

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/awstest"
	"github.com/kclguard/kclguard/internal/kclmodel"
)

// Scenario is all that a seed decides. Its times count from the start.
type Scenario struct {
	Seed   uint64
	Shards int
	Worker kclmodel.Config
	// FixedID gives a pod's workers one name, as a host name would.
	FixedID bool
	Pods    []Pod

	// Gap is the time between a shard's records. Every IdleEvery-th shard gets none.
	Gap       time.Duration
	IdleEvery int
	// Batch is the longest that a batch takes.
	Batch time.Duration
	// Reshard, unless zero, is when the stream goes to ReshardTo shards.
	Reshard   time.Duration
	ReshardTo int
	// Bug is the processor's, on the first shard from BugAt on.
	Bug   Bug
	BugAt time.Duration

	Faults []Fault
	Length time.Duration
}

// Pod is a process. It leaves in good order, or dies, at End, unless that is zero.
type Pod struct {
	Join, End time.Duration
	Dies      bool
}

// Bug is a flaw of the record processor.
type Bug string

// The bugs.
const (
	Hangs      Bug = "hangs"
	TooSlow    Bug = "is slower than its records come"
	NoShardEnd Bug = "never marks a shard finished"
)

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

type dice struct{ *rand.Rand }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

// between prefers no scale: 5 to 10 s is as likely as 5 to 10 minutes.
func (d dice) between(low, high time.Duration) time.Duration {
	return time.Duration(float64(low) * math.Pow(float64(high)/float64(low), d.Float64())).Round(time.Second)
}

func (d dice) upTo(most time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(most))).Round(time.Second) + time.Second
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// NewScenario returns the scenario of a seed.
func NewScenario(seed uint64) Scenario {
	d := dice{rand.New(rand.NewPCG(seed, 1))}
	s := Scenario{Seed: seed, Shards: 1 + d.IntN(4), FixedID: d.chance(30), Pods: []Pod{{}}, Gap: d.between(10*time.Second, 3*time.Minute)}
	switch n := d.IntN(100); {
	case n == 0:
		s.Shards = 31 + d.IntN(70)
	case n < 5:
		s.Shards = 11 + d.IntN(20)
	case n < 20:
		s.Shards = 5 + d.IntN(6)
	}
	s.IdleEvery = pick(d, 0, 0, 0, 0, 1, 2, 3)
	s.Batch = pick(d, 0, 0, 0, 0, d.upTo(time.Minute), d.upTo(7*time.Minute))
	s.pickSettings(d)

	// Most of what happens falls in a window after the first worker has taken its shards.
	rampUp := time.Duration(s.Shards) * s.Worker.Sync
	when := func() time.Duration {
		if d.chance(20) {
			return d.upTo(rampUp + 2*time.Minute)
		}
		return rampUp + d.upTo(15*time.Minute)
	}
	for range pick(d, 0, 0, 0, 1, 1, 2, 3) {
		pod := Pod{Join: pick(d, time.Second, when())}
		if d.chance(50) {
			pod.End, pod.Dies = pod.Join+d.upTo(20*time.Minute), d.chance(50)
		}
		s.Pods = append(s.Pods, pod)
	}
	if d.chance(25) {
		s.Reshard, s.ReshardTo = when(), max(1, s.Shards+pick(d, -2, -1, 1, 2))
	}
	if d.chance(15) {
		s.Worker.MaxLeases = max(1, max(s.Shards, s.ReshardTo)+pick(d, -1, 0, 1, 2))
	}
	if d.chance(12) {
		s.pickBug(d, when())
	}
	for range pick(d, 0, 1, 1, 1, 2, 2, 3, 4) {
		s.Faults = append(s.Faults, s.pickFault(d, when()))
	}
	s.Length = s.calm() + 2*rampUp + 45*time.Minute
	return s
}

// pickSettings slows most workers down from the KCL's defaults, since a run costs
// what its calls cost.
func (s *Scenario) pickSettings(d dice) {
	pace := pick(d, 6*time.Second, 12*time.Second)
	s.Worker = kclmodel.Config{Stream: awstest.Stream, LeaseTable: awstest.LeaseTable, Sync: time.Minute, FromStart: d.chance(40), Steal: d.chance(25)}
	switch {
	case s.Shards > 10:
		pace, s.Worker.Sync, s.Gap = 24*time.Second, 30*time.Second, 3*time.Minute
	case s.Shards <= 2 && d.chance(20):
		pace = time.Second
	}
	s.Worker.Idle, s.Worker.Lease = pace, 10*pace
	if s.Shards <= 10 && d.chance(30) {
		s.Worker.ConsumerARN = awstest.ConsumerARN
	}
}

func (s *Scenario) pickBug(d dice, at time.Duration) {
	s.Bug, s.BugAt, s.IdleEvery = pick(d, Hangs, TooSlow, NoShardEnd), at, 0
	switch s.Bug {
	case TooSlow:
		s.Worker.MaxRecords, s.Worker.ConsumerARN, s.Batch, s.Gap = 1, "", 0, 20*time.Second
	case NoShardEnd:
		s.Reshard, s.ReshardTo = at, s.Shards+1
	case Hangs:
	}
}

func (s *Scenario) pickFault(d dice, at time.Duration) Fault {
	read := "GetRecords"
	if s.Worker.ConsumerARN != "" {
		read = "SubscribeToShard"
	}
	operations := pick(d,
		[]string{read}, []string{read}, []string{"GetShardIterator", read}, []string{"ListShards"}, []string{"PutItem"}, []string{"GetItem"},
		[]string{"UpdateItem"}, []string{"PutItem", "UpdateItem"}, []string{"PutItem", "UpdateItem"}, []string{"GetItem", "PutItem", "UpdateItem", "Scan"}, nil)
	denied := Fault{Name: "denied", Denial: true, Rule: guardtest.Rule{Operations: operations}}
	f := pick(d, denied, denied, denied,
		Fault{Name: "refused for a revoked key", Denial: true, Rule: guardtest.Rule{Code: guardtest.RejectedCredentials}},
		Fault{
			Name: "denied by KMS", Denial: true, OnlyIfData: read == "GetRecords" && d.chance(70),
			Rule: guardtest.Rule{Operations: []string{read}, Code: guardtest.KMSAccessDenied, InStream: read != "GetRecords"},
		},
		Fault{Name: "refused for an expired token", Rule: guardtest.Rule{Code: "ExpiredTokenException"}},
		Fault{Name: "throttled", Rule: guardtest.Rule{Operations: operations, Code: guardtest.Throttled}},
		Fault{Name: "answered with 500", Rule: guardtest.Rule{Operations: operations, Status: 500}},
		Fault{Name: "left hanging", Rule: guardtest.Rule{Operations: operations, Hang: true}},
		Fault{Name: "applied, with the answer lost", Rule: guardtest.Rule{Operations: []string{"PutItem", "UpdateItem"}, LoseAnswer: true}},
	)
	f.From, f.For, f.Pod = at, d.between(5*time.Second, 15*time.Minute), pick(d, everyPod, everyPod, d.IntN(len(s.Pods)))
	if d.chance(30) {
		f.For = d.upTo(15*time.Minute-5*time.Second) + 4*time.Second
	}
	if !f.OnlyIfData {
		f.Rule.Rate = pick(d, 0, 0, 0, 0, 0, 0, 0, 0.05, 0.5, 0.8)
	}
	return f
}

// calm returns the time after which nothing more happens to the fleet.
func (s Scenario) calm() time.Duration {
	last := max(s.Reshard, s.BugAt)
	for _, f := range s.Faults {
		last = max(last, f.From+f.For)
	}
	for _, p := range s.Pods {
		last = max(last, p.Join, p.End)
	}
	return last
}

// String tells the scenario in plain words.
func (s Scenario) String() string {
	var text strings.Builder
	say := func(when bool, line string) {
		if when {
			text.WriteString("  " + line + "\n")
		}
	}
	w := s.Worker
	say(true, fmt.Sprintf("%d shards for %v, with a record on each every %v. A batch takes up to %v.", s.Shards, s.Length, s.Gap, s.Batch))
	say(s.IdleEvery > 0, fmt.Sprintf("One shard in %d is idle.", s.IdleEvery))
	say(true, fmt.Sprintf("Workers sync every %v, pause %v after an empty read, and hold leases of %v.", w.Sync, w.Idle, w.Lease))
	say(!w.FromStart, "They start at LATEST.")
	say(w.ConsumerARN != "", "They use fan-out.")
	say(w.Steal, "They steal leases.")
	say(w.MaxLeases > 0, fmt.Sprintf("Each holds at most %d leases.", w.MaxLeases))
	say(s.FixedID, "A new worker has its pod's old name.")
	for i, p := range s.Pods {
		say(true, fmt.Sprintf("Pod %d joins at %v.", i, p.Join))
		say(p.End > 0, fmt.Sprintf("Pod %d %s at %v.", i, map[bool]string{true: "dies", false: "leaves"}[p.Dies], p.End))
	}
	say(s.Reshard > 0, fmt.Sprintf("At %v the stream goes to %d shards.", s.Reshard, s.ReshardTo))
	say(s.Bug != "", fmt.Sprintf("From %v the processor %s.", s.BugAt, s.Bug))
	for _, f := range s.Faults {
		calls := "calls"
		if f.Rule.Operations != nil {
			calls = strings.Join(f.Rule.Operations, ", ") + " calls"
		}
		if f.OnlyIfData {
			calls += " with records"
		}
		if f.Pod != everyPod {
			calls += fmt.Sprintf(" of pod %d", f.Pod)
		}
		if f.Rule.Rate > 0 {
			calls = fmt.Sprintf("%.0f%% of ", 100*f.Rule.Rate) + calls
		}
		say(true, fmt.Sprintf("From %v for %v, %s are %s.", f.From, f.For, calls, f.Name))
	}
	return text.String()
}
