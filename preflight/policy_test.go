package preflight_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/preflight"
)

const keyID = "0a1b2c3d-0000-4000-8000-0123456789ab"

var poller = preflight.Consumer{Region: "us-east-1", Account: "111122223333", Stream: "orders", LeaseTable: "orders-app"}

func with(edit func(*preflight.Consumer)) preflight.Consumer {
	c := poller
	edit(&c)
	return c
}

var everything = with(func(c *preflight.Consumer) {
	c.FanOutConsumer, c.LeaseStealing, c.KMSKey, c.CloudWatchNamespace = "orders-app", true, keyID, "orders-app"
})

func policy(t *testing.T, c preflight.Consumer) string {
	t.Helper()
	text, err := preflight.Policy(c)
	require.NoError(t, err)
	return string(text)
}

func TestThePolicyOfAConsumerWithEveryFeature(t *testing.T) {
	assert.JSONEq(t, `{"Version": "2012-10-17", "Statement": [
		{"Effect": "Allow", "Action": ["kinesis:ListShards", "kinesis:DescribeStream", "kinesis:RegisterStreamConsumer"],
		 "Resource": ["arn:aws:kinesis:us-east-1:111122223333:stream/orders"]},
		{"Effect": "Allow", "Action": ["kinesis:SubscribeToShard", "kinesis:DescribeStreamConsumer"],
		 "Resource": ["arn:aws:kinesis:us-east-1:111122223333:stream/orders/consumer/orders-app:*",
		              "arn:aws:kinesis:us-east-1:111122223333:stream/orders/consumer/orders-app"]},
		{"Effect": "Allow", "Action": ["dynamodb:DescribeTable", "dynamodb:CreateTable", "dynamodb:GetItem", "dynamodb:PutItem",
		                               "dynamodb:UpdateItem", "dynamodb:DeleteItem", "dynamodb:Scan"],
		 "Resource": ["arn:aws:dynamodb:us-east-1:111122223333:table/orders-app"]},
		{"Effect": "Allow", "Action": ["kms:Decrypt"], "Resource": ["arn:aws:kms:us-east-1:111122223333:key/`+keyID+`"],
		 "Condition": {"StringEquals": {"kms:EncryptionContext:aws:kinesis:arn": "arn:aws:kinesis:us-east-1:111122223333:stream/orders"}}},
		{"Effect": "Allow", "Action": ["cloudwatch:PutMetricData"], "Resource": ["*"],
		 "Condition": {"StringEquals": {"cloudwatch:namespace": "orders-app"}}}
	]}`, policy(t, everything))
}

func TestARNsAreUsedAsGiven(t *testing.T) {
	const keyARN = "arn:aws:kms:us-east-1:444455556666:key/" + keyID
	text := policy(t, with(func(c *preflight.Consumer) { c.FanOutConsumer, c.KMSKey = awstest.ConsumerARN, keyARN }))
	assert.Contains(t, text, `"`+awstest.ConsumerARN+`"`)
	assert.Contains(t, text, `"`+keyARN+`"`)
	assert.NotContains(t, text, "Register", "with its ARN the KCL does not look the consumer up")
}

func TestEveryPartition(t *testing.T) {
	for region, partition := range map[string]string{
		"eu-west-1": "aws", "cn-northwest-1": "aws-cn", "us-gov-west-1": "aws-us-gov", "eusc-de-east-1": "aws-eusc",
		"us-iso-east-1": "aws-iso", "us-isob-east-1": "aws-iso-b", "eu-isoe-west-1": "aws-iso-e", "us-isof-south-1": "aws-iso-f",
	} {
		t.Run(region, func(t *testing.T) {
			c := everything
			c.Region = region
			for _, service := range []string{"kinesis", "dynamodb", "kms"} {
				assert.Contains(t, policy(t, c), fmt.Sprintf(`"arn:%s:%s:%s:`, partition, service, region))
			}
		})
	}
}

func TestNoFieldCanWidenThePolicy(t *testing.T) {
	for field, edit := range map[string]func(*preflight.Consumer, string){
		"Region":              func(c *preflight.Consumer, s string) { c.Region = s },
		"Account":             func(c *preflight.Consumer, s string) { c.Account = s },
		"Stream":              func(c *preflight.Consumer, s string) { c.Stream = s },
		"LeaseTable":          func(c *preflight.Consumer, s string) { c.LeaseTable = s },
		"FanOutConsumer":      func(c *preflight.Consumer, s string) { c.FanOutConsumer = s },
		"KMSKey":              func(c *preflight.Consumer, s string) { c.KMSKey = s },
		"CloudWatchNamespace": func(c *preflight.Consumer, s string) { c.CloudWatchNamespace = s },
	} {
		t.Run(field, func(t *testing.T) {
			for _, bad := range []string{"*", "a?", "${aws:username}", `a","b`, "a\n"} {
				_, err := preflight.Policy(with(func(c *preflight.Consumer) { edit(c, bad) }))
				require.ErrorContains(t, err, "Consumer."+field)
			}
		})
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for want, c := range map[string]preflight.Consumer{
		"Account":        with(func(c *preflight.Consumer) { c.Account = "" }),
		"alias":          with(func(c *preflight.Consumer) { c.KMSKey = "alias/orders" }),
		"of this stream": with(func(c *preflight.Consumer) { c.Stream, c.FanOutConsumer = "invoices", awstest.ConsumerARN }),
	} {
		t.Run(want, func(t *testing.T) {
			_, err := preflight.Policy(c)
			require.ErrorContains(t, err, want)
		})
	}
}

func TestOneKeyDecryptsBothOfHarlowsTables(t *testing.T) {
	text, err := preflight.Policy(preflight.Consumer{
		Library: preflight.Harlow, Region: "us-east-1", Account: "111122223333", Stream: "orders",
		LeaseTable: "store", ConsumerGroupTable: "leases", LeaseTableKMSKey: "0a1b2c3d-0000-4000-8000-0123456789ab",
	})
	require.NoError(t, err)
	assert.Contains(t, string(text), `tableName": "store"`)
	assert.Contains(t, string(text), `tableName": "leases"`)
}
