package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/wire"
)

const own = " -region us-east-1 -account 111122223333" + consumer

// withSTS adds an STS to the account, for which each access key is a user of that name.
func withSTS(t *testing.T) awstest.HTTP {
	t.Helper()
	backend := newAccount(t)
	return func(req *http.Request) (*http.Response, error) {
		if service, _ := wire.Operation(req); service != "" {
			return backend.Do(req)
		}
		user, _, _ := strings.Cut(strings.TrimPrefix(req.Header.Get("Authorization"), "AWS4-HMAC-SHA256 Credential="), "/")
		return awstest.OK(req, "<GetCallerIdentityResponse><GetCallerIdentityResult><Account>111122223333</Account>"+
			"<Arn>arn:aws:iam::111122223333:user/"+user+"</Arn></GetCallerIdentityResult></GetCallerIdentityResponse>"), nil
	}
}

func profileFile(t *testing.T) (env string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "credentials")
	require.NoError(t, os.WriteFile(path, []byte("[ops]\naws_access_key_id=ops\naws_secret_access_key=fake\n"), 0o600))
	return "AWS_SHARED_CREDENTIALS_FILE=" + path
}

func TestTheCheckSaysWhosePermissionsItHasTried(t *testing.T) {
	for flags, want := range map[string][]string{"": {"fake"}, " -profile ops": {"ops"}, " -stream-profile ops": {"fake", "ops"}} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			text := kclguard(t, withSTS(t), "check"+own+flags, profileFile(t))
			var doc document
			require.NoError(t, json.Unmarshal([]byte(kclguard(t, withSTS(t), "check -json"+own+flags, profileFile(t)).stdout), &doc))

			assert.Equal(t, exitOK, text.code, text.stderr)
			require.Len(t, doc.Callers, len(want))
			for i, user := range want {
				assert.Equal(t, "arn:aws:iam::111122223333:user/"+user, doc.Callers[i].ARN)
				assert.Contains(t, text.stdout, doc.Callers[i].ARN)
			}
		})
	}
}

func TestACallerOfAnotherAccountFailsTheCheck(t *testing.T) {
	got := kclguard(t, withSTS(t), "check -account 999988887777"+consumer)
	assert.Equal(t, exitBlocked, got.code)
	assert.Regexp(t, `999988887777.*111122223333`, got.stderr)
}

func TestTheCheckGoesOnWithoutSTS(t *testing.T) {
	got := kclguard(t, newAccount(t).Do, "check -account 999988887777"+consumer)
	assert.Equal(t, exitOK, got.code)
	assert.Contains(t, got.stdout, "STS could not tell, so the account is not checked")
}

func TestEndpointURLComesBeforeTheEnvironment(t *testing.T) {
	chosen := httptest.NewServer(withSTS(t))
	defer chosen.Close()
	got := policyOf(t, "check -endpoint-url "+chosen.URL+consumer)
	assert.Equal(t, exitOK, got.code, got.stderr)
}

func TestWhatTheCommandSaysOfItsFlags(t *testing.T) {
	for args, want := range map[string]result{
		"version":                  {exitOK, `^kclguard \S+ go1`, `^$`},
		"check -table t -stream s": {exitUnchecked, `^$`, `did you mean -lease-table\?`},
		"check -steram s":          {exitUnchecked, `^$`, `did you mean -stream\?`},
		"check -verbose":           {exitUnchecked, `^$`, `kclguard check -h`},
		"policy" + consumer + " -region us-east-1":  {exitUnchecked, `^$`, `: -account is required\n$`},
		"policy" + own + " -region eu-west1":        {exitUnchecked, `^$`, `-region.*"eu-west1"`},
		"check" + consumer + " -region eu-west1":    {exitUnchecked, `^$`, `-region.*"eu-west1"`},
		"policy" + foreign + " -for key":            {exitUnchecked, `^$`, `-kms-key`},
		"policy" + own + " -stream returns":         {exitOK, `stream/returns`, `warning: -stream is given more than once`},
		"policy -terraform -terraform-name b" + own: {exitOK, `"aws_iam_policy_document" "b"`, `^$`},

		"check -require-table -stream orders -lease-table new": {exitBlocked, `broken +dynamodb:DescribeTable`, `new`},
		"check -library loop -stream orders":                   {exitOK, `allowed +kinesis:GetRecords`, `^$`},

		"check -stream orders -lease-table arn:aws:dynamodb:us-east-1:111122223333:table/orders-app": {exitOK, `allowed +dynamodb:PutItem`, `^$`},
	} {
		t.Run(args, func(t *testing.T) {
			t.Parallel()
			got := kclguard(t, withSTS(t), args)
			assert.Equal(t, want.code, got.code)
			assert.Regexp(t, want.stdout, got.stdout)
			assert.Regexp(t, want.stderr, got.stderr)
		})
	}
}

func TestAProfileOfAWSLoginIsRead(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config")
	require.NoError(t, os.WriteFile(file, []byte("[profile ops]\nlogin_session = arn:aws:iam::111122223333:user/ops\n"), 0o600))

	got := kclguard(t, newAccount(t).Do, "status -profile ops"+consumer, "AWS_CONFIG_FILE="+file)
	assert.Equal(t, 2, got.code)
	assert.Contains(t, got.stderr, "Run aws login.", "the session's cache is missing")
}
