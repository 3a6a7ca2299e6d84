package contract

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const patience = 5 * time.Minute

// UntilInterrupted returns a context that ends at Ctrl-C, a closed terminal or a closed pipe. Until stop
// is called, none of them ends the process, so it can still remove what it has created.
func UntilInterrupted(parent context.Context) (_ context.Context, stop func()) {
	return signal.NotifyContext(parent, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
}

// isUnsettled is for the errors that the first calls can get, even after a resource has become active.
func isUnsettled(err error) bool {
	return codeOf(err) == "ResourceInUseException" || codeOf(err) == "ResourceNotFoundException"
}

// onceSettled repeats such a call.
func onceSettled(ctx context.Context, call func(context.Context) error) error {
	return until(ctx, func(ctx context.Context) (bool, error) {
		err := call(ctx)
		return !isUnsettled(err), err
	})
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
