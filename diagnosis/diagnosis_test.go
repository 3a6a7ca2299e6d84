package diagnosis_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/diagnosis"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/iam"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/wire"
)

const (
	session   = "arn:aws:sts::123456789012:assumed-role/billing/pod-7"
	role      = "the role arn:aws:iam::123456789012:role/billing"
	streamARN = "arn:aws:kinesis:eu-west-1:123456789012:stream/payments"
	keyARN    = "arn:aws:kms:eu-west-1:123456789012:key/0a1b-2c3d"
	policyARN = "arn:aws:organizations::123456789012:policy/o-1/service_control_policy/p-2"
	refused   = "User: " + session + " is not authorized to perform: kinesis:GetRecords"
	onStream  = refused + " on resource: " + streamARN
	denied    = "AccessDeniedException"
)

var getRecords = detector.Call{Service: "Kinesis", Operation: "GetRecords", Name: "payments"}

func explain(call detector.Call, code, message string) diagnosis.Diagnosis {
	return diagnosis.Explain(call, &smithy.GenericAPIError{Code: code, Message: message}, nil)
}

func TestTheGrammarOfADenial(t *testing.T) {
	type facts struct {
		resource, policyType, policyARN string
		explicit                        bool
	}
	const fromCall = "arn:*:kinesis:*:*:stream/payments"
	for message, want := range map[string]facts{
		refused:        {resource: fromCall},
		onStream:       {resource: streamARN},
		onStream + ".": {resource: streamARN},
		onStream + " (Service: Kinesis; Status Code: 400)":                                                         {resource: streamARN},
		refused + ` on resource: "` + streamARN + `" with an explicit deny`:                                        {resource: streamARN, explicit: true},
		refused + " on resource: * because no session policy allows it":                                            {resource: "*", policyType: "session policy"},
		refused + " on resource: stream payments with an explicit deny":                                            {resource: "stream payments", explicit: true},
		refused + " on resource: stream payments":                                                                  {resource: "stream payments"},
		refused + " with an explicit deny in a sessions policy":                                                    {fromCall, "session policy", "", true},
		onStream + " because no identity-based policy allows the action":                                           {streamARN, "identity-based policy", "", false},
		onStream + " because no permissions boundary allows the action":                                            {streamARN, "permissions boundary", "", false},
		onStream + " because no VPC endpoint policy allows the action":                                             {streamARN, "VPC endpoint policy", "", false},
		onStream + " with an explicit deny in a brand new policy.":                                                 {streamARN, "brand new policy", "", true},
		onStream + " with an explicit deny in a resource control policy":                                           {streamARN, "resource control policy", "", true},
		onStream + " with an explicit deny in a service control policy: " + policyARN + ". Ask your admin.":        {streamARN, "service control policy", policyARN, true},
		onStream + " with an explicit deny in a VPC endpoint policy transitively through a service control policy": {streamARN, "VPC endpoint policy", "", true},
	} {
		t.Run(strings.TrimPrefix(message, refused), func(t *testing.T) {
			d := explain(getRecords, denied, message)
			assert.Equal(t, want, facts{d.Resource, d.PolicyType, d.PolicyARN, d.ExplicitDeny}, message)
			assert.Equal(t, []string{session, "kinesis:GetRecords", message}, []string{d.Principal, d.Action, d.Message})
		})
	}
}

func TestEachCauseHasItsOwnRemedy(t *testing.T) {
	const kmsPrefix = "KMS key access denied error: com.amazonaws.services.kms.model.AWSKMSException: "
	const noDecrypt = kmsPrefix + "User: " + session + " is not authorized to perform: kms:Decrypt on resource: " + keyARN

	for _, tc := range []struct {
		call          detector.Call
		code, message string
		kind          codes.Kind
		says, never   string
	}{
		{getRecords, denied, onStream, codes.Permission, "Grant kinesis:GetRecords on " + streamARN + " to " + role + ".", "pod-7"},
		{getRecords, denied, strings.ReplaceAll(onStream, "arn:aws:", "arn:aws-cn:"), codes.Permission, "arn:aws-cn:iam::123456789012:role/billing", "another account"},
		{getRecords, denied, strings.Replace(onStream, "123456789012", "210987654321", 1), codes.Permission, "another account", "pod-7"},
		{getRecords, denied, strings.Replace(onStream, "billing", "AWSReservedSSO_Ops_1f", 1), codes.Permission, "permission set", "role/AWS"},
		{getRecords, denied, strings.Replace(onStream, session, "arn:aws:iam::123456789012:user/batch", 1), codes.Permission, "to arn:aws:iam::123456789012:user/batch.", "role"},
		{getRecords, denied, onStream + " with an explicit deny in a service control policy: " + policyARN, codes.Permission, "Change the service control policy " + policyARN, "Grant"},
		{getRecords, denied, onStream + " with an explicit deny in an identity-based policy", codes.Permission, "an Allow to the role will not help", "Grant"},
		{getRecords, denied, onStream + " with an explicit deny", codes.Permission, "policy that holds the Deny", "Grant"},
		{getRecords, denied, onStream + " because no permissions boundary allows it", codes.Permission, "an Allow to the role may not help", "Grant"},
		{query, denied, "", codes.Permission, "arn:*:dynamodb:*:*:table/leases/index/by-owner to the consumer's role. An index needs its own ARN", "another account"},
		{detector.Call{Service: "Kinesis", Operation: "SubscribeToShard", Name: "payments"}, denied, "No.", codes.Permission, "stream/payments/consumer/*", "index"},
		{detector.Call{Service: "DynamoDB", Operation: "TransactWriteItems", Name: "leases"}, denied, "", codes.Permission, "each item", "dynamodb:Transact"},

		{getRecords, "UnrecognizedClientException", "The token is invalid.", codes.Credentials, "Correct the credentials", "Grant"},
		{getRecords, "InvalidSignatureException", "Credential should be scoped to a valid region, not 'eu-west-3'.", codes.Credentials, "Correct the region", "Grant"},
		{getRecords, "InvalidSignatureException", "Signature expired: 20260101T000000Z is now earlier than that", codes.Clock, "host's clock", "credentials"},
		{getRecords, "SignatureDoesNotMatch", "Signature not yet current: 20260101T000000Z is still later", codes.Clock, "host's clock", "credentials"},

		{getRecords, "AccessDenied", "Not authorized to perform sts:AssumeRoleWithWebIdentity", codes.AssumeRole, "identity provider", "grant"},
		{getRecords, "AccessDenied", "User: x is not authorized to perform: sts:AssumeRole with an explicit deny in the role trust policy", codes.AssumeRole, "Change the role trust policy", "kinesis:"},

		{getRecords, "KMSAccessDeniedException", "User AROAX:pod-7 is not authorized to decrypt records", codes.KMS, "Grant kms:Decrypt on the stream's KMS key", "kinesis:GetRecords"},
		{detector.Call{Service: "Kinesis", Operation: "PutRecords", Name: "out"}, "KMSAccessDeniedException", "", codes.KMS, "kms:GenerateDataKey", "kms:Decrypt"},
		{getRecords, "KMSDisabledException", keyARN + " is disabled.", codes.KMS, "Enable " + keyARN + ":", "Grant"},
		{getRecords, "KMSNotFoundException", "", codes.KMS, "cannot find the stream's KMS key", "Grant"},
		{getRecords, "KMSOptInRequired", "", codes.KMS, "Subscribe the account", "Grant"},
		{query, denied, kmsPrefix + "No such key.", codes.KMS, "Grant kms:Decrypt on the table's KMS key", "dynamodb:Query"},
		{query, denied, noDecrypt, codes.KMS, `"Resource":["` + keyARN + `"]`, "dynamodb:Query"},
		{query, denied, noDecrypt + " because no resource-based policy allows it", codes.KMS, "the key policy", "Grant"},

		{query, "ResourceNotFoundException", "", "", "dynamodb:UpdateTable", "Grant"},
		{getRecords, "ExpiredTokenException", "", "", "refreshes", "Grant"},
	} {
		t.Run(tc.says, func(t *testing.T) {
			d := explain(tc.call, tc.code, tc.message)
			assert.Equal(t, tc.kind, d.Kind, "%s: %s", tc.code, tc.message)
			assert.Contains(t, d.Remedy, tc.says)
			assert.NotContains(t, d.Remedy, tc.never)
		})
	}
}

func TestAMessageNeverMakesAnErrorTerminal(t *testing.T) {
	for _, message := range []string{onStream, "KMS key access denied error", "Signature expired: now"} {
		t.Run(message, func(t *testing.T) {
			for _, err := range []error{errors.New(message), &smithy.GenericAPIError{Code: "ValidationException", Message: message}} {
				d := diagnosis.Explain(getRecords, err, nil)
				assert.Empty(t, d.Kind)
				assert.Empty(t, d.Remedy)
				assert.Contains(t, d.Message, message)
			}
		})
	}
	assert.Empty(t, diagnosis.Explain(getRecords, nil, nil).Message)
}

func TestAnAddedCodeGetsTheRemedyOfItsKind(t *testing.T) {
	d := diagnosis.Explain(getRecords, &smithy.GenericAPIError{Code: "KMSInvalidStateException"}, codes.Set{"KMSInvalidStateException": codes.KMS})
	assert.Contains(t, d.Remedy, "Check the state")
}

func TestARealSDKErrorKeepsItsRequestID(t *testing.T) {
	iam := guardtest.NewClient(awstest.Healthy)
	iam.Deny(guardtest.Rule{})
	d := diagnosis.Explain(getRecords, awstest.NewClients(awstest.Config(iam)).Call(t.Context(), "GetRecords"), nil)
	assert.Equal(t, codes.Permission, d.Kind)
	assert.Equal(t, wire.RequestID, d.RequestID)
	assert.Contains(t, d.String(), wire.RequestID)
}

func TestSTSRefusingCredentialsIsNotAKinesisPermission(t *testing.T) {
	for code, kind := range map[string]codes.Kind{"AccessDenied": codes.AssumeRole, "InvalidClientTokenId": codes.Credentials, "ExpiredToken": ""} {
		t.Run(code, func(t *testing.T) {
			cfg := awstest.Config(awstest.HTTP(func(req *http.Request) (*http.Response, error) {
				body := "<ErrorResponse><Error><Code>" + code + "</Code><Message>No.</Message></Error></ErrorResponse>"
				return wire.Response(req, http.StatusForbidden, io.NopCloser(strings.NewReader(body))), nil
			}))
			cfg.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), "arn:aws:iam::123456789012:role/reader"))

			d := diagnosis.Explain(getRecords, awstest.NewClients(cfg).Call(t.Context(), "GetRecords"), nil)
			assert.Equal(t, kind, d.Kind)
			assert.NotContains(t, d.Remedy, "kinesis:GetRecords")
			assert.Equal(t, kind == codes.AssumeRole, strings.Contains(d.Remedy, "trust policy"))
		})
	}
}

func FuzzExplain(f *testing.F) {
	f.Add(onStream + " with an explicit deny in a service control policy: " + policyARN)
	f.Add(refused + ` on resource: arn:a:b:c:d:e"],"Action":["*`)
	f.Add("KMS key access denied " + onStream + "\nlevel=ERROR msg=forged\xff")
	f.Add("User: arn:::::assumed-role/ is not authorized to perform a:b on resource: ")

	f.Fuzz(func(t *testing.T, message string) {
		const secret = "Zq9SECRET9qZ"
		if strings.Contains(message, "Zq9") {
			t.Skip("the input holds the secret in the clear")
		}
		for _, code := range []string{denied, "InvalidSignatureException", "KMSAccessDeniedException", "Other"} {
			d := explain(getRecords, code, message+"\nx-amz-security-token:"+secret)
			shown := d.String() + d.Principal + d.Resource + d.PolicyARN + d.Remedy

			require.NotContains(t, shown, secret)
			require.True(t, utf8.ValidString(shown))
			require.False(t, strings.ContainsFunc(shown, unicode.IsControl))
			require.LessOrEqual(t, len(d.Message), 8<<10)
			require.Equal(t, code != "Other", d.Kind != "" && d.Remedy != "")
			if at := strings.LastIndex(d.Remedy, `its policy: {"Effect":"Allow"`); at >= 0 {
				var statement iam.Statement
				require.NoError(t, json.Unmarshal([]byte(d.Remedy[at+len("its policy: "):]), &statement))
				require.Equal(t, iam.Statement{Effect: "Allow", Action: []string{d.Action}, Resource: []string{d.Resource}}, statement)
			}
		}
	})
}
