package checkpoint_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/walchan/walchan/checkpoint"
	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/internal/sim"
)

// trial saves to a simulated disk, and all along checks what a power cut would
// leave: the last acknowledged body, or one attempted since.
type trial struct {
	t      *testing.T
	fatalf func(format string, args ...any)
	random *rand.Rand
	disk   *sim.Disk
	pair   *checkpoint.Pair

	calls        int
	fault        func(call int) error
	version      int
	acknowledged bool
	allowed      [][]byte
}

func newTrial(t *testing.T, fatalf func(string, ...any), seed uint64) *trial {
	r := &trial{t: t, fatalf: fatalf, random: rand.New(rand.NewPCG(seed, 0)), fault: func(int) error { return nil }}
	r.use(sim.NewDisk(seed))
	r.reopen()
	return r
}

func (r *trial) use(d *sim.Disk) {
	r.disk = d
	var last sim.Op
	var used int64
	d.SetHook(func(c sim.Call) error {
		if last == sim.Write && d.Usage().Bytes != used {
			r.fatalf("call %d wrote to bytes that were not allocated", r.calls)
		}
		last, used = c.Op, d.Usage().Bytes
		if c.Op.Syncs() || c.Op == sim.Truncate {
			r.verify() // between these, the states that a cut can leave only add up
		}
		r.calls++
		return r.fault(r.calls)
	})
}

// reopen is a restart after kill -9, which keeps the page cache.
func (r *trial) reopen() {
	r.fault = func(int) error { return nil }
	r.pair = open(r.t, simDir, hostOn(r.disk))
}

func (r *trial) save(size int) error {
	r.version++
	b := body(r.version, size)
	r.allowed = append(r.allowed, b)
	_, err := r.pair.SaveBytes(b)
	if err == nil {
		r.acknowledged, r.allowed = true, [][]byte{b}
	}
	r.verify()
	return err
}

func (r *trial) verify() {
	eachPowerCut(r.disk, r.random, func(d *sim.Disk) {
		got, err := open(r.t, simDir, hostOn(d)).LoadBytes()
		if err != nil && r.acknowledged {
			r.fatalf("a power cut at call %d loses everything: %v", r.calls, err)
		}
		if err == nil && !slices.ContainsFunc(r.allowed, func(b []byte) bool { return bytes.Equal(b, got) }) {
			r.fatalf("a power cut at call %d leaves a stale body of %d bytes", r.calls, len(got))
		}
	})
}

// failAt fails the nth call from now, and with lasting all after it too.
func (r *trial) failAt(n int, lasting bool, err error) {
	n += r.calls
	r.fault = func(call int) error {
		if call == n || lasting && call > n {
			return err
		}
		return nil
	}
}

func TestEveryCallMayFail(t *testing.T) {
	skipIfShort(t)
	for name, sizes := range map[string][]int{
		"create":    {100},
		"overwrite": {100, 200, 300},
		"grow":      {100, 200, 40_000},
		"shrink":    {40_000, 100, 200},
	} {
		for _, fault := range []error{sim.ErrIO, disk.ErrNoSpace} {
			for _, lasting := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s/%v/lasting=%v", name, fault, lasting), func(t *testing.T) {
					for n := 1; failOneCall(t, sizes, n, lasting, fault); n++ {
						t.Log("survived call and seed", n)
					}
				})
			}
		}
	}
}

// failOneCall fails the nth call of the last save, if it makes that many. A lasting
// fault is also how a process dies: nothing more that it does arrives.
func failOneCall(t *testing.T, sizes []int, n int, lasting bool, fault error) bool {
	r := newTrial(t, t.Fatalf, uint64(n))
	last := len(sizes) - 1
	for _, size := range sizes[:last] {
		check(t, r.save(size))
	}
	r.reopen()
	start := r.calls
	r.failAt(n, lasting, fault)
	if err := r.save(sizes[last]); err != nil {
		wantError(t, err, fault)
	}
	if r.calls-start < n {
		return false
	}
	if lasting {
		r.reopen()
	}
	check(t, r.save(50))
	check(t, r.save(60))
	return true
}

func TestAnyHistoryKeepsTheLastSave(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		r := newTrial(t, rt.Fatalf, rapid.Uint64().Draw(rt, "seed"))
		for range rapid.IntRange(1, 10).Draw(rt, "saves") {
			faulty := rapid.Bool().Draw(rt, "faulty")
			r.fault = func(int) error { return nil }
			if faulty {
				fault := rapid.SampledFrom([]error{sim.ErrIO, disk.ErrNoSpace}).Draw(rt, "fault")
				r.failAt(rapid.IntRange(1, 24).Draw(rt, "call"), rapid.Bool().Draw(rt, "lasting"), fault)
			}
			if err := r.save(rapid.SampledFrom([]int{8, 600, 9000, 20_000, 70_000}).Draw(rt, "size")); err != nil && !faulty {
				rt.Fatal(err)
			}
			switch rapid.SampledFrom([]string{"carry on", "kill", "power cut"}).Draw(rt, "then") {
			case "power cut":
				r.use(r.disk.PowerCut(r.random.Uint64(), sim.Mixed))
				fallthrough
			case "kill":
				r.reopen()
			}
		}
	})
}

func TestRegionWhoseSyncFailedIsNotOffered(t *testing.T) {
	d := sim.NewDisk(1)
	p := open(t, simDir, hostOn(d))
	save(t, p, older)
	d.SetHook(func(c sim.Call) error {
		if c.Op == sim.Sync {
			return sim.ErrIO
		}
		return nil
	})
	wantError(t, errorOf(p.SaveBytes(newer)), sim.ErrIO)
	wantBody(t, p, older)
	wantBody(t, open(t, simDir, hostOn(d)), older)
}

func TestIOErrorIsNotDamage(t *testing.T) {
	d := sim.NewDisk(1)
	p := open(t, simDir, hostOn(d))
	save(t, p, older)
	save(t, p, newer)
	for name, call := range map[string]func() error{
		"Open":      func() error { return errorOf(checkpoint.Open(simDir, checkpoint.Options{Host: hostOn(d)})) },
		"LoadBytes": func() error { return errorOf(p.LoadBytes()) },
		"Load":      func() error { return p.Load(p.Regions()[0], func(io.Reader) error { return nil }) },
	} {
		for n, left := 1, 0; left <= 0; n++ {
			left = n
			d.SetHook(func(c sim.Call) error {
				if c.Op == sim.Close { // of a file that was only read, which decides nothing
					return nil
				}
				if left--; left == 0 {
					return sim.ErrIO
				}
				return nil
			})
			if err := call(); errors.Is(err, sim.ErrIO) != (left <= 0) || errors.Is(err, checkpoint.ErrInvalid) {
				t.Errorf("%s, failing call %d: %v", name, n, err)
			}
		}
	}
	wantBothValid(t, p)
}

func TestFullVolumeTakesABodyHalfAsLongAgain(t *testing.T) {
	for _, size := range []int{100, 8192, 9000, 100_000} {
		d := sim.NewDisk(1)
		save(t, open(t, simDir, hostOn(d)), body(0, size))
		d.SetCapacity(d.Usage().Bytes)
		p := open(t, simDir, hostOn(d))
		for i := range 3 {
			save(t, p, body(i, size*3/2))
		}

		full := d.Usage().Bytes
		d.SetCapacity(full + 50_000)
		wantError(t, errorOf(p.SaveBytes(body(9, 1<<20))), checkpoint.ErrNoSpace)
		wantBothValid(t, open(t, simDir, hostOn(d)))
		_, err := p.Save(func(w io.Writer) error { return errorOf(io.CopyN(w, rand.NewChaCha8([32]byte{}), 1<<20)) })
		wantError(t, err, checkpoint.ErrNoSpace)
		wantBody(t, open(t, simDir, hostOn(d)), body(2, size*3/2))
		if kept := d.Usage().Bytes - full; kept != 0 {
			t.Errorf("%d bytes: the failed saves kept %d bytes", size, kept)
		}

		d.SetCapacity(d.Usage().Bytes)
		save(t, p, body(3, size*3/2))
		wantBothValid(t, open(t, simDir, hostOn(d)))
	}
}

func TestSaveCostsOneSyncAndTwoWritesOrSyncsAsItGoes(t *testing.T) {
	skipIfShort(t)
	d := sim.NewDisk(1)
	p := open(t, simDir, hostOn(d))
	save(t, p, older)
	calls, mostDirty := map[sim.Op]int{}, 0
	d.SetHook(func(c sim.Call) error {
		calls[c.Op]++
		mostDirty = max(mostDirty, d.DirtyBytes())
		return nil
	})
	save(t, p, newer)
	if calls[sim.Sync] != 1 || calls[sim.Write] != 2 || calls[sim.SyncDir]+calls[sim.Allocate]+calls[sim.Truncate] != 0 {
		t.Errorf("a small save made the calls %v", calls)
	}
	save(t, p, body(0, 13<<20))
	save(t, p, newer)
	mostDirty = 0
	save(t, p, body(1, 13<<20)) // fits, so growth causes no sync
	if mostDirty == 0 || mostDirty > 8<<20 {
		t.Errorf("a large save left %d bytes dirty", mostDirty)
	}
}

// A body may hold anything, such as a copy of a region, whose trailer lands where
// the file used to end or is about to.
func TestBodyCannotPassForARegion(t *testing.T) {
	other := sim.NewDisk(1)
	save(t, open(t, simDir, hostOn(other)), nil)
	imitation := slices.Concat(contentOf(t, other, "checkpoint.a"), make([]byte, 60_000))

	r := newTrial(t, t.Fatalf, 1)
	check(t, r.save(100))
	check(t, r.save(100))
	r.disk.SetHook(func(sim.Call) error {
		eachPowerCut(r.disk, r.random, func(d *sim.Disk) {
			for _, region := range open(t, simDir, hostOn(d)).Regions() {
				if region.Err == nil && region.Size == 0 {
					t.Fatal("the imitation passed")
				}
			}
		})
		return nil
	})
	for _, b := range [][]byte{imitation, older, newer} {
		save(t, r.pair, b)
	}
}

func TestCrashInRemoveNeverLeavesOnlyTheOlder(t *testing.T) {
	r := newTrial(t, t.Fatalf, 1)
	for range 3 {
		check(t, r.save(100))
	}
	r.acknowledged = false // from here on, nothing at all is a right answer too
	check(t, r.pair.Remove())
	if left, err := r.disk.PowerCut(0, sim.LoseAll).List(simDir); err != nil || len(left) != 0 {
		t.Errorf("a power cut would bring back %v, error %v", left, err)
	}
}
