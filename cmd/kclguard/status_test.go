package main

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/iam"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/wire"
)

// newFleet has one shard, with a checkpoint at the first of its two records.
func newFleet(t *testing.T, owner string) (*guardtest.Backend, *awstest.KCL) {
	t.Helper()
	backend := newAccount(t)
	backend.Put("orders", "a secret", "a secret")
	kcl := awstest.NewKCL(t, backend.Config(), owner)
	kcl.Lease = time.Hour
	kcl.Checkpoint(0)
	return backend, kcl
}

func TestStatus(t *testing.T) {
	for name, tc := range map[string]struct {
		args   string
		change func(*guardtest.Backend, *awstest.KCL)
		code   int
		says   string // a pattern, on stdout if there is a table
	}{
		"all is well": {args: consumer, says: `(?s)All is well: 1 reading.\nRead by pod-a \(1\).*add -lag.*iterator age.*\nshardId-0+ +reading +pod-a +1 `},
		"with lag":    {args: consumer + " -lag", says: `LAG +EXPIRES.*\n.* \d+s +20\d\d-`},
		"one look":    {args: consumer + " -lag", says: "does not show whether a checkpoint moves"},
		"by ARN":      {args: " -stream arn:aws:kinesis:us-east-1:111122223333:stream/orders -lease-table orders-app -lag", says: "All is well"},
		"behind":      {args: consumer + " -lag -max-lag 1ns", code: 1, says: "reading .* behind"},
		"unread":      {args: consumer, change: func(_ *guardtest.Backend, k *awstest.KCL) { k.Release(0) }, code: 1, says: "Trouble on 1 of 1 shards"},
		"denied": {
			args: consumer, change: func(b *guardtest.Backend, _ *awstest.KCL) { b.Deny(guardtest.Rule{Operations: []string{"Scan"}}) },
			code: 2, says: "Grant dynamodb:Scan.*policy -for status",
		},
		"throttled for good": {
			args: consumer + " -timeout 3s", change: func(b *guardtest.Backend, _ *awstest.KCL) { b.Deny(guardtest.Rule{Code: guardtest.Throttled}) },
			code: 2, says: guardtest.Throttled,
		},
		"an unknown table": {args: " -stream orders -lease-table invoices", code: 2, says: `keys of table invoices are \["id"\]`},
		"no table":         {args: " -stream orders -lease-table nothing", code: 2, says: "Check the table's name"},
		"no stream":        {args: " -stream ordres -lease-table orders-app", code: 2, says: "stream ordres was not found"},
		"no stream named":  {args: " -lease-table orders-app", code: 2, says: "-stream is required"},
		"a bad name":       {args: " -stream * -lease-table orders-app", code: 2, says: "neither the name nor the ARN"},
		"a limit, no lag":  {args: consumer + " -max-lag 1h", code: 2, says: "needs -lag"},
		"groups, not ours": {args: consumer + " -consumer-group-table invoices", code: 2, says: "keys of the Go KCL"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			backend, kcl := newFleet(t, "pod-a")
			if tc.change != nil {
				tc.change(backend, kcl)
			}
			text := kclguard(t, backend.Do, "status"+tc.args)
			assert.Equal(t, tc.code, text.code, text.stderr)
			assert.Regexp(t, tc.says, text.stdout+text.stderr)
			assert.NotEqual(t, text.stdout == "", text.stderr == "", "there is a table or an error, and no progress")

			var doc statusDocument
			asJSON := kclguard(t, backend.Do, "status -json"+tc.args)
			require.NoError(t, json.Unmarshal([]byte(asJSON.stdout), &doc), "stdout is one document")
			assert.Equal(t, []int{tc.code, tc.code}, []int{asJSON.code, doc.ExitCode})
			assert.NotRegexp(t, "a secret|YSBzZWNyZXQ", text.stdout+asJSON.stdout)
		})
	}
}

func TestTheFieldsOfAShard(t *testing.T) {
	backend, _ := newFleet(t, "pod-a")
	var doc struct{ Shards []map[string]json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(kclguard(t, backend.Do, "status -json -lag"+consumer).stdout), &doc))
	assert.Len(t, doc.Shards[0], 6)
	for _, field := range []string{"shard", "state", "owner", "checkpoint", "lag_seconds", "expires_at"} {
		assert.Contains(t, doc.Shards[0], field)
	}
}

func TestAnOwnersNameStaysText(t *testing.T) {
	backend, _ := newFleet(t, "pod\x1b[2J\n\t\u202e"+strings.Repeat("x", 500))
	for _, flags := range []string{"", " -json"} {
		assert.NotRegexp(t, "\x1b|\t|\u202e|\\\\u001b|\nx", kclguard(t, backend.Do, "status"+consumer+flags).stdout)
	}
}

func TestALeaseIsJudgedByTheServersClock(t *testing.T) {
	backend, _ := newFleet(t, "pod-a")
	got := kclguard(t, func(req *http.Request) (*http.Response, error) {
		resp, err := backend.Do(req)
		resp.Header.Set("Date", time.Now().Add(2*time.Hour).UTC().Format(http.TimeFormat))
		return resp, err
	}, "status"+consumer)
	assert.Contains(t, got.stdout, "lease has run out")
}

func TestCheckWaitsOutAThrottledListing(t *testing.T) {
	backend := newAccount(t)
	allow := backend.Deny(guardtest.Rule{Operations: []string{"ListShards"}, Code: "LimitExceededException"})
	var listings atomic.Int32
	got := kclguard(t, func(req *http.Request) (*http.Response, error) {
		if _, operation := wire.Operation(req); operation == "ListShards" && listings.Add(1) == 3 {
			allow()
		}
		return backend.Do(req)
	}, "check"+consumer)
	assert.Equal(t, exitOK, got.code, got.stderr)
	assert.EqualValues(t, 3, listings.Load())
}

func TestCheckSaysWhoseTableItIs(t *testing.T) {
	backend := newAccount(t)
	_, err := dynamodb.NewFromConfig(backend.Config()).CreateTable(t.Context(), &dynamodb.CreateTableInput{
		TableName: aws.String("bento"), AttributeDefinitions: []types.AttributeDefinition{},
		KeySchema: []types.KeySchemaElement{{AttributeName: aws.String("StreamID"), KeyType: "HASH"}, {AttributeName: aws.String("ShardID"), KeyType: "RANGE"}},
	})
	require.NoError(t, err)

	got := kclguard(t, backend.Do, "check -stream orders -lease-table bento")
	assert.Equal(t, exitUnchecked, got.code)
	assert.Contains(t, got.stdout, "keys of Bento")
	assert.NotContains(t, got.stdout, "broken")

	got = kclguard(t, backend.Do, "check -library go-kcl -stream orders -lease-table bento")
	assert.Equal(t, exitBlocked, got.code)
	assert.Contains(t, got.stdout, "keys of Bento")
}

func TestThePolicyForStatusOnlyReads(t *testing.T) {
	const key = " 0a1b2c3d-0000-4000-8000-0123456789ab"
	actions := func(flags string) (all []string) {
		var policy iam.Policy
		got := policyOf(t, "policy -for status -account 111122223333 -kms-key"+key+consumer+flags)
		require.NoError(t, json.Unmarshal([]byte(got.stdout), &policy), got.stderr)
		for _, s := range policy.Statement {
			all = append(all, strings.Join(s.Action, " "))
		}
		return all
	}
	const onStream, onTable = "kinesis:ListShards kinesis:GetShardIterator", "dynamodb:DescribeTable dynamodb:Scan"
	assert.Equal(t, []string{onStream, onTable}, actions(" -cloudwatch-namespace app -fan-out-consumer app"))
	assert.Equal(t, []string{onStream + " kinesis:DescribeStreamSummary kinesis:GetRecords", onTable, "kms:Decrypt"}, actions(" -lag"))
	assert.Equal(t, []string{onStream, onTable, onTable, "kms:Decrypt", "kms:Decrypt"}, actions(" -consumer-group-table groups -lease-table-kms-key"+key))
}
