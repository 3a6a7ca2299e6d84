package simulation

// What counts is what reaches the database. A guard must lose nothing that gets there without it.

import (
	"fmt"
	"slices"
	"time"
)

// The losses that no guard could prevent.
const (
	DiedWithThePod BlindSpot = "records were lost with a process that the platform killed"
	DiedForAStop   BlindSpot = "records were lost with a stopped worker that showed no move for MaxBatchTime"
	NewProcess     BlindSpot = "a new process could not know where the last one had left off"
	PeerWasBehind  BlindSpot = "a peer that had saved no checkpoint was more than MaxBatchTime behind"
)

// fate is what has become of a record by the end of a run. It may be neither written nor lost.
type fate struct {
	written, lost bool
	excuse        BlindSpot
}

func (w *world) countRecords(s *shard) {
	fates := make([]fate, len(s.records))
	for n, r := range s.records {
		passed := s.ended || n < min(s.position, s.newest+1)
		held := r.holder != nil && r.holder.life.Err() == nil
		fates[n] = fate{written: r.written > 0, lost: r.written == 0 && passed && !held, excuse: r.excuseOfLoss()}
		if fates[n].lost && w.wants(s, r) {
			w.result.Lost++
		}
		if r.written > 1 {
			w.result.Twice++
		}
	}
	w.result.fates = append(w.result.fates, fates)
}

// wants leaves out what LATEST means to skip: all that came before the shard, or its first ancestor, was first read.
func (w *world) wants(s *shard, r record) bool {
	fromAParent := slices.ContainsFunc(s.parents, func(parent *shard) bool { return w.wants(parent, r) })
	return w.Worker.FromStart || r.put > s.firstRead || fromAParent
}

func (r record) excuseOfLoss() BlindSpot {
	switch {
	case r.holder == nil:
		return r.excuse
	case r.holder.blamed: // whether that was right, judgeKill has said
		return DiedForAStop
	default:
		return DiedWithThePod
	}
}

// excuseGap is called as the worker asks for LATEST. It notes what it cannot know of the records that nobody has had.
func (k *worker) excuseGap(s *shard) {
	for n := s.reached; n < len(s.records); n++ {
		s.records[n].excuse = k.whyUnknown(s, s.records[n].put)
	}
}

func (k *worker) whyUnknown(s *shard, put time.Duration) BlindSpot {
	met := k.met(s)
	switch {
	case put < k.began && met.firstRead > put && (k.Consumer != KCL || put < k.earliestFromALease(s)):
		return NewProcess
	case len(k.Pods) > 1 && (met.peerOpened || met.firstRead == never && s.reader != nil) && k.since(put) > k.batchLimit():
		return PeerWasBehind
	default:
		return ""
	}
}

// earliestFromALease returns how far before its own start the manual has a process go back.
func (k *worker) earliestFromALease(s *shard) time.Duration {
	return max(k.met(s).firstPeer-time.Minute, k.began-k.batchLimit()) + time.Second
}

// Compare holds a guarded run against the unguarded one.
func (r *Result) Compare(unguarded Result, scenario Scenario) {
	for i, fates := range r.fates[:min(len(r.fates), len(unguarded.fates))] {
		for n, fate := range fates[:min(len(fates), len(unguarded.fates[i]))] {
			breach := Breach{Check: LostRecords, Consumer: scenario.Consumer}
			switch {
			case !fate.lost || !unguarded.fates[i][n].written:
			case fate.excuse != "":
				r.Blind[fate.excuse] = true
			case r.Broken[breach] == "":
				r.Broken[breach] = fmt.Sprintf("the first is record %d of shard %d", n, i)
			}
		}
	}
}
