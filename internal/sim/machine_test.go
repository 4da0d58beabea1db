package sim_test

import (
	"slices"
	"testing"
	"time"

	"github.com/walchan/walchan/internal/host"
	"github.com/walchan/walchan/internal/sim"
)

func TestJobRunsAtItsEarliestDeadlineWhateverTheClock(t *testing.T) {
	m := sim.NewMachine(sim.NewDisk(1), 1)
	var ran []time.Duration
	job := m.Host().NewJob("job", func() { ran = append(ran, m.Uptime()) })
	job.Within(3 * time.Second)
	job.Within(2 * time.Second)
	job.Within(4 * time.Second)
	m.SetClock(time.Unix(0, 0))
	if m.Step() {
		t.Error("a job ran before it was due")
	}
	check(t, m.Advance(time.Minute))
	job.Within(0)
	job.Stop()
	job.Within(0)
	if m.Step() || !slices.Equal(ran, []time.Duration{2 * time.Second}) || m.Armed() != nil || m.Now().Unix() != 60 {
		t.Errorf("ran at %v, with %v armed at %v", ran, m.Armed(), m.Now())
	}
}

func TestSeedOrdersJobs(t *testing.T) {
	order := func(seed uint64) (names string) {
		m := sim.NewMachine(sim.NewDisk(1), seed)
		for _, name := range []string{"a", "b", "c"} {
			m.Host().NewJob(name, func() { names += name }).Within(0)
		}
		check(t, m.Advance(0))
		return names
	}
	seen := map[string]bool{}
	for seed := range uint64(100) {
		first := order(seed)
		if order(seed) != first {
			t.Fatalf("seed %d gave two orders", seed)
		}
		seen[first] = true
	}
	if len(seen) != 6 {
		t.Errorf("the orders are %v", seen)
	}
}

func TestAdvanceReportsASpin(t *testing.T) {
	m := sim.NewMachine(sim.NewDisk(1), 1)
	var job host.Job
	job = m.Host().NewJob("spin", func() { job.Within(0) })
	job.Within(0)
	wantErr(t, m.Advance(time.Second), sim.ErrSpin)
}
