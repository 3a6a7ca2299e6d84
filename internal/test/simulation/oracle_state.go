package simulation

// The state must clear once the trouble is over.

import (
	"fmt"
	"slices"
	"time"

	"github.com/kclguard/kclguard/health"
)

const (
	// resumeWithin is how long the state may stay failed once the pod's faults are over.
	resumeWithin = 15 * time.Minute
	// settled is how long all must have been well before an alarm is false.
	settled = 10 * time.Minute
	// retake is how long a healthy KCL may take to come back to a shard that it has dropped.
	retake = 4 * time.Minute
)

// What an alarm says, if it is not a symptom.
const (
	SaysFailed         Situation = "failed"
	SaysFailedAfterKMS Situation = "failed, after a KMS denial of a fan-out worker"
	SaysCallFails      Situation = "a call fails"
)

// The alarms that no guard could end.
const (
	NoRecordForKMS BlindSpot = "no record came to show that KMS was back"
	PeerUnseen     BlindSpot = "without probes, a peer took an unread shard unseen"
	PeerIsAhead    BlindSpot = "a reader was far behind, while a peer read the same shard ahead of it"
)

// noteHealth notes which shards are in any trouble.
func (w *world) noteHealth() {
	faulty := slices.ContainsFunc(w.Faults, func(f Fault) bool { return f.From <= w.now() && w.since(f.end()) < sampleEvery })
	for _, s := range w.shards {
		if faulty || w.Outage.holdsAt(w.now()) || s.firstRead == never || w.stillFor(s) > retake && !w.inHand(s) || w.isOverdue(s) {
			s.pausedAt = w.now()
		}
		if faulty || !w.isWell(s) {
			s.unwellAt = w.now()
			w.unwellAt = w.now()
		}
	}
}

// isOverdue reports whether a batch of the shard has taken about as long as one may.
func (w *world) isOverdue(s *shard) bool {
	return slices.ContainsFunc(w.processes(), func(p *process) bool {
		r := p.worker.reading(s)
		lastBack := r.lastBack
		if r.doubled { // then that is the later reader's
			lastBack = r.busySince
		}
		return r.batches > 0 && w.since(lastBack) > w.batchLimit()-sampleEvery
	})
}

func (w *world) isWell(s *shard) bool {
	switch {
	case w.isOverdue(s) || s.blockedBy != noRecord || w.WriterSaves && w.Outage.holdsAt(w.now()):
		return false
	case s.waits():
		return !slices.ContainsFunc(s.parents, func(parent *shard) bool { return !w.isWell(parent) })
	case s.ended: // then it is a problem only if it is never marked so
		return w.Bug != NoShardEnd && w.since(s.lastBatch) > retake && !slices.ContainsFunc(s.children, func(child *shard) bool { return w.stillFor(child) > retake })
	default:
		moves := w.stillFor(s) <= min(retake, w.batchLimit()-sampleEvery) || w.inHand(s)
		return moves && (w.lag(s) < maxLag || s.catchesUp())
	}
}

func (p *process) checkFailed() {
	if p.failedSince == never {
		return
	}
	failedFor := p.since(max(p.failedSince, p.lastDisturbance(noFault), p.worker.busyWhileStopping()))
	if failedFor <= resumeWithin || p.waitsOutOfReach() {
		return
	}

	kms := p.stats.Failure != nil && p.stats.Failure.Kind == "kms"
	situation := SaysFailed
	if kms && p.fanOut() {
		situation = SaysFailedAfterKMS
	}
	how := fmt.Sprintf("pod %d has been failed for %v with no fault: %s", p.index, failedFor.Round(time.Second), p.stats.Message)
	switch {
	case kms && p.IdleEvery > 0:
		p.waive(NoRecordForKMS)
	case p.since(p.unwellAt) > settled:
		p.violate(FalseAlarm, situation, how)
	default:
		p.violate(StaysFailed, situation, how)
	}
}

// noFault is the index of no fault.
const noFault = -1

// busyWhileStopping returns when a worker that was told to stop last had a reason not to end.
func (k *worker) busyWhileStopping() time.Duration {
	if k.told == never {
		return 0
	}
	return k.busyAt
}

func (p *process) waitsForAHungWorker() bool {
	hangs := p.worker.told != never && (p.worker.batches > 0 || p.worker.unwritten > 0)
	return p.stats.Waiting != "" && (hangs || p.waitsOutOfReach())
}

func (p *process) checkDegraded() {
	if p.stats.State != health.Degraded {
		return
	}
	for _, problem := range p.stats.Problems {
		unwellAt := p.unwellAt
		if problem.Shard != "" {
			unwellAt = p.shard(problem.Shard).unwellAt
		}
		situation := Situation(problem.Symptom)
		if situation == "" {
			situation = SaysCallFails
		}
		// Every client here is wrapped, so unwatched is never true.
		excused := p.since(unwellAt) <= settled && !p.untouched() && problem.Symptom != health.Unwatched
		switch {
		case excused:
		case problem.Symptom == health.Unread && problem.Shard != "" && p.cannotSeeThePeer(p.shard(problem.Shard)):
			p.waive(PeerUnseen)
		case problem.Symptom == health.Behind && p.lagIsCoarse(p.shard(problem.Shard)):
			p.waive(CoarseLag)
		case problem.Symptom == health.Behind && p.hasOldRecordInHand(p.shard(problem.Shard)):
			p.waive(PeerIsAhead)
		default:
			p.violate(FalseAlarm, situation, fmt.Sprintf("pod %d says: %s", p.index, problem.Message))
		}
	}
}

// hasOldRecordInHand reports whether the process is far behind on a shard that another reads further on.
func (p *process) hasOldRecordInHand(s *shard) bool {
	r := p.worker.reading(s)
	peerIsAhead := slices.ContainsFunc(p.processes(), func(peer *process) bool { return peer != p && peer.met(s).newest > r.record })
	return r.batches > 0 && peerIsAhead && p.since(s.records[r.record].put) > maxLag
}

// cannotSeeThePeer reports whether a peer has cured the shard, and nothing has shown this process its lease since.
func (p *process) cannotSeeThePeer(s *shard) bool {
	unseen := max(p.worker.reading(s).lastLook, p.met(s).lastRead) < s.unwellAt+sampleEvery
	return !p.probes() && len(p.Pods) > 1 && unseen
}

// untouched reports whether nothing has happened yet that even the KCL could trip
// over. Its shards may still be unread, since it takes them one by one.
func (w *world) untouched() bool {
	now := w.now()
	plainWorker := w.Worker.MaxLeases == 0 && !w.Worker.Steal
	quickProcessor := w.Batch < w.Worker.Lease/2 && w.PerRecord == 0 && (w.Bug == "" || now < w.BugAt)
	faultBegan := slices.ContainsFunc(w.Faults, func(f Fault) bool { return now >= f.From })
	podEnded := slices.ContainsFunc(w.Pods, func(p Pod) bool { return p.End > 0 && now >= p.End })
	hasBegun := func(t time.Duration) bool { return t > 0 && now >= t }
	disturbed := hasBegun(w.Outage.From) || hasBegun(w.Spike.At) || hasBegun(w.Deploy)
	return plainWorker && quickProcessor && !faultBegan && !podEnded && !disturbed
}
