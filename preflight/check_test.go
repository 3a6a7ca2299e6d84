package preflight_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/wire"
	"github.com/kclguard/kclguard/preflight"
)

// account is an AWS account in which all is allowed. It keeps the requests.
type account struct {
	records string // what a read returns; empty means an encrypted record

	mu       sync.Mutex
	requests map[string][]string // bodies, by operation
}

func (a *account) Do(req *http.Request) (*http.Response, error) {
	_, operation := wire.Operation(req)
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.requests == nil {
		a.requests = map[string][]string{}
	}
	a.requests[operation] = append(a.requests[operation], string(body))

	if strings.Contains(string(body), "ConditionExpression") {
		return wire.Error(req, "ConditionalCheckFailedException", ""), nil
	}
	return awstest.OK(req, cmp.Or(map[string]string{
		"ListShards":       `{"Shards":[{"ShardId":"shardId-000000000007"}]}`,
		"GetShardIterator": `{"ShardIterator":"i"}`,
		"GetRecords":       `{"Records":` + cmp.Or(a.records, `[{"EncryptionType":"KMS"}]`) + `}`,
		"DescribeStream":   `{"StreamDescription":{"StreamARN":"arn:aws:kinesis:us-east-1:111122223333:stream/orders"}}`,
	}[operation], "{}")), nil
}

var encrypted = with(func(c *preflight.Consumer) { c.KMSKey = keyID })

func check(t *testing.T, a *account, c preflight.Consumer, rules ...guardtest.Rule) preflight.Report {
	t.Helper()
	iam := guardtest.NewClient(a)
	for _, rule := range rules {
		iam.Deny(rule)
	}
	report, err := preflight.Check(t.Context(), awstest.Config(iam), c)
	require.NoError(t, err)
	return report
}

// actions lists, without their service, the actions that had the outcome.
func actions(report preflight.Report, outcome preflight.Outcome) string {
	var list []string
	for _, result := range report {
		if _, action, _ := strings.Cut(result.Action, ":"); result.Outcome == outcome {
			list = append(list, action)
		}
	}
	return strings.Join(list, " ")
}

func deny(code string, operations ...string) guardtest.Rule {
	return guardtest.Rule{Operations: operations, Code: code}
}

func TestACheckDoesNothingThatCouldHarmALiveConsumer(t *testing.T) {
	a := &account{}
	report := check(t, a, everything)
	require.NoError(t, report.Err())
	assert.Equal(t, "SubscribeToShard RegisterStreamConsumer CreateTable PutMetricData", actions(report, preflight.Unverified))

	const impossible = "attribute_exists(ShardID) AND attribute_not_exists(ShardID)"
	allowed := map[string]string{
		"ListShards": "", "DescribeStream": "", "DescribeStreamConsumer": "", "DescribeTable": "", "GetItem": "",
		"GetShardIterator": "shardId-000000000007", "GetRecords": `"Limit":1,`, "Scan": `"Limit":1,`,
		"PutItem": impossible, "UpdateItem": impossible, "DeleteItem": impossible,
	}
	require.Len(t, a.requests, len(allowed))
	for operation, must := range allowed {
		require.Len(t, a.requests[operation], 1, operation)
		assert.Contains(t, strings.Replace(a.requests[operation][0], "}", ",}", 1), must)
	}
}

func TestWhatIsDeniedAndWhatProvesNothing(t *testing.T) {
	const missing, kms = guardtest.MissingPermission, guardtest.KMSAccessDenied
	noAccount := everything
	noAccount.Account = ""
	for name, tc := range map[string]struct {
		consumer           preflight.Consumer
		records            string
		rule               guardtest.Rule
		denied, unverified string
	}{
		"three at once":            {encrypted, "", deny(missing, "ListShards", "GetRecords", "PutItem"), "ListShards GetRecords PutItem", "CreateTable Decrypt"},
		"no iterator":              {encrypted, "", deny(missing, "GetShardIterator"), "GetShardIterator", "GetRecords CreateTable Decrypt"},
		"the key":                  {encrypted, "", deny(kms, "GetRecords"), "Decrypt", "GetRecords CreateTable"},
		"a key that was not named": {poller, "", deny(kms, "GetRecords"), "GetRecords", "CreateTable"},
		"an empty read":            {encrypted, "[]", deny(missing, "Scan"), "", "CreateTable Decrypt"},
		"a plain record":           {encrypted, "[{}]", deny(missing, "Scan"), "", "CreateTable Decrypt"},
		"throttling":               {poller, "", deny("ProvisionedThroughputExceededException", "GetRecords", "PutItem"), "", "GetRecords CreateTable PutItem"},
		"a missing table":          {poller, "", guardtest.Rule{Target: "table/*", Code: "ResourceNotFoundException"}, "", "CreateTable GetItem PutItem UpdateItem DeleteItem"},
		"an ARN from the account":  {everything, "", deny(missing, "DescribeStream"), "DescribeStream", "SubscribeToShard RegisterStreamConsumer CreateTable PutMetricData"},
		"no ARN":                   {noAccount, "", deny(missing, "DescribeStream"), "DescribeStream", "SubscribeToShard DescribeStreamConsumer RegisterStreamConsumer CreateTable PutMetricData"},
	} {
		t.Run(name, func(t *testing.T) {
			report := check(t, &account{records: tc.records}, tc.consumer, tc.rule)
			assert.Equal(t, tc.denied, actions(report, preflight.Denied), name)
			assert.Equal(t, tc.unverified, actions(report, preflight.Unverified), name)
			assert.Equal(t, tc.denied != "", report.Err() != nil)
			for _, result := range report {
				assert.Equal(t, result.Outcome == preflight.Unverified, result.Reason != "")
				assert.Equal(t, result.Outcome == preflight.Denied, result.Diagnosis != nil)
			}
		})
	}
}

// Each service has its own endpoint, and its client may tell more or less about the credentials.
func TestOneRemedyIsPrintedOnceForAService(t *testing.T) {
	report := check(t, &account{}, poller, deny(guardtest.RejectedCredentials))
	assert.Contains(t, []int{1, 2}, strings.Count(report.String(), "Correct the credentials"))
}

func TestProbesRunConcurrentlyAndEndWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		a := &account{}
		report, err := preflight.Check(ctx, awstest.Config(awstest.HTTP(func(req *http.Request) (*http.Response, error) {
			select {
			case <-time.After(time.Second):
				return a.Do(req)
			case <-req.Context().Done():
				return nil, req.Context().Err()
			}
		})), poller)

		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 1500*time.Millisecond, time.Since(start))
		assert.Equal(t, "GetShardIterator GetRecords CreateTable", actions(report, preflight.Unverified))
	})
}

func TestProbesFeedNoGuard(t *testing.T) {
	guard, err := kclguard.New(kclguard.Config{Stream: "orders"})
	require.NoError(t, err)
	defer guard.Close()
	iam := guardtest.NewClient(&account{})
	iam.Deny(deny("", "PutItem"))

	report, err := preflight.Check(t.Context(), guard.Wrap(awstest.Config(iam)), poller)
	require.NoError(t, err)
	require.Error(t, report.Err())
	assert.Equal(t, health.Starting, guard.Status().State)
	assert.Empty(t, guard.Stats().Denials)
}

func TestReadyIgnoresWhatTheConsumerCanLiveWithout(t *testing.T) {
	iam := guardtest.NewClient(&account{})
	ready, err := preflight.Ready(awstest.Config(iam), everything)
	require.NoError(t, err)
	iam.Deny(deny("", "UpdateItem", "DeleteItem", "Scan"))
	require.NoError(t, ready(t.Context()))
	iam.Deny(deny("", "PutItem"))
	require.EqualError(t, ready(t.Context()), "preflight: denied: dynamodb:PutItem")

	_, err = preflight.Ready(awstest.Config(iam), preflight.Consumer{})
	require.ErrorContains(t, err, "Consumer.Stream")
}

func TestReadyFailsUnlessItHasVerifiedWhatItCan(t *testing.T) {
	const notFound = "ResourceNotFoundException"
	for name, tc := range map[string]struct {
		rule guardtest.Rule
		want string
	}{
		"nothing answers":         {deny("InternalFailure"), "could not check kinesis:ListShards"},
		"only the stream answers": {guardtest.Rule{Target: "table/*", Code: "InternalServerError"}, "could not check dynamodb:DescribeTable"},
		"no stream":               {guardtest.Rule{Target: "stream/*", Code: notFound}, "stream orders was not found"},
		"no table yet":            {guardtest.Rule{Target: "table/*", Code: notFound}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			iam := guardtest.NewClient(&account{})
			iam.Deny(tc.rule)
			ready, err := preflight.Ready(awstest.Config(iam), poller)
			require.NoError(t, err)
			if err := ready(t.Context()); tc.want == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, tc.want)
			}
		})
	}
}

func TestTheLeaseTablesKeyHasItsOwnResult(t *testing.T) {
	named := with(func(c *preflight.Consumer) { c.LeaseTableKMSKey = keyID })
	items := []string{"GetItem", "PutItem"}
	refused := guardtest.Rule{Operations: items, Message: "KMS key access denied error: no."}
	for name, tc := range map[string]struct {
		consumer preflight.Consumer
		rule     guardtest.Rule
		want     preflight.Outcome
	}{
		"allowed":           {named, deny("", "Scan"), preflight.Allowed},
		"denied":            {named, refused, preflight.Denied},
		"denied, not named": {poller, refused, preflight.Denied},
		"disabled":          {poller, guardtest.Rule{Operations: items, Code: "ValidationException", Message: "KMS key disabled error"}, preflight.Broken},
	} {
		t.Run(name, func(t *testing.T) {
			report := check(t, &account{}, tc.consumer, tc.rule)
			last := report[len(report)-1]
			assert.Equal(t, "kms:Decrypt", last.Action)
			assert.Equal(t, tc.want, last.Outcome)
			assert.Equal(t, tc.want != preflight.Allowed, report.Needed().Err() != nil)
			assert.NotContains(t, actions(report, preflight.Denied), "Item", "the items' permissions are not at fault")
		})
	}
	assert.Contains(t, policy(t, named), `"kms:EncryptionContext:aws:dynamodb:tableName": "orders-app"`)
}

func TestASkewedClockIsRetriedAndNeverADenial(t *testing.T) {
	for refusals, want := range map[int]preflight.Outcome{1: preflight.Allowed, 99: preflight.Unverified} {
		t.Run(fmt.Sprint(refusals), func(t *testing.T) {
			a, attempts := &account{}, 0
			report, err := preflight.Check(t.Context(), awstest.Config(awstest.HTTP(func(req *http.Request) (*http.Response, error) {
				if _, operation := wire.Operation(req); operation == "ListShards" {
					if attempts++; attempts <= refusals {
						return wire.Error(req, "InvalidSignatureException", "Signature expired: then is now earlier than that"), nil
					}
				}
				return a.Do(req)
			})), poller)
			require.NoError(t, err)
			require.NoError(t, report.Err())
			assert.Equal(t, want, report[0].Outcome)
			assert.Equal(t, want == preflight.Unverified, strings.Contains(report[0].Reason, "host's clock"))
			assert.Equal(t, 2, attempts)
		})
	}
}
