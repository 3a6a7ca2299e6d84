//go:build integration

package integration_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	kinesistypes "github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/stretchr/testify/require"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/guardtest"
	"github.com/kclguard/kclguard/internal/test/awstest"
	"github.com/kclguard/kclguard/internal/test/kclmodel"
	"github.com/kclguard/kclguard/internal/wire"
)

// world is a fresh pair of emulators with a stream of two shards.
type world struct {
	t     *testing.T
	admin awstest.Clients // never denied
	iam   *guardtest.Client
	aws   aws.Config // goes through iam
	probe bool       // for the guards that it starts

	mu       sync.Mutex
	produced []string
	consumed []string
}

func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	emulators := startEmulators(t)
	w := &world{t: t, admin: awstest.NewClients(awstest.Config(emulators)), iam: guardtest.NewClient(emulators)}
	w.aws = awstest.Config(w.iam)

	stream := aws.String(awstest.Stream)
	_, err := w.admin.Kinesis.CreateStream(t.Context(), &kinesis.CreateStreamInput{StreamName: stream, ShardCount: aws.Int32(2)})
	require.NoError(t, err)
	w.eventually("the stream is active", func() bool {
		out, err := w.admin.Kinesis.DescribeStream(t.Context(), &kinesis.DescribeStreamInput{StreamName: stream})
		return err == nil && out.StreamDescription.StreamStatus == kinesistypes.StreamStatusActive
	})
	return w
}

// startEmulators returns an HTTP client that sends each request to its emulator.
func startEmulators(t *testing.T) aws.HTTPClient {
	t.Helper()
	node := exec.CommandContext(t.Context(), "node", "emulators.js")
	node.Stderr = os.Stderr
	_, err := node.StdinPipe() // closes even if the test is killed
	require.NoError(t, err)
	stdout, err := node.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, node.Start())
	t.Cleanup(func() { _ = node.Wait() })

	var urls struct{ Kinesis, DynamoDB string }
	require.NoError(t, json.NewDecoder(stdout).Decode(&urls), "did npm ci run?")
	return awstest.HTTP(func(req *http.Request) (_ *http.Response, err error) {
		target := urls.DynamoDB
		if service, _ := wire.Operation(req); service == detector.Kinesis {
			target = urls.Kinesis
		}
		if req.URL, err = url.Parse(target + "/"); err != nil {
			return nil, err
		}
		return http.DefaultClient.Do(req)
	})
}

func (w *world) eventually(what string, condition func() bool) {
	w.t.Helper()
	require.Eventually(w.t, condition, time.Minute, 20*time.Millisecond, what)
}

func (w *world) consumer(cfg aws.Config, owner string) *kclmodel.Worker {
	return kclmodel.New(cfg, kclmodel.Config{
		Stream: awstest.Stream, LeaseTable: awstest.LeaseTable, WorkerID: owner, FromStart: true, Steal: true,
		Sync: 200 * time.Millisecond, Lease: 2 * time.Second, Idle: 100 * time.Millisecond,
		Process: func(batch kclmodel.Batch) {
			w.mu.Lock()
			for _, record := range batch.Records {
				w.consumed = append(w.consumed, string(record.Data))
			}
			w.mu.Unlock()
			batch.Save()
		},
	})
}

// produce puts 20 records, which reach both shards.
func (w *world) produce() {
	w.t.Helper()
	for range 20 {
		data := fmt.Sprint("order ", len(w.produced))
		_, err := w.admin.Kinesis.PutRecord(w.t.Context(), &kinesis.PutRecordInput{StreamName: aws.String(awstest.Stream), PartitionKey: &data, Data: []byte(data)})
		require.NoError(w.t, err)
		w.produced = append(w.produced, data)
	}
}

func (w *world) leases() ([]map[string]types.AttributeValue, error) {
	out, err := w.admin.DynamoDB.Scan(w.t.Context(), &dynamodb.ScanInput{TableName: aws.String(awstest.LeaseTable), ConsistentRead: aws.Bool(true)})
	if err != nil {
		return nil, err
	}
	return out.Items, nil
}

// awaitConsumed waits until every record has arrived, exactly once, and both shards
// have a checkpoint.
func (w *world) awaitConsumed() {
	w.t.Helper()
	w.eventually("all is consumed and checkpointed", func() bool {
		leases, _ := w.leases()
		w.mu.Lock()
		defer w.mu.Unlock()
		return len(w.consumed) >= len(w.produced) && len(leases) == 2 && leases[0]["Checkpoint"] != nil && leases[1]["Checkpoint"] != nil
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	require.ElementsMatch(w.t, w.produced, w.consumed)
}
