package survey

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kclguard/kclguard/cmd/kclguard/internal/source"
	"github.com/kclguard/kclguard/internal/lease"
)

// tryCheckpoints asks for an iterator at each checkpoint, which reads nothing. With Lag it reads on from there.
func (s *survey) tryCheckpoints(ctx context.Context) {
	var wanted []*shard
	for _, sh := range s.shards {
		if s.isWorthTrying(sh) {
			wanted = append(wanted, sh)
		}
	}

	const step = "Trying the checkpoints"
	s.Progress(step, "")
	var trying sync.WaitGroup
	var done atomic.Int64
	reader := s.table.Stream.NewReader()
	for _, sh := range wanted {
		trying.Go(func() {
			sh.failure = s.try(ctx, reader, sh)
			s.Progress(step, fmt.Sprint(done.Add(1), " of ", len(wanted)))
		})
	}
	trying.Wait()
	s.reviewFinished()
}

func (s *survey) isWorthTrying(sh *shard) bool {
	switch {
	case sh.Finished: // where nothing marks it so, records may be left all the same
		return s.Lag && s.Layout.Ending == lease.Leaves && sh.HasSequenceNumber()
	case sh.HasSequenceNumber():
		return true
	default:
		return s.Lag && s.HasCheckpoints && sh.Entry.Checkpoint != lease.ShardEnd
	}
}

func (s *survey) try(ctx context.Context, reader *source.Reader, sh *shard) *source.CallError {
	at := source.Oldest
	if sh.HasSequenceNumber() {
		at = source.After(sh.Entry.Checkpoint)
	}
	iterator, failure := reader.Open(ctx, sh.ID, at)
	switch {
	case failure != nil && sh.HasSequenceNumber() && failure.RefusesPlace():
		sh.refused = true
		return nil
	case failure != nil || !s.Lag:
		return failure
	default:
		return sh.measure(ctx, reader, iterator)
	}
}

// measure reads one record. An empty read may have records after it, so it goes on to the shard's tip.
func (sh *shard) measure(ctx context.Context, reader *source.Reader, iterator string) *source.CallError {
	for {
		page, failure := reader.Read(ctx, iterator, 1)
		if failure != nil {
			return failure
		}
		if page.Records > 0 {
			sh.oldest = page.Arrival
			sh.lag = max(time.Since(sh.oldest), 0)
		}
		sh.reach = max(sh.reach, page.Behind, sh.lag)
		sh.atEnd = page.Records == 0 && page.Next == ""
		sh.measured = page.Records > 0 || page.IsAtTip()
		if sh.measured {
			return nil
		}
		iterator = page.Next
		source.Sleep(ctx, source.ReadInterval)
	}
}
