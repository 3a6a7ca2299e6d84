// Package survey holds a stream's shards against a consumer's table, for the command kclguard status.
//
// It reads the table (table.go) and the stream (stream.go), decides each shard's state (state.go),
// and says what is wrong (findings.go). It writes nothing.
package survey

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/diagnosis"
	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/lease"
	"github.com/kclguard/kclguard/internal/redact"
)

// Config says what to survey. The stream and the tables are names or ARNs.
type Config struct {
	Kinesis  *kinesis.Client
	DynamoDB *dynamodb.Client

	Stream, Table string
	// GroupTable is that of harlow's consumer groups, if they have one of their own.
	GroupTable string
	// Application chooses among those in a table. It may be empty if there is only one.
	Application string

	// Lag has a record read after each checkpoint. MaxLag is the most that is well.
	Lag    bool
	MaxLag time.Duration

	// Progress is told what is under way, and how far it has got. It may run on several goroutines at once.
	Progress func(step, count string)
}

// State is a shard's, as far as its table shows.
type State string

// The states.
const (
	Reading State = "reading" // its owner renews its lease
	Unread  State = "unread"
	Waiting State = "waiting" // for a parent
	Unknown State = "unknown"
)

// Verdict is about the whole consumer. A greater one outweighs a lesser.
type Verdict int

// The verdicts.
const (
	Well Verdict = iota
	CannotTell
	InTrouble
)

// Report is the result of a survey. All its text is safe to show.
type Report struct {
	Verdict Verdict
	Library string
	// Rows has the unfinished shards, the worst first.
	Rows     []Row
	Findings []Finding
}

// Row is an unfinished shard.
type Row struct {
	Shard      string    `json:"shard"`
	State      State     `json:"state"`
	Owner      string    `json:"owner,omitempty"`
	Checkpoint string    `json:"checkpoint,omitempty"`
	LagSeconds *float64  `json:"lag_seconds,omitempty"`
	ExpiresAt  time.Time `json:"expires_at,omitzero"`

	// Notes name its findings in a few words each.
	Notes   []string `json:"-"`
	Verdict Verdict  `json:"-"`
}

// survey is one run.
type survey struct {
	Config
	layout *lease.Layout
	shards map[string]*shard
	// seesCheckpoints is set if some row is of a kind that has one.
	seesCheckpoints bool
	mostRenewals    int           // of any lease's counter
	retention       time.Duration // zero unless it was asked for, and given
	// expired are the shards whose rows are unfinished, and which the stream no longer has.
	expired []string
	// gaps are the errors that have left a question open about the whole consumer.
	gaps []error
}

// Run returns an error if it cannot read the stream's shards or the table. What else it cannot
// find out, even for lack of time, is among the findings.
func Run(ctx context.Context, cfg Config) (Report, error) {
	s := &survey{Config: cfg}
	// The table comes first, so that the listing knows every shard and every end that it names.
	rows, err := s.readTables(ctx)
	if err != nil {
		return Report{}, err
	}
	if err := s.listShards(ctx); err != nil {
		return Report{}, err
	}
	for _, r := range rows {
		s.take(r)
	}
	s.findFinished()
	if s.Lag {
		s.readRetention(ctx)
	}
	s.tryCheckpoints(ctx)
	s.watchCounters(ctx)
	return s.report(), nil
}

func (s *survey) report() Report {
	r := Report{Library: s.layout.Library}
	found := map[fault][]string{}
	for _, id := range slices.Sorted(maps.Keys(s.shards)) {
		sh := s.shards[id]
		if sh.finished {
			continue
		}
		state, faults := s.judge(sh)
		row := s.rowOf(sh, state)
		for _, f := range faults {
			found[f] = append(found[f], row.Shard)
			if note := words[f].note; note != "" {
				row.Notes = append(row.Notes, note)
			}
			row.Verdict = max(row.Verdict, words[f].verdict)
		}
		r.Rows = append(r.Rows, row)
	}
	found[expiredUnfinished] = slices.Sorted(slices.Values(s.expired))

	slices.SortStableFunc(r.Rows, worstFirst)
	r.Findings = s.explain(found)
	for _, f := range r.Findings {
		r.Verdict = max(r.Verdict, f.verdict)
	}
	return r
}

func (s *survey) rowOf(sh *shard, state State) Row {
	row := Row{Shard: redact.Text(sh.id), State: state, Owner: redact.Text(sh.entry.Owner), Checkpoint: redact.Text(sh.entry.Checkpoint)}
	if sh.measured {
		seconds := sh.lag.Truncate(time.Second).Seconds()
		row.LagSeconds = &seconds
	}
	if !sh.oldest.IsZero() && s.retention > 0 {
		row.ExpiresAt = sh.oldest.Add(s.retention).UTC().Truncate(time.Second)
	}
	return row
}

func worstFirst(a, b Row) int {
	order := []State{Unread, Unknown, Waiting, Reading}
	lag := func(r Row) float64 { return *cmp.Or(r.LagSeconds, new(float64)) }
	byState := cmp.Compare(slices.Index(order, a.State), slices.Index(order, b.State))
	return cmp.Or(cmp.Compare(b.Verdict, a.Verdict), byState, cmp.Compare(lag(b), lag(a)))
}

// callError is a failed call, with its remedy.
type callError struct{ diagnosis.Diagnosis }

func (e *callError) Error() string { return strings.TrimSuffix(e.String(), ".") + ". " + e.Remedy }

func explain(service, operation, resource string, err error) *callError {
	d := diagnosis.Explain(detector.Call{Service: service, Operation: operation, Name: arns.Name(resource)}, err, nil)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		d.Message = "the time limit has passed"
		d.Remedy = "Raise -timeout. If nothing answers, check the region, the endpoint and the network."
	case d.Action != "":
		d.Remedy += " For all that this command needs, run kclguard policy -for status."
	case d.Code == "ResourceNotFoundException" && service == detector.DynamoDB:
		d.Remedy = "Check the table's name, the region, and which account the credentials belong to."
	}
	return &callError{d}
}
