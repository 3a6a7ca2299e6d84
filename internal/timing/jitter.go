package timing

import (
	"math/rand/v2"
	"time"
)

// Jitter spreads out the waits of a fleet's workers. It returns a duration from zero up to limit, which
// must be positive. The present time is its only source of chance. So workers on real clocks differ, and
// a run on virtual time repeats.
func Jitter(limit time.Duration, now time.Time) time.Duration {
	random := rand.New(rand.NewPCG(uint64(now.UnixNano()), 0))
	return time.Duration(random.Int64N(int64(limit)))
}
