package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/preflight"
)

// options holds the flags of all commands.
type options struct {
	consumer          preflight.Consumer
	timeout           time.Duration
	printPolicy       bool
	profile, endpoint string

	json, strict  bool
	stream, table identity
	externalID    string

	lag         bool
	maxLag      time.Duration
	application string

	listen   string
	interval time.Duration
	// settings are the flags in their order, for the commands that take several consumers.
	settings []setting

	terraform                      bool
	resource, principal, blockName string
}

func newFlags(command string) (*options, *flag.FlagSet) {
	o, flags := &options{resource: caller}, flag.NewFlagSet(command, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&o.profile, "profile", "", "AWS profile, if not that of the environment")
	flags.StringVar(&o.endpoint, "endpoint-url", "", "URL to send every call to, such as an emulator's")
	switch command {
	case "status":
		o.defineStatus(flags)
	case "watch":
		o.defineWatch(flags)
	case "policy":
		o.definePolicy(flags)
	default:
		o.defineCheck(flags)
	}
	return o, flags
}

func (o *options) defineStatus(flags *flag.FlagSet) {
	flags.StringVar(&o.consumer.Stream, "stream", "", "name or ARN of the stream (required)")
	flags.StringVar(&o.consumer.LeaseTable, "lease-table", "", "name or ARN of the consumer's table of leases or checkpoints (required)")
	flags.StringVar(&o.consumer.ConsumerGroupTable, "consumer-group-table", "", "name or ARN of the table of harlow's consumer groups, if they have their own")
	flags.StringVar(&o.consumer.Region, "region", "", "AWS region, if not that of the environment")
	flags.StringVar(&o.application, "application", "", "which application to show, if the table holds several")
	flags.BoolVar(&o.lag, "lag", false, "read the first record after each checkpoint, which counts in the stream's iterator age and read quota")
	flags.DurationVar(&o.maxLag, "max-lag", defaultMaxLag, "with -lag, the most that a shard may be behind")
	flags.DurationVar(&o.timeout, "timeout", time.Minute, "time limit")
	o.defineCalls(flags)
}

const defaultListen = "127.0.0.1:9464"

// defineWatch has the flags of status, some with another meaning.
func (o *options) defineWatch(flags *flag.FlagSet) {
	o.defineStatus(flags)
	flags.StringVar(&o.listen, "listen", defaultListen, "address at which to serve /metrics")
	flags.DurationVar(&o.interval, "interval", 30*time.Second, "time from one round of calls to the next")
	for name, usage := range map[string]string{
		"stream":      "name or ARN of the stream of the tables that follow (required, and may be repeated)",
		"lease-table": "name or ARN of a consumer's table of leases or checkpoints (required, and may be repeated)",
		"application": "which application to watch, if the table before it holds several (may be repeated)",
		"lag":         "has no effect, since the lag is always measured",
		"max-lag":     "lag above which a consumer gets a line in the log",
		"json":        "write the log as JSON",
		"timeout":     "time limit for one round of calls (default the interval, and at least 10s)",
	} {
		flags.Lookup(name).Usage = usage
	}
	flags.Lookup("timeout").DefValue = "0s"
}

// finish is for flags that have been parsed.
func (o *options) finish(command string, settings []setting, stderr io.Writer) error {
	o.settings = settings
	isTimeout := func(s setting) bool { return s.name == "timeout" }
	if command == "watch" && !slices.ContainsFunc(settings, isTimeout) {
		o.timeout = max(o.interval, shortestRound)
	}
	if command == "watch" || o.resource == forWatch {
		settings = slices.DeleteFunc(slices.Clone(settings), namesATarget)
	}
	warnOfRepeats(settings, stderr)
	return o.validate()
}

func (o *options) defineCheck(flags *flag.FlagSet) {
	o.defineConsumer(flags)
	flags.BoolVar(&o.strict, "strict", false, "fail on any denial, even one that the consumer can live with")
	flags.BoolVar(&o.consumer.RequireTable, "require-table", false, "fail if the lease table does not exist, though the KCL would create it")
	o.defineCalls(flags)
}

func (o *options) definePolicy(flags *flag.FlagSet) {
	o.defineConsumer(flags)
	flags.StringVar(&o.blockName, "terraform-name", "", "name of the Terraform block (default kclguard_ and the value of -for)")
	flags.BoolVar(&o.terraform, "terraform", false, "print a Terraform aws_iam_policy_document, and not JSON")
	flags.StringVar(&o.resource, "for", caller, "whose policy to print: the caller's, that of the command status or watch, or that of a stream, consumer or key in another account")
	flags.StringVar(&o.principal, "principal", "", "ARN of the consumer's role, for such a policy (default the whole of -account)")
	flags.BoolVar(&o.lag, "lag", false, "allow the reads of status -lag: with -for status, or with -for stream or key for their owner's side, which watch needs too")
	flags.StringVar(&o.application, "application", "", "has no effect, so that -for watch takes the consumers as watch does")
}

func (o *options) defineConsumer(flags *flag.FlagSet) {
	consumerFlags(flags, &o.consumer)
	flags.DurationVar(&o.timeout, "timeout", 30*time.Second, "time limit")
	flags.BoolVar(&o.printPolicy, "policy", false, "the same as the command policy")
}

// defineCalls is for the commands that call AWS.
func (o *options) defineCalls(flags *flag.FlagSet) {
	flags.BoolVar(&o.json, "json", false, "print one JSON document")
	flags.StringVar(&o.stream.profile, "stream-profile", "", "AWS profile for the stream")
	flags.StringVar(&o.stream.role, "stream-role", "", "ARN of a role to assume for the stream")
	flags.StringVar(&o.table.profile, "table-profile", "", "AWS profile for the lease table")
	flags.StringVar(&o.table.role, "table-role", "", "ARN of a role to assume for the lease table")
	flags.StringVar(&o.externalID, "external-id", "", "ExternalId with which to assume those roles")
}

var blockName = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)

// validate leaves the consumer's own fields to package preflight.
func (o *options) validate() error {
	endpoint, err := url.Parse(o.endpoint)
	switch {
	case o.timeout <= 0:
		return fmt.Errorf("-timeout is %v: want a time such as 30s", o.timeout)
	case o.endpoint != "" && (err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https"):
		return errEndpoint // without the value, which may hold a password
	case o.blockName != "" && !blockName.MatchString(o.blockName):
		return fmt.Errorf("-terraform-name is %q: want letters, digits, _ and -, and no digit first", o.blockName)
	}
	for name, role := range map[string]string{"-stream-role": o.stream.role, "-table-role": o.table.role} {
		if role != "" && !arn.IsARN(role) {
			return fmt.Errorf("%s is %q: want the ARN of a role", name, role)
		}
	}
	for name, resource := range map[string]string{"-stream": o.consumer.Stream, "-lease-table": o.consumer.LeaseTable} {
		if parsed, err := arn.Parse(resource); err == nil && !arns.ValidRegion(parsed.Region) {
			return fmt.Errorf("%s has the region %q: want one such as eu-west-1", name, parsed.Region)
		}
	}
	return nil
}

var errEndpoint = errors.New("-endpoint-url is no URL: want one such as http://127.0.0.1:4566")

// withSuggestion adds the nearest flag to the error for an unknown one.
func withSuggestion(err error, flags *flag.FlagSet) error {
	typed, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -")
	if !unknown {
		return err
	}
	nearest, least := "", 3.0
	flags.VisitAll(func(f *flag.Flag) {
		apart := float64(edits(typed, f.Name))
		if len(typed) > 2 && (strings.HasSuffix(f.Name, "-"+typed) || strings.HasPrefix(f.Name, typed)) {
			apart /= 10 // a word is left out, so the shortest such flag is meant
			if strings.HasPrefix(f.Name, typed+"-") {
				apart++
			}
		}
		if apart < least {
			nearest, least = f.Name, apart
		}
	})
	if nearest == "" {
		return fmt.Errorf("unknown flag -%s: for the flags, run kclguard %s -h", typed, flags.Name())
	}
	return fmt.Errorf("unknown flag -%s: did you mean -%s?", typed, nearest)
}

// edits returns how many letters must be added, removed or changed to make b of a.
func edits(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// setting is one use of a flag.
type setting struct{ name, value string }

// settingsIn parses the arguments again, to list them in their order.
func settingsIn(args []string, flags *flag.FlagSet) (settings []setting) {
	listing := flag.NewFlagSet("", flag.ContinueOnError)
	flags.VisitAll(func(f *flag.Flag) {
		define := listing.Func
		if _, isBool := f.Value.(interface{ IsBoolFlag() bool }); isBool {
			define = listing.BoolFunc
		}
		define(f.Name, "", func(value string) error {
			settings = append(settings, setting{f.Name, value})
			return nil
		})
	})
	_ = listing.Parse(args) // they have been parsed before
	return settings
}

func warnOfRepeats(settings []setting, stderr io.Writer) {
	times := map[string]int{}
	for _, s := range settings {
		times[s.name]++
		if times[s.name] == 2 {
			_, _ = fmt.Fprintf(stderr, "kclguard: warning: -%s is given more than once, and only the last counts\n", s.name)
		}
	}
}
