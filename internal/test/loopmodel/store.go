package loopmodel

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

const saveEvery = time.Minute

// store keeps checkpoints in memory, and saves them on a timer. None of its calls can be cancelled.
type store struct {
	client    *dynamodb.Client
	table     string
	namespace string
	updates   bool

	mu      sync.Mutex
	unsaved map[string]string // by shard
}

// CreateTable creates the store's table, which harlow expects to be there.
func CreateTable(ctx context.Context, client *dynamodb.Client, name string) error {
	_, err := client.CreateTable(ctx, &dynamodb.CreateTableInput{
		TableName:   &name,
		BillingMode: types.BillingModePayPerRequest,
		KeySchema: []types.KeySchemaElement{
			{AttributeName: aws.String("namespace"), KeyType: types.KeyTypeHash},
			{AttributeName: aws.String("shard_id"), KeyType: types.KeyTypeRange},
		},
		AttributeDefinitions: []types.AttributeDefinition{
			{AttributeName: aws.String("namespace"), AttributeType: types.ScalarAttributeTypeS},
			{AttributeName: aws.String("shard_id"), AttributeType: types.ScalarAttributeTypeS},
		},
	})
	return err
}

func (s *store) keyOf(shard string) map[string]types.AttributeValue {
	return map[string]types.AttributeValue{
		"namespace": &types.AttributeValueMemberS{Value: s.namespace},
		"shard_id":  &types.AttributeValueMemberS{Value: shard},
	}
}

// load returns the saved checkpoint, or nothing.
func (s *store) load(shard string) (string, error) {
	out, err := s.client.GetItem(context.Background(), &dynamodb.GetItemInput{TableName: &s.table, Key: s.keyOf(shard), ConsistentRead: aws.Bool(true)})
	if err != nil {
		return "", err
	}
	if checkpoint, found := out.Item["sequence_number"].(*types.AttributeValueMemberS); found {
		return checkpoint.Value, nil
	}
	return "", nil
}

func (s *store) note(shard, checkpoint string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsaved[shard] = checkpoint
}

// save stops at its first error and, like harlow, tells nobody.
func (s *store) save() {
	s.mu.Lock()
	unsaved := maps.Clone(s.unsaved)
	s.mu.Unlock()

	for _, shard := range slices.Sorted(maps.Keys(unsaved)) {
		if err := s.write(shard, unsaved[shard]); err != nil {
			return
		}
		s.mu.Lock()
		if s.unsaved[shard] == unsaved[shard] {
			delete(s.unsaved, shard)
		}
		s.mu.Unlock()
	}
}

func (s *store) write(shard, checkpoint string) error {
	value := &types.AttributeValueMemberS{Value: checkpoint}
	if s.updates {
		_, err := s.client.UpdateItem(context.Background(), &dynamodb.UpdateItemInput{
			TableName:                 &s.table,
			Key:                       s.keyOf(shard),
			UpdateExpression:          aws.String("SET sequence_number = :last"),
			ExpressionAttributeValues: map[string]types.AttributeValue{":last": value},
		})
		return err
	}
	item := s.keyOf(shard)
	item["sequence_number"] = value
	_, err := s.client.PutItem(context.Background(), &dynamodb.PutItemInput{TableName: &s.table, Item: item})
	return err
}
