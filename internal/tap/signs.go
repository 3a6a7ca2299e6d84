package tap

// This file shows the scope what tells it the consumer's tables.

import (
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/lease"
)

// showRequest is called on the goroutine of the call. An old worker's late calls teach nothing.
func (t *Tap) showRequest(call detector.Call, in middleware.InitializeInput) {
	if t.worker.Ended() {
		return
	}
	consumer := t.cfg.Judge.Scope
	if list, _ := in.Parameters.(*kinesis.ListShardsInput); list != nil && list.NextToken == nil {
		consumer.NoteListing(call.Name)
	}
	if table := arns.Name(call.Name); call.Service == detector.DynamoDB && consumer.WantsSigns(table) {
		consumer.NoteSign(table, signOf(in, consumer.Stream()))
	}
}

func signOf(in middleware.InitializeInput, stream string) fact.Sign {
	switch p := in.Parameters.(type) {
	case *dynamodb.GetItemInput:
		return lease.Item(p.Key).KeySign(stream)
	case *dynamodb.UpdateItemInput:
		return lease.Item(p.Key).KeySign(stream)
	case *dynamodb.PutItemInput:
		return lease.Item(p.Item).RowSign(stream)
	case *dynamodb.QueryInput:
		return lease.IndexSign(aws.ToString(p.IndexName))
	default:
		return fact.NoSign
	}
}

// showItems is for a standby, which may only ever list its table.
func (t *Tap) showItems(table string, items []map[string]types.AttributeValue) {
	consumer := t.cfg.Judge.Scope
	if len(items) == 0 || t.worker.Ended() || !consumer.WantsSigns(table) {
		return
	}
	sign := fact.NoSign
	for _, item := range items {
		sign = max(sign, lease.Item(item).RowSign(consumer.Stream()))
	}
	consumer.NoteSign(table, sign)
}
