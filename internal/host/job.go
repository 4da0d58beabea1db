package host

import (
	"sync"
	"time"
)

// timerJob runs its step on the goroutine of a runtime timer.
type timerJob struct {
	step func()

	mu       sync.Mutex
	finished sync.Cond // a step has ended
	timer    *time.Timer
	due      time.Time // zero when no run is asked for
	running  bool
	stopped  bool
}

func newTimerJob(_ string, step func()) Job {
	j := &timerJob{step: step}
	j.finished.L = &j.mu
	j.timer = time.AfterFunc(time.Hour, j.run)
	j.timer.Stop()
	return j
}

func (j *timerJob) Within(d time.Duration) {
	due := time.Now().Add(d)
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.stopped || !j.due.IsZero() && !due.Before(j.due) {
		return
	}
	j.due = due
	if !j.running {
		j.timer.Reset(d)
	}
}

func (j *timerJob) run() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.stopped || j.running || j.due.IsZero() {
		return
	}
	j.due, j.running = time.Time{}, true
	j.mu.Unlock()
	j.step()
	j.mu.Lock()
	j.running = false
	j.finished.Broadcast()
	if !j.stopped && !j.due.IsZero() {
		j.timer.Reset(time.Until(j.due))
	}
}

func (j *timerJob) Stop() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.stopped = true
	j.timer.Stop()
	for j.running {
		j.finished.Wait()
	}
}
