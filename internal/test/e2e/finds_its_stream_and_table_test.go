package e2e

// Which stream and which tables are the consumer's.

import (
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/health"
	"github.com/kclguard/kclguard/internal/lease"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
)

const (
	ourStream   = "arn:aws:kinesis:us-east-1:111122223333:stream/orders"
	theirStream = "arn:aws:kinesis:us-east-1:444455556666:stream/orders"
)

// onlyTheStream is the recommended set-up for the Go KCL.
func onlyTheStream(c *kclguard.Config) {
	c.LeaseTable = ""
	c.MaxBatchTime = 0
}

func stream(nameOrARN string) func(*kclguard.Config) {
	return func(c *kclguard.Config) { c.Stream = nameOrARN }
}

func newKCL(cfg aws.Config, stream string, process func(kclmodel.Batch)) kclguard.Worker {
	return kclmodel.New(cfg, kclmodel.Config{
		Stream: stream, LeaseTable: stream + "-app", WorkerID: time.Now().String(),
		Sync: time.Minute, Lease: time.Minute, Idle: 10 * time.Second, Process: process,
	})
}

func TestOnlyTheTableWithTheLeasesStopsTheWorker(t *testing.T) {
	for table, stops := range map[string]bool{"audit": false, awstest.LeaseTable: true} {
		subtest(t, table, func(t *testing.T, r *rig) {
			r.onBackend(1)
			r.feed(10*time.Second, 1)
			run := r.run(newKCL(r.Wrap(r.aws), awstest.Stream, func(b kclmodel.Batch) {
				key := lease.Key(awstest.ShardID(0)) // the very key of a lease
				_, _ = r.clients.DynamoDB.GetItem(t.Context(), &dynamodb.GetItemInput{TableName: aws.String("audit"), Key: key})
				b.Save()
			}))
			pass(5 * time.Minute)
			r.iam.Deny(guardtest.Rule{Target: "table/" + table})
			pass(10 * time.Minute)

			assert.Equal(t, stops, run.returned())
			assert.Contains(t, r.get().Body.String(), "table/"+table)
			assert.Equal(t, []string{awstest.LeaseTable}, r.Stats().OtherTables)
			assert.Empty(t, r.Stats().LeaseTable, "a label must not change")
		}, onlyTheStream)
	}
}

func TestALeaseTableThatIsDeniedFromTheStartIsKnown(t *testing.T) {
	for _, operation := range []string{"GetItem", "DescribeTable"} {
		subtest(t, operation, func(t *testing.T, r *rig) {
			r.onBackend(1)
			allow := r.deny(operation)
			r.background(func(ctx context.Context) error {
				return r.Supervise(ctx, r.aws, func(cfg aws.Config) (kclguard.Worker, error) {
					return newKCL(cfg, awstest.Stream, kclmodel.Batch.Save), nil
				}, kclguard.SuperviseConfig{})
			})
			pass(20 * time.Minute)
			require.Equal(t, health.Failed, r.state())
			assert.Equal(t, "dynamodb:"+operation, r.Status().Failure.Action)

			allow()
			pass(time.Minute)
			assert.Equal(t, health.Running, r.state())
			assert.Zero(t, r.log.Count("not watched"))
		}, onlyTheStream)
	}
}

func TestTheKCLsOfTwoStreamsMayShareTheirClients(t *testing.T) {
	for _, denied := range []string{"orders", "invoices"} {
		subtest(t, denied, func(t *testing.T, orders *rig) {
			orders.onBackend(1)
			orders.backend.AddStream("invoices", 1)
			invoices := newRig(t, onlyTheStream, stream("invoices"))
			shared := orders.Wrap(invoices.Wrap(orders.aws))
			runs := map[string]*running{
				"orders":   orders.run(newKCL(shared, "orders", kclmodel.Batch.Save)),
				"invoices": invoices.run(newKCL(shared, "invoices", kclmodel.Batch.Save)),
			}
			pass(5 * time.Minute)
			orders.iam.Deny(guardtest.Rule{Target: "table/" + denied + "-app"})
			pass(10 * time.Minute)
			for name, run := range runs {
				assert.Equal(t, name == denied, run.returned(), name)
			}
		}, onlyTheStream)
	}
}

func TestWhichItemsShowAConsumersTable(t *testing.T) {
	shard := awstest.ShardID(0)
	for name, tc := range map[string]struct {
		profile  func(*kclguard.Config)
		key, row lease.Item
		learned  bool
	}{
		"the Go KCL's key":           {profile: goKCL, key: itemOf("ShardID", shard), learned: true},
		"the Java KCL's key":         {profile: kcl3, key: itemOf("leaseKey", shard), learned: true},
		"harlow's key":               {profile: generic, key: itemOf("namespace", "app-orders", "shard_id", shard), learned: true},
		"harlow's checkpoint":        {profile: generic, row: itemOf("namespace", "app-orders", "sequence_number", "1", "shard_id", shard), learned: true},
		"a lease of harlow's groups": {profile: generic, key: itemOf("namespace", "app#orders", "shard_id", "LEASE#"+shard), learned: true},
		"a loop's own key":           {profile: generic, key: itemOf("id", "orders/"+shard), learned: true},

		"the same key beside a KCL":   {profile: goKCL, key: itemOf("id", "orders/"+shard)},
		"another stream's key":        {profile: generic, key: itemOf("namespace", "app-invoices", "shard_id", shard)},
		"a key of a record":           {profile: generic, key: itemOf("id", shard+":4959")},
		"a row that names its shard":  {profile: goKCL, row: itemOf("total", "12", "ShardID", shard)},
		"a key that is no shard's ID": {profile: goKCL, key: itemOf("ShardID", "7")},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			table := aws.String("state")
			if tc.key != nil {
				_, _ = r.clients.DynamoDB.GetItem(t.Context(), &dynamodb.GetItemInput{TableName: table, Key: tc.key})
			} else {
				_, _ = r.clients.DynamoDB.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: table, Item: tc.row})
			}
			assert.Equal(t, tc.learned, len(r.Stats().OtherTables) == 1)
		}, onlyTheStream, tc.profile)
	}
}

func TestATableOfTheSameNameElsewhereIsAnotherTable(t *testing.T) {
	for region, stops := range map[string]bool{"us-east-1": true, "eu-west-1": false} {
		subtest(t, region, func(t *testing.T, r *rig) {
			run := r.run(&worker{})
			r.clients.DynamoDB = dynamodb.NewFromConfig(r.Wrap(r.aws), func(o *dynamodb.Options) { o.Region = region })
			r.deny("PutItem")
			r.repeat(time.Minute, 3*time.Minute, "PutItem")
			assert.Equal(t, stops, run.returned())
		}, func(c *kclguard.Config) { c.LeaseTable = "arn:aws:dynamodb:us-east-1:111122223333:table/orders-app" })
	}
}

// place is a stream named orders, as one client reaches it.
type place struct{ region, arn string }

// pollElsewhere reads a stream of its own every 10 s, through clients that the rig's guard watches.
func (r *rig) pollElsewhere(at place) *guardtest.Backend {
	backend := guardtest.NewBackend()
	backend.AddStream(awstest.Stream, 1)
	client := kinesis.NewFromConfig(r.Wrap(awstest.Config(backend)), func(o *kinesis.Options) { o.Region = at.region })
	open := &kinesis.GetShardIteratorInput{StreamName: aws.String(awstest.Stream), ShardId: aws.String(awstest.ShardID(0)), ShardIteratorType: "TRIM_HORIZON"}
	if at.arn != "" {
		open.StreamARN = &at.arn
	}
	opened, err := client.GetShardIterator(r.t.Context(), open)
	require.NoError(r.t, err)
	r.background(func(ctx context.Context) error {
		for iterator := opened.ShardIterator; rest(ctx, 10*time.Second); {
			if read, err := client.GetRecords(ctx, &kinesis.GetRecordsInput{ShardIterator: iterator}); err == nil {
				iterator = read.NextShardIterator
			}
		}
		return nil
	})
	return backend
}

func TestAStreamOfTheSameNameElsewhereIsAnotherStream(t *testing.T) {
	home := place{region: "us-east-1"}
	for name, tc := range map[string]struct {
		setting      string
		ours, theirs place
		warnings     int
	}{
		"another account":         {ourStream, place{"us-east-1", ourStream}, place{"us-east-1", theirStream}, 0},
		"another region":          {ourStream, home, place{region: "eu-west-1"}, 0},
		"another region, by name": {awstest.Stream, home, place{region: "eu-west-1"}, 1},
	} {
		for denied, want := range map[string]health.State{"ours": health.Failed, "theirs": health.Running} {
			subtest(t, name+": "+denied+" is denied", func(t *testing.T, r *rig) {
				r.run(&worker{})
				backends := map[string]*guardtest.Backend{}
				backends["theirs"] = r.pollElsewhere(tc.theirs)
				backends["ours"] = r.pollElsewhere(tc.ours)
				pass(time.Minute)
				backends[denied].Deny(guardtest.Rule{})
				pass(3 * time.Minute)
				assert.Equal(t, want, r.state())
				assert.Equal(t, tc.warnings, r.log.Count("two streams of this name"))
			}, generic, stream(tc.setting))
		}
	}
}

func TestTheOnlyStreamOfThatNameMayBeAnywhere(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		run := r.run(&worker{})
		r.pollElsewhere(place{"eu-west-1", "arn:aws:kinesis:eu-west-1:444455556666:stream/orders"}).Deny(guardtest.Rule{})
		pass(3 * time.Minute)
		assert.Equal(t, "stream/orders", run.failure(t).Target)
	}, generic)
}

func TestASubscriptionIsToTheStreamOfItsClientsRegion(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.aws.Region = "eu-west-1" // and the consumer's ARN, as an emulator gives it, is of another
		require.NoError(t, awstest.NewClients(r.Wrap(r.aws)).Call(t.Context(), "ListShards"))
		r.deny()
		subscribe(t.Context(), r.Wrap(r.aws), 0)
		assert.Equal(t, "stream/orders", r.Status().Problems[0].Target)
		assert.Zero(t, r.log.Count("two streams"))
	})
}

func TestAMistypedStreamIsNoticed(t *testing.T) {
	for setting, seen := range map[string]string{
		"ordres":    "calls to orders",
		"invoices":  "calls to orders", // which the consumer writes to
		theirStream: "calls to " + ourStream,
	} {
		subtest(t, setting, func(t *testing.T, r *rig) {
			r.run(&worker{})
			r.pollElsewhere(place{"us-east-1", ourStream})
			every(time.Minute, 5*time.Minute, func() {
				_, _ = r.clients.Kinesis.ListStreams(t.Context(), &kinesis.ListStreamsInput{})
				_, _ = r.clients.Kinesis.PutRecord(t.Context(), &kinesis.PutRecordInput{StreamName: aws.String("invoices"), Data: []byte("a"), PartitionKey: aws.String("a")})
			})
			assert.Contains(t, r.symptom(health.Unwatched).Message, seen)
		}, generic, stream(setting))
	}
}

func TestAnyCallIsPutDownToTheStreamThatItNames(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.deny()
		_, _ = r.clients.Kinesis.ListTagsForStream(t.Context(), &kinesis.ListTagsForStreamInput{StreamName: aws.String("audit")})
		_, _ = r.clients.Kinesis.ListStreamConsumers(t.Context(), &kinesis.ListStreamConsumersInput{StreamARN: aws.String(theirStream)})
		_, _ = r.clients.Kinesis.ListStreams(t.Context(), &kinesis.ListStreamsInput{})

		var targets []string
		for _, p := range r.Status().Problems {
			targets = append(targets, p.Target)
		}
		assert.Equal(t, []string{"stream/audit", theirStream, ""}, targets)
		assert.Contains(t, r.Status().Message, "ListStreams is denied")
	}, stream(ourStream))
}
