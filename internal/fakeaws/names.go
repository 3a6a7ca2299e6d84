package fakeaws

import (
	"fmt"
	"regexp"

	"github.com/kclguard/kclguard/internal/arns"
)

// Each pattern captures the region, the account and the name of the stream or table.
var (
	streamARN   = regexp.MustCompile(`^arn:aws[\w-]*:kinesis:([\w-]+):(\d{12}):stream/([\w.-]+)$`)
	consumerARN = regexp.MustCompile(`^arn:aws[\w-]*:kinesis:([\w-]+):(\d{12}):stream/([\w.-]+)/consumer/[\w.-]+:\d+$`)
	tableARN    = regexp.MustCompile(`^arn:aws[\w-]*:dynamodb:([\w-]+):(\d{12}):table/([\w.-]+)$`)
)

// nameIn returns the name of the stream or table in an ARN. It refuses an ARN of another
// shape. Unless the account is realistic, it stands in for any account and region.
func (a *Account) nameIn(arn string, shape *regexp.Regexp, parameter string) (string, error) {
	parts := shape.FindStringSubmatch(arn)
	if parts == nil {
		return "", malformed(parameter, arn)
	}
	region, account, name := parts[1], parts[2], parts[3]
	if a.Realistic && (region != Region || account != ID) {
		return "", notFound(fmt.Sprintf("%s not found. The in-memory backend is account %s in %s.", arn, ID, Region))
	}
	return name, nil
}

func malformed(parameter, value string) error {
	return invalid(fmt.Sprintf("Value '%s' at '%s' failed to satisfy constraint", value, parameter))
}

// streamInput names a stream.
type streamInput struct{ StreamName, StreamARN string }

func (a *Account) named(in streamInput) (*stream, error) {
	switch {
	case in == streamInput{}:
		return nil, invalidArgument("Either StreamName or StreamARN should be provided.")
	case in.StreamName != "" && !arns.ValidName(in.StreamName):
		return nil, malformed("streamName", in.StreamName)
	case in.StreamARN == "":
		return a.stream(in.StreamName)
	}
	name, err := a.nameIn(in.StreamARN, streamARN, "streamARN")
	if err != nil {
		return nil, err
	}
	if in.StreamName != "" && in.StreamName != name {
		return nil, invalidArgument("StreamName and StreamARN name different streams.")
	}
	return a.stream(name)
}

// streamOfConsumer returns the stream that a consumer's ARN names.
func (a *Account) streamOfConsumer(arn string) (*stream, error) {
	name, err := a.nameIn(arn, consumerARN, "consumerARN")
	if err != nil {
		return nil, err
	}
	return a.stream(name)
}

// tableInput names a table, by its name or its ARN.
type tableInput struct{ TableName string }

func (in tableInput) nameOrARN() string { return in.TableName }

func (a *Account) table(nameOrARN string) (_ *table, err error) {
	name := nameOrARN
	if !arns.ValidName(name) {
		if name, err = a.nameIn(nameOrARN, tableARN, "tableName"); err != nil {
			return nil, err
		}
	}
	if a.tables[name] == nil {
		return nil, notFound("Requested resource not found")
	}
	return a.tables[name], nil
}
