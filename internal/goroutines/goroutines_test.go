package goroutines_test

import (
	"context"
	"runtime/pprof"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/internal/goroutines"
)

func TestAMarkedGoroutineIsFoundUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var id goroutines.ID
		end := make(chan struct{})
		go func() {
			id = goroutines.Mark(t.Context())
			assert.Equal(t, id, goroutines.Current())
			go func() { <-t.Context().Done() }() // inherits the label, and lives on
			<-end
		}()
		synctest.Wait()
		assert.NotEqual(t, id, goroutines.Current())
		assert.True(t, goroutines.Marked()[id])

		close(end)
		synctest.Wait()
		assert.False(t, goroutines.Marked()[id])
	})
}

func waitDeepDown(ctx context.Context, depth int) {
	if depth > 0 {
		waitDeepDown(ctx, depth-1)
	}
	<-ctx.Done()
}

func TestAGoroutineIsFoundHoweverDeepItWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var id goroutines.ID
		go func() {
			id = goroutines.Mark(t.Context())
			waitDeepDown(t.Context(), 500)
		}()
		synctest.Wait()
		assert.True(t, goroutines.Marked()[id])
	})
}

func TestTheLabelsOfTheContextStay(t *testing.T) {
	id := goroutines.Mark(pprof.WithLabels(t.Context(), pprof.Labels("tenant", "blue")))
	var profile strings.Builder
	require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	assert.Contains(t, profile.String(), `"tenant":"blue"`)
	assert.True(t, goroutines.Marked()[id])
}
