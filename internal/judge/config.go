package judge

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/internal/setting"
)

// Role converts to a detector.Role.
type Role string

// The roles.
const (
	Essential Role = "essential"
	Discovery Role = "discovery"
	Absorbed  Role = "absorbed"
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
	essential, discovery := R(Essential), R(Discovery)
	return Profile[R]{
		Kinesis:  map[string]R{getRecords: essential, subscribeToShard: essential, "ListShards": discovery, getShardIterator: discovery},
		DynamoDB: map[string]R{getItem: essential, "PutItem": essential, "Query": essential},
		Stall:    true,
	}
}

// Config configures a [Judge]. The fields are those of kclguard.Config.
type Config struct {
	Stream, LeaseTable string
	OtherTables        []string

	Threshold, MaxBatchTime, MaxLag, Retention time.Duration

	StopWhenStuck, IgnoreOtherStreams bool
	// ProbeCalls and ProbeLeases say which of [Judge.Questions] get an answer.
	ProbeCalls, ProbeLeases bool
	Clock                   clock.Clock

	// OnChange is called when there is news, with no lock held, and possibly on
	// several goroutines at once. Only observations and the passing of time call it.
	OnChange func()
}

// rules is a resolved config. It never changes, so its methods need no lock.
type rules struct {
	Config
	profile      Profile[Role]
	stopWhenHung bool
	origin       time.Time
}

func resolve[R ~string](cfg Config, p Profile[R]) (rules, error) {
	if p.Kinesis == nil && p.DynamoDB == nil {
		goKCL := GoKCL[R]()
		p.Kinesis, p.DynamoDB, p.Stall = goKCL.Kinesis, goKCL.DynamoDB, goKCL.Stall
	}
	onKinesis, kinesisErr := copyRoles(Kinesis, p.Kinesis)
	onDynamoDB, dynamoDBErr := copyRoles(DynamoDB, p.DynamoDB)
	r := rules{cfg, Profile[Role]{onKinesis, onDynamoDB, p.Stall, p.ShardSyncInterval, p.NoLeases, p.ReportSilence}, cfg.StopWhenStuck && cfg.MaxBatchTime != 0, time.Time{}}
	r.OtherTables, r.Clock = slices.Clone(r.OtherTables), cmp.Or(r.Clock, clock.Real())
	r.origin = r.Clock.Now().Add(-originAge)
	err := errors.Join(kinesisErr, dynamoDBErr,
		setting.Duration("Profile.ShardSyncInterval", &r.profile.ShardSyncInterval, time.Minute),
		setting.Duration("Threshold", &r.Threshold, setting.DefaultThreshold),
		setting.Duration("MaxBatchTime", &r.MaxBatchTime, 15*time.Minute),
		setting.Duration("MaxLag", &r.MaxLag, 15*time.Minute),
		setting.Duration("Retention", &r.Retention, 24*time.Hour),
	)
	return r, err
}

func copyRoles[R ~string](service string, roles map[string]R) (map[string]Role, error) {
	copied := map[string]Role{}
	for operation, role := range roles {
		if !setting.IsOperation(operation) {
			return nil, fmt.Errorf("in Profile.%s, %q is not an operation name such as GetRecords", service, operation)
		}
		if copied[operation] = Role(role); !slices.Contains([]Role{Essential, Discovery, Absorbed}, Role(role)) {
			return nil, fmt.Errorf("in Profile.%s, %s has the unknown role %q", service, operation, role)
		}
	}
	return copied, nil
}

// ResetGap is the longest pause within a streak, and the longest silence that is not
// a stall. detector.Detector.ResetGap gives the reasons.
func (r *rules) ResetGap() time.Duration {
	return max(2*r.Threshold, 4*r.profile.ShardSyncInterval)
}

// Owns reports whether call is to the consumer's own stream or tables.
func (r *rules) Owns(call Call) bool {
	switch call.Service {
	case Kinesis:
		return r.Stream == "" || call.Name == r.Stream
	case DynamoDB:
		return r.LeaseTable == "" || call.Name == r.LeaseTable || slices.Contains(r.OtherTables, call.Name)
	default:
		return false
	}
}

// Needs reports whether the consumer is bound to call service.
func (r *rules) Needs(service string) bool {
	for _, role := range r.roles(service) {
		if role != Absorbed {
			return service != DynamoDB || !r.profile.NoLeases
		}
	}
	return false
}

// Role returns what a lasting denial of call means for the consumer.
func (r *rules) Role(call Call) Role {
	if role, listed := r.roles(call.Service)[call.Operation]; listed && r.Owns(call) {
		return role
	}
	return Absorbed
}

func (r *rules) roles(service string) map[string]Role {
	switch service {
	case Kinesis:
		return r.profile.Kinesis
	case DynamoDB:
		return r.profile.DynamoDB
	default:
		return nil
	}
}
