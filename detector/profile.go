package detector

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"time"

	"github.com/kclguard/kclguard/internal/timing"
)

// Role says what a lasting denial of an operation means for the consumer.
type Role string

// The roles.
const (
	Essential Role = "essential" // it cannot work, whether or not records flow
	Discovery Role = "discovery" // it can go on reading the shards that it holds
	Absorbed  Role = "absorbed"  // it can do without
)

// Profile describes how a consumer uses AWS. A profile with neither map takes
// its roles and Stall from [GoKCL].
type Profile struct {
	// Kinesis and DynamoDB give operations their roles. An operation that is not
	// listed is absorbed, as is every call to another stream or table.
	Kinesis, DynamoDB map[string]Role

	// Stall makes silence after an essential denial a failure. It is right only for a
	// consumer that makes an essential call at every shard sync, even as a standby.
	Stall bool

	// ShardSyncInterval is the mean time between the consumer's shard syncs: the
	// KCL's ShardSyncIntervalMillis. Zero means that it is measured. A test with a
	// short threshold sets it, since a measured one counts as at least a minute.
	ShardSyncInterval time.Duration

	// NoLeases is for a consumer that takes no leases as the Go KCL does. It may do
	// without DynamoDB, it is given time between two reads, and it is expected to read
	// some shard unless it is a standby.
	NoLeases bool

	// ReportSilence is for a consumer that may be slow to retry. If it makes no call
	// after any denial that is not absorbed, that is reported. It is a failure only under
	// Supervise, which also replaces one that falls silent after any other error.
	ReportSilence bool
}

// GoKCL returns the default profile, for vmware-go-kcl-v2 and its forks.
func GoKCL() Profile {
	return Profile{
		Kinesis:  map[string]Role{"GetRecords": Essential, "SubscribeToShard": Essential, "ListShards": Discovery, "GetShardIterator": Discovery},
		DynamoDB: map[string]Role{"GetItem": Essential, "PutItem": Essential, "Query": Essential},
		Stall:    true,
	}
}

// KCL3 returns the profile for the call pattern of KCL 3.x, which finds its
// leases with Query and absorbs a failure of the item operations.
func KCL3() Profile {
	return Profile{
		Kinesis:  GoKCL().Kinesis,
		DynamoDB: map[string]Role{"Query": Essential},
	}
}

// Generic returns a profile that assumes no particular consumer, for
// harlow/kinesis-consumer, kinsumer or a loop of your own. Only reads are essential,
// so a consumer that still reads is never stopped. One that falls silent after an
// error is reported, and under Supervise it is replaced.
func Generic() Profile {
	p := Profile{Kinesis: GoKCL().Kinesis, DynamoDB: map[string]Role{}, NoLeases: true, ReportSilence: true}
	p.Kinesis["DescribeStream"] = Discovery // the older way to list shards
	for _, operation := range []string{"GetItem", "PutItem", "UpdateItem", "Query", "Scan", "BatchGetItem", "BatchWriteItem", "TransactWriteItems"} {
		p.DynamoDB[operation] = Discovery
	}
	return p
}

// resolve returns a copy that shares no map with p, and has the defaults filled in.
func (p Profile) resolve() (Profile, error) {
	if p.Kinesis == nil && p.DynamoDB == nil {
		goKCL := GoKCL()
		p.Kinesis = goKCL.Kinesis
		p.DynamoDB = goKCL.DynamoDB
		p.Stall = goKCL.Stall
	}
	p.Kinesis = maps.Clone(p.Kinesis)
	p.DynamoDB = maps.Clone(p.DynamoDB)
	return p, errors.Join(p.checkRoles(Kinesis), p.checkRoles(DynamoDB), timing.Check("Profile.ShardSyncInterval", p.ShardSyncInterval))
}

var operationName = regexp.MustCompile(`^[A-Z][A-Za-z]+$`)

func (p *Profile) checkRoles(service string) error {
	for operation, role := range p.roles(service) {
		if !operationName.MatchString(operation) {
			return fmt.Errorf("in Profile.%s, %q is not an operation name such as GetRecords", service, operation)
		}
		if role != Essential && role != Discovery && role != Absorbed {
			return fmt.Errorf("in Profile.%s, %s has the unknown role %q", service, operation, role)
		}
	}
	return nil
}

func (p *Profile) roles(service string) map[string]Role {
	switch service {
	case Kinesis:
		return p.Kinesis
	case DynamoDB:
		return p.DynamoDB
	default:
		return nil
	}
}

// Profile returns the rule's profile, with its defaults filled in. Its maps must not be changed.
func (r *Rule) Profile() Profile { return r.profile }

// Role returns what a lasting denial of call means for the consumer. It may be called at any time.
func (r *Rule) Role(call Call) Role {
	if role, listed := r.profile.roles(call.Service)[call.Operation]; listed && r.owns(call) {
		return role
	}
	return Absorbed
}

// Needs reports whether the consumer is bound to call service. One that takes no leases may do
// without DynamoDB. It may be called at any time.
func (r *Rule) Needs(service string) bool {
	if service == DynamoDB && r.profile.NoLeases {
		return false
	}
	for _, role := range r.profile.roles(service) {
		if role != Absorbed {
			return true
		}
	}
	return false
}
