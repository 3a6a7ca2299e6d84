package main

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/internal/iam"
)

func TestWatchServesEachConsumerUntilSIGTERM(t *testing.T) {
	backend, _ := newFleet(t, "pod-a")
	cmd := command(t, backend.Do, "watch -json -lag -listen 127.0.0.1:0 -interval 50ms"+consumer+" -stream gone -lease-table orders-app")
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	log := bufio.NewScanner(stderr)
	require.True(t, log.Scan())
	var serving struct{ URL string }
	require.NoError(t, json.Unmarshal(log.Bytes(), &serving), log.Text())

	require.EventuallyWithT(t, func(t *assert.CollectT) {
		resp, err := http.Get(serving.URL)
		require.NoError(t, err)
		defer func() { _ = resp.Body.Close() }()
		text, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		assert.Regexp(t, `kclguard_lag_seconds\{lease_table="orders-app",stream="orders"\} \d`, string(text))
		assert.Contains(t, string(text), `kclguard_shard_position_timestamp_seconds{lease_table="orders-app",shard="shardId-000000000000",stream="orders"}`)
		assert.Contains(t, string(text), `kclguard_watch_last_success_timestamp_seconds{lease_table="orders-app",stream="gone"} 0`)
	}, time.Minute, 20*time.Millisecond)

	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	for log.Scan() {
		assert.True(t, json.Valid(log.Bytes()), log.Text())
	}
	assert.NoError(t, cmd.Wait())
}

func TestWatchRefusesWrongFlags(t *testing.T) {
	for flags, says := range map[string]string{
		" -lease-table app":                           "-stream is required",
		" -stream orders":                             "-lease-table is required",
		consumer + " -interval 0":                     "-interval is 0s",
		consumer + " -interval 5m":                    "at most 4m0s",
		consumer + " -timeout 0":                      "-timeout is 0s",
		consumer + " -listen 9464":                    `-listen is "9464"`,
		consumer + " -application \xff":               "want UTF-8",
		consumer + consumer:                           "named twice",
		" -stream a,b -lease-table app":               "neither the name nor the ARN",
		" -stream a -stream b -lease-table app":       "-stream a has no -lease-table",
		consumer + " -stream b":                       "-stream b has no -lease-table",
		" -lease-table app" + consumer + " -stream b": "app has no -stream before it",
		" -application a -lease-table x" + consumer:   "a has no -lease-table before it",
	} {
		got := kclguard(t, nil, "watch"+flags)
		assert.Equal(t, exitUnchecked, got.code, flags)
		assert.Contains(t, got.stderr, says, flags)
	}
}

func TestTheFlagsNameConsumersInTheirOrder(t *testing.T) {
	for args, want := range map[string][]target{
		"-application a -lease-table x -stream s":                                        {{"s", "x", "", "a"}},
		"-lease-table x -lease-table y -stream s":                                        {{"s", "x", "", ""}, {"s", "y", "", ""}},
		"-stream s -lease-table x -stream t -lease-table x":                              {{"s", "x", "", ""}, {"t", "x", "", ""}},
		"-stream s -lease-table x -application a -lease-table y":                         {{"s", "x", "", "a"}, {"s", "y", "", ""}},
		"-stream s -lease-table x -consumer-group-table g -application a -application b": {{"s", "x", "g", "a"}, {"s", "x", "g", "b"}},
	} {
		_, flags := newFlags("watch")
		got, err := targetsIn(settingsIn(strings.Fields(args), flags))
		require.NoError(t, err, args)
		assert.Equal(t, want, got, args)
	}
}

func TestThePolicyForWatchReadsEachStreamAndTable(t *testing.T) {
	got := policyOf(t, "policy -for watch -account 111122223333"+consumer+" -lease-table audit -application a -stream refunds -lease-table audit")
	var policy iam.Policy
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &policy), got.stderr)
	var statements []string
	for _, s := range policy.Statement {
		_, resource, _ := strings.Cut(s.Resource[0], "111122223333:")
		statements = append(statements, resource+" "+strings.Join(s.Action, " "))
	}
	const onStream = " kinesis:ListShards kinesis:GetShardIterator kinesis:DescribeStreamSummary kinesis:GetRecords"
	const onTable = " dynamodb:DescribeTable dynamodb:Scan"
	assert.Equal(t, []string{"stream/orders" + onStream, "table/orders-app" + onTable, "table/audit" + onTable, "stream/refunds" + onStream}, statements)
	assert.Empty(t, got.stderr)
}

func TestTheOwnerOfAStreamIsToldWhatTheLagNeeds(t *testing.T) {
	for _, command := range []string{"status -lag", "watch"} {
		assert.Regexp(t, "owner must grant .*DescribeStreamSummary.* -for stream -lag prints", policyOf(t, "policy -for "+command+foreign).stderr)
	}
	assert.Regexp(t, `(?s)"Principal".*DescribeStreamSummary`, policyOf(t, "policy -for stream -lag"+foreign).stdout)
}
