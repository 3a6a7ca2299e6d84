// Package setting checks what users configure.
package setting

import (
	"fmt"
	"regexp"
	"time"
)

// DefaultThreshold is how long a denial must last, unless the user says otherwise.
const DefaultThreshold = 2 * time.Minute

const (
	// A shorter duration is a bare number meant as seconds or milliseconds.
	shortest = time.Millisecond
	// The limit keeps every multiple of a duration far from overflow.
	longest = 365 * 24 * time.Hour
)

// Invalid is the error for a field of a preflight.Consumer. The command has it speak of
// the field's flag.
type Invalid struct{ Field, Value, Want string }

func (e Invalid) Error() string {
	return fmt.Sprintf("preflight: Consumer.%s is %q: want %s", e.Field, e.Value, e.Want)
}

// Duration replaces a zero *d by fallback, and rejects nonsense by its field's name.
func Duration(field string, d *time.Duration, fallback time.Duration) error {
	if *d == 0 {
		*d = fallback
	}
	if *d < shortest || *d > longest {
		return fmt.Errorf("%s is %v: want 1ms to a year, or zero for %v", field, *d, fallback)
	}
	return nil
}

// OptionalDuration is like Duration, for a field whose zero stands for no fixed time.
func OptionalDuration(field string, d time.Duration) error {
	if d != 0 && (d < shortest || d > longest) {
		return fmt.Errorf("%s is %v: want 1ms to a year, or zero", field, d)
	}
	return nil
}

var operation = regexp.MustCompile(`^[A-Z][A-Za-z]+$`)

// IsOperation reports whether name has the form of an operation, such as GetRecords.
func IsOperation(name string) bool { return operation.MatchString(name) }
