package detector

import (
	"time"

	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/timing"
)

// signs is what the outcomes alone show of a worker. A guard knows more, since it also reads
// the leases. Where that matters, a [Detector] takes the worker to be at work.
type signs struct {
	times     timing.Settings
	noLeases  bool
	usesTable bool // for a call that it needs

	subscriptions map[string]int // that are open, by shard
	subscribed    int            // their sum
	batchUntil    time.Time      // the latest records may be in a batch until then
}

func (s *signs) worker(now time.Time) Worker {
	return Worker{
		HoldsShard:    s.subscribed > 0,
		BatchesUnseen: s.noLeases || !s.usesTable,
		InBatch:       now.Before(s.batchUntil),
	}
}

// note takes in a call to the worker's own stream or tables, and describes the worker as it makes that call.
func (s *signs) note(o *Observation, role Role, now time.Time) Worker {
	switch {
	case o.Outcome == Subscribed:
		s.countSubscription(o.Shard, 1)
	case o.Outcome == Unsubscribed:
		s.countSubscription(o.Shard, -1)
	case o.Call.Operation == api.GetRecords && o.Outcome == Authorized:
		s.batchUntil = now.Add(s.times.BetweenReads(true))
	case o.Call.Service == DynamoDB && role == Essential:
		s.usesTable = true
	}

	w := s.worker(now)
	writesLease := o.Call.Operation == api.PutItem && o.Shard != "" && o.Outcome.Allowed()
	w.HoldsShard = w.HoldsShard || writesLease
	w.Routine = role == Discovery && s.usesTable // a KCL that has stalled still lists its shards
	w.OtherSubscriptions = s.subscribed - s.subscriptions[o.Shard]
	return w
}

func (s *signs) countSubscription(shard string, change int) {
	s.subscribed += change
	s.subscriptions[shard] += change
	if s.subscriptions[shard] == 0 {
		delete(s.subscriptions, shard)
	}
}
