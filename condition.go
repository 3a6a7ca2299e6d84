package kclguard

import (
	"cmp"
	"strings"

	"github.com/kclguard/kclguard/health"
)

// mostProblems is how many problems of each kind a status lists.
const mostProblems = 20

// mostCopiesOfAStack keeps a status small when all shards hang in one place.
const mostCopiesOfAStack = 4

// condition holds the few facts from which the status follows.
type condition struct {
	stream           string
	started, stopped bool
	reported         string          // by the application
	problems         []problem       // oldest first
	gaveUp           *health.Problem // the error with which the last worker has ended
	failure          *Failure
	progress         health.Progress

	supervised bool
	oldWorker  oldWorker
	waiting    string // why Supervise starts no worker, once the old one is gone
}

// oldWorker is what has become of a worker that Supervise has stopped, in words.
type oldWorker string

const (
	gone        oldWorker = ""
	finishing   oldWorker = "The old worker has been told to stop, and may be finishing a batch."
	doesNotStop oldWorker = "The old worker has not stopped since it was told to, and shows no progress, so no new one can start. " +
		"Unless it is finishing a slow batch, restart the process. A goroutine dump shows where it hangs. " +
		"The guard can end only a worker whose clients are built from the config that Supervise gave it."
)

// describe returns a status that shares no memory with c, and lists at most so many
// denials. Other problems are always limited.
func (c *condition) describe(mostDenials int) health.Status {
	s := health.Status{Stream: c.stream, State: health.Starting, Progress: c.progress, Waiting: cmp.Or(string(c.oldWorker), c.waiting)}
	listed, stacks := map[string]int{}, map[string]int{}
	for i := range c.problems {
		kind, most := c.problems[i].kind(), mostProblems
		if kind == denialKind {
			most = mostDenials
		}
		listed[kind]++
		if listed[kind] <= most {
			p := c.problems[i].Problem
			stacks[p.Stack]++
			if stacks[p.Stack] > mostCopiesOfAStack {
				p.Stack = ""
			}
			s.Problems = append(s.Problems, p)
			continue
		}
		if s.MoreProblems == nil {
			s.MoreProblems = map[string]int{}
		}
		s.MoreProblems[kind]++
	}
	if c.gaveUp != nil {
		s.Problems = append(s.Problems, *c.gaveUp)
	}

	switch {
	case c.failure != nil:
		failure := c.failure.problem()
		s.State = health.Failed
		s.Message = c.failure.Error()
		s.Failure = &failure
		if c.oldWorker == doesNotStop {
			s.Message += " " + string(doesNotStop)
		}
	case c.stopped:
		s.State = health.Stopped
	case c.reported != "" || len(s.Problems) > 0:
		s.State = health.Degraded
		s.Message = c.summary()
	case c.started:
		s.State = health.Running
	}
	return s
}

// summary leaves out all that differs between attempts, since each new message
// means a new alert.
func (c *condition) summary() string {
	const most = 3
	var parts []string
	if c.reported != "" {
		parts = append(parts, c.reported)
	}
	if c.gaveUp != nil {
		parts = append(parts, "the worker has given up, and is started again: "+cmp.Or(c.gaveUp.Code, c.gaveUp.Message))
	}
	for _, p := range c.problems[:min(len(c.problems), most)] {
		parts = append(parts, p.brief)
	}
	if len(c.problems) > most {
		parts = append(parts, "and more")
	}
	return strings.Join(parts, "; ")
}
