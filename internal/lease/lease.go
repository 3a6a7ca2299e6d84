// Package lease reads the items of the Go KCL's lease table, and of other libraries' tables.
package lease

import (
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/kclguard/kclguard/internal/fact"
)

// KeyName is the table's only key attribute, a string.
const KeyName = "ShardID"

// Item is an item or a key. For one that is no lease, every answer is empty.
type Item map[string]types.AttributeValue

// Key returns the key of a shard's lease.
func Key(shard string) Item { return Item{KeyName: &types.AttributeValueMemberS{Value: shard}} }

// Shard returns the ID of the lease's shard.
func (i Item) Shard() string {
	if i[bento.scope] != nil { // its rows have the same name for the shard
		return ""
	}
	return i.text(KeyName)
}

// Owner returns the name of the worker that holds the lease.
func (i Item) Owner() string { return i.text(GoKCL.owner) }

// Checkpoint returns how far the shard has been processed.
func (i Item) Checkpoint() string { return i.text(GoKCL.checkpoint) }

// Lease returns what the rules need of the item.
func (i Item) Lease() fact.Lease {
	return fact.Lease{Owner: i.Owner(), Checkpoint: i.Checkpoint(), Timeout: i.text(GoKCL.lifeIn)}
}

// IsClaim reports whether the item asks the owner to give the lease up. A worker
// writes such an item under the owner's name, and not its own.
func (i Item) IsClaim() bool { return i["ClaimRequest"] != nil }

// Releases reports whether an update of a lease gives it up. The KCL's is "remove AssignedTo".
// One that sets is some other write.
func Releases(update *dynamodb.UpdateItemInput) bool {
	verb, _, _ := strings.Cut(aws.ToString(update.UpdateExpression), " ")
	return !strings.EqualFold(verb, "SET")
}

// KeysOf returns the names of a table's keys, the partition key first.
func KeysOf(table *types.TableDescription) (keys []string) {
	for _, key := range table.KeySchema {
		if key.KeyType == types.KeyTypeHash {
			keys = slices.Insert(keys, 0, aws.ToString(key.AttributeName))
		} else {
			keys = append(keys, aws.ToString(key.AttributeName))
		}
	}
	return keys
}

func (i Item) text(name string) string {
	if s, _ := i[name].(*types.AttributeValueMemberS); s != nil {
		return s.Value
	}
	return ""
}
