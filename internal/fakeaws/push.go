package fakeaws

// Kinesis pushes a subscription's events whether or not the consumer is ready for them. A
// realistic account has no goroutine to do that. Instead, whenever the body is read, it works
// out which events would have been pushed since the last time, and when.

import "time"

const (
	// pushInterval is the shortest time between two events.
	pushInterval = 100 * time.Millisecond
	// quietInterval is the longest.
	quietInterval = 5 * time.Second
	// window is how much of a body Go's HTTP/2 client takes in while nobody reads it.
	window = 4 << 20
)

type push struct {
	lastPush time.Time // zero before the first event
	fullAt   time.Time // when the window was last found full
}

// awaitPush returns once there is something to read, or the subscription has ended.
func (s *subscription) awaitPush() {
	s.catchUp()
	for s.pending.Len() == 0 && !s.ended {
		s.wait(min(time.Until(s.nextPush()), time.Until(s.expiry())), s.news)
		s.catchUp()
	}
}

// catchUp sends the events that are due.
func (s *subscription) catchUp() {
	now := time.Now()
	for !s.ended {
		at := s.nextPush()
		if at.After(now) || at.After(s.expiry()) {
			break
		}
		if s.pending.Len() >= window {
			s.fullAt = now
			break
		}
		s.send(at)
		s.lastPush = at
	}
	s.ended = s.ended || !now.Before(s.expiry())
}

// nextPush returns when the next event is due, as far as the shard has been written.
func (s *subscription) nextPush() time.Time {
	if s.lastPush.IsZero() {
		return s.began
	}
	due := s.lastPush.Add(quietInterval)
	news := due
	if s.index < len(s.shard.records) {
		news = s.shard.records[s.index].arrival()
	} else if s.shard.closed() {
		news = s.shard.ended
	}
	if news.Before(due) {
		due = latest(news, s.lastPush.Add(pushInterval))
	}
	return latest(due, s.fullAt)
}

func (sh *shard) wakeSubscriptions() {
	for _, s := range sh.subscriptions {
		select {
		case s.news <- struct{}{}:
		default:
		}
	}
}
