// Package checkpoint stands in for vmware-go-kcl-v2/clientlibrary/checkpoint.
package checkpoint

import (
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/kclguard/kclguard/internal/test/snippets/testdata/standins/kclconfig"
)

type Checkpointer interface {
	WithDynamoDB(*dynamodb.Client) Checkpointer
}

var NewDynamoCheckpoint func(*kclconfig.Config) Checkpointer
