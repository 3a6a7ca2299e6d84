package contract

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/kclguard/kclguard/internal/iam"
	"github.com/kclguard/kclguard/internal/lease"
	"github.com/kclguard/kclguard/preflight"
)

// provision makes an [Account] of a real one. It changes nothing in IAM: it assumes one
// role, with session policies for what is denied.
type provision struct {
	base      aws.Config
	role, key string
	name      string // of the stream, its consumer and the table
	kinesis   *kinesis.Client
	dynamodb  *dynamodb.Client

	policy  iam.Policy
	session atomic.Pointer[aws.CredentialsCache]
}

// Provision says on out what it will create under the role, and creates it. Key is that of
// the stream, and may be empty. Call remove whatever the error: it works after ctx has ended.
func Provision(ctx context.Context, base aws.Config, role, key string, out io.Writer) (_ Account, remove func() error, _ error) {
	roleARN, err := arn.Parse(role)
	if err != nil || !strings.HasPrefix(roleARN.Resource, "role/") {
		return Account{}, func() error { return nil }, fmt.Errorf("the role is %q: want the ARN of a role", role)
	}
	if base.Region == "" {
		return Account{}, func() error { return nil }, errors.New("no region is set: set AWS_REGION")
	}
	p := &provision{base: base, role: role, key: key, name: "kclguard-contract-" + strings.ToLower(rand.Text()[:12])}
	admin := base
	admin.Credentials = p.assume(nil)
	p.kinesis, p.dynamodb = kinesis.NewFromConfig(admin), dynamodb.NewFromConfig(admin)

	p.announce(out)
	account, err := p.create(ctx, roleARN.AccountID)
	return account, func() error { return p.remove(context.WithoutCancel(ctx)) }, err
}

// otherName is that of a second stream, which exists only to give a sequence number of its own.
func (p *provision) otherName() string { return p.name + "-other" }

func (p *provision) announce(out io.Writer) {
	_, _ = fmt.Fprintf(out, `As %[1]s, in %[2]s, this creates two streams of one shard,
a fan-out consumer and an on-demand table. It removes them at the end. If it is killed, remove them with:

  aws kinesis delete-stream --region %[2]s --enforce-consumer-deletion --stream-name %[3]s
  aws kinesis delete-stream --region %[2]s --stream-name %[4]s
  aws dynamodb delete-table --region %[2]s --table-name %[3]s

`, p.role, p.base.Region, p.name, p.otherName())
}

func (p *provision) assume(policy *iam.Policy) *aws.CredentialsCache {
	return aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(p.base), p.role, func(o *stscreds.AssumeRoleOptions) {
		if o.RoleSessionName = "kclguard-" + rand.Text()[:12]; policy != nil {
			text, _ := json.Marshal(policy) // strings cannot fail
			o.Policy = aws.String(string(text))
		}
	}))
}

func (p *provision) create(ctx context.Context, accountID string) (Account, error) {
	streamARN, err := p.createStream(ctx, p.name, p.key)
	if err != nil {
		return Account{}, fmt.Errorf("creating the stream: %w", err)
	}
	consumerARN, err := p.createConsumer(ctx, streamARN)
	if err != nil {
		return Account{}, fmt.Errorf("registering the consumer: %w", err)
	}
	if err := p.createTable(ctx); err != nil {
		return Account{}, fmt.Errorf("creating the table: %w", err)
	}

	foreign, err := p.foreignSequenceNumber(ctx)
	if err != nil {
		return Account{}, fmt.Errorf("creating the second stream: %w", err)
	}

	// The consumer has the policies that kclguard writes, for polling and for fan-out.
	polling, pollingErr := p.policyFor(accountID, "")
	fanOut, fanOutErr := p.policyFor(accountID, consumerARN)
	if err := errors.Join(pollingErr, fanOutErr); err != nil {
		return Account{}, err
	}
	p.policy = polling
	for _, s := range fanOut.Statement {
		if s.Resource[0] == consumerARN { // a session policy must be short
			p.policy.Statement = append(p.policy.Statement, s)
		}
	}
	p.session.Store(p.assume(&p.policy))
	cfg := p.base
	cfg.Credentials = aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) { return p.session.Load().Retrieve(ctx) })
	return Account{
		Config: cfg, Stream: p.name, Table: p.name, ConsumerARN: consumerARN, Encrypted: p.key != "", Foreign: foreign,
		OnlyFanOut: func() (func(), error) { return p.use(ctx, p.assume(&fanOut)) },
		Deny:       func(action string) (func(), error) { return p.deny(ctx, action) },
		Put: func(data string) error {
			return onceSettled(ctx, func(ctx context.Context) error {
				_, err := p.kinesis.PutRecord(ctx, &kinesis.PutRecordInput{StreamName: &p.name, PartitionKey: &data, Data: []byte(data)})
				return err
			})
		},
	}, nil
}

func (p *provision) policyFor(accountID, fanOutConsumer string) (policy iam.Policy, _ error) {
	text, err := preflight.Policy(preflight.Consumer{
		Region: p.base.Region, Account: accountID, Stream: p.name, LeaseTable: p.name, FanOutConsumer: fanOutConsumer, LeaseStealing: true, KMSKey: p.key,
	})
	if err != nil {
		return policy, err
	}
	err = json.Unmarshal(text, &policy)
	return policy, err
}

func (p *provision) deny(ctx context.Context, action string) (allow func(), err error) {
	denied := aws.NewCredentialsCache(credentials.NewStaticCredentialsProvider("AKIAIOSFODNN7EXAMPLE", "unknown", ""))
	if action != Everything {
		deny := iam.Statement{Effect: "Deny", Action: []string{action}, Resource: []string{"*"}}
		denied = p.assume(&iam.Policy{Version: p.policy.Version, Statement: append(slices.Clip(p.policy.Statement), deny)})
	}
	return p.use(ctx, denied)
}

// use gives the consumer another session, until undo is called.
func (p *provision) use(ctx context.Context, session *aws.CredentialsCache) (undo func(), _ error) {
	if _, err := session.Retrieve(ctx); err != nil {
		return nil, err
	}
	before := p.session.Swap(session)
	return func() { p.session.Store(before) }, nil
}

func (p *provision) createStream(ctx context.Context, name, key string) (streamARN *string, _ error) {
	if _, err := p.kinesis.CreateStream(ctx, &kinesis.CreateStreamInput{StreamName: &name, ShardCount: aws.Int32(1)}); err != nil {
		return nil, err
	}
	streamARN, err := p.awaitStream(ctx, name)
	if err != nil || key == "" {
		return streamARN, err
	}
	err = onceSettled(ctx, func(ctx context.Context) error {
		_, err := p.kinesis.StartStreamEncryption(ctx, &kinesis.StartStreamEncryptionInput{StreamName: &name, EncryptionType: "KMS", KeyId: &key})
		return err
	})
	if err != nil {
		return nil, err
	}
	return p.awaitStream(ctx, name)
}

// awaitStream waits until it is active, and can be read.
func (p *provision) awaitStream(ctx context.Context, name string) (streamARN *string, _ error) {
	err := until(ctx, func(ctx context.Context) (bool, error) {
		out, err := p.kinesis.DescribeStream(ctx, &kinesis.DescribeStreamInput{StreamName: &name})
		if err != nil {
			return !isUnsettled(err), err
		}
		streamARN = out.StreamDescription.StreamARN
		return out.StreamDescription.StreamStatus == "ACTIVE", nil
	})
	if err != nil {
		return nil, err
	}
	return streamARN, onceSettled(ctx, func(ctx context.Context) error {
		_, err := p.kinesis.GetShardIterator(ctx, &kinesis.GetShardIteratorInput{StreamName: &name, ShardId: firstShard, ShardIteratorType: "LATEST"})
		return err
	})
}

// foreignSequenceNumber is of the first shard too. Another shard's would be refused for that alone.
func (p *provision) foreignSequenceNumber(ctx context.Context) (number string, _ error) {
	name := p.otherName()
	if _, err := p.createStream(ctx, name, ""); err != nil {
		return "", err
	}
	err := onceSettled(ctx, func(ctx context.Context) error {
		out, err := p.kinesis.PutRecord(ctx, &kinesis.PutRecordInput{StreamName: &name, PartitionKey: &name, Data: []byte(name)})
		if err == nil {
			number = aws.ToString(out.SequenceNumber)
		}
		return err
	})
	return number, err
}

func (p *provision) createConsumer(ctx context.Context, streamARN *string) (consumerARN string, _ error) {
	var made *kinesis.RegisterStreamConsumerOutput
	err := onceSettled(ctx, func(ctx context.Context) (err error) {
		made, err = p.kinesis.RegisterStreamConsumer(ctx, &kinesis.RegisterStreamConsumerInput{StreamARN: streamARN, ConsumerName: &p.name})
		return err
	})
	if err != nil {
		return "", err
	}
	return *made.Consumer.ConsumerARN, until(ctx, func(ctx context.Context) (bool, error) {
		out, err := p.kinesis.DescribeStreamConsumer(ctx, &kinesis.DescribeStreamConsumerInput{ConsumerARN: made.Consumer.ConsumerARN})
		if err != nil {
			return !isUnsettled(err), err
		}
		return out.ConsumerDescription.ConsumerStatus == "ACTIVE", nil
	})
}

func (p *provision) createTable(ctx context.Context) error {
	if _, err := p.dynamodb.CreateTable(ctx, &dynamodb.CreateTableInput{
		TableName: &p.name, BillingMode: types.BillingModePayPerRequest,
		KeySchema:            []types.KeySchemaElement{{AttributeName: aws.String(lease.KeyName), KeyType: types.KeyTypeHash}},
		AttributeDefinitions: []types.AttributeDefinition{{AttributeName: aws.String(lease.KeyName), AttributeType: types.ScalarAttributeTypeS}},
	}); err != nil {
		return err
	}
	return until(ctx, func(ctx context.Context) (bool, error) {
		out, err := p.dynamodb.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &p.name})
		return err == nil && out.Table.TableStatus == types.TableStatusActive || err != nil && codeOf(err) != "ResourceNotFoundException", err
	})
}

// remove tries each whether or not they were seen to be created, since an answer can be lost.
func (p *provision) remove(ctx context.Context) error {
	gone := func(what string, remove func(context.Context) error) error {
		err := until(ctx, func(ctx context.Context) (bool, error) {
			err := remove(ctx)
			return codeOf(err) != "ResourceInUseException", err // it is still being created
		})
		if err == nil || codeOf(err) == "ResourceNotFoundException" {
			return nil
		}
		return fmt.Errorf("the %s may be left, so remove it by hand: %w", what, err)
	}
	stream := func(name string) error {
		return gone("stream "+name, func(ctx context.Context) error {
			_, err := p.kinesis.DeleteStream(ctx, &kinesis.DeleteStreamInput{StreamName: &name, EnforceConsumerDeletion: aws.Bool(true)})
			return err
		})
	}
	return errors.Join(
		stream(p.name),
		stream(p.otherName()),
		gone("table "+p.name, func(ctx context.Context) error {
			_, err := p.dynamodb.DeleteTable(ctx, &dynamodb.DeleteTableInput{TableName: &p.name})
			return err
		}),
	)
}
