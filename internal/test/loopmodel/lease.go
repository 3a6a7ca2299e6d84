package loopmodel

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

const renewEvery = 20 * time.Second

// keepLease renews a shard's lease until the shard is done, whatever becomes of its reader. It ignores errors.
func (l *loop) keepLease(ctx context.Context, shard string, done <-chan struct{}) {
	for {
		_, _ = l.store.client.UpdateItem(ctx, &dynamodb.UpdateItemInput{
			TableName: &l.Table,
			Key: map[string]types.AttributeValue{
				"namespace": &types.AttributeValueMemberS{Value: "app#" + l.Stream},
				"shard_id":  &types.AttributeValueMemberS{Value: "LEASE#" + shard},
			},
			UpdateExpression:          aws.String("SET lease_owner = :me"),
			ExpressionAttributeValues: map[string]types.AttributeValue{":me": &types.AttributeValueMemberS{Value: "loop"}},
		})
		select {
		case <-time.After(renewEvery):
		case <-done:
			return
		case <-ctx.Done():
			return
		}
	}
}
