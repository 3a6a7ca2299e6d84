// Package ddb stands in for harlow/kinesis-consumer/store/ddb.
package ddb

import "github.com/aws/aws-sdk-go-v2/service/dynamodb"

type Option struct{}

type Store interface{ Shutdown() error }

var (
	New              func(application, table string, _ ...Option) (Store, error)
	WithDynamoClient func(*dynamodb.Client) Option
)
