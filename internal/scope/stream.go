package scope

// Streams in two regions or accounts may have one name. If the user has given an ARN, that says which
// is meant. Otherwise it is the one in the wrapped config's region, or else the first that is read.

import (
	"cmp"

	"github.com/kclguard/kclguard/detector"
)

// Stream returns the name of the consumer's stream.
func (s *Scope) Stream() string { return s.stream.Name }

// StreamIsNamedInFull reports whether the user has given the stream's ARN.
func (s *Scope) StreamIsNamedInFull() bool { return s.stream.Account != "" }

// NoteHomeRegion takes the region of a config that the guard has wrapped. The first counts.
func (s *Scope) NoteHomeRegion(region string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.homeRegion = cmp.Or(s.homeRegion, region)
}

// NoteRead takes in a call that lists or opens a stream's shards.
func (s *Scope) NoteRead(stream Resource) {
	if !s.stream.mayBe(stream) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	known := *s.followed.Load()
	next := known
	switch {
	case known.mayBe(stream):
		next.Region = cmp.Or(known.Region, stream.Region)
		next.Account = cmp.Or(known.Account, stream.Account)
	case stream.Region == s.homeRegion && known.Region != s.homeRegion:
		next = stream
	}
	if next != known {
		s.follow(next)
	}
}

// follow is apart so that only a change allocates.
func (s *Scope) follow(stream Resource) { s.followed.Store(&stream) }

// NameStream returns the name by which a call to the stream is known.
func (s *Scope) NameStream(stream Resource) string {
	followed := s.followed.Load()
	if stream.Name == followed.Name && !followed.mayBe(stream) {
		return stream.arn(detector.Kinesis, "stream")
	}
	return stream.Name
}
