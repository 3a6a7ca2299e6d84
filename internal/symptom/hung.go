package symptom

import (
	"fmt"
	"time"

	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/redact"
)

const (
	timeoutRemedy = "Give the call in which it waits a timeout."
	dumpRemedy    = "Take a goroutine dump to see where the record processor waits, and give that call a timeout."
	restartRemedy = " If what it waits for will not come back, restart the process. The new reader gets the same records."
	slowRemedy    = " If batches can take this long, raise Config.MaxBatchTime."

	unsavedRemedy = "Look at the processor's log: it may be dropping records, or a writer behind it may hang. " +
		"If records were dropped, restart the process before the next checkpoint passes over them. The new reader then gets them again. " +
		"If checkpoints can be this far apart, raise Config.MaxBatchTime."
	outlastsRemedy = " Each batch takes longer than the 5 minutes for which its iterator lasts, and then comes again. " +
		"Save checkpoints within a batch, or read fewer records at once (" + limitAdvice + "). If one record is at fault, that also shows which."
)

func (s subject) hung() words {
	remedy := dumpRemedy
	if s.place() != "" {
		remedy = timeoutRemedy
	}
	return words{
		symptom: health.Hung,
		brief:   s.shard + " is hung",
		message: fmt.Sprintf("The worker holds %s, but has not come back for more records in %v.", s.shard, s.MaxBatchTime) + s.place() + s.records("It has in hand"),
		remedy:  remedy + restartRemedy + slowRemedy,
	}
}

func (s subject) unsaved() words {
	message := "The worker goes on reading " + s.shard + ", but its checkpoint has stood still for longer than usual."
	if s.Records.Passed != "" {
		message += " The last is " + redact.Text(s.Records.Passed) + "."
	}
	if !s.Records.Arrival.IsZero() {
		message += " The records that have arrived since " + s.Records.Arrival.Format(time.RFC3339) + " have none."
	}
	return words{symptom: health.Hung, brief: "the checkpoint of " + s.shard + " stands still", message: message, remedy: unsavedRemedy}
}

func (s subject) repeated() words {
	remedy := s.howToGetPast() + " If no record is at fault, save a checkpoint before the reader ends."
	if s.OutlastsIterator && s.Records.First != s.Records.Last {
		remedy = outlastsRemedy
	}
	return words{
		symptom: health.Hung,
		brief:   s.shard + " gets no further",
		message: fmt.Sprintf("%s is opened again and again, and has got no further in %v.", s.shard, s.MaxBatchTime) + s.place() + s.records("No reader gets past"),
		remedy:  "A restart will not help." + remedy,
	}
}

// Each of these begins with a space, unless it is empty.

func (s subject) place() string {
	if s.Stack == nil || s.Stack.Function == "" {
		return ""
	}
	return " Its reader waits in " + s.Stack.Function + "."
}

func (s subject) records(lead string) string {
	first, last := redact.Text(s.Records.First), redact.Text(s.Records.Last)
	if first == "" {
		return ""
	}
	arrived := ""
	if !s.Records.Arrival.IsZero() {
		arrived = ", which arrived at " + s.Records.Arrival.Format(time.RFC3339)
	}
	if first == last {
		return fmt.Sprintf(" %s record %s%s.", lead, first, arrived)
	}
	text := fmt.Sprintf(" %s the records up to %s. The first is %s%s.", lead, last, first, arrived)
	if s.Records.Passed != "" {
		text += " Those up to " + redact.Text(s.Records.Passed) + " are processed."
	}
	return text
}

// howToGetPast names a checkpoint only if that skips a single record.
func (s subject) howToGetPast() string {
	if s.Records.First == "" || s.Records.First != s.Records.Last {
		return " Have the processor set the record at fault aside. The runbook shows how to find and skip it."
	}
	return " Have the processor set that record aside. To skip it now, stop every worker, and set the shard's checkpoint to " +
		redact.Text(s.Records.First) + ". The runbook has the commands."
}
