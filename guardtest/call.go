package guardtest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/fakeaws"
	"github.com/kclguard/kclguard/internal/harmless"
	"github.com/kclguard/kclguard/internal/wire"
)

const subscribeToShard = "SubscribeToShard"

// call is what a request asks for.
type call struct {
	detector.Call
	action      string // as IAM names it
	region      string
	consumerARN string
	shard       string // that it reads, or whose lease it touches
}

func (c call) isKinesis() bool { return c.Service == detector.Kinesis }

func (c call) opensEventStream() bool {
	return c.Operation == subscribeToShard && c.shard != harmless.NoSuchShard
}

var signingRegion = regexp.MustCompile(`/([^/]+)/[^/]+/aws4_request`)

// input holds the fields by which a request names its resources.
type input struct {
	StreamName, StreamARN, ConsumerARN, TableName, IndexName string
	ShardID, ShardIterator, NextToken                        string

	Key, Item struct{ ShardID struct{ S string } }

	RequestItems  map[string]json.RawMessage              // by table
	TransactItems []map[string]struct{ TableName string } // each under a verb, such as Put
}

// readCalls reads a request to Kinesis or DynamoDB, and returns a copy of it whose
// body can be read again. As in IAM, each table of a batch and each item of a
// transaction is a call of its own.
func readCalls(req *http.Request) ([]call, *http.Request, error) {
	var in input
	if req.Body != nil {
		body, err := io.ReadAll(req.Body)
		if err := errors.Join(err, req.Body.Close()); err != nil {
			return nil, nil, err
		}
		if err := json.Unmarshal(body, &in); err != nil {
			return nil, nil, err
		}
		req = req.WithContext(req.Context())
		req.Body = io.NopCloser(bytes.NewReader(body))
	}

	streamOfToken, _ := fakeaws.Locate(in.ShardIterator + in.NextToken)
	_, shardOfIterator := fakeaws.Locate(in.ShardIterator)
	c := call{region: fakeaws.Region, consumerARN: in.ConsumerARN}
	c.shard = cmp.Or(in.ShardID, shardOfIterator, in.Key.ShardID.S, in.Item.ShardID.S)
	c.Service, c.Operation = wire.Operation(req)
	if m := signingRegion.FindStringSubmatch(req.Header.Get("Authorization")); m != nil {
		c.region = m[1]
	}
	var calls []call
	add := func(action, resource string) {
		c.action, c.Name, c.Index = strings.ToLower(c.Service)+":"+action, arns.Name(resource), in.IndexName
		calls = append(calls, c)
	}
	for _, table := range slices.Sorted(maps.Keys(in.RequestItems)) {
		add(c.Operation, table)
	}
	for _, item := range in.TransactItems {
		for verb, on := range item {
			add(verb+"Item", on.TableName)
		}
	}
	if len(calls) == 0 {
		add(c.Operation, cmp.Or(in.TableName, in.StreamName, in.StreamARN, in.ConsumerARN, streamOfToken))
	}
	return calls, req, nil
}
