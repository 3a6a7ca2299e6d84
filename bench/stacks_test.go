package bench_test

import (
	"fmt"
	"runtime/metrics"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/internal/goroutines"
)

// BenchmarkLookForReaders measures one look at the stacks, and the longest time for which it stops the program.
func BenchmarkLookForReaders(b *testing.B) {
	for _, readers := range []int{100, 10_000} {
		b.Run(fmt.Sprint(readers), func(b *testing.B) {
			ids := make([]goroutines.ID, readers)
			var started sync.WaitGroup
			started.Add(readers)
			for i := range readers {
				go func() {
					ids[i] = goroutines.Current()
					started.Done()
					<-b.Context().Done()
				}()
			}
			started.Wait()

			before := pauses()
			for b.Loop() {
				require.Len(b, goroutines.Find(ids), readers)
			}
			after, longest := pauses(), 0.0
			for i, count := range after.Counts {
				if count > before.Counts[i] {
					longest = after.Buckets[i+1]
				}
			}
			b.ReportMetric(longest*1000, "ms/longest-pause")
		})
	}
}

// pauses counts the times that the world was stopped, other than to collect garbage.
func pauses() *metrics.Float64Histogram {
	sample := []metrics.Sample{{Name: "/sched/pauses/total/other:seconds"}}
	metrics.Read(sample)
	return sample[0].Value.Float64Histogram()
}
