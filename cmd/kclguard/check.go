package main

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/kclguard/kclguard/internal/redact"
	"github.com/kclguard/kclguard/preflight"
)

// document is the output of check -json.
type document struct {
	ExitCode int              `json:"exit_code"`
	Error    string           `json:"error,omitempty"`
	Callers  []callerInfo     `json:"callers,omitempty"`
	Results  preflight.Report `json:"results"`
}

// check runs the check, unless the flags were wrong, and prints what came of it.
func check(o *options, flagErr error, stdout io.Writer) (exitCode int, _ error) {
	var (
		report  preflight.Report
		callers []callerInfo
		err     = flagErr
	)
	if err == nil {
		report, callers, err = tryPermissions(o)
	}

	mustPass := report.Needed()
	if o.strict {
		mustPass = report
	}
	// A denial is certain, whatever else could not be checked.
	if blocked := cmp.Or(checkAccount(o.consumer.Account, callers), mustPass.Err()); blocked != nil {
		exitCode, err = exitBlocked, blocked
	} else if err = cmp.Or(err, report.Needed().Unchecked()); err != nil {
		exitCode = exitUnchecked
	}

	if writeErr := write(stdout, o.json, document{ExitCode: exitCode, Callers: callers, Results: append(preflight.Report{}, report...)}, err); writeErr != nil {
		return cmp.Or(exitCode, exitUnchecked), writeErr
	}
	return exitCode, err
}

func write(out io.Writer, asJSON bool, doc document, cause error) (err error) {
	var who string
	for _, c := range doc.Callers {
		who += c.String() + "\n"
	}
	switch {
	case asJSON:
		if cause != nil {
			doc.Error = redact.Text(cause.Error())
		}
		err = printJSON(out, doc)
	case cause == nil && doc.Results.Err() != nil:
		_, err = fmt.Fprintf(out, "%s\n%s\nThe consumer can run without what is denied. With -strict, this would fail.\n", who, doc.Results)
	case cause == nil:
		_, err = fmt.Fprintf(out, "%s\n%s\nNothing that the consumer needs is denied.\n", who, doc.Results)
	case len(doc.Results) > 0:
		_, err = fmt.Fprintf(out, "%s\n%s", who, doc.Results)
	}
	return err
}

func tryPermissions(o *options) (report preflight.Report, callers []callerInfo, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), o.timeout)
	defer cancel()
	consumer := o.consumer
	tableCfg, err := o.load(ctx, o.table)
	if err != nil {
		return nil, nil, err
	}
	callers = []callerInfo{{cfg: tableCfg}}
	if o.stream != o.table {
		streamCfg, err := o.load(ctx, o.stream)
		if err != nil {
			return nil, nil, err
		}
		consumer.StreamCredentials, callers = streamCfg.Credentials, []callerInfo{{For: "table", cfg: tableCfg}, {For: "stream", cfg: streamCfg}}
		if consumer.LeaseTable == "" {
			callers = callers[1:]
		}
	}

	if report, err = preflight.Check(ctx, tableCfg, consumer); report == nil {
		return nil, nil, inFlags(err)
	}
	if err != nil { // time ran out, which matters only if something needed was left
		if err = report.Needed().Unchecked(); err != nil {
			err = fmt.Errorf("the time limit of %v has passed: %w", o.timeout, err)
		}
	}
	for i := range callers {
		callers[i].identify(ctx)
	}
	return report, callers, err
}
