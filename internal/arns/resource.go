package arns

import (
	"cmp"
	"strings"
)

// Resource is a stream or a table. What is not known of it is empty.
type Resource struct{ Name, Region, Account string }

// Parse reads a name, which is looked up in the given region, or an ARN. It does not allocate.
func Parse(nameOrARN, region string) Resource {
	name := Name(nameOrARN)
	if name == nameOrARN {
		return Resource{Name: name, Region: region}
	}
	var fields [5]string // arn, partition, service, region, account
	rest := nameOrARN
	for i := range fields {
		fields[i], rest, _ = strings.Cut(rest, ":")
	}
	return Resource{Name: name, Region: strings.Trim(fields[3], "*"), Account: strings.Trim(fields[4], "*")}
}

// MayBe reports whether nothing that is known of the two tells them apart.
func (r Resource) MayBe(other Resource) bool {
	agree := func(a, b string) bool { return a == b || a == "" || b == "" }
	return r.Name == other.Name && agree(r.Region, other.Region) && agree(r.Account, other.Account)
}

// ARN has a star for what is not known. Kind is "stream" or "table".
func (r Resource) ARN(service, kind string) string {
	return Build(service, cmp.Or(r.Region, "*"), cmp.Or(r.Account, "*"), kind+"/"+r.Name)
}
