package preflight

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/diagnosis"
	"github.com/kclguard/kclguard/interceptor"
	"github.com/kclguard/kclguard/internal/sdkconfig"
)

// Check tries, concurrently, every permission that the consumer needs. Denials are
// in the report: see [Report.Err]. The error is for an invalid Consumer, or for a ctx
// that ended, and then the report holds what was found until then.
//
// It creates and changes nothing, reads only at the tip of the stream, subscribes to no
// real shard, and retries only a call that failed for a skewed clock. No guard sees its
// calls, even if cfg is wrapped. It also fails if the Go KCL's lease table holds the
// checkpoints of another stream.
func Check(ctx context.Context, cfg aws.Config, c Consumer) (Report, error) {
	ch, err := newChecker(cfg, c)
	if err != nil {
		return nil, err
	}
	p := &prober{checker: ch}
	report := p.check(ctx, c.needs())
	p.findForeignCheckpoints(ctx, report)
	return report, ctx.Err()
}

// Ready returns a readiness check for a guard's Supervise. It fails if something that
// the consumer cannot run without is denied, missing or broken, or if AWS gave no
// clear answer about it. A denial that the consumer has always lived with does not
// keep it down. An invalid Consumer is rejected here, and not at the first outage.
func Ready(cfg aws.Config, c Consumer) (func(context.Context) error, error) {
	ch, err := newChecker(cfg, c)
	if err != nil {
		return nil, err
	}
	vital := slices.DeleteFunc(c.needs(), func(p permission) bool { return !p.vital })
	return func(ctx context.Context) error {
		report := (&prober{checker: ch}).check(ctx, vital)
		return cmp.Or(report.Err(), ctx.Err(), report.Unchecked())
	}, nil
}

// checker is a valid consumer and the clients to check it with. It serves any number
// of checks.
type checker struct {
	consumer Consumer
	kinesis  *kinesis.Client
	dynamodb *dynamodb.Client
}

func newChecker(cfg aws.Config, c Consumer) (*checker, error) {
	c.Region = cmp.Or(c.Region, cfg.Region)
	if err := c.validate(false); err != nil {
		return nil, err
	}
	cfg = sdkconfig.With(cfg, interceptor.DetachAll)
	cfg.Region, _ = c.home(c.LeaseTable)
	cfg.Retryer, cfg.RetryMaxAttempts = newRetryer, 0

	streamCfg := cfg
	streamCfg.Region, _ = c.home(c.Stream)
	if c.StreamCredentials != nil {
		streamCfg.Credentials = c.StreamCredentials
	}
	return &checker{consumer: c, kinesis: kinesis.NewFromConfig(streamCfg), dynamodb: dynamodb.NewFromConfig(cfg)}, nil
}

// newRetryer retries once for a skewed clock, which is how newer SDKs correct it.
// Any other retry would compete with the consumer for a quota that is used up.
func newRetryer() aws.Retryer {
	skewed := retry.IsErrorRetryableFunc(func(err error) aws.Ternary {
		return aws.BoolTernary(diagnosis.Explain(detector.Call{}, err, nil).Kind == codes.Clock)
	})
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts, o.MaxBackoff, o.Retryables = 2, time.Millisecond, []retry.IsErrorRetryable{skewed}
	})
}

func (p *prober) check(ctx context.Context, needs []permission) Report {
	report := make(Report, len(needs))
	var probes sync.WaitGroup
	for i, need := range needs {
		probes.Go(func() {
			report[i] = need.probe(p, ctx)
			report[i].Action, report[i].Resource, report[i].Needed = need.action, p.consumer.resources(need.on)[0], need.vital && !strings.HasPrefix(report[i].Reason, notNeeded)
		})
	}
	probes.Wait()
	p.nameOtherLibrary(ctx, needs, report)
	return p.accountForTableKey(ctx, needs, report)
}
