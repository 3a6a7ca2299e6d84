package survey_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/cmd/kclguard/internal/survey"
	"github.com/kclguard/kclguard/cmd/kclguard/internal/throttle"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

var (
	id   = awstest.ShardID
	pass = awstest.Pass
)

// account has the stream "orders" and the table "app".
type account struct {
	*guardtest.Backend
	survey.Config
	tb testing.TB
}

func newAccount(tb testing.TB, shards int, keys ...string) *account {
	a := &account{Backend: guardtest.NewRealisticBackend(), tb: tb}
	a.AddStream("orders", shards)
	cfg := throttle.RetryUntil(a.Backend.Config(), time.Now().Add(1000*time.Hour))
	a.Config = survey.Config{
		Kinesis: kinesis.NewFromConfig(cfg), DynamoDB: dynamodb.NewFromConfig(cfg),
		Stream: "orders", Table: "app", MaxLag: 15 * time.Minute, Progress: func(string, string) {},
	}
	a.createTable("app", keys...)
	return a
}

func scenario(t *testing.T, shards int, keys []string, test func(*testing.T, *account)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newAccount(t, shards, keys...)) })
}

func (a *account) createTable(name string, keys ...string) {
	awstest.CreateTable(a.tb, a.DynamoDB, name, keys...)
}

type item = map[string]types.AttributeValue

func text(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }

func number(n int64) types.AttributeValue {
	return &types.AttributeValueMemberN{Value: strconv.FormatInt(n, 10)}
}

func after(d time.Duration) types.AttributeValue {
	return text(time.Now().Add(d).Format(time.RFC3339Nano))
}

func (a *account) put(it item) { a.putTo("app", it) }

func (a *account) putTo(table string, it item) {
	_, err := a.DynamoDB.PutItem(context.Background(), &dynamodb.PutItemInput{TableName: &table, Item: it})
	require.NoError(a.tb, err)
}

// lease writes one of the Go KCL's.
func (a *account) lease(shard int, owner, checkpoint string, lasts time.Duration) {
	a.put(item{"ShardID": text(id(shard)), "AssignedTo": text(owner), "Checkpoint": text(checkpoint), "LeaseTimeout": after(lasts)})
}

// record puts one, and returns its sequence number.
func (a *account) record(shard int) string {
	opened, err := a.Kinesis.GetShardIterator(a.tb.Context(), &kinesis.GetShardIteratorInput{StreamName: &a.Stream, ShardId: aws.String(id(shard)), ShardIteratorType: "LATEST"})
	require.NoError(a.tb, err)
	a.PutTo("orders", id(shard), "a secret")
	read, err := a.Kinesis.GetRecords(a.tb.Context(), &kinesis.GetRecordsInput{ShardIterator: opened.ShardIterator})
	require.NoError(a.tb, err)
	return *read.Records[0].SequenceNumber
}

func (a *account) try() (survey.Report, error) {
	ctx, cancel := context.WithTimeout(a.tb.Context(), time.Minute)
	defer cancel()
	return survey.Run(ctx, a.Config)
}

func (a *account) run() survey.Report {
	report, err := a.try()
	require.NoError(a.tb, err)
	return report
}

// rows gives each in a few words, such as "1 unread pod-a: lease has run out".
func rows(report survey.Report) (lines []string) {
	for _, r := range report.Rows {
		n, _ := strconv.Atoi(strings.TrimPrefix(r.Shard, "shardId-"))
		line := strings.TrimSpace(fmt.Sprint(n, " ", r.State, " ", r.Owner))
		if r.Notes != nil {
			line += ": " + strings.Join(r.Notes, "; ")
		}
		lines = append(lines, line)
	}
	return lines
}
