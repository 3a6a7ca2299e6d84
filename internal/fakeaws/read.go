package fakeaws

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"
)

const maxBatch = 10_000

type position struct {
	Type, SequenceNumber string
	Timestamp            *float64
}

// index returns the index of the first record to read.
func (a *Account) index(sh *shard, p position) (int, error) {
	sequence, err := strconv.Atoi(p.SequenceNumber)
	switch numbered := strings.HasSuffix(p.Type, "_SEQUENCE_NUMBER"); {
	case numbered != (p.SequenceNumber != ""):
		return 0, invalidArgument("Must either specify (1) AT_SEQUENCE_NUMBER or AFTER_SEQUENCE_NUMBER and StartingSequenceNumber or (2) TRIM_HORIZON or LATEST and no StartingSequenceNumber.")
	case numbered && (err != nil || !a.fits(sh, sequence)):
		return 0, invalidArgument(fmt.Sprintf("StartingSequenceNumber %q is invalid because it did not come from this stream and shard.", p.SequenceNumber))
	}
	switch p.Type {
	case "TRIM_HORIZON":
		return 0, nil
	case "LATEST":
		return len(sh.records), nil
	case "AT_SEQUENCE_NUMBER":
		return sh.search(func(r record) bool { return r.SequenceNumber >= sequence }), nil
	case "AFTER_SEQUENCE_NUMBER":
		return sh.search(func(r record) bool { return r.SequenceNumber > sequence }), nil
	case "AT_TIMESTAMP":
		if p.Timestamp == nil || *p.Timestamp > seconds(time.Now()) {
			return 0, invalidArgument("An iterator of type AT_TIMESTAMP needs a Timestamp that is not in the future.")
		}
		return sh.search(func(r record) bool { return r.ApproximateArrivalTimestamp >= *p.Timestamp }), nil
	default:
		return 0, invalid(fmt.Sprintf("%q is not a type of position.", p.Type))
	}
}

// fits reports whether a shard accepts a sequence number. That of another shard's record
// is refused. One that a test has made up is not.
func (a *Account) fits(sh *shard, sequence int) bool {
	if sequence < 1 || sequence > len(a.recordsOn) {
		return true
	}
	bounds, text := sh.SequenceNumberRange, strconv.Itoa(sequence)
	return a.recordsOn[sequence-1] == sh || text == bounds.StartingSequenceNumber || text == bounds.EndingSequenceNumber
}

func (sh *shard) search(reached func(record) bool) int {
	return sort.Search(len(sh.records), func(i int) bool { return reached(sh.records[i]) })
}

type iteratorInput struct {
	streamInput
	ShardID, ShardIteratorType, StartingSequenceNumber string
	Timestamp                                          *float64
}

func (a *Account) getShardIterator(in iteratorInput) (out struct{ ShardIterator string }, _ error) {
	s, err := a.named(in.streamInput)
	if err != nil {
		return out, err
	}
	sh, err := a.shard(s.name, in.ShardID)
	if err != nil {
		return out, err
	}
	from := position{in.ShardIteratorType, in.StartingSequenceNumber, in.Timestamp}
	index, err := a.index(sh, from)
	if err != nil {
		return out, err
	}
	out.ShardIterator = mark{stream: s.name, shard: sh.ID, index: index, searched: sh.timeAt(from, index)}.issue()
	return out, nil
}

// timeAt returns the time in the shard that a position stands for. Index is that of its first record.
func (sh *shard) timeAt(p position, index int) time.Time {
	switch {
	case p.Type == "LATEST":
		return time.Now()
	case p.Type == "AT_TIMESTAMP":
		return latest(sh.opened, timeOf(*p.Timestamp))
	case p.Type == "AT_SEQUENCE_NUMBER" && index < len(sh.records):
		return sh.records[index].arrival()
	case p.Type == "AFTER_SEQUENCE_NUMBER" && index > 0:
		return sh.records[index-1].arrival()
	default:
		return latest(sh.opened, horizon())
	}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

type childShard struct {
	ID           string `json:"ShardId"`
	ParentShards []string
	HashKeyRange struct{ StartingHashKey, EndingHashKey string }
}

type batch struct {
	Records                    []record
	MillisBehindLatest         int64
	ChildShards                []childShard `json:",omitempty"` // set after the shard's last record
	NextShardIterator          string       `json:",omitempty"`
	ContinuationSequenceNumber string       `json:",omitempty"`
}

// read returns up to count records from index on, as the shard was at the time now, and the
// index that follows them.
func (sh *shard) read(index, count int, now time.Time) (_ batch, next int) {
	arrived := sh.search(func(r record) bool { return r.arrival().After(now) })
	index = min(sh.firstKept(index), arrived)
	next = min(index+count, arrived)
	out := batch{Records: append([]record{}, sh.records[index:next]...)}
	if next < arrived {
		out.MillisBehindLatest = now.Sub(sh.records[next].arrival()).Milliseconds()
		return out, next
	}
	if sh.ended.After(now) {
		return out, next
	}
	for _, child := range sh.children {
		parents := slices.DeleteFunc([]string{child.Parent, child.Adjacent}, func(id string) bool { return id == "" })
		out.ChildShards = append(out.ChildShards, childShard{child.ID, parents, child.HashKeyRange})
	}
	return out, next
}

// firstKept returns the index of the first record from index on that has not expired.
func (sh *shard) firstKept(index int) int {
	oldest := seconds(horizon())
	return max(index, sh.search(func(r record) bool { return r.ApproximateArrivalTimestamp >= oldest }))
}

// searchSpan is how much of a shard's time one read of a realistic account searches. AWS says
// only that it may take several reads to get to a record, so the figure is made up.
const searchSpan = 5 * time.Minute

// outOfReach reports whether a read from the mark ends before it gets to the next record, or
// to the shard's tip if there is none.
func (sh *shard) outOfReach(at mark) bool {
	goal := time.Now()
	if next := sh.firstKept(at.index); next < len(sh.records) {
		goal = sh.records[next].arrival()
	} else if sh.closed() {
		goal = sh.ended
	}
	return goal.Sub(at.searched) > searchSpan
}

type getRecordsInput struct {
	ShardIterator string
	Limit         *int
	StreamARN     string
}

func (a *Account) getRecords(in getRecordsInput) (out batch, _ error) {
	at, ok := readMark(in.ShardIterator)
	if !ok {
		return out, invalidArgument("Invalid ShardIterator.")
	}
	count, limitErr := limit("limit", in.Limit, maxBatch, maxBatch)
	_, streamErr := a.named(streamInput{StreamName: at.stream, StreamARN: in.StreamARN})
	sh, err := a.shard(at.stream, at.shard)
	if err := cmp.Or(limitErr, streamErr, err); err != nil {
		return out, err
	}
	if at.expired() {
		return out, apiError{"ExpiredIteratorException", "Iterator expired."}
	}
	if a.Realistic && sh.outOfReach(at) {
		at.searched = at.searched.Add(searchSpan)
		lag := min(time.Since(at.searched), retention)
		return batch{Records: []record{}, MillisBehindLatest: lag.Milliseconds(), NextShardIterator: at.issue()}, nil
	}
	out, at.index = sh.read(at.index, count, time.Now())
	if out.ChildShards == nil {
		at.searched = time.Now().Add(-time.Duration(out.MillisBehindLatest) * time.Millisecond)
		out.NextShardIterator = at.issue()
	}
	return out, nil
}
