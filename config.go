package kclguard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/judge"
	"github.com/kclguard/kclguard/internal/scope"
	"github.com/kclguard/kclguard/internal/timing"
)

// Config configures a [Guard]. Only Stream is required.
type Config struct {
	// Stream is the name or ARN of the stream that the consumer reads. A guard
	// serves one stream, and ignores the reads of others. If the process also reads one
	// of the same name in another account, give the ARN.
	Stream string

	// LeaseTable is the name or ARN of the consumer's lease table. Empty means that the
	// guard learns it: it is the table whose items are leases or checkpoints of the stream.
	// A denial on any other table never stops the consumer. If a table is named, the metrics
	// have it as a label, and a KCL is degraded unless the guard sees calls to it.
	LeaseTable string

	// OtherTables names further tables of the consumer's own, which count as the
	// lease table does.
	OtherTables []string

	// DisableProbes keeps the guard from making any call of its own. By default, while
	// something is wrong, it asks AWS with harmless calls whether a denial still holds.
	// Without them it can take two short outages for a long one, and a standby can stay
	// failed after access is back, unless [SuperviseConfig.Ready] is set.
	DisableProbes bool

	// OnFailure is called once per failure, with or without Run, on a goroutine of
	// its own whose pprof label "stream" names the stream. Its context ends at
	// Close. It may call any method of the guard, and it may call the worker's
	// Shutdown, though Run and Supervise do that anyway. A panic in it is logged.
	// It may be nil.
	OnFailure func(context.Context, *Failure)

	// Logger gets the start and the end of each problem, and the failure. Nil means
	// [slog.Default].
	Logger *slog.Logger

	// Profile says which calls the consumer cannot do without, and how often it
	// syncs shards. Zero means [detector.GoKCL]. For a consumer that is no KCL, use
	// [detector.Generic].
	Profile detector.Profile

	// Threshold is how long a denial must last to be a failure. Zero means 2 minutes.
	Threshold time.Duration

	// MaxBatchTime is the longest that the worker takes for one batch, or from one checkpoint
	// to the next within a batch. A shard is reported after that long, which stops
	// nothing. It also limits how far back a shard is opened in place of LATEST. Zero means
	// 5 minutes.
	MaxBatchTime time.Duration

	// MaxLag is the lag below which no shard counts as behind. Zero means 15 minutes.
	MaxLag time.Duration

	// Retention is how long the stream keeps records, from which the status tells when
	// unread ones expire. Zero means that the guard asks AWS, once, when it first matters. Without
	// an answer it takes the least, 24 hours. It names no expiry once it has read an older record.
	Retention time.Duration

	// Codes says which error codes are denials. Nil means [codes.Default].
	Codes codes.Set

	// ShutdownTimeout is how long Run and Supervise wait for the worker to stop, before they
	// return without it. Zero means for as long as it moves: until MaxBatchTime has passed
	// with no new checkpoint. The platform's grace period is then the limit of a deploy.
	ShutdownTimeout time.Duration

	// Clock is the time source. Nil means the real one.
	Clock clock.Clock
}

// resolve fills in the defaults, but for the rules', and copies what the caller
// could change.
func (c *Config) resolve() error {
	if c.Stream == "" {
		return errors.New("the Stream is required")
	}
	if strings.Contains(c.Stream, ":dynamodb:") && strings.Contains(c.Stream, "/stream/") {
		return fmt.Errorf("the Stream is %q: DynamoDB Streams is not served, only Kinesis Data Streams", c.Stream)
	}
	c.Codes = maps.Clone(c.Codes)
	if c.Codes == nil {
		c.Codes = codes.Default()
	}
	c.OtherTables = slices.Clone(c.OtherTables)
	if c.Clock == nil {
		c.Clock = clock.Real()
	}
	var codesErr error
	if err := c.Codes.Validate(); err != nil {
		codesErr = fmt.Errorf("in Codes, %w", err)
	}
	err := errors.Join(codesErr,
		arns.CheckNames(c.Stream, c.LeaseTable, c.OtherTables),
		timing.Default("Threshold", &c.Threshold, timing.DefaultThreshold),
		timing.Check("ShutdownTimeout", c.ShutdownTimeout),
	)
	c.Logger = cmp.Or(c.Logger, slog.Default()).With("stream", arns.Name(c.Stream))
	return err
}

func (c *Config) forJudge(onChange func()) judge.Config {
	return judge.Config{
		Scope:        scope.Config{Stream: c.Stream, LeaseTable: c.LeaseTable, OtherTables: c.OtherTables},
		Threshold:    c.Threshold,
		MaxBatchTime: c.MaxBatchTime,
		MaxLag:       c.MaxLag,
		Retention:    c.Retention,
		Profile:      c.Profile,
		Probes:       !c.DisableProbes,
		Clock:        c.Clock,
		OnChange:     onChange,
	}
}
