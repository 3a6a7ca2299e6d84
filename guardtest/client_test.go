package guardtest_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	dynamodbtypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/wire"
)

func setup() (*guardtest.Client, awstest.Clients) {
	iam := guardtest.NewClient(awstest.Healthy)
	return iam, awstest.NewClients(awstest.Config(iam))
}

func apiError(t *testing.T, err error) smithy.APIError {
	t.Helper()
	var api smithy.APIError
	require.ErrorAs(t, err, &api)
	return api
}

func TestARuleHoldsUntilItIsLifted(t *testing.T) {
	iam, clients := setup()
	allow := iam.Deny(guardtest.Rule{Operations: []string{"Query"}})

	err := clients.Call(t.Context(), "Query")
	assert.Equal(t, "AccessDeniedException", apiError(t, err).ErrorCode())
	assert.Contains(t, apiError(t, err).ErrorMessage(),
		"dynamodb:Query on resource: arn:aws:dynamodb:us-east-1:111122223333:table/orders-app/index/by-owner because")
	var response *awshttp.ResponseError
	require.ErrorAs(t, err, &response)
	assert.Equal(t, http.StatusBadRequest, response.HTTPStatusCode())
	assert.NotEmpty(t, response.ServiceRequestID())
	require.NoError(t, clients.Call(t.Context(), "GetItem"))

	allow()
	allow()
	require.NoError(t, clients.Call(t.Context(), "Query"))
}

func TestTargets(t *testing.T) {
	for target, want := range map[string][]string{
		"":                         {"ListShards", "GetRecords", "PutItem", "Query", "TransactWriteItems"},
		"stream/orders":            {"ListShards", "GetRecords"},
		"stream/invoices":          {"GetRecords"},
		"table/*":                  {"PutItem", "Query", "TransactWriteItems"},
		"table/orders-app":         {"PutItem", "TransactWriteItems"},
		"table/orders-app/index/*": {"Query"},
		"table/orders":             nil,
	} {
		t.Run(target, func(t *testing.T) {
			iam, clients := setup()
			iam.Deny(guardtest.Rule{Target: target})
			var denied []string
			for _, operation := range []string{"ListShards", "GetRecords", "PutItem", "Query", "TransactWriteItems"} {
				if clients.Call(t.Context(), operation) != nil {
					denied = append(denied, operation)
				}
			}
			assert.Equal(t, want, denied, "target %q", target)
		})
	}
}

func TestBatchesAndTransactionsAreRefusedByTheirParts(t *testing.T) {
	iam, clients := setup()
	iam.Deny(guardtest.Rule{Target: "table/orders-app"})
	require.ErrorContains(t, clients.Call(t.Context(), "TransactWriteItems"), "perform: dynamodb:PutItem on")

	_, err := clients.DynamoDB.BatchWriteItem(t.Context(), &dynamodb.BatchWriteItemInput{
		RequestItems: map[string][]dynamodbtypes.WriteRequest{"invoices": {}, "orders-app": {}},
	})
	require.ErrorContains(t, err, "table/orders-app because")
}

func TestEachCodeComesWithItsOwnMessage(t *testing.T) {
	for code, want := range map[string]string{
		guardtest.MissingPermission:   "arn:aws-cn:kinesis:cn-north-1:111122223333:stream/orders because",
		guardtest.RejectedCredentials: "security token",
		guardtest.KMSAccessDenied:     "decrypt records in stream 111122223333:orders:",
		guardtest.KMSDisabled:         "is disabled",
		"ExpiredTokenException":       "guardtest",
	} {
		t.Run(code, func(t *testing.T) {
			iam := guardtest.NewClient(awstest.Healthy)
			cfg := awstest.Config(iam)
			cfg.Region = "cn-north-1"
			clients := awstest.NewClients(cfg)
			require.NoError(t, clients.Call(t.Context(), "ListShards"))
			iam.Deny(guardtest.Rule{Code: code})

			api := apiError(t, clients.Call(t.Context(), "GetRecords"))
			assert.Equal(t, code, api.ErrorCode())
			assert.Contains(t, api.ErrorMessage(), want)
		})
	}
}

func TestARuleThatCouldNeverMatchPanics(t *testing.T) {
	iam, _ := setup()
	for _, rule := range []guardtest.Rule{
		{Operations: []string{"kinesis:GetRecords"}},
		{Target: "orders"},
		{Target: "table/*/index/x"},
		{Operations: []string{"GetRecords"}, InStream: true},
	} {
		t.Run(fmt.Sprintf("%+v", rule), func(t *testing.T) {
			assert.Panics(t, func() { iam.Deny(rule) }, "%+v", rule)
		})
	}
}

func TestAnErrorArrivesInsideOpenAndNewSubscriptions(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		assert.Contains(t, string(body), awstest.ConsumerARN, "the request is forwarded whole")
		_, _ = w.Write(append(wire.InitialFrame(), wire.EventFrame(`{"Records":[]}`)...))
		_ = http.NewResponseController(w).Flush()
		<-req.Context().Done()
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	iam := guardtest.NewClient(server.Client())
	cfg := awstest.Config(iam)
	cfg.BaseEndpoint = &server.URL
	clients := awstest.NewClients(cfg)

	open, err := clients.Subscribe(t.Context())
	require.NoError(t, err)
	require.NotNil(t, <-open.Events())
	iam.Deny(guardtest.Rule{Code: guardtest.KMSAccessDenied, InStream: true})
	later, err := clients.Subscribe(t.Context())
	require.NoError(t, err, "the call itself succeeds")

	for _, stream := range []*kinesis.SubscribeToShardEventStream{open, later} {
		_, err := awstest.Drain(stream)
		var denied *types.KMSAccessDeniedException
		require.ErrorAs(t, err, &denied)
	}
}
