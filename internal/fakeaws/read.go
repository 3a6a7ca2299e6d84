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
func (sh *shard) index(p position) (int, error) {
	sequence, err := strconv.Atoi(p.SequenceNumber)
	switch numbered := strings.HasSuffix(p.Type, "_SEQUENCE_NUMBER"); {
	case numbered != (p.SequenceNumber != ""):
		return 0, invalidArgument("Must either specify (1) AT_SEQUENCE_NUMBER or AFTER_SEQUENCE_NUMBER and StartingSequenceNumber or (2) TRIM_HORIZON or LATEST and no StartingSequenceNumber.")
	case numbered && err != nil:
		return 0, invalidArgument(fmt.Sprintf("StartingSequenceNumber %q is invalid because it did not come from this stream.", p.SequenceNumber))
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
	index, err := sh.index(position{in.ShardIteratorType, in.StartingSequenceNumber, in.Timestamp})
	out.ShardIterator = mark{stream: s.name, shard: sh.ID, index: index}.issue()
	return out, err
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

// read returns up to count records from index on, and the index that follows them.
func (sh *shard) read(index, count int) (_ batch, next int) {
	oldest := seconds(horizon())
	index = max(min(index, len(sh.records)), sh.search(func(r record) bool { return r.ApproximateArrivalTimestamp >= oldest }))
	next = min(index+count, len(sh.records))
	out := batch{Records: append([]record{}, sh.records[index:next]...)}
	if next < len(sh.records) {
		out.MillisBehindLatest = int64(1000 * (seconds(time.Now()) - sh.records[next].ApproximateArrivalTimestamp))
		return out, next
	}
	for _, child := range sh.children {
		parents := slices.DeleteFunc([]string{child.Parent, child.Adjacent}, func(id string) bool { return id == "" })
		out.ChildShards = append(out.ChildShards, childShard{child.ID, parents, child.HashKeyRange})
	}
	return out, next
}

type getRecordsInput struct {
	ShardIterator string
	Limit         *int
	StreamARN     unused
}

func (a *Account) getRecords(in getRecordsInput) (out batch, _ error) {
	at, ok := readMark(in.ShardIterator)
	if !ok {
		return out, invalidArgument("Invalid ShardIterator.")
	}
	count, limitErr := limit("limit", in.Limit, maxBatch, maxBatch)
	sh, err := a.shard(at.stream, at.shard)
	if err := cmp.Or(limitErr, err); err != nil {
		return out, err
	}
	if at.expired() {
		return out, apiError{"ExpiredIteratorException", "Iterator expired."}
	}
	if out, at.index = sh.read(at.index, count); out.ChildShards == nil {
		out.NextShardIterator = at.issue()
	}
	return out, nil
}
