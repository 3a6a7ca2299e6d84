package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/kclguard/kclguard/cmd/kclguard/internal/throttle"
	"github.com/kclguard/kclguard/internal/arns"
	"github.com/kclguard/kclguard/internal/redact"
)

// identity is where the credentials for the stream or the table come from. Zero means
// -profile, or else the SDK's usual sources.
type identity struct{ profile, role string }

func (o *options) load(ctx context.Context, id identity) (aws.Config, error) {
	stream, _ := arn.Parse(o.consumer.Stream) // a name has no region
	table, _ := arn.Parse(o.consumer.LeaseTable)
	cfg, err := config.LoadDefaultConfig(ctx, config.WithRegion(cmp.Or(o.consumer.Region, table.Region)), config.WithDefaultRegion(stream.Region),
		config.WithSharedConfigProfile(cmp.Or(id.profile, o.profile)))
	switch {
	case err != nil:
		return cfg, fmt.Errorf("loading the AWS configuration: %w", err)
	case cfg.Region != "" && !arns.ValidRegion(cfg.Region):
		return cfg, fmt.Errorf("-region, or the region of the environment, is %q: want one such as eu-west-1", cfg.Region)
	}
	if o.endpoint != "" { // the sources may name an endpoint for one service, which would win
		cfg.BaseEndpoint, cfg.ConfigSources = &o.endpoint, nil
	}
	if deadline, limited := ctx.Deadline(); limited { // the last tenth is for the calls that follow a throttled one
		cfg = throttle.RetryUntil(cfg, deadline.Add(-o.timeout/10))
	}
	if id.role != "" {
		cfg.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), id.role, func(role *stscreds.AssumeRoleOptions) {
			role.RoleSessionName = "kclguard-check"
			if o.externalID != "" {
				role.ExternalID = &o.externalID
			}
		}))
	}
	return cfg, nil
}

// loadBoth returns the configs for the stream and the table. An ARN decides its own region.
func (o *options) loadBoth(ctx context.Context) (streamCfg, tableCfg aws.Config, err error) {
	tableCfg, err = o.load(ctx, o.table)
	if err != nil {
		return streamCfg, tableCfg, err
	}
	if tableCfg.Region == "" {
		return streamCfg, tableCfg, errors.New("-region is required, since the environment names none")
	}
	streamCfg = tableCfg
	if o.stream != o.table {
		streamCfg, err = o.load(ctx, o.stream)
	}
	stream, _ := arn.Parse(o.consumer.Stream) // a name has no region
	table, _ := arn.Parse(o.consumer.LeaseTable)
	streamCfg.Region = cmp.Or(stream.Region, tableCfg.Region)
	tableCfg.Region = cmp.Or(table.Region, tableCfg.Region)
	return streamCfg, tableCfg, err
}

// callerInfo says whose permissions were checked.
type callerInfo struct {
	For     string `json:"for,omitempty"` // stream or table, if each has a caller of its own
	ARN     string `json:"arn,omitempty"`
	Account string `json:"account,omitempty"`
	Source  string `json:"credentials_source,omitempty"`
	Error   string `json:"error,omitempty"` // why STS did not tell

	cfg aws.Config
}

// stsTimeout is short, since many networks have no route to STS.
const stsTimeout = 5 * time.Second

func (c *callerInfo) identify(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stsTimeout)
	defer cancel()
	if credentials, err := c.cfg.Credentials.Retrieve(ctx); err == nil {
		c.Source = redact.Text(credentials.Source)
	}
	out, err := sts.NewFromConfig(c.cfg).GetCallerIdentity(ctx, nil, func(o *sts.Options) { o.RetryMaxAttempts = 1 })
	if err != nil {
		c.Error = redact.Text(err.Error())
		return
	}
	c.ARN, c.Account = redact.Text(aws.ToString(out.Arn)), redact.Text(aws.ToString(out.Account))
}

func (c callerInfo) String() string {
	text := "Caller: "
	if c.For != "" {
		text = "Caller for the " + c.For + ": "
	}
	if text += cmp.Or(c.ARN, "unknown"); c.Source != "" {
		text += " (credentials from " + c.Source + ")"
	}
	if c.Error != "" {
		text += ". STS could not tell, so the account is not checked: " + c.Error
	}
	return text
}

// checkAccount holds -account against the first caller: the table's, if there is a table.
func checkAccount(account string, callers []callerInfo) error {
	if account == "" || len(callers) == 0 || callers[0].Account == "" || callers[0].Account == account {
		return nil
	}
	return fmt.Errorf("-account is %s, but the caller %s is of account %s, so it is not the consumer's permissions that were checked",
		account, callers[0].ARN, callers[0].Account)
}
