package shards

// A guard that does not see the consumer's calls would say `running` whatever happens.

import (
	"slices"
	"time"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/arns"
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
	// mayHaveSeenTable also counts the calls with which a KCL starts.
	mayHaveSeenTable bool

	otherStreams, otherLeases []string

	unwatched        bool
	warned           bool // of the table
	warnedOfNamesake bool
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

// Sight takes in any call of the application's. Needed is set if it is one of the consumer's own work.
func (r *Rule) Sight(o *fact.Observation, needed bool, now time.Time) {
	w, consumer := &r.watch, r.cfg.Scope
	mayBeOwn := consumer.MayOwn(o.Call)
	if mayBeOwn && o.Outcome == detector.Unanswered { // the worker waits for it, as in Start
		w.quietSince = now
	}
	switch {
	case mayBeOwn && o.Call.Service == detector.DynamoDB:
		w.mayHaveSeenTable = true
	case mayBeOwn: // a write is no sign, since Stream may name the consumer's output by mistake
		w.sawStream = w.sawStream || needed || o.Call.IsStreamRead()
	case o.Call.IsStreamRead():
		r.sightOtherStream(o.Call.Name)
	case !r.consumer.callsTable && o.Lease.Owner != "":
		w.otherLeases = withName(w.otherLeases, o.Call.Name)
	}
}

func (r *Rule) sightOtherStream(name string) {
	w, consumer := &r.watch, r.cfg.Scope
	if !w.sawStream {
		w.otherStreams = withName(w.otherStreams, name)
	}
	inDoubt := arns.Name(name) == consumer.Stream() && !consumer.StreamIsNamedInFull()
	if inDoubt && !w.warnedOfNamesake {
		w.warnedOfNamesake = true
		r.notify(Notice{Warning: TwoStreamsOfOneName})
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
	named := r.cfg.Scope.NamesLeaseTable()
	w.missesTable = !r.consumer.callsTable && (r.cfg.NeedsTable || named)

	if r.consumer.standsBy || tableFails {
		w.quietSince = now
	}
	callsExpected := w.expected || w.sawStream || w.otherStreams != nil || w.otherLeases != nil
	due := callsExpected && now.Sub(w.quietSince) >= r.cfg.Times.ResetGap()
	missesStream := !w.sawStream && r.cfg.NeedsStream
	// A KCL describes its table as it starts. A loop may not until it has records to save.
	needsNamedTable := named && (r.cfg.NeedsTable || w.otherLeases != nil)
	unwatched := due && (missesStream || w.missesTable && needsNamedTable)
	if unwatched != w.unwatched {
		w.unwatched = unwatched
		r.changed = true
	}

	// A custom checkpointer makes no call to a table either, so with no table named this is only a warning.
	// That table is learned from its leases, which a KCL reads only once it has found a shard.
	if due && w.missesTable && !unwatched && !w.warned && len(r.shards) > 0 {
		w.warned = true
		r.notify(Notice{Warning: NoTableCalls})
	}
}
