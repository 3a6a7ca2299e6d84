package detector

import (
	"time"

	"github.com/kclguard/kclguard/internal/api"
)

// pace is how the worker has been reading its stream, over all shards.
type pace struct {
	lastRead     time.Time
	lastFailed   time.Time
	denied       bool          // its last read was
	longestPause time.Duration // between two reads, with no failed one between them
}

// note takes in a call of the worker's to its stream.
func (p *pace) note(o *Observation, now time.Time) {
	polled := o.Call.Operation == api.GetRecords && o.Outcome.Allowed()
	switch {
	case o.Outcome.Failed():
		p.noteFailure(o, now)
	case polled || o.Outcome == Subscribed || o.Outcome.IsEvent():
		p.noteRead(now)
	}
}

func (p *pace) noteRead(now time.Time) {
	p.endPause(now)
	p.lastRead = now
	p.denied = false
}

func (p *pace) noteFailure(o *Observation, now time.Time) {
	if o.Class.Code == api.ExpiredIterator { // a long batch has outlasted it, or the read itself has
		p.endPause(now.Add(-o.Took))
	}
	if o.Shard != "" {
		p.lastFailed = now
	}
	if o.Outcome == Denied && (o.Call.Operation == api.GetRecords || o.Call.Operation == api.SubscribeToShard) {
		p.denied = true
	}
}

// endPause is called as the worker comes back to read. An outage is not its pace.
func (p *pace) endPause(now time.Time) {
	if !p.denied && p.lastFailed.Before(p.lastRead) {
		p.longestPause = max(p.longestPause, now.Sub(p.lastRead))
	}
}
