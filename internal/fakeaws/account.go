// Package fakeaws is Kinesis and DynamoDB in memory, as far as consumers use them.
// It answers as AWS does, or refuses. It enforces no permissions and no quotas.
package fakeaws

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/kclguard/kclguard/internal/wire"
)

// Region and ID say where the account is. The ID is that of AWS's own examples.
const (
	Region = "us-east-1"
	ID     = "111122223333"
)

// latency is how long each call takes. Virtual time needs it: the Go KCL's rate
// limiter spins if its calls take no time at all.
const latency = 2 * time.Millisecond

// Account holds streams and tables, and is an HTTP client that answers calls to
// them. The zero value is empty. It is safe for concurrent use.
type Account struct {
	// Realistic is what guardtest.NewRealisticBackend describes. Set it before any call.
	Realistic bool

	mu      sync.Mutex
	streams map[string]*stream
	tables  map[string]*table
	filters map[int]shardFilter // of listings that have a next page

	// recordsOn holds the shard of every record. Sequence numbers count its elements from 1.
	recordsOn []*shard
}

// operation answers the JSON of a request. It runs under the account's lock.
type operation func(a *Account, request []byte) (answer []byte, _ error)

var operations = map[string]operation{
	"ListShards":             jsonOperation((*Account).listShards),
	"GetShardIterator":       jsonOperation((*Account).getShardIterator),
	"GetRecords":             jsonOperation((*Account).getRecords),
	"DescribeStream":         jsonOperation((*Account).describeStream),
	"DescribeStreamSummary":  jsonOperation((*Account).summarizeStream),
	"DescribeStreamConsumer": jsonOperation((*Account).describeConsumer),
	"RegisterStreamConsumer": jsonOperation((*Account).registerConsumer),

	"CreateTable":   jsonOperation((*Account).createTable),
	"DescribeTable": onTable((*table).describe),
	"GetItem":       onTable((*table).getItem),
	"PutItem":       onTable((*table).putItem),
	"UpdateItem":    onTable((*table).updateItem),
	"DeleteItem":    onTable((*table).deleteItem),
	"Query":         onTable((*table).query),
	"Scan":          onTable((*table).scan),
}

func jsonOperation[In, Out any](f func(*Account, In) (Out, error)) operation {
	return func(a *Account, request []byte) ([]byte, error) {
		in, err := decode[In](request)
		if err != nil {
			return nil, err
		}
		out, err := f(a, in)
		if err != nil {
			return nil, err
		}
		return json.Marshal(out)
	}
}

// decode refuses a parameter that In lacks, so that none is ignored in silence.
func decode[In any](request []byte) (in In, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(request))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&in); err != nil {
		if name, unknown := strings.CutPrefix(err.Error(), "json: unknown field "); unknown {
			return in, notImplemented("the parameter " + name)
		}
		return in, apiError{"SerializationException", err.Error()}
	}
	return in, nil
}

// unused is a parameter that cannot change the answer of an account in memory.
type unused = json.RawMessage

type apiError struct{ code, message string }

func (e apiError) Error() string { return e.message }

func notFound(message string) error { return apiError{"ResourceNotFoundException", message} }

func invalid(message string) error { return apiError{"ValidationException", message} }

func notImplemented(what string) error {
	return invalid("the in-memory backend does not implement " + what)
}

// limit returns how many elements to send: as many as were asked for, up to most.
func limit(name string, asked *int, most, greatest int) (int, error) {
	switch {
	case asked == nil:
		return most, nil
	case *asked < 1 || *asked > greatest:
		return 0, invalid(fmt.Sprintf("Value '%d' at '%s' failed to satisfy constraint: Member must have a value from 1 to %d", *asked, name, greatest))
	default:
		return min(*asked, most), nil
	}
}

// Do answers a request. It opens no socket.
func (a *Account) Do(req *http.Request) (*http.Response, error) {
	select {
	case <-time.After(latency):
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
	resp, err := a.answer(req)
	var refusal apiError
	if errors.As(err, &refusal) {
		return wire.Error(req, refusal.code, refusal.message), nil
	}
	return resp, err
}

func (a *Account) answer(req *http.Request) (*http.Response, error) {
	_, name := wire.Operation(req)
	if operations[name] == nil && name != "SubscribeToShard" {
		return nil, apiError{"UnknownOperationException", fmt.Sprintf("the in-memory backend has no operation %q", name)}
	}
	request, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if name == "SubscribeToShard" {
		events, err := a.subscribe(req.Context(), request)
		if err != nil {
			return nil, err
		}
		return wire.Response(req, http.StatusOK, events), nil
	}
	answer, err := operations[name](a, request)
	if err != nil {
		return nil, err
	}
	return wire.JSON(req, http.StatusOK, answer), nil
}
