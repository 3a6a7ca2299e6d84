package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/kclguard/kclguard/cmd/kclguard/internal/survey"
	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/iam"
	"github.com/kclguard/kclguard/internal/redact"
)

const defaultMaxLag = 15 * time.Minute

// statusDocument is the output of status -json.
type statusDocument struct {
	ExitCode int              `json:"exit_code"`
	Error    string           `json:"error,omitempty"`
	Library  string           `json:"library,omitempty"`
	Findings []survey.Finding `json:"findings"`
	Shards   []survey.Row     `json:"shards"`
}

var exitCodeOf = map[survey.Verdict]int{survey.Well: exitOK, survey.InTrouble: exitBlocked, survey.CannotTell: exitUnchecked}

// status runs the survey, unless the flags were wrong, and prints what came of it.
func status(o *options, flagErr error, stdout, stderr io.Writer) (exitCode int, _ error) {
	var report survey.Report
	err := cmp.Or(flagErr, o.validateStatus())
	if err == nil {
		report, err = runSurvey(o, stderr)
	}

	doc := statusDocument{
		ExitCode: exitCodeOf[report.Verdict],
		Library:  report.Library,
		Findings: append([]survey.Finding{}, report.Findings...),
		Shards:   append([]survey.Row{}, report.Rows...),
	}
	if err != nil {
		doc.ExitCode = exitUnchecked
		doc.Error = redact.Text(err.Error())
	}

	var writeErr error
	if o.json {
		writeErr = printJSON(stdout, doc)
	} else if err == nil {
		_, writeErr = io.WriteString(stdout, describe(o, report))
	}
	if writeErr != nil {
		return cmp.Or(doc.ExitCode, exitUnchecked), writeErr
	}
	return doc.ExitCode, err
}

func (o *options) requireStreamAndTable() error {
	switch {
	case o.consumer.Stream == "":
		return errors.New("-stream is required")
	case o.consumer.LeaseTable == "":
		return errors.New("-lease-table is required")
	default:
		return nil
	}
}

func (o *options) validateStatus() error {
	if err := o.requireStreamAndTable(); err != nil {
		return err
	}
	c := o.consumer
	switch {
	case o.maxLag <= 0:
		return fmt.Errorf("-max-lag is %v: want a time such as 15m", o.maxLag)
	case o.maxLag != defaultMaxLag && !o.lag:
		return errors.New("-max-lag needs -lag, which reads records")
	}
	for _, name := range []string{c.Stream, c.LeaseTable, cmp.Or(c.ConsumerGroupTable, c.LeaseTable)} {
		if !arns.ValidName(arns.Name(name)) {
			return fmt.Errorf("%q is neither the name nor the ARN of a stream or a table", name)
		}
	}
	return nil
}

func runSurvey(o *options, stderr io.Writer) (survey.Report, error) {
	ctx, cancel := context.WithTimeout(context.Background(), o.timeout)
	defer cancel()
	streamCfg, tableCfg, err := o.loadBoth(ctx)
	if err != nil {
		return survey.Report{}, err
	}

	progress := newProgressLine(stderr)
	defer progress.clear()
	return survey.Run(ctx, survey.Config{
		Kinesis:     kinesis.NewFromConfig(streamCfg),
		DynamoDB:    dynamodb.NewFromConfig(tableCfg),
		Stream:      o.consumer.Stream,
		Table:       o.consumer.LeaseTable,
		GroupTable:  o.consumer.ConsumerGroupTable,
		Application: o.application,
		Lag:         o.lag,
		MaxLag:      o.maxLag,
		Progress:    progress.show,
	})
}

func printJSON[T document | statusDocument | iam.Policy](out io.Writer, doc T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(doc)
}
