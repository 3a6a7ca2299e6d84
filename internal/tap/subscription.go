package tap

import (
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/kclguard/kclguard/detector"
	"github.com/kclguard/kclguard/internal/fact"
)

// settleTime is how long a subscription must stay open to count as allowed, since errors
// arrive inside the stream too. Like an empty read, that says nothing about KMS.
const settleTime = 30 * time.Second

// subscription is what can be watched of an event stream without taking its
// events. Replacing the SDK's reader would be a data race.
type subscription interface {
	Closed() <-chan struct{} // not in the reader's public interface
	Err() error              // safe to read once closed
}

// subscriptionIn returns the subscription that a call has opened. On an SDK
// whose reader has no Closed it returns nil, and the 200 counts as a success.
func subscriptionIn(result *kinesis.SubscribeToShardOutput) subscription {
	if result == nil || result.GetStream() == nil {
		return nil
	}
	stream, _ := result.GetStream().Reader.(subscription)
	return stream
}

// watch follows a subscription until it ends or the worker's tenure does.
func (o *Observer) watch(subject fact.Observation, stream subscription) {
	emit := func(outcome detector.Outcome, err error) {
		observation := subject
		observation.Outcome = outcome
		o.classify(&observation, err)
		o.emit(&observation)
	}
	emit(detector.Subscribed, nil)
	subject.Event = fact.NoEvent
	subject.Caller = 0
	settle := o.cfg.Clock.AfterFunc(settleTime, func() { emit(detector.Empty, nil) })
	go func() {
		select {
		case <-o.cfg.Worker.Done():
			settle.Stop()
		case <-stream.Closed():
			// A success counts once. Counted again at the clean end of a subscription
			// that was granted minutes ago, it would end the streak of a newer denial.
			unsettled := settle.Stop()
			if err := stream.Err(); unsettled || err != nil {
				emit(detector.Empty, err)
			}
			emit(detector.Unsubscribed, nil)
		}
	}()
}
