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
func (t *Tap) tellRows(call detector.Call, in middleware.InitializeInput, out middleware.InitializeOutput, err error) {
	switch p := in.Parameters.(type) {
	case *dynamodb.PutItemInput:
		t.tellWrite(call, lease.Item(p.Item).Row(t.cfg.Judge.Stream()), err)
	case *dynamodb.UpdateItemInput:
		t.tellWrite(call, lease.UpdatedRow(p, t.cfg.Judge.Stream()), err)
	case *dynamodb.GetItemInput:
		if row := lease.Item(p.Key).Row(t.cfg.Judge.Stream()); row.HoldsCheckpoints {
			t.tellRow(call, fact.CheckpointAskedFor, row)
		}
	}

	var items []map[string]types.AttributeValue
	if query, _ := out.Result.(*dynamodb.QueryOutput); query != nil {
		items = query.Items
	}
	if scan, _ := out.Result.(*dynamodb.ScanOutput); scan != nil {
		items = scan.Items
	}
	t.showItems(call.Name, items)
	for _, item := range items {
		if row := lease.Item(item).Row(t.cfg.Judge.Stream()); row.Claims || row.Releases {
			t.tellRow(call, fact.RowRead, row)
		}
	}
}

func (t *Tap) tellWrite(call detector.Call, row lease.Row, err error) {
	switch {
	case row.Releases:
		t.tellRow(call, fact.RowReleased, row)
	case err == nil && row.Claims:
		t.tellRow(call, fact.RowClaimed, row)
	case err == nil:
		t.tellRow(call, fact.RowSaved, row)
	case row.Claims && errors.As(err, new(*types.ConditionalCheckFailedException)):
		t.tellRow(call, fact.RowReleased, row)
	default:
		t.tellRow(call, fact.RowMissed, row)
	}
}

func (t *Tap) tellRow(call detector.Call, event fact.Event, row lease.Row) {
	if row.Shard != "" {
		t.tell(call, row.Shard, fact.Observation{Event: event, Lease: fact.Lease{Owner: row.Owner, Checkpoint: row.Checkpoint}})
	}
}
