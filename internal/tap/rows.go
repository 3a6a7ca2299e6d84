package tap

import (
	"errors"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
	"github.com/kclguard/kclguard/internal/lease"
)

// tellRows tells what a call shows of the tables of a library other than the Go KCL.
func (o *Observer) tellRows(seen *fact.Observation, in middleware.InitializeInput, out middleware.InitializeOutput, err error) {
	switch call := in.Parameters.(type) {
	case *dynamodb.PutItemInput:
		o.tellWrite(seen, lease.Item(call.Item).Row(o.cfg.Scope.Stream()), err)
	case *dynamodb.UpdateItemInput:
		o.tellWrite(seen, lease.UpdatedRow(call, o.cfg.Scope.Stream()), err)
	case *dynamodb.GetItemInput:
		if row := lease.Item(call.Key).Row(o.cfg.Scope.Stream()); row.HoldsCheckpoints {
			o.tellRow(seen, fact.CheckpointAskedFor, row)
		}
	}

	var items []map[string]types.AttributeValue
	if query, _ := out.Result.(*dynamodb.QueryOutput); query != nil {
		items = query.Items
	}
	if scan, _ := out.Result.(*dynamodb.ScanOutput); scan != nil {
		items = scan.Items
	}
	o.showItems(seen.Call.Name, items)
	for _, item := range items {
		if row := lease.Item(item).Row(o.cfg.Scope.Stream()); row.Claims || row.Releases {
			o.tellRow(seen, fact.RowRead, row)
		}
	}
}

func (o *Observer) tellWrite(seen *fact.Observation, row lease.Row, err error) {
	switch {
	case row.Releases:
		o.tellRow(seen, fact.RowReleased, row)
	case err == nil && row.Claims:
		o.tellRow(seen, fact.RowClaimed, row)
	case err == nil:
		o.tellRow(seen, fact.RowSaved, row)
	case row.Claims && errors.As(err, new(*types.ConditionalCheckFailedException)):
		o.tellRow(seen, fact.RowReleased, row)
	default:
		o.tellRow(seen, fact.RowMissed, row)
	}
}

func (o *Observer) tellRow(seen *fact.Observation, event fact.Event, row lease.Row) {
	if row.Shard != "" {
		o.tell(seen, fact.Observation{
			Observation: detector.Observation{Shard: row.Shard},
			Event:       event,
			Lease:       fact.Lease{Owner: row.Owner, Checkpoint: row.Checkpoint},
		})
	}
}
