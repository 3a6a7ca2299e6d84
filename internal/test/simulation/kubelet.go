package simulation

// The orchestrator keeps a process in each pod, as a kubelet does with deploy/kubernetes.yaml.

import (
	"context"
	"fmt"
	"time"
)

const (
	restartDelay   = time.Minute
	livenessPeriod = 15 * time.Second
	// livenessFailures is how many probes in a row a process must fail.
	livenessFailures = 3
)

func (p *pod) live(ctx context.Context) {
	plan := p.Pods[p.index]
	wanted, leave := context.WithCancel(ctx)
	powered, cutPower := context.WithCancel(ctx)
	defer leave()
	defer cutPower()
	if plan.End > 0 {
		p.at(plan.End+p.draw(tieBreak, p.id()), func() {
			p.locked(p.terminate)
			if plan.Dies {
				cutPower()
			}
			leave()
		})
	}
	if p.index == 0 && p.Deploy > 0 {
		p.at(p.Deploy+p.draw(tieBreak, p.id()), func() { p.locked(p.terminate) })
	}
	for delay := plan.Join; sleep(wanted, delay+p.draw(time.Second/4, p.id())); delay = restartDelay {
		err := p.runProcess(wanted, powered)
		p.trace(fmt.Sprintf("pod %d exits: %v", p.index, err))
	}
}

// terminate asks the pod's process to exit, and kills it after the grace period. It needs the lock.
func (p *pod) terminate() {
	if leaving := p.process; leaving != nil {
		p.process = nil
		p.leaving = leaving
		leaving.askToExit()
		time.AfterFunc(p.Grace, leaving.kill)
	}
}

func (p *pod) guardedByLiveness() bool { return p.Liveness && p.mode != Unguarded }

// probeLiveness runs until the process is asked to exit.
func (p *process) probeLiveness(ctx context.Context) {
	for failures := 0; failures < livenessFailures; {
		if !sleep(ctx, livenessPeriod) {
			return
		}
		failures++
		if p.guard.Alive() {
			failures = 0
		}
	}
	p.locked(func() {
		p.note(fmt.Sprintf("pod %d fails its liveness probe", p.index))
		if p.worker.running {
			p.result.FailedProbes++
		}
		p.judgeKill()
		p.terminate()
	})
}

// noteExit is called as the process's main function returns.
func (p *process) noteExit() {
	p.process = nil
	p.leaving = nil
	k := p.worker
	if k != nil && k.running && p.life.Err() == nil && !p.blamed {
		p.judgeKill()
	}
}
