// Package scope says which stream and which tables are the consumer's.
//
// It gives each call's resource the name by which all other packages know it. That is the plain
// name, unless the resource only shares a name with one of the consumer's. Then it is the ARN.
//
// stream.go tells the stream from its namesakes, and tables.go learns the lease table.
package scope

import (
	"sync"
	"sync/atomic"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/goroutines"
)

// Config has the names or ARNs that the user has given.
type Config struct {
	// An empty Stream means that every stream counts.
	Stream string
	// An empty LeaseTable is learned from the calls, unless EveryTable is set.
	LeaseTable  string
	OtherTables []string
	EveryTable  bool
	// Loop is set for a consumer that is no KCL. It may have several tables, in a layout of its own.
	Loop bool
}

// Scope is safe for concurrent use. What it is asked for a healthy read takes no lock.
type Scope struct {
	stream, leaseTable Resource
	namedTables        []Resource
	everyTable, loop   bool

	followed atomic.Pointer[Resource] // the stream, as far as its reads have shown where it is
	learned  atomic.Pointer[[]string] // tables

	mu         sync.Mutex // orders the writes of those two, and guards the rest
	homeRegion string
	inherited  bool // the tables were learned from an earlier worker
	// othersListers are the goroutines whose last listing was of another stream, and
	// othersTables the tables whose leases they went on to read.
	othersListers map[goroutines.ID]bool
	othersTables  map[string]bool
}

// New returns the scope of a consumer that has made no call yet.
func New(cfg Config) *Scope {
	s := &Scope{
		stream:        Parse(cfg.Stream, ""),
		leaseTable:    Parse(cfg.LeaseTable, ""),
		everyTable:    cfg.EveryTable,
		loop:          cfg.Loop,
		othersListers: map[goroutines.ID]bool{},
		othersTables:  map[string]bool{},
	}
	if cfg.LeaseTable != "" {
		s.namedTables = append(s.namedTables, s.leaseTable)
	}
	for _, table := range cfg.OtherTables {
		s.namedTables = append(s.namedTables, Parse(table, ""))
	}
	s.LearnAnew(false)
	return s
}

// LearnAnew has a new worker's calls show where its stream and tables are. After a restart,
// the last worker's tables count until they do.
func (s *Scope) LearnAnew(restart bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.followed.Store(&s.stream)
	s.inherited = restart
	if !restart {
		s.learned.Store(new([]string))
	}
}

// Owns reports whether call is to the consumer's own stream or tables.
func (s *Scope) Owns(call detector.Call) bool {
	switch call.Service {
	case detector.Kinesis:
		return s.stream.Name == "" || call.Name == s.stream.Name
	case detector.DynamoDB:
		return s.ownsTable(call.Name)
	default:
		return false
	}
}

// MayOwn is like Owns, but also holds for the calls with which a KCL starts, while its table is not
// known. They come before any item, and would look the same for another stream's table.
func (s *Scope) MayOwn(call detector.Call) bool {
	preparesTable := call.Operation == "DescribeTable" || call.Operation == "CreateTable"
	return s.Owns(call) || preparesTable && s.LeaseTable() == ""
}
