package simulation

// The oracle shares no code with the guard. It knows the faults, the calls and what the
// processors were given, and reads only what an operator can: the status and the shards' rows.

import (
	"fmt"
	"slices"
	"time"

	"github.com/kclguard/kclguard/health"
)

const (
	sampleEvery = 30 * time.Second
	// threshold and maxLag are the guard's defaults.
	threshold = 2 * time.Minute
	maxLag    = 15 * time.Minute
)

// Check is a promise that a run can break.
type Check string

// The checks, each as it ends the sentence "The guard ...".
const (
	MissedStop  Check = "did not stop a worker that was locked out"
	WrongStop   Check = "stopped a worker that worked or would have recovered"
	RestartLoop Check = "stopped again for a shard that a restart had not cured"
	KilledBatch Check = "ended a batch that moved"
	NoFence     Check = "let a stopped worker linger"
	Overlap     Check = "ran two workers at once"

	StaysFailed Check = "stayed failed after the faults were over"
	NoCure      Check = "neither got a shard read nor named its cure"
	FalseAlarm  Check = "raised a false alarm"

	SilentShard Check = "did not name a shard that stood still"
	SilentLag   Check = "did not name a shard that fell behind"
	WrongLag    Check = "understated a shard's lag"

	LostRecords Check = "lost records that are written with no guard"
	Rewind      Check = "sent a worker back too far"
	NoWarning   Check = "gave no warning"

	ProbeHadEffect Check = "sent a probe that had an effect"
	Leak           Check = "left a goroutine behind"
)

var checks = []Check{
	MissedStop, WrongStop, RestartLoop, KilledBatch, NoFence, Overlap, StaysFailed, NoCure, FalseAlarm,
	SilentShard, SilentLag, WrongLag, LostRecords, Rewind, NoWarning, ProbeHadEffect, Leak,
}

// Situation tells apart the ways in which one check can be broken.
type Situation string

// Always is the situation of a check that has only one.
const Always Situation = ""

// Breach is a check that was broken.
type Breach struct {
	Check     Check
	Situation Situation
	Consumer  Consumer
}

func (b Breach) String() string {
	if b.Situation == Always {
		return fmt.Sprintf("%s (%s)", b.Check, b.Consumer)
	}
	return fmt.Sprintf("%s (%s; %s)", b.Check, b.Situation, b.Consumer)
}

// BlindSpot is a case in which a check is waived, because no guard could know better.
type BlindSpot string

// Result is what came of one run.
type Result struct {
	// Broken says how each breach first came about.
	Broken map[Breach]string
	Blind  map[BlindSpot]bool
	// Recovered is set if every shard has moved in the last 20 minutes.
	Recovered bool
	// Lost counts the records that will never be written, and Twice those that were more than once.
	Lost, Twice int
	// Stops counts the workers that the guard has stopped, and Kills the processes that it has had ended
	// with a worker still at it. NeedlessKills are those whose batches or writes would all have ended.
	Stops, Kills, NeedlessKills int
	// FailedProbes counts the kills by the liveness probe. The others are of a Run or Supervise that has stopped waiting.
	FailedProbes int
	// Unread adds up, over all shards, the time for which nobody read them.
	Unread time.Duration
	// Fingerprint sums up every batch, start, stop and status, each with its time.
	Fingerprint uint64

	fates [][]fate // of each shard's records
	over  bool
}

func (w *world) violate(check Check, situation Situation, how string) {
	breach := Breach{Check: check, Situation: situation, Consumer: w.Consumer}
	if w.mode == Unguarded || w.result.over || w.result.Broken[breach] != "" {
		return
	}
	w.result.Broken[breach] = fmt.Sprintf("at %v, %s", w.now().Round(time.Second), how)
	w.trace("BROKEN: " + breach.String() + ": " + how)
}

func (w *world) waive(spot BlindSpot) { w.result.Blind[spot] = true }

// sample makes the checks that time alone can break. Like all of the oracle, it needs the lock.
func (w *world) sample() {
	for _, s := range w.shards {
		s.lags = append(s.lags, w.lag(s))
		s.readers = append(s.readers, s.reader)
		if !w.inHand(s) && w.stillFor(s) > w.Worker.Idle+sampleEvery {
			w.result.Unread += sampleEvery
		}
	}
	if w.mode == Unguarded {
		return
	}

	for _, p := range w.processes() {
		p.readStatus()
	}
	w.noteHealth()
	for _, s := range w.shards {
		w.checkStandstill(s)
		w.checkFallingBehind(s)
	}
	for _, p := range w.processes() {
		p.checkStop()
		p.checkFence()
		p.checkFailed()
		p.checkDegraded()
		p.checkLags()
		p.checkWarnings()
	}
}

func (p *process) readStatus() {
	before := p.stats
	p.stats = p.guard.Stats()
	if p.stats.State != before.State || len(p.stats.Problems) != len(before.Problems) {
		p.note(fmt.Sprintf("pod %d is %s, with %d problems", p.index, p.stats.State, len(p.stats.Problems)))
	}
	if p.isOutOfAction() {
		p.outOfAction = p.now()
	}
	if p.stats.State == health.Failed {
		p.failedSince = min(p.failedSince, p.now())
	} else {
		p.failedSince = never
	}
}

// inHand reports whether any worker has a batch of the shard.
func (w *world) inHand(s *shard) bool {
	has := func(p *process) bool { return p != nil && p.worker.reading(s).batches > 0 }
	return slices.ContainsFunc(w.pods, func(p *pod) bool { return has(p.process) || has(p.leaving) })
}

func (w *world) conclude() {
	w.result.Recovered = !slices.ContainsFunc(w.shards, func(s *shard) bool { return w.stillFor(s) > standstill })
	for _, s := range w.shards {
		if w.mode == Supervised {
			w.checkCure(s)
		}
		w.countRecords(s)
	}
	w.result.over = true
}
