package e2e

import (
	"context"
	"encoding/csv"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/wire"
)

const traceDir = "testdata/kcl-traces"

// row is a line of a CSV file, by column name.
type row map[string]string

// millis returns zero for an empty column.
func (r row) millis(column string) time.Duration {
	d, err := time.ParseDuration("0" + r[column] + "ms")
	if err != nil {
		panic(err)
	}
	return d
}

func readRows(t *testing.T, dir, name string) (rows []row) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, name+".csv"))
	require.NoError(t, err)
	lines, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	require.NoError(t, err)
	for _, line := range lines[1:] {
		r := row{}
		for i, column := range lines[0] {
			r[column] = line[i]
		}
		rows = append(rows, r)
	}
	return rows
}

type rowKey struct{}

// recorded answers a request as the row in its context says.
var recorded = awstest.HTTP(func(req *http.Request) (*http.Response, error) {
	call, _ := req.Context().Value(rowKey{}).(row)
	switch {
	case call["outcome"] == "transport":
		return nil, errors.New("connection reset")
	case call["outcome"] != "ok":
		return wire.Error(req, call["outcome"], "recorded"), nil
	case call["operation"] != "SubscribeToShard":
		return awstest.Healthy(req)
	}
	resp, feed := awstest.Subscription(req)
	time.AfterFunc(call.millis("open_ms"), func() {
		if call["stream_end"] != "ok" {
			_, _ = feed.Write(wire.ExceptionFrame(call["stream_end"], "recorded"))
		}
		_ = feed.Close()
	})
	return resp, nil
})

// replay makes a trace's calls at their times, and returns the last one's error.
func replay(ctx context.Context, clients awstest.Clients, calls []row) (last error) {
	start := time.Now()
	var subscriptions sync.WaitGroup
	defer subscriptions.Wait()
	for _, call := range calls {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(call.millis("at_ms") - time.Since(start)):
		}
		callCtx := context.WithValue(ctx, rowKey{}, call)
		if call["operation"] != "SubscribeToShard" {
			last = clients.Call(callCtx, call["operation"])
		} else if stream, err := clients.Subscribe(callCtx); err == nil {
			context.AfterFunc(ctx, func() { _ = stream.Close() })
			subscriptions.Go(func() { _, _ = awstest.Drain(stream) })
		}
	}
	return last
}

func TestEveryRecordedRunOfTheKCLGetsItsVerdict(t *testing.T) {
	expected := readRows(t, traceDir, "expected")
	files, err := filepath.Glob(filepath.Join(traceDir, "*-*.csv"))
	require.NoError(t, err)
	require.Len(t, expected, len(files))

	for _, want := range expected {
		t.Run(want["trace"], func(t *testing.T) {
			t.Parallel()
			calls := readRows(t, traceDir, want["trace"])
			scenario(t, func(t *testing.T, r *rig) { checkTrace(t, r, calls, want) }, noProbes) // these recordings cannot answer one
		})
	}
}

func checkTrace(t *testing.T, r *rig, calls []row, want row) {
	clients, start := awstest.NewClients(r.Wrap(awstest.Config(recorded))), time.Now()
	end := calls[len(calls)-1].millis("at_ms")
	if want["verdict"] == "start-error" {
		run := r.run(&worker{start: func() error { return replay(t.Context(), clients, calls) }})
		pass(end)
		assert.Equal(t, want["operation"], run.failure(t).Operation)
		return
	}

	ctx, stop := context.WithCancel(t.Context())
	var calling sync.WaitGroup
	run := r.run(&worker{
		start:    func() error { calling.Go(func() { _ = replay(ctx, clients, calls) }); return nil },
		shutdown: func() { stop(); calling.Wait() },
	})
	if at := want.millis("degraded_at_ms"); at > 0 {
		pass(at)
		assert.Equal(t, health.Degraded, r.state())
	}
	pass(end - time.Since(start))

	if want["verdict"] == "keep" {
		assert.False(t, run.returned(), "stopped: %v", r.Status().Message)
		return
	}
	require.Equal(t, "stop", want["verdict"])
	assert.NotEmpty(t, run.failure(t).Remedy)
	first := calls[slices.IndexFunc(calls, func(call row) bool {
		return codes.Default()[call["outcome"]] != "" || codes.Default()[call["stream_end"]] != ""
	})]
	t.Log("stopped after", (run.at.Sub(start) - first.millis("at_ms") - first.millis("open_ms")).Round(time.Second))
	assert.WithinRange(t, run.at, start.Add(want.millis("not_before_ms")), start.Add(want.millis("not_after_ms")))
}
