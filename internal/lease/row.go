package lease

// This file reads other libraries' calls for the guard. They show less than the Go KCL's: at most
// whose a shard is, and its checkpoint.

import (
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
)

// Row is what an item or a write says of a shard. Its Shard is empty if it is none of a layout's.
type Row struct {
	Shard, Owner, Checkpoint string
	// Claims is set if the writer has the shard, and Releases if it gives it up.
	Claims, Releases bool
	// HoldsCheckpoints is set if the row is where the shard's checkpoint goes.
	HoldsCheckpoints bool
}

// layoutOf returns nil for an item that is no other library's row of the stream.
func (i Item) layoutOf(stream string) (_ *Layout, shard string) {
	if i.Shard() != "" {
		return nil, ""
	}
	for _, l := range followed {
		shard := l.shardOf(i)
		if _, ofStream := l.applicationOf(i, stream); shard != "" && ofStream {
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
	case l.life == endsInMillis && assigned(expression, l.lifeIn) != "":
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
