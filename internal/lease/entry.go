package lease

// This file reads whole tables, for the commands kclguard status and watch.

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/kclguard/kclguard/internal/arns"
)

// ShardEnd is the checkpoint of a shard that a KCL has finished.
const ShardEnd = "SHARD_END"

// Entry is what a table says of a shard. What it does not say is zero.
type Entry struct {
	Shard string
	// Application tells the consumers of one stream apart, in a table that can hold several.
	Application       string
	Owner, Checkpoint string
	// Part is how far the checkpoint is into a record that holds several.
	Part     string
	Finished bool
	// Until is when the owner's lease ends. Where a table has no such time, Counter may rise with each renewal and each checkpoint.
	Until   time.Time
	Counter string
}

// Entry reads an item. It reports false for one that is not of this layout, or about another stream.
func (l *Layout) Entry(i Item, stream string) (_ Entry, found bool) {
	shard := l.shardOf(i)
	application, ofStream := l.applicationOf(i, stream)
	if shard == "" || !ofStream {
		return Entry{}, false
	}

	e := Entry{Shard: shard, Application: application, Owner: i.text(l.owner), Checkpoint: i.text(l.checkpoint), Part: i.number(l.part)}
	e.Finished = e.Checkpoint == ShardEnd || i.isSet(l.endedIn)
	if e.Owner != "" {
		e.Owner = cmp.Or(i.text(l.ownerName), e.Owner)
	}
	number, notANumber := strconv.ParseInt(i.number(l.lifeIn), 10, 64)
	switch {
	case l.life == endsInRFC3339:
		e.Until = parseEnd(i.text(l.lifeIn))
	case notANumber != nil:
	case l.life == endsInMillis:
		e.Until = time.UnixMilli(number)
	case l.life == updatedInNanos:
		e.Until = time.Unix(0, number).Add(KinsumerLease)
	case l.life == counter:
		e.Counter = i.number(l.lifeIn)
	}
	return e, true
}

// parseEnd is zero only for text that is no time. The Go KCL writes the zero time for a lease that it never had.
func parseEnd(text string) time.Time {
	end, err := time.Parse(time.RFC3339Nano, text)
	if err == nil && end.IsZero() {
		return time.Unix(0, 0)
	}
	return end
}

func (l *Layout) applicationOf(i Item, stream string) (application string, ofStream bool) {
	scope := i.text(l.scope)
	switch {
	case scope == "":
		return "", true
	case l.separator != "":
		return strings.CutSuffix(scope, l.separator+stream)
	default: // a name, an ARN, or "account:stream:epoch"
		return scope, arns.Name(scope) == stream || !strings.HasPrefix(scope, "arn:") && slices.Contains(strings.Split(scope, ":"), stream)
	}
}

// MayBeOfAnotherStream reports whether the entry's application could also end with the first words of a stream's name.
func (l *Layout) MayBeOfAnotherStream(e Entry) bool {
	return l.separator != "" && strings.Contains(e.Application, l.separator)
}

func (i Item) number(name string) string {
	if n, _ := i[name].(*types.AttributeValueMemberN); n != nil {
		return n.Value
	}
	return ""
}

// isSet is for a flag, or a time that is null until something has happened.
func (i Item) isSet(name string) bool {
	flag, _ := i[name].(*types.AttributeValueMemberBOOL)
	return flag != nil && flag.Value || i.number(name) != ""
}
