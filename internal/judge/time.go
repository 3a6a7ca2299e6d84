package judge

import "time"

// instant is a time in a third of the space, for the many that each shard has. It counts
// from an origin so long before the judge that zero serves as never.
type instant = time.Duration

const originAge = 10 * 365 * 24 * time.Hour

func (r *rules) instant(t time.Time) instant { return t.Sub(r.origin) }

func (r *rules) time(at instant) time.Time {
	if at == 0 {
		return time.Time{}
	}
	return r.origin.Add(at)
}

// first returns the earlier of two instants, of those that are not zero.
func first(a, b instant) instant {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// earliest is the same for times.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
