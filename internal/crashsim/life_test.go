package crashsim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/internal/sim"
)

// dir is two levels deep, so that creating it takes more than one sync.
const dir = "/var/queue"

const (
	// maxDepth is how many crashes in a row can branch off a run's main line.
	maxDepth = 3
	// A step with more crash points than longStep is repeating itself, so the rest
	// are only sampled.
	longStep = 48
)

// subject is a workload and its oracle, for one life.
type subject interface {
	// start recovers and checks the result. It reports whether steps can follow.
	start(*life) bool
	step()
	stop()
	// before hears of each call to the disk.
	before(sim.Call)
	// afterCrash returns what has been promised so far, for another life.
	afterCrash(powerCut bool) subject
}

// life is one process, from its start until it closes or crashes.
type life struct {
	*run
	*sim.Machine
	subject subject
	rand    *rand.Rand // for the workload
	dice    *rand.Rand // for crashes, so that probing does not change the workload

	parent *life  // the life before
	origin string // how that one ended
	depth  int    // 0 on the main line

	probing   float64 // the chance that a crash point is probed
	doing     string  // the step under way
	points    int     // the crash points in it so far
	call      sim.Call
	writes    int
	injected  error // the error of the fault, once it has struck this life
	stages    stageTracker
	doomed    bool // the main line crashes during this step
	successor *life
}

func (r *run) newLife(d *sim.Disk, s subject, seed uint64) *life {
	weight := 1 + min(r.thinning, collectEvery/8) // a thinned run's lives are larger or longer
	r.born, uncollected = r.born+1, uncollected+weight
	collectIf(r.born%(collectEvery/weight) == 0)
	l := &life{
		run: r, Machine: sim.NewMachine(d, seed), subject: s, doing: recovering,
		rand: rand.New(rand.NewPCG(seed, 1)), dice: rand.New(rand.NewPCG(seed, 2)),
	}
	d.SetHook(l.before)
	return l
}

// before is the disk's hook.
func (l *life) before(call sim.Call) error {
	l.call = call
	l.subject.before(call)
	l.stages.note(call)
	if call.Op.Writes() {
		l.writes++
		l.crashPoint()
	}
	if call.Op.Syncs() && l.ignores != nil && l.ignores(call) {
		return sim.ErrIgnore
	}
	if l.depth > 0 || l.fault == nil {
		return nil
	}
	err := l.fault.strike(call, l.injected != nil)
	if err != nil {
		l.injected, l.probing = err, max(l.probing, probingAfterFault)
	}
	return err
}

// crashPoint checks some of the states that a crash now could leave.
func (l *life) crashPoint() {
	if l.doomed && l.successor == nil && l.rand.IntN(4) == 0 {
		l.successor = l.crash(l.rand, crashes[l.rand.IntN(len(crashes))])
	}
	chance := l.probing / float64(l.thinning+1)
	if l.points++; l.points > longStep {
		chance /= 16
	}
	if l.violation != nil || l.dice.Float64() >= chance {
		return
	}
	l.probe(crashes[l.dice.IntN(len(crashes))])
	if chance == 1 && l.call.Op.Syncs() && l.Disk.Unsynced() {
		l.probe(mixed)
	}
}

// crashKind is a power cut with a fate, or kill -9.
type crashKind struct {
	name     string
	powerCut bool
	fate     sim.Fate
}

var (
	kill    = crashKind{name: "kill -9"}
	loseAll = crashKind{"a power cut that loses all", true, sim.LoseAll}
	keepAll = crashKind{"a power cut that keeps all", true, sim.KeepAll}
	mixed   = crashKind{"a power cut", true, sim.Mixed}
	crashes = []crashKind{kill, kill, loseAll, loseAll, loseAll, keepAll, mixed, mixed}
)

// crash returns the life that would follow a crash now. This one is unharmed.
func (l *life) crash(r *rand.Rand, kind crashKind) *life {
	seed, losesCache := r.Uint64(), kind.powerCut
	var after *sim.Disk
	if kind.powerCut {
		after = l.Disk.PowerCut(seed, kind.fate)
	} else if after = l.Disk.Kill(seed); r.IntN(4) == 0 {
		after.DropCaches()
		losesCache = l.fault != nil && l.fault.failedSync // its pages were in the cache alone
	}
	next := l.newLife(after, l.subject.afterCrash(losesCache), seed)
	next.parent, next.depth = l, l.depth
	next.origin = kind.name + " in " + l.doing + ", at " + string(l.call.Op) + " " + l.call.Path
	next.SetClock(l.Now().Add(time.Second))
	return next
}

// probe recovers from one crash. Now and then it also crashes that recovery, and
// then appends and crashes again. After kill -9 that is where the risk lies.
func (l *life) probe(kind crashKind) {
	next := l.crash(l.dice, kind)
	next.depth++
	l.tally.count(l, kind)
	rarity := 24 * next.depth * next.depth
	if !kind.powerCut {
		rarity /= 4
	}
	if next.depth == maxDepth || l.dice.IntN(rarity) != 0 {
		next.subject.start(next)
		return
	}
	next.probing = 0.2
	next.live(1 + next.rand.IntN(4))
	next.probe(mixed)
}

// live recovers and takes some steps. It reports whether recovery succeeded.
func (l *life) live(steps int) bool {
	if !l.subject.start(l) {
		return false
	}
	l.crashPoint()
	for afterFault := 0; steps > 0 && afterFault < stepsAfterFault && l.violation == nil; steps-- {
		l.doomed, l.points = l.depth == 0 && steps == 1, 0
		l.Tick(2 * time.Millisecond)
		l.subject.step()
		l.call = sim.Call{Op: "its end"}
		l.crashPoint()
		if l.Disk.Usage().Deleted > 0 {
			l.failf("a deleted file is still open")
		}
		if l.injected != nil {
			afterFault++
		}
	}
	l.doomed = false
	return true
}

// end closes or crashes, and returns the next life on the main line.
func (l *life) end(started bool) *life {
	if started && l.rand.IntN(3) > 0 {
		if l.successor != nil {
			return l.successor
		}
		return l.crash(l.rand, crashes[l.rand.IntN(len(crashes))])
	}
	if started {
		l.doing, l.points = "close", 0
		l.subject.stop()
	}
	if held := l.Disk.Usage(); held.Open > 0 || held.Mapped > 0 {
		l.failf("%d files are left open, and %d mapped", held.Open, held.Mapped)
	}
	l.call = sim.Call{Op: "its end"}
	l.crashPoint()
	return l.crash(l.rand, kill) // with nothing open, that is a restart
}

// succeeded reports whether err is nil. Any other error is a violation, unless it is
// one of those allowed or stems from the fault.
func (l *life) succeeded(err error, allowed ...error) bool {
	if err == nil {
		return true
	}
	for _, cause := range append(allowed, l.injected) {
		if cause != nil && errors.Is(err, cause) {
			return false
		}
	}
	l.failf("unexpected error: %v", err)
	return false
}

// advance lets time pass with the jobs on time.
func (l *life) advance(d time.Duration) { l.succeeded(l.Advance(d)) }

// failf records the run's first violation, and the crashes that led to it.
func (l *life) failf(format string, args ...any) {
	if l.violation != nil {
		return
	}
	var story strings.Builder
	for at := l; at.parent != nil; at = at.parent {
		story.WriteString("\n\tafter " + at.origin)
	}
	if l.fault != nil {
		fmt.Fprintf(&story, "\n\twith %v", l.fault)
	}
	l.violation = fmt.Errorf("in %s: %s%s", l.doing, fmt.Sprintf(format, args...), &story)
}

// unobserved returns the disk as it is now, for the test's own reading.
func (l *life) unobserved() disk.FS { return l.Disk.Kill(0) }

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// action is one kind of step, and how often it is taken.
type action[Subject any] struct {
	name   string
	weight int
	do     func(Subject)
}

func takeStep[Subject any](l *life, s Subject, actions []action[Subject]) {
	total := 0
	for _, a := range actions {
		total += a.weight
	}
	n := l.rand.IntN(total)
	for _, a := range actions {
		if n -= a.weight; n < 0 {
			l.doing = a.name
			a.do(s)
			return
		}
	}
}
