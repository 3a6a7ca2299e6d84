//go:build integration

package integration_test

import (
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/contract"
)

// foreignSequenceNumber is that of a record on the first shard of a second stream.
func (w *world) foreignSequenceNumber() (number string) {
	name, created := aws.String("other"), time.Now().Unix()
	w.eventually("the second has changed", func() bool { return time.Now().Unix() > created }) // kinesalite tells streams apart by it
	_, err := w.admin.Kinesis.CreateStream(w.t.Context(), &kinesis.CreateStreamInput{StreamName: name, ShardCount: aws.Int32(1)})
	require.NoError(w.t, err)
	w.eventually("the second stream takes a record", func() bool {
		out, err := w.admin.Kinesis.PutRecord(w.t.Context(), &kinesis.PutRecordInput{StreamName: name, PartitionKey: name, Data: []byte("x")})
		if err == nil {
			number = *out.SequenceNumber
		}
		return err == nil
	})
	return number
}

// The emulators have no fan-out and no KMS.
func TestTheContractOnTheEmulators(t *testing.T) {
	w := newWorld(t)
	awstest.NewKCL(t, w.aws, "") // creates the table
	account := contract.Account{
		Config: w.aws, Stream: awstest.Stream, Table: awstest.LeaseTable, Deny: contract.DenyThrough(w.iam), Hurried: true,
		Foreign: w.foreignSequenceNumber(),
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
