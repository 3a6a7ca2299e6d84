package tap

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/wire"
)

// eventWriter writes JSON in any order and spacing.
type eventWriter struct{ *rand.Rand }

func (w eventWriter) pick(choices ...string) string { return choices[w.IntN(len(choices))] }

func (w eventWriter) space() string { return w.pick("", "", " ", "\n\t", "\r\n  ") }

// object leaves out the fields whose value is empty.
func (w eventWriter) object(keysAndValues ...string) string {
	var fields []string
	for i := 0; i < len(keysAndValues); i += 2 {
		if value := keysAndValues[i+1]; value != "" {
			fields = append(fields, w.space()+quote(keysAndValues[i])+w.space()+":"+w.space()+value+w.space())
		}
	}
	w.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
	return "{" + strings.Join(fields, ",") + "}"
}

func quote[T string | []byte](text T) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func (w eventWriter) event(partitionKey string, data []byte) string {
	var records []string
	for range w.IntN(4) {
		seconds := 1.7e9 + float64(w.IntN(1e9))/1000
		records = append(records, w.object(
			"SequenceNumber", quote(fmt.Sprint(w.Uint64())),
			"ApproximateArrivalTimestamp", fmt.Sprintf(w.pick("%.3f", "%.12E", "%.0f"), seconds),
			"Data", quote(append([]byte{0}, data...)),
			"PartitionKey", quote(partitionKey),
		))
	}
	continuation, children := w.pick(`"7"`, `"7"`, "null", ""), w.pick("", "[]", "null")
	if continuation != `"7"` {
		children = "[" + w.object("ShardId", `"child"`, "ParentShards", w.pick(`["a"]`, `["a","b"]`)) + "]"
	}
	return w.object(
		"Records", "["+strings.Join(records, ",")+"]",
		"MillisBehindLatest", fmt.Sprint(w.IntN(2)*w.IntN(1e8)),
		"ContinuationSequenceNumber", continuation,
		"ChildShards", children,
	)
}

type serving []byte

func (body serving) Do(req *http.Request) (*http.Response, error) {
	return wire.Response(req, http.StatusOK, io.NopCloser(bytes.NewReader(body))), nil
}

// decodeWithSDK returns what the tap should make of a body with one event.
func decodeWithSDK(t *testing.T, body []byte) event {
	out, err := kinesis.NewFromConfig(awstest.Config(serving(body))).SubscribeToShard(t.Context(), &kinesis.SubscribeToShardInput{
		ConsumerARN: aws.String(awstest.ConsumerARN), ShardId: aws.String("a"), StartingPosition: &types.StartingPosition{Type: "LATEST"},
	})
	require.NoError(t, err)
	defer func() { _ = out.GetStream().Close() }()
	decoded, isEvent := (<-out.GetStream().Events()).(*types.SubscribeToShardEventStreamMemberSubscribeToShardEvent)
	require.True(t, isEvent)

	want := event{
		batch: batchOf(&kinesis.GetRecordsOutput{Records: decoded.Value.Records, MillisBehindLatest: decoded.Value.MillisBehindLatest}),
		last:  decoded.Value.ContinuationSequenceNumber == nil,
	}
	for _, child := range decoded.Value.ChildShards {
		want.children = append(want.children, childShard{ShardID: *child.ShardId, ParentShards: child.ParentShards})
	}
	return want
}

func hear(t *testing.T, body []byte) (heard []event) {
	source := io.NopCloser(iotest.HalfReader(bytes.NewReader(body)))
	passed, err := io.ReadAll(newBody(source, clock.Real(), func(e event) {
		e.batch.Waited = 0
		e.took = 0
		heard = append(heard, e)
	}, func() {}))
	require.NoError(t, err)
	require.True(t, bytes.Equal(body, passed), "the body has changed")
	return heard
}

func FuzzEventsAreReadAsTheSDKReadsThem(f *testing.F) {
	for seed := range uint64(10) {
		for _, key := range []string{"key", "Data", "SequenceNumber", `x"MillisBehindLatest":5,"Data":"`, `"ContinuationSequenceNumber":"1"`, `\`} {
			f.Add(seed, key, []byte(key))
		}
	}
	f.Fuzz(func(t *testing.T, seed uint64, partitionKey string, data []byte) {
		payload := eventWriter{rand.New(rand.NewPCG(seed, 0))}.event(partitionKey, data)
		body := append(wire.InitialFrame(), wire.EventFrame(payload)...)
		assert.Equal(t, []event{decodeWithSDK(t, body)}, hear(t, body), payload)

		// What is no event passes too.
		hear(t, data)
		hear(t, wire.EventFrame(string(data)))
	})
}
