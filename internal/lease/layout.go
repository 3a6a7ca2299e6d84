package lease

// This file reads the tables of other libraries. Their rows show less than the Go KCL's leases: at
// most whose a shard is, and its checkpoint.

import (
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
)

// layout names a library's attributes. It leaves out those that the library does not have.
type layout struct {
	shard  string
	prefix string // before the shard's ID
	stream string // its value ends with the stream's name

	checkpoint string
	owner      string
	renewal    string // only the owner sets it
}

var layouts = []layout{
	// harlow/kinesis-consumer's groups, and its store, which Telegraf uses too.
	{shard: "shard_id", prefix: "LEASE#", stream: "namespace", owner: "lease_owner", renewal: "lease_expires_at"},
	{shard: "shard_id", stream: "namespace", checkpoint: "sequence_number"},
	// kinsumer.
	{shard: "Shard", checkpoint: "SequenceNumber", owner: "OwnerID"},
	// Bento and Redpanda Connect.
	{shard: KeyName, stream: bentoStream, checkpoint: "SequenceNumber", owner: "ClientID"},
}

// bentoStream tells Bento's rows from the Go KCL's, which have the same name for the shard.
const bentoStream = "StreamID"

// Row is what an item or a write says of a shard. Its Shard is empty if it is none of a layout's.
type Row struct {
	Shard, Owner, Checkpoint string
	// Claims is set if the writer has the shard, and Releases if it gives it up.
	Claims, Releases bool
	// HoldsCheckpoints is set if the row is where the shard's checkpoint goes.
	HoldsCheckpoints bool
}

// layoutOf returns nil for an item that is no other library's row of the stream.
func (i Item) layoutOf(stream string) (_ *layout, shard string) {
	if i.Shard() != "" {
		return nil, ""
	}
	for n := range layouts {
		l := &layouts[n]
		shard, found := strings.CutPrefix(i.text(l.shard), l.prefix)
		scope := i.text(l.stream)
		if found && strings.HasPrefix(shard, "shardId-") && (scope == "" || strings.HasSuffix(scope, stream)) {
			return l, shard
		}
	}
	return nil, ""
}

// Row reads a whole item, or a key.
func (i Item) Row(stream string) Row {
	l, shard := i.layoutOf(stream)
	if l == nil {
		return Row{}
	}
	owner := i.text(l.owner)
	return Row{
		Shard:            shard,
		Owner:            owner,
		Checkpoint:       i.text(l.checkpoint),
		Claims:           owner != "",
		Releases:         owner == "" && l.owner != "",
		HoldsCheckpoints: l.checkpoint != "",
	}
}

// UpdatedRow reads an update.
func UpdatedRow(update *dynamodb.UpdateItemInput, stream string) Row {
	l, shard := Item(update.Key).layoutOf(stream)
	if l == nil {
		return Row{}
	}
	expression, values := aws.ToString(update.UpdateExpression), Item(update.ExpressionAttributeValues)
	row := Row{Shard: shard, Checkpoint: values.text(assigned(expression, l.checkpoint))}
	switch owner := assigned(expression, l.owner); {
	case owner != "":
		row.Owner = values.text(owner)
		row.Claims = row.Owner != ""
		row.Releases = row.Owner == ""
	case removes(expression, l.owner):
		row.Releases = true
	case assigned(expression, l.renewal) != "":
		row.Claims = true
	}
	return row
}

// assigned returns the placeholder to which an expression sets an attribute, if it does.
func assigned(expression, attribute string) (placeholder string) {
	for clause := range strings.SplitSeq(expression, ",") {
		name, value, _ := strings.Cut(clause, " = ")
		if lastWord(name) == attribute && strings.HasPrefix(value, ":") {
			placeholder, _, _ = strings.Cut(value, " ")
			return placeholder
		}
	}
	return ""
}

func lastWord(text string) string { return text[strings.LastIndexByte(text, ' ')+1:] }

// removes knows only the form that the libraries use, in which the attribute comes first.
func removes(expression, attribute string) bool {
	removed, found := strings.CutPrefix(expression, "REMOVE ")
	return found && attribute != "" && strings.HasPrefix(removed, attribute)
}
