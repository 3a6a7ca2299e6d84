package source

import (
	"context"
	"errors"
	"strings"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/diagnosis"
	"github.com/kclguard/kclguard/internal/arns"
)

// CallError is a failed call, with its remedy.
type CallError struct{ diagnosis.Diagnosis }

func (e *CallError) Error() string { return strings.TrimSuffix(e.String(), ".") + ". " + e.Remedy }

// RefusesPlace reports whether Kinesis does not take the place at which a shard was to be opened.
func (e *CallError) RefusesPlace() bool {
	return e.Operation == "GetShardIterator" && (e.Code == "InvalidArgumentException" || e.Code == "ValidationException")
}

func explain(command, service, operation, resource string, err error) *CallError {
	d := diagnosis.Explain(detector.Call{Service: service, Operation: operation, Name: arns.Name(resource)}, err, nil)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		d.Message = "the time limit has passed"
		d.Remedy = "Raise -timeout. If nothing answers, check the region, the endpoint and the network."
	case d.Action != "":
		d.Remedy += " For all that this command needs, run kclguard policy -for " + command + "."
	case d.Code == "ResourceNotFoundException" && service == detector.DynamoDB:
		d.Remedy = "Check the table's name, the region, and which account the credentials belong to."
	}
	return &CallError{d}
}
