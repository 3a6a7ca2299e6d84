package watch_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/smithy-go/middleware"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/cmd/kclguard/internal/source"
	"github.com/kclguard/kclguard/cmd/kclguard/internal/watch"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/sdkconfig"
	"github.com/kclguard/kclguard/internal/test/awstest"
)

const (
	interval = 30 * time.Second
	app      = awstest.LeaseTable

	lagSeconds  = "kclguard_lag_seconds"
	position    = "kclguard_shard_position_timestamp_seconds"
	moved       = "kclguard_shard_moved_timestamp_seconds"
	reading     = "kclguard_shard_reading"
	shardsOpen  = "kclguard_shards_open"
	lastSuccess = "kclguard_watch_last_success_timestamp_seconds"
)

var (
	id   = awstest.ShardID
	pass = awstest.Pass
)

// account has a stream, and tables that the test writes as a consumer would.
type account struct {
	*guardtest.Backend
	tb       testing.TB
	kinesis  *kinesis.Client
	dynamoDB *dynamodb.Client

	// The rest is the watcher's.
	network  *guardtest.Client
	calls    *calls
	log      awstest.Log
	watcher  *watch.Watcher
	registry *prometheus.Registry
	stop     func()
}

func newAccount(tb testing.TB, shards int) *account {
	a := &account{Backend: guardtest.NewRealisticBackend(), tb: tb, calls: &calls{}, stop: func() {}}
	a.AddStream(awstest.Stream, shards)
	a.kinesis = kinesis.NewFromConfig(a.Config())
	a.dynamoDB = dynamodb.NewFromConfig(a.Config())
	a.network = guardtest.NewClient(a.Backend)
	return a
}

// scenario has the Go KCL's table.
func scenario(t *testing.T, shards int, test func(*testing.T, *account)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		a := newAccount(t, shards)
		defer func() { a.stop() }()
		a.createTable(app, "ShardID")
		test(t, a)
	})
}

func (a *account) createTable(name string, keys ...string) {
	awstest.CreateTable(a.tb, a.dynamoDB, name, keys...)
}

// write puts a row. A value that begins with # is a number.
func (a *account) write(table string, row map[string]string) {
	item := map[string]types.AttributeValue{}
	for name, value := range row {
		item[name] = &types.AttributeValueMemberS{Value: value}
		if number, isNumber := strings.CutPrefix(value, "#"); isNumber {
			item[name] = &types.AttributeValueMemberN{Value: number}
		}
	}
	_, err := a.dynamoDB.PutItem(a.tb.Context(), &dynamodb.PutItemInput{TableName: &table, Item: item})
	require.NoError(a.tb, err)
}

func (a *account) lease(table string, shard int, checkpoint string, lasts time.Duration) {
	a.write(table, map[string]string{
		"ShardID": id(shard), "AssignedTo": "pod", "Checkpoint": checkpoint, "LeaseTimeout": time.Now().Add(lasts).Format(time.RFC3339),
	})
}

func (a *account) save(shard int, checkpoint string) { a.lease(app, shard, checkpoint, 1000*time.Hour) }

// records puts that many, and returns their sequence numbers.
func (a *account) records(shard, count int) (numbers []string) {
	in := &kinesis.GetShardIteratorInput{StreamName: aws.String(awstest.Stream), ShardId: aws.String(id(shard)), ShardIteratorType: "LATEST"}
	opened, err := a.kinesis.GetShardIterator(a.tb.Context(), in)
	require.NoError(a.tb, err)
	a.PutTo(awstest.Stream, id(shard), make([]string, count)...)
	for iterator := opened.ShardIterator; len(numbers) < count; {
		read, err := a.kinesis.GetRecords(a.tb.Context(), &kinesis.GetRecordsInput{ShardIterator: iterator})
		require.NoError(a.tb, err)
		for _, r := range read.Records {
			numbers = append(numbers, *r.SequenceNumber)
		}
		iterator = read.NextShardIterator
	}
	return numbers
}

func (a *account) record(shard int) string { return a.records(shard, 1)[0] }

// newWatcher takes names of tables, or "table/application".
func (a *account) newWatcher(tables ...string) {
	cfg := sdkconfig.With(awstest.Config(a.network), a.calls.attach)
	cfg.RetryMaxAttempts = 1
	config := watch.Config{Interval: interval, Timeout: interval, MaxLag: 15 * time.Minute, Logger: slog.New(slog.NewTextHandler(&a.log, nil))}
	for _, table := range tables {
		name, application, _ := strings.Cut(table, "/")
		stream := source.Stream{Client: kinesis.NewFromConfig(cfg), Name: awstest.Stream, Command: "watch"}
		config.Tables = append(config.Tables, source.Table{Client: dynamodb.NewFromConfig(cfg), Stream: stream, Name: name, Application: application})
	}
	a.watcher = watch.New(config)
	a.registry = prometheus.NewRegistry()
	a.registry.MustRegister(a.watcher)
}

// watch starts a watcher in place of any other, and returns a second later.
func (a *account) watch(tables ...string) {
	a.stop()
	a.newWatcher(tables...)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { a.watcher.Run(ctx) })
	a.stop = func() {
		cancel()
		running.Wait()
	}
	pass(time.Second)
}

// values returns the series of a metric that have all of these values among their labels.
func (a *account) values(metric string, labels ...string) (values []float64) {
	families, err := a.registry.Gather()
	require.NoError(a.tb, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			matches := family.GetName() == metric
			for _, label := range labels {
				matches = matches && strings.Contains(m.String(), `"`+label+`"`)
			}
			if matches {
				values = append(values, m.GetGauge().GetValue())
			}
		}
	}
	return values
}

func (a *account) value(metric string, labels ...string) float64 {
	a.tb.Helper()
	values := a.values(metric, labels...)
	require.Len(a.tb, values, 1, "%s %s", metric, labels)
	return values[0]
}

// age is for a timestamp.
func (a *account) age(metric string, labels ...string) time.Duration {
	a.tb.Helper()
	return time.Since(time.UnixMilli(int64(a.value(metric, labels...) * 1000)))
}

// oldAge is that from which a read counts as one of an old record.
const oldAge = 5 * interval

// calls counts the watcher's.
type calls struct {
	mu sync.Mutex
	tally
}

type tally struct {
	all, reads int
	oldRecords int // the reads that have returned one
}

// take returns the counts since it was last called.
func (c *calls) take() tally {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := c.tally
	c.tally = tally{}
	return taken
}

func (c *calls) attach(stack *middleware.Stack) error {
	return stack.Initialize.Add(c, middleware.Before)
}

func (*calls) ID() string { return "count" }

func (c *calls) HandleInitialize(
	ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	out, metadata, err := next.HandleInitialize(ctx, in)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all++
	if read, isRead := out.Result.(*kinesis.GetRecordsOutput); isRead && err == nil {
		c.reads++
		if len(read.Records) > 0 && time.Since(*read.Records[0].ApproximateArrivalTimestamp) > oldAge {
			c.oldRecords++
		}
	}
	return out, metadata, err
}
