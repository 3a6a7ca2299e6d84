package simulation

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/kclguard/kclguard/guardtest"
)

// The oracle shares no code with the guard. It knows the faults and what the
// processors were given, and reads the status as an operator does, from its JSON.

// Check is a promise that a run can break.
type Check string

// The checks.
const (
	WrongStop      Check = "stopped a worker that would have recovered"
	RestartLoop    Check = "stopped again for a shard that a restart had not cured"
	LostByRestart  Check = "lost records in a restart"
	SilentShard    Check = "said running of a shard that did not move"
	FalseAlarm     Check = "said degraded of a healthy fleet"
	NoCure         Check = "neither recovered nor named a cure"
	Overlap        Check = "ran two workers at once"
	ProbeHadEffect Check = "sent a probe that had an effect"
	Leak           Check = "left a goroutine behind"
)

var checks = []Check{WrongStop, RestartLoop, LostByRestart, SilentShard, FalseAlarm, NoCure, Overlap, ProbeHadEffect, Leak}

const (
	sampleEvery = 30 * time.Second
	threshold   = 2 * time.Minute // the guard's default
	// silence is how long a shard may stand still unreported.
	silence = 20 * time.Minute
	// maxLag is the guard's default.
	maxLag = 15 * time.Minute
	// retake is how long a healthy KCL may take to come back to a shard that it has dropped.
	retake = 4 * time.Minute
	// settled is how long a fleet must have been well before degraded is a false alarm.
	settled = 10 * time.Minute
)

// Result is what came of one run.
type Result struct {
	// Broken holds the first breach of each check.
	Broken map[Check]string
	// Recovered is set if every shard was read in the last 20 minutes.
	Recovered bool
	// Lost counts the records that every reader passed over.
	Stops, Lost int
	// Unread adds up, over all shards, the time for which nobody read them.
	Unread time.Duration

	shards    []*shard
	wellSince time.Duration
	shownAt   time.Duration // when the status last showed that something was wrong
	hung      bool
}

type problem struct {
	Shard, Remedy string
	Stuck         bool
}

type status struct {
	State, Message string
	Failure        *problem
	Problems       []problem
	Progress       struct {
		Open int `json:"shards_open"`
		Read int `json:"shards_reading"`
	}
}

func (w *world) violate(check Check, how string) {
	if w.result.Broken[check] == "" {
		w.result.Broken[check] = fmt.Sprintf("at %v, %s", w.now().Round(time.Second), how)
		w.trace("BROKEN: " + string(check) + ": " + how)
	}
}

// status needs the lock. No guard calls the application under a lock of its own.
func (p *pod) status() (s status) {
	if p.guard == nil {
		return status{State: "exited"}
	}
	text, _ := json.Marshal(p.guard.Status())
	_ = json.Unmarshal(text, &s)
	return s
}

// fleetView is what an operator sees of the pods that should be there.
type fleetView struct {
	allRunning, countsShowGap, namesCure bool
	degraded                             string // a pod's message
}

func (w *world) view() fleetView {
	v, open, read := fleetView{allRunning: true}, 0, 0
	for _, p := range w.pods {
		if !p.present {
			continue
		}
		s := p.status()
		open, read = max(open, s.Progress.Open), read+s.Progress.Read
		v.allRunning = v.allRunning && s.State == "running"
		v.namesCure = v.namesCure || s.Failure != nil || slices.ContainsFunc(s.Problems, func(p problem) bool { return p.Remedy != "" })
		// Without probes, nothing tells a worker that a peer has taken the shard which it skips.
		blind := w.mode == Defaults && len(w.pods) > 1 && !slices.ContainsFunc(s.Problems, func(p problem) bool { return !p.Stuck })
		if s.State == "degraded" && !blind {
			v.degraded = fmt.Sprintf("pod %d says: %s", p.index, s.Message)
		}
	}
	v.countsShowGap = read < open
	return v
}

// stillFor returns how long a shard that is there to be read has not been.
func (w *world) stillFor(s *shard) time.Duration {
	if slices.ContainsFunc(s.parents, func(parent *shard) bool { return !parent.ended }) {
		s.due = w.now()
	}
	if s.ended {
		return 0
	}
	return w.now() - max(s.due, s.lastBatch)
}

// moving allows for a batch, and then for the given pause.
func (w *world) moving(s *shard, pause time.Duration) bool {
	return w.stillFor(s) <= pause || s.inHand > 0 && w.stillFor(s) <= w.Batch || w.now()-s.lastDone <= pause
}

func (w *world) lag(s *shard) time.Duration {
	if s.next == 0 || s.next >= len(s.records) {
		return 0
	}
	return w.now() - s.records[s.next].put
}

func (w *world) sample() {
	w.mu.Lock()
	defer w.mu.Unlock()
	now, v := w.now(), w.view()
	well := !slices.ContainsFunc(w.Faults, func(f Fault) bool { return now >= f.From && now < f.From+f.For+sampleEvery }) && (w.Bug == "" || now < w.BugAt)
	// The counts can miss a gap for a moment, while two workers read one shard.
	if !v.allRunning || v.countsShowGap {
		w.result.shownAt = now
	}
	for _, s := range w.shards {
		still := w.stillFor(s)
		if s.inHand == 0 && still > w.Worker.Idle+sampleEvery {
			w.result.Unread += sampleEvery
		}
		well = well && w.moving(s, retake) && w.lag(s) < maxLag
		fallsBehind := w.Bug == TooSlow && w.lag(s) > maxLag+silence && now > w.calm()+silence
		if (still > silence || fallsBehind) && now-w.changed > silence && now-w.result.shownAt > retake {
			w.violate(SilentShard, fmt.Sprintf("%s was last read %v ago, and is %v behind", s.id, still.Round(time.Second), w.lag(s).Round(time.Second)))
		}
	}
	if !well {
		w.result.wellSince = now
	}
	if v.degraded != "" && (now-max(w.result.wellSince, w.changed) > settled || w.untouched()) {
		w.violate(FalseAlarm, v.degraded)
	}
}

// untouched reports whether nothing has happened yet that even the KCL could trip
// over. Its shards may still be unread, since it takes them one by one.
func (w *world) untouched() bool {
	now := w.now()
	return w.Worker.MaxLeases == 0 && !w.Worker.Steal && w.Batch < w.Worker.Lease/2 && (w.Bug == "" || now < w.BugAt) &&
		!slices.ContainsFunc(w.Faults, func(f Fault) bool { return now >= f.From }) &&
		!slices.ContainsFunc(w.Pods, func(p Pod) bool { return p.End > 0 && now >= p.End })
}

// judgeStop is called as a worker is told to stop.
func (w *world) judgeStop(k *worker) {
	w.mu.Lock()
	defer w.mu.Unlock()
	k.told, w.changed = w.now(), w.now()
	s := k.pod.status()
	if s.Failure == nil || !k.pod.present || k.life.Err() != nil {
		return
	}
	w.result.Stops++
	w.trace(k.name + " is told to stop")
	idle := k.inHand == 0 && w.now()-k.lastBatch >= threshold

	if s.Failure.Stuck {
		if k.pod.stoppedFor[s.Failure.Shard] {
			w.violate(RestartLoop, s.Message)
		}
		k.pod.stoppedFor[s.Failure.Shard] = true
		// No guard can see a peer that takes the shard between its last probe and the stop.
		if stuck := w.shard(s.Failure.Shard); !stuck.ended && w.now()-stuck.resumed > 2*time.Second && w.moving(stuck, w.Worker.Idle+sampleEvery) {
			w.violate(WrongStop, "the shard was being read: "+s.Message)
		}
		return
	}
	// A worker that has read nothing since a denial, and waits for no call, has given up.
	gaveUp := idle && k.called == 0 && w.now()-k.lastBatch >= threshold+w.Worker.Sync && w.lastDenial(k.pod) > k.lastBatch-w.Batch-w.Worker.Lease
	if !gaveUp && !w.lockedOut(k) {
		w.violate(WrongStop, s.Message)
	}
}

// lastDenial returns when the pod was last under a denial.
func (w *world) lastDenial(p *pod) (last time.Duration) {
	for _, f := range w.Faults {
		if f.Denial && f.hits(p.index) && f.From <= w.now() {
			last = max(last, f.From+f.For)
		}
	}
	return last
}

// lockedOut reports whether the pod has been denied for the whole threshold, up to now.
// A denial of only some calls counts if the worker has read nothing meanwhile, or if
// every attempt at a call that it needs has been refused.
// Without probes, two outages with hardly a sync between them look like one.
func (w *world) lockedOut(k *worker) bool {
	p, inVain := k.pod, w.now()-k.lastRead >= threshold
	for _, since := range p.refusedSince {
		inVain = inVain || w.now()-since >= threshold
	}
	const slack = 15 * time.Second
	bridged := slack
	if w.mode == Defaults {
		bridged = 3*w.Worker.Sync + slack
	}
	since := w.now() + 1
	for _, f := range slices.SortedFunc(slices.Values(w.Faults), func(a, b Fault) int { return cmp.Compare(b.From+b.For, a.From+a.For) }) {
		reach := since - bridged
		if since > w.now() {
			reach = w.now() - slack
		}
		// Empty reads between KMS denials are what a lasting denial shows too.
		starved := f.Rule.Code == guardtest.KMSAccessDenied && w.now()-k.lastRecord >= threshold
		if f.Denial && f.hits(p.index) && (f.Rule.Rate == 0 || inVain || starved) && f.From+f.For >= reach {
			since = min(since, f.From)
		}
	}
	return w.now()-since >= threshold
}

func (w *world) conclude() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.result.Recovered = !slices.ContainsFunc(w.shards, func(s *shard) bool { return w.stillFor(s) > silence })
	for _, s := range w.shards {
		// What came before a shard was first read is what LATEST means to skip.
		for _, r := range s.records[:s.next] {
			if !r.delivered && r.put > s.firstRead && s.inHand == 0 {
				w.result.Lost++
			}
		}
		frozen := *s
		frozen.records = slices.Clone(s.records)
		w.result.shards = append(w.result.shards, &frozen)
	}
	atLimit := func(v fleetView) bool { return w.Worker.MaxLeases > 0 && v.countsShowGap }
	if v := w.view(); w.mode == Best && !w.result.Recovered && !v.namesCure && !atLimit(v) {
		w.violate(NoCure, "a shard is still unread")
	}
	for _, p := range w.pods {
		p.present = false
	}
}

// compare holds a guarded run against the unguarded one.
func (r *Result) compare(unguarded Result) {
	lost := 0
	for i, s := range r.shards[:min(len(r.shards), len(unguarded.shards))] {
		for n, record := range s.records[:min(len(s.records), len(unguarded.shards[i].records))] {
			if record.skippedByRestart && !record.delivered && unguarded.shards[i].records[n].delivered {
				lost++
			}
		}
	}
	if lost > 0 {
		r.Broken[LostByRestart] = fmt.Sprintf("%d records that the unguarded run delivered", lost)
	}
}
