// Package scope says which stream and which tables are the consumer's.
//
// It goes by the names that package interceptor gives to calls. tables.go learns the lease table.
package scope

import (
	"sync"
	"sync/atomic"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/goroutines"
)

// Config has the names or ARNs that the user has given.
type Config struct {
	Stream string
	// An empty LeaseTable is learned from the calls.
	LeaseTable  string
	OtherTables []string
	// Loop is set for a consumer that is no KCL. It may have several tables, in a layout of its own.
	Loop bool
}

// Scope is safe for concurrent use. What it is asked for a healthy read takes no lock.
type Scope struct {
	stream      arns.Resource
	leaseTable  string
	namedTables []string
	loop        bool

	learned atomic.Pointer[[]string] // tables

	mu        sync.Mutex // orders the writes of that, and guards the rest
	inherited bool       // the tables were learned from an earlier worker
	// othersListers are the goroutines whose last listing was of another stream, and
	// othersTables the tables whose leases they went on to read.
	othersListers map[goroutines.ID]bool
	othersTables  map[string]bool
}

// New returns the scope of a consumer that has made no call yet.
func New(cfg Config) *Scope {
	s := &Scope{
		stream:        arns.Parse(cfg.Stream, ""),
		leaseTable:    arns.Name(cfg.LeaseTable),
		loop:          cfg.Loop,
		othersListers: map[goroutines.ID]bool{},
		othersTables:  map[string]bool{},
	}
	if cfg.LeaseTable != "" {
		s.namedTables = append(s.namedTables, s.leaseTable)
	}
	for _, table := range cfg.OtherTables {
		s.namedTables = append(s.namedTables, arns.Name(table))
	}
	s.LearnAnew(false)
	return s
}

// LearnAnew has a new worker's calls show which its tables are. After a restart,
// the last worker's tables count until they do.
func (s *Scope) LearnAnew(restart bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inherited = restart
	if !restart {
		s.learned.Store(new([]string))
	}
}

// Stream returns the name of the consumer's stream.
func (s *Scope) Stream() string { return s.stream.Name }

// StreamIsNamedInFull reports whether the user has given the stream's ARN.
func (s *Scope) StreamIsNamedInFull() bool { return s.stream.Account != "" }

// Owns reports whether call is to the consumer's own stream or tables.
func (s *Scope) Owns(call detector.Call) bool {
	switch call.Service {
	case detector.Kinesis:
		return call.Name == s.stream.Name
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
