// Package throttle lets the command's calls wait throttling out.
package throttle

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/codes"
	"github.com/kclguard/kclguard/internal/sdkconfig"
)

const (
	firstPause   = 200 * time.Millisecond
	longestPause = 3 * time.Second
)

// RetryUntil returns a config whose clients repeat a throttled call up to that time. The SDK's own
// retries would give up after a number of attempts, or end with the context's error and hide the cause.
func RetryUntil(cfg aws.Config, until time.Time) aws.Config {
	cfg.Retryer = func() aws.Retryer {
		return retry.NewStandard(func(o *retry.StandardOptions) {
			o.Retryables = append([]retry.IsErrorRetryable{retry.IsErrorRetryableFunc(leaveThrottling)}, o.Retryables...)
		})
	}
	return sdkconfig.With(cfg, func(stack *middleware.Stack) error { return stack.Initialize.Add(repeater{until}, middleware.Before) })
}

func leaveThrottling(err error) aws.Ternary {
	if isThrottling(err) {
		return aws.FalseTernary
	}
	return aws.UnknownTernary
}

func isThrottling(err error) bool {
	code := codes.Default().Classify(err).Code
	_, known := retry.DefaultThrottleErrorCodes[code]
	return known || code == "KMSThrottlingException"
}

type repeater struct{ until time.Time }

func (repeater) ID() string { return "kclguard throttling" }

func (r repeater) HandleInitialize(
	ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		out, metadata, err := next.HandleInitialize(ctx, in)
		wait := pause + rand.N(pause/2)
		if err == nil || !isThrottling(err) || time.Until(r.until) < wait {
			return out, metadata, err
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return out, metadata, err
		}
	}
}
