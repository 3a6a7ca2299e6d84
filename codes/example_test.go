package codes_test

import (
	"fmt"

	"github.com/aws/smithy-go"

	"github.com/kclguard/kclguard/codes"
)

func ExampleSet() {
	// This team disables keys as routine, and does not want a stop for that.
	terminal := codes.Default()
	delete(terminal, "KMSDisabledException")

	err := &smithy.GenericAPIError{Code: "KMSDisabledException"}
	fmt.Println(terminal.Classify(err).Terminal(), codes.Default().Classify(err).Terminal())
	// Output: false true
}
