package simulation_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/kclguard/kclguard/internal/test/simulation"
)

var (
	from     = flag.Uint64("from", 1, "the first seed")
	seeds    = flag.Uint64("seeds", 0, "how many seeds to run")
	trace    = flag.Bool("events", false, "print the events of every run")
	results  = flag.Bool("results", false, "print a line for each run")
	setUp    = flag.Bool("setup", false, "give every consumer the README's settings")
	interval = flag.Duration("sync", 0, "give every KCL this shard sync")
	twice    = flag.Bool("twice", false, "play each seed again, and count those that repeat exactly")
)

func TestSeeds(t *testing.T) {
	if *seeds == 0 {
		t.Skip("make simulate runs this")
	}
	sweep := simulation.Sweep{From: *from, Seeds: *seeds, Subject: simulation.Models(), Twice: *twice, Progress: os.Stdout}
	sweep.Change = func(s *simulation.Scenario) {
		if *setUp {
			s.FollowTheReadme()
		}
		s.Worker.Sync = cmp.Or(*interval, s.Worker.Sync)
	}
	if *trace {
		sweep.Trace = os.Stdout
	}
	if *results {
		sweep.Results = os.Stdout
	}
	fmt.Print(sweep.Run(t))
}
