// Package api has the names from AWS's API that mean something to the rules.
package api

// The operations that mean more than their role.
const (
	ListShards       = "ListShards"
	GetShardIterator = "GetShardIterator"
	GetRecords       = "GetRecords"
	SubscribeToShard = "SubscribeToShard"
	GetItem          = "GetItem"
	PutItem          = "PutItem"
)

// The error codes that are part of a consumer's normal work.
const (
	// ExpiredIterator answers a read that comes too long after the last.
	ExpiredIterator = "ExpiredIteratorException"
	// InUse ends a subscription that another has taken over, and refuses to create a table that exists.
	InUse = "ResourceInUseException"
	// NotFound is for a stream, a shard, a consumer or a table that does not exist.
	NotFound = "ResourceNotFoundException"
	// ConditionFailed proves that a write is allowed, since DynamoDB looks at a condition only after authorizing.
	ConditionFailed = "ConditionalCheckFailedException"
)
