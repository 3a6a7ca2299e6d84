package judge

import (
	"time"

	"github.com/kclguard/kclguard/internal/goroutines"
)

// wake notes a call, and sets the ticks going.
func (j *Judge) wake(now time.Time) {
	j.worker.lastCall = now
	j.progress.Wake(now)
	if j.timer == nil && !j.closed {
		j.timer = j.Clock.AfterFunc(j.Times.Tick(), j.tick)
	}
}

// tick applies what time alone decides. It sets itself again for as long as that can be anything.
func (j *Judge) tick() {
	j.lookForReaders()

	j.mu.Lock()
	defer j.unlockAndTell()
	j.timer = nil
	if j.frozen() {
		return
	}

	now := j.Clock.Now()
	pending := false
	if j.atWork() {
		j.lockOut(j.lockout.Tick(j.describeWorker(), now))
		j.checkShards(now)
		recentCall := now.Sub(j.worker.lastCall) <= j.Times.Wakefulness()
		pending = recentCall || j.progress.IsPending()
	} else {
		j.lockout.Age(j.describeWorker(), now)
	}
	if pending || j.lockout.HasStreaks() {
		j.timer = j.Clock.AfterFunc(j.lockout.NextDeadline(now, j.Times.Tick()), j.tick)
	}
}

// timeBetweenLooks is a multiple of what the last has taken. A look stops the program.
const timeBetweenLooks = 1000

// lookForReaders holds no lock while it looks, since that takes long in a large program.
func (j *Judge) lookForReaders() {
	j.mu.Lock()
	began, worker := j.Clock.Now(), j.worker.tenure
	var overdue []goroutines.ID
	if j.atWork() && !began.Before(j.nextLook) {
		overdue = j.progress.OverdueReaders(began)
	}
	j.mu.Unlock()
	if len(overdue) == 0 {
		return
	}
	found := j.findGoroutines(overdue)

	j.mu.Lock()
	defer j.mu.Unlock()
	now := j.Clock.Now()
	j.nextLook = now.Add(timeBetweenLooks * now.Sub(began))
	if worker == j.worker.tenure {
		j.progress.NoteReaders(found, began)
	}
}

func (j *Judge) checkShards(now time.Time) {
	j.progress.Tick(j.lockout.TableFails(), now)
	j.timesReads.Store(j.progress.WantsReadsTimed())
	if !j.worker.tenure.IsSupervised() {
		return
	}
	if reason := j.progress.ReasonToStop(j.lockout.TableFails(), now); reason != nil {
		trouble := j.troubleOf(*reason)
		verdict := VerdictOf(trouble.Streak)
		verdict.Trouble = trouble
		j.decide(verdict)
		j.progress.NoteStop()
	}
}

func (j *Judge) stopIdleTimer() {
	if j.timer != nil && j.frozen() {
		j.timer.Stop()
		j.timer = nil
	}
}
