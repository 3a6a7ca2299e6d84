package guardtest_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/smithy-go"

	"github.com/kclguard/kclguard/guardtest"
)

func ExampleClient_Deny() {
	iam := guardtest.NewClient(nil)
	client := kinesis.NewFromConfig(aws.Config{
		Region:       "eu-west-1",
		Credentials:  credentials.NewStaticCredentialsProvider("fake", "fake", ""),
		BaseEndpoint: aws.String("http://127.0.0.1:4567"), // your emulator
		HTTPClient:   iam,
	})

	allow := iam.Deny(guardtest.Rule{Operations: []string{"ListShards"}, Target: "stream/orders"})
	defer allow()

	_, err := client.ListShards(context.Background(), &kinesis.ListShardsInput{StreamName: aws.String("orders")})
	var denial smithy.APIError
	if errors.As(err, &denial) {
		fmt.Println(denial.ErrorCode())
	}
	// Output: AccessDeniedException
}
