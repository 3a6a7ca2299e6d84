// Package preflight knows the IAM permissions that a Kinesis consumer needs.
// [Policy] writes them as a policy, and [Check] tries them against AWS, so
// that all that are missing show at once and before the consumer starts. The command
// cmd/kclguard does both from a shell.
package preflight

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/kclguard/kclguard/internal/arns"
)

// Library is what a consumer is built on.
type Library string

// The libraries.
const (
	GoKCL  Library = "go-kcl" // vmware-go-kcl-v2
	Harlow Library = "harlow" // harlow/kinesis-consumer
	Loop   Library = "loop"   // a loop of one's own, with no table
)

// Consumer describes a consumer.
type Consumer struct {
	// Region and Account are where the lease table is, and a stream that is given by
	// name. Policy needs both. Check needs neither: an empty Region is that of its
	// aws.Config.
	Region, Account string

	// Stream and LeaseTable are names, or ARNs, which may be in another account or
	// region. The Go KCL needs both. For harlow, LeaseTable is that of its DynamoDB
	// checkpoint store, if it has one. A loop has none.
	Stream, LeaseTable string

	// Library is what the consumer is built on. Empty means vmware-go-kcl-v2.
	Library Library

	// ConsumerGroupTable is the table of harlow's consumer groups. Empty means none.
	ConsumerGroupTable string

	// RequireTable makes Check fail if the lease table does not exist, though the Go KCL
	// would create it. That catches a mistyped name.
	RequireTable bool

	// StreamCredentials are what Check and Ready call Kinesis with. Nil means those
	// of the aws.Config, as for the lease table.
	StreamCredentials aws.CredentialsProvider

	// FanOutConsumer is the name or the ARN of the enhanced fan-out consumer,
	// whichever the KCL is given: with a name, it looks the consumer up and may
	// register it. Empty means polling.
	FanOutConsumer string

	// LeaseStealing is the KCL's EnableLeaseStealing.
	LeaseStealing bool

	// KMSKey is the ID or the ARN of the stream's customer managed key. Empty means
	// no encryption, or the AWS managed key, which needs no permission.
	KMSKey string

	// LeaseTableKMSKey is the same for the lease table, and for the ConsumerGroupTable. Check also
	// finds the Go KCL's by itself.
	LeaseTableKMSKey string

	// CloudWatchNamespace is where the KCL publishes metrics: its application name.
	// Empty means that it does not.
	CloudWatchNamespace string
}

// No pattern admits a wildcard or a policy variable, so no field can widen a policy.
var (
	regionPattern    = regexp.MustCompile(`^[a-z]+(-[a-z0-9]+)+$`)
	accountPattern   = regexp.MustCompile(`^\d{12}$`)
	streamPattern    = regexp.MustCompile(`^arn:[a-z-]+:kinesis:[a-z0-9-]+:\d{12}:stream/[\w.-]+$`)
	consumerPattern  = regexp.MustCompile(`^arn:[a-z-]+:kinesis:[a-z0-9-]+:\d{12}:stream/[\w.-]+/consumer/[\w.-]+:\d+$`)
	tablePattern     = regexp.MustCompile(`^arn:[a-z-]+:dynamodb:[a-z0-9-]+:\d{12}:table/[\w.-]+$`)
	keyPattern       = regexp.MustCompile(`^(arn:[a-z-]+:kms:[a-z0-9-]+:\d{12}:key/)?(mrk-[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$`)
	namespacePattern = regexp.MustCompile(`^[\w./#: -]{1,255}$`)
)

// validate is stricter for a policy. A check may run against an emulator, in any region.
func (c Consumer) validate(forPolicy bool) error {
	validTable := func(table string) bool { return arns.ValidName(table) || tablePattern.MatchString(table) }
	wantTable := "the name or the ARN of a table"
	if c.Library == Loop {
		wantTable = "none, since a loop has no table"
	}
	ownConsumer := consumerPattern.MatchString(c.FanOutConsumer) && arns.Name(c.FanOutConsumer) == arns.Name(c.Stream) &&
		(!arn.IsARN(c.Stream) || strings.HasPrefix(c.FanOutConsumer, c.Stream+"/"))
	const wantKey = "a key ID or a key ARN, since a policy cannot name a key by its alias"
	var errs []error
	for _, field := range []struct {
		name, value     string
		required, valid bool
		want            string
	}{
		{"Region", c.Region, true, arns.ValidRegion(c.Region) || !forPolicy && regionPattern.MatchString(c.Region), "a region such as us-east-1"},
		{"Account", c.Account, forPolicy, accountPattern.MatchString(c.Account), "an account ID of 12 digits"},
		{"Stream", c.Stream, true, arns.ValidName(c.Stream) || streamPattern.MatchString(c.Stream), "the name or the ARN of a stream"},
		{"Library", string(c.Library), false, c.isKCL() || c.Library == Harlow || c.Library == Loop, "go-kcl, harlow or loop"},
		{"LeaseTable", c.LeaseTable, c.isKCL() || c.RequireTable || c.LeaseTableKMSKey != "", validTable(c.LeaseTable) && c.Library != Loop, wantTable},
		{"ConsumerGroupTable", c.ConsumerGroupTable, false, validTable(c.ConsumerGroupTable) && c.Library == Harlow, "the name or the ARN of a table, and only for harlow"},
		{"FanOutConsumer", c.FanOutConsumer, false, (arns.ValidName(c.FanOutConsumer) || ownConsumer) && c.Library != Harlow, "the name or the ARN of a consumer of this stream, and none for harlow"},
		{"KMSKey", c.KMSKey, false, keyPattern.MatchString(c.KMSKey), wantKey},
		{"LeaseTableKMSKey", c.LeaseTableKMSKey, false, keyPattern.MatchString(c.LeaseTableKMSKey), wantKey},
		{"CloudWatchNamespace", c.CloudWatchNamespace, false, namespacePattern.MatchString(c.CloudWatchNamespace), "a CloudWatch namespace"},
	} {
		if !field.valid && (field.required || field.value != "") {
			errs = append(errs, FieldError{Field: field.name, Value: field.value, Want: field.want})
		}
	}
	return errors.Join(errs...)
}

func (c Consumer) fanOutByName() bool { return c.FanOutConsumer != "" && !arn.IsARN(c.FanOutConsumer) }

func (c Consumer) isKCL() bool { return c.Library == "" || c.Library == GoKCL }

// home returns the region and the account of a stream or a table, and so of its
// consumers and its key.
func (c Consumer) home(nameOrARN string) (region, account string) {
	if resource, err := arn.Parse(nameOrARN); err == nil {
		return resource.Region, resource.AccountID
	}
	return c.Region, c.Account
}

// FieldError says what is wrong with a field of a [Consumer].
type FieldError struct{ Field, Value, Want string }

func (e FieldError) Error() string {
	return fmt.Sprintf("preflight: Consumer.%s is %q: want %s", e.Field, e.Value, e.Want)
}
