package judge

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/judge/lockout"
	"github.com/kclguard/kclguard/internal/scope"
	"github.com/kclguard/kclguard/internal/shards"
	"github.com/kclguard/kclguard/internal/tenure"
)

const (
	threshold = 2 * time.Minute
	resetGap  = 4 * time.Minute
	lasting   = 8 * time.Minute
	batchTime = 15 * time.Minute

	relapsesIfOnAndOff  = 2
	denialsIfOnAndOff   = 10
	denialsIfEmptyReads = 3

	shardEnd = "SHARD_END"
)

var (
	reads, iterators = fact.Call{Service: fact.Kinesis, Operation: fact.GetRecords, Name: "s"}, fact.Call{Service: fact.Kinesis, Operation: fact.GetShardIterator, Name: "s"}
	subscriptions    = fact.Call{Service: fact.Kinesis, Operation: fact.SubscribeToShard, Name: "s"}
	listings         = fact.Call{Service: fact.Kinesis, Operation: "ListShards", Name: "s"}
	gets, puts       = fact.Call{Service: fact.DynamoDB, Operation: fact.GetItem, Name: "t"}, fact.Call{Service: fact.DynamoDB, Operation: "PutItem", Name: "t"}

	noPermission = codes.Class{Code: "AccessDeniedException", Kind: codes.Permission}
	noKey        = codes.Class{Code: "KMSDisabledException", Kind: codes.KMS}
	errDenied    = errors.New("denied")
)

// bench tells a judge what the worker "me" does, on a fake clock.
type bench struct {
	*Judge
	now        *clock.Fake
	tenure     *tenure.Tenure
	supervised bool
}

func newBench(t *testing.T, edits ...func(*Config, *Profile[lockout.Role])) *bench {
	t.Helper()
	b := &bench{now: clock.NewFake(time.Unix(1e9, 0).UTC())}
	cfg, profile := Config{Scope: scope.Config{Stream: "s", LeaseTable: "t"}, MaxBatchTime: batchTime, Clock: b.now, OnChange: func() {}}, GoKCL[lockout.Role]()
	for _, edit := range edits {
		edit(&cfg, &profile)
	}
	var err error
	b.tenure = tenure.New()
	b.Judge, err = New(cfg, profile, b.tenure)
	require.NoError(t, err)
	b.restart()
	return b
}

func noLeases(_ *Config, p *Profile[lockout.Role]) { p.NoLeases, p.Stall = true, false }

func withProbes(c *Config, _ *Profile[lockout.Role]) { c.ProbeCalls = true }

func (b *bench) tell(o fact.Observation) {
	o.Worker = b.tenure
	b.Observe(&o)
}

func (b *bench) pass(d time.Duration) { b.now.Advance(d) }

// minutes calls step, and lets a minute pass, n times.
func (b *bench) minutes(n int, step func()) {
	for range n {
		step()
		b.pass(time.Minute)
	}
}

// supervise turns to a worker that another can follow.
func (b *bench) supervise() {
	b.supervised = true
	b.restart()
}

func (b *bench) restart() {
	b.tenure.End()
	b.End()
	b.tenure = b.tenure.Next(b.supervised)
	b.Begin(b.tenure)
}

func (b *bench) deny(call fact.Call, class codes.Class) {
	b.tell(fact.Observation{Call: call, Outcome: fact.Denied, Class: class, Err: errDenied})
}

func (b *bench) list(shards ...string) {
	for _, id := range shards {
		b.tell(fact.Observation{Call: listings, Outcome: fact.NoOutcome, Event: fact.ShardListed, Shard: id})
	}
	b.tell(fact.Observation{Call: listings, Event: fact.ListEnded})
}

// look reads the lease of shard "a".
func (b *bench) look(l fact.Lease) {
	b.tell(fact.Observation{Call: gets, Event: fact.LeaseRead, Shard: "a", Lease: l})
}

func (b *bench) take(shard string) {
	b.tell(fact.Observation{Call: puts, Event: fact.LeaseTaken, Shard: shard, Lease: fact.Lease{Owner: "me"}})
}

func (b *bench) release(shard string) {
	b.tell(fact.Observation{Call: puts, Outcome: fact.NoOutcome, Event: fact.LeaseDropped, Shard: shard})
}

func (b *bench) open(shard string) {
	b.take(shard)
	b.tell(fact.Observation{Call: iterators, Shard: shard})
}

func (b *bench) read(shard string, lag time.Duration) {
	b.tell(fact.Observation{Call: reads, Shard: shard, Batch: fact.Batch{Records: true, HasLag: true, Lag: lag}})
}

func (b *bench) failed() bool { return b.Snapshot().Verdict != nil }

// finding is that of shard "a".
func (b *bench) finding() shards.Finding {
	for _, t := range b.Snapshot().Troubles {
		if t.Shard == "a" {
			return t.Finding
		}
	}
	return shards.Well
}
