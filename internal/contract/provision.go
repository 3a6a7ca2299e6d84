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
	"time"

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

const patience = 5 * time.Minute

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
	p := &provision{base: base, role: role, key: key, name: "kclguard-contract-" + strings.ToLower(rand.Text()[:12])}
	admin := base
	admin.Credentials = p.assume(nil)
	p.kinesis, p.dynamodb = kinesis.NewFromConfig(admin), dynamodb.NewFromConfig(admin)

	_, _ = fmt.Fprintf(out, "As %s, in %s, this creates a stream of one shard, a fan-out consumer and an on-demand table, each named %s. It removes them at the end.\n",
		role, base.Region, p.name)
	account, err := p.create(ctx, roleARN.AccountID)
	return account, func() error { return p.remove(context.WithoutCancel(ctx)) }, err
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
	streamARN, err := p.createStream(ctx)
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

	// The consumer has the policies that kclguard writes, for polling and for fan-out.
	for _, fanOut := range []string{"", consumerARN} {
		var policy iam.Policy
		text, err := preflight.Policy(preflight.Consumer{
			Region: p.base.Region, Account: accountID, Stream: p.name, LeaseTable: p.name, FanOutConsumer: fanOut, LeaseStealing: true, KMSKey: p.key,
		})
		if err := errors.Join(err, json.Unmarshal(text, &policy)); err != nil {
			return Account{}, err
		}
		if p.policy.Version = policy.Version; fanOut != "" { // a session policy must be short
			policy.Statement = slices.DeleteFunc(policy.Statement, func(s iam.Statement) bool { return s.Resource[0] != consumerARN })
		}
		p.policy.Statement = append(p.policy.Statement, policy.Statement...)
	}
	p.session.Store(p.assume(&p.policy))
	cfg := p.base
	cfg.Credentials = aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) { return p.session.Load().Retrieve(ctx) })
	return Account{
		Config: cfg, Stream: p.name, Table: p.name, ConsumerARN: consumerARN, Encrypted: p.key != "",
		Deny: func(action string) (func(), error) { return p.deny(ctx, action) },
		Put: func(data string) error {
			_, err := p.kinesis.PutRecord(ctx, &kinesis.PutRecordInput{StreamName: &p.name, PartitionKey: &data, Data: []byte(data)})
			return err
		},
	}, nil
}

func (p *provision) deny(ctx context.Context, action string) (allow func(), err error) {
	denied := aws.NewCredentialsCache(credentials.NewStaticCredentialsProvider("AKIAIOSFODNN7EXAMPLE", "unknown", ""))
	if action != Everything {
		deny := iam.Statement{Effect: "Deny", Action: []string{action}, Resource: []string{"*"}}
		denied = p.assume(&iam.Policy{Version: p.policy.Version, Statement: append(slices.Clip(p.policy.Statement), deny)})
	}
	if _, err := denied.Retrieve(ctx); err != nil {
		return nil, err
	}
	allowed := p.session.Swap(denied)
	return func() { p.session.Store(allowed) }, nil
}

func (p *provision) createStream(ctx context.Context) (streamARN *string, _ error) {
	if _, err := p.kinesis.CreateStream(ctx, &kinesis.CreateStreamInput{StreamName: &p.name, ShardCount: aws.Int32(1)}); err != nil {
		return nil, err
	}
	streamARN, err := p.awaitStream(ctx)
	if err != nil || p.key == "" {
		return streamARN, err
	}
	if _, err := p.kinesis.StartStreamEncryption(ctx, &kinesis.StartStreamEncryptionInput{StreamName: &p.name, EncryptionType: "KMS", KeyId: &p.key}); err != nil {
		return nil, err
	}
	return p.awaitStream(ctx)
}

func (p *provision) awaitStream(ctx context.Context) (streamARN *string, _ error) {
	err := until(ctx, func(ctx context.Context) (bool, error) {
		out, err := p.kinesis.DescribeStream(ctx, &kinesis.DescribeStreamInput{StreamName: &p.name})
		if err == nil {
			streamARN = out.StreamDescription.StreamARN
		}
		return err != nil || out.StreamDescription.StreamStatus == "ACTIVE", err
	})
	return streamARN, err
}

func (p *provision) createConsumer(ctx context.Context, streamARN *string) (consumerARN string, _ error) {
	made, err := p.kinesis.RegisterStreamConsumer(ctx, &kinesis.RegisterStreamConsumerInput{StreamARN: streamARN, ConsumerName: &p.name})
	if err != nil {
		return "", err
	}
	return *made.Consumer.ConsumerARN, until(ctx, func(ctx context.Context) (bool, error) {
		out, err := p.kinesis.DescribeStreamConsumer(ctx, &kinesis.DescribeStreamConsumerInput{ConsumerARN: made.Consumer.ConsumerARN})
		return err != nil || out.ConsumerDescription.ConsumerStatus == "ACTIVE", err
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

// remove tries both whether or not they were seen to be created, since an answer can be lost.
func (p *provision) remove(ctx context.Context) error {
	gone := func(what string, remove func(context.Context) error) error {
		err := until(ctx, func(ctx context.Context) (bool, error) {
			err := remove(ctx)
			return codeOf(err) != "ResourceInUseException", err // it is still being created
		})
		if err == nil || codeOf(err) == "ResourceNotFoundException" {
			return nil
		}
		return fmt.Errorf("the %s %s may be left, so remove it by hand: %w", what, p.name, err)
	}
	return errors.Join(
		gone("stream", func(ctx context.Context) error {
			_, err := p.kinesis.DeleteStream(ctx, &kinesis.DeleteStreamInput{StreamName: &p.name, EnforceConsumerDeletion: aws.Bool(true)})
			return err
		}),
		gone("table", func(ctx context.Context) error {
			_, err := p.dynamodb.DeleteTable(ctx, &dynamodb.DeleteTableInput{TableName: &p.name})
			return err
		}),
	)
}

// until tries once a second until it is done, and returns that try's error. The SDK's
// waiters would go on after a denial.
func until(ctx context.Context, try func(context.Context) (done bool, _ error)) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		if done, err := try(ctx); done {
			return err
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
