package survey

import (
	"cmp"
	"context"
	"time"

	"github.com/kclguard/kclguard/cmd/kclguard/internal/source"
	"github.com/kclguard/kclguard/internal/lease"
)

// The Java KCL renews a lease three times in its 10 s, by default. These looks span that.
const (
	counterLooks    = 3
	counterInterval = 4 * time.Second
)

// watchCounters reads the table again until each counter has risen, or a lease's time has passed.
func (s *survey) watchCounters(ctx context.Context) {
	for look := 0; look < counterLooks && s.anyCounterStands(); look++ {
		s.Progress("Waiting for the owners to renew their leases", "")
		source.Sleep(ctx, counterInterval)
		rows, err := s.table.ReadAgain(ctx, s.Layout, s.counting("Reading the table"))
		if err != nil {
			s.gaps = append(s.gaps, err)
			return
		}
		for _, r := range rows {
			if sh := s.shards[r.Shard]; sh != nil && sh.HasLease && r.Counter != sh.Entry.Counter {
				s.noteRise(sh, r.Entry)
			}
		}
	}
}

// noteRise is for a lease whose counter has risen. A new checkpoint or owner raises it too, which shows
// that the owner is alive, but not how often leases are renewed.
func (s *survey) noteRise(sh *shard, now lease.Entry) {
	before := cmp.Or(sh.latest, sh.Entry)
	if now.Checkpoint == before.Checkpoint && now.Part == before.Part && now.Owner == before.Owner {
		sh.renewals++
		s.mostRenewals = max(s.mostRenewals, sh.renewals)
	}
	sh.latest = now
	sh.Entry.Counter = now.Counter
	sh.Entry.Owner = now.Owner
}

func (sh *shard) counterHasRisen() bool { return sh.latest != lease.Entry{} }

func (s *survey) anyCounterStands() bool {
	for _, sh := range s.shards {
		if !sh.Finished && sh.Entry.Owner != "" && sh.Entry.Counter != "" && !sh.counterHasRisen() {
			return true
		}
	}
	return false
}
