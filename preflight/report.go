package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/kclguard/kclguard/diagnosis"
)

// Outcome is what a check found out about a permission.
type Outcome string

// The outcomes.
const (
	Allowed    Outcome = "allowed"
	Denied     Outcome = "denied"
	Unverified Outcome = "unverified" // it could not be tried safely, or the answer proved nothing
	Broken     Outcome = "broken"     // no grant can help: something is missing, or the table or a KMS key is unusable
)

// Result is the finding on one permission.
type Result struct {
	Action string `json:"action"`
	// Resource is an ARN, with * for the account if the Consumer has none.
	Resource string  `json:"resource"`
	Outcome  Outcome `json:"outcome"`
	// Needed is set if the consumer cannot run without the permission.
	Needed bool `json:"needed"`
	// Reason is set if the outcome is Unverified.
	Reason string `json:"reason,omitempty"`
	// Inconclusive is set if it is Unverified because a call failed, and not because
	// there is no safe way to try it.
	Inconclusive bool `json:"inconclusive,omitempty"`
	// Assumption is set if Allowed rests on something that AWS does not document.
	Assumption string `json:"assumption,omitempty"`
	// Diagnosis is set if the outcome is Denied or Broken.
	Diagnosis *diagnosis.Diagnosis `json:"diagnosis,omitempty"`
}

// Report has a result for each permission that a consumer needs.
type Report []Result

// Needed returns the results for the permissions that the consumer cannot run without.
func (r Report) Needed() Report {
	return slices.DeleteFunc(slices.Clone(r), func(result Result) bool { return !result.Needed })
}

// Err returns an error that names every denied permission and says what is broken,
// or nil if nothing is either.
func (r Report) Err() error {
	var denied, findings []string
	for _, result := range r {
		if result.Outcome == Denied {
			denied = append(denied, result.Action)
		}
		if result.Outcome == Broken && !slices.Contains(findings, result.Diagnosis.Remedy) {
			findings = append(findings, result.Diagnosis.Remedy)
		}
	}
	if len(denied) > 0 {
		findings = append(findings, "denied: "+strings.Join(denied, ", "))
	}
	if len(findings) == 0 {
		return nil
	}
	return fmt.Errorf("preflight: %s", strings.Join(findings, " "))
}

// Unchecked returns an error that names every permission whose check was
// inconclusive, with the first one's reason, or nil if none was.
func (r Report) Unchecked() error {
	var actions []string
	var reason string
	for _, result := range r {
		if result.Inconclusive {
			actions, reason = append(actions, result.Action), cmp.Or(reason, result.Reason)
		}
	}
	if len(actions) == 0 {
		return nil
	}
	return fmt.Errorf("preflight: could not check %s: %s", strings.Join(actions, ", "), reason)
}

// String returns a table, followed by the reasons and the remedies.
func (r Report) String() string {
	var text strings.Builder
	var notes []string
	actions := map[string][]string{} // by note, since bad credentials give all the same remedy

	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "OUTCOME\tACTION\tRESOURCE")
	for _, result := range r {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", result.Outcome, result.Action, result.Resource)
		note := "unverified: " + result.Reason
		if result.Diagnosis != nil {
			note = fmt.Sprintf("%s (%s): %s", result.Outcome, result.Diagnosis.Code, result.Diagnosis.Remedy)
		}
		if result.Assumption != "" {
			note = "allowed, on an assumption: " + result.Assumption
		}
		if (result.Outcome != Allowed || result.Assumption != "") && !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
		actions[note] = append(actions[note], result.Action)
	}
	_ = table.Flush() // a strings.Builder cannot fail

	for _, note := range notes {
		fmt.Fprintf(&text, "\n%s\n  %s\n", strings.Join(actions[note], ", "), note)
	}
	return text.String()
}
