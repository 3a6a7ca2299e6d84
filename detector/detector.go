package detector

import (
	"cmp"
	"context"
	"log/slog"
	"runtime/pprof"
	"slices"
	"sync"
	"time"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/recovered"
	"github.com/kclguard/kclguard/internal/timing"
)

// Config configures a [Detector]. The zero value is ready to use.
type Config struct {
	// Stream and LeaseTable are the names or ARNs of the consumer's own stream and table. A denial
	// on any other never leads to a verdict. Empty means that every one counts, so set
	// them if the watched clients are used for anything else.
	Stream, LeaseTable string

	// OtherTables names further tables of the consumer's own, which count as LeaseTable does.
	OtherTables []string

	// Profile gives each operation its role. Zero means [GoKCL].
	Profile Profile

	// Threshold is how long a denial must last. It is a duration and not a count
	// because the cadences on one client differ by orders of magnitude. Zero
	// means 2 minutes.
	Threshold time.Duration

	// OnVerdict is called once, on a goroutine of its own whose pprof label "stream" names
	// the stream. So it may call the worker's Shutdown. A panic in it is logged. It may be nil.
	OnVerdict func(Verdict)

	// Clock is the time source. Nil means the real one.
	Clock clock.Clock
}

// Detector applies the rule to the calls of one worker. It is safe for concurrent use. While a
// call is failing it keeps a timer, which Close stops.
type Detector struct {
	cfg    Config
	tables []string // none if every one counts
	times  timing.Settings

	mu      sync.Mutex
	rule    *Rule
	signs   signs
	stream  string // for the label
	verdict *Verdict
	closed  bool
	timer   clock.Timer
}

// New returns a detector, or an error that names the field that makes no sense.
func New(cfg Config) (*Detector, error) {
	err := arns.CheckNames(cfg.Stream, cfg.LeaseTable, cfg.OtherTables)
	if err != nil {
		return nil, err
	}
	cfg.Stream = arns.Name(cfg.Stream)
	cfg.Clock = cmp.Or(cfg.Clock, clock.Real())
	d := &Detector{cfg: cfg, stream: cfg.Stream}
	if cfg.LeaseTable != "" {
		for _, table := range slices.Concat([]string{cfg.LeaseTable}, cfg.OtherTables) {
			d.tables = append(d.tables, arns.Name(table))
		}
	}
	d.times = timing.Settings{
		Threshold:    cmp.Or(cfg.Threshold, timing.DefaultThreshold),
		SyncInterval: cfg.Profile.ShardSyncInterval,
		Syncs:        &timing.Syncs{},
	}
	d.signs = signs{times: d.times, noLeases: cfg.Profile.NoLeases, subscriptions: map[string]int{}}
	d.rule, err = NewRule(RuleConfig{Profile: cfg.Profile, Threshold: cfg.Threshold, ResetGap: d.times.ResetGap, Owns: d.owns})
	if err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Detector) owns(call Call) bool {
	switch call.Service {
	case Kinesis:
		return d.cfg.Stream == "" || call.Name == d.cfg.Stream
	case DynamoDB:
		return d.tables == nil || slices.Contains(d.tables, call.Name)
	default:
		return false
	}
}

// Observe records the outcome of a call. An authorized call allocates nothing. After
// the verdict or Close, Observe does nothing.
func (d *Detector) Observe(o Observation) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.isOver() {
		return
	}
	now := d.cfg.Clock.Now()
	w := d.signs.worker(now)
	if d.owns(o.Call) && !o.Probe {
		d.noteStream(&o, now)
		w = d.signs.note(&o, d.rule.Role(o.Call), now)
	}
	d.settle(d.rule.Observe(&o, w, now), now)
}

// noteStream learns the stream's name, and how often a KCL lists its shards.
func (d *Detector) noteStream(o *Observation, now time.Time) {
	if d.stream == "" && o.Call.IsStreamRead() {
		d.stream = o.Call.Name
	}
	switch {
	case d.cfg.Profile.NoLeases:
	case o.Outcome.Troubled():
		d.times.Syncs.Interrupt()
	case o.Call.Operation == api.ListShards:
		d.times.Syncs.Note(now)
	}
}

func (d *Detector) tick() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.timer = nil
	if !d.isOver() {
		now := d.cfg.Clock.Now()
		d.settle(d.rule.Tick(d.signs.worker(now), now), now)
	}
}

// settle acts on a verdict. If that is nil, it keeps the ticks going for as long as one can come of them.
func (d *Detector) settle(verdict *Verdict, now time.Time) {
	d.rule.TakeEndings() // nobody is told of them
	switch {
	case verdict != nil:
		d.verdict = verdict
		d.stopTimer()
		go d.announce(*verdict, d.stream)
	case d.timer == nil && d.rule.HasStreaks():
		d.timer = d.cfg.Clock.AfterFunc(d.rule.NextDeadline(now, d.times.Tick()), d.tick)
	}
}

// announce must not run on the goroutine of a call, for which a worker's Shutdown would wait.
func (d *Detector) announce(verdict Verdict, stream string) {
	if d.cfg.OnVerdict == nil {
		return
	}
	pprof.Do(context.Background(), pprof.Labels("stream", stream), func(context.Context) {
		_ = recovered.Call(slog.Default(), "OnVerdict", func() { d.cfg.OnVerdict(verdict) })
	})
}

func (d *Detector) isOver() bool { return d.closed || d.verdict != nil }

func (d *Detector) stopTimer() {
	if d.timer != nil {
		d.timer.Stop()
		d.timer = nil
	}
}

// Snapshot is a detector's knowledge at one moment.
type Snapshot struct {
	// Streaks holds, oldest first, every open streak of denials, and the streaks
	// of other errors that have lasted for the threshold.
	Streaks []Streak
	// Verdict is nil while the worker may run. Once set, it is final.
	Verdict *Verdict
}

// Snapshot returns what is wrong, and the verdict.
func (d *Detector) Snapshot() Snapshot {
	d.mu.Lock()
	defer d.mu.Unlock()
	snap := Snapshot{Streaks: d.rule.Streaks()}
	if d.verdict != nil {
		verdict := *d.verdict
		snap.Verdict = &verdict
	}
	return snap
}

// Close stops the detector's timer and freezes its snapshot. It waits for nothing, and is idempotent.
func (d *Detector) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	d.stopTimer()
}
