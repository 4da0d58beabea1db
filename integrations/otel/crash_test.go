package otel

import (
	"bytes"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/collector/extension/xextension/storage"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/internal/sim"
)

func TestOnlyStoringAnItemWaitsForASync(t *testing.T) {
	q := startQueue(newRig(t, Config{}, 0))
	syncs := 0
	q.disk.SetHook(func(call sim.Call) error {
		if call.Op.Syncs() {
			syncs++
		}
		return nil
	})
	for id, size := range []int{20, 2000} {
		syncs = 0
		must(t, q.offer(item(uint64(id), size)))
		if syncs != 1 {
			t.Errorf("storing %d bytes took %d syncs", size, syncs)
		}
		syncs = 0
		q.dispatch(1)
		must(t, q.done(0))
		if syncs != 0 {
			t.Errorf("dequeuing and deleting took %d syncs", syncs)
		}
	}
}

func TestDeleteSurvivesAKillAtOnceAndAPowerCutWithinASecond(t *testing.T) {
	r := newRig(t, Config{}, 0)
	for _, crash := range []func(){r.kill, func() { r.pass(time.Second); r.cutPower() }} {
		must(t, r.Set(t.Context(), "key", item(1, 2000)))
		must(t, r.Delete(t.Context(), "key"))
		crash()
		r.wantValue("key", nil)
	}
}

func TestOverwriteSurvivesAPowerCut(t *testing.T) {
	r := newRig(t, Config{}, 0)
	for id, size := range []int{20, 20, 2000, 2000, 20} {
		must(t, r.Set(t.Context(), "key", item(uint64(id), size)))
		r.cutPower()
		r.wantValue("key", item(uint64(id), size))
	}
}

func TestSyncIntervalSurvivesAKillAtOnceAndAPowerCutLater(t *testing.T) {
	r := newRig(t, Config{SyncInterval: 100 * time.Millisecond}, 0)
	for id, crash := range []func(){r.kill, func() { r.pass(100 * time.Millisecond); r.cutPower() }} {
		before := r.store.ch.Stats().Syncs
		must(t, r.Set(t.Context(), "key", item(uint64(id), 2000)))
		r.wantValue("key", item(uint64(id), 2000))
		if r.store.ch.Stats().Syncs != before {
			t.Error("Set waited for a sync")
		}
		crash()
		r.wantValue("key", item(uint64(id), 2000))
	}
}

func TestCrashWhileTheQueueStartsLosesAndRepeatsNothing(t *testing.T) {
	const inFlight = 3
	for copies := range inFlight + 1 {
		q := startQueue(newRig(t, Config{}, 0))
		for id := range uint64(inFlight) {
			must(t, q.offer(item(id, 2000)))
		}
		q.dispatch(inFlight)
		q.restart()
		q, values := loadQueue(q.rig)
		for _, value := range values[:copies] {
			must(t, q.offer(value))
		}
		q.pass(time.Second)
		q.kill()
		wantEach(t, startQueue(q.rig).drain(), inFlight)
	}
}

func TestFirstDeleteIsStoredIfNoCopyFollows(t *testing.T) {
	q := startQueue(newRig(t, Config{}, 0))
	must(t, q.offer(item(0, 2000)))
	q.restart()
	must(t, q.Delete(t.Context(), "0"))
	q.wantValue("0", nil)
	q.pass(requeuePatience + 2*time.Second)
	q.cutPower()
	q.wantValue("0", nil)
}

// The volume is small, others fill and free it, items finish out of order, and the
// power fails in the middle of any call to the disk.
func TestAcceptedItemsSurviveRandomCrashes(t *testing.T) {
	const capacity = 2 << 20
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		q := startQueue(newRig(t, Config{}, capacity))
		owed, next := map[uint64]bool{}, uint64(0)
		for range 10 {
			var left *sim.Disk
			calls, offers := random.IntN(400), 2+random.IntN(5)
			q.disk.SetHook(func(call sim.Call) error {
				if calls--; calls < 0 && left == nil && call.Op.Writes() {
					left = q.disk.PowerCut(random.Uint64(), sim.Mixed)
				}
				return nil
			})
			for step := 0; left == nil && step < 2000; step++ {
				switch n := random.IntN(200); {
				case n == 0:
					q.takeLastByte()
				case n == 1:
					q.disk.SetCapacity(capacity)
				case n < 10:
					q.pass(time.Duration(random.IntN(1500)) * time.Millisecond)
				case n%10 < offers:
					next++
					if err := q.offer(item(next, 8+random.IntN(1<<(4+random.IntN(13))))); err != nil {
						wantError(t, err, storage.ErrStorageFull)
					} else if left == nil {
						owed[next] = true
					}
				case n%2 == 0 && q.read < q.write && len(q.inFlight) < 8:
					q.dispatch(1)
				case len(q.inFlight) > 0:
					i := max(random.IntN(len(q.inFlight)), random.IntN(len(q.inFlight))) // so some stay long
					value, err := q.Get(t.Context(), itemKey(q.inFlight[i]))
					must(t, err)
					if value != nil {
						delete(owed, idOf(t, value))
					}
					must(t, q.done(i))
				}
			}
			if left == nil {
				q.disk.SetHook(nil)
				left = q.disk.Kill(random.Uint64())
			}
			q.boot(left)
			q = startQueue(q.rig)
		}
		delivered := q.drain()
		for id := range owed {
			if delivered[id] == 0 {
				t.Errorf("item %d of %d was accepted, and is lost", id, next)
			}
		}
		q.disk.SetCapacity(capacity)
		q.pass(5 * time.Second)
		must(t, q.offer(item(0, 50_000)))
	})
}

func failCalls(r *rig, op sim.Op, times int) {
	r.disk.SetHook(func(call sim.Call) error {
		if call.Op != op || times == 0 {
			return nil
		}
		times--
		return sim.ErrIO
	})
}

func TestDequeueRidesOutAReadErrorThatPasses(t *testing.T) {
	q := startQueue(newRig(t, Config{}, 0))
	must(t, q.offer(item(0, 2000)))
	failCalls(q.rig, sim.Read, 3)
	wantEach(t, q.drain(), 1)
}

func TestQueueCannotDiscardWhatItCannotRead(t *testing.T) {
	q := startQueue(newRig(t, Config{}, 0))
	must(t, q.offer(item(0, 2000)))
	failCalls(q.rig, sim.Read, -1)
	_, err := q.take()
	wantError(t, err, sim.ErrIO)
	wantError(t, q.done(0), sim.ErrIO)
	wantError(t, q.reported, sim.ErrIO)
	q.disk.SetHook(nil)
	q.restart()
	wantEach(t, startQueue(q.rig).drain(), 1)
}

func TestReadErrorStopsNoOtherClient(t *testing.T) {
	r := newRig(t, Config{}, 0)
	must(t, r.Set(t.Context(), "key", item(0, 2000)))
	failCalls(r, sim.Read, -1)
	_, err := r.Get(t.Context(), "key")
	wantError(t, err, sim.ErrIO)
	r.disk.SetHook(nil)
	r.wantValue("key", item(0, 2000))
}

func TestFailedSyncIsNeverAccepted(t *testing.T) {
	q := startQueue(newRig(t, Config{}, 0))
	must(t, q.offer(item(0, 2000)))
	failCalls(q.rig, sim.Msync, 1)
	wantError(t, q.offer(item(1, 2000)), channel.ErrFailed)
	wantError(t, q.offer(item(2, 2000)), channel.ErrFailed)
	wantError(t, q.reported, channel.ErrFailed)
	q.cutPower()
	if delivered := startQueue(q.rig).drain(); delivered[0] != 1 || delivered[2] != 0 {
		t.Errorf("the deliveries are %v", delivered)
	}
}

// eachFile lets edit change the bytes of each file under a directory.
func eachFile(t *testing.T, d *sim.Disk, dir string, edit func(path string, content []byte)) {
	entries, err := d.List(dir)
	must(t, err)
	for _, e := range entries {
		path := filepath.Join(dir, e.Name)
		if e.IsDir {
			eachFile(t, d, path, edit)
			continue
		}
		f, err := d.Open(path, disk.ReadWrite)
		must(t, err)
		size, err := f.Size()
		must(t, err)
		if content := make([]byte, size); size > 0 {
			_, err = f.ReadAt(content, 0)
			must(t, err)
			edit(path, content)
			_, err = f.WriteAt(content, 0)
			must(t, err)
		}
		must(t, f.Close())
	}
}

func TestDamageCostsOneItem(t *testing.T) {
	const items, inFlight = 20, 4
	for _, damaged := range []uint64{1, 10} { // in flight, and waiting
		for _, closed := range []bool{true, false} { // found by a read, and by recovery
			q := startQueue(newRig(t, Config{}, 0))
			for id := range uint64(items) {
				must(t, q.offer(item(id, 2000)))
			}
			q.dispatch(inFlight)
			if closed {
				must(t, q.Close(t.Context()))
			}
			d := q.disk.Kill(1)
			eachFile(t, d, simDir, func(_ string, content []byte) {
				if i := bytes.Index(content, item(damaged, 2000)); i >= 0 {
					content[i+1000] ^= 1
				}
			})
			q.boot(d)
			q = startQueue(q.rig)
			delivered, failures := map[uint64]bool{}, 0
			for q.read < q.write {
				if value, err := q.take(); err != nil {
					failures++
				} else if value != nil {
					delivered[idOf(t, value)] = true
				}
				must(t, q.done(0))
			}
			if len(delivered) != items-1 || delivered[damaged] || failures > 1 || !q.logged("damage") {
				t.Errorf("item %d, closed %v: %d delivered, %d failures, logs %v", damaged, closed, len(delivered), failures, q.logs.All())
			}
		}
	}
}

func TestLostIndexIsRebuiltFromTheLog(t *testing.T) {
	r := newRig(t, Config{}, 0)
	for id := range uint64(20) {
		must(t, r.Set(t.Context(), itemKey(id%10), item(id, 2000)))
	}
	must(t, r.Delete(t.Context(), "5"))
	must(t, r.Close(t.Context()))
	eachFile(t, r.disk, simDir, func(path string, content []byte) {
		if strings.Contains(path, "views") {
			clear(content)
		}
	})
	r.boot(r.disk)
	if !r.logged("index is damaged") {
		t.Errorf("the logs are %v", r.logs.All())
	}
	for range 2 {
		for id := uint64(10); id < 20; id++ {
			if id != 15 {
				r.wantValue(itemKey(id%10), item(id, 2000))
			}
		}
		r.wantValue("5", nil)
		r.restart()
	}
}
