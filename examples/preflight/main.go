// Command preflight checks a consumer's permissions, or prints the policy that
// grants them, in the fewest lines. For a pipeline, install cmd/kclguard instead.
//
//	preflight -stream orders -lease-table orders-app
//	preflight -stream orders -lease-table orders-app -policy -region eu-west-1 -account 111122223333
//
// It exits with 1 if a permission is denied or cannot work, and with 2 if the flags are wrong or
// nothing could be checked. Credentials and endpoints come from the SDK's usual sources.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/kclguard/kclguard/preflight"
)

const (
	exitDenied    = 1
	exitUnchecked = 2
)

func main() {
	awsCfg, err := config.LoadDefaultConfig(context.Background())
	code := exitUnchecked
	if err == nil {
		code, err = run(awsCfg, os.Args[1:], os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

func run(awsCfg aws.Config, args []string, out io.Writer) (exitCode int, _ error) {
	c := preflight.Consumer{Region: awsCfg.Region}
	flags := flag.NewFlagSet("preflight", flag.ExitOnError)
	defineFlags(flags, &c)
	printPolicy := flags.Bool("policy", false, "print the IAM policy, and call nothing")
	timeout := flags.Duration("timeout", 30*time.Second, "time limit of the check")
	if err := flags.Parse(args); err != nil || flags.NArg() > 0 {
		return exitUnchecked, cmp.Or(err, fmt.Errorf("preflight: unexpected argument %q", flags.Arg(0)))
	}

	if *printPolicy {
		policy, err := preflight.Policy(c)
		if err == nil {
			_, err = fmt.Fprintf(out, "%s\n", policy)
		}
		if err != nil {
			return exitUnchecked, err
		}
		return 0, nil
	}

	ctx, cancel := context.WithTimeout(context.Background(), *timeout)
	defer cancel()
	report, err := preflight.Check(ctx, awsCfg, c)
	if report != nil {
		_, _ = fmt.Fprint(out, report)
	}
	switch {
	case report.Err() != nil:
		return exitDenied, report.Err()
	case err != nil:
		return exitUnchecked, err
	case !slices.ContainsFunc(report, func(r preflight.Result) bool { return r.Outcome == preflight.Allowed }):
		return exitUnchecked, errors.New("preflight: no permission could be verified")
	default:
		return 0, nil
	}
}

// defineFlags has one flag for each field of the consumer. A program that checks itself sets them in its code.
func defineFlags(flags *flag.FlagSet, c *preflight.Consumer) {
	for name, field := range map[string]*string{
		"stream":               &c.Stream,
		"lease-table":          &c.LeaseTable,
		"library":              (*string)(&c.Library),
		"consumer-group-table": &c.ConsumerGroupTable,
		"region":               &c.Region,
		"account":              &c.Account,
		"fan-out-consumer":     &c.FanOutConsumer,
		"kms-key":              &c.KMSKey,
		"lease-table-kms-key":  &c.LeaseTableKMSKey,
		"cloudwatch-namespace": &c.CloudWatchNamespace,
	} {
		flags.StringVar(field, name, *field, "see preflight.Consumer")
	}
	flags.BoolVar(&c.LeaseStealing, "lease-stealing", false, "the consumer steals leases")
}
