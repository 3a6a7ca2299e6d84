package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/iam"
	"github.com/kclguard/kclguard/preflight"
)

// The values of -for that name no resource.
const (
	caller    = "caller"
	forStatus = "status"
	forWatch  = "watch"
)

// No wildcard can get into a principal.
var principalPattern = regexp.MustCompile(`^arn:[a-z-]+:iam::\d{12}:(root|(role|user)/[\w+=,.@/-]+)$`)

func printPolicy(o *options, stdout, stderr io.Writer) error {
	targets := []*options{o}
	if o.resource == forWatch {
		var err error
		if targets, err = o.forEachTarget(); err != nil {
			return err
		}
	}

	var policy iam.Policy
	for _, one := range targets {
		part, err := policyFor(one, stderr)
		if err != nil {
			return err
		}
		policy.Version = part.Version
		for _, s := range part.Statement {
			if !slices.ContainsFunc(policy.Statement, func(other iam.Statement) bool { return reflect.DeepEqual(s, other) }) {
				policy.Statement = append(policy.Statement, s)
			}
		}
	}

	if o.terraform || o.blockName != "" {
		_, err := io.WriteString(stdout, terraform(cmp.Or(o.blockName, "kclguard_"+o.resource), policy))
		return err
	}
	return printJSON(stdout, policy)
}

// policyFor returns what -for asks for, about one consumer.
func policyFor(o *options, stderr io.Writer) (iam.Policy, error) {
	ofCommand := o.resource == forStatus || o.resource == forWatch
	onlyReads := ofCommand || o.lag
	readsRecords := o.resource == forWatch || o.lag
	if o.lag && (o.resource == caller || o.resource == "consumer") {
		return iam.Policy{}, errors.New("-lag needs -for status, stream or key")
	}
	if onlyReads && o.consumer.ConsumerGroupTable != "" {
		o.consumer.Library = preflight.Harlow
	}
	policy, err := callerPolicy(o)
	if err != nil {
		return policy, err
	}
	if onlyReads {
		policy.Statement = readOnly(policy.Statement, readsRecords)
	}

	c := o.consumer
	principal := cmp.Or(o.principal, "arn:"+arns.Partition(c.Region)+":iam::"+c.Account+":root")
	if !principalPattern.MatchString(principal) {
		return policy, fmt.Errorf("-principal is %q: want the ARN of a role or a user", principal)
	}
	grants := grantsOfOtherAccounts(policy, c.Account)

	switch i := slices.IndexFunc(grants, func(g grant) bool { return g.resource == o.resource }); {
	case ofCommand:
		explainToReader(stderr, grants, principal, readsRecords)
	case o.resource == caller:
		explain(stderr, grants, principal)
	case o.resource == "key" && c.KMSKey == "":
		return policy, errors.New("-for key needs -kms-key")
	case o.resource == "consumer" && c.FanOutConsumer == "":
		return policy, errors.New("-for consumer needs -fan-out-consumer")
	case i < 0:
		return policy, fmt.Errorf("-for is %q: want caller, status or watch, or stream, consumer or key if that is in another account than %s", o.resource, c.Account)
	case o.resource == "consumer" && !arn.IsARN(c.FanOutConsumer):
		return policy, fmt.Errorf("a consumer's policy needs its ARN as -fan-out-consumer, and not %q", c.FanOutConsumer)
	default:
		policy.Statement = []iam.Statement{grants[i].statement(principal)}
	}
	return policy, nil
}

// callerPolicy also fills in the region and the account, if the flags have left them out.
func callerPolicy(o *options) (policy iam.Policy, _ error) {
	table, _ := arn.Parse(o.consumer.LeaseTable) // a name has no account
	if o.consumer.Account = cmp.Or(o.consumer.Account, table.AccountID); o.consumer.Region == "" {
		cfg, err := o.load(context.Background(), identity{})
		if err != nil {
			return policy, err
		}
		o.consumer.Region = cfg.Region
	}
	text, err := preflight.Policy(o.consumer)
	if err == nil {
		err = json.Unmarshal(text, &policy)
	}
	return policy, err
}

// readOnly turns a consumer's statements into those that status or watch needs, on the same resources.
func readOnly(consumers []iam.Statement, lag bool) (statements []iam.Statement) {
	onStream := []string{"kinesis:ListShards", "kinesis:GetShardIterator"}
	if lag {
		onStream = append(onStream, "kinesis:DescribeStreamSummary", "kinesis:GetRecords")
	}
	for _, s := range consumers {
		_, ofStreamKey := s.Condition["StringEquals"][iam.StreamContext]
		switch service, _, _ := strings.Cut(s.Action[0], ":"); {
		case slices.Contains(s.Action, "kinesis:ListShards"):
			s.Action = onStream
		case service == "dynamodb":
			s.Action = []string{"dynamodb:DescribeTable", "dynamodb:Scan"}
		case service != "kms" || ofStreamKey && !lag:
			continue
		}
		statements = append(statements, s)
	}
	return statements
}

// grant is a statement of the caller's that another account must match in the
// policy of its resource.
type grant struct {
	iam.Statement
	resource, account string // stream, consumer or key; its owner
	register          bool   // the owner must register the fan-out consumer
}

func grantsOfOtherAccounts(policy iam.Policy, account string) (grants []grant) {
	for _, s := range policy.Statement {
		on, err := arn.Parse(s.Resource[0])
		if err != nil || on.AccountID == account {
			continue
		}
		g := grant{Statement: s, account: on.AccountID}
		g.resource, _, _ = strings.Cut(on.Resource, "/")
		if strings.Contains(on.Resource, "/consumer/") {
			g.resource = "consumer"
		}
		// A stream's policy shares reading, and not the management of consumers.
		g.Action = slices.DeleteFunc(slices.Clone(s.Action), func(action string) bool { return action == "kinesis:RegisterStreamConsumer" })
		g.register = len(g.Action) < len(s.Action)
		grants = append(grants, g)
	}
	return grants
}

func (g grant) statement(principal string) iam.Statement {
	s := g.Statement
	s.Principal = map[string]string{"AWS": principal}
	if g.resource == "key" {
		s.Resource = []string{"*"} // in a key's policy, that is the key itself
	}
	return s
}

const ownerMust = "The %s is in account %s. Its owner must grant %s to %s in the %[1]s's own policy, which -for %[1]s%[5]s prints.\n"

// explainToReader is like explain, for status and watch.
func explainToReader(out io.Writer, grants []grant, principal string, readsRecords bool) {
	flag := ""
	if readsRecords {
		flag = " -lag"
	}
	for _, g := range grants {
		_, _ = fmt.Fprintf(out, ownerMust, g.resource, g.account, strings.Join(g.Action, ", "), principal, flag)
	}
}

// explain says what the owners must do. It goes to stderr, so that stdout stays a policy.
func explain(out io.Writer, grants []grant, principal string) {
	var text strings.Builder
	for _, g := range grants {
		fmt.Fprintf(&text, ownerMust, g.resource, g.account, strings.Join(g.Action, ", "), principal, "")
		if g.register {
			text.WriteString("The owner must also register the fan-out consumer.\n")
		}
		if g.resource == "stream" {
			text.WriteString("Such a stream must be called by its ARN, and cannot be shared if the AWS managed key encrypts it. " +
				"vmware-go-kcl-v2 calls a stream by its name, so give its Kinesis client a role in the stream's account instead.\n")
		}
	}
	_, _ = io.WriteString(out, text.String())
}
