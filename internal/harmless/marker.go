package harmless

import (
	"context"
	"sync/atomic"
)

type marker struct{}

// underWay counts the probes of all guards. While all is well it is zero, which
// spares a healthy call the search of its context.
var underWay atomic.Int32

// BeginProbe returns the context for a probe. EndProbe must follow, once that has been answered.
func BeginProbe(ctx context.Context) context.Context {
	underWay.Add(1)
	return context.WithValue(ctx, marker{}, marker{})
}

// EndProbe undoes BeginProbe.
func EndProbe() { underWay.Add(-1) }

// IsProbe reports whether a call is a probe, which no middleware may take for a worker's.
func IsProbe(ctx context.Context) bool { return underWay.Load() > 0 && ctx.Value(marker{}) != nil }
