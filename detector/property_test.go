package detector_test

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/kclguard/kclguard/detector"
)

// TestNoVerdictWithoutCause interleaves calls, outcomes and pauses at random.
// Pass -rapid.seed to try other interleavings.
func TestNoVerdictWithoutCause(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		require.NoError(t, flag.Set("rapid.seed", "1"))
	}
	relevant := []detector.Call{getRecords, putItem, listShards}
	calls := rapid.SampledFrom(slices.Concat(relevant, []detector.Call{scan, onTable("PutItem", "invoices")}))
	pauses := rapid.SampledFrom([]time.Duration{time.Nanosecond, time.Second, time.Minute, threshold - time.Nanosecond, resetGap})
	verdicts := map[bool]int{}

	rapid.Check(t, func(t *rapid.T) {
		var (
			r           rig
			first       *detector.Verdict
			deniedSince = map[detector.Call]time.Time{} // with no success since
		)
		r = newRig(t)
		checkVerdict := func(t *rapid.T) {
			if first != nil {
				require.Equal(t, first, r.verdict(), "a verdict is final")
				return
			}
			first = r.verdict()
			if first == nil {
				return
			}
			verdicts[first.Stalled]++
			since, denied := deniedSince[first.Streak.Call]
			require.True(t, denied, "a verdict without a standing denial")
			require.Contains(t, relevant, first.Streak.Call)
			require.GreaterOrEqual(t, r.Now().Sub(since), threshold)
		}
		deny := func(t *rapid.T) {
			call := calls.Draw(t, "call")
			if _, denied := deniedSince[call]; !denied {
				deniedSince[call] = r.Now()
			}
			r.denyWith(call, noPermission)
		}
		t.Repeat(map[string]func(*rapid.T){
			"deny":       deny,
			"deny again": deny,
			"succeed": func(t *rapid.T) {
				call := calls.Draw(t, "call")
				delete(deniedSince, call)
				r.succeed(call)
			},
			"read nothing": func(*rapid.T) { delete(deniedSince, getRecords); r.see(getRecords, detector.Empty) },
			"fail":         func(t *rapid.T) { r.fail(calls.Draw(t, "call")) },
			"pause":        func(t *rapid.T) { r.Advance(pauses.Draw(t, "pause")) },
			"subscribe": func(t *rapid.T) {
				r.see(subscribe, detector.Subscribed)
				r.Advance(pauses.Draw(t, "open"))
				r.see(subscribe, detector.Unsubscribed)
			},
			"": checkVerdict,
		})
	})
	assert.Len(t, verdicts, 2, "the interleavings must reach both sorts of verdict")
}
