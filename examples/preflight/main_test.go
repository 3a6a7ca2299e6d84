package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kclguard/kclguard/guardtest"
)

func TestExitCodes(t *testing.T) {
	const consumer = "-stream orders -lease-table orders-app "
	for _, tc := range []struct {
		args string
		rule guardtest.Rule
		code int
		says string
	}{
		{consumer, guardtest.Rule{Operations: []string{"Scan"}}, 0, "allowed"},
		{consumer + "-lease-stealing", guardtest.Rule{Operations: []string{"Scan"}}, exitDenied, "Grant dynamodb:Scan"},
		{consumer, guardtest.Rule{Code: "ExpiredTokenException"}, exitUnchecked, "no permission could be verified"},
		{consumer + "-policy -account 111122223333", guardtest.Rule{}, 0, `"Version"`},
		{consumer + "-policy", guardtest.Rule{}, exitUnchecked, "Account"},
		{consumer + "policy", guardtest.Rule{}, exitUnchecked, "unexpected argument"},
		{"-stream orders", guardtest.Rule{}, exitUnchecked, "LeaseTable"},
	} {
		t.Run(tc.says, func(t *testing.T) {
			backend := guardtest.NewBackend()
			backend.AddStream("orders", 1)
			backend.Deny(tc.rule)
			var out strings.Builder
			code, err := run(backend.Config(), strings.Fields(tc.args), &out)
			if err != nil {
				out.WriteString(err.Error())
			}
			assert.Equal(t, tc.code, code, tc.args)
			assert.Contains(t, out.String(), tc.says)
		})
	}
}
