//go:build integration

package integration_test

import (
	"context"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/kclguard/kclguard/internal/awstest"
	"github.com/kclguard/kclguard/internal/contract"
)

// The emulators have no fan-out and no KMS.
func TestTheContractOnTheEmulators(t *testing.T) {
	w := newWorld(t)
	awstest.NewKCL(t, w.aws, "") // creates the table
	account := contract.Account{
		Config: w.aws, Stream: awstest.Stream, Table: awstest.LeaseTable, Deny: contract.DenyThrough(w.iam), Hurried: true,
		Put: func(data string) error {
			_, err := w.admin.Kinesis.PutRecord(t.Context(), &kinesis.PutRecordInput{
				StreamName: aws.String(awstest.Stream), PartitionKey: &data, ExplicitHashKey: aws.String("0"), Data: []byte(data),
			})
			return err
		},
	}
	for _, c := range contract.Cases() {
		t.Run(c.Name, func(t *testing.T) { c.Run(context.Background(), t, account) })
	}
}
