package preflight

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/harmless"
	"github.com/kclguard/kclguard/internal/lease"
)

// The probes of the table of harlow's consumer groups.

// harlowKey fits its checkpoint table too.
func harlowKey() lease.Item {
	id := &types.AttributeValueMemberS{Value: probeID}
	return lease.Item{"namespace": id, "shard_id": id}
}

func (p *prober) onGroup(operation string) detector.Call {
	return detector.Call{Service: detector.DynamoDB, Operation: operation, Name: arns.Name(p.consumer.ConsumerGroupTable)}
}

func (p *prober) queryGroup(ctx context.Context) Result {
	_, err := p.dynamodb.Query(ctx, &dynamodb.QueryInput{
		TableName: &p.consumer.ConsumerGroupTable, Limit: aws.Int32(1), KeyConditionExpression: aws.String("#key = :key"),
		ExpressionAttributeNames: map[string]string{"#key": "namespace"}, ExpressionAttributeValues: lease.Item{":key": harlowKey()["namespace"]},
	})
	return p.judgeItem(p.onGroup("Query"), err, "")
}

func (p *prober) putToGroup(ctx context.Context) Result {
	_, err := p.dynamodb.PutItem(ctx, &dynamodb.PutItemInput{
		TableName: &p.consumer.ConsumerGroupTable, Item: harlowKey(), ConditionExpression: aws.String(harmless.Impossible),
	})
	return p.judgeItem(p.onGroup("PutItem"), err, api.ConditionFailed)
}

func (p *prober) updateGroup(ctx context.Context) Result {
	_, err := p.dynamodb.UpdateItem(ctx, &dynamodb.UpdateItemInput{
		TableName: &p.consumer.ConsumerGroupTable, Key: harlowKey(), ConditionExpression: aws.String(harmless.Impossible), UpdateExpression: aws.String("REMOVE lease_owner"),
	})
	return p.judgeItem(p.onGroup("UpdateItem"), err, api.ConditionFailed)
}
