package e2e

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/lease"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/wire"
)

const shardTraceDir = "testdata/shard-traces"

// recordedItem is an item on the wire. The KCL's attributes are all strings.
type recordedItem map[string]struct{ S string }

func (r recordedItem) item() lease.Item {
	item := lease.Item{}
	for name, value := range r {
		item[name] = &types.AttributeValueMemberS{Value: value.S}
	}
	return item
}

type recordedRequest struct {
	StreamName, ShardID, ShardIterator, TableName, ConditionExpression, UpdateExpression *string

	Key, Item recordedItem
}

// line is a line of a recording.
type line struct {
	At     int64 `json:"at_ms"`
	Faults []struct {
		Error      string
		Operations []string
		From       int64 `json:"from_ms"`
		To         int64 `json:"to_ms"`
	}
	Operation, Error string
	Request          recordedRequest
	Response         json.RawMessage
	Lease            recordedItem
}

func readLines(t *testing.T, name string) (lines []line) {
	t.Helper()
	file, err := os.Open(shardTraceDir + "/" + name + ".jsonl.gz")
	require.NoError(t, err)
	defer func() { _ = file.Close() }()
	text, err := gzip.NewReader(file)
	require.NoError(t, err)
	for decoder := json.NewDecoder(text); decoder.More(); {
		lines = append(lines, line{})
		require.NoError(t, decoder.Decode(&lines[len(lines)-1]))
	}
	return lines
}

func (l *line) send(ctx context.Context, c awstest.Clients) {
	switch r := l.Request; l.Operation {
	case "GetShardIterator":
		_, _ = c.Kinesis.GetShardIterator(ctx, &kinesis.GetShardIteratorInput{StreamName: r.StreamName, ShardId: r.ShardID, ShardIteratorType: "LATEST"})
	case "GetRecords":
		_, _ = c.Kinesis.GetRecords(ctx, &kinesis.GetRecordsInput{ShardIterator: r.ShardIterator})
	case "GetItem":
		_, _ = c.DynamoDB.GetItem(ctx, &dynamodb.GetItemInput{TableName: r.TableName, Key: r.Key.item()})
	case "PutItem":
		_, _ = c.DynamoDB.PutItem(ctx, &dynamodb.PutItemInput{TableName: r.TableName, Item: r.Item.item(), ConditionExpression: r.ConditionExpression})
	case "UpdateItem":
		_, _ = c.DynamoDB.UpdateItem(ctx, &dynamodb.UpdateItemInput{TableName: r.TableName, Key: r.Key.item(), UpdateExpression: r.UpdateExpression})
	default:
		_ = c.Call(ctx, l.Operation)
	}
}

// player answers the recorded calls as they were answered, and any other call, which
// is a probe, from the recording's faults and leases.
type player struct {
	lines   []line
	start   time.Time
	playing atomic.Pointer[line]
	leases  sync.Map // of recordedItem, by shard
	probes  atomic.Int32
}

type playedKey struct{}

func (p *player) Do(req *http.Request) (*http.Response, error) {
	var in recordedRequest
	body, err := io.ReadAll(req.Body)
	if err != nil || json.Unmarshal(body, &in) != nil {
		return nil, fmt.Errorf("unreadable request %q: %w", body, err)
	}
	// A probe keeps the context of a call that is long over.
	if l, _ := req.Context().Value(playedKey{}).(*line); l != nil && l == p.playing.Load() {
		if l.Error != "" {
			return wire.Error(req, l.Error, "recorded"), nil
		}
		return awstest.OK(req, string(l.Response)), nil
	}

	p.probes.Add(1)
	_, operation := wire.Operation(req)
	now := time.Since(p.start).Milliseconds()
	for _, fault := range p.lines[0].Faults {
		if slices.Contains(fault.Operations, operation) && fault.From <= now && (fault.To == 0 || now < fault.To) {
			return wire.Error(req, fault.Error, "recorded"), nil
		}
	}
	if in.ConditionExpression != nil {
		return wire.Error(req, "ConditionalCheckFailedException", ""), nil
	}
	if item, found := p.leases.Load(in.Key[lease.KeyName].S); found {
		text, err := json.Marshal(struct{ Item recordedItem }{item.(recordedItem)})
		return awstest.OK(req, string(text)), err
	}
	return awstest.Healthy(req)
}

func (p *player) play(clients awstest.Clients) {
	for i := range p.lines {
		l := &p.lines[i]
		<-time.After(time.Duration(l.At)*time.Millisecond - time.Since(p.start))
		if l.Lease != nil {
			p.leases.Store(l.Lease[lease.KeyName].S, l.Lease)
		} else if l.Operation != "" {
			p.playing.Store(l)
			l.send(context.WithValue(context.Background(), playedKey{}, l), clients)
			p.playing.Store(nil)
		}
	}
	synctest.Wait()
}

type setting struct{ probes, supervised bool }

func (s setting) start(r *rig) *running {
	if s.supervised {
		return r.superviseOnce()
	}
	return r.run(&worker{})
}

// One replay serves four guards on the same clients, one for each setting.
func TestEveryFullRecordingGetsItsResultUnderEverySetting(t *testing.T) {
	expected := readRows(t, shardTraceDir, "expected")
	require.Len(t, expected, 30)
	for _, want := range expected {
		t.Run(want["trace"], func(t *testing.T) {
			t.Parallel()
			lines := readLines(t, want["trace"])
			synctest.Test(t, func(t *testing.T) {
				p := &player{lines: lines, start: time.Now()}
				cfg := awstest.Config(p)
				var checks []func()
				for _, setting := range []setting{{}, {supervised: true}, {probes: true}, {probes: true, supervised: true}} {
					r := newRig(t, func(c *kclguard.Config) {
						c.DisableProbes = !setting.probes
						c.Retention = day // so that no long batch makes it ask
					})
					cfg = r.Wrap(cfg)
					run, states := setting.start(r), r.states()
					checks = append(checks, func() { checkFullTrace(t, r, run, states(), setting, want, p.start) })
				}
				p.play(awstest.NewClients(cfg))
				for _, check := range checks {
					check()
				}
				if strings.HasPrefix(want["trace"], "healthy") {
					assert.Zero(t, p.probes.Load())
				}
			})
		})
	}
}

func checkFullTrace(t *testing.T, r *rig, run *running, states []health.State, setting setting, want row, start time.Time) {
	t.Helper()
	under := fmt.Sprintf("%+v: %s", setting, r.Status().Message)
	switch verdict := want["verdict"]; {
	case verdict == "blips" && !setting.probes: // either result passes
	case verdict == "stop" || verdict == "stuck" && setting.supervised:
		latest := want.millis("not_after_ms")
		if setting.probes && want["probe_by_ms"] != "" {
			latest = want.millis("probe_by_ms")
		}
		require.True(t, run.returned(), under)
		t.Log("stopped after", run.at.Sub(run.failure(t).Since).Round(time.Second), "with probes:", setting.probes)
		assert.WithinRange(t, run.at, start.Add(want.millis("not_before_ms")), start.Add(latest), under)
	default:
		assert.False(t, run.returned(), under)
		assert.EqualValues(t, want["state_at_end"], r.state(), under)
		assert.ElementsMatch(t, strings.Fields(want["unread_shards"]), r.stuck(), under)
		if strings.HasPrefix(want["trace"], "healthy") {
			assert.Empty(t, states, under)
		}
	}
}
