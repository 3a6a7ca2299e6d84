package judge

// A shard with no saved checkpoint is opened at LATEST by default, so a restart would
// skip whatever has come since. This file knows where to open it instead.

import (
	"cmp"
	"slices"
	"time"
)

// skew is how far the local clock may be ahead of the one that stamps the records.
const skew = 5 * time.Second

// Carry returns where a worker that is about to open a shard at LATEST must begin, so
// that no record falls between it and an earlier worker.
func (j *Judge) Carry(call Call, id string) (_ Position, carried bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	s := j.shards.byID[id]
	// Only the lease's holder opens the shard, and only a lease shows that there is no checkpoint.
	if !j.Owns(call) || s == nil || s.hold != taken || s.lease.Checkpoint != "" {
		return Position{}, false
	}
	if !j.shards.carrying {
		s.firstLatest = first(s.firstLatest, j.instant(j.Clock.Now()))
		return Position{}, false
	}
	if s.checkpoint != "" {
		return after(s.checkpoint), true
	}
	return Position{Type: "AT_TIMESTAMP", Timestamp: j.resumeTime(s)}, true
}

// resumeTime is for a shard with no checkpoint, of which every record is unfinished. But
// a consumer may never checkpoint, so it goes back no more than the longest batch.
func (j *Judge) resumeTime(s *shard) time.Time {
	return j.time(max(cmp.Or(s.firstLatest, j.shards.floor), s.nextArrival-j.MaxBatchTime) - skew)
}

// Exposed returns the shards of which a new process would skip records, and the time
// from which it must read to skip none.
func (j *Judge) Exposed() (ids []string, from time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for id, s := range j.shards.byID {
		if s.firstLatest != 0 && s.lease.Checkpoint == "" {
			ids, from = append(ids, id), earliest(from, j.resumeTime(s))
		}
	}
	slices.Sort(ids)
	return ids, from
}

// onOpened notes a position, and warns if it leaves a gap.
func (j *Judge) onOpened(s *shard, from *Position) {
	wasOpened := func(s *shard) bool { return s != nil && s.openedAt != nil }
	if from.Type == Latest && s.hold == taken && (wasOpened(s) || slices.ContainsFunc(s.parents[:], wasOpened)) {
		j.warn(s, SkippedRecords)
	}
	s.openedAt, s.lastRecord = from, ""
}
