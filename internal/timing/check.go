package timing

// This file checks the durations that users configure.

import (
	"fmt"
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

// Default replaces a zero *d by fallback, and rejects nonsense by its field's name.
func Default(field string, d *time.Duration, fallback time.Duration) error {
	if *d == 0 {
		*d = fallback
	}
	if *d < shortest || *d > longest {
		return fmt.Errorf("%s is %v: want 1ms to a year, or zero for %v", field, *d, fallback)
	}
	return nil
}

// Check is like Default, for a field whose zero stands for no fixed time.
func Check(field string, d time.Duration) error {
	if d != 0 && (d < shortest || d > longest) {
		return fmt.Errorf("%s is %v: want 1ms to a year, or zero", field, d)
	}
	return nil
}
