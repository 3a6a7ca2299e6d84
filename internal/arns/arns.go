// Package arns reads and builds the names and ARNs of streams and tables.
package arns

import (
	"regexp"
	"strings"
)

// Name returns the name of the stream or table in an ARN, which may be that of
// a consumer or an index. Any other string is returned as it is. Name runs on
// every call, so it does not allocate.
func Name(nameOrARN string) string {
	if !strings.HasPrefix(nameOrARN, "arn:") {
		return nameOrARN
	}
	_, path, found := strings.Cut(nameOrARN, "/")
	if !found {
		return nameOrARN
	}
	name, _, _ := strings.Cut(path, "/")
	return name
}

var validName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,255}$`)

// ValidName reports whether a stream, a table or a consumer can have this name.
// No such name holds a wildcard or a policy variable.
func ValidName(name string) bool { return validName.MatchString(name) }

var validRegion = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]+)+-\d+$`)

// ValidRegion reports whether AWS could have a region of this name, as it has eu-west-1.
func ValidRegion(name string) bool { return validRegion.MatchString(name) }

// Build returns the ARN of a resource such as "stream/orders". The service is
// named as in the SDK or in IAM. Region and account may be "*".
func Build(service, region, account, resource string) string {
	return strings.Join([]string{"arn", Partition(region), strings.ToLower(service), region, account, resource}, ":")
}

// The SDK has this table too, but does not export it.
var partitions = map[string]string{
	"*":        "*",
	"cn-":      "aws-cn",
	"eu-isoe-": "aws-iso-e",
	"eusc-":    "aws-eusc",
	"us-gov-":  "aws-us-gov",
	"us-iso-":  "aws-iso",
	"us-isob-": "aws-iso-b",
	"us-isof-": "aws-iso-f",
}

// Partition returns the partition that a region is in.
func Partition(region string) string {
	for prefix, partition := range partitions {
		if strings.HasPrefix(region, prefix) {
			return partition
		}
	}
	return "aws"
}
