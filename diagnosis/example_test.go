package diagnosis_test

import (
	"fmt"

	"github.com/aws/smithy-go"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/diagnosis"
)

func ExampleExplain() {
	call := detector.Call{Service: detector.DynamoDB, Operation: "PutItem", Name: "orders-app"}
	err := &smithy.GenericAPIError{
		Code: "AccessDeniedException",
		Message: "User: arn:aws:sts::123456789012:assumed-role/orders/pod-7 is not authorized to perform: dynamodb:PutItem" +
			" on resource: arn:aws:dynamodb:eu-west-1:123456789012:table/orders-app because no permissions boundary allows it",
	}

	d := diagnosis.Explain(call, err, nil)
	fmt.Println(d.Kind, "-", d.Action, "-", d.PolicyType)
	// Output: permission - dynamodb:PutItem - permissions boundary
}
