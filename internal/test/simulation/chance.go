package simulation

// A seed repeats only if nothing in a run is left to Go's scheduler, which takes goroutines that
// wake at one instant in any order. So every wait here is a little longer than it says, by an
// amount that follows from the seed, the time and who is waiting. No dice are shared, since
// the order in which they were thrown would depend on the scheduler again.

import (
	"hash/fnv"
	"math/rand/v2"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"

	"github.com/kclguard/kclguard/clock"
)

// draw returns a duration below limit, which differs for each instant and each ID.
func (w *world) draw(limit time.Duration, id uint64) time.Duration {
	random := rand.NewPCG(w.Seed^id<<20, uint64(time.Now().UnixNano())^id)
	return time.Duration(random.Uint64() % uint64(limit))
}

func hash(text []byte) uint64 {
	h := fnv.New64a()
	_, _ = h.Write(text) // it cannot fail
	return h.Sum64()
}

// tieBreak is the most that is added to a timer.
const tieBreak = 100 * time.Microsecond

// podClock is the clock of a pod's guards.
type podClock struct {
	clock.Clock
	pod *pod
}

func (c podClock) AfterFunc(d time.Duration, f func()) clock.Timer {
	return c.Clock.AfterFunc(d+c.pod.draw(tieBreak, c.pod.id()+uint64(d)), f)
}

// newRetryer returns the SDK's standard retryer, with the same backoff from seeded dice.
func (p *pod) newRetryer() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) {
			return p.draw(time.Second<<attempt, p.id()), nil
		})
	})
}
