package awstest

import (
	"context"

	"github.com/aws/smithy-go/middleware"
)

// Floor adds a middleware that does nothing: the least that any middleware costs.
func Floor(stack *middleware.Stack) error { return stack.Initialize.Add(empty{}, middleware.After) }

type empty struct{}

func (empty) ID() string { return "floor" }

func (empty) HandleInitialize(
	ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	return next.HandleInitialize(ctx, in)
}
