package watch

import (
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/kclguard/kclguard/cmd/kclguard/internal/source"
	"github.com/kclguard/kclguard/internal/redact"
)

// quietRounds is for how long a fault must stay away to be over. So throttling that comes and goes is logged once.
const quietRounds = 10

// faultLog logs each kind of fault once, and again only after it has been over.
type faultLog struct {
	// quiet has the number of rounds since each was last seen.
	quiet map[string]int
}

// note takes the errors of one round, of which any may be nil.
func (l *faultLog) note(log *slog.Logger, errs ...error) {
	if l.quiet == nil {
		l.quiet = map[string]int{}
	}
	for kind := range l.quiet {
		l.quiet[kind]++
	}
	for _, err := range errs {
		if err == nil {
			continue
		}
		kind := kindOf(err)
		if _, logged := l.quiet[kind]; !logged {
			log.Error("kclguard: cannot see", "fault", kind, "error", redact.Text(err.Error()))
		}
		l.quiet[kind] = 0
	}
	for kind, rounds := range l.quiet {
		if rounds >= quietRounds {
			log.Info("kclguard: a fault is over", "fault", kind)
			delete(l.quiet, kind)
		}
	}
}

// kindOf is the same for one fault on many shards.
func kindOf(err error) string {
	var call *source.CallError
	switch {
	case errors.As(err, &call):
		return redact.Text(strings.TrimSpace(call.Operation + " " + call.Code))
	case errors.As(err, new(*refusal)):
		return "checkpoint"
	default:
		return "table"
	}
}

func (c *consumer) logFirstSight(rows *source.Consumer) {
	c.log.Info("kclguard: watching", "library", rows.Layout.Library, "shards", len(c.cursors))
	unknown := 0
	for _, cur := range c.cursors {
		if !cur.startIsKnown() {
			unknown++
		}
	}
	if unknown > 0 {
		c.log.Warn("kclguard: shards have no checkpoint, so only the records that come from now on count as their lag", "shards", unknown)
	}
}

func (c *consumer) logLag(f *figures, maxLag time.Duration, now time.Time) {
	greatest, shard, known := f.greatestLag(now)
	if !known || c.isBehind == (greatest > maxLag) {
		return
	}
	c.isBehind = greatest > maxLag
	if c.isBehind {
		c.log.Warn("kclguard: more than -max-lag behind", "shard", redact.Text(shard), "lag", greatest.Round(time.Second).String())
	} else {
		c.log.Info("kclguard: no longer more than -max-lag behind")
	}
}
