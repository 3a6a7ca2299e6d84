package kclguard

// What happens to one shard can happen to 10,000 at once. So the log takes only the first few
// lines of one kind, and then one that counts the rest. All here needs the reporter's lock.

import (
	"log/slog"
	"time"
)

const (
	linesPerFlood = 5
	// floodTime is how long lines of one kind count together.
	floodTime = 10 * time.Second
)

// flood is the recent lines of one kind.
type flood struct {
	began time.Time
	lines int
}

// logOfShard is for a line that each shard can cause.
func (r *reporter) logOfShard(level slog.Level, message string, attrs ...slog.Attr) {
	now, f := r.cfg.Clock.Now(), r.floods[message]
	if f.lines <= linesPerFlood && now.Sub(f.began) >= floodTime {
		f = flood{began: now}
	}
	f.lines++
	if r.floods == nil {
		r.floods = map[string]flood{}
	}
	r.floods[message] = f

	switch {
	case f.lines <= linesPerFlood:
		r.log(level, message, attrs...)
	case f.lines == linesPerFlood+1:
		r.cfg.Clock.AfterFunc(floodTime, func() { r.change(func() { r.endFlood(level, message) }) })
	}
}

func (r *reporter) endFlood(level slog.Level, message string) {
	if r.lifetime.Err() == nil {
		r.log(level, message, slog.Int("more_shards", r.floods[message].lines-linesPerFlood))
	}
	delete(r.floods, message)
}
