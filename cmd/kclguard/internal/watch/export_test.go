package watch

import "context"

// Look makes one round.
func (w *Watcher) Look(ctx context.Context) {
	for _, s := range w.streams {
		s.look(ctx)
	}
}

// Remembered counts what grows with time. Call it only between rounds.
func (w *Watcher) Remembered() (shards, stretches int) {
	for _, s := range w.streams {
		for _, t := range s.tips {
			shards++
			stretches += len(t.stretches)
		}
	}
	return shards, stretches
}
