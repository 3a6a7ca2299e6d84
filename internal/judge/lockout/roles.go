package lockout

import (
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/scope"
)

// Role converts to a detector.Role.
type Role string

// The roles.
const (
	Essential Role = "essential"
	Discovery Role = "discovery"
	Absorbed  Role = "absorbed"
)

// Roles says what each call means to the consumer. Its methods need no lock.
type Roles struct {
	*scope.Scope
	// ByOperation holds the operations that are not absorbed, by service and by name.
	ByOperation map[string]map[string]Role
}

// Role returns what a lasting denial of call means for the consumer.
func (s *Roles) Role(call fact.Call) Role {
	if role, listed := s.ByOperation[call.Service][call.Operation]; listed && s.Owns(call) {
		return role
	}
	return Absorbed
}

// Uses reports whether the consumer has any call to service that is not absorbed.
func (s *Roles) Uses(service string) bool {
	for _, role := range s.ByOperation[service] {
		if role != Absorbed {
			return true
		}
	}
	return false
}
