package simulation

// A shard that stands still or falls behind must be named, if any process can know.

import (
	"fmt"
	"slices"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/health"
)

const (
	// reportWithin is how long after MaxBatchTime a shard that stands still must have been named, if a process can know.
	reportWithin = 5 * time.Minute
	// standstill is from when on it must stay named.
	standstill = 20 * time.Minute
	// flicker is how long a shard that is already known to fall behind may go unnamed.
	flicker = 2 * time.Minute
	// lagTolerance is by how much a lag may be understated.
	lagTolerance = 5 * time.Minute
	retention    = 24 * time.Hour
)

// The ways in which a shard stands still.
const (
	InABatch        Situation = "its reader hangs"
	InItsLast       Situation = "its reader hangs in its last batch"
	OpenedAgain     Situation = "it is opened again and again at a record that hangs"
	InACrashLoop    Situation = "every reader fails on one record"
	NotSaved        Situation = "it is read, and nothing is written"
	AfterARestart   Situation = "a restart has not cured it"
	BehindItsParent Situation = "its parent is never marked finished"
	NotReleased     Situation = "its lease was not released"
	WithNoReader    Situation = "it has no reader"
)

// The ways in which a shard falls behind. Its lag is judged by the last two.
const (
	InReplays     Situation = "it is read from its start again and again"
	InBursts      Situation = "its records come in bursts"
	ChangingHands Situation = "it changes hands"
	InLongBatches Situation = "its batches outlast their iterators"
	WithFanOut    Situation = "with fan-out"
	WithPolling   Situation = "with polling"
)

// Why a process cannot know that a shard stands still.
const (
	HeldByAPeer     BlindSpot = "a shard stood still, under a lease that looked healthy"
	AtLeaseLimit    BlindSpot = "a shard stood still, with every worker at its lease limit"
	StillTaking     BlindSpot = "a shard stood still, with every worker busy taking others"
	LastBatchFailed BlindSpot = "a loop's reader ended in a shard's last batch, as it would have anyway"
	TriedByTurns    BlindSpot = "pods tried one record by turns, each briefly and at most twice"
	NoLeaseSeen     BlindSpot = "a shard stood still with no reader, and its lease out of sight"
)

// silence is how long a process may know of a shard that stands still, and not name it: 10 minutes by default.
func (w *world) silence() time.Duration { return max(w.batchLimit(), 5*time.Minute) + reportWithin }

func (w *world) checkStandstill(s *shard) {
	still := w.stillFor(s)
	for _, p := range w.processes() {
		met := p.met(s)
		// A new worker cannot know that it will hang where an earlier process did.
		startsAfresh := p.stats.State == health.Failed && p.worker.batches == 0 && !met.stoppedAsStuck
		if still <= sampleEvery+w.Worker.Idle || startsAfresh || p.blindTo(s) != "" {
			met.seesStill = never
		} else {
			met.seesStill = min(met.seesStill, w.now())
		}
	}
	if still <= threshold {
		return
	}
	if w.named(s) {
		s.namedAt = w.now()
		return
	}
	limit := w.silence()
	if w.since(s.namedAt) <= limit { // it may be between two readers that both fail
		limit = max(limit, standstill)
	}
	if still <= limit {
		return
	}

	for _, p := range w.witnesses(s, limit) {
		// A process that says that it cannot read is not silent.
		if backFor := p.since(p.outOfAction); backFor > limit || backFor > retake && still > standstill {
			w.violate(SilentShard, p.howStill(s), fmt.Sprintf("%s has not moved for %v, and pod %d is %s", s.id, still.Round(time.Second), p.index, p.stats.State))
		}
	}
	running := w.processes()
	if len(running) > 0 && !slices.ContainsFunc(running, func(p *process) bool { return p.blindTo(s) == "" }) {
		w.waive(running[0].blindTo(s))
	}
}

// witnesses returns the processes that have for so long been able to see that the shard stands still.
func (w *world) witnesses(s *shard, limit time.Duration) []*process {
	return slices.DeleteFunc(w.processes(), func(p *process) bool { return p.met(s).seesStill > w.now()-limit })
}

// blindTo returns why the process's own calls cannot show that the shard stands still, if they cannot.
func (p *process) blindTo(s *shard) BlindSpot {
	k := p.worker
	r, lately := k.reading(s), 5*p.Worker.Sync
	rereadsParent := slices.ContainsFunc(s.parents, func(parent *shard) bool { return p.since(p.met(parent).lastRead) < lately })
	switch {
	case p.readsOnInVain(s) && !p.hasBrokenItsHabit(s):
		return NoHabitBroken
	case p.Bug == Outlasts && p.batchLimit() > outlastingTry && len(p.Pods) > 1 && p.met(s).tries < 3:
		return TriedByTurns
	case p.Consumer == Loop && r.batches == 0 && p.hasHadItsLastBatchOnce(s):
		return LastBatchFailed
	case r.batches > 0 || p.met(s).stoppedAsStuck || p.Consumer == Loop || rereadsParent:
		return ""
	case p.Consumer == CustomKCL:
		return NoLeaseSeen
	case r.ownsIt && r.sawCheckpoint && !k.hasOnlyPolled(s): // it believes that it owns the shard
		return ""
	case p.since(k.lastOpened) < lately: // at each sync it stops at the first lease that it can take
		return StillTaking
	case p.Worker.MaxLeases > 0 && p.since(r.lastLook) > lately:
		return AtLeaseLimit
	case !p.fanOut() && p.inHand(s) && !r.ownsIt: // a polling reader renews its lease while it hangs
		return HeldByAPeer
	case !r.ownsIt && p.wasTakenInVain(s):
		return HeldByAPeer
	default:
		return ""
	}
}

func (p *process) hasHadItsLastBatchOnce(s *shard) bool {
	firsts := p.met(s).lastFirsts
	return s.closed() && s.blockedBy != noRecord && firsts[0] == s.blockedBy && firsts[0] != firsts[1]
}

// wasTakenInVain reports whether the shard has the fresh lease of a process that says it cannot read.
func (w *world) wasTakenInVain(s *shard) bool {
	return slices.ContainsFunc(w.processes(), func(p *process) bool {
		return p.isOutOfAction() && w.since(p.worker.reading(s).lastLease) < w.Worker.Lease
	})
}

// hasOnlyPolled reports whether the worker may know the shard's lease only from a child that waits for
// it. That tells the worker nothing, even if the lease has its name from an earlier process.
func (k *worker) hasOnlyPolled(s *shard) bool {
	hasChild := slices.ContainsFunc(s.children, func(child *shard) bool { return k.reading(child).ownsIt })
	return hasChild && k.met(s).firstRead == never && k.since(k.lastOpened) < 5*k.Worker.Sync
}

// isOutOfAction reports whether the process says that it cannot read at all.
func (p *process) isOutOfAction() bool {
	failsEverywhere := func(problem health.Problem) bool {
		callFails := problem.Symptom == "" && problem.Code != "" && problem.Role != detector.Absorbed
		return problem.Shard == "" && (callFails || problem.Symptom == health.Unread)
	}
	return p.stats.State == health.Failed || slices.ContainsFunc(p.stats.Problems, failsEverywhere)
}

// named reports whether any process names the shard, or a parent that holds it up, with a remedy.
func (w *world) named(s *shard) bool {
	return slices.ContainsFunc(w.processes(), func(p *process) bool {
		return p.names(s) || slices.ContainsFunc(s.parents, p.names)
	})
}

func (p *process) names(s *shard) bool {
	isAbout := func(problem health.Problem) bool { return problem.Shard == s.id && problem.Remedy != "" }
	if slices.ContainsFunc(p.stats.Problems, isAbout) || p.stats.Failure != nil && isAbout(*p.stats.Failure) {
		return true
	}
	// A status lists only so many problems. The rest are in the shards' rows.
	if len(p.stats.MoreProblems) == 0 {
		return false
	}
	row := p.row(s)
	hung := p.stats.MoreProblems[string(health.Hung)] > 0 && row.LagSeconds != nil && *row.LagSeconds > p.batchLimit().Seconds()
	return hung || row.State == health.ShardUnread
}

func (p *process) row(s *shard) health.Shard {
	for _, row := range p.guard.Shards() {
		if row.Shard == s.id {
			return row
		}
	}
	return health.Shard{}
}

func (p *process) howStill(s *shard) Situation {
	inHand := p.worker.reading(s).batches > 0
	switch {
	case p.readsOnInVain(s):
		return NotSaved
	case (p.Bug == FailsAlways || p.Bug == Outlasts) && s.blockedBy != noRecord:
		return InACrashLoop
	case inHand && p.Bug == HangsAlways && p.worker.reading(s).batches > 1:
		return OpenedAgain
	case inHand && s.closed():
		return InItsLast
	case inHand:
		return InABatch
	case p.Bug == NoShardEnd && len(s.parents) > 0:
		return BehindItsParent
	case p.met(s).stoppedAsStuck:
		return AfterARestart
	case p.worker.reading(s).ownsIt:
		return NotReleased
	default:
		return WithNoReader
	}
}

// checkCure is made at the end of a run, long after the last fault. Then `failed` is no excuse,
// unless the old worker's processor hangs: only a new process helps, and the status says so.
func (w *world) checkCure(s *shard) {
	if w.stillFor(s) <= standstill || w.named(s) {
		return
	}
	for _, p := range w.witnesses(s, standstill) {
		if !p.waitsForAHungWorker() {
			w.violate(NoCure, p.howStill(s), fmt.Sprintf("%s is still not read, and pod %d is %s", s.id, p.index, p.stats.State))
		}
	}
}

func (w *world) checkFallingBehind(s *shard) {
	unnamed := !s.ended && w.fallsBehind(s) && w.stillFor(s) < w.batchLimit() && !w.named(s)
	for _, p := range w.processes() {
		// It takes a process that has seen the shard behind both before and lately.
		met := p.met(s)
		watched := trendSpan
		if len(w.Pods) > 1 { // it sees only some of the batches
			watched += trendSpan / 2
		}
		knows := met.firstRead < w.now()-2*trendSpan && met.behindSince < w.now()-watched && w.since(met.lastRead) < trendSpan/2
		if !unnamed || !knows || p.isOutOfAction() {
			met.seesBehind = never
			continue
		}
		met.seesBehind = min(met.seesBehind, w.now())
		switch {
		case w.since(met.seesBehind) <= flicker:
		case w.lagIsCoarse(s) || w.Burst > 0 && w.since(met.seesBehind) <= flicker+w.longestBatch():
			w.waive(CoarseLag)
		case s.reader != p || p.seesItCatchUp(s):
			w.waive(SharedLag)
		default:
			w.violate(SilentLag, w.howBehind(), fmt.Sprintf("%s is %v behind, and pod %d is %s", s.id, w.lag(s).Round(time.Second), p.index, p.stats.State))
		}
	}
}

// SharedLag is for a lag of which no one process has seen both ends.
const SharedLag BlindSpot = "a shard fell behind, and only a peer saw where it was before or is now"

// seesItCatchUp reports whether the shard's lows fall, if only the process's own reads count.
func (p *process) seesItCatchUp(s *shard) bool {
	const samples = int(trendSpan / sampleEvery)
	_, lately, _ := s.lowestLags()
	sawAny := false
	for i := len(s.lags) - 2*samples; i < len(s.lags)-samples; i++ {
		if s.readers[i] != p {
			continue
		}
		if s.lags[i] <= lately {
			return false
		}
		sawAny = true
	}
	return sawAny
}

// CoarseLag is for a lag that saws up and down inside batches. A guard sees it only at each read.
const CoarseLag BlindSpot = "batches were too long to show where a lag went, under bursts or replays"

// lagIsCoarse reports whether the lag saws inside batches, by more than its lows have changed.
func (w *world) lagIsCoarse(s *shard) bool {
	replays := w.Checkpoints != EachBatch && w.hasLongBatches() // what has no checkpoint comes again
	before, lately, _ := s.lowestLags()
	hidden := w.howBehind() == InReplays && replays || (lately-before).Abs() < w.longestBatch()
	hidden = hidden || w.Burst > 0 && w.since(s.pausedAt) < trendSpan // a low in an outage has no read
	return (w.Burst > 0 || replays) && hidden && w.lag(s) > maxLag
}

// hasLongBatches reports whether a batch can outlast its iterator.
func (w *world) hasLongBatches() bool { return w.longestBatch() > 5*time.Minute }

func (w *world) howBehind() Situation {
	switch {
	case w.fanOut():
		return WithFanOut
	case w.Checkpoints == Never && w.Worker.FromStart:
		return InReplays
	case w.Burst > 0:
		return InBursts
	case len(w.Pods) > 1:
		return ChangingHands
	case w.hasLongBatches():
		return InLongBatches
	default:
		return WithPolling
	}
}

// checkLags holds what a process says of a shard against the record that its worker has in hand.
func (p *process) checkLags() {
	if p.stats.State == health.Failed {
		return
	}
	situation := WithPolling
	if p.fanOut() {
		situation = WithFanOut
	}
	for _, s := range p.shards {
		r := p.worker.reading(s)
		// Of two readers in one process, one may have passed the record that the other has in hand.
		if r.batches != 1 || r.doubled || r.record >= len(s.records) || s.ended {
			continue
		}
		age := p.since(s.records[r.record].put)
		if age <= lagTolerance {
			continue
		}
		if said := p.row(s).LagSeconds; said != nil && *said < (age-lagTolerance).Seconds() {
			p.violate(WrongLag, situation, fmt.Sprintf("pod %d gives %s a lag of %.0f s, with a record in hand that is %v old", p.index, s.id, *said, age.Round(time.Second)))
		}
		for _, problem := range p.stats.Problems {
			if problem.Shard == s.id && time.Until(problem.ExpiresAt) > retention-age+lagTolerance {
				p.violate(WrongLag, situation, fmt.Sprintf("pod %d has %s expire too late", p.index, s.id))
			}
		}
	}
}
