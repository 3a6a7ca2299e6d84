package diagnosis_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/diagnosis"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/wire"
)

var (
	putItem   = detector.Call{Service: "DynamoDB", Operation: "PutItem", Name: "leases"}
	query     = detector.Call{Service: "DynamoDB", Operation: "Query", Name: "leases", Index: "by-owner"}
	subscribe = detector.Call{Service: "Kinesis", Operation: "SubscribeToShard", Name: "payments"}
)

// cause breaks the config of a real SDK client.
type cause func(*aws.Config)

func answers(code, message string) cause {
	return func(cfg *aws.Config) {
		cfg.HTTPClient = awstest.HTTP(func(req *http.Request) (*http.Response, error) { return wire.Error(req, code, message), nil })
	}
}

func proxySays(body string) cause {
	return func(cfg *aws.Config) {
		cfg.HTTPClient = awstest.HTTP(func(req *http.Request) (*http.Response, error) {
			return wire.Response(req, http.StatusForbidden, io.NopCloser(strings.NewReader(body))), nil
		})
	}
}

func networkSays(text string) cause {
	return func(cfg *aws.Config) {
		cfg.HTTPClient = awstest.HTTP(func(req *http.Request) (*http.Response, error) {
			return nil, &url.Error{Op: "Post", URL: req.URL.String(), Err: errors.New(text)}
		})
	}
}

func noCredentials(err error) cause {
	return func(cfg *aws.Config) {
		cfg.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return aws.Credentials{}, err })
	}
}

func stsSays(code, message string) cause {
	return noCredentials(&smithy.OperationError{ServiceID: "STS", Err: &smithy.GenericAPIError{Code: code, Message: message}})
}

func remedyFor(t *testing.T, call detector.Call, broken cause, terminal codes.Set) string {
	t.Helper()
	cfg := awstest.Config(awstest.Healthy)
	cfg.Region, cfg.BaseEndpoint = "eu-west-1", aws.String("https://user:HUSH@127.0.0.1:4566/path")
	broken(&cfg)
	operation := map[string]string{"Kinesis": "ListShards", "DynamoDB": "GetItem"}[call.Service]
	remedy := diagnosis.Explain(call, awstest.NewClients(cfg).Call(t.Context(), operation), terminal).Remedy
	assert.NotContains(t, remedy, "HUSH")
	assert.NotRegexp(t, `\{[a-z ]+\}`, remedy, "a word was not filled in")
	return remedy
}

func TestEveryKnownCauseLeadsToItsFix(t *testing.T) {
	const (
		notFound = "ResourceNotFoundException"
		invalid  = "ValidationException"
		node     = "User: arn:aws:sts::123456789012:assumed-role/nodes/i-0a1b2c3d4e5f60718 is not authorized to perform: kinesis:GetRecords"
		foreign  = refused + " on resource: arn:aws:kinesis:eu-west-1:210987654321:stream/payments"
	)
	for name, tc := range map[string]struct {
		call  detector.Call
		cause cause
		says  string // a pattern
	}{
		"no stream":           {getRecords, answers(notFound, "Stream payments under account 123456789012 not found."), "stream payments was not found in region eu-west-1 of account 123456789012"},
		"no table":            {putItem, answers(notFound, "Requested resource not found"), "table leases was not found in region eu-west-1 of the caller's account"},
		"no index":            {query, answers(invalid, "The table does not have the specified index: by-owner"), "index by-owner of table leases .* eu-west-1"},
		"no consumer":         {subscribe, answers(notFound, "Consumer "+streamARN+"/consumer/billing:17 not found."), "consumer billing of stream payments .* account 123456789012"},
		"no stream to follow": {subscribe, answers(notFound, "Stream payments under account 123456789012 not found."), "^The stream payments"},
		"no shard":            {getRecords, answers(notFound, "Shard shardId-000000000009 in stream payments does not exist"), "old stream's shards"},
		"another key":         {putItem, answers(invalid, "The provided key element does not match the schema"), "partition key ShardID"},
		"another key type":    {putItem, answers(invalid, "Type mismatch for key ShardID expected: N actual: S"), "partition key ShardID"},
		"another checkpoint":  {getRecords, answers("InvalidArgumentException", "Invalid StartingSequenceNumber. It encodes another shard"), "checkpoint is not from stream payments"},
		"an old iterator":     {getRecords, answers("ExpiredIteratorException", ""), "smaller batches"},

		"no credentials":     {getRecords, noCredentials(errors.New("no EC2 IMDS role found")), "found no credentials"},
		"a broken provider":  {getRecords, noCredentials(errors.New("exit status 1")), "could not get credentials"},
		"an old login":       {getRecords, noCredentials(errors.New("the SSO session has expired or is invalid")), "aws sso login"},
		"pod identity":       {getRecords, noCredentials(errors.New("EKS does not have permissions to assume it")), "sts:TagSession"},
		"an old token":       {getRecords, answers("ExpiredTokenException", ""), "refreshes"},
		"an old source":      {getRecords, stsSays("ExpiredToken", ""), "source credentials"},
		"no OIDC provider":   {getRecords, stsSays("InvalidIdentityToken", "No OpenIDConnect provider found"), "Register"},
		"a doubtful token":   {getRecords, stsSays("InvalidIdentityToken", "Incorrect token audience"), "audience"},
		"STS is off":         {getRecords, stsSays("RegionDisabledException", ""), "Activate"},
		"STS throttles":      {getRecords, stsSays("Throttling", "Rate exceeded"), "Cache the credentials"},
		"no signature":       {putItem, answers("MissingAuthenticationTokenException", ""), "not signed"},
		"a broken signature": {putItem, answers("IncompleteSignatureException", ""), "line break"},

		"a throttled table":  {putItem, answers("ProvisionedThroughputExceededException", ""), "table leases.* on-demand"},
		"a throttled stream": {getRecords, answers("ProvisionedThroughputExceededException", ""), "stream payments.* add shards"},
		"a limit on calls":   {getRecords, answers("LimitExceededException", ""), "not about a shard's capacity.* less often"},
		"too many tables":    {putItem, answers("LimitExceededException", ""), "not about a table's capacity"},
		"an account's quota": {putItem, answers("RequestLimitExceeded", ""), "will not help.* Service Quotas"},
		"an on-demand table": {putItem, answers("ThrottlingException", ""), "maximum throughput"},
		"a hidden refresh":   {getRecords, answers("ExpiredTokenException", ""), "source credentials, and the role's trust policy"},
		"another profile":    {getRecords, answers("UnrecognizedClientException", ""), "intended profile may not be in effect"},
		"a throttled key":    {getRecords, answers("KMSThrottlingException", ""), "quota"},
		"a key's state":      {getRecords, answers("KMSInvalidStateException", ""), "cancel the deletion .* then enable the key.* pending import.* unavailable"},
		"a table's key":      {putItem, answers(invalid, "KMS key disabled error: "+keyARN+" is disabled."), "^Enable " + keyARN},

		"no route":       {getRecords, networkSays("dial tcp: connection refused"), `cannot reach https://127\.0\.0\.1:4566,`},
		"no certificate": {getRecords, networkSays("x509: certificate signed by unknown authority"), "CA certificates"},
		"a proxy":        {getRecords, proxySays("<h1>Blocked</h1>"), "A proxy or a firewall"},
		"a silent proxy": {putItem, proxySays(""), "A proxy or a firewall"},
		"AWS's fault":    {putItem, answers("InternalServerError", ""), "AWS's side"},
		"a rival":        {subscribe, answers("ResourceInUseException", ""), "consumer of its own"},
		"no sign-up":     {getRecords, answers("SubscriptionRequiredException", ""), "not signed up"},

		"the machine's role":      {getRecords, answers(denied, node), "^The process has the role of its EC2 instance.* service account .* Grant"},
		"the same, under a Deny":  {getRecords, answers(denied, node+" with an explicit deny"), "^The process has the role of its EC2 instance.* Change"},
		"a session called i-like": {getRecords, answers(denied, strings.Replace(node, "i-0a1b2c3d4e5f60718", "i-like", 1)), "^Grant"},
		"a rejected key":          {getRecords, answers("UnrecognizedClientException", ""), `emulator.* https://127\.0\.0\.1:4566, signed for region eu-west-1\.`},
		"a role that refuses":     {getRecords, stsSays("AccessDenied", ""), "trust policy.* ExternalId"},
		"a role that denies":      {getRecords, stsSays("AccessDenied", "with an explicit deny"), "trust policy.* ExternalId"},
		"either account":          {getRecords, answers(denied, foreign), "account 123456789012 and .* account 210987654321.* separate credentials"},
		"the caller's account":    {getRecords, answers(denied, foreign+" because no identity-based policy allows it"), "to change is that of account 123456789012"},
		"the owner's account":     {getRecords, answers(denied, foreign+" because no resource-based policy allows it"), "to change is that of account 210987654321.* separate credentials"},
	} {
		t.Run(name, func(t *testing.T) { assert.Regexp(t, tc.says, remedyFor(t, tc.call, tc.cause, nil)) })
	}
}

func TestRejectedCredentialsNameTheirSourceIfTheSDKTells(t *testing.T) {
	for userAgent, says := range map[string]string{
		"aws-sdk-go-v2/1.51.1 m/E,g":   "rotated. The SDK took them from environment variables.",
		"aws-sdk-go-v2/1.51.1 m/g,i,E": "from an assumed role.",
		"aws-sdk-go-v2/1.25.2 lang/go": "rotated. The intended profile",
	} {
		assert.Contains(t, remedyFor(t, getRecords, func(cfg *aws.Config) {
			cfg.HTTPClient = awstest.HTTP(func(req *http.Request) (*http.Response, error) {
				req.Header.Set("User-Agent", userAgent)
				return wire.Error(req, "UnrecognizedClientException", ""), nil
			})
		}, nil), says)
	}
}

func TestACodeThatIsOptedInKeepsItsOwnRemedy(t *testing.T) {
	for name, tc := range map[string]struct {
		code string
		kind codes.Kind
		says string
	}{
		"expired":                {"ExpiredTokenException", codes.Expired, "refreshes"},
		"expired as credentials": {"ExpiredTokenException", codes.Credentials, "refreshes"},
		"missing":                {"ResourceNotFoundException", codes.Missing, "stream payments was not found"},
		"a new code as expired":  {"TokenTooOld", codes.Expired, "refreshes"},
		"a new code as missing":  {"Gone", codes.Missing, "does not exist in region eu-west-1"},
	} {
		t.Run(name, func(t *testing.T) {
			terminal := codes.Set{tc.code: tc.kind}
			require.NoError(t, terminal.Validate())
			assert.Contains(t, remedyFor(t, getRecords, answers(tc.code, ""), terminal), tc.says)
		})
	}
}

func TestBracesInAMessageStayText(t *testing.T) {
	assert.Contains(t, explain(getRecords, denied, "User: {statement} is not authorized").Remedy, "to {statement}.")
}
