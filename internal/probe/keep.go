package probe

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/harmless"
	"github.com/kclguard/kclguard/internal/tenure"
)

// maxKept is more than the kinds of call that a consumer makes.
const maxKept = 64

// kept is a call that can be probed. A probe goes down the rest of that call's middleware
// stack, and so has its client's credentials, region and endpoint.
type kept struct {
	call   detector.Call
	worker *tenure.Tenure  // that made it
	ctx    context.Context // the call's, which holds the SDK's values
	next   middleware.InitializeHandler
	in     middleware.InitializeInput // harmless
	busy   *atomic.Bool               // a probe of some guard is on this stack

	worked    bool // the worker has made the call since the last step
	lastAsked time.Time

	// A GetRecords is copied with its iterator. Where the worker is, the judge knows.
	shard, iterator string // the iterator is empty once it has expired
	denied          bool   // the worker's last read of that shard was
}

// Forward sends a worker's call, and keeps what a probe of it needs. It allocates only
// for a worker's first call of each kind, and for one that is denied.
func (p *Prober) Forward(
	ctx context.Context, call detector.Call, shard string, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	out, metadata, err := next.HandleInitialize(ctx, in)
	if !p.judge.MayOwn(call) {
		return out, metadata, err
	}
	denied := err != nil && p.codes.Classify(err).Terminal()

	p.mu.Lock()
	defer p.mu.Unlock()
	k := p.find(call)
	if denied || k == nil || k.worker != p.worker {
		if err == nil && !isShielded(metadata) {
			delete(p.shielded, call.Operation) // so that the next one is
		} else if fresh := p.keep(k, call, in); fresh != nil {
			k = fresh
			k.ctx = context.WithoutCancel(ctx)
			k.next = next
			k.busy, metadata = busyFlag(metadata)
			if isShielded(metadata) {
				p.retention.offerCarrier(*k)
			}
		}
	}
	if k == nil {
		return out, metadata, err
	}
	if read, ok := in.Parameters.(*kinesis.GetRecordsInput); ok {
		k.follow(shard, read, out, denied)
	}
	if err == nil && !k.denied {
		k.worked = true
	}
	return out, metadata, err
}

// keep replaces old, which may be nil. It returns nil if the call cannot be kept.
func (p *Prober) keep(old *kept, call detector.Call, in middleware.InitializeInput) *kept {
	if p.lifetime.Err() != nil || old == nil && len(p.kept) >= maxKept {
		return nil
	}
	copied, ok := harmless.Copy(call, in, p.keyNames(call.Name))
	switch {
	case !ok:
		return nil
	case old == nil:
		old = &kept{}
		p.kept = append(p.kept, old)
	}
	*old = kept{call: call, worker: p.worker, in: copied, lastAsked: old.lastAsked}
	return old
}

// follow keeps the iterator of the worker's latest read. But once a read is denied, it is
// that one which must be repeated, until its shard yields records again.
func (k *kept) follow(shard string, read *kinesis.GetRecordsInput, out middleware.InitializeOutput, denied bool) {
	batch, _ := out.Result.(*kinesis.GetRecordsOutput)
	switch {
	case denied:
		k.shard = shard
		k.iterator = aws.ToString(read.ShardIterator)
		k.denied = true
	case batch == nil || batch.NextShardIterator == nil:
	case !k.denied || shard == k.shard && len(batch.Records) > 0:
		k.shard = shard
		k.iterator = *batch.NextShardIterator
		k.denied = false
	}
}

func (p *Prober) find(call detector.Call) *kept {
	for _, k := range p.kept {
		if k.call == call {
			return k
		}
	}
	return nil
}

// NextWorker has each call of a new worker replace the one that is kept. Unless it is a
// restart, the calls so far were no worker's, and are dropped.
func (p *Prober) NextWorker(next *tenure.Tenure) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.worker = next
	if !next.IsRestart() {
		p.kept = nil
		p.retention = retentionProbe{}
	}
	clear(p.shielded)
}

// ForgetOldWorkers lets go of their calls, whose clients may have other credentials than
// the present worker's, except for those named.
func (p *Prober) ForgetOldWorkers(except []detector.Call) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.kept = slices.DeleteFunc(p.kept, func(k *kept) bool { return k.worker != p.worker && !slices.Contains(except, k.call) })
}

type busyKey struct{}

// busyFlag returns the flag of a call's stack. A stack takes one call at a time, and
// several guards may keep the same one, so they share the flag through its metadata.
func busyFlag(metadata middleware.Metadata) (*atomic.Bool, middleware.Metadata) {
	busy, found := metadata.Get(busyKey{}).(*atomic.Bool)
	if !found {
		busy = &atomic.Bool{}
		metadata.Set(busyKey{}, busy)
	}
	return busy, metadata
}

// keyNames returns the key attributes of a table, if a GetItem has shown them.
func (p *Prober) keyNames(table string) []string {
	if k := p.find(detector.Call{Service: detector.DynamoDB, Operation: "GetItem", Name: table}); k != nil {
		return slices.Collect(maps.Keys(k.in.Parameters.(*dynamodb.GetItemInput).Key))
	}
	return nil
}

// drop gives up a call whose probe has panicked, until the worker makes it again.
func (p *Prober) drop(call detector.Call) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.kept = slices.DeleteFunc(p.kept, func(k *kept) bool { return k.call == call })
	if carrier := p.retention.carrier; carrier != nil && carrier.call == call {
		p.retention = retentionProbe{}
	}
}
