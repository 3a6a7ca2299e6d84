package simulation

import (
	"fmt"
	"io"
	"runtime/debug"
	"sync"
	"testing"
	"testing/synctest"
)

// Sweep runs a range of seeds.
type Sweep struct {
	From, Seeds uint64
	Subject     Subject
	// Change, unless nil, is applied to each scenario.
	Change func(*Scenario)
	// Twice plays each seed again, and counts those that repeat exactly.
	Twice bool
	// Progress gets a line now and then, Results one for each run, and Trace every run's events.
	// Each may be nil.
	Progress, Results, Trace io.Writer
}

// Run runs every seed in every mode, fails t for each breach that is not [Known], and returns a table.
func (s Sweep) Run(t *testing.T) string {
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // the SDK makes much garbage, and little lives
	var (
		mu    sync.Mutex
		table tally
	)
	t.Run("seed", func(t *testing.T) {
		for seed := s.From; seed < s.From+s.Seeds; seed++ {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				scenario := NewScenario(seed)
				if s.Change != nil {
					s.Change(&scenario)
				}
				played := s.playAll(t, scenario)
				mu.Lock()
				defer mu.Unlock()
				table = append(table, played)
				s.report(t, played)
				if s.Progress != nil && len(table)%25 == 0 {
					_, _ = fmt.Fprintf(s.Progress, "%d of %d seeds\n", len(table), s.Seeds)
				}
			})
		}
	})
	if s.Twice {
		return table.String() + table.repeats()
	}
	return table.String()
}

// playedSeed is a scenario with its result in each mode.
type playedSeed struct {
	Scenario
	results  [modes]Result
	repeated bool
}

func (s Sweep) playAll(t *testing.T, scenario Scenario) playedSeed {
	played := playedSeed{Scenario: scenario, repeated: s.Twice}
	for mode := range modes {
		played.results[mode] = s.Play(t, scenario, mode)
		if played.repeated {
			played.repeated = s.Play(t, scenario, mode).Fingerprint == played.results[mode].Fingerprint
		}
	}
	played.results[UnderRun].Compare(played.results[Unguarded], scenario)
	played.results[Supervised].Compare(played.results[Unguarded], scenario)
	return played
}

func (s Sweep) report(t *testing.T, played playedSeed) {
	for mode := range modes {
		result := played.results[mode]
		if s.Results != nil {
			_, _ = fmt.Fprintf(s.Results, "seed %d, %v: %v\n", played.Seed, mode, result)
		}
		for breach, how := range result.Broken {
			if !breach.IsKnown() {
				t.Errorf("Seed %d, %v: the guard %v: %s\n%vTo repeat it: make simulate FROM=%[1]d SEEDS=1 TRACE=1, with the same SETUP and SYNC", played.Seed, mode, breach, how, played.Scenario)
			}
		}
	}
}

// Play runs a scenario in one mode.
func (s Sweep) Play(t *testing.T, scenario Scenario, mode Mode) (result Result) {
	w := &world{Scenario: scenario, subject: s.Subject, mode: mode, log: s.Trace}
	w.result = Result{Broken: map[Breach]string{}, Blind: map[BlindSpot]bool{}}
	if s.Trace != nil {
		_, _ = fmt.Fprintf(s.Trace, "=== Seed %d, %v\n%v", scenario.Seed, mode, scenario)
	}
	defer func() {
		if deadlock := recover(); deadlock != nil { // synctest found goroutines that will never end
			w.result.Broken[Breach{Check: Leak, Consumer: scenario.Consumer}] = fmt.Sprint(deadlock)
		}
		result = w.result
	}()
	synctest.Test(t, func(*testing.T) { w.run() })
	return w.result
}
