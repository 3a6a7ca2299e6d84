// Package watch measures how far consumers are behind, from outside, for the command kclguard watch.
//
// A checkpoint is a sequence number, and its time is not in the table. The record after it has the time,
// but reading an old record raises the stream's iterator age. So the watcher reads at each shard's tip (tip.go),
// and remembers which sequence numbers came when (trail.go). A checkpoint's place on that trail gives its
// time (cursor.go). Only where the trail cannot tell is the record after it read (lookup.go).
package watch

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/kclguard/kclguard/cmd/kclguard/internal/source"
	"github.com/kclguard/kclguard/internal/arns"
)

// LongestInterval is well below the 5 minutes for which an iterator lasts.
const LongestInterval = 4 * time.Minute

// Config says what to watch. Every field is required.
type Config struct {
	// Tables has one for each consumer.
	Tables []source.Table
	// Interval is the time from one round of calls to the next, and Timeout the most that a round may take.
	Interval, Timeout time.Duration
	// MaxLag is the lag above which a consumer gets a line in the log.
	MaxLag time.Duration
	Logger *slog.Logger
}

// Watcher is a Prometheus collector. A scrape makes no call to AWS.
type Watcher struct{ streams []*stream }

// New makes no call.
func New(cfg Config) *Watcher {
	w := &Watcher{}
	byName := map[string]*stream{}
	for _, table := range cfg.Tables {
		s := byName[table.Stream.Name]
		if s == nil {
			log := cfg.Logger.With("stream", arns.Name(table.Stream.Name))
			s = &stream{cfg: cfg, source: table.Stream, log: log, tips: map[string]*tip{}}
			byName[table.Stream.Name] = s
			w.streams = append(w.streams, s)
		}
		s.consumers = append(s.consumers, newConsumer(table, s.log))
	}
	return w
}

// Run watches until the context ends. No error of AWS's ends it.
func (w *Watcher) Run(ctx context.Context) {
	var watching sync.WaitGroup
	for _, s := range w.streams {
		watching.Go(func() { s.run(ctx) })
	}
	watching.Wait()
}
