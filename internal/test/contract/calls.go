package contract

// What probes, and the carrying over of a position, assume of single calls.

import (
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/api"
	"github.com/kclguard/kclguard/internal/harmless"
	"github.com/kclguard/kclguard/internal/lease"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

func callCases() []Case {
	return []Case{
		{"a write under an impossible condition changes nothing", impossibleWrite},
		{"a write is authorized before its condition is looked at", writeIsAuthorizedFirst},
		{"an iterator can be used twice", iteratorIsAPlace},
		{"a timestamp finds the records since then", timestampFindsRecords},
		{"a sequence number of another stream is refused", foreignSequenceNumber},
		{"a subscription is authorized before its shard is looked for", subscriptionIsAuthorizedFirst},
		{"a subscription from a timestamp finds the records since then", timestampInASubscription},
		{"a second subscription takes over", secondSubscription},
		{"a denied key fails a read that has records", keyFailsARead},
		{"a denied key fails a subscription", keyFailsASubscription},
		{"an iterator lasts five minutes", iteratorExpires},
	}
}

func (r *run) impossiblePut(key lease.Item) error {
	_, err := r.dynamodb.PutItem(r.ctx, &dynamodb.PutItemInput{TableName: &r.Table, Item: key, ConditionExpression: aws.String(harmless.Impossible)})
	return err
}

func impossibleWrite(r *run) {
	item := lease.Key("there")
	item["AssignedTo"] = item[lease.KeyName]
	_, err := r.dynamodb.PutItem(r.ctx, &dynamodb.PutItemInput{TableName: &r.Table, Item: item})
	require.NoError(r, err)
	for id, owner := range map[string]string{"there": "there", "absent": ""} {
		key, never := lease.Key(id), aws.String(harmless.Impossible)
		_, updateErr := r.dynamodb.UpdateItem(r.ctx, &dynamodb.UpdateItemInput{TableName: &r.Table, Key: key, ConditionExpression: never, UpdateExpression: aws.String("REMOVE AssignedTo")})
		_, deleteErr := r.dynamodb.DeleteItem(r.ctx, &dynamodb.DeleteItemInput{TableName: &r.Table, Key: key, ConditionExpression: never})
		for _, err := range []error{r.impossiblePut(key), updateErr, deleteErr} {
			assert.Equal(r, api.ConditionFailed, codeOf(err))
		}
		out, err := r.dynamodb.GetItem(r.ctx, &dynamodb.GetItemInput{TableName: &r.Table, Key: key, ConsistentRead: aws.Bool(true)})
		require.NoError(r, err)
		assert.Equal(r, []string{owner, owner}, []string{lease.Item(out.Item).Shard(), lease.Item(out.Item).Owner()})
	}
}

func writeIsAuthorizedFirst(r *run) {
	r.deny("dynamodb:PutItem")
	assert.Equal(r, guardtest.MissingPermission, codeOf(r.impossiblePut(lease.Key("absent"))))
}

func iteratorIsAPlace(r *run) {
	iterator := r.tipBefore("twice")
	for range 2 {
		record, err := r.firstRecord(iterator)
		require.NoError(r, err)
		assert.Equal(r, "twice", string(record.Data))
	}
}

func timestampFindsRecords(r *run) {
	want, err := r.firstRecord(r.tipBefore("since"))
	require.NoError(r, err)
	assert.Less(r, time.Since(*want.ApproximateArrivalTimestamp).Abs(), time.Minute)

	out, err := r.kinesis.GetShardIterator(r.ctx, &kinesis.GetShardIteratorInput{
		StreamName: &r.Stream, ShardId: firstShard, ShardIteratorType: types.ShardIteratorTypeAtTimestamp, Timestamp: aws.Time(want.ApproximateArrivalTimestamp.Add(-time.Millisecond)),
	})
	require.NoError(r, err)
	got, err := r.firstRecord(out.ShardIterator)
	require.NoError(r, err)
	assert.False(r, got.ApproximateArrivalTimestamp.After(*want.ApproximateArrivalTimestamp))
}

func foreignSequenceNumber(r *run) {
	r.needs(r.Foreign != "", "a second stream")
	_, err := r.kinesis.GetShardIterator(r.ctx, &kinesis.GetShardIteratorInput{
		StreamName: &r.Stream, ShardId: firstShard, ShardIteratorType: types.ShardIteratorTypeAfterSequenceNumber,
		StartingSequenceNumber: &r.Foreign,
	})
	assert.Equal(r, "InvalidArgumentException", codeOf(err))
}

func subscriptionIsAuthorizedFirst(r *run) {
	r.needs(r.ConsumerARN != "", "fan-out")
	_, err := r.subscribe(aws.String(harmless.NoSuchShard), latest)
	assert.True(r, harmless.OnlyTheShardIsMissing(err), "%v", err)
	r.deny("kinesis:SubscribeToShard")
	_, err = r.subscribe(aws.String(harmless.NoSuchShard), latest)
	assert.Equal(r, guardtest.MissingPermission, codeOf(err))
}

func timestampInASubscription(r *run) {
	r.needs(r.ConsumerARN != "", "fan-out")
	want, err := r.firstRecord(r.tipBefore("since"))
	require.NoError(r, err)

	from := want.ApproximateArrivalTimestamp.Add(-time.Millisecond)
	for e := range r.subscription(types.StartingPosition{Type: types.ShardIteratorTypeAtTimestamp, Timestamp: &from}).Events() {
		if event, isBatch := e.(*types.SubscribeToShardEventStreamMemberSubscribeToShardEvent); isBatch && len(event.Value.Records) > 0 {
			assert.False(r, event.Value.Records[0].ApproximateArrivalTimestamp.After(*want.ApproximateArrivalTimestamp))
			return
		}
	}
	assert.Fail(r, "the subscription has ended with no record")
}

func secondSubscription(r *run) {
	r.needs(r.ConsumerARN != "", "fan-out")
	first, began := r.subscription(latest), time.Now()
	second := r.subscription(latest)
	_, _ = awstest.Drain(first)
	assert.Less(r, time.Since(began), 2*time.Minute, "the first has not lasted its five minutes")
	assert.NotNil(r, <-second.Events())
}

func keyFailsARead(r *run) {
	r.needs(r.Encrypted, "a KMS key")
	iterator := r.tip()
	r.deny("kms:Decrypt")
	_, err := r.read(iterator)
	r.Log("a read with no records, under a denied key, has the error:", err) // the rule allows for either answer
	r.eventually(10*time.Minute, "the read was denied", func() bool {        // Kinesis caches its data keys
		_, err := r.firstRecord(r.tipBefore("secret"))
		return codes.Default().Classify(err).Kind == codes.KMS
	})
}

func (r *run) tipBefore(data string) *string {
	iterator := r.tip()
	require.NoError(r, r.Put(data))
	return iterator
}

func keyFailsASubscription(r *run) {
	r.needs(r.Encrypted && r.ConsumerARN != "", "a KMS key and fan-out")
	r.deny("kms:Decrypt")
	r.eventually(20*time.Minute, "the subscription was denied", func() bool {
		out, err := r.subscribe(firstShard, latest)
		if err == nil {
			require.NoError(r, r.Put("secret"))
			_, err = awstest.Drain(out.GetStream())
		}
		return codes.Default().Classify(err).Kind == codes.KMS
	})
}

func iteratorExpires(r *run) {
	r.needs(!r.Hurried, "five minutes")
	iterator, issued := r.tip(), time.Now()
	r.eventually(7*time.Minute, "the iterator expired", func() bool {
		_, err := r.read(iterator)
		return codeOf(err) == "ExpiredIteratorException"
	})
	assert.Greater(r, time.Since(issued), 5*time.Minute-10*time.Second)
}
