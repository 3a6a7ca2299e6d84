package health_test

import (
	"fmt"

	"github.com/kclguard/kclguard/health"
)

type pager struct{}

func (pager) Raise(status health.Status) error {
	fmt.Println("raise", status.State, "-", status.Message)
	return nil
}

func (pager) Retire(state health.State) error {
	fmt.Println("retire", state)
	return nil
}

func ExampleListener() {
	listener := health.Listener{Alerts: pager{}}

	// guard.Subscribe(listener.OnChange) makes these calls for you.
	running, degraded := health.Status{State: health.Running}, health.Status{State: health.Degraded, Message: "database is slow"}
	listener.OnChange(running, degraded)
	listener.OnChange(degraded, running)
	// Output:
	// raise degraded - database is slow
	// retire degraded
	// retire failed
}
