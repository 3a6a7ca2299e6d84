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
// so it needs no goroutine.
type subscription struct {
	account *Account
	shard   *shard
	began   time.Time
	ctx     context.Context // ends with the subscription
	cancel  context.CancelCauseFunc

	// Only the reader touches these.
	index   int
	pending bytes.Buffer
	ended   bool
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
	sh, err := a.shard(in.ConsumerARN, in.ShardID)
	if err != nil {
		return nil, err
	}
	s := &subscription{account: a, shard: sh, began: time.Now()}
	if s.index, err = sh.index(in.StartingPosition); err != nil {
		return nil, err
	}
	if previous := sh.subscriptions[in.ConsumerARN]; previous != nil {
		if s.began.Sub(previous.began) < takeOverAfter {
			return nil, errInUse
		}
		previous.cancel(errInUse)
	}
	sh.subscriptions[in.ConsumerARN] = s
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	s.pending.Write(wire.InitialFrame())
	return s, nil
}

func (s *subscription) Read(p []byte) (int, error) {
	if left := time.Until(s.began.Add(subscriptionLifetime)); s.pending.Len() == 0 && !s.ended && left > 0 {
		select {
		case <-s.ctx.Done():
			if s.ended = true; errors.Is(context.Cause(s.ctx), errInUse) {
				s.pending.Write(wire.ExceptionFrame(errInUse.code, errInUse.message))
			}
		case <-time.After(min(eventInterval, left)):
			event, _ := json.Marshal(s.nextEvent()) // plain data cannot fail
			s.pending.Write(wire.EventFrame(string(event)))
		}
	}
	return s.pending.Read(p)
}

func (s *subscription) nextEvent() (event batch) {
	s.account.mu.Lock()
	defer s.account.mu.Unlock()
	switch event, s.index = s.shard.read(s.index, maxBatch); {
	case event.ChildShards != nil:
		s.ended = true
	case s.index == 0:
		event.ContinuationSequenceNumber = s.shard.SequenceNumberRange.StartingSequenceNumber
	default:
		event.ContinuationSequenceNumber = strconv.Itoa(s.shard.records[s.index-1].SequenceNumber)
	}
	return event
}

func (s *subscription) Close() error {
	s.cancel(nil)
	return nil
}
