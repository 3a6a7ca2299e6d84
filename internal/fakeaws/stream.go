package fakeaws

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kclguard/kclguard/internal/arns"
)

// Exported fields have the names that they have on the wire.

const retention = 24 * time.Hour

type stream struct {
	name      string
	created   time.Time
	shards    []*shard // by number
	sequence  int      // of the latest record
	records   int      // so far, which picks the next one's shard
	consumers map[string]*consumer
}

type shard struct {
	ID       string `json:"ShardId"`
	Parent   string `json:"ParentShardId,omitempty"`
	Adjacent string `json:"AdjacentParentShardId,omitempty"`

	HashKeyRange        struct{ StartingHashKey, EndingHashKey string }
	SequenceNumberRange struct {
		StartingSequenceNumber string
		EndingSequenceNumber   string `json:",omitempty"`
	}

	low, high     *big.Int // its hash keys, from low up to but not including high
	opened, ended time.Time
	children      []*shard
	records       []record                 // trimmed ones too
	subscriptions map[string]*subscription // the latest, by consumer
}

type record struct {
	Data                        []byte
	PartitionKey                string
	SequenceNumber              int `json:",string"`
	ApproximateArrivalTimestamp float64
}

func seconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

func timeOf(seconds float64) time.Time { return time.UnixMilli(int64(math.Round(1000 * seconds))) }

func (r record) arrival() time.Time { return timeOf(r.ApproximateArrivalTimestamp) }

// horizon returns the time before which records are gone.
func horizon() time.Time { return time.Now().Add(-retention) }

func (sh *shard) closed() bool { return !sh.ended.IsZero() }

func (sh *shard) closedBefore(t float64) bool { return sh.closed() && seconds(sh.ended) < t }

func (sh *shard) expired() bool { return sh.closedBefore(seconds(horizon())) }

func (s *stream) arn() string { return arns.Build("kinesis", Region, ID, "stream/"+s.name) }

// addShard opens a shard, and closes its parents.
func (s *stream) addShard(low, high *big.Int, parents ...*shard) {
	sh := &shard{ID: fmt.Sprintf("shardId-%012d", len(s.shards)), low: low, high: high, opened: time.Now(), subscriptions: map[string]*subscription{}}
	for i, parent := range parents {
		*[]*string{&sh.Parent, &sh.Adjacent}[i] = parent.ID
		parent.ended, parent.children = sh.opened, append(parent.children, sh)
		parent.wakeSubscriptions()
		parent.SequenceNumberRange.EndingSequenceNumber = strconv.Itoa(s.sequence)
	}
	sh.HashKeyRange.StartingHashKey = low.String()
	sh.HashKeyRange.EndingHashKey = new(big.Int).Sub(high, big.NewInt(1)).String()
	sh.SequenceNumberRange.StartingSequenceNumber = strconv.Itoa(s.sequence)
	s.shards = append(s.shards, sh)
}

// open returns the shards that take records, by hash key.
func (s *stream) open() []*shard {
	open := slices.DeleteFunc(slices.Clone(s.shards), (*shard).closed)
	slices.SortFunc(open, func(a, b *shard) int { return a.low.Cmp(b.low) })
	return open
}

func (a *Account) put(s *stream, sh *shard, data string) {
	a.recordsOn = append(a.recordsOn, sh)
	s.sequence = len(a.recordsOn)
	s.records++
	sh.records = append(sh.records, record{[]byte(data), sh.ID, s.sequence, seconds(time.Now())})
	sh.wakeSubscriptions()
}

// AddStream creates a stream.
func (a *Account) AddStream(name string, shards int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !arns.ValidName(name) || a.streams[name] != nil || shards < 1 {
		return fmt.Errorf("cannot add stream %q with %d shards: want a new, valid name and at least one shard", name, shards)
	}
	s := &stream{name: name, created: time.Now(), consumers: map[string]*consumer{}}
	boundary := func(i int) *big.Int {
		key := new(big.Int).Lsh(big.NewInt(int64(i)), 128)
		return key.Div(key, big.NewInt(int64(shards)))
	}
	for i := range shards {
		s.addShard(boundary(i), boundary(i+1))
	}
	if a.streams == nil {
		a.streams = map[string]*stream{}
	}
	a.streams[name] = s
	return nil
}

// Put adds records to the open shards in turn.
func (a *Account) Put(name string, data ...string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	s, err := a.stream(name)
	if err != nil {
		return err
	}
	open := s.open()
	for _, text := range data {
		a.put(s, open[s.records%len(open)], text)
	}
	return nil
}

// PutTo adds records to one open shard.
func (a *Account) PutTo(name, shardID string, data ...string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	sh, err := a.shard(name, shardID)
	if err != nil || sh.closed() {
		return cmp.Or(err, fmt.Errorf("cannot put to %s: it is closed", shardID))
	}
	for _, text := range data {
		a.put(a.streams[arns.Name(name)], sh, text)
	}
	return nil
}

// Reshard splits the widest shard, or merges the first two, until count are open.
func (a *Account) Reshard(name string, count int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	s, err := a.stream(name)
	if err != nil || count < 1 {
		return cmp.Or(err, fmt.Errorf("cannot reshard to %d shards: want at least one", count))
	}
	width := func(sh *shard) *big.Int { return new(big.Int).Sub(sh.high, sh.low) }
	for open := s.open(); len(open) != count; open = s.open() {
		if len(open) > count {
			s.addShard(open[0].low, open[1].high, open[0], open[1])
			continue
		}
		parent := slices.MaxFunc(open, func(a, b *shard) int { return width(a).Cmp(width(b)) })
		middle := new(big.Int).Add(parent.low, parent.high)
		middle.Rsh(middle, 1)
		s.addShard(parent.low, middle, parent)
		s.addShard(middle, parent.high, parent)
	}
	return nil
}

func (a *Account) stream(nameOrARN string) (*stream, error) {
	name := arns.Name(nameOrARN)
	if s := a.streams[name]; s != nil {
		return s, nil
	}
	return nil, notFound(fmt.Sprintf("Stream %s under account %s not found.", name, ID))
}

func (a *Account) shard(streamName, id string) (*shard, error) {
	// As kinesalite does, which mirrors AWS, this comes before the stream is looked for.
	n, _ := strconv.Atoi(strings.TrimPrefix(id, "shardId-"))
	if n > math.MaxInt32 {
		return nil, invalidArgument(fmt.Sprintf("ShardId %s is out of range.", id))
	}
	s, err := a.stream(streamName)
	if err != nil {
		return nil, err
	}
	if n >= 0 && n < len(s.shards) && s.shards[n].ID == id && !s.shards[n].expired() {
		return s.shards[n], nil
	}
	return nil, notFound(fmt.Sprintf("Shard %s in stream %s under account %s does not exist", id, s.name, ID))
}
