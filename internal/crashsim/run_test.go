package crashsim

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/walchan/walchan/internal/sim"
)

const (
	stepsAfterFault   = 6
	probingAfterFault = 0.08
)

// workload is a way to use a subject.
type workload struct {
	name       string
	newSubject func() subject
	volume     int64 // 0 is without bound
	thinning   int   // only one crash point in thinning+1 is probed
}

// costing thins out the crashes of a workload whose files are large.
func (w workload) costing(times int) workload {
	w.thinning = times - 1
	return w
}

// run is one workload under one seed.
type run struct {
	workload
	seed         uint64
	lives, steps int // steps is the most for one life

	fault   *fault
	ignores func(sim.Call) bool // the syncs that the disk only pretends to do

	tally     *tally
	violation error
	born      int // lives so far
}

// collectEvery is how many lives' garbage may pile up, within a run or over several.
const collectEvery = 128

var uncollected int

func collectIf(due bool) {
	if due {
		runtime.GC()
		uncollected = 0
	}
}

// execute follows the main line, and returns the first violation. With a single
// fault it probes only once that has struck, and ends with the life after.
func (r *run) execute() error {
	collectIf(uncollected >= collectEvery)
	d := sim.NewDisk(r.seed)
	d.SetCapacity(r.volume)
	l := r.newLife(d, r.newSubject(), r.seed)
	l.doing = creating
	single := r.fault != nil && r.fault.every == 0
	for left := r.lives; left > 0 && r.violation == nil; left-- {
		if !single {
			l.probing = 1
		}
		next := l.end(l.live(1 + r.steps/4 + l.rand.IntN(r.steps*3/4)))
		if single && l.injected != nil && r.violation == nil {
			r.tally.count(l, kill)
			next.probing = probingAfterFault
			next.live(3)
			next.probe(loseAll)
			break
		}
		l = next
	}
	return r.violation
}

// fault fails the Nth call of a run's main line, among those that can fail so.
type fault struct {
	n       int
	every   int // if not zero, it strikes again after so many calls
	err     error
	forGood bool // until the end of that life

	calls      int
	struck     sim.Call
	failedSync bool
}

func (f *fault) strike(call sim.Call, again bool) error {
	if f.err != sim.ErrIO && !call.Op.Writes() { //nolint:errorlint // the very value
		return nil
	}
	if f.calls++; f.calls == f.n {
		f.struck, f.n = call, f.n+f.every
	} else if !again || !f.forGood {
		return nil
	}
	f.failedSync = f.failedSync || call.Op.Syncs()
	return f.err
}

func (f *fault) String() string {
	return fmt.Sprintf("%q at call %d (%s %s), for good: %t", f.err, f.n, f.struck.Op, f.struck.Path, f.forGood)
}

// What a crash can interrupt.
const (
	creating   = "creation"
	recovering = "recovery"
	dropping   = "dropping a table"
	preparing  = "preparing a segment"
	recycling  = "recycling a segment"
	rolling    = "a roll"
	reclaiming = "reclaiming"
	saving     = "a checkpoint"
	snapshot   = "a snapshot"
	trimming   = "trimming a changelog"
	restoring  = "restoring a table"
	again      = "appending after a crash"
)

// stageTracker tells from the calls what the code under test is doing.
type stageTracker struct {
	reused     bool   // the spare being prepared was a segment before
	lastSynced string // of the main log's segments
	stage      string
}

func inView(path string) bool { return strings.Contains(path, ".view") }

func (t *stageTracker) note(call sim.Call) {
	spare, segment := strings.HasSuffix(call.Path, ".spare"), strings.HasSuffix(call.Path, ".seg")
	if spare && (call.Op == sim.Open || call.Op == sim.Create) {
		t.reused = call.Op == sim.Open
	}
	switch {
	case call.Op == sim.SyncDir: // ends the stage before it
	case segment && call.Op == sim.Rename && inView(call.Path):
		t.stage = trimming
	case segment && call.Op == sim.Rename, spare && call.Op == sim.Remove:
		t.stage = reclaiming
	case spare && t.reused:
		t.stage = recycling
	case spare:
		t.stage = preparing
	case strings.Contains(call.Path, "checkpoint."):
		t.stage = saving
	case strings.Contains(call.Path, "snapshot."):
		t.stage = snapshot
	case call.Op == sim.Msync && !inView(call.Path):
		if t.stage = ""; t.lastSynced != "" && t.lastSynced != call.Path {
			t.stage = rolling
		}
		t.lastSynced = call.Path
	default:
		t.stage = ""
	}
}

// tally counts crash states: in all, and by what the crash was and interrupted.
type tally struct {
	states int
	by     map[string]int
}

func newTally() *tally { return &tally{by: map[string]int{}} }

func (t *tally) count(l *life, kind crashKind) {
	t.states++
	t.by[kind.name]++
	switch {
	case l.doing == creating || l.doing == recovering || l.doing == restoring || l.doing == dropping:
		t.by[l.doing]++
	case l.depth > 0:
		t.by[again]++
	}
	if l.call.Op.Writes() && l.stages.stage != "" {
		t.by[l.stages.stage]++
	}
}

func (t *tally) add(other *tally) {
	t.states += other.states
	for name, n := range other.by {
		t.by[name] += n
	}
}

func (t *tally) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d crash states", t.states)
	for _, name := range slices.Sorted(maps.Keys(t.by)) {
		fmt.Fprintf(&b, "\n%9d  %s", t.by[name], name)
	}
	return b.String()
}
