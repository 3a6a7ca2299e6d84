package positions

// What the rules may ask of a shard's reader. Nothing here writes.

import (
	"time"

	"github.com/kclguard/kclguard/internal/fact"
)

// ID is empty once the shard is forgotten.
func (s *Shard) ID() string { return s.id }

// WasOpened reports whether any worker has opened the shard.
func (s *Shard) WasOpened() bool { return s.openedAt != nil }

// AtFixedPlace reports whether the shard was last opened at a record or at its start, and not at a time.
func (s *Shard) AtFixedPlace() bool {
	return s.openedAt != nil && s.openedAt.Type != fact.Latest && s.openedAt.Timestamp.IsZero()
}

// next returns where the worker's next read begins: at the tip, if that is not known.
func (s *Shard) next() fact.Position {
	switch {
	case s.lastRecord != "":
		return fact.After(s.lastRecord)
	case s.openedAt != nil:
		return *s.openedAt
	default:
		return fact.Position{Type: fact.Latest}
	}
}

// NextRecord returns where to look for a record of the worker's. That is its next, unless none will
// ever follow: then it is the shard's last.
func (s *Shard) NextRecord() fact.Position {
	next := s.next()
	if s.readToEnd && next.Type == fact.AfterSequenceNumber {
		next.Type = fact.AtSequenceNumber
	}
	return next
}

// Subscriptions counts the worker's open subscriptions to the shard.
func (s *Shard) Subscriptions() int { return s.subscriptions }

// IsInSubscription reports whether an error of that chain has come inside an open subscription,
// and not from an attempt at another.
func (s *Shard) IsInSubscription(chain uint64) bool { return s.subscriptions > 0 && chain <= s.opening }

// InBatch reports whether the worker's last read returned records.
func (s *Shard) InBatch() bool { return s.inBatch }

// AtEnd reports whether that read was the shard's last.
func (s *Shard) AtEnd() bool { return s.atEnd }

// LastRead is the worker's last successful read.
func (s *Shard) LastRead() time.Time { return s.lastRead }

// LastBack is when the worker last showed that it does not hang in a batch of the shard.
func (s *Shard) LastBack() time.Time { return s.lastBack }

// LastActive is the LastBack of any worker.
func (s *Shard) LastActive() time.Time { return s.lastActive }

// MovedAt is when a worker was last seen to get the shard further, or zero. To get a batch is not
// enough, and nor is to repeat one.
func (s *Shard) MovedAt() time.Time { return s.movedAt }

// UnsavedSince is when the worker got its oldest records with no checkpoint after them.
func (s *Shard) UnsavedSince() time.Time { return s.unsavedSince }
