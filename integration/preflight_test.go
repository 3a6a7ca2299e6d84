//go:build integration

package integration_test

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/preflight"
)

// consumeOnce leaves real leases in the table.
func (w *world) consumeOnce() {
	w.produce()
	cancel, wait := w.run("first")
	w.awaitConsumed()
	cancel()
	require.NoError(w.t, wait())
}

func (w *world) check() preflight.Report {
	report, err := preflight.Check(w.t.Context(), w.aws, described)
	require.NoError(w.t, err)
	return report
}

func TestACheckLeavesTheTableUnchanged(t *testing.T) {
	w := newWorld(t)
	w.consumeOnce()
	unchanged := func() {
		before, err := w.leases()
		require.NoError(t, err)
		for _, result := range w.check() {
			assert.Equal(t, result.Action != "dynamodb:CreateTable", result.Outcome == preflight.Allowed, "%+v", result)
		}
		after, err := w.leases()
		require.NoError(t, err)
		assert.Equal(t, before, after)
	}
	unchanged()

	// Not even an item under the probes' own key is touched.
	_, err := w.admin.DynamoDB.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: aws.String(awstest.LeaseTable), Item: map[string]types.AttributeValue{
		"ShardID":    &types.AttributeValueMemberS{Value: "kclguard-preflight"},
		"AssignedTo": &types.AttributeValueMemberS{Value: "someone"},
	}})
	require.NoError(t, err)
	unchanged()
}

func TestACheckCreatesNoTable(t *testing.T) {
	w := newWorld(t)
	require.NoError(t, w.check().Err())
	tables, err := w.admin.DynamoDB.ListTables(t.Context(), &dynamodb.ListTablesInput{})
	require.NoError(t, err)
	assert.Empty(t, tables.TableNames)
}

func TestOneCheckNamesThreeMissingPermissions(t *testing.T) {
	w := newWorld(t)
	w.consumeOnce()
	w.iam.Deny(guardtest.Rule{Operations: []string{"ListShards", "GetRecords", "PutItem"}})
	require.EqualError(t, w.check().Err(), "preflight: denied: kinesis:ListShards, kinesis:GetRecords, dynamodb:PutItem")
}
