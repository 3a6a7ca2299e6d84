package tap

// Replacing a subscription's reader would be a data race, so its events are seen in the
// HTTP body, as the SDK reads it. The SDK stays one event ahead of the consumer, or two in
// recent versions, and stops reading when the consumer does.

import (
	"context"
	"encoding/binary"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
)

// listener has a subscription's events observed. Its key in a call's context is listenerKey.
type listener struct {
	tap   *Tap
	call  detector.Call
	shard string
	chain uint64
	other *listener // another guard's

	// The SDK may read an event before the call has returned. It is held back until the
	// subscription itself has been observed.
	mu     sync.Mutex
	opened bool
	early  []event
}

type listenerKey struct{}

// listen returns the context to send a call with, and no listener unless it subscribes.
func (t *Tap) listen(ctx context.Context, opening *fact.Observation) (context.Context, *listener) {
	if opening.Call.Operation != api.SubscribeToShard {
		return ctx, nil
	}
	l := &listener{tap: t, call: opening.Call, shard: opening.Shard, chain: opening.Chain}
	l.other, _ = ctx.Value(listenerKey{}).(*listener)
	return context.WithValue(ctx, listenerKey{}, l), l
}

// open lets the events through. L may be nil.
func (l *listener) open() {
	for l != nil {
		l.mu.Lock()
		early := l.early
		l.early = nil
		l.opened = len(early) == 0
		l.mu.Unlock()

		if len(early) == 0 {
			return
		}
		for _, e := range early {
			l.emit(e)
		}
	}
}

func (l *listener) hear(e event) {
	l.mu.Lock()
	opened := l.opened
	if !opened {
		l.early = append(l.early, e)
	}
	l.mu.Unlock()

	if opened {
		l.emit(e)
	}
	if l.other != nil {
		l.other.hear(e)
	}
}

func (l *listener) emit(e event) {
	seen := fact.Observation{
		Observation: detector.Observation{Call: l.call, Shard: l.shard, Outcome: detector.Heartbeat, Took: e.took},
		Chain:       l.chain,
		Batch:       e.batch,
	}
	if e.batch.Records > 0 {
		seen.Outcome = detector.Delivered
	}
	if e.last {
		seen.Event = fact.ShardEnded
	}
	for _, child := range e.children {
		l.tap.tell(l.call, child.ShardID, naming(child.ParentShards))
	}
	l.tap.emit(&seen)
}

// end is called at the end of the body.
func (l *listener) end() {
	for ; l != nil; l = l.other {
		l.tap.tell(l.call, l.shard, fact.Observation{Event: fact.SubscriptionDrained})
	}
}

func tapEvents(stack *middleware.Stack) error {
	const id = "kclguard events"
	if stack.ID() != "SubscribeToShard" {
		return nil
	}
	if _, tapped := stack.Deserialize.Get(id); tapped {
		return nil
	}
	return stack.Deserialize.Add(middleware.DeserializeMiddlewareFunc(id, func(
		ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler,
	) (middleware.DeserializeOutput, middleware.Metadata, error) {
		out, metadata, err := next.HandleDeserialize(ctx, in)
		l, _ := ctx.Value(listenerKey{}).(*listener)
		if resp, _ := out.RawResponse.(*smithyhttp.Response); err == nil && l != nil && resp != nil && resp.StatusCode == http.StatusOK {
			resp.Body = newBody(resp.Body, l.tap.cfg.Judge.Clock, l.hear, l.end)
		}
		return out, metadata, err
	}), middleware.After)
}

// body looks at the frames that pass through it, and changes none.
type body struct {
	io.ReadCloser
	clock clock.Clock
	hear  func(event)
	atEnd func()
	frame []byte // so far; it begins with its own length
	// drained is when no event was last known to wait in the client.
	drained time.Time
	// reading is the time spent in Read since the last event.
	reading time.Duration
}

func newBody(source io.ReadCloser, c clock.Clock, hear func(event), atEnd func()) *body {
	return &body{ReadCloser: source, clock: c, hear: hear, atEnd: atEnd, drained: c.Now()}
}

const (
	// minFrame is the size of an empty frame. The SDK rejects a smaller one.
	minFrame = 16
	// smallFrame is the most room that is kept for the next frame. An empty event fits in it.
	smallFrame = 512
	// networkWait is longer than a read from memory takes. One that lasts longer has found nothing waiting.
	networkWait = 100 * time.Millisecond
)

func (b *body) Read(p []byte) (int, error) {
	began := b.clock.Now()
	n, err := b.ReadCloser.Read(p)
	now := b.clock.Now()
	b.reading += now.Sub(began)
	if now.Sub(began) >= networkWait {
		b.drained = now
	}

	b.frame = append(b.frame, p[:n]...)
	for len(b.frame) >= minFrame {
		length := max(int64(binary.BigEndian.Uint32(b.frame)), minFrame)
		if int64(len(b.frame)) < length {
			break
		}
		if e, isEvent := parseEvent(payloadOf(b.frame[:length])); isEvent {
			e.batch.Waited = now.Sub(b.drained)
			e.took = b.reading
			b.reading = 0
			b.hear(e)
		}
		if rest := b.frame[length:]; cap(b.frame) > smallFrame {
			b.frame = append([]byte(nil), rest...)
		} else {
			b.frame = append(b.frame[:0], rest...)
		}
	}
	if err != nil {
		b.atEnd()
	}
	return n, err
}

// payloadOf cuts off a frame's prelude, its headers and its checksum.
func payloadOf(frame []byte) []byte {
	const prelude, checksum = 12, 4
	headers := int64(binary.BigEndian.Uint32(frame[4:]))
	rest := frame[prelude : len(frame)-checksum]
	return rest[min(headers, int64(len(rest))):]
}
