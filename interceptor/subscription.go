package interceptor

import (
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/detector"
)

// settleTime is how long a subscription must stay open to count as allowed, since errors
// arrive inside the stream too.
const settleTime = 30 * time.Second

// subscription is what can be watched of an event stream without taking its
// events. Replacing the SDK's reader would be a data race.
type subscription interface {
	Closed() <-chan struct{} // not in the reader's public interface
	Err() error              // safe to read once closed
}

// subscriptionIn returns the subscription that a call has opened. On an SDK
// whose reader has no Closed it returns nil, and the 200 counts as a success.
func subscriptionIn(out middleware.InitializeOutput) subscription {
	result, _ := out.Result.(*kinesis.SubscribeToShardOutput)
	if result == nil || result.GetStream() == nil {
		return nil
	}
	stream, _ := result.GetStream().Reader.(subscription)
	return stream
}

// Watch follows the subscription that a call has opened, until that ends or the interceptor is closed. It
// tells observe that the subscription has opened, and later its outcome and its end. The call's own outcome
// then does not count. Watch returns false, and does nothing, if the answer holds no subscription.
func (i *Interceptor) Watch(req *Request, out middleware.InitializeOutput, observe func(detector.Observation)) bool {
	stream := subscriptionIn(out)
	if stream == nil {
		return false
	}
	subject := detector.Observation{Call: req.Call, Shard: req.Shard}
	tell := func(outcome detector.Outcome, err error) {
		seen := subject
		seen.Outcome = outcome
		i.classify(&seen, err)
		observe(seen)
	}
	tell(detector.Subscribed, nil)
	settle := i.cfg.Clock.AfterFunc(settleTime, func() { tell(detector.Authorized, nil) })
	go func() {
		select {
		case <-i.done:
			settle.Stop()
		case <-stream.Closed():
			// A success counts once. Counted again at the clean end of a subscription
			// that was granted minutes ago, it would end the streak of a newer denial.
			unsettled := settle.Stop()
			if err := stream.Err(); unsettled || err != nil {
				tell(detector.Authorized, err)
			}
			tell(detector.Unsubscribed, nil)
		}
	}()
	return true
}
