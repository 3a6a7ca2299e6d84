package tap

import (
	"context"
	"errors"

	"github.com/aws/smithy-go/middleware"

	"github.com/kclguard/kclguard/detector"
)

// Refuse returns the error with which a call is to fail unsent, or nil. Shard is empty unless the
// call is about one.
type Refuse func(call detector.Call, shard string) error

// AttachWithGate is like Attach, but has refuse asked about the call. It also keeps the call from
// the tap's successors, whether their Attach comes before or after it.
func (t *Tap) AttachWithGate(stack *middleware.Stack, refuse Refuse) error {
	return errors.Join(t.calls.Detach(stack), tapEvents(stack), stack.Initialize.Add(gate{t, refuse}, middleware.After))
}

// gate takes a tap's place on the stack.
type gate struct {
	*Tap
	refuse Refuse
}

func (g gate) HandleInitialize(
	ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	return g.handle(ctx, in, next, g.refuse)
}
