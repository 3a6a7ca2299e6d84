package detector

import (
	"time"

	"github.com/kclguard/kclguard/codes"
)

// Streak is a run of denials of one call or, if Class is not terminal, a run of other errors.
type Streak struct {
	Call        Call
	Role        Role
	Since, Last time.Time   // of the first and the latest error
	Class       codes.Class // of the latest error
	Err         error       // the latest error, as the SDK gave it: it may hold secrets
	Shard       string      // set if the call fails on one shard only
	Silent      bool        // the worker has shown no sign of life since
	Own         bool        // the present worker has met this denial itself
	OnlyProbed  bool        // no worker has met it
}

// PreventsReading reports whether a new worker would be stopped by the streak, or would
// never get to its first read. The copy of a write differs from the write, so its denial alone does not show that.
func (s Streak) PreventsReading() bool {
	needed := s.Role == Essential || s.Role == Discovery && s.Call.Service == Kinesis
	onlyTheCopy := s.OnlyProbed && s.Call.IsItemWrite()
	return s.Class.Terminal() && needed && !onlyTheCopy
}

// streak is a Streak with what the rules need to judge it.
//
// A streak of denials is open from its first denial. It is over once the call is allowed, and is
// then only remembered. Another denial opens it again, which is a relapse. Rule 4 forgets it. The
// methods below are all of those transitions.
type streak struct {
	Streak
	runs  map[string]*run // by shard, or under "" for calls that are about none
	shown bool            // it is in the snapshot

	// failingSince is the threshold's clock: when the worker's unbroken failures began. It is
	// zero from the moment that the call is allowed until the worker fails again.
	failingSince time.Time

	// The rest is only for denials.
	denials    int // in a row
	over       bool
	relapses   int
	refused    bool // the present worker's own last attempt was denied
	emptyReads bool // have come between its denials
	reachedKey bool // one of them was by KMS
}

// run is the failures of a call on one shard.
type run struct {
	since, last time.Time

	// The rest is only for errors other than denials.
	debt         int  // successes that it takes to forget the run
	succeeded    bool // the last call did
	hitError     bool // the last call failed, and was not ended by the consumer, which may then mean to rest
	intermittent bool // a call has failed after one that succeeded
}

func (s *streak) isDenial() bool { return s.Class.Terminal() }

func (s *streak) isKMS() bool { return s.Class.Kind == codes.KMS }

func (s *streak) countDenial(o *Observation, now time.Time) {
	if s.over {
		s.over = false
		s.relapses++
		s.OnlyProbed = !s.refused
		if !s.shown {
			s.Since = now
		}
	}
	s.denials++
	s.reachedKey = s.reachedKey || o.Class.Kind == codes.KMS
	if s.denials >= denialsIfOnAndOff { // it no longer comes and goes
		s.relapses = 0
	}
	if !o.Probe {
		s.refused = true
		s.Own = true
		s.OnlyProbed = false
		s.extendRun(o, now)
	}
}

func (s *streak) countEmptyRead(repeatsTheDeniedOne bool) {
	s.emptyReads = true
	if repeatsTheDeniedOne {
		s.restartClock()
	}
}

func (s *streak) countSuccess(o *Observation) {
	s.restartClock()
	s.emptyReads = false
	if !o.Probe {
		s.refused = false
	}
}

func (s *streak) restartClock() {
	s.failingSince = time.Time{}
	s.denials = 0
}

// end makes an open streak over. A probe's success does not show that a silent worker is back.
func (s *streak) end(success *Observation) {
	if s.over {
		return
	}
	s.over = true
	clear(s.runs)
	if !success.Probe {
		s.Silent = false
	}
}

// lastTryHitError reports whether that is so on any shard.
func (s *streak) lastTryHitError() bool {
	for _, run := range s.runs {
		if run.hitError {
			return true
		}
	}
	return false
}

// isOnlyOnOtherShards reports whether the call has failed only on shards other than this one.
func (s *streak) isOnlyOnOtherShards(shard string) bool {
	return shard != "" && len(s.runs) > 0 && s.runs[shard] == nil && s.runs[""] == nil
}

// extendRun notes a failure of the worker's, and returns its run. Reads are told apart by
// shard, and so is a call that hangs while others of its kind answer.
func (s *streak) extendRun(o *Observation, now time.Time) *run {
	var shard string
	if o.Call.Service == Kinesis || o.Outcome == Unanswered {
		shard = o.Shard
	}
	if s.runs[shard] == nil {
		s.runs[shard] = &run{since: now}
	}
	s.runs[shard].last = now
	return s.runs[shard]
}

// dropRunsBefore forgets the runs whose last failure is that old. It also returns the reason to
// give if the streak ends with them.
func (s *streak) dropRunsBefore(cutoff time.Time) (dropped bool, why reason) {
	if s.over {
		why = succeeded
	}
	for shard, run := range s.runs {
		if !run.last.Before(cutoff) {
			continue
		}
		delete(s.runs, shard)
		dropped = true
		if run.succeeded {
			why = succeeded
		}
	}
	return dropped, why
}
