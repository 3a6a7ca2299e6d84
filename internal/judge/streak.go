package judge

import (
	"slices"
	"time"

	"github.com/kclguard/kclguard/codes"
)

// Streak is a run of denials of one call or, if Class is not terminal, a run of other
// errors. detector.Streak describes the fields.
type Streak struct {
	Call        Call
	Role        Role
	Since, Last time.Time
	Class       codes.Class
	Err         error
	Shard       string
	Silent      bool
	Own         bool // in a snapshot: the present worker has met this denial itself
}

// PreventsReading reports whether a new worker would be stopped by the streak, or would
// never get to its first read.
func (s Streak) PreventsReading() bool {
	return s.Class.Terminal() && (s.Role == Essential || s.Role == Discovery && s.Call.Service == Kinesis)
}

// streak is a Streak with what the rules need to judge it.
type streak struct {
	Streak
	runs  map[string]*run // by shard, or under "" for calls that are about none
	shown bool            // it is in the snapshot

	// deniedSince is when the worker's unbroken failures began. It is zero from the
	// moment that the call is allowed until the worker fails again.
	deniedSince time.Time

	// Only for denials.
	denials    int  // in a row
	over       bool // the call has been allowed since, and the streak is only remembered
	relapses   int  // how often it was denied again after that
	refused    bool // the present worker's own last attempt was denied
	emptyReads bool // have come between its denials
	worker     int  // the last that was denied
}

// run is the failures of a call on one shard.
type run struct {
	since, last time.Time

	// Only for errors other than denials.
	debt         int  // successes that it takes to forget the run
	succeeded    bool // the last call did
	intermittent bool // a call has failed after one that succeeded
}

// maxStreaks caps each of three pools: the stream, the consumer's tables, and all
// else. A full pool turns new streaks away, so none can push out another.
const maxStreaks = 64

func (j *Judge) pool(call Call) string {
	if j.Owns(call) {
		return call.Service
	}
	return ""
}

func (j *Judge) find(call Call, denials bool) *streak {
	for _, s := range j.streaks {
		if s.Call == call && s.Class.Terminal() == denials {
			return s
		}
	}
	return nil
}

// extend adds a failure to its streak, which it opens if need be. It returns nil if
// there is no room.
func (j *Judge) extend(o *Observation, now time.Time) *streak {
	s := j.find(o.Call, o.Class.Terminal())
	if s == nil {
		used := 0
		for _, other := range j.streaks {
			if j.pool(other.Call) == j.pool(o.Call) {
				used++
			}
		}
		if used >= maxStreaks {
			return nil
		}
		s = &streak{Streak: Streak{Call: o.Call, Role: j.Role(o.Call), Since: now}, runs: map[string]*run{}}
		j.streaks = append(j.streaks, s)
	}
	j.changed = j.changed || s.shown && s.Class != o.Class
	s.Last, s.Class, s.Err = now, o.Class, o.Err
	if s.deniedSince.IsZero() && !o.Probe {
		s.deniedSince = now
	}
	return s
}

// runOf notes a failure of the worker's, and returns its run. Reads are told apart by
// shard, and so is a call that hangs while others of its kind answer.
func (s *streak) runOf(o *Observation, now time.Time) *run {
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

// review decides whether the snapshot shows s, and how. Succeeded is the reason to
// give if it no longer does.
func (j *Judge) review(s *streak, succeeded bool) {
	denial, everywhere := s.Class.Terminal(), j.failsEverywhere(s)
	failing, shard, since := 0, "", s.Last
	for id, r := range s.runs {
		if denial || everywhere || j.lasting(r) {
			failing, shard, since = failing+1, id, earliest(since, r.since)
		}
	}
	if failing != 1 {
		shard = ""
	}
	shown := denial && (!s.over || s.onAndOff() || s.Silent) || !denial && failing > 0
	if !denial && !s.shown {
		s.Since = earliest(since, s.deniedSince)
	}
	j.show(s, shown, succeeded)
	j.changed = j.changed || shown && shard != s.Shard
	s.Shard = shard
}

func (j *Judge) show(s *streak, shown, succeeded bool) {
	if s.shown && !shown {
		j.notices = append(j.notices, Notice{Ended: s.Streak, Succeeded: succeeded})
	}
	j.changed = j.changed || s.shown != shown
	s.shown = shown
}

func (j *Judge) forget(s *streak, succeeded bool) {
	j.show(s, false, succeeded)
	j.streaks = slices.DeleteFunc(j.streaks, func(other *streak) bool { return other == s })
}
