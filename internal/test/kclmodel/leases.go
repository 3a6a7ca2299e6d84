package kclmodel

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

var errNotOurs = errors.New("another worker holds or has claimed the lease")

type shard struct {
	id, parent string

	mu sync.Mutex
	b  belief
}

// belief is what a worker remembers of a lease.
type belief struct {
	owner, checkpoint string
	timeout           time.Time
}

func (s *shard) belief() belief { return s.believe(func(*belief) {}) }

func (s *shard) believe(change func(*belief)) belief {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.b)
	return s.b
}

type item = map[string]types.AttributeValue

// texts makes an item of names and values in turn, and leaves empty values out.
func texts(pairs ...string) item {
	it := item{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			it[pairs[i]] = &types.AttributeValueMemberS{Value: pairs[i+1]}
		}
	}
	return it
}

func text(it item, name string) string {
	if s, ok := it[name].(*types.AttributeValueMemberS); ok {
		return s.Value
	}
	return ""
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

func timeoutOf(it item) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, text(it, "LeaseTimeout"))
	return t
}

func (s *shard) item(b belief) item {
	return texts("ShardID", s.id, "ParentShardId", s.parent, "AssignedTo", b.owner, "Checkpoint", b.checkpoint, "LeaseTimeout", stamp(b.timeout))
}

// ensureTable takes any error for a missing table, as the KCL does.
func (w *Worker) ensureTable() error {
	if _, err := w.dynamodb.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &w.LeaseTable}); err == nil {
		return nil
	}
	_, err := w.dynamodb.CreateTable(ctx, &dynamodb.CreateTableInput{
		TableName:             &w.LeaseTable,
		KeySchema:             []types.KeySchemaElement{{AttributeName: aws.String("ShardID"), KeyType: types.KeyTypeHash}},
		AttributeDefinitions:  []types.AttributeDefinition{{AttributeName: aws.String("ShardID"), AttributeType: types.ScalarAttributeTypeS}},
		ProvisionedThroughput: &types.ProvisionedThroughput{ReadCapacityUnits: aws.Int64(10), WriteCapacityUnits: aws.Int64(10)},
	})
	return err
}

func (w *Worker) get(s *shard) (item, error) {
	out, err := w.dynamodb.GetItem(ctx, &dynamodb.GetItemInput{TableName: &w.LeaseTable, Key: texts("ShardID", s.id), ConsistentRead: aws.Bool(true)})
	if err != nil {
		return nil, err
	}
	return out.Item, nil
}

func (w *Worker) put(it item, condition string, values item) error {
	in := &dynamodb.PutItemInput{TableName: &w.LeaseTable, Item: it, ExpressionAttributeValues: values}
	if condition != "" {
		in.ConditionExpression = &condition
	}
	_, err := w.dynamodb.PutItem(ctx, in)
	return err
}

// fetch learns from a lease that has a checkpoint. As the KCL, it believes the name
// on it, even its own.
func (w *Worker) fetch(s *shard) (found bool, _ error) {
	it, err := w.get(s)
	if it["Checkpoint"] == nil {
		return false, err
	}
	s.believe(func(b *belief) {
		*b = belief{cmp.Or(text(it, "AssignedTo"), b.owner), text(it, "Checkpoint"), timeoutOf(it)}
	})
	return true, nil
}

// take takes or renews a lease.
func (w *Worker) take(s *shard) error {
	until := time.Now().Add(w.Lease)
	it, err := w.get(s)
	if err != nil {
		return err
	}
	b, owner, claimant := s.belief(), text(it, "AssignedTo"), text(it, "ClaimRequest")
	claimsHold := w.Steal && (b.timeout.IsZero() || time.Since(b.timeout) <= 2*w.Sync)
	live := owner != "" && owner != w.WorkerID && time.Now().Before(timeoutOf(it))
	if claimsHold && claimant != "" && claimant != w.WorkerID || live && (claimsHold || !w.Steal) {
		return errNotOurs
	}
	condition, values := "attribute_not_exists(AssignedTo)", item(nil)
	if owner != "" {
		condition = "ShardID = :id AND AssignedTo = :assigned_to AND LeaseTimeout = :lease_timeout"
		values = texts(":id", s.id, ":assigned_to", owner, ":lease_timeout", text(it, "LeaseTimeout"))
	}
	if err := w.put(s.item(belief{w.WorkerID, b.checkpoint, until}), condition, values); err != nil {
		return err
	}
	s.believe(func(b *belief) { b.owner, b.timeout = w.WorkerID, until })
	return nil
}

// save remembers a checkpoint even if the write fails. As the KCL, it writes with no
// condition, over any peer's name.
func (w *Worker) save(s *shard, checkpoint string) error {
	return w.put(s.item(s.believe(func(b *belief) { b.checkpoint = checkpoint })), "", nil)
}

// release is tried once. As the KCL, it leaves its name on the lease if that fails.
func (w *Worker) release(s *shard) {
	s.believe(func(b *belief) { b.owner = "" })
	_, _ = w.dynamodb.UpdateItem(ctx, &dynamodb.UpdateItemInput{
		TableName: &w.LeaseTable, Key: texts("ShardID", s.id), UpdateExpression: aws.String("remove AssignedTo"),
		ConditionExpression: aws.String("AssignedTo = :assigned_to"), ExpressionAttributeValues: texts(":assigned_to", w.WorkerID),
	})
}

func (w *Worker) forget(s *shard) {
	_, _ = w.dynamodb.DeleteItem(ctx, &dynamodb.DeleteItemInput{TableName: &w.LeaseTable, Key: texts("ShardID", s.id)})
}

// scan learns every lease's owner. As the KCL, it believes a name that an earlier
// worker with the same ID has left.
func (w *Worker) scan() error {
	if time.Since(w.lastScan) < w.Sync {
		return nil
	}
	w.lastScan = time.Now()
	out, err := w.dynamodb.Scan(ctx, &dynamodb.ScanInput{
		TableName: &w.LeaseTable, Select: types.SelectSpecificAttributes, ProjectionExpression: aws.String("ShardID,AssignedTo,Checkpoint"),
	})
	if err != nil {
		return err
	}
	for _, it := range out.Items {
		if s := w.shards[text(it, "ShardID")]; s != nil && it["AssignedTo"] != nil && it["Checkpoint"] != nil {
			s.believe(func(b *belief) { b.owner, b.checkpoint = text(it, "AssignedTo"), text(it, "Checkpoint") })
		}
	}
	return nil
}

// claim asks a lease's owner to let go, by a write under the owner's name.
func (w *Worker) claim(s *shard) error {
	if _, err := w.fetch(s); err != nil {
		return err
	}
	b := s.belief()
	it := s.item(b)
	it["ClaimRequest"] = &types.AttributeValueMemberS{Value: w.WorkerID}
	return w.put(it, "LeaseTimeout = :lease_timeout AND attribute_not_exists(ClaimRequest) AND AssignedTo = :assigned_to AND Checkpoint = :checkpoint",
		texts(":lease_timeout", stamp(b.timeout), ":assigned_to", b.owner, ":checkpoint", b.checkpoint))
}
