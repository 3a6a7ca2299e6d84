package judge

import (
	"cmp"
	"slices"
	"time"

	"github.com/kclguard/kclguard/codes"
)

// Question asks whether a call is allowed.
type Question struct {
	Call Call
	// Needed is set if the consumer cannot do without the call.
	Needed bool
	// Due, unless zero, is when an answer would decide a failure.
	Due time.Time
	// KMS is set if the read must be repeated as it was, to meet the same records.
	KMS bool
}

// Questions is what probes should find out.
type Questions struct {
	// Denied holds the calls that are denied. If one is needed, the worker may no
	// longer get to its other calls, so those are in question too.
	Denied []Question
	// Leases names the shards whose lease is to be read with GetLease, the one that has
	// waited longest first.
	Leases   []string
	GetLease Call
}

// Questions returns what is in question now.
func (j *Judge) Questions() (q Questions) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range j.streaks {
		if s.shown && s.Class.Terminal() && j.Owns(s.Call) {
			question := Question{Call: s.Call, Needed: s.Role != Absorbed, KMS: s.Class.Kind == codes.KMS}
			if question.Needed && !s.deniedSince.IsZero() {
				question.Due = s.deniedSince.Add(j.Threshold)
			}
			q.Denied = append(q.Denied, question)
		}
	}
	e := j.awaited
	if e.pending() && e.AllowedAt.IsZero() && !slices.ContainsFunc(q.Denied, func(other Question) bool { return other.Call == e.Call }) {
		q.Denied = append(q.Denied, Question{Call: e.Call, Needed: true, KMS: e.Kind == codes.KMS})
	}

	var due []*shard
	for _, s := range j.shards.byID {
		if s.toProbe && !j.worker.over {
			due = append(due, s)
		}
	}
	slices.SortFunc(due, func(a, b *shard) int { return cmp.Compare(a.lastProbe, b.lastProbe) })
	for _, s := range due {
		q.Leases = append(q.Leases, s.id)
	}
	q.GetLease = Call{Service: DynamoDB, Operation: getItem, Name: j.leaseTable()}
	return q
}

// Position returns where the worker last was on a shard: at the tip, if that is not known.
func (j *Judge) Position(id string) Position {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch s := j.shards.byID[id]; {
	case s != nil && s.lastRecord != "":
		return after(s.lastRecord)
	case s != nil && s.openedAt != nil:
		return *s.openedAt
	default:
		return Position{Type: Latest}
	}
}

func after(sequenceNumber string) Position {
	return Position{Type: "AFTER_SEQUENCE_NUMBER", SequenceNumber: sequenceNumber}
}
