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
	"github.com/kclguard/kclguard/internal/redact"
	"github.com/kclguard/kclguard/internal/shards"
)

const (
	checkpointerAdvice = "Give the checkpointer (the KCL's through WithCheckpointer and WithDynamoDB) a client built from the wrapped config."
	tableAdvice        = checkpointerAdvice + " Check Config.LeaseTable, or leave it out. A checkpointer that uses no table must have none."
	streamAdvice       = "No Kinesis call on the stream was seen: give the consumer (the KCL through WithKinesis) a client built from the wrapped config, " +
		"and check Config.Stream. DynamoDB Streams is not served."

	stuckRemedy      = "Restart the worker: the Go KCL never takes such a shard again. Supervise does that by itself, unless another shard hangs."
	sameNameRemedy   = "A restart has not cured it, since the new worker has the old one's name. The worker needs a new ID: build the KCL's config inside the factory, with a worker ID that is new each time."
	uncuredRemedy    = "A restart has not cured it, so the worker is not stopped for it again. Remove the cause, and then restart the worker under a new ID."
	peerRemedy       = " In a fleet a peer may have taken the shard meanwhile, which AssignedTo in its lease shows. The guard checks that unless Config.DisableProbes is set."
	notResumedRemedy = "The Go KCL takes one shard at each sync, so give it time. If this lasts, check that the new worker has a new ID, and room under MaxLeasesForWorker."

	shardEndRemedy = "Have the record processor call Checkpoint(nil) when it is shut down with TERMINATE. That writes SHARD_END, which the shard's children wait for."
	limitRemedy    = "Check that the workers together may hold every shard: raise MaxLeasesForWorker, or add a worker. Children that wait count towards that limit."
	overRemedy     = "That call has not failed lately. The Go KCL takes one shard at each sync, so give it time. "
	idleRemedy     = "Take a goroutine dump, and restart the consumer. If it is meant to read nothing, call Guard.SetStandby. If it pauses this long, raise Config.MaxBatchTime."
	silentRemedy   = "Supervise replaces it. If this comes again, take a goroutine dump before the stop, to see where the consumer waits after an error. It should retry, or return the error."
	goneRemedy     = "Restart the consumer, and have it start a reader again when one ends."
	leasedRemedy   = "No peer can take the shard meanwhile. Restart the consumer, and have it give a lease up when that shard's reader ends or does not start."
	childRemedy    = "Have the consumer open the ChildShards of a shard's last read, at TRIM_HORIZON."
	sharingRemedy  = " If another process reads the shard, call Guard.SetStandby(false) whenever shards change hands."
)

// Setting is what a finding is explained against.
type Setting struct {
	Stream, LeaseTable string
	MaxBatchTime       time.Duration
	ProbeLeases        bool
	shards.Sightings
}

// words is what is said of a finding.
type words struct {
	symptom                health.Symptom
	brief, message, remedy string
}

// subject is a finding, with all that its words are made of.
type subject struct {
	judge.Trouble
	Setting
	shard       string
	failure     string // the failed call that has caused it, if any
	causeRemedy string
	denied      bool // that call was
}

// Explain completes p, which holds the diagnosis of the finding's cause. CauseRemedy is
// that cause's, if it has one. The brief text stays the same while the finding lasts.
func Explain(p health.Problem, t judge.Trouble, causeRemedy string, setting Setting) (_ health.Problem, brief string) {
	s := subject{Trouble: t, Setting: setting, shard: p.Shard, causeRemedy: causeRemedy, denied: p.Kind != ""}
	if t.Err != nil {
		s.failure = p.Operation + " failed with " + cmp.Or(p.Code, "an error")
	}
	w := s.words()
	p.Diagnosis = diagnosis.Diagnosis{
		Service: p.Service, Operation: p.Operation, Target: p.Target, Code: p.Code, RequestID: p.RequestID,
		Message: w.message + Expiry(t.ExpiresAt), Remedy: w.remedy,
	}
	p.Symptom = w.symptom
	p.Stuck = t.Finding == shards.Stuck
	p.ExpiresAt = t.ExpiresAt
	p.SequenceNumber = redact.Text(t.Records.First)
	if t.Stack != nil {
		p.Stack = t.Stack.Text
	}
	return p, w.brief
}

func (s subject) words() words {
	switch s.Finding {
	case shards.Hung:
		return s.hung()
	case shards.Unsaved:
		return s.unsaved()
	case shards.Slow:
		return s.slow()
	case shards.Repeated:
		return s.repeated()
	case shards.Stuck:
		return s.stuck()
	case shards.NotResumed:
		return s.unread("The worker was restarted because "+s.shard+" was stuck, and has not read it yet.", notResumedRemedy)
	case shards.NeverFinished:
		w := s.unread(s.shard+" is read to its end again and again, but is never marked finished, so its children are unread.", shardEndRemedy)
		w.brief = s.shard + " is never marked SHARD_END"
		return w
	case shards.NoReader:
		return s.noReader()
	case shards.ReaderGone:
		return s.readerGone()
	case shards.FellSilent:
		return s.unread("The consumer has no batch in hand, and has made no call since "+s.failure+".", silentRemedy)
	case shards.ReadsNothing:
		return s.readsNothing()
	case shards.Behind:
		return s.behind()
	default:
		return s.unwatched()
	}
}

// Expiry says how long the operator has, after a space. It is empty for a zero time.
func Expiry(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return " Unread records begin to expire at " + at.Format(time.RFC3339) + "."
}

func (s subject) unread(message, remedy string) words {
	return words{symptom: health.Unread, brief: cmp.Or(s.shard, "the stream") + " is unread", message: message, remedy: remedy}
}

func (s subject) stuck() words {
	cause := strings.TrimPrefix(s.failure+", and its name was left on the lease", ", and ")
	w := s.unread("The worker believes that it owns "+s.shard+", but does not read it: "+cause+".", s.stuckAdvice())
	w.brief = fmt.Sprintf("%s is stuck (%s) and needs a restart of the worker", s.shard, cause)
	if s.Restarted {
		w.brief += " under a new ID"
	}
	if !s.denied && s.causeRemedy != "" { // a denial may long be over, and is no missing permission
		w.remedy += " If that error comes again: " + s.causeRemedy
	}
	return w
}

func (s subject) stuckAdvice() string {
	switch {
	case s.SameName:
		return sameNameRemedy
	case s.Restarted:
		return uncuredRemedy
	case s.ProbeLeases:
		return stuckRemedy
	default:
		return stuckRemedy + peerRemedy
	}
}

func (s subject) noReader() words {
	why, remedy := "its lease is free", limitRemedy
	switch {
	case s.CauseIsOver:
		why = "it has not been read since " + s.failure
		remedy = overRemedy + limitRemedy
	case s.failure != "":
		why = s.failure
		remedy = cmp.Or(s.causeRemedy, "Look up that error in the API reference of the call.")
	case s.Owner != "":
		why = "the lease of " + redact.Text(s.Owner) + " has run out"
	}
	if s.Awaited {
		why += ", and its children wait for it"
	}
	return s.unread("Nobody reads "+s.shard+": "+why+".", remedy)
}

// readsNothing gives no remedy for the cause. If the call still fails, that is a problem of its own.
func (s subject) readsNothing() words {
	return s.unread(fmt.Sprintf("The consumer has read no shard for %v%s.", s.MaxBatchTime, s.sinceFailure()), idleRemedy)
}

// sinceFailure ends a sentence with the failed call, if there is one.
func (s subject) sinceFailure() string {
	if s.failure == "" {
		return ""
	}
	return ", since " + s.failure
}

func (s subject) readerGone() words {
	if s.Leased {
		message := fmt.Sprintf("The worker renews the lease of %s, but has not read it for %v%s.", s.shard, s.MaxBatchTime, s.sinceFailure())
		return s.unread(message, leasedRemedy)
	}
	if s.NeverOpened {
		return s.unread("The consumer has read the parent of "+s.shard+" to its end, and has not opened it.", childRemedy+sharingRemedy)
	}
	message := fmt.Sprintf("The consumer has not read %s for %v%s.", s.shard, s.MaxBatchTime, s.sinceFailure())
	return s.unread(message, goneRemedy+sharingRemedy)
}

func (s subject) unwatched() words {
	var messages, remedies []string
	if !s.SawStream {
		messages = append(messages, noCallTo("stream "+s.Stream, s.OtherStreams))
		remedies = append(remedies, streamAdvice)
	}
	if s.MissesTable && s.LeaseTable != "" {
		messages = append(messages, noCallTo("the lease table "+s.LeaseTable, s.OtherLeases))
		remedies = append(remedies, tableAdvice)
	}
	return words{symptom: health.Unwatched, brief: "the worker's calls are unwatched", message: strings.Join(messages, " "), remedy: strings.Join(remedies, " ")}
}

func noCallTo(own string, others []string) string {
	message := "The guard has seen no call to " + own
	if len(others) > 0 {
		message += ", but has seen calls to " + redact.Text(strings.Join(others, ", "))
	}
	return message + "."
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
