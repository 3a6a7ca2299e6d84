package fakeaws

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/kclguard/kclguard/internal/arns"
)

func invalidArgument(message string) error { return apiError{"InvalidArgumentException", message} }

type shardFilter struct {
	Type, ShardID string
	Timestamp     *float64
}

// passes returns the test that a filter stands for.
func (f shardFilter) passes() (func(*shard) bool, error) {
	timed := f.Type == "AT_TIMESTAMP" || f.Type == "FROM_TIMESTAMP"
	if timed != (f.Timestamp != nil) || (f.Type == "AFTER_SHARD_ID") != (f.ShardID != "") {
		return nil, invalidArgument(fmt.Sprintf("The ShardId or Timestamp does not fit a ShardFilter of type %q.", f.Type))
	}
	switch f.Type {
	case "", "FROM_TRIM_HORIZON", "AFTER_SHARD_ID":
		return func(sh *shard) bool { return sh.ID > f.ShardID }, nil
	case "AT_LATEST":
		return func(sh *shard) bool { return !sh.closed() }, nil
	case "AT_TRIM_HORIZON":
		return func(sh *shard) bool { return sh.Parent == "" || sh.opened.Before(horizon()) }, nil
	case "AT_TIMESTAMP":
		return func(sh *shard) bool { return seconds(sh.opened) <= *f.Timestamp && !sh.closedBefore(*f.Timestamp) }, nil
	case "FROM_TIMESTAMP":
		return func(sh *shard) bool { return !sh.closedBefore(*f.Timestamp) }, nil
	default:
		return nil, invalid(fmt.Sprintf("%q is not a type of ShardFilter.", f.Type))
	}
}

// list returns up to count shards that follow the one named.
func (s *stream) list(after string, count int, passes func(*shard) bool) (_ []*shard, more bool) {
	shards := slices.DeleteFunc(slices.Clone(s.shards), func(sh *shard) bool { return sh.ID <= after || sh.expired() || !passes(sh) })
	return shards[:min(count, len(shards))], count < len(shards)
}

type listShardsInput struct {
	streamInput
	NextToken, ExclusiveStartShardID string
	MaxResults                       *int
	ShardFilter                      shardFilter
}

type shardList struct {
	Shards    []*shard
	NextToken string `json:",omitempty"`
}

func (a *Account) listShards(in listShardsInput) (list shardList, _ error) {
	if in.NextToken != "" {
		page, ok := readMark(in.NextToken)
		switch {
		case in.streamInput != streamInput{} || in.ExclusiveStartShardID != "":
			return list, invalidArgument("NextToken cannot be provided with StreamName, StreamARN or ExclusiveStartShardId.")
		case !ok:
			return list, invalidArgument("Invalid NextToken.")
		case page.expired():
			return list, apiError{"ExpiredNextTokenException", "The token has expired."}
		}
		in.StreamName, in.ExclusiveStartShardID = page.stream, page.shard
		in.ShardFilter = a.filters[page.index]
	}
	count, limitErr := limit("maxResults", in.MaxResults, 1000, 10_000)
	passes, filterErr := in.ShardFilter.passes()
	s, err := a.named(in.streamInput)
	if err := cmp.Or(limitErr, filterErr, err); err != nil {
		return list, err
	}
	var more bool
	if list.Shards, more = s.list(in.ExclusiveStartShardID, count, passes); more {
		list.NextToken = mark{stream: s.name, shard: list.Shards[count-1].ID, index: a.keep(in.ShardFilter)}.issue()
	}
	return list, nil
}

// keep returns the number by which a page token refers to a filter.
func (a *Account) keep(f shardFilter) int {
	if f.Type == "" {
		return 0
	}
	if a.filters == nil {
		a.filters = map[int]shardFilter{}
	}
	a.filters[len(a.filters)+1] = f
	return len(a.filters)
}

// streamFacts are in both descriptions of a stream.
type streamFacts struct {
	StreamName, StreamARN, StreamStatus, EncryptionType string
	RetentionPeriodHours                                int
	StreamCreationTimestamp                             float64
	EnhancedMonitoring                                  [1]struct{ ShardLevelMetrics [0]string }
	StreamModeDetails                                   struct{ StreamMode string }
}

func (s *stream) facts() streamFacts {
	facts := streamFacts{
		StreamName: s.name, StreamARN: s.arn(), StreamStatus: "ACTIVE", EncryptionType: "NONE",
		RetentionPeriodHours: int(retention / time.Hour), StreamCreationTimestamp: seconds(s.created),
	}
	facts.StreamModeDetails.StreamMode = "PROVISIONED"
	return facts
}

type describeStreamInput struct {
	streamInput
	ExclusiveStartShardID string
	Limit                 *int
}

type streamDescription struct {
	streamFacts
	Shards        []*shard
	HasMoreShards bool
}

func (a *Account) describeStream(in describeStreamInput) (out struct{ StreamDescription streamDescription }, _ error) {
	count, limitErr := limit("limit", in.Limit, 100, 10_000)
	s, err := a.named(in.streamInput)
	if err := cmp.Or(limitErr, err); err != nil {
		return out, err
	}
	shards, more := s.list(in.ExclusiveStartShardID, count, func(*shard) bool { return true })
	out.StreamDescription = streamDescription{s.facts(), shards, more}
	return out, nil
}

type streamSummary struct {
	streamFacts
	OpenShardCount, ConsumerCount int
}

func (a *Account) summarizeStream(in streamInput) (out struct{ StreamDescriptionSummary streamSummary }, _ error) {
	s, err := a.named(in)
	if err == nil {
		out.StreamDescriptionSummary = streamSummary{s.facts(), len(s.open()), len(s.consumers)}
	}
	return out, err
}

type consumer struct {
	ConsumerName, ConsumerARN, ConsumerStatus, StreamARN string
	ConsumerCreationTimestamp                            float64
}

type consumerInput struct{ StreamARN, ConsumerName string }

func (a *Account) registerConsumer(in consumerInput) (out struct{ Consumer *consumer }, _ error) {
	s, err := a.named(streamInput{StreamARN: in.StreamARN})
	switch {
	case err != nil:
		return out, err
	case !arns.ValidName(in.ConsumerName):
		return out, malformed("consumerName", in.ConsumerName)
	case s.consumers[in.ConsumerName] != nil:
		return out, apiError{"ResourceInUseException", fmt.Sprintf("Consumer %s under stream %s already exists for account %s.", in.ConsumerName, s.name, ID)}
	}
	out.Consumer = &consumer{in.ConsumerName, s.arn() + "/consumer/" + in.ConsumerName + ":1767225600", "ACTIVE", s.arn(), seconds(time.Now())}
	s.consumers[in.ConsumerName] = out.Consumer
	return out, nil
}

type describeConsumerInput struct {
	consumerInput
	ConsumerARN string
}

func (a *Account) describeConsumer(in describeConsumerInput) (out struct{ ConsumerDescription *consumer }, _ error) {
	if in.ConsumerARN == "" && (in.StreamARN == "" || in.ConsumerName == "") {
		return out, invalidArgument("Either ConsumerARN, or both StreamARN and ConsumerName, should be provided.")
	}
	s, err := a.named(streamInput{StreamARN: in.StreamARN})
	if in.ConsumerARN != "" {
		s, err = a.streamOfConsumer(in.ConsumerARN)
	}
	if err != nil {
		return out, err
	}
	for _, c := range s.consumers {
		if c.ConsumerName == in.ConsumerName || c.ConsumerARN == in.ConsumerARN {
			out.ConsumerDescription = c
			return out, nil
		}
	}
	return out, notFound(fmt.Sprintf("Consumer %s under stream %s, account %s not found.", cmp.Or(in.ConsumerName, in.ConsumerARN), s.name, ID))
}
