package diagnosis

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/iam"
)

// facts is all that a remedy is chosen by and filled in from.
type facts struct {
	*Diagnosis
	origin
}

// pattern matches everything if it is zero.
type pattern struct{ re *regexp.Regexp }

func is(whole string) pattern { return has("^(" + whole + ")$") }

func has(part string) pattern { return pattern{regexp.MustCompile(part)} }

func (p pattern) matches(s string) bool { return p.re == nil || p.re.MatchString(s) }

func (e *entry) applies(f *facts) bool {
	return (e.kind == "" || e.kind == f.Kind) && (e.service == "" || e.service == f.Service) &&
		e.code.matches(f.Code) && e.message.matches(f.Message) && e.target.matches(f.Target) && (e.when == nil || e.when(f))
}

// remedy is empty if the catalogue does not know the cause.
func (f *facts) remedy() string {
	var text string
	for i := range catalogue {
		if e := &catalogue[i]; e.applies(f) {
			text += e.remedy
			if !e.more {
				return f.fill(text)
			}
		}
	}
	return ""
}

// fill makes one pass, so braces in a text from AWS stay text.
func (f *facts) fill(remedy string) string {
	_, name, _ := strings.Cut(f.Target, "/")
	name, index, _ := strings.Cut(name, "/index/")
	return strings.NewReplacer(
		"{service}", f.Service,
		"{operation}", f.Operation,
		"{source}", optional(" The SDK took them from %s.", f.source),
		"{file}", cmp.Or(optional("the file %s", f.file), "the shared credentials file"),
		"{name}", cmp.Or(name, "of the call"),
		"{index name}", optional("%s ", index),
		"{consumer}", optional("%s ", capture(consumerPart, f.Message)),
		"{place}", f.place(),
		"{endpoint}", cmp.Or(f.endpoint, "the endpoint"),
		"{sent to}", optional(" The call went to %s.", f.endpoint+optional(", signed for region %s", f.region)),
		"{action}", f.action(),
		"{resource}", f.resource(),
		"{key}", f.key(),
		"{grantee}", f.grantee(),
		"{change policy}", f.changePolicy(),
		"{index}", f.indexNote(),
		"{accounts}", f.accountsNote(),
		"{statement}", f.statement(),
	).Replace(remedy)
}

// optional formats a value, unless it is not known.
func optional(format, value string) string {
	if value == "" {
		return ""
	}
	return fmt.Sprintf(format, value)
}

func (f *facts) fromCredentials() bool { return f.credentials }

func (f *facts) fromFile() bool { return f.file != "" || f.source == sharedFiles }

func (f *facts) managesTable() bool { return strings.HasSuffix(f.Operation, "Table") }

func (f *facts) aboutConsumer() bool {
	return consumerPart.MatchString(f.Message) || consumerSuffix[f.Operation] != "" && !streamOrShard.MatchString(f.Message)
}

// hasMachineRole reports whether the denied session is named after an EC2 instance.
func (f *facts) hasMachineRole() bool { return instanceSession.MatchString(f.Principal) }

// blockedByPolicy reports whether more is wrong than a missing Allow on the role.
func (f *facts) blockedByPolicy() bool {
	return f.ExplicitDeny || f.PolicyType != "" && f.PolicyType != identityPolicy
}

// place says where a resource was looked for, as far as that is known.
func (f *facts) place() string {
	return cmp.Or(optional("region %s", f.region), "the client's region") + " of " +
		cmp.Or(optional("account %s", capture(accountPart, f.Message)), "the caller's account")
}

func (f *facts) action() string {
	if f.Kind == codes.AssumeRole {
		return cmp.Or(f.Action, "sts:AssumeRole")
	}
	return cmp.Or(f.Action, "the action of each item in "+f.Operation)
}

func (f *facts) resource() string {
	switch f.Kind {
	case codes.AssumeRole:
		return cmp.Or(f.Resource, "the role being assumed")
	case codes.KMS:
		return f.key()
	default:
		return cmp.Or(f.Resource, f.Target, "the resource")
	}
}

func (f *facts) key() string {
	if key := cmp.Or(f.Resource, keyPart.FindString(f.Message)); key != "" {
		return key
	}
	if _, stream, named := strings.Cut(f.Target, "/"); named && f.Service == detector.Kinesis {
		return "the stream's KMS key (KeyId in: aws kinesis describe-stream-summary --stream-name " + stream + ")"
	}
	return "the table's KMS key (SSEDescription in: aws dynamodb describe-table)"
}

// grantee names what a policy is attached to: the role, and not its session.
func (f *facts) grantee() string {
	principal, err := arn.Parse(f.Principal)
	session, assumed := strings.CutPrefix(principal.Resource, "assumed-role/")
	if err != nil || !assumed {
		return cmp.Or(f.Principal, "the consumer's role")
	}
	role, _, _ := strings.Cut(session, "/")
	if strings.HasPrefix(role, "AWSReservedSSO_") { // IAM does not let such a role be edited
		return "the IAM Identity Center permission set behind the role " + role
	}
	principal.Service, principal.Resource = "iam", "role/"+role
	return "the role " + principal.String()
}

const (
	identityPolicy = "identity-based policy"
	resourcePolicy = "resource-based policy"
)

// Where each sort of policy is changed.
var policyHomes = map[string]string{
	identityPolicy:            "attached to the role or user",
	resourcePolicy:            "attached to the resource (for KMS, the key policy)",
	"service control policy":  "managed in AWS Organizations",
	"resource control policy": "managed in AWS Organizations",
	"permissions boundary":    "set on the role or user",
	"session policy":          "passed when the role is assumed",
	"VPC endpoint policy":     "set on the VPC endpoint that the consumer connects through",
}

func (f *facts) changePolicy() string {
	policy := strings.TrimSpace(cmp.Or(f.PolicyType, "policy that holds the Deny")+" "+f.PolicyARN) + optional(", %s", policyHomes[f.PolicyType])
	if strings.Contains(f.Message, "transitively through a service control policy") {
		policy += ", or the service control policy behind it"
	}
	request := fmt.Sprintf("%s on %s for %s", f.action(), f.resource(), f.grantee())
	if f.ExplicitDeny {
		return fmt.Sprintf("Change the %s: it explicitly denies %s. Adding an Allow to the role will not help, since a Deny always wins.", policy, request)
	}
	return fmt.Sprintf("Change the %s: it must allow %s. Adding an Allow to the role may not help by itself.", policy, request)
}

func (f *facts) indexNote() string {
	if !strings.Contains(f.Resource, "/index/") {
		return ""
	}
	return " An index needs its own ARN: a grant on the table does not cover it."
}

// accountsNote says whose policy must change, if the denial spans two accounts.
func (f *facts) accountsNote() string {
	principal, err1 := arn.Parse(f.Principal)
	resource, err2 := arn.Parse(f.Resource)
	caller, owner := principal.AccountID, resource.AccountID
	if err1 != nil || err2 != nil || owner == "*" || owner == "" || owner == caller {
		return ""
	}
	var whose string
	switch f.PolicyType {
	case "":
		whose = fmt.Sprintf("Both the caller's policy in account %s and the resource's policy in account %s must allow this.", caller, owner)
	case resourcePolicy, "resource control policy":
		whose = fmt.Sprintf("The policy to change is that of account %s.", owner)
	default:
		whose = fmt.Sprintf("The policy to change is that of account %s, and the resource's policy in account %s must allow this too.", caller, owner)
	}
	return " The resource is in another account than the caller. " + whose + " The stream and the lease table may need separate credentials, each of its own account."
}

// statement ends a remedy with JSON that is ready to paste, if enough is known.
func (f *facts) statement() string {
	if f.Action == "" || f.Resource != "*" && !arn.IsARN(f.Resource) {
		return ""
	}
	// Marshalling strings cannot fail.
	statement, _ := json.Marshal(iam.Statement{Effect: "Allow", Action: []string{f.Action}, Resource: []string{f.Resource}})
	return " Add this statement to its policy: " + string(statement)
}
