package interceptor

import (
	"hash/maphash"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/arns"
)

// iterators says which stream and shard a token belongs to, and not where in the shard it points.
// A token is a shard iterator, or the token of the next page of ListShards: a call with either need
// not name its stream. Tokens are long and opaque, so only their hashes are kept. The tracker's lock guards it.
type iterators struct {
	seed        maphash.Seed
	byToken     map[uint64]*trail
	byPlace     map[uint64]*trail
	chains      uint64 // so far
	manyStreams bool   // a token of another stream than the consumer's has been seen
}

// place is a shard or, with no shard, a stream's list of shards.
type place struct {
	stream   arns.Resource
	shard    string
	filtered bool // the list leaves shards out
}

// trail holds the readers of a place, the latest first. There are several, as the
// application may read a shard beside the consumer.
type trail struct {
	place
	readers [3]reader
	idle    int // sweeps since its last use
}

// reader holds the token that it got last, and the one that it spent on that, which it
// may use again. Zero is no token.
type reader struct {
	spent, live uint64
	chain       uint64
}

func newIterators() iterators {
	return iterators{seed: maphash.MakeSeed(), byToken: map[uint64]*trail{}, byPlace: map[uint64]*trail{}}
}

func (it *iterators) hash(at place) uint64 { return maphash.Comparable(it.seed, at) }

// resolve names a request, and fills in what its token stands for. An unknown token that comes with no
// stream is taken for one of the consumer's, unless these clients read other streams too.
func (it *iterators) resolve(req *Request, names *names) {
	if req.Call.Service == detector.DynamoDB {
		req.Call.Name = names.ofTable(req.resource)
		return
	}
	if req.token != nil {
		it.trace(req)
	}
	req.Call.Name = names.ofStream(req.resource)

	switch {
	case req.token != nil && req.Call.Name == "":
		req.Untraced = it.manyStreams
		req.Call.Name = names.stream.Name
	case req.token == nil && req.Shard != "": // it opens the shard
		it.chains++
		req.Chain = it.chains
		if req.Call.Operation == api.GetShardIterator && names.isOtherStream(req.Call.Name) {
			it.manyStreams = true
		}
	}
}

func (it *iterators) trace(req *Request) {
	req.hash = maphash.String(it.seed, *req.token)
	req.trail = it.byToken[req.hash]
	if req.trail == nil {
		req.Filtered = true // for all that is known
		return
	}
	req.resource = req.trail.stream
	req.Shard = req.trail.shard
	req.Filtered = req.trail.filtered
	req.trail.idle = 0
	if i := req.trail.readerOf(req.hash); i >= 0 {
		req.Chain = req.trail.readers[i].chain
		req.FirstOfChain = req.trail.readers[i].spent == 0
	}
}

// readerOf returns -1 if no reader has the token.
func (tr *trail) readerOf(token uint64) int {
	return slices.IndexFunc(tr.readers[:], func(r reader) bool { return token != 0 && (r.live == token || r.spent == token) })
}

// follow adds the token of a request's answer to its trail.
func (it *iterators) follow(req *Request) {
	tr := req.trail
	if req.next == nil || req.token != nil && tr == nil {
		return
	}
	if tr == nil || tr.idle >= idleSweeps { // or it was dropped while the call was under way
		tr = it.trailOf(place{stream: req.resource, shard: req.Shard, filtered: req.Filtered})
	}

	i := tr.readerOf(req.hash)
	if i < 0 {
		i = len(tr.readers) - 1
	}
	it.drop(tr.readers[i], req.hash)
	copy(tr.readers[1:], tr.readers[:i])
	tr.readers[0] = reader{spent: req.hash, live: maphash.String(it.seed, *req.next), chain: req.Chain}
	tr.idle = 0
	it.byToken[tr.readers[0].live] = tr
}

// trailOf adds a trail if the place has none.
func (it *iterators) trailOf(at place) *trail {
	hash := it.hash(at)
	if it.byPlace[hash] == nil {
		it.byPlace[hash] = &trail{place: at}
	}
	return it.byPlace[hash]
}

func (it *iterators) drop(r reader, but uint64) {
	for _, token := range [...]uint64{r.spent, r.live} {
		if token != but && token != 0 {
			delete(it.byToken, token)
		}
	}
}

func nextToken(out middleware.InitializeOutput) *string {
	if read, _ := out.Result.(*kinesis.GetRecordsOutput); read != nil {
		return read.NextShardIterator
	}
	if opened, _ := out.Result.(*kinesis.GetShardIteratorOutput); opened != nil {
		return opened.ShardIterator
	}
	if list, _ := out.Result.(*kinesis.ListShardsOutput); list != nil {
		return list.NextToken
	}
	return nil
}

// age counts a sweep, and drops the trails that are no longer used.
func (it *iterators) age() {
	for at, tr := range it.byPlace {
		tr.idle++
		if tr.idle >= idleSweeps {
			for _, r := range tr.readers {
				it.drop(r, 0)
			}
			delete(it.byPlace, at)
		}
	}
}
