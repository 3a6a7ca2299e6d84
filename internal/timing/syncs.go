package timing

import (
	"slices"
	"sync/atomic"
	"time"
)

const (
	// usualSync is the Go KCL's default. It waits for between a half and one and a half of its setting.
	usualSync        = time.Minute
	longestUsualSync = usualSync * 3 / 2
	// gapsKept is enough for their median to be within a fifth of the setting, as a rule.
	gapsKept = 9
)

// Syncs measures how often a KCL syncs its shards. Only its writes need a lock.
type Syncs struct {
	last   time.Time
	gaps   []time.Duration
	median atomic.Int64
}

// Begin is for a worker's start, from which it waits for its first sync.
func (s *Syncs) Begin(now time.Time) { s.last = now }

// Interrupt is for a call that fails or hangs, which can put the next sync off.
func (s *Syncs) Interrupt() { s.last = time.Time{} }

// Note is for a listing of the shards.
func (s *Syncs) Note(now time.Time) {
	last := s.last
	s.last = now
	if last.IsZero() {
		return
	}
	if len(s.gaps) == gapsKept {
		s.gaps = slices.Delete(s.gaps, 0, 1)
	}
	s.gaps = append(s.gaps, now.Sub(last))

	var room [gapsKept]time.Duration
	sorted := append(room[:0], s.gaps...)
	slices.Sort(sorted)
	s.median.Store(int64(sorted[(len(sorted)-1)/2]))
}

// measured is zero until there is a gap, and for nil.
func (s *Syncs) measured() time.Duration {
	if s == nil {
		return 0
	}
	return time.Duration(s.median.Load())
}
