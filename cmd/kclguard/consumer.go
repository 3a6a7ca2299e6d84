package main

// This file has the flags that describe a consumer.

import (
	"errors"
	"flag"
	"fmt"
	"strings"

	"github.com/kclguard/kclguard/internal/errtree"
	"github.com/kclguard/kclguard/preflight"
)

// consumerFlags defines the flags that fill in c. Its Region is the flag's default.
func consumerFlags(flags *flag.FlagSet, c *preflight.Consumer) {
	flags.StringVar(&c.Stream, "stream", "", "name or ARN of the stream (required)")
	flags.StringVar(&c.LeaseTable, "lease-table", "", "name or ARN of the lease table (required for the Go KCL), or of harlow's checkpoint table")
	flags.StringVar((*string)(&c.Library), "library", "", "what the consumer is built on: go-kcl (the default), harlow, or loop for one with no table")
	flags.StringVar(&c.ConsumerGroupTable, "consumer-group-table", "", "name or ARN of the table of harlow's consumer groups, if any")
	flags.StringVar(&c.Region, "region", c.Region, "AWS region, if not that of the environment")
	flags.StringVar(&c.Account, "account", "", "ID of the consumer's AWS account (required for a policy)")
	flags.StringVar(&c.FanOutConsumer, "fan-out-consumer", "", "name or ARN of the enhanced fan-out consumer, if any")
	flags.BoolVar(&c.LeaseStealing, "lease-stealing", false, "the consumer steals leases")
	flags.StringVar(&c.KMSKey, "kms-key", "", "ID or ARN of the stream's customer managed key, if any")
	flags.StringVar(&c.LeaseTableKMSKey, "lease-table-kms-key", "", "ID or ARN of the lease table's customer managed key, if any")
	flags.StringVar(&c.CloudWatchNamespace, "cloudwatch-namespace", "", "namespace of the consumer's CloudWatch metrics, if any")
}

var flagOf = map[string]string{
	"Stream": "-stream", "LeaseTable": "-lease-table", "Library": "-library", "ConsumerGroupTable": "-consumer-group-table",
	"Region": "-region", "Account": "-account", "FanOutConsumer": "-fan-out-consumer",
	"KMSKey": "-kms-key", "LeaseTableKMSKey": "-lease-table-kms-key", "CloudWatchNamespace": "-cloudwatch-namespace",
}

// inFlags makes an error about a consumer's fields speak of their flags. Any other is
// returned as it is.
func inFlags(err error) error {
	var mistakes []string
	_, _ = errtree.Find(err, func(e preflight.FieldError) bool {
		if e.Value == "" {
			mistakes = append(mistakes, flagOf[e.Field]+" is required")
		} else {
			mistakes = append(mistakes, fmt.Sprintf("%s is %q: want %s", flagOf[e.Field], e.Value, e.Want))
		}
		return false
	})
	if mistakes == nil {
		return err
	}
	return errors.New(strings.Join(mistakes, "; "))
}
