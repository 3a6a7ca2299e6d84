package judge

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/judge/lockout"
	"github.com/kclguard/kclguard/internal/scope"
	"github.com/kclguard/kclguard/internal/shards"
	"github.com/kclguard/kclguard/internal/shards/leases"
	"github.com/kclguard/kclguard/internal/timing"
)

// Profile is what a detector.Profile converts to.
type Profile[R ~string] struct {
	Kinesis, DynamoDB       map[string]R
	Stall                   bool
	ShardSyncInterval       time.Duration
	NoLeases, ReportSilence bool
}

// GoKCL returns the default profile.
func GoKCL[R ~string]() Profile[R] {
	essential, discovery := R(lockout.Essential), R(lockout.Discovery)
	return Profile[R]{
		Kinesis:  map[string]R{"GetRecords": essential, "SubscribeToShard": essential, "ListShards": discovery, "GetShardIterator": discovery},
		DynamoDB: map[string]R{"GetItem": essential, "PutItem": essential, "Query": essential},
		Stall:    true,
	}
}

// Config configures a [Judge]. The fields are those of kclguard.Config.
type Config struct {
	Scope scope.Config // the profile says whether it is a Loop

	Threshold, MaxBatchTime, MaxLag, Retention time.Duration

	IgnoreOtherStreams bool
	// ProbeCalls and ProbeLeases say which of [Judge.Questions] get an answer.
	ProbeCalls, ProbeLeases bool
	// AlwaysAwaitProbe is what package detector promises of ProbeLeases.
	AlwaysAwaitProbe bool
	Clock            clock.Clock

	// OnChange is called when there is news, with no lock held, and possibly on
	// several goroutines at once. Only observations and the passing of time call it.
	OnChange func()
}

// settings is a config and a profile, with their defaults filled in. Its methods need no lock.
type settings struct {
	lockout.Roles
	Times timing.Settings
	Clock clock.Clock

	ProbeCalls, ProbeLeases bool
	IgnoreOtherStreams      bool
	OnChange                func()

	stall, reportSilence, noLeases bool
	alwaysAwaitProbe               bool
}

func resolve[R ~string](cfg Config, p Profile[R]) (settings, error) {
	if p.Kinesis == nil && p.DynamoDB == nil {
		goKCL := GoKCL[R]()
		p.Kinesis = goKCL.Kinesis
		p.DynamoDB = goKCL.DynamoDB
		p.Stall = goKCL.Stall
	}
	onKinesis, kinesisErr := copyRoles(fact.Kinesis, p.Kinesis)
	onDynamoDB, dynamoDBErr := copyRoles(fact.DynamoDB, p.DynamoDB)
	cfg.Scope.Loop = p.NoLeases
	s := settings{
		Roles: lockout.Roles{
			Scope:       scope.New(cfg.Scope),
			ByOperation: map[string]map[string]lockout.Role{fact.Kinesis: onKinesis, fact.DynamoDB: onDynamoDB},
		},
		Times: timing.Settings{
			Threshold:    cfg.Threshold,
			SyncInterval: p.ShardSyncInterval,
			MaxBatchTime: cfg.MaxBatchTime,
			MaxLag:       cfg.MaxLag,
			Retention:    cfg.Retention,
			Syncs:        &timing.Syncs{},
		},
		Clock:              cmp.Or(cfg.Clock, clock.Real()),
		ProbeCalls:         cfg.ProbeCalls,
		ProbeLeases:        cfg.ProbeLeases,
		IgnoreOtherStreams: cfg.IgnoreOtherStreams,
		OnChange:           cfg.OnChange,
		stall:              p.Stall,
		reportSilence:      p.ReportSilence,
		noLeases:           p.NoLeases,
		alwaysAwaitProbe:   cfg.AlwaysAwaitProbe,
	}
	err := errors.Join(kinesisErr, dynamoDBErr,
		timing.Check("Profile.ShardSyncInterval", s.Times.SyncInterval),
		timing.Default("Threshold", &s.Times.Threshold, timing.DefaultThreshold),
		timing.Default("MaxBatchTime", &s.Times.MaxBatchTime, 5*time.Minute),
		timing.Default("MaxLag", &s.Times.MaxLag, 15*time.Minute),
		timing.Check("Retention", s.Times.Retention),
	)
	return s, err
}

var operationName = regexp.MustCompile(`^[A-Z][A-Za-z]+$`)

func copyRoles[R ~string](service string, roles map[string]R) (map[string]lockout.Role, error) {
	known := []lockout.Role{lockout.Essential, lockout.Discovery, lockout.Absorbed}
	copied := map[string]lockout.Role{}
	for operation, role := range roles {
		if !operationName.MatchString(operation) {
			return nil, fmt.Errorf("in Profile.%s, %q is not an operation name such as GetRecords", service, operation)
		}
		if !slices.Contains(known, lockout.Role(role)) {
			return nil, fmt.Errorf("in Profile.%s, %s has the unknown role %q", service, operation, role)
		}
		copied[operation] = lockout.Role(role)
	}
	return copied, nil
}

// Needs reports whether the consumer is bound to call service. One that takes no leases may do
// without DynamoDB.
func (s *settings) Needs(service string) bool {
	optional := service == fact.DynamoDB && s.noLeases
	return s.Uses(service) && !optional
}

func (s *settings) forLockout() lockout.Config {
	return lockout.Config{
		Roles:         s.Roles,
		Times:         s.Times,
		Stall:         s.stall,
		ReportSilence: s.reportSilence,
		Probes:        s.ProbeCalls,
	}
}

func (s *settings) forLeases() leases.Config {
	return leases.Config{Times: s.Times, Scope: s.Scope, NoLeases: s.noLeases}
}

func (s *settings) forProgress() shards.Config {
	return shards.Config{
		Times:            s.Times,
		Scope:            s.Scope,
		ProbeLeases:      s.ProbeLeases,
		AlwaysAwaitProbe: s.alwaysAwaitProbe,
		NeedsStream:      s.Needs(fact.Kinesis),
		NeedsTable:       s.Needs(fact.DynamoDB),
	}
}
