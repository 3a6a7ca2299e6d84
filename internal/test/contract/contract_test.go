package contract_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/iam"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/contract"
	"github.com/kclguard/kclguard/internal/wire"
)

func TestOnGuardtest(t *testing.T) {
	for _, c := range contract.Cases() {
		t.Run(c.Name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := guardtest.NewBackend()
				b.AddStream(awstest.Stream, 1)
				awstest.NewKCL(t, b.Config(), "") // creates the table
				b.AddStream("other", 1)
				b.Put("other", "the first record of all")
				c.Run(context.Background(), t, contract.Account{
					Config: b.Config(), Stream: awstest.Stream, Table: awstest.LeaseTable, ConsumerARN: awstest.ConsumerARN, Encrypted: true,
					Put: func(data string) error { b.Put(awstest.Stream, data); return nil }, Deny: contract.DenyThrough(b.Client),
					Foreign: "1",
					OnlyFanOut: func() (func(), error) {
						return b.Deny(guardtest.Rule{Operations: []string{"GetShardIterator", "GetRecords"}}), nil
					},
				})
			})
		})
	}
}

// provision is how the test on AWS begins.
func provision(ctx context.Context, t *testing.T, cfg aws.Config, role, key string, out io.Writer) contract.Account {
	t.Helper()
	account, remove, err := contract.Provision(ctx, cfg, role, key, out)
	t.Cleanup(func() { assert.NoError(t, remove()) })
	require.NoError(t, err)
	return account
}

const someRole = "arn:aws:iam::111122223333:role/tester"

// cloud adds to a backend what provisioning needs: STS with session policies, and the
// making and removing of resources.
type cloud struct {
	backend *guardtest.Backend
	after   func(operation string) // may be nil

	mu       sync.Mutex
	policies []iam.Policy // by session
	exists   map[string]bool
	records  int
	// unsettled are the operations whose next call fails, as it can just after a resource has become active.
	unsettled map[string]bool
}

var session = regexp.MustCompile(`Credential=session(x*)/`)

func (c *cloud) do(req *http.Request) (*http.Response, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	service, operation := wire.Operation(req)
	if service == "" {
		var policy iam.Policy
		_ = json.Unmarshal([]byte(req.FormValue("Policy")), &policy) // the administrator has none
		if req.FormValue("Action") != "AssumeRole" || req.FormValue("RoleArn") != someRole || len(req.FormValue("Policy")) > 2048 {
			return wire.Error(req, "Unexpected", ""), nil
		}
		c.policies = append(c.policies, policy)
		return awstest.OK(req, "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>session"+strings.Repeat("x", len(c.policies)-1)+
			"</AccessKeyId><SecretAccessKey>fake</SecretAccessKey><SessionToken>fake</SessionToken>"+
			"<Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"), nil
	}
	caller := session.FindStringSubmatch(req.Header.Get("Authorization"))
	if caller == nil {
		return wire.Error(req, guardtest.RejectedCredentials, ""), nil
	}
	for _, s := range c.policies[len(caller[1])].Statement {
		if s.Effect == "Deny" && s.Action[0] == strings.ToLower(service)+":"+operation {
			return wire.Error(req, guardtest.MissingPermission, ""), nil
		}
	}
	if c.after != nil {
		defer c.after(operation)
	}

	if c.unsettled[operation] {
		delete(c.unsettled, operation)
		return wire.Error(req, "ResourceInUseException", ""), nil
	}
	return c.manage(req, operation)
}

// manage serves the calls that the backend does not have.
func (c *cloud) manage(req *http.Request, operation string) (*http.Response, error) {
	var in struct{ StreamName, PartitionKey string }
	switch operation {
	case "CreateStream", "PutRecord", "DeleteStream":
		_ = json.NewDecoder(req.Body).Decode(&in)
	}
	name := cmp.Or(in.StreamName, "the table")

	switch operation {
	case "CreateStream":
		c.backend.AddStream(name, 1)
		c.exists[name] = true
	case "PutRecord":
		c.backend.Put(name, in.PartitionKey)
		c.records++
		return awstest.OK(req, fmt.Sprintf(`{"SequenceNumber": "%d"}`, c.records)), nil
	case "DeleteStream", "DeleteTable":
		if !c.exists[name] {
			return wire.Error(req, "ResourceNotFoundException", ""), nil
		}
		delete(c.exists, name)
	case "StartStreamEncryption":
	case "CreateTable":
		c.exists[name] = true
		return c.backend.Do(req)
	default:
		return c.backend.Do(req)
	}
	return awstest.OK(req, "{}"), nil
}

func newCloud(t *testing.T) (*cloud, aws.Config) {
	c := &cloud{backend: guardtest.NewBackend(), exists: map[string]bool{}}
	server := httptest.NewServer(awstest.HTTP(c.do))
	t.Cleanup(func() {
		server.Close()
		assert.Empty(t, c.exists, "all that was created is removed")
	})
	cfg := awstest.Config(server.Client())
	cfg.BaseEndpoint = &server.URL
	return c, cfg
}

func TestProvisioningDeniesThroughSessionPolicies(t *testing.T) {
	c, cfg := newCloud(t)
	c.unsettled = map[string]bool{"StartStreamEncryption": true, "RegisterStreamConsumer": true, "PutRecord": true}
	var said strings.Builder
	c.after = func(string) {
		assert.Equal(t, 3, strings.Count(said.String(), " delete-"), "it says first how to remove all")
	}
	account := provision(t.Context(), t, cfg, someRole, "0a1b2c3d-0000-4000-8000-0123456789ab", &said)
	assert.Contains(t, said.String(), account.Stream)
	assert.Len(t, c.exists, 3)
	for _, c := range contract.Cases()[:5] { // the others wait, or subscribe
		t.Run(c.Name, func(t *testing.T) { c.Run(t.Context(), t, account) })
	}
}

func TestProvisioningRemovesWhatItCreatedAfterAFailureOrAnInterrupt(t *testing.T) {
	for _, step := range []string{"CreateStream", "RegisterStreamConsumer", "CreateTable"} {
		for _, interrupted := range []bool{false, true} {
			t.Run(step, func(t *testing.T) {
				c, cfg := newCloud(t)
				ctx, interrupt := context.WithCancel(t.Context())
				defer interrupt()
				c.after = func(operation string) {
					if operation == step && interrupted {
						interrupt()
					} else if operation == step {
						c.backend.Deny(guardtest.Rule{Operations: []string{"DescribeStreamConsumer", "RegisterStreamConsumer", "DescribeTable"}})
					}
				}
				_, remove, err := contract.Provision(ctx, cfg, someRole, "", io.Discard)
				require.Error(t, err)
				assert.NotEmpty(t, c.exists)
				require.NoError(t, remove())
			})
		}
	}
}

func TestNothingIsCalledWithoutARole(t *testing.T) {
	c, cfg := newCloud(t)
	_, remove, err := contract.Provision(t.Context(), cfg, "", "", io.Discard)
	require.ErrorContains(t, err, "ARN of a role")
	require.NoError(t, remove())
	assert.Empty(t, c.policies)
}
