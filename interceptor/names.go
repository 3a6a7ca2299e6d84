package interceptor

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/arns"
)

// A call is known by the plain name of its stream or table. But resources in two regions or accounts may
// have one name, and a namesake of the consumer's is known by its ARN.
//
// If the user has given an ARN, that says which is the consumer's. Of two streams it is otherwise
// the one in the home region, or else the first that is read.

// names is safe for concurrent use. Naming a call takes no lock.
type names struct {
	stream arns.Resource
	tables []arns.Resource

	followed atomic.Pointer[arns.Resource] // the stream, as far as its reads have shown where it is

	mu         sync.Mutex // orders the writes of that
	homeRegion string
}

func newNames(stream string, tables []string) *names {
	n := &names{stream: arns.Parse(stream, "")}
	for _, table := range tables {
		n.tables = append(n.tables, arns.Parse(table, ""))
	}
	n.learnAnew()
	return n
}

// learnAnew has a new worker's calls show where its stream is.
func (n *names) learnAnew() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.followed.Store(&n.stream)
}

// NoteHomeRegion says in which region the consumer's stream is, should a namesake be read too. The first call counts.
func (i *Interceptor) NoteHomeRegion(region string) {
	i.names.mu.Lock()
	defer i.names.mu.Unlock()
	i.names.homeRegion = cmp.Or(i.names.homeRegion, region)
}

// noteRead takes in a call that lists or opens a stream's shards.
func (n *names) noteRead(stream arns.Resource) {
	if !n.stream.MayBe(stream) {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	known := *n.followed.Load()
	next := known
	switch {
	case known.MayBe(stream):
		next.Region = cmp.Or(known.Region, stream.Region)
		next.Account = cmp.Or(known.Account, stream.Account)
	case stream.Region == n.homeRegion && known.Region != n.homeRegion:
		next = stream
	}
	if next != known {
		n.follow(next)
	}
}

// follow is apart so that only a change allocates.
func (n *names) follow(stream arns.Resource) { n.followed.Store(&stream) }

func (n *names) ofStream(stream arns.Resource) string {
	followed := n.followed.Load()
	if stream.Name == followed.Name && !followed.MayBe(stream) {
		return stream.ARN(detector.Kinesis, "stream")
	}
	return stream.Name
}

func (n *names) ofTable(table arns.Resource) string {
	sameName := func(named arns.Resource) bool { return named.Name == table.Name }
	if slices.ContainsFunc(n.tables, sameName) && !slices.ContainsFunc(n.tables, table.MayBe) {
		return table.ARN(detector.DynamoDB, "table")
	}
	return table.Name
}

func (n *names) isOtherStream(name string) bool { return n.stream.Name != "" && name != n.stream.Name }
