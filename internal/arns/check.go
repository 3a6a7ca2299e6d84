package arns

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// CheckNames checks the fields by which a user names a consumer's stream and tables. The first two may be empty.
func CheckNames(stream, leaseTable string, otherTables []string) error {
	err := errors.Join(checkName("Stream", stream, "stream"), checkName("LeaseTable", leaseTable, "table"))
	if slices.Contains(otherTables, "") {
		return errors.Join(err, errors.New("OtherTables has an empty name"))
	}
	for i, table := range otherTables {
		err = errors.Join(err, checkName(fmt.Sprintf("OtherTables[%d]", i), table, "table"))
	}
	return err
}

// checkName refuses a name that AWS cannot have. It would match no call, and so leave the consumer unguarded.
func checkName(field, value, resourceType string) error {
	name := Name(value)
	valid := ValidName(name) && (value == name || strings.HasSuffix(value, ":"+resourceType+"/"+name))
	if value != "" && !valid {
		return fmt.Errorf("%s is %q: want the name or the ARN of a %s", field, value, resourceType)
	}
	return nil
}
