package goroutines_test

import (
	"bufio"
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/kclguard/kclguard/internal/goroutines"
)

func TestAGoroutineIsFoundUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var id goroutines.ID
		end := make(chan struct{})
		go func() {
			id = goroutines.Current()
			go func() { <-t.Context().Done() }() // lives on
			<-end
		}()
		synctest.Wait()
		assert.NotEqual(t, id, goroutines.Current())
		assert.Contains(t, goroutines.Find([]goroutines.ID{id}), id)

		close(end)
		synctest.Wait()
		assert.NotContains(t, goroutines.Find([]goroutines.ID{id}), id)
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
			id = goroutines.Current()
			waitDeepDown(t.Context(), 500)
		}()
		synctest.Wait()
		assert.Contains(t, goroutines.Find([]goroutines.ID{id}), id)
	})
}

func readBody(body io.Reader) {
	_, _ = io.ReadAll(io.MultiReader(io.LimitReader(bufio.NewReader(io.TeeReader(body, io.Discard)), 1)))
}

func TestAStackNamesTheApplicationsFunctionAndStaysShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var inLibrary, deep goroutines.ID
		body, sender := io.Pipe()
		defer func() { _ = sender.Close() }()
		go func() {
			inLibrary = goroutines.Current()
			readBody(body)
		}()
		go func() {
			deep = goroutines.Current()
			waitDeepDown(t.Context(), 500)
		}()
		synctest.Wait()

		found := goroutines.Find([]goroutines.ID{inLibrary, deep})
		assert.Regexp(t, `^goroutines_test\.readBody \(goroutines_test.go:\d+\)$`, found[inLibrary].Function)
		assert.Regexp(t, `(?s)^io\.\(\*pipe\)\.read .*pipe.go:\d+\n.*\n\.\.\.\n\S+\.readBody `, found[inLibrary].Text)
		assert.Contains(t, found[deep].Function, "waitDeepDown")
		assert.Less(t, strings.Count(found[deep].Text, "\n"), 15)
	})
}
