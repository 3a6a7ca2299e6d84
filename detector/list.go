package detector

// This file keeps the list of streaks, and decides which of them the status shows.

import (
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/timing"
)

// maxStreaks caps each of three pools: the stream, the consumer's tables, and all
// else. A full pool turns new streaks away, so none can push out another.
const maxStreaks = 64

func (r *Rule) pool(call Call) string {
	if r.owns(call) {
		return call.Service
	}
	return ""
}

func (r *Rule) hasRoomFor(call Call) bool {
	used := 0
	for _, s := range r.streaks {
		if r.pool(s.Call) == r.pool(call) {
			used++
		}
	}
	return used < maxStreaks
}

func (r *Rule) denialsOf(call Call) *streak { return r.find(call, true) }

func (r *Rule) errorsOf(call Call) *streak { return r.find(call, false) }

func (r *Rule) find(call Call, denial bool) *streak {
	for _, s := range r.streaks {
		if s.Call == call && s.isDenial() == denial {
			return s
		}
	}
	return nil
}

// extend adds a failure to its streak, which it opens if need be. It returns nil if
// there is no room.
func (r *Rule) extend(o *Observation, now time.Time) *streak {
	s := r.find(o.Call, o.Class.Terminal())
	if s == nil {
		if !r.hasRoomFor(o.Call) {
			return nil
		}
		s = &streak{Streak: Streak{Call: o.Call, Since: now, OnlyProbed: o.Probe}, runs: map[string]*run{}}
		r.streaks = append(r.streaks, s)
	}
	role := r.Role(o.Call) // its table may since have turned out to be the consumer's
	if s.shown && (s.Class != o.Class || s.Role != role) {
		r.changed = true
	}
	s.Role = role
	s.Last = now
	s.Class = o.Class
	s.Err = o.Err
	if s.failingSince.IsZero() && !o.Probe { // only the worker's own failure starts the clock
		s.failingSince = now
	}
	return s
}

// dropProbesFindings keeps a denial that only probes meet from standing by itself. It is listed to
// complete an outage of the worker's, and the worker may never need that call again.
func (r *Rule) dropProbesFindings() {
	isWorkers := func(s *streak) bool { return s.isDenial() && s.shown && s.Role != Absorbed && !s.OnlyProbed }
	if slices.ContainsFunc(r.streaks, isWorkers) {
		return
	}
	for _, s := range slices.Backward(r.streaks) {
		doneWithout := s.isDenial() && s.Role == Absorbed && !s.over && len(s.runs) == 0
		if s.OnlyProbed || doneWithout {
			r.forget(s, ceased)
		}
	}
}

// reason is why a streak is no longer shown.
type reason int

const (
	ceased reason = iota // the call is no longer made
	succeeded
)

// review decides whether the status shows a streak, since when, and with which shard.
func (r *Rule) review(s *streak, ifHidden reason) {
	count, shard, since := r.failingRuns(s)
	if count != 1 {
		shard = ""
	}

	shown := count > 0
	if s.isDenial() {
		shown = !s.over || s.onAndOff() || s.Silent
	} else if !s.shown {
		s.Since = timing.Earlier(since, s.failingSince)
	}
	r.show(s, shown, ifHidden)
	if shown && shard != s.Shard {
		r.changed = true
	}
	s.Shard = shard
}

// failingRuns counts the runs that are worth showing. It also returns the shard of any one of
// them, and when the first began.
func (r *Rule) failingRuns(s *streak) (count int, shard string, since time.Time) {
	since = s.Last
	for id, run := range s.runs {
		if s.isDenial() || r.failsEverywhere(s) || r.lasting(run) {
			count++
			shard = id
			since = timing.Earlier(since, run.since)
		}
	}
	return count, shard, since
}

func (r *Rule) show(s *streak, shown bool, ifHidden reason) {
	if s.shown == shown {
		return
	}
	if !shown {
		r.endings = append(r.endings, Ending{Streak: s.Streak, Succeeded: ifHidden == succeeded})
	}
	s.shown = shown
	r.changed = true
}

func (r *Rule) forget(s *streak, why reason) {
	r.show(s, false, why)
	r.streaks = slices.DeleteFunc(r.streaks, func(other *streak) bool { return other == s })
}
