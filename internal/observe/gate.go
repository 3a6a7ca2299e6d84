package observe

import (
	"context"
	"errors"

	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/internal/fact"
)

// Exclude returns an option that keeps a call from being observed, whether Attach comes
// before or after it. If refuse returns an error, the call fails with it and is not sent.
func (o *Observer) Exclude(refuse func(fact.Call) error) func(*middleware.Stack) error {
	return func(stack *middleware.Stack) error {
		return errors.Join(o.Detach(stack), stack.Initialize.Add(gate{o, refuse}, middleware.After))
	}
}

// gate takes an observer's place on the stack. It only follows iterators, to tell
// which stream a read is of.
type gate struct {
	*Observer
	refuse func(fact.Call) error
}

func (g gate) HandleInitialize(
	ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
) (out middleware.InitializeOutput, metadata middleware.Metadata, err error) {
	req := request{unobserved: true}
	if !req.identify(ctx, in) {
		return next.HandleInitialize(ctx, in)
	}
	g.begin(&req)
	defer g.tracker.end(&req)
	if !req.untraced {
		if err := g.refuse(req.call); err != nil {
			return out, metadata, err
		}
	}
	out, metadata, err = next.HandleInitialize(ctx, in)
	if err == nil {
		req.next = nextToken(out)
	}
	return out, metadata, err
}
