// Package consumer stands in for harlow/kinesis-consumer.
package consumer

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/kclguard/kclguard/internal/test/snippets/testdata/standins/ddb"
)

type (
	Option struct{}
	Record struct{}
)

type Consumer interface {
	Scan(context.Context, func(*Record) error) error
}

var (
	New                   func(stream string, _ ...Option) (Consumer, error)
	WithClient            func(*kinesis.Client) Option
	WithStore             func(ddb.Store) Option
	WithShardIteratorType func(string) Option
)
