package survey

// This file has the words.

import (
	"maps"
	"slices"
	"strings"

	"github.com/kclguard/kclguard/internal/redact"
)

// Finding is one kind of trouble, or something that the survey could not tell.
type Finding struct {
	Message string   `json:"message"`
	Remedy  string   `json:"remedy,omitempty"`
	Shards  []string `json:"shards,omitempty"`

	verdict Verdict
}

// fault is what can be found about a shard, in the order in which it is told.
type fault int

const (
	none fault = iota
	foreignCheckpoint
	leaseRunOut
	freeLease
	noLease
	noJavaLease
	closedUnfinished
	neverMarked
	passedOver
	behind
	mayStandStill
	pastRetention
	expiredUnfinished
	closedWithoutARow
	waitsForParent
	ownerUnproven
	ownerMayBeIdle
	noOwnersInTable
	noCheckpointsInTable
	noCheckpoint
	notTried
)

const takingRemedy = "Check that the workers run, and that together they may hold every shard (MaxLeasesForWorker in a KCL). " +
	"After a start or a reshard, look again in a few minutes."

var words = map[fault]struct {
	verdict               Verdict
	note, message, remedy string
}{
	foreignCheckpoint: {
		InTrouble, "foreign checkpoint",
		"The checkpoint does not fit the shard: Kinesis refuses it, or it marks an open shard as finished.",
		"Check that this is the right table and application. If another stream's consumer uses it too, or the stream was created again, give this consumer a new table. Keep the old one.",
	},
	leaseRunOut: {
		InTrouble, "lease has run out",
		"The owner no longer renews the lease, and no other worker has taken it.",
		"If the owner still runs, read its log: it may be denied, or hang in a batch. Restart it under a new worker ID. " +
			"If it is gone, check that another worker runs, and has room for one more lease.",
	},
	freeLease: {InTrouble, "no owner", "The lease has no owner.", takingRemedy},
	noLease:   {InTrouble, "no lease", "The table has no lease for the shard.", takingRemedy},
	noJavaLease: {
		InTrouble, "no lease",
		"The table has no lease for the shard.",
		"After a start or a reshard, look again in a few minutes. If the row was deleted, the shard's checkpoint is gone with it. " +
			"The Java KCL creates the lease again at a shard sync. If none has come in 10 minutes, restart a worker, or all of them. " +
			"The shard is then read from the initial position, so records may be skipped or come twice.",
	},
	closedUnfinished: {
		InTrouble, "closed",
		"The shard is closed and not finished, so records may be left in it.",
		"Get it a reader before they expire. If it has had one, check that the processor marks a shard's end, as Checkpoint(nil) does in the Go KCL.",
	},
	neverMarked: {
		InTrouble, "end not marked",
		"The shard is closed and has no record left, but is not marked finished.",
		"Have the processor mark a shard's end, as Checkpoint(nil) does in the Go KCL.",
	},
	passedOver: {
		InTrouble, "closed, with records left",
		"The shard is closed and has records after its checkpoint, but the consumer has gone on to its children.",
		"Either they were processed and the last checkpoint was lost, or they were skipped. To be sure of them, process them again from the checkpoint before they expire.",
	},
	behind: {
		InTrouble, "behind",
		"The oldest record after the checkpoint is older than -max-lag.",
		"Look again in a minute. If the checkpoint has moved, the consumer is slow or catching up. " +
			"If it has not, the owner hangs or saves no checkpoints: take a dump of its stacks, and then restart it.",
	},
	mayStandStill: {
		Well, "may stand still",
		"A record has waited for over 6 minutes, though for less than -max-lag. One look does not show whether the checkpoint moves.",
		"Look again in a minute. If it has not moved, the shard stands still, and the alert KinesisShardStandsStill is right.",
	},
	pastRetention: {
		Well, "past retention",
		"The checkpoint is as old as the stream's retention, or older. Any record that came just after it has expired.",
		"If the shard is also behind, raise the retention now. If it has only been idle, nothing is lost.",
	},
	expiredUnfinished: {
		Well, "",
		"The table has an unfinished lease for a shard that the stream does not have.",
		"Either the shard has passed the retention, and any records left in it are lost, or the table is another stream's.",
	},
	closedWithoutARow: {
		Well, "",
		"The shard is closed and has no row. This library deletes the row of a finished shard, but it also never takes a closed shard that has none. " +
			"So the table does not show whether the shard was read.",
		"If the consumer was running for as long as the shard was open, it was. If not, its records were skipped.",
	},
	waitsForParent: {
		Well, "waits for a parent",
		"The shard waits until its parents are finished.",
		"That passes by itself, unless a parent is in trouble.",
	},
	ownerUnproven: {
		CannotTell, "no sign of the owner",
		"The table does not show whether the owner is alive. No renewal of its lease was seen.",
		"The Java KCL renews a lease about every 3 s, unless its failoverTimeMillis is raised. If it is not, check that the workers run.",
	},
	ownerMayBeIdle: {
		CannotTell, "no sign of the owner",
		"The owner has not written the row for 5 minutes. Twitch's kinsumer writes it only with a new checkpoint, so the shard may be idle.",
		"Add -lag, to see whether records wait.",
	},
	noOwnersInTable: {
		CannotTell, "",
		"This library's table holds only checkpoints, so it does not show whether anybody reads.",
		"Add -lag, to see whether the checkpoints keep up. With harlow's consumer groups, add -consumer-group-table.",
	},
	noCheckpointsInTable: {
		CannotTell, "",
		"The table holds the leases of harlow's consumer groups, and none of their checkpoints.",
		"Give the checkpoints' table as -lease-table, and this one as -consumer-group-table.",
	},
	noCheckpoint: {
		CannotTell, "no checkpoint",
		"The shard has no checkpoint, so its lag is counted from its oldest record. That is too much if the consumer began at LATEST.",
		"If records have come since the consumer began, check why it has saved no checkpoint.",
	},
	notTried: {CannotTell, "not checked", "", ""},
}

func (s *survey) explain(found map[fault][]string) (findings []Finding) {
	for _, f := range slices.Sorted(maps.Keys(found)) {
		w := words[f]
		switch {
		case f == notTried:
			findings = append(findings, s.explainFailures()...)
		case len(found[f]) > 0:
			findings = append(findings, Finding{Message: w.message, Remedy: w.remedy, Shards: found[f], verdict: w.verdict})
		}
	}
	for _, gap := range s.gaps {
		findings = append(findings, Finding{Message: redact.Text(gap.Error()), verdict: CannotTell})
	}
	return findings
}

// explainFailures has a finding for each way in which calls about shards have failed.
func (s *survey) explainFailures() (findings []Finding) {
	index := map[[2]string]int{}
	for _, id := range slices.Sorted(maps.Keys(s.shards)) {
		failure := s.shards[id].failure
		if failure == nil || s.shards[id].Finished {
			continue
		}
		way := [2]string{failure.Operation, failure.Code}
		if _, known := index[way]; !known {
			index[way] = len(findings)
			message := "The checkpoint could not be checked. " + strings.TrimSuffix(failure.String(), ".") + "."
			findings = append(findings, Finding{Message: message, Remedy: failure.Remedy, verdict: CannotTell})
		}
		findings[index[way]].Shards = append(findings[index[way]].Shards, redact.Text(id))
	}
	return findings
}
