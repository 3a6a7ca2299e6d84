// Package mailbox delivers changes of status to subscribers: in order, and with no
// subscriber able to hold up the sender or another subscriber.
package mailbox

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

// List is the subscribers of one guard. It is safe for concurrent use, and no
// subscriber runs under its lock.
type List struct {
	log *slog.Logger

	mu    sync.Mutex
	last  health.Status
	boxes []*box
}

// box holds the changes that one subscriber has yet to get. It has a goroutine only
// while it has mail.
type box struct {
	subscriber health.Subscriber
	backlog    []change
	emptied    chan struct{} // nil unless the goroutine is running
}

type change struct{ from, to health.Status }

// New returns a list whose first change will be from the given status.
func New(first health.Status, log *slog.Logger) *List { return &List{last: first, log: log} }

// Subscribe adds a subscriber. Cancel drops the changes that it has not yet got.
func (l *List) Subscribe(subscriber health.Subscriber) (cancel func()) {
	b := &box{subscriber: subscriber}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.boxes = append(l.boxes, b)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		b.backlog = nil
		l.boxes = slices.DeleteFunc(l.boxes, func(other *box) bool { return other == b })
	}
}

// Publish tells every subscriber of status, if its state or its message is new.
func (l *List) Publish(status health.Status) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !same(l.last, status) {
		for _, b := range l.boxes {
			l.post(b, l.last, status)
		}
	}
	l.last = status
}

// Pending returns a channel for each busy subscriber, which is closed once that
// subscriber has caught up.
func (l *List) Pending() (pending []<-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range l.boxes {
		if b.emptied != nil {
			pending = append(pending, b.emptied)
		}
	}
	return pending
}

// post needs the lock.
func (l *List) post(b *box, from, to health.Status) {
	if last := len(b.backlog) - 1; last+1 == maxBacklog {
		// Merge the newest two, so that the subscriber still ends on the truth.
		from, b.backlog = b.backlog[last].from, b.backlog[:last]
		if same(from, to) {
			return
		}
	}
	b.backlog = append(b.backlog, change{from, to})
	if b.emptied == nil {
		b.emptied = make(chan struct{})
		go l.deliver(b)
	}
}

func (l *List) deliver(b *box) {
	for next, ok := l.take(b); ok; next, ok = l.take(b) {
		_ = recovered.Call(l.log, "a subscriber", func() { b.subscriber(clone(next.from), clone(next.to)) })
	}
}

func (l *List) take(b *box) (next change, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(b.backlog) == 0 {
		close(b.emptied)
		b.backlog, b.emptied = nil, nil
		return change{}, false
	}
	next, b.backlog = b.backlog[0], b.backlog[1:]
	return next, true
}

func same(a, b health.Status) bool { return a.State == b.State && a.Message == b.Message }

// clone lets a subscriber change what it gets.
func clone(s health.Status) health.Status {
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
