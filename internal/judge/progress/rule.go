package progress

// This file is docs/progress.md, in its order.

import (
	"time"

	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/judge/positions"
	"github.com/kclguard/kclguard/internal/judge/timing"
)

// Finding is why a shard does not move.
type Finding int

// The findings. Those from Stuck to ReadsNothing are the symptom unread.
const (
	Well          Finding = iota
	Hung                  // the worker holds it, and has not come back for more
	Stuck                 // the worker believes that it owns it, and does not read it
	NeverFinished         // it is read to its end again and again
	NoReader              // nobody has its lease, or each attempt to read it fails
	ReadsNothing          // a consumer with no leases reads no shard at all
	Behind                // its lag is too great, and does not shrink
	Unwatched             // the guard does not see the consumer's calls
)

// Unread reports whether the finding is of a shard with no reader.
func (f Finding) Unread() bool { return f >= Stuck && f <= ReadsNothing }

// Census is what a tick has found of the worker as a whole.
type Census struct {
	HoldsShard bool // under a lease
	InBatch    bool // some shard's last read returned records
	// Pending is set if time alone can still change a finding.
	Pending bool
	// Abandoned are the shards that are not listed, and of which nothing more is to be expected.
	Abandoned []*positions.Shard
}

// Tick brings every shard up to now.
func (r *Rule) Tick(now time.Time) (census Census) {
	r.updateWatch(now)
	if idle := r.readsNothing(now); idle != r.worker.readsNothing {
		r.worker.readsNothing = idle
		r.changed = true
	}

	open, reading := 0, 0
	for _, s := range r.shards {
		r.updateFinding(s, now)
		r.planProbe(s, now)
		r.checkLapse(s, now)

		if r.isOpen(s, now) {
			open++
		}
		if r.leases.Reads(s.Shard, now) {
			reading++
			census.HoldsShard = census.HoldsShard || r.leases.Holds(s.Shard)
			census.InBatch = census.InBatch || s.InBatch()
		} else if r.isAbandoned(s, now) {
			census.Abandoned = append(census.Abandoned, s.Shard)
		}
		if !s.neglected.IsZero() || !s.noReader.known.IsZero() {
			census.Pending = true
		}
	}

	r.openShards = open
	if reading > r.worker.mostShards {
		r.worker.mostShards = reading
		r.worker.grewAt = now
	}
	return census
}

// isOpen reports whether a shard is there to be read.
func (r *Rule) isOpen(s *shard, now time.Time) bool {
	due := s.Listed() && !r.leases.Done(s.Shard) && !r.leases.WaitsForParent(s.Shard)
	return due || r.leases.Reads(s.Shard, now)
}

// isAbandoned keeps a shard that is not listed for as long as it could still be found hung.
func (r *Rule) isAbandoned(s *shard, now time.Time) bool {
	keep := r.cfg.Times.ResetGap()
	if r.leases.MayBeInBatch(s.Shard) {
		keep = max(keep, r.cfg.Times.Hang())
	}
	return !s.Listed() && s.finding == Well && now.Sub(r.leases.LastCall(s.Shard)) > keep
}

func (r *Rule) updateFinding(s *shard, now time.Time) {
	finding, since := r.examine(s, now)
	if finding != s.finding {
		s.finding = finding
		s.since = since
		r.changed = true
	}
	if finding == Behind && now.Sub(r.worker.toldLagAt) >= timing.FiguresRefresh {
		r.worker.toldLagAt = now
		r.changed = true
	}
}

// examine advances the shard's clocks, as far as the first finding.
func (r *Rule) examine(s *shard, now time.Time) (_ Finding, since time.Time) {
	if r.hung(s, now) {
		return Hung, s.LastBack()
	}
	if !r.isOpen(s, now) {
		s.clocks = clocks{}
		return Well, now
	}
	r.updateNeglect(s, now)
	if r.stuck(s, now) {
		return Stuck, s.neglected
	}
	if r.neverFinished(s) {
		return NeverFinished, s.unmarked.first
	}
	r.updateNoReader(s, now)
	if r.hasNoReader(s, now) {
		return NoReader, s.noReader.first
	}
	if r.worker.readsNothing {
		return ReadsNothing, r.idleSince()
	}
	r.updateTrend(s, now)
	if r.behind(s) {
		return Behind, s.lag.markAt
	}
	return Well, now
}

func (r *Rule) hung(s *shard, now time.Time) bool {
	return now.Sub(s.LastBack()) > r.cfg.Times.Hang() && r.leases.MustComeBack(s.Shard, now)
}

// skipped reports whether the worker believes that it owns a shard which it does not read.
func (r *Rule) skipped(s *shard, now time.Time) bool {
	return r.leases.BelievesItOwns(s.Shard) && !r.leases.Reads(s.Shard, now) && r.isOpen(s, now)
}

func (r *Rule) updateNeglect(s *shard, now time.Time) {
	switch {
	case !r.skipped(s, now) || r.leases.PeerHas(s.Shard):
		s.neglected = time.Time{}
	case s.neglected.IsZero() || r.leases.LastCall(s.Shard).After(s.neglected):
		s.neglected = now
	}
}

func (r *Rule) stuck(s *shard, now time.Time) bool {
	due := s.neglected.Add(r.cfg.Times.ResetGap())
	if s.neglected.IsZero() || !now.After(due) {
		return false
	}
	// A probe of the lease may show that a peer has it, but of very many shards a
	// guard cannot probe all in time.
	probed := r.leases.LastProbe(s.Shard).After(due)
	probeOverdue := now.Sub(due) > r.cfg.Times.Threshold && !r.cfg.AlwaysAwaitProbe
	return !r.cfg.ProbeLeases || probed || probeOverdue
}

func (r *Rule) neverFinished(s *shard) bool { return s.unmarked.length() >= r.cfg.Times.ResetGap() }

func (r *Rule) updateNoReader(s *shard, now time.Time) {
	signs, reads, times := &s.noReader, r.stream.Reads(), r.cfg.Times
	if signs.first.IsZero() {
		return
	}
	readFails := s.cause != nil && s.cause.Call.Service == fact.Kinesis
	if readFails && reads.Last.Before(signs.first) { // then the next shard's failure speaks for this one too
		signs.last = timing.Later(signs.last, reads.LastFailed)
	}
	rampingUp := !readFails && now.Sub(r.worker.grewAt) < times.Lasting()
	switch {
	case now.Sub(signs.last) > times.SignLifetime(r.openShards):
		*signs = span{}
	case signs.known.IsZero() && signs.length() >= times.Lasting() && !rampingUp:
		signs.known = now
	}
}

// hasNoReader waits a little, since the last sign may be the worker's look at the lease, just before it takes it.
func (r *Rule) hasNoReader(s *shard, now time.Time) bool {
	return !s.noReader.known.IsZero() && now.Sub(s.noReader.known) > r.cfg.Times.TimeToTake()
}

func (r *Rule) readsNothing(now time.Time) bool {
	since := timing.Later(r.idleSince(), r.leases.LastStandby(now))
	return r.leases.TakesNoLeases() && r.watch.sawStream && now.Sub(since) > r.cfg.Times.Idle()
}

func (r *Rule) idleSince() time.Time { return timing.Later(r.worker.began, r.stream.Reads().Last) }

func (r *Rule) updateTrend(s *shard, now time.Time) {
	t, times := &s.lag, r.cfg.Times
	if now.Sub(t.readAt) > times.LagLifetime() {
		*t = trend{}
	}
	shrinks := t.lag < t.mark && s.finding != Behind || t.lag < t.peak-times.LagRecovery()
	if t.lag <= times.MaxLag || t.mark <= times.MaxLag || shrinks {
		t.mark = t.lag
		t.peak = t.lag
		t.markAt = t.readAt
	}
}

func (r *Rule) behind(s *shard) bool { return s.lag.readAt.Sub(s.lag.markAt) >= r.cfg.Times.Lasting() }
