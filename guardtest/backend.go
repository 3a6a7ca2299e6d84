package guardtest

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kclguard/kclguard/internal/fakeaws"
)

// Backend is Kinesis and DynamoDB in memory, behind a [Client] that can refuse
// calls. It is complete enough for the Go KCL, polling or with fan-out. It opens no
// socket and starts no goroutine, so it works inside testing/synctest. It is safe
// for concurrent use.
//
// It keeps records for 24 hours. A parameter that it does not implement gets an
// error that names it. Tables and fan-out consumers are created through the SDK, as
// the KCL does it. The methods panic on a mistake, such as a stream that was never
// added.
type Backend struct {
	*Client
	account *fakeaws.Account
}

// NewBackend returns a backend with no streams and no tables.
func NewBackend() *Backend { return newBackend(&fakeaws.Account{}) }

// NewRealisticBackend is like [NewBackend], but also does what makes Kinesis awkward:
//
//   - A subscription's events are pushed: the first at once, then whenever records come, and
//     an empty one after 5 quiet seconds. Up to 4 MiB of them wait for a slow consumer, and
//     their MillisBehindLatest leaves that wait out.
//   - A read searches only five minutes of a shard, so it can be empty and still have a lag.
//   - An ARN outside account 111122223333 or us-east-1 is not found.
func NewRealisticBackend() *Backend { return newBackend(&fakeaws.Account{Realistic: true}) }

func newBackend(account *fakeaws.Account) *Backend {
	return &Backend{Client: NewClient(account), account: account}
}

// Config returns an SDK configuration, with fake credentials, whose clients call
// the backend.
func (b *Backend) Config() aws.Config {
	return aws.Config{
		Region:     fakeaws.Region,
		HTTPClient: b.Client,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "fake", SecretAccessKey: "fake"}, nil
		}),
	}
}

// AddStream creates a stream.
func (b *Backend) AddStream(name string, shards int) { must(b.account.AddStream(name, shards)) }

// Put adds one record for each text, to the stream's open shards in turn.
func (b *Backend) Put(stream string, data ...string) { must(b.account.Put(stream, data...)) }

// PutTo adds one record for each text to an open shard, such as
// "shardId-000000000000".
func (b *Backend) PutTo(stream, shard string, data ...string) {
	must(b.account.PutTo(stream, shard, data...))
}

// Reshard splits or merges shards until the stream has that many open ones. The
// parents stay listed for 24 hours, and can be read to their end.
func (b *Backend) Reshard(stream string, shards int) { must(b.account.Reshard(stream, shards)) }

func must(err error) {
	if err != nil {
		panic("guardtest: " + err.Error())
	}
}
