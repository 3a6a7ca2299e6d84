// Package symptom puts the findings of the progress rule into words, as package
// diagnosis does the errors of AWS.
package symptom

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/kclguard/kclguard/diagnosis"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/judge"
	"github.com/kclguard/kclguard/internal/judge/progress"
	"github.com/kclguard/kclguard/internal/redact"
)

// TableAdvice is for a guard that has seen no call to the lease table.
const TableAdvice = "No DynamoDB call on the lease table was seen: give WithDynamoDB a client built from the wrapped config, " +
	"and check Config.LeaseTable. With a custom checkpointer, ignore this."

const (
	streamAdvice = "No Kinesis call on the stream was seen: give the consumer (the KCL through WithKinesis) a client built from the wrapped config, " +
		"and check Config.Stream. DynamoDB Streams is not served."
	hungRemedy = "Take a goroutine dump to see where the record processor waits. A new process cures it. If batches can take this long, raise Config.MaxBatchTime."

	stuckRemedy    = "Restart the worker: the Go KCL never takes such a shard again. Config.StopWhenStuck with Supervise does that by itself."
	sameNameRemedy = "A restart has not cured it, since the new worker has the old one's name. The worker needs a new ID: build the KCL's config inside the factory, with an empty worker ID."
	uncuredRemedy  = "A restart has not cured it, so the worker is not stopped for it again. Remove the cause, and then restart the worker under a new ID."
	peerRemedy     = " In a fleet a peer may have taken the shard meanwhile, which AssignedTo in its lease shows. Config.Probe checks that."

	shardEndRemedy = "Have the record processor call Checkpoint(nil) when it is shut down with TERMINATE. That writes SHARD_END, which the shard's children wait for."
	limitRemedy    = "Check that the workers together may hold every shard: raise MaxLeasesForWorker, or add a worker. Children that wait count towards that limit."
	idleRemedy     = "Take a goroutine dump, and restart the consumer. If it is meant to read nothing, call Guard.SetStandby. If it pauses this long, raise Config.MaxBatchTime."
	behindRemedy   = "Process records faster, or add shards or workers. To gain time, raise the stream's retention."
)

// Setting is what a finding is explained against.
type Setting struct {
	Stream, LeaseTable string
	MaxBatchTime       time.Duration
	ProbeLeases        bool
	progress.Sightings
}

// Explain completes p, which holds the diagnosis of the finding's cause. CauseRemedy is
// that cause's, if it has one. The brief text stays the same while the finding lasts.
func Explain(p health.Problem, t judge.Trouble, causeRemedy string, s Setting) (_ health.Problem, brief string) {
	shard, failure := p.Shard, ""
	if t.Err != nil {
		failure = p.Operation + " failed with " + cmp.Or(p.Code, "an error")
	}
	symptom, message, remedy := health.Unread, "", ""
	switch t.Finding {
	case progress.Hung:
		symptom, brief, remedy = health.Hung, shard+" is hung", hungRemedy
		message = fmt.Sprintf("The worker holds %s, but has not come back for more records in %v.", shard, s.MaxBatchTime)
	case progress.Stuck:
		cause := strings.TrimPrefix(failure+", and its name was left on the lease", ", and ")
		brief = fmt.Sprintf("%s is stuck (%s) and needs a restart of the worker", shard, cause)
		message, remedy = "The worker believes that it owns "+shard+", but does not read it: "+cause+".", stuckAdvice(t, s)
		if t.Restarted {
			brief += " under a new ID"
		}
		if p.Kind == "" && causeRemedy != "" { // a denial may long be over, and is no missing permission
			remedy += " To keep it from happening again: " + causeRemedy
		}
	case progress.NeverFinished:
		brief, remedy = shard+" is never marked SHARD_END", shardEndRemedy
		message = shard + " is read to its end again and again, but is never marked finished, so its children are unread."
	case progress.NoReader:
		brief = shard + " is unread"
		message, remedy = noReader(t, shard, failure, causeRemedy)
	case progress.ReadsNothing:
		brief, remedy = cmp.Or(shard, "the stream")+" is unread", strings.TrimSpace(causeRemedy+" "+idleRemedy)
		message = fmt.Sprintf("The consumer has read no shard for %v.", s.MaxBatchTime)
	case progress.Behind:
		symptom, brief, remedy = health.Behind, shard+" is behind, and is not catching up", behindRemedy
		message = fmt.Sprintf("%s is %v behind, and is not catching up.", shard, t.Lag.Round(time.Second))
	default:
		symptom, brief = health.Unwatched, "the worker's calls are unwatched"
		message, remedy = unwatched(s)
	}
	p.Diagnosis = diagnosis.Diagnosis{
		Service: p.Service, Operation: p.Operation, Target: p.Target, Code: p.Code, RequestID: p.RequestID,
		Message: message + Expiry(t.ExpiresAt), Remedy: remedy,
	}
	p.Symptom, p.Stuck, p.ExpiresAt = symptom, t.Finding == progress.Stuck, t.ExpiresAt
	return p, brief
}

// Expiry says how long the operator has, after a space. It is empty for a zero time.
func Expiry(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return " Unread records begin to expire at " + at.Format(time.RFC3339) + "."
}

func stuckAdvice(t judge.Trouble, s Setting) string {
	switch {
	case t.SameName:
		return sameNameRemedy
	case t.Restarted:
		return uncuredRemedy
	case s.ProbeLeases:
		return stuckRemedy
	default:
		return stuckRemedy + peerRemedy
	}
}

func noReader(t judge.Trouble, shard, failure, causeRemedy string) (message, remedy string) {
	why := "its lease is free"
	if remedy = limitRemedy; t.Owner != "" {
		why = "the lease of " + redact.Text(t.Owner) + " has run out"
	}
	if failure != "" {
		why, remedy = failure, cmp.Or(causeRemedy, "Look up that error in the API reference of the call.")
	}
	if t.Awaited {
		why += ", and its children wait for it"
	}
	return "Nobody reads " + shard + ": " + why + ".", remedy
}

func unwatched(s Setting) (message, remedy string) {
	describe := func(own string, others []string, advice string) {
		if message += " The guard has seen no call to " + own; len(others) > 0 {
			message += ", but has seen calls to " + redact.Text(strings.Join(others, ", "))
		}
		message, remedy = message+".", remedy+" "+advice
	}
	if !s.SawStream {
		describe("stream "+s.Stream, s.OtherStreams, streamAdvice)
	}
	if s.MissesTable {
		describe(strings.TrimSpace("the lease table "+s.LeaseTable), s.OtherLeases, TableAdvice)
	}
	return strings.TrimSpace(message), strings.TrimSpace(remedy)
}

// Gap says, after a space, how to start a new process without skipping records. It is
// empty if no shard is exposed.
func Gap(shards []string, from time.Time) string {
	const most = 20
	if len(shards) == 0 {
		return ""
	}
	names := redact.Text(strings.Join(shards[:min(len(shards), most)], ", "))
	if len(shards) > most {
		names += fmt.Sprintf(" and %d more", len(shards)-most)
	}
	return fmt.Sprintf(" No checkpoint is saved for %s, so a new process that starts at LATEST will skip records. "+
		"To leave no gap, start it with the initial position AT_TIMESTAMP %s, or TRIM_HORIZON.", names, from.UTC().Format(time.RFC3339))
}
