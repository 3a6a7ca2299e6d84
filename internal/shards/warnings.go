package shards

import (
	"maps"
	"time"

	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/shards/leases"
	"github.com/kclguard/kclguard/internal/shards/positions"
	"github.com/kclguard/kclguard/internal/timing"
)

// Warning is a fault that changes no state.
type Warning int

// The warnings.
const (
	SkippedRecords      Warning = iota + 1 // a shard was opened ahead of its position
	ReplayedRecords                        // or far behind it
	CheckpointWentBack                     // a checkpoint was saved over a later one
	ReadTwice                              // this process has two readers of a shard
	SharedWorkerID                         // another process renews a lease under this worker's name
	TakenOver                              // a subscription is taken over again and again
	UnsavedRecords                         // records have long had no checkpoint
	SlowStart                              // most shards will wait long for their first reader
	LeaseLapses                            // a lease runs out again and again while its shard is read
	TwoStreamsOfOneName                    // both are read, and the user has not said which is meant
	NoTableCalls                           // no call to the lease table was seen
)

// Notice is a warning to be logged.
type Notice struct {
	Warning Warning
	Shard   string
	// From and Until are the span of time that it is about. Either may be unknown.
	From, Until time.Time
	// Waiting is how many shards a SlowStart is about.
	Waiting int
}

// timesToWarn keeps one pause of the process, or one hand-over, from counting as a habit.
const timesToWarn = 3

// habit counts something that happens again and again.
type habit struct {
	count int
	span
}

// recurs notes one more time, and reports whether that makes it a habit.
func (h *habit) recurs(now time.Time) bool {
	if now.Sub(h.last) > timing.HabitGap {
		*h = habit{}
	}
	h.count++
	h.note(now)
	return h.count >= timesToWarn
}

// checkCall gives the warnings that one call can.
func (r *Rule) checkCall(s *shard, o *fact.Observation, change leases.Change, news positions.News, now time.Time) {
	if gap := news.Skipped; gap.Happened && !change.OpenedBeside && (!gap.UnlessShared || r.leases.NeverShares()) {
		r.warn(s, Notice{Warning: SkippedRecords, From: gap.From, Until: gap.Until})
	}
	for _, gap := range news.SkippedBefore {
		r.warn(r.shards[gap.Child], Notice{Warning: SkippedRecords, From: gap.From, Until: gap.Until})
	}
	if replay := news.Replayed; replay.Happened {
		r.warn(s, Notice{Warning: ReplayedRecords, From: replay.From, Until: replay.Until})
	}
	if news.ReadTwice {
		r.noteReadTwice(s.Shard, now)
	}
	if change.Twin && s.twins.recurs(now) {
		r.warn(s, Notice{Warning: SharedWorkerID, From: s.twins.first, Until: now})
	}
	takenOver := o.Class.Code == api.InUse && s.Subscriptions() > 0
	if takenOver && s.takeovers.recurs(now) {
		r.warn(s, Notice{Warning: TakenOver, From: s.takeovers.first, Until: now})
	}
}

// noteReadTwice notes that the shard has two readers in this process.
func (r *Rule) noteReadTwice(about *positions.Shard, now time.Time) {
	r.warn(r.shards[about], Notice{Warning: ReadTwice, From: now})
}

// noteCheckpointWentBack notes that a checkpoint was saved over a later one.
func (r *Rule) noteCheckpointWentBack(about *positions.Shard) {
	r.warn(r.shards[about], Notice{Warning: CheckpointWentBack, Until: about.AfterBatch()})
}

func (r *Rule) checkLapse(s *shard, now time.Time) {
	until, known := r.leases.HeldUntil(s.Shard)
	counted := s.lapses > 0 && until.Equal(s.lapsedAt)
	if !known || counted || now.Sub(until) <= timing.LateRenewal {
		return
	}
	s.lapses++
	s.lapsedAt = until
	if s.lapses >= timesToWarn {
		r.warn(s, Notice{Warning: LeaseLapses})
	}
}

// checkUnsaved is for a shard that is being read.
func (r *Rule) checkUnsaved(s *shard, now time.Time) {
	since := s.UnsavedSince()
	if since.IsZero() || since.Equal(s.unsavedTold) {
		return
	}
	if now.Sub(since) > timing.Unsaved && r.leases.SeesCheckpoints() {
		s.unsavedTold = since
		r.warn(s, Notice{Warning: UnsavedRecords, From: since, Until: now})
	}
}

// checkStart is told how many open shards have had no reader yet, as far as the worker knows, and the first of them.
func (r *Rule) checkStart(waiting int, first *shard, now time.Time) {
	w, times := &r.worker, r.cfg.Times
	wait := time.Duration(waiting) * times.Sync()
	// A worker of a fleet soon stops, at its limit or because its peers have the rest.
	keepsTaking := r.taking.length() >= timing.SlowStart && now.Sub(r.taking.last) < times.Sync()
	if keepsTaking && wait > timing.SlowStart && !w.toldSlowStart && !r.leases.TakesNoLeases() {
		w.toldSlowStart = true
		r.warnings[SlowStart]++
		r.notify(Notice{Warning: SlowStart, Shard: first.ID(), From: now, Until: now.Add(wait), Waiting: waiting})
	}
}

// noteTaking is called as the worker opens a shard that it has not had before.
func (r *Rule) noteTaking(now time.Time) {
	if now.Sub(r.taking.last) > r.cfg.Times.Lasting() {
		r.taking = span{}
	}
	r.taking.note(now)
}

// warn counts each time, and tells once for each shard.
func (r *Rule) warn(s *shard, n Notice) {
	r.warnings[n.Warning]++
	if s.warned[n.Warning] {
		return
	}
	if s.warned == nil {
		s.warned = map[Warning]bool{}
	}
	s.warned[n.Warning] = true
	n.Shard = s.ID()
	r.notify(n)
}

func (r *Rule) notify(n Notice) {
	r.notices = append(r.notices, n)
	r.changed = true
}

// TakeNotices returns the warnings to be logged since it was last called.
func (r *Rule) TakeNotices() []Notice {
	notices := r.notices
	r.notices = nil
	return notices
}

// Warnings counts the warnings so far.
func (r *Rule) Warnings() map[Warning]uint64 { return maps.Clone(r.warnings) }
