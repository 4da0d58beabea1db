package sim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/walchan/walchan/internal/host"
)

// maxSteps is how many steps at one instant count as a spin.
const maxSteps = 1000

// ErrSpin means that jobs keep asking to run at once.
var ErrSpin = errors.New("background jobs never come to rest")

// Machine is one process's view of a disk, a clock and its own background jobs.
// Time stands still and no job runs, except in Tick, Step and Advance.
type Machine struct {
	Disk *Disk

	mu     sync.Mutex
	rand   *rand.Rand
	boot   time.Time // by the wall clock
	uptime time.Duration
	armed  []*job
}

// NewMachine returns a machine on d. The seed decides its random bytes and the
// order of jobs that are due together, so a restart needs a new one.
func NewMachine(d *Disk, seed uint64) *Machine {
	return &Machine{Disk: d, rand: newRand(seed), boot: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
}

// Host returns the machine as the library sees it.
func (m *Machine) Host() *host.Host {
	return &host.Host{Disk: m.Disk, Now: m.Now, Random: m.random, NewJob: func(name string, step func()) host.Job {
		return &job{machine: m, name: name, step: step}
	}}
}

func (m *Machine) random(b []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range b {
		b[i] = byte(m.rand.Uint32())
	}
}

// Now reads the wall clock.
func (m *Machine) Now() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.boot.Add(m.uptime)
}

// SetClock makes the wall clock jump. Jobs keep their deadlines, as timers do.
func (m *Machine) SetClock(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.boot = now.Add(-m.uptime)
}

// Uptime returns the time that has passed, whatever the wall clock did.
func (m *Machine) Uptime() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.uptime
}

// Tick lets time pass on a machine too busy to run a job.
func (m *Machine) Tick(d time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.uptime += d
}

// Step runs one of the jobs that are due, and reports whether there was one.
func (m *Machine) Step() bool {
	m.mu.Lock()
	var chosen *job
	due := 0
	for _, j := range m.armed {
		if j.due <= m.uptime && !j.running {
			if due++; m.rand.IntN(due) == 0 {
				chosen = j
			}
		}
	}
	if chosen == nil {
		m.mu.Unlock()
		return false
	}
	chosen.disarm()
	chosen.running = true
	m.mu.Unlock()

	chosen.step()
	m.mu.Lock()
	defer m.mu.Unlock()
	chosen.running = false
	return true
}

// Advance lets time pass, and runs each job at its deadline.
func (m *Machine) Advance(d time.Duration) error {
	for end := m.Uptime() + d; ; {
		for steps := 0; m.Step(); steps++ {
			if steps == maxSteps {
				return fmt.Errorf("%w: %v", ErrSpin, m.Armed())
			}
		}
		if !m.skipToDeadline(end) {
			return nil
		}
	}
}

// skipToDeadline moves time on to the next deadline, or else to end.
func (m *Machine) skipToDeadline(end time.Duration) (found bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, j := range m.armed {
		if j.due <= end && !j.running {
			end, found = j.due, true
		}
	}
	m.uptime = max(m.uptime, end)
	return found
}

// Armed returns the names of the jobs that have a deadline.
func (m *Machine) Armed() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var names []string
	for _, j := range m.armed {
		names = append(names, j.name)
	}
	return names
}

// job is a [host.Job]. The machine's lock guards it.
type job struct {
	machine *Machine
	name    string
	step    func()

	due                     time.Duration
	armed, running, stopped bool
}

func (j *job) Within(d time.Duration) {
	m := j.machine
	m.mu.Lock()
	defer m.mu.Unlock()
	switch due := m.uptime + d; {
	case j.stopped:
	case j.armed:
		j.due = min(j.due, due)
	default:
		j.due, j.armed, m.armed = due, true, append(m.armed, j)
	}
}

// Stop need not wait, as long as the goroutine that calls it also runs the steps.
func (j *job) Stop() {
	j.machine.mu.Lock()
	defer j.machine.mu.Unlock()
	j.stopped = true
	j.disarm()
}

func (j *job) disarm() {
	j.armed = false
	j.machine.armed = slices.DeleteFunc(j.machine.armed, func(other *job) bool { return other == j })
}
