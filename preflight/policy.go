package preflight

import (
	"encoding/json"

	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/iam"
)

// Policy returns, as indented JSON, the IAM policy that allows what the consumer
// needs and no more. The partition of its ARNs follows from the region.
func Policy(c Consumer) ([]byte, error) {
	if err := c.validate(true); err != nil {
		return nil, err
	}
	// Kinesis gives KMS the stream's ARN as the encryption context, and DynamoDB the
	// table's name. PutMetricData has no resource to narrow.
	conditions := map[resourceType]map[string]map[string]string{
		key:      {"StringEquals": {iam.StreamContext: c.resources(stream)[0]}},
		tableKey: onlyTable(c.LeaseTable),
		anything: {"StringEquals": {"cloudwatch:namespace": c.CloudWatchNamespace}},
	}
	actions := map[resourceType][]string{}
	for _, p := range c.needs() {
		actions[p.on] = append(actions[p.on], p.action)
	}

	policy := iam.Policy{Version: "2012-10-17"}
	for _, on := range []resourceType{stream, consumer, table, groupTable, key, tableKey, anything} {
		if len(actions[on]) > 0 {
			policy.Statement = append(policy.Statement,
				iam.Statement{Effect: "Allow", Action: actions[on], Resource: c.resources(on), Condition: conditions[on]})
		}
		if on == tableKey && len(actions[on]) > 0 && c.ConsumerGroupTable != "" {
			policy.Statement = append(policy.Statement,
				iam.Statement{Effect: "Allow", Action: actions[on], Resource: c.resources(on), Condition: onlyTable(c.ConsumerGroupTable)})
		}
	}
	return json.MarshalIndent(policy, "", "  ")
}

func onlyTable(table string) map[string]map[string]string {
	return map[string]map[string]string{"StringEquals": {"kms:EncryptionContext:aws:dynamodb:tableName": arns.Name(table)}}
}
