//go:build !race

// The race detector would make these runs take minutes.

package simulation_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/simulation"
)

// breaches plays a seed under Supervise.
func breaches(t *testing.T, seed uint64, guard newGuard) []simulation.Breach {
	t.Helper()
	sweep := simulation.Sweep{Subject: simulation.Models()}
	sweep.Subject.NewGuard = guard
	scenario := simulation.NewScenario(seed)
	result := sweep.Play(t, scenario, simulation.Supervised)
	result.Compare(sweep.Play(t, scenario, simulation.Unguarded), scenario)
	return slices.Collect(maps.Keys(result.Broken))
}

var wrongGuards = []struct {
	flaw  string
	guard newGuard
	want  simulation.Check
	seed  uint64
}{
	{"never stops a worker", configured(func(c *kclguard.Config) { c.Threshold = 1000 * time.Hour }), simulation.MissedStop, 6},
	{"stops a worker for a short outage", configured(func(c *kclguard.Config) { c.Threshold = 20 * time.Second }), simulation.WrongStop, 6},
	{"stops the whole worker for a bad record", newImpatient, simulation.WrongStop, 73},
	{"has a process killed in a batch", newHasty, simulation.KilledBatch, 6},
	{"cuts a batch short at a deploy", configured(func(c *kclguard.Config) { c.ShutdownTimeout = 20 * time.Second }), simulation.KilledBatch, 35},
	{"restarts for a stuck shard for ever", newForgetful, simulation.RestartLoop, 2028},
	{"has no fence", supervising(noFence), simulation.NoFence, 264},
	{"never restarts", supervising(neverRestart), simulation.StaysFailed, 6},
	{"stays failed for ever", failedForEver, simulation.FalseAlarm, 6},
	{"calls a healthy shard behind", configured(func(c *kclguard.Config) { c.MaxLag = time.Second }), simulation.FalseAlarm, 479},
	{"never shows unread", hiding(health.Unread), simulation.SilentShard, 424},
	{"names no cure for an unread shard", hiding(health.Unread), simulation.NoCure, 424},
	{"never shows hung", hiding(health.Hung), simulation.SilentShard, 119},
	{"never shows a shard that is opened again and again", saying(hidingRepeats), simulation.SilentShard, 71},
	{"names another shard", saying(blameAnotherShard), simulation.SilentShard, 119},
	{"never shows behind", hiding(health.Behind), simulation.SilentLag, 479},
	{"carries no position over", supervising(openCarriedShardsAt("LATEST")), simulation.LostRecords, 1194},
	{"sends a new worker to a shard's start", supervising(openCarriedShardsAt("TRIM_HORIZON")), simulation.Rewind, 824},
}

// The real guard plays each seed too, so that these flaws fail here if it ever gets one.
func TestTheOracleFailsAWrongGuard(t *testing.T) {
	for _, tc := range wrongGuards {
		t.Run(tc.flaw, func(t *testing.T) {
			t.Parallel()
			isWanted := func(b simulation.Breach) bool { return b.Check == tc.want }
			assert.True(t, slices.ContainsFunc(breaches(t, tc.seed, tc.guard), isWanted), "the wrong guard passes")
			assert.False(t, slices.ContainsFunc(breaches(t, tc.seed, simulation.NewGuard), isWanted), "the real guard %s", tc.want)
		})
	}
}

func TestEachKnownBreachIsStillThere(t *testing.T) {
	for _, known := range simulation.Known {
		t.Run(fmt.Sprint(known), func(t *testing.T) {
			t.Parallel()
			assert.True(t, slices.ContainsFunc(breaches(t, known.Seed, simulation.NewGuard), known.Covers),
				"If it is mended, delete its line in known.go. If only the seed has changed, find another with make simulate RESULTS=1.")
		})
	}
}

func TestASeedRepeats(t *testing.T) {
	sweep := simulation.Sweep{Subject: simulation.Models()}
	scenario := simulation.NewScenario(14)
	first := sweep.Play(t, scenario, simulation.Supervised)
	assert.Equal(t, first.Fingerprint, sweep.Play(t, scenario, simulation.Supervised).Fingerprint)
	scenario.Seed++
	assert.NotEqual(t, first.Fingerprint, sweep.Play(t, scenario, simulation.Supervised).Fingerprint)
}
