package judge

import (
	"cmp"
	"errors"
	"time"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/scope"
	"github.com/kclguard/kclguard/internal/timing"
)

// Config configures a [Judge]. The fields are those of kclguard.Config.
type Config struct {
	Scope   scope.Config // the profile says whether it is a Loop
	Profile detector.Profile

	Threshold, MaxBatchTime, MaxLag, Retention time.Duration

	// Probes is set if [Judge.Questions] get an answer.
	Probes bool
	Clock  clock.Clock

	// OnChange is called when there is news, with no lock held, and possibly on
	// several goroutines at once. Only observations and the passing of time call it.
	OnChange func()
}

// times fills in the defaults. The lock-out rule checks the threshold and the profile.
func (c *Config) times() (timing.Settings, error) {
	times := timing.Settings{
		Threshold:    cmp.Or(c.Threshold, timing.DefaultThreshold),
		SyncInterval: c.Profile.ShardSyncInterval,
		MaxBatchTime: c.MaxBatchTime,
		MaxLag:       c.MaxLag,
		Retention:    c.Retention,
		Syncs:        &timing.Syncs{},
	}
	err := errors.Join(
		timing.Default("MaxBatchTime", &times.MaxBatchTime, 5*time.Minute),
		timing.Default("MaxLag", &times.MaxLag, 15*time.Minute),
		timing.Check("Retention", times.Retention),
	)
	return times, err
}
