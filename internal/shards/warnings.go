package shards

import (
	"maps"
	"time"

	"github.com/kclguard/kclguard/internal/timing"
)

// Warning is a fault that changes no state.
type Warning int

// The warnings.
const (
	SkippedRecords      Warning = iota + 1 // a shard was opened ahead of its position
	ExpiredRecords                         // its position had left the stream
	ReplayedRecords                        // it was opened far behind its position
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

// IsGap reports whether the warning is of records that the consumer has never got.
func (w Warning) IsGap() bool { return w == SkippedRecords || w == ExpiredRecords }

// Notice is a warning to be logged.
type Notice struct {
	Warning Warning
	Shard   string
	// From and Until are the span of time that it is about. Either may be unknown.
	From, Until time.Time
	// Waiting is how many shards a SlowStart is about.
	Waiting int
}

// recurrence counts the times that something has happened.
type recurrence struct {
	count int
	span
}

func (c *recurrence) add(now time.Time) {
	c.count++
	c.note(now)
}

// timesToWarn keeps one pause of the process, or one hand-over, from getting a warning.
const timesToWarn = 3

// warnIfItRecurs is for a sign that means something only if it comes again and again.
func (r *Rule) warnIfItRecurs(s *shard, warning Warning, now time.Time) {
	signs := &s.warningOf(warning).signs
	if now.Sub(signs.last) > timing.RecurrenceGap {
		*signs = recurrence{}
	}
	signs.add(now)
	if signs.count >= timesToWarn {
		r.warn(s, Notice{Warning: warning, From: signs.first, Until: now})
	}
}

func (r *Rule) warnOfSecondReader(s *shard, now time.Time) {
	if !s.readTwice {
		s.readTwice = true
		r.warn(s, Notice{Warning: ReadTwice, From: now})
	}
}

// checkLapse is called as the worker renews or releases a lease.
func (r *Rule) checkLapse(s *shard, now time.Time) {
	lasts := r.consumer.leaseTime
	if r.holds(s) && lasts > 0 && now.Sub(s.renewedAt) > lasts+timing.LateRenewal {
		r.warnIfItRecurs(s, LeaseLapses, now)
	}
}

// seesCheckpoints reports whether the guard would see the worker save one.
func (r *Rule) seesCheckpoints() bool { return r.seesLeases() || r.consumer.savesCheckpoints }

func (r *Rule) checkUnsaved(s *shard, now time.Time) {
	since := s.unsavedSince
	if since.IsZero() || now.Sub(since) <= timing.Unsaved || !r.seesCheckpoints() || !r.hasReader(s, now) {
		return
	}
	if signs := &s.warningOf(UnsavedRecords).signs; signs.last.Before(since) { // once for these records
		signs.add(now)
		r.warn(s, Notice{Warning: UnsavedRecords, From: since, Until: now})
	}
}

func (r *Rule) checkStart(now time.Time) {
	w, times := &r.worker, &r.cfg.Times
	wait := time.Duration(w.census.waiting) * times.Sync()
	// A worker of a fleet soon stops, at its limit or because its peers have the rest.
	keepsTaking := r.taking.length() >= timing.SlowStart && now.Sub(r.taking.last) < times.Sync()
	if keepsTaking && wait > timing.SlowStart && !w.toldSlowStart && r.isKCL() {
		w.toldSlowStart = true
		r.warnings[SlowStart]++
		r.notify(Notice{Warning: SlowStart, Shard: w.census.firstWaiting.id, From: now, Until: now.Add(wait), Waiting: w.census.waiting})
	}
}

// noteTaking is called as the worker opens a shard that it has not had before.
func (r *Rule) noteTaking(now time.Time) {
	if now.Sub(r.taking.last) > r.cfg.Times.Lasting() {
		r.taking = span{}
	}
	r.taking.note(now)
}

// warningState is what a shard remembers of one warning.
type warningState struct {
	signs recurrence
	told  bool
}

func (s *shard) warningOf(warning Warning) *warningState {
	if s.warned == nil {
		s.warned = map[Warning]*warningState{}
	}
	if s.warned[warning] == nil {
		s.warned[warning] = &warningState{}
	}
	return s.warned[warning]
}

// warn counts each time. It tells of every gap, and of anything else once for each shard.
func (r *Rule) warn(s *shard, n Notice) {
	r.warnings[n.Warning]++
	state := s.warningOf(n.Warning)
	if state.told && !n.Warning.IsGap() {
		return
	}
	state.told = true
	n.Shard = s.id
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
