package simulation

import (
	"fmt"
	"strings"
)

// String tells the scenario in plain words.
func (s Scenario) String() string {
	var text strings.Builder
	say := func(when bool, line string) {
		if when {
			text.WriteString("  " + line + "\n")
		}
	}
	w, isKCL := s.Worker, s.Consumer != Loop
	say(true, fmt.Sprintf("%d shards are read for %v by %s. Each gets a record every %v.", s.Shards, s.Length, s.Consumer, s.Gap))
	say(s.IdleEvery > 0, fmt.Sprintf("One shard in %d is idle.", s.IdleEvery))
	say(s.Burst > 0, fmt.Sprintf("The records come in a burst every %v.", s.Burst))
	say(s.Spike.Records > 0, fmt.Sprintf("At %v the first shard gets %d records, which take %v.", s.Spike.At, s.Spike.Records, s.Spike.Takes))
	say(s.Backlog > 0, fmt.Sprintf("The stream begins with %v of records.", s.Backlog))
	say(s.EveryBatch, fmt.Sprintf("Every batch takes %v.", s.Batch))
	say(s.Batch > 0 && !s.EveryBatch, fmt.Sprintf("A batch takes up to %v.", s.Batch))
	say(s.PerRecord > 0, fmt.Sprintf("A record takes %v.", s.PerRecord))
	say(w.MaxRecords > 0 && !s.fanOut(), fmt.Sprintf("A read returns at most %d records.", w.MaxRecords))
	say(isKCL, fmt.Sprintf("The processor checkpoints %s.", s.Checkpoints))
	say(s.RetriesCheckpoints, "It tries each checkpoint until that is saved.")
	say(s.Queue > 0, fmt.Sprintf("Up to %d records wait in a queue for the writer.", s.Queue))
	say(s.WriterSaves, "The writer saves the checkpoints.")
	say(s.Traced, "The processor runs under a tracer's labels.")
	say(s.Updates, "It saves checkpoints with UpdateItem.")
	say(s.Leases, "It keeps a lease on each shard.")
	say(s.DefaultProfile, "Its guard has the default profile.")
	say(isKCL, fmt.Sprintf("Workers sync every %v, pause %v after an empty read, and hold leases of %v.", w.Sync, w.Idle, w.Lease))
	say(!w.FromStart, "They start at LATEST.")
	say(s.fanOut(), "They use fan-out.")
	say(w.Steal, "They steal leases.")
	say(w.MaxLeases > 0, fmt.Sprintf("Each holds at most %d leases.", w.MaxLeases))
	say(s.FixedID, "A new worker has its pod's old name.")
	say(s.ToldAll, "The guard is told the table and the sync.")
	say(s.RunWithoutProbes, "Under Run, probes are off.")
	say(s.MaxBatchTime > 0, fmt.Sprintf("MaxBatchTime is %v.", s.MaxBatchTime))
	say(s.Liveness, "A process whose liveness probe fails is replaced.")
	say(true, fmt.Sprintf("A process gets %v to exit.", s.Grace))
	say(s.Deploy > 0, fmt.Sprintf("At %v the process of pod 0 is replaced.", s.Deploy))
	for i, p := range s.Pods {
		say(true, fmt.Sprintf("Pod %d joins at %v.", i, p.Join))
		say(p.End > 0 && p.Dies, fmt.Sprintf("Pod %d dies at %v.", i, p.End))
		say(p.End > 0 && !p.Dies, fmt.Sprintf("Pod %d leaves at %v.", i, p.End))
	}
	say(s.Reshard > 0, fmt.Sprintf("At %v the stream goes to %d shards.", s.Reshard, s.ReshardTo))
	say(s.Bug != "", fmt.Sprintf("From %v the application %s.", s.BugAt, s.Bug))
	say(s.Bug == TooSlow, fmt.Sprintf("A record of the first shard then takes %v.", s.slowRecord()))
	say(s.Outage.For > 0, fmt.Sprintf("From %v for %v, the database is away.", s.Outage.From, s.Outage.For))
	for _, f := range s.Faults {
		say(true, f.String())
	}
	return text.String()
}

func (f Fault) String() string {
	calls := "calls"
	if f.Rule.Operations != nil {
		calls = strings.Join(f.Rule.Operations, ", ") + " calls"
	}
	if f.OnlyIfData {
		calls += " with records"
	}
	if f.Pod != everyPod {
		calls += fmt.Sprintf(" of pod %d", f.Pod)
	}
	if f.Rule.Rate > 0 {
		calls = fmt.Sprintf("%.0f%% of ", 100*f.Rule.Rate) + calls
	}
	return fmt.Sprintf("From %v for %v, %s are %s.", f.From, f.For, calls, f.Name)
}
