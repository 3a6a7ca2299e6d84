package simulation

// A restart must lose no record and replay few. Where the consumer itself skips or repeats
// records, the guard must warn.

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/kclmodel"
)

const (
	// farBack is a replay that no consumer means.
	farBack = 30 * time.Minute
	// unsavedFor is the hour after which records with no checkpoint get a warning, and some slack.
	unsavedFor = 65 * time.Minute
	// longWait is a wait for a shard's first reader that deserves a warning.
	longWait = 15 * time.Minute
)

// The warnings, by the names under which the guard counts them.
const (
	skippedRecords  = "skipped_records"
	replayedRecords = "replayed_records"
	secondReader    = "second_reader"
	unsavedRecords  = "unsaved_records"
	slowStart       = "slow_start"
)

// The gaps and replays that no guard could know of.
const (
	PeerReadNothing  BlindSpot = "a position was carried over from a peer that had the shard, and read nothing"
	BatchUnconfirmed BlindSpot = "a batch came again, and no call had shown that it was processed"
)

// judgeBatch is called as a batch arrives, before the world has noted it.
func (k *worker) judgeBatch(s *shard, b kclmodel.Batch) {
	if k.stopped && k.worker != k {
		k.violate(Overlap, Always, k.name+" got a batch after its successor had started")
	}
	if len(b.Records) == 0 || k.told != never {
		return
	}

	first, r := indexOf(b.Records[0]), k.reading(s)
	arrived := s.records[first].put
	if r.batches > 0 {
		k.owed[secondReader] = 1
	}
	if newest := k.met(s).newest; newest != noRecord && s.records[newest].put-arrived > farBack {
		k.noteReplay(s, first)
	}
	if r.askedForLatest && arrived < k.met(s).promised {
		k.violate(Rewind, Always, fmt.Sprintf("%s asked for LATEST on %s, and got a record that is %v old", k.name, s.id, k.since(arrived).Round(time.Second)))
	}
	if first > s.reached {
		k.noteSkip(s, first)
	}
}

func (k *worker) noteReplay(s *shard, first int) {
	unconfirmed := k.met(s).lastFirsts[0]
	if k.fanOut() { // no call shows that a consumer has taken the events which the SDK has read ahead
		unconfirmed = slices.Min(k.met(s).lastFirsts[:])
	}
	if k.Consumer == CustomKCL && s.records[unconfirmed].put-s.records[first].put < farBack {
		k.waive(BatchUnconfirmed)
	} else {
		k.owed[replayedRecords] = 1
	}
}

// earliestCarry returns how far back the manual lets a carried position go: MaxBatchTime before
// where the shard was last read, or before the stop if it never was.
func (k *worker) earliestCarry(s *shard) time.Duration {
	from := min(k.now(), k.firstStop)
	if s.firstRead != never {
		from = s.caughtUpAt
		if s.reached > 0 {
			from = min(k.now()-k.lag(s), s.lastBatch)
		}
	}
	if k.Consumer == CustomKCL { // nothing shows it that a peer has read on since it was stopped
		from = min(from, k.firstStop-k.batchLimit()-2*retake)
	}
	return from - k.batchLimit() - max(k.Burst, k.Gap) - checkpointTimer
}

// noteSkip is for a worker that has begun past records which nobody was given.
func (k *worker) noteSkip(s *shard, first int) {
	k.trace(fmt.Sprintf("%s skips %d records of %s, put from %v on", k.name, first-s.reached, s.id, s.records[s.reached].put))
	// Once the new worker has caught up, a gap is the consumer's own.
	if k.firstStop != never && !k.reading(s).caughtUp {
		for n := s.reached; n < first; n++ {
			s.records[n].skippedByRestart = s.records[n].put > min(k.firstStop, k.met(s).firstRead)
		}
	}

	// A new application that begins at LATEST reads closed parents too, and means to skip all that is older.
	readBefore := func(s *shard) bool { return k.met(s).readWhileDue }
	lastSkipped := s.records[first-1].put
	switch {
	case k.met(s).firstRead >= lastSkipped && !slices.ContainsFunc(s.parents, readBefore):
	case k.firstStop != never && k.met(s).peerOpened:
		k.waive(PeerReadNothing)
	default:
		k.owed[skippedRecords]++
	}
}

func (p *process) checkWarnings() {
	unopened := 0
	for _, s := range p.shards {
		if s.firstRead == never && !s.waits() {
			unopened++
		}
		if r := p.worker.reading(s); p.Consumer == KCL && p.worker.told == never && r.ownsIt && r.unsavedSince < p.now()-unsavedFor && p.stillFor(s) < retake {
			p.owed[unsavedRecords] = 1
		}
	}
	stillStarting := p.Consumer == KCL && p.since(p.worker.lastOpened) < retake && p.since(p.began) > longWait
	if stillStarting && time.Duration(unopened/len(p.processes()))*p.Worker.Sync > longWait {
		p.owed[slowStart] = 1
	}

	for _, warning := range slices.Sorted(maps.Keys(p.due)) {
		if given := p.stats.Warnings[warning]; given < p.due[warning] {
			p.violate(NoWarning, Situation(warning), fmt.Sprintf("pod %d has counted %d of %d", p.index, given, p.due[warning]))
		}
	}
	p.due = maps.Clone(p.owed)
}

// NeverCheckpoints is a fleet in which nothing tells one process how far another has got.
const NeverCheckpoints Situation = "in a fleet that saves no checkpoint"

// Compare holds a supervised run against the unguarded one.
func (r *Result) Compare(unguarded Result, scenario Scenario) {
	lost := 0
	for i, records := range r.records[:min(len(r.records), len(unguarded.records))] {
		for n, record := range records[:min(len(records), len(unguarded.records[i]))] {
			if record.skippedByRestart && !record.delivered && unguarded.records[i][n].delivered {
				lost++
			}
		}
	}
	breach := Breach{Check: LostByRestart, Consumer: scenario.Consumer}
	if len(scenario.Pods) > 1 && scenario.Checkpoints == Never {
		breach.Situation = NeverCheckpoints
	}
	if lost > 0 {
		r.Broken[breach] = fmt.Sprintf("%d records that the unguarded run delivered", lost)
	}
}
