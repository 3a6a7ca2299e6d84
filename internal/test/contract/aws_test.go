//go:build aws

package contract_test

import (
	"flag"
	"os"
	"testing"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/internal/test/contract"
)

var (
	role = flag.String("role", "", "ARN of the role under which to create and test")
	key  = flag.String("kms-key", "", "ID or ARN of a key for the stream, if any")
)

func TestOnAWS(t *testing.T) {
	require.NotEmpty(t, *role, "name a role: make test-aws ROLE=...")
	ctx, stop := contract.UntilInterrupted(t.Context())
	t.Cleanup(stop) // only after the removal, which a second Ctrl-C must not cut short
	cfg, err := config.LoadDefaultConfig(ctx)
	require.NoError(t, err)

	account := provision(ctx, t, cfg, *role, *key, os.Stdout)
	for _, c := range contract.Cases() {
		t.Run(c.Name, func(t *testing.T) { c.Run(ctx, t, account) })
	}
}
