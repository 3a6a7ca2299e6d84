package watch

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/kclguard/kclguard/cmd/kclguard/internal/source"
)

// retentionInterval is long, since an account has only 20 such calls a second.
const retentionInterval = 10 * time.Minute

// stream is watched by one goroutine, for all of its consumers.
type stream struct {
	cfg       Config
	source    source.Stream
	consumers []*consumer
	tips      map[string]*tip
	rounds    int

	retention   time.Duration // zero until it is known
	retentionAt time.Time     // when it was last asked for

	log                    *slog.Logger
	faults, retentionFault faultLog
}

// round is one look at a stream and its tables.
type round struct {
	number   int
	began    time.Time
	interval time.Duration
	// searchUntil is when a long lookup is put off to the next round.
	searchUntil time.Time
	// mostStretches is how long a shard's trail may be.
	mostStretches int
	reader        *source.Reader
}

func (s *stream) run(ctx context.Context) {
	ticker := time.NewTicker(s.cfg.Interval)
	defer ticker.Stop()
	for {
		s.look(ctx)
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (s *stream) look(running context.Context) {
	ctx, cancel := context.WithTimeout(running, s.cfg.Timeout)
	defer cancel()
	s.rounds++
	r := &round{number: s.rounds, began: time.Now(), interval: s.cfg.Interval, reader: s.source.NewReader()}
	r.searchUntil = r.began.Add(min(s.cfg.Interval, s.cfg.Timeout) / 2)

	tables := s.readTables(ctx)
	listed, err := s.source.List(ctx, func(int) {})
	failures := []error{err}
	if err == nil {
		for i, c := range s.consumers {
			c.take(&tables[i], listed, r)
		}
		failures = s.readShards(ctx, r)
	}
	if running.Err() != nil { // the calls have failed only since the process ends
		return
	}

	s.faults.note(s.log, failures...)
	if err == nil {
		s.readRetention(running)
	}
	for i, c := range s.consumers {
		c.faults.note(c.log, tables[i].err)
		if err == nil && tables[i].err == nil {
			c.publish(r, s.retention, s.cfg.MaxLag)
		}
	}
}

// scan is what came of reading a consumer's table.
type scan struct {
	source.Contents
	err error
}

// readTables leaves half of the round's time, so that one table which does not answer blinds no other consumer.
func (s *stream) readTables(ctx context.Context) []scan {
	ctx, cancel := context.WithTimeout(ctx, s.cfg.Timeout/2)
	defer cancel()
	scans := make([]scan, len(s.consumers))
	var reading sync.WaitGroup
	for i, c := range s.consumers {
		reading.Go(func() { scans[i].Contents, scans[i].err = c.table.Read(ctx, func(int) {}) })
	}
	reading.Wait()
	return scans
}

// readShards reads each shard that some consumer has not finished, and returns the calls that have failed.
func (s *stream) readShards(ctx context.Context, r *round) (failures []error) {
	cursors := map[string][]*cursor{}
	for _, c := range s.consumers {
		for id, cur := range c.cursors {
			cursors[id] = append(cursors[id], cur)
		}
	}
	maps.DeleteFunc(s.tips, func(id string, _ *tip) bool { return cursors[id] == nil })
	r.mostStretches = mostStretchesOf(len(cursors))

	var mu sync.Mutex
	var reading sync.WaitGroup
	for id, onShard := range cursors {
		if s.tips[id] == nil {
			s.tips[id] = &tip{shard: id}
		}
		t := s.tips[id]
		reading.Go(func() {
			failed := t.look(ctx, r, onShard)
			mu.Lock()
			defer mu.Unlock()
			failures = append(failures, failed...)
		})
	}
	reading.Wait()
	return failures
}

// readRetention keeps the last answer if it fails. No lag depends on it.
func (s *stream) readRetention(running context.Context) {
	if s.retention > 0 && time.Since(s.retentionAt) < retentionInterval {
		return
	}
	ctx, cancel := context.WithTimeout(running, s.cfg.Timeout/2)
	defer cancel()
	s.retentionAt = time.Now()
	retention, err := s.source.Retention(ctx)
	if err == nil {
		s.retention = retention
	}
	if running.Err() == nil {
		s.retentionFault.note(s.log, err)
	}
}
