package detector

import "github.com/kclguard/kclguard/internal/judge"

// Detector turns one worker's observations into a verdict. It is safe for
// concurrent use. While the worker is active it keeps a timer, which Close stops.
type Detector struct{ judge *judge.Judge }

// New returns a detector, or an error that names the field that makes no sense.
func New(cfg Config) (_ *Detector, err error) {
	d := &Detector{}
	onChange := func() {
		for _, notice := range d.judge.TakeNotices() {
			if notice.Warning == 0 && cfg.OnEnd != nil {
				cfg.OnEnd(streakOf(notice.Ended), notice.Succeeded)
			}
		}
		if cfg.OnChange != nil {
			cfg.OnChange()
		}
	}
	if d.judge, err = judge.New(judge.Config{
		Stream: cfg.Stream, LeaseTable: cfg.LeaseTable, OtherTables: cfg.OtherTables, Threshold: cfg.Threshold,
		StopWhenStuck: cfg.StopWhenStuck, ProbeLeases: cfg.ProbeLeases, Clock: cfg.Clock, OnChange: onChange,
	}, judge.Profile[Role](cfg.Profile)); err != nil {
		return nil, err
	}
	return d, nil
}

// Observe records the outcome of a call. An authorized call allocates nothing. After
// the verdict or Close, Observe does nothing.
func (d *Detector) Observe(o Observation) {
	d.judge.Observe(&judge.Observation{
		Call: judge.Call(o.Call), Outcome: judge.Outcome(o.Outcome), Class: o.Class, Err: o.Err, Shard: o.Shard, Probe: o.Probe,
	})
}

// ObserveShard records a fact about a shard. It allocates only for a shard that is new.
func (d *Detector) ObserveShard(f ShardFact) {
	o := judge.Observation{
		Call: judge.Call(f.Call), Outcome: judge.NoOutcome, Event: judge.ShardListed + judge.Event(f.Event),
		Shard: f.Shard, Parents: f.Parents, Lease: judge.Lease{Owner: f.Owner, Checkpoint: f.Checkpoint}, Probe: f.Event == LeaseProbed,
	}
	if o.Probe && f.Owner == "" {
		o.Outcome = judge.Errored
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
