package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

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

// TestMain turns the test binary into the command, so that tests run it as a process.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_KCLGUARD") != "" {
		main()
	}
	os.Exit(m.Run())
}

const (
	consumer = " -stream orders -lease-table orders-app"
	foreign  = " -region us-east-1 -account 111122223333 -lease-table orders-app -stream arn:aws:kinesis:us-east-1:444455556666:stream/orders"
)

type result struct {
	code           int
	stdout, stderr string
}

// kclguard runs the command against a loopback server, with nothing of the
// machine's own AWS configuration.
func kclguard(t *testing.T, server awstest.HTTP, args string, env ...string) result {
	t.Helper()
	cmd := command(t, server, args, env...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		require.ErrorAs(t, err, new(*exec.ExitError))
	}
	return result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func command(t *testing.T, server awstest.HTTP, args string, env ...string) *exec.Cmd {
	t.Helper()
	loopback := httptest.NewServer(server)
	t.Cleanup(loopback.Close)
	cmd := exec.CommandContext(t.Context(), os.Args[0], strings.Fields(args)...)
	cmd.Env = append([]string{
		"RUN_AS_KCLGUARD=1", "GORACE=atexit_sleep_ms=0", "GOCOVERDIR=" + t.TempDir(), "HOME=" + t.TempDir(), "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ENDPOINT_URL=" + loopback.URL, "AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID=fake", "AWS_SECRET_ACCESS_KEY=fake",
	}, env...)
	return cmd
}

// newAccount has the stream, the lease table, and a table with another key.
func newAccount(t *testing.T) *guardtest.Backend {
	t.Helper()
	backend := guardtest.NewBackend()
	backend.AddStream("orders", 1)
	_, err := awstest.NewKCL(t, backend.Config(), "").DynamoDB.CreateTable(t.Context(), &dynamodb.CreateTableInput{
		TableName: aws.String("invoices"), KeySchema: []types.KeySchemaElement{{AttributeName: aws.String("id"), KeyType: "HASH"}},
		AttributeDefinitions: []types.AttributeDefinition{},
	})
	require.NoError(t, err)
	return backend
}

func TestExitCodes(t *testing.T) {
	deny := func(code string, operations ...string) []guardtest.Rule {
		return []guardtest.Rule{{Code: code, Operations: operations}}
	}
	for name, tc := range map[string]struct {
		args  string
		rules []guardtest.Rule
		code  int
		says  string // a pattern, on stdout unless the flags are wrong
	}{
		"all is allowed":           {consumer, nil, 0, `allowed +kinesis:GetRecords`},
		"by ARN":                   {foreign, nil, 0, `allowed +kinesis:GetRecords +arn:aws:kinesis:us-east-1:444455556666`},
		"a first deploy":           {" -stream orders -lease-table new", nil, 0, "the KCL will create it"},
		"fan-out":                  {consumer + " -fan-out-consumer app", nil, 0, `unverified +kinesis:SubscribeToShard`},
		"a denial to live with":    {consumer, deny("", "DeleteItem"), 0, `denied +dynamodb:DeleteItem`},
		"the same, strictly":       {consumer + " -strict", deny("", "DeleteItem"), 1, "Grant dynamodb:DeleteItem"},
		"a needless one throttled": {consumer + " -timeout 3s", deny(guardtest.Throttled, "DeleteItem"), 0, `unverified +dynamodb:DeleteItem`},
		"a needed one denied":      {consumer, deny("", "PutItem"), 1, "Grant dynamodb:PutItem"},
		"a needed one throttled":   {consumer + " -timeout 3s", deny(guardtest.Throttled, "PutItem"), 2, "on-demand"},
		"denied beside throttled":  {consumer + " -timeout 3s", append(deny("", "GetRecords"), deny(guardtest.Throttled, "PutItem")...), 1, "Grant kinesis:GetRecords"},
		"no stream":                {" -stream ordres -lease-table orders-app", nil, 1, "stream ordres was not found"},
		"another key schema":       {" -stream orders -lease-table invoices", nil, 1, "key schema of table invoices"},
		"no table named":           {" -stream orders", nil, 2, "-lease-table is required"},
		"an unknown flag":          {" -what" + consumer, nil, 2, "-what"},
		"a stray word":             {consumer + " now", nil, 2, "unexpected argument"},
		"no time":                  {consumer + " -timeout 0s", nil, 2, "-timeout"},
		"an unknown profile":       {consumer + " -stream-profile nobody", nil, 2, "nobody"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			backend := newAccount(t)
			for _, rule := range tc.rules {
				backend.Deny(rule)
			}
			text := kclguard(t, backend.Do, "check"+tc.args)
			assert.Equal(t, tc.code, text.code, text.stderr)
			if text.stdout == "" {
				text.stdout = text.stderr
			}
			assert.Regexp(t, tc.says, text.stdout)

			var doc document
			asJSON := kclguard(t, backend.Do, "check -json"+tc.args)
			require.NoError(t, json.Unmarshal([]byte(asJSON.stdout), &doc), "stdout is one document")
			assert.Equal(t, []int{tc.code, tc.code}, []int{asJSON.code, doc.ExitCode})
			assert.Equal(t, tc.code != 0, doc.Error != "")
		})
	}
}

func TestTheTimeLimitEndsACheckThatGetsNoAnswer(t *testing.T) {
	got := kclguard(t, func(req *http.Request) (*http.Response, error) {
		_, _ = io.Copy(io.Discard, req.Body) // only then does the server notice that the client has gone
		<-req.Context().Done()
		return nil, req.Context().Err()
	}, "check -timeout 100ms"+consumer)
	assert.Equal(t, exitUnchecked, got.code)
	assert.Contains(t, got.stderr, "time limit of 100ms")
}

func TestTheStreamAndTheTableMayHaveSeparateCredentials(t *testing.T) {
	profiles := t.TempDir() + "/credentials"
	require.NoError(t, os.WriteFile(profiles, []byte("[other]\naws_access_key_id=other\naws_secret_access_key=fake\n"), 0o600))
	for flags, want := range map[string]map[string]string{
		" -stream-profile other": {"Kinesis": "other", "DynamoDB": "fake"},
		" -table-profile other":  {"Kinesis": "fake", "DynamoDB": "other"},
		" -stream-role arn:aws:iam::444455556666:role/reader -external-id x": {"Kinesis": "assumed-x", "DynamoDB": "fake"},
	} {
		t.Run(flags, func(t *testing.T) {
			var mu sync.Mutex
			backend, keys := newAccount(t), map[string]string{}
			got := kclguard(t, func(req *http.Request) (*http.Response, error) {
				service, _ := wire.Operation(req)
				if service == "" {
					return awstest.OK(req, "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>assumed-"+req.FormValue("ExternalId")+
						"</AccessKeyId><SecretAccessKey>fake</SecretAccessKey><SessionToken>fake</SessionToken>"+
						"<Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"), nil
				}
				mu.Lock()
				keys[service], _, _ = strings.Cut(strings.TrimPrefix(req.Header.Get("Authorization"), "AWS4-HMAC-SHA256 Credential="), "/")
				mu.Unlock()
				return backend.Do(req)
			}, "check"+consumer+flags, "AWS_SHARED_CREDENTIALS_FILE="+profiles)
			assert.Equal(t, exitOK, got.code, got.stderr)
			assert.Equal(t, want, keys)
		})
	}
}

func policyOf(t *testing.T, args string) result {
	t.Helper()
	return kclguard(t, func(req *http.Request) (*http.Response, error) {
		t.Error("a policy needs no call")
		return awstest.Healthy(req)
	}, args)
}

func TestAStreamInAnotherAccountNeedsTwoPolicies(t *testing.T) {
	got := policyOf(t, "policy"+foreign)
	var policy iam.Policy
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &policy))
	assert.Equal(t, []string{"arn:aws:kinesis:us-east-1:444455556666:stream/orders"}, policy.Statement[0].Resource)
	assert.Equal(t, []string{"arn:aws:dynamodb:us-east-1:111122223333:table/orders-app"}, policy.Statement[1].Resource)
	assert.Contains(t, got.stderr, "account 444455556666. Its owner must grant kinesis:ListShards, kinesis:GetShardIterator, kinesis:GetRecords")
	assert.Equal(t, got, policyOf(t, "check -policy"+foreign))

	assert.JSONEq(t, `{"Version": "2012-10-17", "Statement": [{
		"Effect": "Allow", "Principal": {"AWS": "arn:aws:iam::111122223333:role/consumer"},
		"Action": ["kinesis:ListShards", "kinesis:GetShardIterator", "kinesis:GetRecords"],
		"Resource": ["arn:aws:kinesis:us-east-1:444455556666:stream/orders"]
	}]}`, policyOf(t, "policy -for stream -principal arn:aws:iam::111122223333:role/consumer"+foreign).stdout)
	assert.Empty(t, policyOf(t, "policy -account 111122223333"+consumer).stderr)
}

func TestTerraform(t *testing.T) {
	assert.Equal(t, `data "aws_iam_policy_document" "kclguard_key" {
  statement {
    effect    = "Allow"
    actions   = ["kms:Decrypt"]
    resources = ["*"]

    principals {
      type        = "AWS"
      identifiers = ["arn:aws:iam::111122223333:root"]
    }

    condition {
      test     = "StringEquals"
      variable = "kms:EncryptionContext:aws:kinesis:arn"
      values   = ["arn:aws:kinesis:us-east-1:444455556666:stream/orders"]
    }
  }
}
`, policyOf(t, "policy -terraform -for key -kms-key 0a1b2c3d-0000-4000-8000-0123456789ab"+foreign).stdout)
}

func TestNoPolicyIsPrintedForBadInput(t *testing.T) {
	for flags, says := range map[string]string{
		` -cloudwatch-namespace ${file("x")}`:           "-cloudwatch-namespace",
		" -lease-table %{if}":                           "-lease-table is",
		" -stream arn:aws:kinesis:*:*:stream/*":         "-stream has",
		" -principal arn:aws:iam::111122223333:role/${": "-principal",
		" -for table":                          "-for",
		" -for consumer -fan-out-consumer app": "its ARN",
	} {
		t.Run(flags, func(t *testing.T) {
			got := policyOf(t, "policy -terraform"+foreign+flags)
			assert.Equal(t, exitUnchecked, got.code)
			assert.Empty(t, got.stdout)
			assert.Contains(t, got.stderr, says)
		})
	}
}

func TestHelpShowsExamples(t *testing.T) {
	for args, code := range map[string]int{"-h": 0, "check -h": 0, "policy -h": 0, "": 2} {
		t.Run(args, func(t *testing.T) {
			got := policyOf(t, args)
			assert.Equal(t, code, got.code)
			assert.Contains(t, got.stdout+got.stderr, "kclguard check -stream orders")
		})
	}
}
