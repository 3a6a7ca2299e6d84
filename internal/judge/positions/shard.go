package positions

import (
	"cmp"
	"time"

	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/judge/timing"
)

// Shard is what is known of one shard.
type Shard struct {
	id string
	family
	place
	reader
}

// place is how far a shard has been read, by any of the guard's workers.
type place struct {
	openedAt    *fact.Position
	lastRecord  string    // since it was opened
	nextArrival time.Time // of the oldest record that is not known to be processed
	checkpoint  string    // the last that a worker has tried to save
	firstLatest time.Time // when a worker first opened it at LATEST
}

// reader is what the present worker has shown of a shard.
type reader struct {
	subscriptions int
	inBatch       bool // its last read returned records
	atEnd         bool // that read was the shard's last

	lastRead     time.Time
	lastBack     time.Time // when it last showed that it does not hang
	unsavedSince time.Time
}

func (s *Shard) observe(o *fact.Observation, now time.Time) {
	if o.Event == fact.ShardOpened {
		s.openedAt = o.From
		s.lastRecord = ""
	}
	if o.Event == fact.ShardEnded {
		s.atEnd = true
	}

	switch o.Step() {
	case fact.Opened:
		s.inBatch = false
		s.atEnd = false
		s.lastBack = now
		if o.Outcome == fact.Subscribed {
			s.subscriptions++
		}
	case fact.Read:
		s.read(o, now)
	case fact.ReadFailed, fact.ReadOverdue:
		s.lastBack = now
	case fact.Closed:
		s.subscriptions = max(s.subscriptions-1, 0)
	default:
	}
}

func (s *Shard) read(o *fact.Observation, now time.Time) {
	s.lastRead = now
	s.lastBack = now
	s.lastRecord = cmp.Or(o.Batch.Last, s.lastRecord)
	s.inBatch = o.Batch.Records || o.Outcome == fact.Authorized
	if s.inBatch {
		s.unsavedSince = timing.Earlier(s.unsavedSince, now)
	}

	s.nextArrival = time.Time{}
	if o.Batch.HasLag {
		s.nextArrival = now.Add(-o.Batch.Lag)
	}
	if o.Batch.Oldest != 0 {
		s.nextArrival = timing.Earlier(s.nextArrival, time.UnixMilli(o.Batch.Oldest))
	}
}

// TryCheckpoint notes that the worker is saving a sequence number. A new one shows that it does not hang.
func (s *Shard) TryCheckpoint(sequenceNumber string, now time.Time) {
	if sequenceNumber != "" && sequenceNumber != s.checkpoint {
		s.checkpoint = sequenceNumber
		s.lastBack = now
	}
}

// SaveCheckpoint notes that a checkpoint has been saved.
func (s *Shard) SaveCheckpoint() { s.unsavedSince = time.Time{} }

// Leave notes that the worker's reader has ended.
func (s *Shard) Leave() { s.atEnd = false }

// LeaveToPeer notes that another process moves the shard on, so its oldest record is not known.
func (s *Shard) LeaveToPeer() { s.nextArrival = time.Time{} }

// ID is empty once the shard is forgotten.
func (s *Shard) ID() string { return s.id }

// WasOpened reports whether any worker has opened the shard.
func (s *Shard) WasOpened() bool { return s.openedAt != nil }

// AtFixedPlace reports whether the shard was last opened at a record or at its start, and not at a time.
func (s *Shard) AtFixedPlace() bool {
	return s.openedAt != nil && s.openedAt.Type != fact.Latest && s.openedAt.Timestamp.IsZero()
}

// Next returns where the worker's next read begins: at the tip, if that is not known.
func (s *Shard) Next() fact.Position {
	switch {
	case s.lastRecord != "":
		return fact.After(s.lastRecord)
	case s.openedAt != nil:
		return *s.openedAt
	default:
		return fact.Position{Type: fact.Latest}
	}
}

// NextArrival is when the oldest record that is not known to be processed arrived, or zero.
func (s *Shard) NextArrival() time.Time { return s.nextArrival }

// Subscriptions counts the worker's open subscriptions to the shard.
func (s *Shard) Subscriptions() int { return s.subscriptions }

// InBatch reports whether the worker's last read returned records.
func (s *Shard) InBatch() bool { return s.inBatch }

// AtEnd reports whether that read was the shard's last.
func (s *Shard) AtEnd() bool { return s.atEnd }

// LastRead is the worker's last successful read.
func (s *Shard) LastRead() time.Time { return s.lastRead }

// LastBack is when the worker last showed that it does not hang in a batch of the shard.
func (s *Shard) LastBack() time.Time { return s.lastBack }

// UnsavedSince is when the worker got its oldest records with no checkpoint after them.
func (s *Shard) UnsavedSince() time.Time { return s.unsavedSince }
