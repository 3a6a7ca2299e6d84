package symptom

import (
	"fmt"

	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/redact"
	"github.com/kclguard/kclguard/internal/shards"
)

const (
	processorRemedy = "Make the record processor faster, or have it handle a batch's records in parallel. " +
		"A shard has one reader, so more workers help only if this one is short of CPU. More shards help if the partition keys spread."
	readsRemedy = "All polling consumers of a shard share its five reads and 2 MB a second. " +
		"Give this one enhanced fan-out, or have the others read less often. If no read is throttled, check the network to Kinesis."
	emptyRemedy = "The shard was opened at an old checkpoint or time, and Kinesis walks from there to the next record. The record processor is not the cause. " +
		"Leave the consumer running, since a restart begins the walk again. Have it read on at once while MillisBehindLatest is above 0."
	writerRemedy    = "Make whatever writes the records and saves the checkpoints faster. Limit its queue, so that the backlog stays in the stream."
	limitAdvice     = "MaxRecords in the KCL, Limit in GetRecords"
	retentionRemedy = " To gain time, raise the stream's retention."
)

func (s subject) behind() words {
	cause, remedy := " Its reader is far ahead of its checkpoint, so the records wait in the application.", writerRemedy
	if s.Pace.Use != shards.Queueing {
		var use string
		use, remedy = explainPace(s.Pace)
		cause = fmt.Sprintf(" %d%% of the time goes into %s.", s.Pace.Percent, use)
	}
	return words{
		symptom: health.Behind,
		brief:   s.shard + " is behind, and is not catching up",
		message: fmt.Sprintf("%s is %v behind, and is not catching up.", s.shard, s.Lag) + loss(s.Pace) + cause,
		remedy:  remedy + retentionRemedy,
	}
}

// loss begins with a space, unless it is empty.
func loss(pace shards.Pace) string {
	minutes := pace.LossPerHour.Minutes()
	switch {
	case !pace.LossIsKnown:
		return ""
	case minutes < 2:
		return " The lag stays about the same."
	default:
		return fmt.Sprintf(" The lag grows by about %.0f minutes an hour.", minutes)
	}
}

func (s subject) slow() words {
	message := fmt.Sprintf("The reader of %s has been in one batch for over %v. At the pace of its last batch, it needs that long.", s.shard, s.MaxBatchTime)
	return words{
		symptom: health.Behind,
		brief:   s.shard + " is in a long batch",
		message: message + s.place() + s.records("It has in hand"),
		remedy:  "Leave the consumer running. Save checkpoints within a batch, or read fewer records at once (" + limitAdvice + "). " + processorRemedy,
	}
}

func explainPace(pace shards.Pace) (use, remedy string) {
	switch pace.Use {
	case shards.SmallBatches:
		return fmt.Sprintf("batches that are too small: reads come as often as Kinesis allows, and return their limit of %d records", pace.FullAt),
			"Raise that limit (" + limitAdvice + ")."
	case shards.EmptyReads:
		return "empty reads, and the pauses after them", emptyRemedy
	case shards.Fetching:
		use = "slow or throttled reads"
		if pace.FailsWith != "" {
			use += ", and one has failed with " + redact.Text(pace.FailsWith)
		}
		return use, readsRemedy + limitRemedyIf(pace)
	default:
		return "the record processor, or pauses between reads", processorRemedy + limitRemedyIf(pace)
	}
}

func limitRemedyIf(pace shards.Pace) string {
	if pace.FullAt == 0 {
		return ""
	}
	return fmt.Sprintf(" Reads return their limit of %d records. If a batch has a fixed cost or a pause, raise that limit (%s).", pace.FullAt, limitAdvice)
}
