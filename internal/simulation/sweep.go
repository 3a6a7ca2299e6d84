package simulation

import (
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"text/tabwriter"
	"time"
)

// Sweep runs a range of seeds.
type Sweep struct {
	From, Seeds uint64
	Build       Build
	// Progress gets a line now and then, and Trace the events of every run. Each may be nil.
	Progress, Trace io.Writer
}

// Run runs every seed in every mode, fails t for each broken check, and returns a table.
func (s Sweep) Run(t *testing.T) string {
	defer debug.SetGCPercent(debug.SetGCPercent(2000)) // the SDK makes much garbage, and little lives
	var (
		mu    sync.Mutex
		table tally
	)
	t.Run("seed", func(t *testing.T) {
		for seed := s.From; seed < s.From+s.Seeds; seed++ {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				scenario := NewScenario(seed)
				results := s.Play(t, scenario)
				mu.Lock()
				defer mu.Unlock()
				table.add(scenario, results)
				if s.Progress != nil && table.seeds%25 == 0 {
					_, _ = fmt.Fprintf(s.Progress, "%d of %d seeds\n", table.seeds, s.Seeds)
				}
				for mode, result := range results {
					for check, how := range result.Broken {
						t.Errorf("Seed %d, %v: the guard %s: %s\n%vTo repeat it: make simulate FROM=%[1]d SEEDS=1 TRACE=1", seed, Mode(mode), check, how, scenario)
					}
				}
			})
		}
	})
	return table.String()
}

// Play runs one scenario in every mode.
func (s Sweep) Play(t *testing.T, scenario Scenario) (results [modes]Result) {
	for mode := range modes {
		w := &world{Scenario: scenario, mode: mode, build: s.Build, log: s.Trace, result: Result{Broken: map[Check]string{}}}
		if s.Trace != nil {
			_, _ = fmt.Fprintf(s.Trace, "=== Seed %d, %v\n%v", scenario.Seed, mode, scenario)
		}
		func() {
			defer func() {
				if deadlock := recover(); deadlock != nil { // synctest found goroutines that will never end
					w.result.Broken[Leak] = fmt.Sprint(deadlock)
				}
			}()
			synctest.Test(t, func(*testing.T) { w.run() })
		}()
		results[mode] = w.result
	}
	results[Best].compare(results[Unguarded])
	return results
}

type tally struct {
	seeds, sound int
	columns      [modes]column
}

type column struct {
	recovered, stops, lost int
	unread                 time.Duration
	broken                 []Check
}

func (t *tally) add(s Scenario, results [modes]Result) {
	t.seeds++
	// No guard can repair a processor, or read more shards than the lease limit allows.
	sound := s.Bug == "" && (s.Worker.MaxLeases == 0 || s.Worker.MaxLeases >= max(s.Shards, s.ReshardTo))
	if sound {
		t.sound++
	}
	for mode, r := range results {
		c := &t.columns[mode]
		c.stops, c.lost = c.stops+r.Stops, c.lost+r.Lost
		if sound {
			if c.unread += r.Unread; r.Recovered {
				c.recovered++
			}
		}
		for check := range r.Broken {
			c.broken = append(c.broken, check)
		}
	}
}

func (t *tally) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(name string, cell func(Mode, column) string) {
		for mode, c := range t.columns {
			name += "\t" + cell(Mode(mode), c)
		}
		_, _ = fmt.Fprintln(table, name)
	}
	row(fmt.Sprintf("%d seeds", t.seeds), func(m Mode, _ column) string { return m.String() })
	row(fmt.Sprintf("Recovered, of the %d with a sound set-up", t.sound), func(_ Mode, c column) string {
		return fmt.Sprintf("%.1f%%", 100*float64(c.recovered)/float64(max(t.sound, 1)))
	})
	row("Hours for which their shards were unread", func(_ Mode, c column) string { return fmt.Sprintf("%.0f", c.unread.Hours()) })
	row("Records lost", func(_ Mode, c column) string { return fmt.Sprint(c.lost) })
	row("Stops", func(_ Mode, c column) string { return fmt.Sprint(c.stops) })
	for _, check := range checks {
		row("Runs in which it "+string(check), func(_ Mode, c column) string {
			return fmt.Sprint(len(slices.DeleteFunc(slices.Clone(c.broken), func(other Check) bool { return other != check })))
		})
	}
	_ = table.Flush()
	return text.String()
}
