package simulation

// Which workers must be stopped, and which must not.

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	// stopWithin is how long a worker may be locked out and idle before it must have been stopped.
	stopWithin = 10 * time.Minute
	// endWithin is how long a stopped worker may take to end, once it has nothing in hand.
	endWithin = 4 * time.Minute
	// slack is how long after a fault's end a stop may still come for it.
	slack = 15 * time.Second
)

// The reasons for a stop.
const (
	AsLockedOut Situation = "as locked out"
	AsStuck     Situation = "as stuck"
	BesideAHang Situation = "as stuck, while another shard hung"
	ForNoFact   Situation = "for neither a denial nor a stuck shard"
)

// AfterALongBatch is a way in which a stop comes late.
const AfterALongBatch Situation = "within twice its longest batch, with no lease in sight"

// Where no guard could get a stop right.
const (
	OutOfReach    BlindSpot = "a stopped worker waited on a custom checkpointer, where no fence reaches"
	TwoOutages    BlindSpot = "without probes, two outages looked like one"
	RareDenials   BlindSpot = "a KMS outage that no probe could follow looked like several, as records were rare"
	QuietShard    BlindSpot = "KMS denied some subscriptions, and may have allowed one on an idle shard"
	PartialDenial BlindSpot = "a denial of some calls looked like one of all"
	PeerAtTheStop BlindSpot = "a peer took a stuck shard within 2 s of the stop"
	PeerUnleased  BlindSpot = "a peer still had a batch of a stuck shard, long after its lease had run out"
)

// need is how much a consumer depends on an operation.
type need int

const (
	notAtAll     need = iota
	toFindShards      // it can read on without
	toRead
)

func (w *world) needs(operation string) need {
	switch operation {
	case "GetRecords", "SubscribeToShard":
		return toRead
	case "ListShards", "GetShardIterator":
		return toFindShards
	case "GetItem", "PutItem":
		if w.Consumer == KCL {
			return toRead
		}
		if w.Consumer == Loop && operation == "GetItem" { // it reads every checkpoint as it lists
			return toFindShards
		}
	}
	return notAtAll
}

// needed returns the worker's greatest need of the calls that a fault covers.
func (w *world) needed(f Fault) need {
	if f.Rule.Operations == nil {
		return toRead
	}
	most := notAtAll
	for _, operation := range f.Rule.Operations {
		most = max(most, w.needs(operation))
	}
	return most
}

// checkStop demands that a worker is stopped once a denial has kept it from all work.
func (p *process) checkStop() {
	k := p.worker
	if !k.running || k.told != never {
		return
	}
	for i, f := range p.Faults {
		denials := k.denials[i]
		if denials == nil || f.Rule.Rate > 0 || !f.holdsAt(p.now()) {
			continue
		}
		idle := k.idleFor()
		if f.isKMS() {
			idle = k.starvedFor()
		}
		lockedOut := min(idle, p.since(denials.first), p.since(p.lastDisturbance(i)))
		// A worker whose peers have taken its shards meets the denial no more, and is a standby.
		standby := p.since(denials.last) > stopWithin/2 && (!k.hasGivenUp() || idle != k.idleFor())
		switch {
		case lockedOut <= stopWithin || standby:
		case f.OnlyIfData && p.fanOut() && slices.ContainsFunc(p.shards, (*shard).isIdle):
			p.waive(QuietShard)
		case (!p.probes() || p.fanOut()) && f.OnlyIfData && denials.longestPause > 2*threshold:
			p.waive(RareDenials)
		default:
			p.violate(MissedStop, k.howLate(f, lockedOut), fmt.Sprintf("%s has done no work for %v. %v", k.name, lockedOut.Round(time.Second), f))
		}
	}
}

func (k *worker) howLate(f Fault, lockedOut time.Duration) Situation {
	nextListing := 3 * k.Worker.Sync
	if k.Consumer != KCL && k.needed(f) == toFindShards && lockedOut < 2*k.slowestBatch+nextListing {
		return AfterALongBatch
	}
	return Always
}

// lastDisturbance returns when another fault may last have hidden the ith from the pod.
func (p *process) lastDisturbance(i int) (last time.Duration) {
	for other, f := range p.Faults {
		if other != i && f.hits(p.index) && f.From <= p.now() {
			last = max(last, min(p.now(), f.end()))
		}
	}
	return last
}

// hasGivenUp reports whether the worker has been inactive for three syncs. A KCL that has given up
// still makes calls, but neither reads nor looks for a shard to take.
func (k *worker) hasGivenUp() bool {
	inactive := min(k.idleFor(), k.since(k.lastSearch))
	if k.Consumer == Loop {
		inactive = k.since(k.lastCall)
	}
	return inactive > 3*k.Worker.Sync
}

// checkFence demands that a worker ends once it was told to, unless it has to wait for something.
func (p *process) checkFence() {
	k := p.worker
	if k.batches > 0 || k.calls > 0 || k.unwritten > 0 {
		k.busyAt = p.now()
	}
	switch {
	case !k.running || k.told == never || p.since(max(k.told, k.busyAt)) <= endWithin:
	case p.waitsOutOfReach():
		p.waive(OutOfReach)
	default:
		p.violate(NoFence, Always, fmt.Sprintf("%s was told to stop at %v, and has nothing in hand", k.name, k.told.Round(time.Second)))
	}
}

// waitsOutOfReach reports whether a stopped worker still polls a custom checkpointer for a
// parent's end, and the guard asks for a new process
// once that has gone on for as long as a batch may.
func (p *process) waitsOutOfReach() bool {
	k := p.worker
	polls := p.Consumer == CustomKCL && k.running && k.told != never && p.since(k.lastCall) < p.Worker.Sync
	return polls && (p.since(max(k.told, k.busyAt)) <= p.batchLimit()+2*sampleEvery || !p.guard.Alive())
}

// judgeStop is called as a worker is told to stop.
func (k *worker) judgeStop() {
	k.told = min(k.told, k.now())
	if k.guard == nil || k.pod.process != k.process || k.result.over {
		return
	}
	k.result.Stops++
	k.note(k.name + " is told to stop")

	switch status := k.guard.Stats(); {
	case status.Failure == nil:
		k.violate(WrongStop, ForNoFact, status.Message)
	case status.Failure.Stuck:
		k.judgeStuckStop(k.shard(status.Failure.Shard), status.Message)
	case status.Failure.Symptom == "":
		k.judgeLockOut(status.Message)
	case !k.isSilentLoop():
		k.violate(WrongStop, ForNoFact, status.Message)
	}
}

// isSilentLoop reports whether a loop has long made no call after a fault, and has nothing in hand.
func (k *worker) isSilentLoop() bool {
	metFault := k.lastDisturbance(noFault) > k.lastCall-2*threshold
	return k.Consumer == Loop && k.batches == 0 && k.calls == 0 && k.since(k.lastCall) >= threshold && metFault
}

func (k *worker) judgeStuckStop(s *shard, message string) {
	if k.met(s).stoppedAsStuck {
		k.violate(RestartLoop, AsStuck, message)
	}
	k.met(s).stoppedAsStuck = true
	s.unwellAt = k.now() // unless the stop is wrong, which is said below
	for _, r := range k.readings {
		if r.batches > 0 && k.since(r.lastBack) > k.batchLimit()+slack {
			k.violate(WrongStop, BesideAHang, message)
		}
	}

	// A peer's batch does not count once a later reader has had the shard.
	inHand := k.reading(s).batches > 0 || s.reader != nil && s.reader.worker.reading(s).batches > 0
	working := inHand && !k.isOverdue(s) || k.since(s.lastBatch) <= k.Worker.Idle+sampleEvery
	switch {
	case s.ended || !working || s.blockedBy != noRecord:
	case k.since(s.resumed) <= 2*time.Second:
		k.waive(PeerAtTheStop)
	case s.reader != k.process && k.since(s.reader.worker.reading(s).lastLease) > k.Worker.Lease+threshold:
		k.waive(PeerUnleased)
	default:
		k.violate(WrongStop, AsStuck, "the shard was being read: "+message)
	}
}

func (k *worker) judgeLockOut(message string) {
	whole := func(f Fault) bool { return f.Rule.Rate == 0 }
	wholeOrSeemsSo := func(f Fault) bool { return whole(f) || k.triesInVain(f) }
	// After a failed listing the KCL waits for up to three syncs, and sees nothing meanwhile.
	unseen := slack
	if !k.probes() {
		unseen += 3 * k.Worker.Sync
	}
	switch {
	case k.deniedFor(whole, slack) >= threshold:
	case k.hasGivenUp() && k.calls == 0 && len(k.denials) > 0:
	case k.deniedFor(whole, unseen) >= threshold:
		k.waive(TwoOutages)
	case k.deniedFor(wholeOrSeemsSo, unseen) >= threshold:
		k.waive(PartialDenial)
	default:
		k.violate(WrongStop, AsLockedOut, message)
	}
}

// deniedFor returns how long the denials that count have kept the worker from what it needs, up
// to now. It adds up those that are no more than a gap apart.
func (k *worker) deniedFor(counts func(Fault) bool, gap time.Duration) time.Duration {
	latestFirst := slices.SortedFunc(slices.Values(k.Faults), func(a, b Fault) int { return cmp.Compare(b.end(), a.end()) })
	since, reach := k.now(), k.now()-slack
	for _, f := range latestFirst {
		hurts := k.needed(f) == toRead || k.needed(f) == toFindShards && k.doesNoWork()
		if f.Denial && f.hits(k.index) && hurts && counts(f) && f.From <= k.now() && f.end() >= reach {
			since = min(since, f.From)
			reach = since - gap
		}
	}
	return k.since(since)
}

// triesInVain reports whether a denial of only some calls has, by bad luck, let the worker do nothing.
func (k *worker) triesInVain(f Fault) bool {
	for operation, since := range k.refusedSince {
		if k.needs(operation) != notAtAll && k.since(since) >= threshold-slack {
			return true
		}
	}
	// Only a read with records shows that KMS allows some. A batch from before the denial does not.
	return k.idleFor() >= threshold || f.isKMS() && k.since(k.gotRecords) >= threshold
}
