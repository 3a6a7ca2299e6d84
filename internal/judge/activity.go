package judge

import (
	"slices"
	"time"
)

// worker is what the present worker has been doing, on the whole.
type worker struct {
	over       bool // it has ended, or has its verdict
	verdict    *Verdict
	lastDenial Streak // for Blame, in case its streak has ended

	began, lastCall, lastRead, lastFailedRead, lastUntraced instant
	lastStandby                                             instant

	// The lock-out rule looks back no further than the start of a streak, so these two
	// need to be exact only while one is open.
	lastReading    time.Time // like lastRead, but a batch in hand counts too
	lastSignOfLife time.Time

	subscriptions int // that are open
	callsStream   bool
	fanOut        bool          // it has subscribed
	holding       bool          // some shard was held at the last tick
	inBatch       bool          // some shard's last read returned records
	readDenied    bool          // the last read was
	longestPause  time.Duration // between two reads, with no denial between them
	mostShards    int           // that it has read at once
	grewAt        instant       // when that last rose
	readsNothing  bool
	toldLagAt     instant
}

// noteActivity takes in a call to the consumer's own stream or tables, and returns the
// shard that it was about, if any.
func (j *Judge) noteActivity(o *Observation) (about *shard) {
	w, now := &j.worker, j.now
	if o.Shard != "" {
		about = j.shards.get(o.Shard)
	}
	j.applyEvent(about, o)
	w.callsStream = w.callsStream || o.Call.Service == Kinesis
	switch {
	case o.Outcome == NoOutcome || o.Probe:
		return about
	case o.Call.Service == DynamoDB:
		j.shards.inSight = j.shards.inSight || j.Role(o.Call) == Essential
		// That is how harlow's consumer groups and kinsumer share shards out.
		if op := o.Call.Operation; o.Outcome == Authorized && (op == "UpdateItem" || op == "Query" || op == "Scan") {
			w.lastStandby = now
		}
	case o.Outcome == Subscribed:
		w.subscriptions, w.fanOut = w.subscriptions+1, true
		j.noteRead()
	case o.Outcome == Unsubscribed:
		w.subscriptions--
	case o.Outcome == Delivered, o.Outcome.allowed() && o.Call.Operation == getRecords:
		if j.noteRead(); about == nil {
			w.lastUntraced = now
		}
	case o.Outcome.failed() && about != nil:
		w.lastFailedRead = now
	}
	if o.Outcome == Denied && o.Call.Operation == getRecords {
		w.readDenied = true
	}
	if about != nil {
		j.noteOutcome(about, o)
	}
	return about
}

func (j *Judge) noteRead() {
	w := &j.worker
	if !w.readDenied && w.lastRead != 0 {
		w.longestPause = max(w.longestPause, j.now-w.lastRead)
	}
	j.lastRead, w.lastRead, w.lastReading, w.readDenied = j.now, j.now, j.time(j.now), false
}

// extendToNow notes that what lasts, such as a hold on a shard, has lasted until t.
func (j *Judge) extendToNow(t time.Time) {
	w := &j.worker
	if w.holding || w.subscriptions > 0 {
		w.lastReading, w.lastSignOfLife = t, t
	}
	if j.standby {
		w.lastStandby = j.now
	}
}

// readClock sets the time of all that follows under the lock.
func (j *Judge) readClock() time.Time {
	now := j.Clock.Now()
	j.now = j.instant(now)
	return now
}

// working reports whether the worker has read, or has shown itself to be a standby.
func (w *worker) working() bool { return w.lastRead != 0 || w.lastStandby != 0 }

// watch is what the guard has seen at all, over all its workers.
type watch struct {
	since    instant
	expected bool // a worker was started, so there must be calls
	sawTable bool
	warned   bool
	Sightings
	unwatched bool
}

// Sightings says whether the calls that the guard sees are the consumer's.
type Sightings struct {
	SawStream bool
	// MissesTable is set if no call to the lease table was seen, though there should be some.
	MissesTable bool
	// OtherStreams and OtherLeases name what was seen before any of the consumer's own.
	OtherStreams, OtherLeases []string
}

func (w *watch) note(o *Observation, own bool) {
	add := func(names *[]string) {
		if len(*names) < 3 && o.Call.Name != "" && !slices.Contains(*names, o.Call.Name) {
			*names = append(*names, o.Call.Name)
		}
	}
	switch {
	case own && o.Call.Service == Kinesis:
		w.SawStream = true
	case own:
		w.sawTable = true
	case !w.SawStream && o.Call.IsStreamRead():
		add(&w.OtherStreams)
	case !w.sawTable && o.Lease.Owner != "":
		add(&w.OtherLeases)
	}
}
