package preflight_test

import (
	"context"
	"fmt"

	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/preflight"
)

func ExampleCheck() {
	// In a program, awsCfg comes from config.LoadDefaultConfig.
	backend := guardtest.NewBackend()
	backend.AddStream("orders", 1)
	backend.Deny(guardtest.Rule{Operations: []string{"GetRecords"}})
	awsCfg := backend.Config()

	report, err := preflight.Check(context.Background(), awsCfg, preflight.Consumer{Library: preflight.Loop, Stream: "orders"})
	if err != nil {
		panic(err)
	}
	fmt.Print(report)
	// Output:
	// OUTCOME  ACTION                    RESOURCE
	// allowed  kinesis:ListShards        arn:aws:kinesis:us-east-1:*:stream/orders
	// allowed  kinesis:GetShardIterator  arn:aws:kinesis:us-east-1:*:stream/orders
	// denied   kinesis:GetRecords        arn:aws:kinesis:us-east-1:*:stream/orders
	//
	// kinesis:GetRecords
	//   denied (AccessDeniedException): Grant kinesis:GetRecords on arn:aws:kinesis:us-east-1:111122223333:stream/orders to the role arn:aws:iam::111122223333:role/consumer. Add this statement to its policy: {"Effect":"Allow","Action":["kinesis:GetRecords"],"Resource":["arn:aws:kinesis:us-east-1:111122223333:stream/orders"]}
}

func ExamplePolicy() {
	policy, err := preflight.Policy(preflight.Consumer{
		Region: "eu-west-1", Account: "111122223333", Stream: "orders", LeaseTable: "orders-app",
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(string(policy))
	// Output:
	// {
	//   "Version": "2012-10-17",
	//   "Statement": [
	//     {
	//       "Effect": "Allow",
	//       "Action": [
	//         "kinesis:ListShards",
	//         "kinesis:GetShardIterator",
	//         "kinesis:GetRecords"
	//       ],
	//       "Resource": [
	//         "arn:aws:kinesis:eu-west-1:111122223333:stream/orders"
	//       ]
	//     },
	//     {
	//       "Effect": "Allow",
	//       "Action": [
	//         "dynamodb:DescribeTable",
	//         "dynamodb:CreateTable",
	//         "dynamodb:GetItem",
	//         "dynamodb:PutItem",
	//         "dynamodb:UpdateItem",
	//         "dynamodb:DeleteItem"
	//       ],
	//       "Resource": [
	//         "arn:aws:dynamodb:eu-west-1:111122223333:table/orders-app"
	//       ]
	//     }
	//   ]
	// }
}
