// Package diagnosis says why AWS refused a call, and what to change.
//
// The error's code alone decides whether it is a denial. Its message only adds
// detail, and where the message says nothing, the call itself fills in.
//
// The remedies are data, in catalogue.go: to add a case, add an entry.
package diagnosis

import (
	"cmp"
	"strings"

	"github.com/aws/smithy-go"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/errtree"
	"github.com/kclguard/kclguard/internal/redact"
)

// Diagnosis holds the facts of a failed call, as far as they are known. Each
// string is one line, free of secrets, and safe to log. It may hold ARNs.
type Diagnosis struct {
	// Kind is the cause. It is empty if the error is not a denial.
	Kind codes.Kind `json:"kind,omitempty"`

	// The call, as in Kinesis, GetRecords and stream/orders.
	Service   string `json:"service"`
	Operation string `json:"operation"`
	Target    string `json:"target,omitempty"`

	// AWS's answer. Message is at most 8 KiB.
	Code      string `json:"code,omitempty"`
	Message   string `json:"message,omitempty"`
	RequestID string `json:"request_id,omitempty"`

	// Who was refused what. If AWS names no resource for a missing permission,
	// Resource is the call's, with * for partition, region and account.
	Principal string `json:"principal,omitempty"`
	Action    string `json:"action,omitempty"`
	Resource  string `json:"resource,omitempty"`

	// The policy at fault, by a type such as "service control policy", and whether
	// AWS said that it denies the action rather than failing to allow it.
	PolicyType   string `json:"policy_type,omitempty"`
	PolicyARN    string `json:"policy_arn,omitempty"`
	ExplicitDeny bool   `json:"explicit_deny"`

	// Remedy says what to do. Every denial has one, and so has any other error whose
	// cause is known.
	Remedy string `json:"remedy,omitempty"`
}

// Explain diagnoses the error of a call. Terminal says which codes are denials;
// nil means [codes.Default].
func Explain(call detector.Call, err error, terminal codes.Set) Diagnosis {
	if terminal == nil {
		terminal = codes.Default()
	}
	class := terminal.Classify(err)
	d := Diagnosis{
		Kind:      class.Kind,
		Service:   redact.Text(call.Service),
		Operation: redact.Text(call.Operation),
		Target:    redact.Text(call.Target()),
		Code:      redact.Text(class.Code),
		Message:   redact.Text(message(err, class)),
		RequestID: redact.Text(requestID(err)),
	}
	f := facts{&d, originOf(call, err)}
	if class.Terminal() {
		d.parseMessage()
		d.refineKind(f.credentials)
		d.fillFromCall()
	}
	d.Remedy = f.remedy()
	return d
}

// String gives the call and AWS's answer on one line, without the remedy.
func (d Diagnosis) String() string {
	text := d.Service + " " + d.Operation
	if d.Target != "" {
		text += " on " + d.Target
	}
	for _, part := range []string{d.Code, d.Message} {
		if part != "" {
			text += ": " + part
		}
	}
	if d.RequestID != "" {
		text += " (request ID " + d.RequestID + ")"
	}
	return text
}

// message is AWS's text for a denial. For any other error it is the whole text,
// since the cause may be an HTTP status or a network fault.
func message(err error, class codes.Class) string {
	api, found := errtree.Find(err, func(e smithy.APIError) bool { return e.ErrorCode() == class.Code })
	switch {
	case found && class.Terminal():
		return api.ErrorMessage()
	case err != nil:
		return err.Error()
	default:
		return ""
	}
}

func requestID(err error) string {
	type identified interface {
		error
		ServiceRequestID() string
	}
	if e, found := errtree.Find(err, func(e identified) bool { return e.ServiceRequestID() != "" }); found {
		return e.ServiceRequestID()
	}
	return ""
}

// refineKind tells apart the causes that share a code.
func (d *Diagnosis) refineKind(fetchingCredentials bool) {
	switch {
	case d.Kind == codes.Credentials && clockSkew.MatchString(d.Message):
		d.Kind = codes.Clock
	case d.Kind == codes.Permission && (fetchingCredentials || strings.HasPrefix(d.Action, "sts:")):
		d.Kind = codes.AssumeRole
	case d.Kind == codes.Permission && strings.HasPrefix(d.Message, "KMS key access denied"):
		d.Kind = codes.KMS
	}
}

// fillFromCall supplies the action and the resource that AWS did not name.
func (d *Diagnosis) fillFromCall() {
	action := strings.ToLower(d.Service) + ":" + d.Operation
	switch {
	case d.Kind == codes.KMS && d.keyAccessDenied() && strings.HasPrefix(d.Operation, "PutRecord"):
		d.Action = cmp.Or(d.Action, "kms:GenerateDataKey")
	case d.Kind == codes.KMS && d.keyAccessDenied():
		d.Action = cmp.Or(d.Action, "kms:Decrypt")
	case d.Kind != codes.Permission:
	case strings.HasPrefix(d.Operation, "Transact"): // not an action: each item is authorized by itself
	default:
		d.Action = cmp.Or(d.Action, action)
		if d.Action == action && d.Resource == "" && d.Target != "" {
			d.Resource = d.targetARN() + consumerSuffix[d.Operation]
		}
	}
}

func (d *Diagnosis) targetARN() string {
	if strings.HasPrefix(d.Target, "arn:") {
		return d.Target
	}
	return arns.Build(d.Service, "*", "*", d.Target)
}

func (d *Diagnosis) keyAccessDenied() bool { return strings.Contains(d.Code, "AccessDenied") }

// consumerSuffix lists the actions that are granted on a consumer, not its stream.
var consumerSuffix = map[string]string{"SubscribeToShard": "/consumer/*", "DescribeStreamConsumer": "/consumer/*"}
