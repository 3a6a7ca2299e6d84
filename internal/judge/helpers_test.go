package judge

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/clock"
	"github.com/kclguard/kclguard/codes"
)

const (
	threshold = 2 * time.Minute
	resetGap  = 4 * time.Minute
	lasting   = 8 * time.Minute
	batchTime = 15 * time.Minute
)

var (
	reads, iterators = Call{Service: Kinesis, Operation: getRecords, Name: "s"}, Call{Service: Kinesis, Operation: getShardIterator, Name: "s"}
	subscriptions    = Call{Service: Kinesis, Operation: subscribeToShard, Name: "s"}
	listings         = Call{Service: Kinesis, Operation: "ListShards", Name: "s"}
	gets, puts       = Call{Service: DynamoDB, Operation: getItem, Name: "t"}, Call{Service: DynamoDB, Operation: "PutItem", Name: "t"}

	noPermission = codes.Class{Code: "AccessDeniedException", Kind: codes.Permission}
	noKey        = codes.Class{Code: "KMSDisabledException", Kind: codes.KMS}
	errDenied    = errors.New("denied")
)

// bench tells a judge what the worker "me" does, on a fake clock.
type bench struct {
	*Judge
	now    *clock.Fake
	number int
}

func newBench(t *testing.T, edits ...func(*Config, *Profile[Role])) *bench {
	t.Helper()
	b := &bench{now: clock.NewFake(time.Unix(1e9, 0).UTC())}
	cfg, profile := Config{Stream: "s", LeaseTable: "t", Clock: b.now, OnChange: func() {}}, GoKCL[Role]()
	for _, edit := range edits {
		edit(&cfg, &profile)
	}
	var err error
	b.Judge, err = New(cfg, profile)
	require.NoError(t, err)
	b.number = b.Begin(false)
	return b
}

func noLeases(_ *Config, p *Profile[Role]) { p.NoLeases, p.Stall = true, false }

func withProbes(c *Config, _ *Profile[Role]) { c.ProbeCalls = true }

func (b *bench) tell(o Observation) {
	o.Worker = b.number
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

func (b *bench) restart() {
	b.End()
	b.number = b.Begin(true)
}

func (b *bench) deny(call Call, class codes.Class) {
	b.tell(Observation{Call: call, Outcome: Denied, Class: class, Err: errDenied})
}

func (b *bench) list(shards ...string) {
	for _, id := range shards {
		b.tell(Observation{Call: listings, Outcome: NoOutcome, Event: ShardListed, Shard: id})
	}
	b.tell(Observation{Call: listings, Event: ListEnded})
}

// look reads the lease of shard "a".
func (b *bench) look(l Lease) {
	b.tell(Observation{Call: gets, Event: LeaseRead, Shard: "a", Lease: l})
}

func (b *bench) take(shard string) {
	b.tell(Observation{Call: puts, Event: LeaseTaken, Shard: shard, Lease: Lease{Owner: "me"}})
}

func (b *bench) release(shard string) {
	b.tell(Observation{Call: puts, Outcome: NoOutcome, Event: LeaseDropped, Shard: shard})
}

func (b *bench) open(shard string) {
	b.take(shard)
	b.tell(Observation{Call: iterators, Shard: shard})
}

func (b *bench) read(shard string, lag time.Duration) {
	b.tell(Observation{Call: reads, Shard: shard, Batch: Batch{Records: true, HasLag: true, Lag: lag}})
}

func (b *bench) failed() bool { return b.Snapshot().Verdict != nil }

// finding is that of shard "a".
func (b *bench) finding() Finding {
	for _, t := range b.Snapshot().Troubles {
		if t.Shard == "a" {
			return t.Finding
		}
	}
	return Well
}
