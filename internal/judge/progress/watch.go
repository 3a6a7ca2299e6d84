package progress

// A guard that does not see the consumer's calls would say `running` whatever happens.

import (
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/fact"
)

// mostSightings is how many other streams and tables are remembered, to name as what may have been meant.
const mostSightings = 3

// watch is what the guard has seen at all, over all its workers.
type watch struct {
	since       time.Time
	quietSince  time.Time // since when nothing has explained why calls are missing
	expected    bool      // a worker was started, so there must be calls
	sawStream   bool
	missesTable bool

	otherStreams, otherLeases []string

	unwatched bool
	warned    bool
}

// Sightings says whether the calls that the guard sees are the consumer's.
type Sightings struct {
	SawStream bool
	// MissesTable is set if no call to the lease table was seen, though there should be some.
	MissesTable bool
	// OtherStreams and OtherLeases name what was seen before any of the consumer's own.
	OtherStreams, OtherLeases []string
}

// Sightings returns what the guard has seen.
func (r *Rule) Sightings() Sightings {
	w := &r.watch
	return Sightings{SawStream: w.sawStream, MissesTable: w.missesTable, OtherStreams: w.otherStreams, OtherLeases: w.otherLeases}
}

// Sight takes in any call of the application's. Own is set if it is to the consumer's stream or tables.
func (r *Rule) Sight(o *fact.Observation, own bool, now time.Time) {
	w := &r.watch
	if own && o.Outcome == fact.Unanswered { // the worker waits for it, as in Start
		w.quietSince = now
	}
	switch {
	case own:
		w.sawStream = w.sawStream || o.Call.Service == fact.Kinesis
	case !w.sawStream && o.Call.IsStreamRead():
		w.otherStreams = withName(w.otherStreams, o.Call.Name)
	case !r.leases.SawTable() && o.Lease.Owner != "":
		w.otherLeases = withName(w.otherLeases, o.Call.Name)
	}
}

func withName(names []string, name string) []string {
	if len(names) == mostSightings || name == "" || slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}

func (r *Rule) updateWatch(tableFails bool, now time.Time) {
	w := &r.watch
	seesOtherLeases := w.otherLeases != nil
	w.missesTable = !r.leases.SawTable() && (r.cfg.NeedsTable || seesOtherLeases)

	if r.leases.IsDeclaredStandby() || tableFails {
		w.quietSince = now
	}
	callsExpected := w.expected || w.otherStreams != nil || seesOtherLeases
	due := callsExpected && now.Sub(w.quietSince) >= r.cfg.Times.ResetGap()
	missesStream := !w.sawStream && r.cfg.NeedsStream
	unwatched := due && (missesStream || w.missesTable && seesOtherLeases)
	if unwatched != w.unwatched {
		w.unwatched = unwatched
		r.changed = true
	}

	// A custom checkpointer makes no call to a table either, so that alone is only a warning.
	if due && w.missesTable && !w.warned {
		w.warned = true
		if !unwatched {
			r.notify(Notice{Warning: NoTableCalls})
		}
	}
}
