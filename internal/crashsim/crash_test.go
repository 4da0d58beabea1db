package crashsim

import (
	"flag"
	"fmt"
	"math"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/internal/sim"
)

const (
	defaultStates = 20_000
	hangsAfter    = 3 * time.Minute // a run takes about a second
)

var (
	states    = flag.Int("states", defaultStates, "check at least this many crash states in TestCrashAtEveryStep, unless -short")
	firstSeed = flag.Uint64("seed", 1, "the seed of each workload's first run; later runs count up from it")
)

// A channel keeps cursors in a sync.Pool, and what that returns decides which reads
// it makes. So that a seed repeats them, there is one processor, and the collector
// runs only when a run says so.
func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(-1)
	m.Run()
}

// mustHold executes a run, and on a violation, a panic or a hang says how to repeat it.
func mustHold(t *testing.T, r *run) {
	t.Helper()
	held, repeat := false, fmt.Sprintf("to repeat: go test ./internal/crashsim -run '%s$' -seed %d -states %d", t.Name(), r.seed, *states)
	watchdog := time.AfterFunc(hangsAfter, func() { panic("a run hangs; " + repeat) })
	defer func() {
		if watchdog.Stop(); !held {
			t.Log(repeat)
		}
	}()
	if err := r.execute(); err != nil {
		t.Fatal(err)
	}
	held = true
}

func TestCrashAtEveryStep(t *testing.T) {
	share, total, ran := *states/len(cheapWorkloads)+1, newTally(), 0
	lives, steps := 4, 60
	if testing.Short() {
		share, lives, steps = 0, 2, 8
	}
	for _, w := range workloads {
		t.Run(w.name, func(t *testing.T) {
			own, seed := newTally(), *firstSeed
			for ; seed == *firstSeed || own.states*(w.thinning+1) < share; seed++ {
				mustHold(t, &run{workload: w, seed: seed, lives: lives, steps: steps, tally: own})
			}
			t.Logf("%d crash states, from seeds %d to %d", own.states, *firstSeed, seed-1)
			total.add(own)
			ran++
		})
	}
	t.Log(total)
	if ran < len(workloads) || total.states < defaultStates {
		return
	}
	for _, stage := range []string{
		creating, preparing, rolling, recycling, saving, reclaiming, recovering, again, snapshot, trimming, restoring, dropping,
	} {
		if total.by[stage] == 0 {
			t.Errorf("no crash has interrupted %s", stage)
		}
	}
}

// TestLongRuns trades crashes at every step for histories that are many times longer,
// also on a disk that fails again and again.
func TestLongRuns(t *testing.T) {
	if testing.Short() {
		t.Skip("slow under the race detector, and on one goroutine")
	}
	seeds, total := uint64(1+*states/defaultStates), newTally()
	for _, w := range cheapWorkloads {
		t.Run(w.name, func(t *testing.T) {
			for seed := *firstSeed; seed < *firstSeed+seeds; seed++ {
				every := 100 + int(seed%97)
				for _, f := range []*fault{
					nil,
					{n: 3 * every, every: 3 * every, err: sim.ErrIO, forGood: seed%2 == 0},
					{n: every, every: every, err: disk.ErrNoSpace, forGood: seed%2 == 1},
				} {
					mustHold(t, &run{workload: w.costing(100), seed: seed, lives: 12, steps: 100, fault: f, tally: total})
				}
			}
		})
	}
	t.Logf("%d crash states, from %d seeds for each workload", total.states, seeds)
}

func workloadNamed(name string) workload {
	for _, w := range workloads {
		if w.name == name {
			return w
		}
	}
	panic("no workload is named " + name)
}

// failEveryCall repeats a run for each of its calls and each way for that to fail.
func failEveryCall(t *testing.T, w workload, seed uint64, total *tally) (runs int) {
	t.Helper()
	newRun := func(f *fault) *run { return &run{workload: w, seed: seed, lives: 2, steps: 20, fault: f, tally: total} }
	for _, err := range []error{sim.ErrIO, disk.ErrNoSpace} {
		dry := &fault{n: math.MaxInt, err: err}
		mustHold(t, newRun(dry))
		for n := 1; n <= dry.calls; n++ {
			for _, forGood := range []bool{false, true} {
				f := &fault{n: n, err: err, forGood: forGood}
				if mustHold(t, newRun(f)); f.struck.Op != "" { // the race detector varies the reads
					runs++
				}
			}
		}
	}
	return runs
}

func TestEveryCallFails(t *testing.T) {
	chosen := []workload{workloadNamed("wal"), workloadNamed("durable"), workloadNamed("tables-interval")}
	if testing.Short() {
		chosen = chosen[:1]
	} else if *states > defaultStates {
		chosen = cheapWorkloads
	}
	total, runs := newTally(), 0
	for _, w := range chosen {
		t.Run(w.name, func(t *testing.T) { runs += failEveryCall(t, w, *firstSeed, total) })
	}
	t.Logf("%d runs with a failing call, and %d crash states after it", runs, total.states)
}

// TestIgnoredSyncIsNoticed shows that the suite can fail, and that each kind of sync
// is needed.
func TestIgnoredSyncIsNoticed(t *testing.T) {
	const maxRuns = 40
	for _, c := range []struct {
		name, workload string
		op             sim.Op
		file           string
		inView         bool
	}{
		{"segment", "durable", sim.Msync, ".seg", false},
		{"segment-with-interval", "interval", sim.Msync, ".seg", false},
		{"segment-of-wal-alone", "wal", sim.Msync, ".seg", false},
		{"segment-header", "durable", sim.Sync, ".spare", false},
		{"recovered-tail", "interval", sim.Sync, ".seg", false},
		{"region", "durable", sim.Sync, "checkpoint.", false},
		{"directory", "durable", sim.SyncDir, "queue", false},
		{"changelog", "tables", sim.Msync, ".seg", true},
		{"changelog-header", "tables", sim.Sync, ".spare", true},
		{"changelog-tail", "tables", sim.Sync, ".seg", true},
		{"changelog-directory", "tables", sim.SyncDir, "", true},
		{"snapshot", "tables", sim.Sync, "snapshot.", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			own := newTally()
			for seed := *firstSeed; seed < *firstSeed+maxRuns; seed++ {
				r := &run{workload: workloadNamed(c.workload), seed: seed, lives: 4, steps: 60, tally: own}
				r.ignores = func(call sim.Call) bool {
					return call.Op == c.op && strings.Contains(call.Path, c.file) && inView(call.Path) == c.inView
				}
				if err := r.execute(); err != nil {
					first, _, _ := strings.Cut(err.Error(), "\n")
					t.Logf("noticed after %d crash states, %.200s", own.states, first)
					return
				}
			}
			t.Errorf("nothing missed the sync in %d crash states", own.states)
		})
	}
}

func TestSeedRepeatsRun(t *testing.T) {
	trace := func(seed uint64) string {
		var syncs strings.Builder
		r := &run{workload: workloadNamed("tables-encrypted"), seed: seed, lives: 2, steps: 20, tally: newTally()}
		r.ignores = func(call sim.Call) bool {
			fmt.Fprintln(&syncs, call)
			return false
		}
		mustHold(t, r)
		return syncs.String() + r.tally.String()
	}
	if first := trace(*firstSeed); first != trace(*firstSeed) {
		t.Error("one seed gave two runs")
	} else if first == trace(*firstSeed+1) {
		t.Error("two seeds gave one run")
	}
}
