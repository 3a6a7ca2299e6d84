package tap

// This file shows the scope what tells it the consumer's stream and tables.

import (
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/lease"
)

// showRequest is called before the call gets its name. An old worker's late calls teach nothing.
func (o *Observer) showRequest(req *request, in middleware.InitializeInput) {
	consumer := o.cfg.Scope
	switch {
	case req.token != nil || o.cfg.Worker.Ended():
	case req.call.IsStreamRead():
		consumer.NoteRead(req.resource)
		if req.call.Operation == "ListShards" {
			consumer.NoteListing(consumer.NameStream(req.resource))
		}
	case req.call.Service == detector.DynamoDB && consumer.WantsSigns(req.resource.Name):
		consumer.NoteSign(req.resource.Name, signOf(in, consumer.Stream()))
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
func (o *Observer) showItems(table string, items []map[string]types.AttributeValue) {
	consumer := o.cfg.Scope
	if len(items) == 0 || o.cfg.Worker.Ended() || !consumer.WantsSigns(table) {
		return
	}
	sign := fact.NoSign
	for _, item := range items {
		sign = max(sign, lease.Item(item).RowSign(consumer.Stream()))
	}
	consumer.NoteSign(table, sign)
}
