package progress

import (
	"maps"
	"time"

	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/judge/positions"
	"github.com/kclguard/kclguard/internal/judge/timing"
)

// Warning is a fault that changes no state.
type Warning int

// The warnings.
const (
	SkippedRecords Warning = iota + 1 // a shard was opened at LATEST although it, or its parent, had been read
	LeaseLapses                       // a lease runs out again and again while its shard is read
	NoTableCalls                      // no call to the lease table was seen
)

// Notice is a warning to be logged.
type Notice struct {
	Warning Warning
	Shard   string
}

func (r *Rule) checkOpening(s *shard, from *fact.Position) {
	readBefore := s.WasOpened() || s.AnyParent((*positions.Shard).WasOpened)
	if from.Type == fact.Latest && readBefore {
		r.warn(s, SkippedRecords)
	}
}

// lapsesToWarn keeps one pause of the process from counting as a habit.
const lapsesToWarn = 3

func (r *Rule) checkLapse(s *shard, now time.Time) {
	until, known := r.leases.HeldUntil(s.Shard)
	counted := s.lapses > 0 && until.Equal(s.lapsedAt)
	if !known || counted || now.Sub(until) <= timing.LateRenewal {
		return
	}
	s.lapses++
	s.lapsedAt = until
	if s.lapses >= lapsesToWarn {
		r.warn(s, LeaseLapses)
	}
}

// warn counts each time, and tells once for each shard.
func (r *Rule) warn(s *shard, warning Warning) {
	r.warnings[warning]++
	if s.warned[warning] {
		return
	}
	if s.warned == nil {
		s.warned = map[Warning]bool{}
	}
	s.warned[warning] = true
	r.notify(Notice{Warning: warning, Shard: s.ID()})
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
