package shards

// This file says when a shard's records expire.

import (
	"cmp"
	"time"

	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/timing"
)

// retention is what is known of how long the stream keeps records.
type retention struct {
	matters    bool          // a shard has fallen far enough behind for its expiry to be named soon
	asked      bool          // AWS has answered, or has refused to
	answer     time.Duration // or zero
	oldestRead time.Duration // the greatest age at which a record has been read
}

// Retention returns how long the stream is taken to keep records. It is zero once a read has disproved that.
func (r *Rule) Retention() time.Duration {
	believed := cmp.Or(r.cfg.Times.Retention, r.retention.answer, timing.ShortestRetention)
	if r.retention.oldestRead > believed+timing.LateTrim {
		return 0
	}
	return believed
}

// WantsRetention reports whether it is time to ask AWS. Outage is set if a needed call is denied.
func (r *Rule) WantsRetention(outage bool) bool {
	unknown := r.cfg.Times.Retention == 0 && !r.retention.asked
	return unknown && (r.retention.matters || outage && !r.lastRead.IsZero())
}

// NoteRetention takes AWS's answer, which is zero if it has given none.
func (r *Rule) NoteRetention(answer time.Duration) {
	r.retention.asked = true
	r.retention.answer = answer
	r.changed = true
}

func (r *Rule) noteAge(batch *fact.Batch, now time.Time) {
	if batch.Oldest == 0 {
		return
	}
	age := now.Sub(time.UnixMilli(batch.Oldest)) - batch.Waited
	if age <= r.retention.oldestRead {
		return
	}
	before := r.Retention()
	r.retention.oldestRead = age
	if r.Retention() != before {
		r.changed = true
	}
}

func (r *Rule) checkRetentionMatters(s *shard, now time.Time) {
	if !r.retention.matters && now.Sub(s.oldestUnprocessed()) > r.cfg.Times.BeforeAnyFinding() && r.follows(s, now) {
		r.retention.matters = true
		r.changed = true
	}
}

// expiry is zero if it is not known.
func (r *Rule) expiry(s *shard, now time.Time) time.Time {
	if s.oldestUnprocessed().IsZero() || r.Retention() == 0 {
		return time.Time{}
	}
	return timing.OnTheWall(s.oldestUnprocessed(), now).Add(r.Retention()).UTC().Truncate(time.Second)
}

// FirstExpiry returns when the oldest unread record leaves the stream, or zero if that is not known.
func (r *Rule) FirstExpiry(now time.Time) (first time.Time) {
	for _, s := range r.shards {
		// A peer may have taken a shard that the worker had left before it stopped reading.
		readToTheLast := r.lastRead.Sub(s.lastActive) <= r.cfg.Times.BetweenReads(s.inBatch)
		knownUnread := !s.unread.first.IsZero() || !s.skippedSince.IsZero()
		if r.follows(s, now) || (readToTheLast || knownUnread) && !s.finished {
			first = timing.Earlier(first, r.expiry(s, now))
		}
	}
	return first
}
