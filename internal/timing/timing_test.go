package timing_test

import (
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/internal/timing"
)

// onAClockThatWasAhead moves a reading's wall time alone, which package time has no way to do.
func onAClockThatWasAhead(t time.Time, by time.Duration) time.Time {
	t = t.Add(by)
	monotonic := (*time.Duration)(unsafe.Add(unsafe.Pointer(&t), 8))
	*monotonic -= by
	return t
}

func TestATimeFromBeforeTheClockWasSetIsPutRight(t *testing.T) {
	began := time.Now()
	read, now := onAClockThatWasAhead(began, 6*time.Minute), began.Add(time.Hour)
	require.Equal(t, time.Hour, now.Sub(read))
	require.NotEqual(t, began.Unix(), read.Unix())
	assert.Equal(t, began.UnixNano(), timing.OnTheWall(read, now).UnixNano())
}
