package lockout

import (
	"slices"

	"github.com/kclguard/kclguard/internal/fact"
)

// Role converts to a detector.Role.
type Role string

// The roles.
const (
	Essential Role = "essential"
	Discovery Role = "discovery"
	Absorbed  Role = "absorbed"
)

// Scope says which calls are the consumer's, and what each means to it. It never changes, so its
// methods need no lock.
type Scope struct {
	// An empty Stream or LeaseTable means that every one counts.
	Stream, LeaseTable string
	OtherTables        []string
	// Roles holds the operations that are not absorbed, by service and by name.
	Roles map[string]map[string]Role
}

// Owns reports whether call is to the consumer's own stream or tables.
func (s *Scope) Owns(call fact.Call) bool {
	switch call.Service {
	case fact.Kinesis:
		return s.Stream == "" || call.Name == s.Stream
	case fact.DynamoDB:
		return s.LeaseTable == "" || call.Name == s.LeaseTable || slices.Contains(s.OtherTables, call.Name)
	default:
		return false
	}
}

// Role returns what a lasting denial of call means for the consumer.
func (s *Scope) Role(call fact.Call) Role {
	if role, listed := s.Roles[call.Service][call.Operation]; listed && s.Owns(call) {
		return role
	}
	return Absorbed
}

// Uses reports whether the consumer has any call to service that is not absorbed.
func (s *Scope) Uses(service string) bool {
	for _, role := range s.Roles[service] {
		if role != Absorbed {
			return true
		}
	}
	return false
}
