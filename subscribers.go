package kclguard

// Changes of status are delivered in order, and no subscriber can hold up the guard or another subscriber.

import (
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/recovered"
)

// maxBacklog bounds the memory that a blocked subscriber can hold.
const maxBacklog = 1024

// subscribers are those of one guard. They are safe for concurrent use, and none
// runs under the lock.
type subscribers struct {
	log *slog.Logger

	mu        sync.Mutex
	last      health.Status // from which the next change is
	mailboxes []*mailbox
}

// mailbox holds the changes that one subscriber has yet to get. It has a goroutine only
// while it has mail.
type mailbox struct {
	subscriber health.Subscriber
	backlog    []statusChange
	emptied    chan struct{} // nil unless the goroutine is running
}

type statusChange struct{ from, to health.Status }

// add returns a function that drops the subscriber, with the changes that it has not yet got.
func (s *subscribers) add(subscriber health.Subscriber) (cancel func()) {
	b := &mailbox{subscriber: subscriber}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mailboxes = append(s.mailboxes, b)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		b.backlog = nil
		s.mailboxes = slices.DeleteFunc(s.mailboxes, func(other *mailbox) bool { return other == b })
	}
}

// publish tells every subscriber of status, if its state or its message is new.
func (s *subscribers) publish(status health.Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !sameStatus(s.last, status) {
		for _, b := range s.mailboxes {
			s.post(b, s.last, status)
		}
	}
	s.last = status
}

// pending returns a channel for each busy subscriber, which is closed once that
// subscriber has caught up.
func (s *subscribers) pending() (pending []<-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.mailboxes {
		if b.emptied != nil {
			pending = append(pending, b.emptied)
		}
	}
	return pending
}

// post needs the lock.
func (s *subscribers) post(b *mailbox, from, to health.Status) {
	if last := len(b.backlog) - 1; last+1 == maxBacklog {
		// Merge the newest two, so that the subscriber still ends on the truth.
		from, b.backlog = b.backlog[last].from, b.backlog[:last]
		if sameStatus(from, to) {
			return
		}
	}
	b.backlog = append(b.backlog, statusChange{from, to})
	if b.emptied == nil {
		b.emptied = make(chan struct{})
		go s.deliver(b)
	}
}

func (s *subscribers) deliver(b *mailbox) {
	for next, ok := s.take(b); ok; next, ok = s.take(b) {
		_ = recovered.Call(s.log, "a subscriber", func() { b.subscriber(cloneStatus(next.from), cloneStatus(next.to)) })
	}
}

func (s *subscribers) take(b *mailbox) (next statusChange, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(b.backlog) == 0 {
		close(b.emptied)
		b.backlog, b.emptied = nil, nil
		return statusChange{}, false
	}
	next, b.backlog = b.backlog[0], b.backlog[1:]
	return next, true
}

func sameStatus(a, b health.Status) bool { return a.State == b.State && a.Message == b.Message }

// cloneStatus lets a subscriber change what it gets.
func cloneStatus(s health.Status) health.Status {
	s.MoreProblems = maps.Clone(s.MoreProblems)
	if lag := s.Progress.LagSeconds; lag != nil {
		own := *lag
		s.Progress.LagSeconds = &own
	}
	s.Problems = slices.Clone(s.Problems)
	if s.Failure != nil {
		failure := *s.Failure
		s.Failure = &failure
	}
	return s
}
