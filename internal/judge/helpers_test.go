package judge

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/fact"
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
	reads, iterators = detector.Call{Service: detector.Kinesis, Operation: api.GetRecords, Name: "s"}, detector.Call{Service: detector.Kinesis, Operation: api.GetShardIterator, Name: "s"}
	subscriptions    = detector.Call{Service: detector.Kinesis, Operation: api.SubscribeToShard, Name: "s"}
	listings         = detector.Call{Service: detector.Kinesis, Operation: "ListShards", Name: "s"}
	gets, puts       = detector.Call{Service: detector.DynamoDB, Operation: api.GetItem, Name: "t"}, detector.Call{Service: detector.DynamoDB, Operation: "PutItem", Name: "t"}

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

func newBench(t *testing.T, edits ...func(*Config)) *bench {
	t.Helper()
	b := &bench{now: clock.NewFake(time.Unix(1e9, 0).UTC())}
	cfg := Config{Profile: detector.GoKCL(), Scope: scope.Config{Stream: "s", LeaseTable: "t"}, MaxBatchTime: batchTime, Clock: b.now, OnChange: func() {}}
	for _, edit := range edits {
		edit(&cfg)
	}
	var err error
	b.tenure = tenure.New()
	b.Judge, err = New(cfg, b.tenure)
	require.NoError(t, err)
	b.restart()
	return b
}

func noLeases(c *Config) {
	c.Profile.NoLeases = true
	c.Profile.Stall = false
}

func withProbes(c *Config) { c.Probes = true }

func (b *bench) tell(o fact.Observation) {
	o.Worker = b.tenure
	b.Observe(&o)
}

func (b *bench) see(o detector.Observation) { b.tell(fact.Observation{Observation: o}) }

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

func (b *bench) deny(call detector.Call, class codes.Class) {
	b.see(detector.Observation{Call: call, Outcome: detector.Denied, Class: class, Err: errDenied})
}

func (b *bench) list(shards ...string) {
	for _, id := range shards {
		b.tell(fact.Observation{
			Observation: detector.Observation{Call: listings, Outcome: fact.NoOutcome, Shard: id},
			Event:       fact.ShardListed,
		})
	}
	b.tell(fact.Observation{
		Observation: detector.Observation{Call: listings},
		Event:       fact.ListEnded,
	})
}

// look reads the lease of shard "a".
func (b *bench) look(l fact.Lease) {
	b.tell(fact.Observation{
		Observation: detector.Observation{Call: gets, Shard: "a"},
		Event:       fact.LeaseRead,
		Lease:       l,
	})
}

func (b *bench) take(shard string) {
	b.tell(fact.Observation{
		Observation: detector.Observation{Call: puts, Shard: shard},
		Event:       fact.LeaseTaken,
		Lease:       fact.Lease{Owner: "me"},
	})
}

func (b *bench) releaseA() {
	b.tell(fact.Observation{
		Observation: detector.Observation{Call: puts, Outcome: fact.NoOutcome, Shard: "a"},
		Event:       fact.LeaseDropped,
	})
}

func (b *bench) open(shard string) {
	b.take(shard)
	b.see(detector.Observation{Call: iterators, Shard: shard})
}

func (b *bench) read(shard string, lag time.Duration) {
	b.tell(fact.Observation{
		Observation: detector.Observation{Call: reads, Shard: shard},
		Batch:       fact.Batch{Records: 1, HasLag: true, Lag: lag},
	})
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
