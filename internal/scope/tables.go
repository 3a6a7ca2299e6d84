package scope

// Unless the user names it, the lease table is the one whose items are leases or checkpoints of the
// stream. A KCL has one, and reads it before any processor runs. So the first is the one.

import (
	"slices"

	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/goroutines"
)

const (
	// mostLoopTables is more than any library keeps for one consumer.
	mostLoopTables = 8
	// mostOthers bounds what is remembered of other streams' consumers.
	mostOthers = 1024
)

// NamesLeaseTable reports whether the user has named it.
func (s *Scope) NamesLeaseTable() bool { return s.leaseTable != "" }

// LeaseTable returns its name, or nothing while that is not known.
func (s *Scope) LeaseTable() string {
	if learned := *s.learned.Load(); len(learned) > 0 {
		return learned[0]
	}
	return s.leaseTable
}

// LearnedTables returns the consumer's tables that the user has not named.
func (s *Scope) LearnedTables() []string { return slices.Clone(*s.learned.Load()) }

func (s *Scope) ownsTable(table string) bool {
	return slices.Contains(s.namedTables, table) || slices.Contains(*s.learned.Load(), table)
}

// WantsSigns reports whether the table's items could still teach anything.
func (s *Scope) WantsSigns(table string) bool {
	if s.NamesLeaseTable() || table == "" || slices.Contains(s.namedTables, table) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hasRoomFor(table)
}

func (s *Scope) hasRoomFor(table string) bool {
	learned := *s.learned.Load()
	switch {
	case s.othersTables[table]:
		return false
	case s.loop:
		return len(learned) < mostLoopTables && !slices.Contains(learned, table)
	default:
		return len(learned) == 0 || s.inherited
	}
}

// NoteListing is called on the goroutine that lists a stream's shards. Most leases do not name their stream, but
// a KCL reads its first lease on the goroutine that has just listed them. So the consumers of several streams
// can share their clients.
func (s *Scope) NoteListing(stream string) {
	if s.NamesLeaseTable() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case stream != s.stream.Name:
		if len(s.othersListers) == mostOthers {
			clear(s.othersListers)
		}
		s.othersListers[goroutines.Current()] = true
	case len(s.othersListers) > 0:
		delete(s.othersListers, goroutines.Current())
	}
}

// NoteSign takes in what an item shows of its table. It is called on the goroutine of the call.
func (s *Scope) NoteSign(table string, sign fact.Sign) {
	if sign == fact.NoSign || sign == fact.OwnLayout && !s.loop {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !s.hasRoomFor(table):
	case sign != fact.OfThisStream && s.othersListers[goroutines.Current()]:
		if len(s.othersTables) < mostOthers {
			s.othersTables[table] = true
		}
	case s.loop:
		tables := append(s.LearnedTables(), table)
		s.learned.Store(&tables)
	default:
		s.learned.Store(&[]string{table})
		s.inherited = false
	}
}
