package observe

// Replacing a subscription's reader would be a data race, so its events are seen in the
// HTTP body, as the SDK reads it. The SDK stays a few events ahead of the consumer, and
// stops reading when the consumer does.

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/kclguard/kclguard/internal/fact"
)

// listener is told of each event. Its key in a call's context is listenerKey.
type listener func(batch fact.Batch, last bool)

type listenerKey struct{}

// listen has the events of the call's subscription observed, by other guards' observers too.
func (o *Observer) listen(ctx context.Context, subject fact.Observation) context.Context {
	other, _ := ctx.Value(listenerKey{}).(listener)
	return context.WithValue(ctx, listenerKey{}, listener(func(batch fact.Batch, last bool) {
		seen := subject
		seen.Outcome = fact.Delivered
		seen.Batch = batch
		if last {
			seen.Event = fact.ShardEnded
		}
		o.emit(&seen)
		if other != nil {
			other(batch, last)
		}
	}))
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
		tell, _ := ctx.Value(listenerKey{}).(listener)
		if resp, _ := out.RawResponse.(*smithyhttp.Response); err == nil && tell != nil && resp != nil && resp.StatusCode == http.StatusOK {
			resp.Body = &tap{ReadCloser: resp.Body, tell: tell}
		}
		return out, metadata, err
	}), middleware.After)
}

// tap looks at the frames that pass through a body, and changes none.
type tap struct {
	io.ReadCloser
	tell  listener
	frame []byte // so far; it begins with its own length
}

const (
	// minFrame is the size of an empty frame. The SDK rejects a smaller one.
	minFrame = 16
	// smallFrame is the most room that is kept for the next frame. An empty event fits in it.
	smallFrame = 512
)

func (t *tap) Read(p []byte) (int, error) {
	n, err := t.ReadCloser.Read(p)
	t.frame = append(t.frame, p[:n]...)
	for len(t.frame) >= minFrame {
		length := max(int64(binary.BigEndian.Uint32(t.frame)), minFrame)
		if int64(len(t.frame)) < length {
			break
		}
		t.inspect(t.frame[:length])
		if rest := t.frame[length:]; cap(t.frame) > smallFrame {
			t.frame = append([]byte(nil), rest...)
		} else {
			t.frame = append(t.frame[:0], rest...)
		}
	}
	return n, err
}

// inspect needs no JSON decoder, since a quote inside a string is escaped.
func (t *tap) inspect(frame []byte) {
	lag, isEvent := number(frame, `"MillisBehindLatest"`)
	if !isEvent {
		return
	}
	arrival, _ := number(frame, `"ApproximateArrivalTimestamp"`)
	batch := fact.Batch{Records: value(frame, `"Data"`) != nil, HasLag: true, Lag: time.Duration(lag) * time.Millisecond, Oldest: int64(arrival * 1000)}
	t.tell(batch, !bytes.HasPrefix(value(frame, `"ContinuationSequenceNumber"`), []byte(`"`)))
}

// value returns what follows a key of the frame's JSON, or nil.
func value(frame []byte, key string) []byte {
	for found := true; found; {
		_, frame, found = bytes.Cut(frame, []byte(key))
		if rest, isKey := bytes.CutPrefix(bytes.TrimLeft(frame, " "), []byte(":")); isKey {
			return bytes.TrimLeft(rest, " ")
		}
	}
	return nil
}

func number(frame []byte, key string) (_ float64, found bool) {
	text := value(frame, key)
	end := bytes.IndexAny(text, ",} \n")
	n, err := strconv.ParseFloat(string(text[:max(end, 0)]), 64)
	return n, err == nil
}
