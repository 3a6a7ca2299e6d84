// Package iam holds the JSON form of an IAM policy.
package iam

// Policy is the policy of an identity or of a resource.
type Policy struct {
	Version   string
	Statement []Statement
}

// Statement is one statement of a policy.
type Statement struct {
	Effect string
	// Principal is set in the policy of a resource.
	Principal map[string]string `json:",omitempty"`
	Action    []string
	Resource  []string
	// Condition maps an operator to its keys and their values.
	Condition map[string]map[string]string `json:",omitempty"`
}

// StreamContext is the condition key that limits the use of a KMS key to one stream.
const StreamContext = "kms:EncryptionContext:aws:kinesis:arn"
