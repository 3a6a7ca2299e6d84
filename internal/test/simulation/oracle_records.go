package simulation

// A shard that is opened in place of LATEST must not go far back. Where the consumer itself skips or repeats
// records, the guard must warn.

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/test/kclmodel"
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
	PeerReadUnseen   BlindSpot = "records came again, since a fault hid that a peer had the shard in a custom checkpointer"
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
	if r.askedForLatest && k.goesTooFarBack(s, first) {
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

// goesTooFarBack is for the first record that a worker gets after asking for LATEST. It must not be
// from before the consumer's first start, nor from long before what has been processed.
func (k *worker) goesTooFarBack(s *shard, first int) bool {
	arrived := s.records[first].put
	if arrived < -time.Minute {
		return true
	}
	if first > s.newest || slices.Contains(k.met(s).lastFirsts[:], first) && first > 0 { // a last batch may come again
		return false
	}
	// A peer gets a batch's time to catch up, before it is taken to be at the shard's tip.
	furthest := s.records[s.newest].put - k.batchLimit()
	if met := k.met(s); met.newest != noRecord && k.since(met.lastRead) < k.batchLimit()+2*retake {
		furthest = min(furthest, s.records[met.newest].put)
	}
	tooFar := arrived < furthest-k.batchLimit()-max(k.Burst, k.Gap)-2*retake
	if tooFar && k.Consumer == CustomKCL && k.met(s).peerOpened && k.lastDisturbance(noFault) > arrived {
		k.waive(PeerReadUnseen)
		return false
	}
	return tooFar
}

// noteSkip is for a worker that has begun past records which nobody was given.
func (k *worker) noteSkip(s *shard, first int) {
	k.trace(fmt.Sprintf("%s skips %d records of %s, put from %v on", k.name, first-s.reached, s.id, s.records[s.reached].put))

	// A new application that begins at LATEST reads closed parents too, and means to skip all that is older.
	readBefore := func(s *shard) bool { return k.met(s).readWhileDue }
	lastSkipped := s.records[first-1].put
	if k.met(s).firstRead < lastSkipped || slices.ContainsFunc(s.parents, readBefore) {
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
