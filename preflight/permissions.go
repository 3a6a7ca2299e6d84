package preflight

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/kclguard/kclguard/internal/arns"
)

// resourceType is the one that AWS's service authorization reference gives an action.
type resourceType string

const (
	stream     resourceType = "stream"
	consumer   resourceType = "consumer"
	table      resourceType = "table"
	groupTable resourceType = "group table"
	key        resourceType = "key"
	tableKey   resourceType = "table key"
	anything   resourceType = "*"
)

// feature is what makes a consumer need a permission.
type feature string

const (
	always         feature = "always"
	polling        feature = "polling"
	fanOut         feature = "fan-out"
	fanOutByName   feature = "fan-out by name"
	leaseStealing  feature = "lease stealing"
	encryption     feature = "encrypted stream"
	encryptedTable feature = "encrypted table"
	cloudWatch     feature = "CloudWatch"
)

type permission struct {
	action string
	on     resourceType
	when   feature
	vital  bool // without it the consumer is stopped, or does not start
	probe  func(*prober, context.Context) Result
}

// permissions is the source of the policy and of the check. A test holds the list
// in UPGRADING.md to it.
var permissions = []permission{
	{"kinesis:ListShards", stream, always, true, (*prober).listShards},
	{"kinesis:GetShardIterator", stream, polling, true, (*prober).getShardIterator},
	{"kinesis:GetRecords", stream, polling, true, (*prober).getRecords},
	{"kinesis:SubscribeToShard", consumer, fanOut, true, (*prober).subscribeToShard},
	{"kinesis:DescribeStream", stream, fanOutByName, true, (*prober).describeStream},
	{"kinesis:DescribeStreamConsumer", consumer, fanOutByName, true, (*prober).describeStreamConsumer},
	{"kinesis:RegisterStreamConsumer", stream, fanOutByName, true, (*prober).registerStreamConsumer},
	{"dynamodb:DescribeTable", table, always, true, (*prober).describeTable},
	{"dynamodb:CreateTable", table, always, true, (*prober).createTable},
	{"dynamodb:GetItem", table, always, true, (*prober).getItem},
	{"dynamodb:PutItem", table, always, true, (*prober).putItem},
	{"dynamodb:UpdateItem", table, always, false, (*prober).updateItem},
	{"dynamodb:DeleteItem", table, always, false, (*prober).deleteItem},
	{"dynamodb:Scan", table, leaseStealing, false, (*prober).scan},
	{"kms:Decrypt", key, encryption, true, (*prober).decrypt},
	{"kms:Decrypt", tableKey, encryptedTable, true, (*prober).decryptTable},
	{"cloudwatch:PutMetricData", anything, cloudWatch, false, never("trying would publish a metric")},
}

// harlowPermissions are those of its DynamoDB store and of its consumer groups. It
// creates no table, and hides a checkpoint that it cannot save.
var harlowPermissions = []permission{
	{"dynamodb:GetItem", table, always, true, (*prober).getItem},
	{"dynamodb:PutItem", table, always, true, (*prober).putItem},
	{"dynamodb:Query", groupTable, always, true, (*prober).queryGroup},
	{"dynamodb:PutItem", groupTable, always, true, (*prober).putToGroup},
	{"dynamodb:UpdateItem", groupTable, always, true, (*prober).updateGroup},
}

func (c Consumer) needs() []permission {
	all := slices.Clone(permissions)
	if !c.isKCL() {
		all = append(slices.DeleteFunc(all, func(p permission) bool { return p.on == table }), harlowPermissions...)
	}
	lacks := map[resourceType]bool{table: c.LeaseTable == "", groupTable: c.ConsumerGroupTable == ""}
	has := map[feature]bool{
		always:         true,
		polling:        c.FanOutConsumer == "",
		fanOut:         c.FanOutConsumer != "",
		fanOutByName:   c.fanOutByName(),
		leaseStealing:  c.LeaseStealing,
		encryption:     c.KMSKey != "",
		encryptedTable: c.LeaseTableKMSKey != "",
		cloudWatch:     c.CloudWatchNamespace != "",
	}
	return slices.DeleteFunc(all, func(p permission) bool { return !has[p.when] || lacks[p.on] })
}

// resources returns the ARNs of the consumer's resource of one type.
func (c Consumer) resources(on resourceType) []string {
	owner := cmp.Or(map[resourceType]string{table: c.LeaseTable, tableKey: c.LeaseTable, groupTable: c.ConsumerGroupTable}[on], c.Stream)
	region, account := c.home(owner)
	build := func(service, resource string) string {
		return arns.Build(service, region, cmp.Or(account, "*"), resource)
	}
	streamARN := build("kinesis", "stream/"+arns.Name(c.Stream))
	keyID := map[resourceType]string{key: c.KMSKey, tableKey: c.LeaseTableKMSKey}[on]

	switch {
	case on == stream:
		return []string{streamARN}
	case on == table || on == groupTable:
		return []string{build("dynamodb", "table/"+arns.Name(owner))}
	case on == consumer && c.fanOutByName():
		// A consumer's ARN ends in its creation time, which a look-up by name lacks.
		named := streamARN + "/consumer/" + c.FanOutConsumer
		return []string{named + ":*", named}
	case on == consumer:
		return []string{c.FanOutConsumer}
	case arn.IsARN(keyID):
		return []string{keyID}
	case keyID != "":
		return []string{build("kms", "key/"+keyID)}
	default:
		return []string{"*"}
	}
}
