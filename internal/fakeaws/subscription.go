package fakeaws

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"time"

	"github.com/kclguard/kclguard/internal/wire"
)

const (
	subscriptionLifetime = 5 * time.Minute
	eventInterval        = time.Second
	// takeOverAfter is how old a subscription must be before another can replace it.
	takeOverAfter = 5 * time.Second
)

var errInUse = apiError{"ResourceInUseException", "Another active subscription exists for this consumer and shard."}

// subscription is the body of an event stream. It makes each event as it is read,
// so it needs no goroutine. In a realistic account, push.go says what the events are.
type subscription struct {
	account *Account
	shard   *shard
	began   time.Time
	ctx     context.Context // ends with the subscription
	cancel  context.CancelFunc
	news    chan struct{} // the shard has changed

	// The account's lock guards these.
	index   int // of the next record to send
	pending bytes.Buffer
	ended   bool
	push
}

type subscribeInput struct {
	ConsumerARN, ShardID string
	StartingPosition     position
}

// subscribe accepts any consumer of the stream, registered or not.
func (a *Account) subscribe(ctx context.Context, request []byte) (io.ReadCloser, error) {
	in, err := decode[subscribeInput](request)
	if err != nil {
		return nil, err
	}
	stream, err := a.nameIn(in.ConsumerARN, consumerARN, "consumerARN")
	if err != nil {
		return nil, err
	}
	sh, err := a.shard(stream, in.ShardID)
	if err != nil {
		return nil, err
	}
	s := &subscription{account: a, shard: sh, began: time.Now(), news: make(chan struct{}, 1)}
	if s.index, err = a.index(sh, in.StartingPosition); err != nil {
		return nil, err
	}
	if previous := sh.subscriptions[in.ConsumerARN]; previous != nil {
		if s.began.Sub(previous.began) < takeOverAfter {
			return nil, errInUse
		}
		previous.end(errInUse)
	}
	sh.subscriptions[in.ConsumerARN] = s
	s.ctx, s.cancel = context.WithCancel(ctx)
	s.pending.Write(wire.InitialFrame())
	return s, nil
}

func (s *subscription) Read(p []byte) (int, error) {
	s.account.mu.Lock()
	defer s.account.mu.Unlock()
	if s.account.Realistic {
		s.awaitPush()
	} else {
		s.awaitEvent()
	}
	return s.pending.Read(p)
}

// awaitEvent makes an event after a pause, unless there is something left to read.
func (s *subscription) awaitEvent() {
	left := time.Until(s.expiry())
	if s.pending.Len() > 0 || s.ended || left <= 0 {
		return
	}
	s.wait(min(eventInterval, left), nil)
	if !s.ended {
		s.send(time.Now())
	}
}

// wait lets go of the account's lock for d, or until there is news or the subscription has ended.
func (s *subscription) wait(d time.Duration, news <-chan struct{}) {
	s.account.mu.Unlock()
	select {
	case <-time.After(d):
	case <-news:
	case <-s.ctx.Done():
	}
	s.account.mu.Lock()
	s.ended = s.ended || s.ctx.Err() != nil
}

func (s *subscription) expiry() time.Time { return s.began.Add(subscriptionLifetime) }

// send adds the event that Kinesis would have sent at the given time.
func (s *subscription) send(at time.Time) {
	var event batch
	event, s.index = s.shard.read(s.index, maxBatch, at)
	switch {
	case event.ChildShards != nil:
		s.ended = true
	case s.index == 0:
		event.ContinuationSequenceNumber = s.shard.SequenceNumberRange.StartingSequenceNumber
	default:
		event.ContinuationSequenceNumber = strconv.Itoa(s.shard.records[s.index-1].SequenceNumber)
	}
	text, _ := json.Marshal(event) // plain data cannot fail
	s.pending.Write(wire.EventFrame(string(text)))
}

// end leaves what was sent to be read. It needs the account's lock.
func (s *subscription) end(cause error) {
	if s.account.Realistic {
		s.catchUp()
	}
	if !s.ended && errors.Is(cause, errInUse) && time.Now().Before(s.expiry()) {
		s.pending.Write(wire.ExceptionFrame(errInUse.code, errInUse.message))
	}
	s.ended = true
	s.cancel()
}

func (s *subscription) Close() error {
	s.account.mu.Lock()
	defer s.account.mu.Unlock()
	s.end(nil)
	return nil
}
