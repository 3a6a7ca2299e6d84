package tap

// An event can hold megabytes of records, which the SDK decodes anyway. So this file only looks
// for a few keys. That is safe since a quote inside a JSON string is escaped.

import (
	"bytes"
	"encoding/json"
	"strconv"
	"time"

	"github.com/kclguard/kclguard/internal/fact"
)

// event is what a subscription has delivered.
type event struct {
	batch    fact.Batch
	last     bool // of its shard
	children []childShard
	took     time.Duration // for which the SDK has waited for it
}

type childShard struct {
	ShardID      string `json:"ShardId"`
	ParentShards []string
}

const (
	whitespace = " \t\r\n"
	arrivalKey = `"ApproximateArrivalTimestamp"`
)

func parseEvent(payload []byte) (e event, isEvent bool) {
	lag, isEvent := number(firstValue(payload, `"MillisBehindLatest"`))
	if !isEvent {
		return e, false
	}
	e.batch = fact.Batch{HasLag: true, Lag: time.Duration(lag) * time.Millisecond}

	e.batch.Records = count(payload, `"Data"`)
	if e.batch.Records > 0 {
		oldest, _ := number(firstValue(payload, arrivalKey))
		newest, _ := number(lastValue(payload, arrivalKey))
		e.batch.Oldest = int64(oldest * 1000)
		e.batch.Newest = int64(newest * 1000)
		e.batch.First = digits(firstValue(payload, `"SequenceNumber"`))
		e.batch.Last = digits(lastValue(payload, `"SequenceNumber"`))
	}

	e.last = !bytes.HasPrefix(firstValue(payload, `"ContinuationSequenceNumber"`), []byte(`"`))
	if e.last {
		e.children = childrenIn(payload)
	}
	return e, true
}

func childrenIn(payload []byte) (children []childShard) {
	list := firstValue(payload, `"ChildShards"`)
	if json.NewDecoder(bytes.NewReader(list)).Decode(&children) != nil {
		return nil
	}
	return children
}

func count(payload []byte, key string) (uses int) {
	for rest := firstValue(payload, key); rest != nil; rest = firstValue(rest, key) {
		uses++
	}
	return uses
}

// firstValue returns all that follows a key's first use, or nil.
func firstValue(payload []byte, key string) []byte {
	for found := true; found; {
		_, payload, found = bytes.Cut(payload, []byte(key))
		if value := afterColon(payload); value != nil {
			return value
		}
	}
	return nil
}

// lastValue returns all that follows a key's last use, or nil.
func lastValue(payload []byte, key string) []byte {
	at := bytes.LastIndex(payload, []byte(key))
	for ; at >= 0; at = bytes.LastIndex(payload[:at], []byte(key)) {
		if value := afterColon(payload[at+len(key):]); value != nil {
			return value
		}
	}
	return nil
}

// afterColon returns nil if no colon comes next. The string before it was then no key.
func afterColon(text []byte) []byte {
	rest, isKey := bytes.CutPrefix(bytes.TrimLeft(text, whitespace), []byte(":"))
	if !isKey {
		return nil
	}
	return bytes.TrimLeft(rest, whitespace)
}

func number(value []byte) (_ float64, found bool) {
	end := bytes.IndexAny(value, ",}"+whitespace)
	if end < 0 {
		return 0, false
	}
	n, err := strconv.ParseFloat(string(value[:end]), 64)
	return n, err == nil
}

// digits returns a string that needs no escapes, such as a sequence number.
func digits(value []byte) string {
	rest, isString := bytes.CutPrefix(value, []byte(`"`))
	if !isString {
		return ""
	}
	text, _, _ := bytes.Cut(rest, []byte(`"`))
	return string(text)
}
