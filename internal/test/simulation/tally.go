package simulation

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// String gives the result on one line, by which two versions of the guard can be compared.
func (r Result) String() string {
	var breaches []string
	for breach := range r.Broken {
		breaches = append(breaches, breach.String())
	}
	slices.Sort(breaches)
	return fmt.Sprintf("fingerprint %016x, recovered %v, %d stops, %d kills, %d lost, %d twice, %v unread, broken %q, waived %q",
		r.Fingerprint, r.Recovered, r.Stops, r.Kills, r.Lost, r.Twice, r.Unread.Round(time.Minute), breaches, slices.Sorted(maps.Keys(r.Blind)))
}

// tally is the seeds of a sweep.
type tally []playedSeed

// measure is what one run adds to a figure.
type measure func(Result) float64

func runsThat(did func(Result) bool) measure {
	return func(r Result) float64 {
		if did(r) {
			return 1
		}
		return 0
	}
}

func (t tally) total(mode Mode, of measure) (sum float64) {
	for _, played := range t {
		sum += of(played.results[mode])
	}
	return sum
}

// difference returns by how much a mode's total differs from the unguarded one, and the noise
// of that figure: two standard errors of the differences, seed by seed.
func (t tally) difference(mode Mode, of measure) (sum, noise float64) {
	sum = t.total(mode, of) - t.total(Unguarded, of)
	mean, squares := sum/float64(max(len(t), 1)), 0.0
	for _, played := range t {
		deviation := of(played.results[mode]) - of(played.results[Unguarded]) - mean
		squares += deviation * deviation
	}
	return sum, 2 * math.Sqrt(squares)
}

// figure is a row that holds the guarded modes against the unguarded one.
func (t tally) figure(name string, of measure) string {
	row := fmt.Sprintf("%s\t%.0f", name, t.total(Unguarded, of))
	for _, mode := range []Mode{UnderRun, Supervised} {
		sum, noise := t.difference(mode, of)
		row += fmt.Sprintf("\t%.0f (%+.0f ± %.0f)", t.total(mode, of), sum, noise)
	}
	return row
}

// count is a row for the guarded modes alone.
func (t tally) count(name string, of measure) string {
	return fmt.Sprintf("%s\t\t%.0f\t%.0f", name, t.total(UnderRun, of), t.total(Supervised, of))
}

func (t tally) String() string {
	sound := slices.DeleteFunc(slices.Clone(t), func(played playedSeed) bool { return !played.sound() })
	rows := []string{
		fmt.Sprintf("%d seeds\t%v\t%v\t%v", len(t), Unguarded, UnderRun, Supervised),
		sound.figure(fmt.Sprintf("Scenarios that recovered, of the %d with a sound set-up", len(sound)), runsThat(func(r Result) bool { return r.Recovered })),
		sound.figure("Hours for which their shards were unread", func(r Result) float64 { return r.Unread.Hours() }),
		t.figure("Scenarios that lost a record", runsThat(func(r Result) bool { return r.Lost > 0 })),
		t.figure("Records that were never written", func(r Result) float64 { return float64(r.Lost) }),
		t.figure("Records that were written twice", func(r Result) float64 { return float64(r.Twice) }),
		t.count("Stops", func(r Result) float64 { return float64(r.Stops) }),
		t.count("Kills", func(r Result) float64 { return float64(r.Kills) }),
		t.count("  by the liveness probe", func(r Result) float64 { return float64(r.FailedProbes) }),
		t.count("  of a batch that would have ended", func(r Result) float64 { return float64(r.NeedlessKills) }),
		"Runs in which the guard\t\t\t",
	}
	rows = append(rows, t.breaches()...)
	rows = append(rows, "Runs in which no guard could know:\t\t\t")
	rows = append(rows, t.blindSpots()...)

	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, strings.Join(rows, "\n"))
	_ = table.Flush()
	return text.String()
}

// breaches has a row for each check, and under it one for each way in which it was broken.
func (t tally) breaches() (rows []string) {
	seen := map[Breach]bool{}
	for _, played := range t {
		for _, result := range played.results {
			for breach := range result.Broken {
				seen[breach] = true
			}
		}
	}
	for _, check := range checks {
		ways := slices.DeleteFunc(slices.Collect(maps.Keys(seen)), func(b Breach) bool { return b.Check != check })
		slices.SortFunc(ways, func(a, b Breach) int { return strings.Compare(a.String(), b.String()) })
		rows = append(rows, t.count("  "+string(check), runsThatBroke(ways...)))
		for _, way := range ways {
			name := "   " + strings.TrimPrefix(way.String(), string(check))
			if !way.IsKnown() {
				name += " NOT KNOWN"
			}
			rows = append(rows, t.count(name, runsThatBroke(way)))
		}
	}
	return rows
}

func runsThatBroke(ways ...Breach) measure {
	return runsThat(func(r Result) bool {
		return slices.ContainsFunc(ways, func(way Breach) bool { return r.Broken[way] != "" })
	})
}

func (t tally) blindSpots() (rows []string) {
	seen := map[BlindSpot]bool{}
	for _, played := range t {
		for _, result := range played.results {
			maps.Copy(seen, result.Blind)
		}
	}
	for _, spot := range slices.Sorted(maps.Keys(seen)) {
		rows = append(rows, t.count("  "+string(spot), runsThat(func(r Result) bool { return r.Blind[spot] })))
	}
	return rows
}

func (t tally) repeats() string {
	var differ []uint64
	for _, played := range t {
		if !played.repeated {
			differ = append(differ, played.Seed)
		}
	}
	slices.Sort(differ)
	return fmt.Sprintf("%d of %d seeds repeat exactly, in every mode. These do not: %v\n", len(t)-len(differ), len(t), differ)
}
