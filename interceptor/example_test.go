package interceptor_test

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/interceptor"
)

func Example() {
	i, err := interceptor.New(interceptor.Config{
		Stream: "orders",
		// Or the Observe method of a detector.
		Observe: func(o detector.Observation) { fmt.Println(o.Call.Operation, o.Call.Target(), o.Class.Kind) },
	})
	if err != nil {
		panic(err)
	}
	defer i.Close()

	iam := guardtest.NewClient(nil)
	iam.Deny(guardtest.Rule{Code: guardtest.KMSDisabled})
	client := kinesis.New(kinesis.Options{Region: "us-east-1", HTTPClient: iam}, kinesis.WithAPIOptions(i.Attach))

	_, _ = client.GetRecords(context.Background(), &kinesis.GetRecordsInput{ShardIterator: aws.String("...")})
	// Output: GetRecords stream/orders kms
}
