package simulation

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
)

type dice struct{ *rand.Rand }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

// between prefers no scale: 5 to 10 s is as likely as 5 to 10 minutes.
func (d dice) between(low, high time.Duration) time.Duration {
	return time.Duration(float64(low) * math.Pow(float64(high)/float64(low), d.Float64())).Round(time.Second)
}

func (d dice) upTo(most time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(most))).Round(time.Second) + time.Second
}

func (d dice) burst() time.Duration { return 3*time.Minute + d.upTo(12*time.Minute) }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// NewScenario returns the scenario of a seed.
func NewScenario(seed uint64) Scenario {
	d := dice{rand.New(rand.NewPCG(seed, 1))}
	s := Scenario{Seed: seed, Consumer: pick(d, KCL, KCL, KCL, CustomKCL, Loop)}
	s.pickStream(d)
	s.pickWorker(d)
	s.pickProcessor(d)
	s.pickFleet(d)
	if d.chance(25) {
		s.pickBug(d)
	}
	for range pick(d, 0, 1, 1, 1, 2, 2, 3, 4) {
		s.Faults = append(s.Faults, s.pickFault(d))
	}
	if d.chance(30) {
		s.pickMaxBatchTime(d)
	}
	s.pickSurroundings(d)
	s.RunWithoutProbes = d.chance(33)
	s.ToldAll = d.chance(33)
	s.pickHabits(dice{rand.New(rand.NewPCG(seed, 2))})
	s.Length = s.calm() + s.rampUp() + 40*time.Minute
	if s.Bug == TooSlow || s.Checkpoints == Never {
		s.Length += 35 * time.Minute // these take longer to show
	}
	return s
}

// rampUp is about how long one worker takes to get to every shard.
func (s *Scenario) rampUp() time.Duration {
	if s.Consumer == Loop {
		return time.Minute
	}
	return time.Duration(s.Shards) * s.Worker.Sync
}

// when picks the time of an event. Most fall in a window after the ramp-up.
func (s *Scenario) when(d dice) time.Duration {
	if d.chance(20) {
		return d.upTo(s.rampUp() + 2*time.Minute)
	}
	return s.rampUp() + d.upTo(15*time.Minute)
}

func (s *Scenario) pickStream(d dice) {
	switch n := d.IntN(100); {
	case n < 1:
		s.Shards = 31 + d.IntN(70)
	case n < 4:
		s.Shards = 11 + d.IntN(20)
	case n < 16:
		s.Shards = 5 + d.IntN(6)
	default:
		s.Shards = 1 + d.IntN(4)
	}
	s.Gap = d.between(10*time.Second, 3*time.Minute)
	if s.Shards > 10 {
		s.Gap = 3 * time.Minute
	}
	s.IdleEvery = pick(d, 0, 0, 0, 0, 1, 2, 3)
	if d.chance(20) {
		s.Burst = d.burst()
	}
}

// pickWorker slows many workers down from the KCL's own timers, since a run costs what its
// calls cost. The lease matters most, so it is most often left at its 10 s.
func (s *Scenario) pickWorker(d dice) {
	s.Worker = kclmodel.Config{
		Stream:     awstest.Stream,
		LeaseTable: awstest.LeaseTable,
		FromStart:  d.chance(40),
		Sync:       time.Minute,
		Idle:       pick(d, 6*time.Second, 12*time.Second),
		Lease:      pick(d, time.Minute, 2*time.Minute),
	}
	switch {
	case s.Shards > 10:
		s.Worker.Sync = 30 * time.Second
		s.Worker.Idle = 24 * time.Second
		s.Worker.Lease = 4 * time.Minute
	case s.Shards <= 4 && d.chance(50):
		s.Worker.Lease = 10 * time.Second
		if s.Shards <= 2 && d.chance(40) {
			s.Worker.Idle = time.Second
		}
	}
	if s.Consumer != Loop && s.Shards <= 10 && d.chance(30) {
		s.Worker.ConsumerARN = awstest.ConsumerARN
	}
}

func (s *Scenario) pickProcessor(d dice) {
	s.Checkpoints = OnATimer
	if s.Consumer != Loop {
		s.Checkpoints = pick(d, EachBatch, EachBatch, EachBatch, EachBatch, OnATimer, OnATimer, Never)
	}
	switch {
	case d.chance(20):
		s.pickFullBatches(d)
	case s.Consumer != Loop && d.chance(35):
		s.Batch = pick(d, d.upTo(time.Minute), d.upTo(7*time.Minute))
	}
}

// pickFullBatches gives the processor hours of records to catch up on.
func (s *Scenario) pickFullBatches(d dice) {
	s.PerRecord = s.Gap / 2
	if s.Burst > 0 { // so that the lag grows for long within each burst
		s.PerRecord = s.Gap * 17 / 20
	}
	longest := d.between(time.Minute, 12*time.Minute)
	if s.Consumer == Loop {
		longest *= 3 // its checkpoints show that it moves
	}
	s.Worker.MaxRecords = max(1, int(longest/s.PerRecord))
	if !s.fanOut() { // an event has no limit, so a backlog would be one endless batch
		s.Backlog = d.between(20*time.Minute, 3*time.Hour)
		s.Worker.FromStart = true
	}
}

func (s *Scenario) pickFleet(d dice) {
	s.Pods = []Pod{{}}
	s.Liveness = d.chance(50)
	if d.chance(25) {
		s.Reshard = s.when(d)
		s.ReshardTo = max(1, s.Shards+pick(d, -2, -1, 1, 2))
	}
	if s.Consumer == Loop { // it shares its shards with nobody
		return
	}
	s.FixedID = d.chance(30)
	s.Worker.Steal = d.chance(25)
	if d.chance(15) {
		s.Worker.MaxLeases = max(1, max(s.Shards, s.ReshardTo)+pick(d, -1, 0, 1, 2))
	}
	for range pick(d, 0, 0, 0, 1, 1, 2, 3) {
		pod := Pod{Join: pick(d, time.Second, s.when(d))}
		if d.chance(50) {
			pod.End = pod.Join + d.upTo(20*time.Minute)
			pod.Dies = d.chance(50)
		}
		s.Pods = append(s.Pods, pod)
	}
}

func (s *Scenario) pickBug(d dice) {
	s.Bug = pick(d, HangsOnce, HangsAtTheEnd, HangsAlways, TooSlow, TooSlow, NoShardEnd)
	if s.Consumer == Loop {
		s.Bug = pick(d, HangsOnce, HangsAtTheEnd, HangsAlways, TooSlow, FailsAlways, ReaderEnds)
	}
	s.BugAt = s.when(d)
	s.IdleEvery = 0
	switch s.Bug {
	case TooSlow:
		s.Slowness = pick(d, 1.5, 2, 4)
		s.Gap = 20 * time.Second
		s.Worker.MaxRecords = pick(d, 1, 3, 11, 11)
		s.Batch, s.PerRecord, s.Backlog = 0, 0, 0
		if d.chance(40) {
			s.Burst = d.burst()
		}
	case NoShardEnd, HangsAtTheEnd:
		s.Reshard = s.BugAt
		s.ReshardTo = s.Shards + 1
	default:
	}
}

// pickMaxBatchTime leaves room for the longest batch, as a user would.
func (s *Scenario) pickMaxBatchTime(d dice) {
	if s.fanOut() && s.PerRecord == 0 && s.Bug == "" && d.chance(40) {
		s.Batch = d.between(2*time.Minute, 5*time.Minute)
		s.EveryBatch = true
	}
	longest := s.longestBatch()
	s.MaxBatchTime = max(3*time.Minute, pick(d, longest*5/4, longest*5/4, longest*2)).Round(time.Second)
	s.MaxBatchTime = min(s.MaxBatchTime, 15*time.Minute)
}

// pickSurroundings is for what makes a sound processor take its time, and for the orchestrator.
func (s *Scenario) pickSurroundings(d dice) {
	if d.chance(30) {
		s.Outage = Outage{From: s.when(d), For: time.Minute + d.upTo(24*time.Minute)}
	}
	if d.chance(25) {
		s.Queue = pick(d, 5, 20, 100)
	}
	if d.chance(15) && s.Bug != TooSlow {
		s.Spike = Spike{At: s.when(d), Records: 50 + d.IntN(150), Takes: 2*time.Minute + d.upTo(18*time.Minute)}
	}
	s.RetriesCheckpoints = s.Consumer != Loop && d.chance(25)
	if d.chance(20) {
		s.Deploy = s.when(d)
	}
	s.Grace = pick(d, defaultGrace, s.graceForABatch())
}

// pickHabits is for the ways in which applications depart from their library's example, and the bugs that come of that.
func (s *Scenario) pickHabits(d dice) {
	s.Traced = d.chance(25)
	if s.Consumer == Loop {
		s.Updates = d.chance(30)
		s.Leases = d.chance(20)
		// The oracle knows which calls a loop needs only under its own profile.
		s.DefaultProfile = len(s.Faults) == 0 && d.chance(50)
		if s.Bug == "" && s.LoopStyle != (LoopStyle{}) && d.chance(25) {
			s.setBug(ReaderEnds, d)
		}
		return
	}

	savesInSight := s.Consumer == KCL && s.Checkpoints != Never
	s.WriterSaves = savesInSight && s.Checkpoints == EachBatch && s.Queue > 0 && d.chance(50)
	if s.Bug == "" && savesInSight && d.chance(6) {
		s.setBug(Drops, d)
	}
	if s.Bug == "" && savesInSight && d.chance(6) {
		s.setBug(WriterHangs, d)
		s.Checkpoints = EachBatch
		s.WriterSaves = true
		s.Queue = 10_000
	}
	if s.Bug == "" && !s.fanOut() && d.chance(6) {
		s.setBug(Outlasts, d)
	}
}

func (s *Scenario) setBug(bug Bug, d dice) {
	s.Bug = bug
	s.BugAt = s.when(d)
	s.IdleEvery = 0
}

// defaultGrace is that of Kubernetes.
const defaultGrace = 30 * time.Second

func (s *Scenario) graceForABatch() time.Duration { return s.batchLimit() + defaultGrace }

// slowRecord is how long a record takes a processor that is TooSlow.
func (s *Scenario) slowRecord() time.Duration { return time.Duration(s.Slowness * float64(s.Gap)) }

func (s *Scenario) pickFault(d dice) Fault {
	read := "GetRecords"
	if s.fanOut() {
		read = "SubscribeToShard"
	}
	choices := [][]string{{read}, {read}, {"GetShardIterator", read}, {"ListShards"}, nil}
	if s.Consumer != CustomKCL {
		writes := []string{"PutItem", "UpdateItem"}
		choices = append(choices, []string{"PutItem"}, []string{"GetItem"}, []string{"UpdateItem"}, writes, writes, []string{"GetItem", "PutItem", "UpdateItem", "Scan"})
	}
	operations := pick(d, choices...)

	denied := Fault{Name: "denied", Denial: true, Rule: guardtest.Rule{Operations: operations}}
	f := pick(d, denied, denied, denied,
		Fault{Name: "refused for a revoked key", Denial: true, Rule: guardtest.Rule{Code: guardtest.RejectedCredentials}},
		Fault{
			Name: "denied by KMS", Denial: true, OnlyIfData: d.chance(70),
			Rule: guardtest.Rule{Operations: []string{read}, Code: guardtest.KMSAccessDenied, InStream: s.fanOut()},
		},
		Fault{Name: "refused for an expired token", Rule: guardtest.Rule{Code: "ExpiredTokenException"}},
		Fault{Name: "throttled", Rule: guardtest.Rule{Operations: operations, Code: guardtest.Throttled}},
		Fault{Name: "answered with 500", Rule: guardtest.Rule{Operations: operations, Status: 500}},
		Fault{Name: "left hanging", Rule: guardtest.Rule{Operations: operations, Hang: true}},
		Fault{Name: "applied, with the answer lost", Rule: guardtest.Rule{Operations: []string{"PutItem", "UpdateItem"}, LoseAnswer: true}},
	)
	f.From = s.when(d)
	f.Pod = pick(d, everyPod, everyPod, d.IntN(len(s.Pods)))
	switch {
	case f.Denial && d.chance(25): // long enough for the oracle to demand a stop
		f.For = 15*time.Minute + d.upTo(10*time.Minute)
	case d.chance(30):
		f.For = 4*time.Second + d.upTo(15*time.Minute-5*time.Second)
	default:
		f.For = d.between(5*time.Second, 15*time.Minute)
	}
	if !f.OnlyIfData {
		f.Rule.Rate = pick(d, 0, 0, 0, 0, 0, 0, 0, 0.05, 0.5, 0.8)
	}
	return f
}

// FollowTheReadme gives the consumer the recommended settings, and its pods the manifest's liveness probe
// and grace period.
func (s *Scenario) FollowTheReadme() {
	s.Worker.FromStart = true
	s.Worker.Sync = 10 * time.Second
	s.FixedID = false
	s.RunWithoutProbes = false
	s.ToldAll = false
	s.Liveness = true
	s.MaxBatchTime = 0
	s.Grace = s.graceForABatch()
}

// longestBatch leaves out the spike and the outage, which no user would have foreseen.
func (s *Scenario) longestBatch() time.Duration {
	return s.Batch + time.Duration(s.Worker.MaxRecords)*max(s.PerRecord, s.slowRecord())
}
