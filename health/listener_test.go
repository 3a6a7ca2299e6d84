package health_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kclguard/kclguard/health"
)

// journal is a sink and a store that notes what it is asked to do.
type journal struct {
	steps []string
	then  func() error
}

func (j *journal) note(step string) error {
	j.steps = append(j.steps, step)
	return j.then()
}

func (j *journal) Raise(s health.Status) error { return j.note("raise " + string(s.State)) }
func (j *journal) Retire(s health.State) error { return j.note("retire " + string(s)) }
func (j *journal) Save(s health.Status) error  { return j.note("save " + string(s.State)) }

func TestWhatEachChangeRaisesAndRetires(t *testing.T) {
	for _, tc := range []struct {
		from, to health.State
		want     string
	}{
		{health.Running, health.Degraded, "raise degraded, save degraded"},
		{health.Running, health.Failed, "raise failed, save failed"},
		{health.Degraded, health.Failed, "raise failed, save failed"},
		{health.Failed, health.Degraded, "raise degraded, retire failed, save degraded"},
		{health.Starting, health.Degraded, "raise degraded, retire failed, save degraded"},
		{health.Degraded, health.Degraded, "retire degraded, raise degraded, save degraded"},
		{health.Failed, health.Failed, "retire failed, raise failed, save failed"},
		{health.Degraded, health.Running, "retire degraded, retire failed, save running"},
		{health.Failed, health.Running, "retire degraded, retire failed, save running"},
		{health.Starting, health.Running, "retire degraded, retire failed, save running"},
		{health.Degraded, health.Stopped, "save stopped"},
	} {
		t.Run(fmt.Sprint(tc.from, " to ", tc.to), func(t *testing.T) {
			j := &journal{then: func() error { return nil }}
			health.Listener{Alerts: j, Store: j}.OnChange(health.Status{State: tc.from}, health.Status{State: tc.to})
			assert.Equal(t, tc.want, strings.Join(j.steps, ", "))
		})
	}
}

func TestABrokenSinkIsLoggedAndHoldsUpNothing(t *testing.T) {
	for name, then := range map[string]func() error{"error": func() error { return errors.New("pager down") }, "panic": func() error { panic("pager down") }} {
		t.Run(name, func(t *testing.T) {
			var log strings.Builder
			j := &journal{then: then}
			listener := health.Listener{Alerts: j, Store: j, Logger: slog.New(slog.NewTextHandler(&log, nil))}
			listener.OnChange(health.Status{State: health.Failed}, health.Status{State: health.Failed})
			assert.Len(t, j.steps, 3)
			assert.Equal(t, 3, strings.Count(log.String(), "pager down"))
		})
	}
}
