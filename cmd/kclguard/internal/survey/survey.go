// Package survey holds a stream's shards against a consumer's table, for the command kclguard status.
//
// It tries each checkpoint (checkpoints.go), sees whose leases are renewed (counters.go), decides each
// shard's state (state.go), and says what is wrong (findings.go). It writes nothing.
package survey

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/kclguard/kclguard/cmd/kclguard/internal/source"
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
	// MayStandStill is set if a record has waited for as long as the alerts allow a shard to stand still.
	MayStandStill bool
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
	*source.Consumer
	table        source.Table
	shards       map[string]*shard
	mostRenewals int           // of any lease's counter
	retention    time.Duration // zero unless it was asked for, and given
	// gaps are the errors that have left a question open about the whole consumer.
	gaps []error
}

// shard is all that was found out about one.
type shard struct {
	*source.Shard
	latest   lease.Entry // its row, if its counter has risen since the table was first read
	renewals int         // of those rises
	// passedOver is set if it has records left, though the consumer has gone on to its children.
	passedOver bool

	refused bool              // Kinesis does not take its checkpoint
	failure *source.CallError // of a call that has left a question open

	measured bool
	lag      time.Duration
	oldest   time.Time // the arrival of the first record after the checkpoint, if there is one
	atEnd    bool      // it is closed, and has no such record
	// reach is how far behind the tip the first read was, even if it was empty.
	reach time.Duration
}

// Run returns an error if it cannot read the stream's shards or the table. What else it cannot
// find out, even for lack of time, is among the findings.
func Run(ctx context.Context, cfg Config) (Report, error) {
	stream := source.Stream{Client: cfg.Kinesis, Name: cfg.Stream, Command: "status"}
	table := source.Table{Client: cfg.DynamoDB, Stream: stream, Name: cfg.Table, Groups: cfg.GroupTable, Application: cfg.Application}
	s := &survey{Config: cfg, table: table, shards: map[string]*shard{}}
	contents, err := table.Read(ctx, s.counting("Reading the table"))
	if err != nil {
		return Report{}, err
	}
	listed, err := stream.List(ctx, s.counting("Listing the shards"))
	if err != nil {
		return Report{}, err
	}
	s.Consumer = source.Match(contents, listed)
	for id, sh := range s.Shards {
		s.shards[id] = &shard{Shard: sh}
	}

	if s.Lag {
		if s.retention, err = stream.Retention(ctx); err != nil {
			s.gaps = append(s.gaps, err)
		}
	}
	s.tryCheckpoints(ctx)
	s.watchCounters(ctx)
	return s.report(), nil
}

// counting returns what shows the progress of a step.
func (s *survey) counting(step string) func(count int) {
	return func(count int) { s.Progress(step, strconv.Itoa(count)) }
}

func (s *survey) report() Report {
	r := Report{Library: s.Layout.Library}
	found := map[fault][]string{}
	for _, id := range slices.Sorted(maps.Keys(s.shards)) {
		sh := s.shards[id]
		if sh.Finished {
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
	found[expiredUnfinished] = slices.Sorted(slices.Values(s.Expired))

	found[closedWithoutARow] = s.leftWithoutARow()
	r.MayStandStill = len(found[mayStandStill]) > 0

	slices.SortStableFunc(r.Rows, worstFirst)
	r.Findings = s.explain(found)
	for _, f := range r.Findings {
		r.Verdict = max(r.Verdict, f.verdict)
	}
	return r
}

func (s *survey) rowOf(sh *shard, state State) Row {
	row := Row{Shard: redact.Text(sh.ID), State: state, Owner: redact.Text(sh.Entry.Owner), Checkpoint: redact.Text(sh.Entry.Checkpoint)}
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
