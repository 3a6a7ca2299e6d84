package survey

import (
	"context"
	"time"

	"github.com/kclguard/kclguard/cmd/kclguard/internal/source"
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
				sh.renewals++
				sh.Entry.Counter = r.Counter
				sh.Entry.Owner = r.Owner
				s.mostRenewals = max(s.mostRenewals, sh.renewals)
			}
		}
	}
}

func (s *survey) anyCounterStands() bool {
	for _, sh := range s.shards {
		if !sh.Finished && sh.Entry.Owner != "" && sh.Entry.Counter != "" && sh.renewals == 0 {
			return true
		}
	}
	return false
}
