package positions

// With no lease in sight, a reader that hangs in a batch makes the same calls as one that has given
// its shard up: none. Its goroutine tells the two apart. This file knows who reads a shard.

import (
	"time"

	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/goroutines"
)

// company is who reads a shard.
type company struct {
	opening    uint64 // the chain of the last opening
	chain      uint64 // of the last read
	latest     uint64 // the newest chain that has read
	knownTwice uint64 // what latest was when an older one last read too

	goroutine   goroutines.ID
	busy        bool   // it has not come back from a batch
	lastGot     string // the last record that the SDK has read for it
	whereabouts whereabouts
	lookedAt    time.Time
	stack       *goroutines.Stack // at that look
	// rival was busy when the present goroutine began to read, and has not been looked for yet.
	// laggard is the first rival that was found, for as long as it stays.
	rival, laggard earlierReader
}

// earlierReader is one that has not come back from a batch, though another has begun to read.
type earlierReader struct {
	goroutine  goroutines.ID
	lastRecord string // that it has got
	lastBack   time.Time
	foundAt    time.Time
	stack      *goroutines.Stack
}

// whereabouts is what has become of the goroutine since it last came back.
type whereabouts int

const (
	unknown  whereabouts = iota
	waits                // it is there, and makes no call
	occupied             // it makes other calls
	ended
)

// meet takes in the goroutine that begins to read, if a call shows one.
func (s *Shard) meet(reader goroutines.ID) {
	if reader == 0 {
		return
	}
	if s.busy && s.goroutine != reader {
		s.rival = earlierReader{goroutine: s.goroutine, lastRecord: s.lastGot, lastBack: s.lastRead}
	}
	if s.laggard.goroutine == reader {
		s.laggard = earlierReader{}
	}
	s.goroutine = reader
}

// followChain takes in that of a read. It reports whether that shows a second reader.
func (c *company) followChain(chain uint64) (readTwice bool) {
	c.chain = chain
	c.latest = max(c.latest, chain)
	if chain == 0 || chain == c.latest {
		return false
	}
	c.laggard = earlierReader{} // it may be the one that has come back
	if c.knownTwice == c.latest {
		return false
	}
	c.knownTwice = c.latest
	return true
}

// hasTwoReaders reports whether an earlier reader was still at work as the present one began, or may have been.
func (c *company) hasTwoReaders() bool {
	return c.HasRival() || c.knownTwice != 0 && c.knownTwice == c.opening
}

// ReaderWaits reports whether the goroutine that has got the last batch is still there, and does nothing else.
func (c *company) ReaderWaits() bool { return c.whereabouts == waits }

// ReaderMayWork reports whether that goroutine is known, and nothing shows that it has left its batch.
func (c *company) ReaderMayWork() bool { return c.goroutine != 0 && c.busy && c.whereabouts <= waits }

// FoundInBatch returns when a reader of any worker was last found to wait in a batch, or zero.
func (s *Shard) FoundInBatch() time.Time { return s.foundInBatch }

// ReaderEnded reports whether that goroutine is gone.
func (c *company) ReaderEnded() bool { return c.whereabouts == ended }

// LastLook returns when that goroutine was last looked for. Worthwhile is false if looking can show nothing.
func (c *company) LastLook() (_ time.Time, worthwhile bool) {
	return c.lookedAt, c.goroutine != 0 && c.whereabouts != ended
}

// HasRival reports whether an earlier reader may still be at work.
func (c *company) HasRival() bool { return c.rival.goroutine != 0 }

// Laggard returns when an earlier reader got a batch that no other has got past since, and when it
// was last found to be still there. Both are zero if there is no such reader.
func (s *Shard) Laggard() (lastBack, foundAt time.Time) {
	if !fact.IsLater(s.laggard.lastRecord, s.passed.sequenceNumber) {
		return time.Time{}, time.Time{}
	}
	return s.laggard.lastBack, s.laggard.foundAt
}

// Stack returns where the shard's reader was last found to wait, or else its laggard. It may be nil.
func (s *Shard) Stack() *goroutines.Stack {
	if lastBack, _ := s.Laggard(); s.stack == nil && !lastBack.IsZero() {
		return s.laggard.stack
	}
	return s.stack
}

// NoteCallers sets the calls since it was last called against the shards' goroutines.
func (t *Stream) NoteCallers() {
	if len(t.callers) == 0 {
		return
	}
	for _, s := range t.shards {
		if t.callers[s.goroutine].After(s.lastBack) {
			s.whereabouts = occupied
		}
	}
	clear(t.callers)
}

// NoteGoroutines takes in which were there at some time after began. It returns the shards that
// have two readers.
func (t *Stream) NoteGoroutines(found map[goroutines.ID]*goroutines.Stack, began time.Time) (readTwice []*Shard) {
	for _, s := range t.shards {
		if found[s.rival.goroutine] != nil && s.knownTwice != s.opening {
			s.knownTwice = s.opening
			readTwice = append(readTwice, s)
		}
		s.noteEarlierReaders(found, began)

		if s.goroutine == 0 || !s.lastBack.Before(began) {
			continue
		}
		s.lookedAt = began
		s.stack = found[s.goroutine]
		if s.stack == nil {
			s.whereabouts = ended
		} else if s.whereabouts == unknown {
			s.whereabouts = waits
		}
		if s.busy && s.whereabouts == waits {
			s.foundInBatch = began
		}
	}
	return readTwice
}

func (s *Shard) noteEarlierReaders(found map[goroutines.ID]*goroutines.Stack, began time.Time) {
	if lastBack, _ := s.Laggard(); lastBack.IsZero() || found[s.laggard.goroutine] == nil {
		s.laggard = s.rival
	}
	s.rival = earlierReader{}
	s.laggard.foundAt = began
	s.laggard.stack = found[s.laggard.goroutine]
	if s.laggard.stack == nil {
		s.laggard = earlierReader{}
	}
}
