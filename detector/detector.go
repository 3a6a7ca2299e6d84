package detector

import (
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/judge"
	"github.com/kclguard/kclguard/internal/scope"
	"github.com/kclguard/kclguard/internal/tenure"
)

// Detector turns one worker's observations into a verdict. It is safe for
// concurrent use. While the worker is active it keeps a timer, which Close stops.
//
// Deprecated: A kclguard.Guard does this wiring itself. It keeps working, and gets nothing new.
type Detector struct {
	judge  *judge.Judge
	worker *tenure.Tenure
}

// New returns a detector, or an error that names the field that makes no sense.
//
// Deprecated: A kclguard.Guard does this wiring itself. It keeps working, and gets nothing new.
func New(cfg Config) (*Detector, error) {
	d := &Detector{worker: tenure.New().Next(false)}
	inner := judge.Config{
		Scope:            scope.Config{Stream: cfg.Stream, LeaseTable: cfg.LeaseTable, OtherTables: cfg.OtherTables, EveryTable: cfg.LeaseTable == ""},
		Threshold:        cfg.Threshold,
		ProbeLeases:      cfg.ProbeLeases,
		AlwaysAwaitProbe: true,
		Clock:            cfg.Clock,
		OnChange:         func() { d.tell(&cfg) },
	}
	var err error
	d.judge, err = judge.New(inner, judge.Profile[Role](cfg.Profile), d.worker)
	if err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Detector) tell(cfg *Config) {
	for _, ending := range d.judge.TakeNotices().Endings {
		if cfg.OnEnd != nil {
			cfg.OnEnd(streakOf(ending.Streak), ending.Succeeded)
		}
	}
	if cfg.OnChange != nil {
		cfg.OnChange()
	}
}

// Observe records the outcome of a call. An authorized call allocates nothing. After
// the verdict or Close, Observe does nothing.
func (d *Detector) Observe(o Observation) {
	d.judge.Observe(&fact.Observation{
		Call: fact.Call(o.Call), Outcome: fact.Outcome(o.Outcome), Class: o.Class, Err: o.Err, Shard: o.Shard, Probe: o.Probe, Worker: d.worker,
	})
}

// ObserveShard records a fact about a shard. It allocates only for a shard that is new.
func (d *Detector) ObserveShard(f ShardFact) {
	o := fact.Observation{
		Call: fact.Call(f.Call), Outcome: fact.NoOutcome, Event: fact.ShardListed + fact.Event(f.Event),
		Shard: f.Shard, Parents: f.Parents, Lease: fact.Lease{Owner: f.Owner, Checkpoint: f.Checkpoint}, Probe: f.Event == LeaseProbed,
		Worker: d.worker,
	}
	if o.Probe && f.Owner == "" {
		o.Outcome = fact.Errored
	}
	d.judge.Observe(&o)
}

// Blame returns the denial that made a worker give up with err: the one that err
// wraps or quotes. If the worker was starting, the first denial on its own stream or
// tables comes before that.
func (d *Detector) Blame(err error, starting bool) (_ Streak, found bool) {
	denial, found := d.judge.Blame(err, starting)
	return streakOf(denial), found
}

// Close stops the detector's timer and freezes its snapshot. It is idempotent.
func (d *Detector) Close() { d.judge.Close() }
