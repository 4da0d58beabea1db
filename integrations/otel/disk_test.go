package otel

import (
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"go.opentelemetry.io/collector/extension/xextension/storage"

	"github.com/walchan/walchan/channel"
)

const (
	smallVolume  = 4 << 20
	smallSegment = smallVolume / segmentsPerLimit
)

// eachLimit runs a test on a queue that is limited in each way to smallVolume.
func eachLimit(t *testing.T, test func(*testing.T, *queue)) {
	t.Run("max_size", func(t *testing.T) { test(t, startQueue(newRig(t, Config{MaxSize: smallVolume}, 0))) })
	t.Run("volume", func(t *testing.T) { test(t, startQueue(newRig(t, Config{}, smallVolume))) })
}

func TestFullQueueDrainsAndTakesItemsAgain(t *testing.T) {
	// The least share of the limit, in percent, that items of a size must get. Small
	// ones pay for their metadata, and half a segment is the size that packs worst.
	for size, share := range map[int]int64{100: 12, 1 << 10: 55, 10 << 10: 70, smallSegment / 2: 40, 300 << 10: 65} {
		eachLimit(t, func(t *testing.T, q *queue) {
			n := q.fill(size)
			if int64(n)*int64(size) < smallVolume*share/100 || q.used() > smallVolume {
				t.Errorf("%d items of %d bytes fitted, in %d bytes of files", n, size, q.used())
			}
			wantEach(t, q.drain(), n)
			q.pass(4 * time.Second)
			must(t, q.offer(item(0, size)))
		})
	}
}

func TestFullStoreTakesOverwritesThatDoNotGrow(t *testing.T) {
	eachLimit(t, func(t *testing.T, q *queue) {
		must(t, q.Set(t.Context(), "small", item(0, 10)))
		must(t, q.Set(t.Context(), "large", item(0, 5000)))
		q.fill(1 << 10)
		must(t, q.Set(t.Context(), "small", item(1, maxInline)))
		must(t, q.Set(t.Context(), "large", item(1, 5000)))
		must(t, q.Set(t.Context(), metadataKey, item(1, 20_000)))
		err := q.Batch(t.Context(), storage.DeleteOperation("small"), storage.SetOperation("large", item(2, 500_000)))
		wantError(t, err, storage.ErrStorageFull)
		q.wantValue("small", item(1, maxInline))
		q.wantValue("large", item(1, 5000))
	})
}

func TestFullQueueKeepsItsItemsInFlightAcrossRestarts(t *testing.T) {
	eachLimit(t, func(t *testing.T, q *queue) {
		n := q.fill(64 << 10)
		for _, stop := range []func(){q.restart, q.kill, q.cutPower, q.restart} {
			q.dispatch(10)
			stop()
			q = startQueue(q.rig)
			wantError(t, q.offer(item(n, 1<<20)), storage.ErrStorageFull)
			q.pass(time.Second)
		}
		wantEach(t, q.drain(), n)
	})
}

func TestLoweredMaxSizeDrains(t *testing.T) {
	q := startQueue(newRig(t, Config{MaxSize: smallVolume}, 0))
	n := q.fill(16 << 10)
	q.dispatch(10)
	q.config.MaxSize = minMaxSize
	q.restart()
	q = startQueue(q.rig)
	wantError(t, q.offer(item(n, 16<<10)), storage.ErrStorageFull)
	wantEach(t, q.drain(), n)
	q.pass(4 * time.Second)
	must(t, q.offer(item(n, 16<<10)))
}

// fillToLastByte leaves a queue whose log has no room even for metadata.
func fillToLastByte(t *testing.T) (q *queue, items uint64) {
	q = startQueue(newRig(t, Config{}, smallVolume))
	items = q.fill(4 << 10)
	q.dispatch(10)
	for !q.held.stuck {
		q.takeLastByte()
		must(t, q.Batch(t.Context(), q.metadata()))
	}
	return q, items
}

func TestQueueDrainsWhileOthersTakeEveryByte(t *testing.T) {
	q, n := fillToLastByte(t)
	delivered := map[uint64]int{}
	for len(q.inFlight) > 0 {
		value, err := q.Get(t.Context(), itemKey(q.inFlight[0]))
		must(t, err)
		if value != nil {
			delivered[idOf(t, value)]++
		}
		must(t, q.done(0))
		if q.read < q.write {
			q.dispatch(1)
		}
		q.pass(10 * time.Millisecond)
		q.takeLastByte()
	}
	wantEach(t, delivered, n)
	if q.pass(4 * time.Second); q.used() > smallVolume/4 || !q.logged("volume is full") {
		t.Errorf("%d bytes are left, and the logs are %v", q.used(), q.logs.All())
	}
	q.disk.SetCapacity(smallVolume)
	must(t, q.offer(item(0, 4<<10)))
	q.cutPower()
	wantEach(t, startQueue(q.rig).drain(), 1)
}

func TestRestartsWithoutAFreeByteLoseNothing(t *testing.T) {
	q, n := fillToLastByte(t)
	for _, stop := range []func(){q.restart, q.kill, q.cutPower, q.restart} {
		stop()
		q = startQueue(q.rig)
		q.dispatch(10)
		q.pass(3 * time.Second)
		q.takeLastByte()
	}
	q.kill()
	q = startQueue(q.rig)
	if delivered := q.drain(); len(delivered) != int(n) {
		t.Fatalf("%d items of %d were delivered", len(delivered), n)
	}
	q.pass(5 * time.Second)
	must(t, q.offer(item(0, 4<<10)))
}

func TestRequestsPassThroughAVolumeThatOthersHaveAlmostFilled(t *testing.T) {
	q := startQueue(newRig(t, Config{}, smallVolume))
	q.disk.SetCapacity(q.used() + smallSegment)
	for id := range uint64(500) {
		must(t, q.offer(item(id, 4<<10)))
		if delivered := q.drain(); delivered[id] != 1 {
			t.Fatalf("item %d: the deliveries are %v", id, delivered)
		}
	}
}

func TestValueHeldWithoutAnOriginalIsNotAccepted(t *testing.T) {
	q := startQueue(newRig(t, Config{}, smallVolume))
	must(t, q.offer(item(0, 600<<10)))
	q.dispatch(1)
	q.restart()
	q.takeLastByte()
	q, _ = loadQueue(q.rig)
	err := q.offer(item(1, 600<<10))
	wantError(t, err, storage.ErrStorageFull)
	wantError(t, err, channel.ErrOutcomeUnknown)
	q.wantValue("1", item(1, 600<<10))
}

func TestLongLivedKeysPinNothing(t *testing.T) {
	eachLimit(t, func(t *testing.T, q *queue) {
		const rounds, size = 1000, 16 << 10 // four times the limit
		var peak int64
		for id := range uint64(rounds) {
			if id%100 == 0 {
				must(t, q.Set(t.Context(), "kept"+itemKey(id), item(id, 5000)))
			}
			must(t, q.offer(item(id, size)))
			q.drain()
			peak = max(peak, q.used())
		}
		if q.pass(5 * time.Second); peak > 12*smallSegment || q.used() > 5*smallSegment {
			t.Errorf("the files reached %d bytes, and end at %d", peak, q.used())
		}
		q.cutPower()
		for id := uint64(0); id < rounds; id += 100 {
			q.wantValue("kept"+itemKey(id), item(id, 5000))
		}
	})
}

func TestDeletingInAnyOrderFreesTheDisk(t *testing.T) {
	eachLimit(t, func(t *testing.T, q *queue) {
		n := q.fill(16 << 10)
		order := rand.New(rand.NewPCG(1, 2)).Perm(int(n))
		kept := order[:n/20]
		for _, id := range order[len(kept):] {
			must(t, q.Delete(t.Context(), itemKey(uint64(id))))
		}
		if q.pass(5 * time.Second); q.used() > smallVolume/4 {
			t.Errorf("%d items take %d bytes", len(kept), q.used())
		}
		for _, id := range kept {
			q.wantValue(itemKey(uint64(id)), item(uint64(id), 16<<10))
		}
	})
}

func TestQueueThatDrainsInOrderIsNeverCompacted(t *testing.T) {
	for _, backlog := range []uint64{3, 100} {
		q := startQueue(newRig(t, Config{MaxSize: smallVolume}, 0))
		const items = 600
		for id := range uint64(items) {
			must(t, q.offer(item(id, 16<<10)))
			if id >= backlog {
				q.dispatch(1)
				must(t, q.done(0))
			}
			q.pass(10 * time.Millisecond)
		}
		if q.store.next != items {
			t.Errorf("with a backlog of %d, %d items took %d events", backlog, items, q.store.next)
		}
	}
}

func TestValuesAreNotKeptInMemory(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // for the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	c, before := newClient(t), heap()
	const items, size = 128, 256 << 10
	for id := range uint64(items) {
		must(t, c.Set(t.Context(), itemKey(id), item(id, size)))
	}
	if grown := heap() - before; grown > items*size/16 {
		t.Errorf("%d bytes of values take %d of heap", items*size, grown)
	}
}

func TestUpkeepRunsByItself(t *testing.T) {
	const maxSize, size = 32 << 20, 256 << 10
	c := getClient(t, startExtension(t, NewFactory(), &Config{Directory: t.TempDir(), MaxSize: maxSize})).(*client)
	must(t, c.Set(t.Context(), "kept", item(0, size)))
	for id := range uint64(maxSize / 2 / size) {
		must(t, c.Set(t.Context(), itemKey(id), item(id, size)))
		must(t, c.Delete(t.Context(), itemKey(id)))
	}
	for deadline := time.Now().Add(time.Minute); c.store.ch.Stats().Bytes > maxSize/8; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("one key takes %d bytes", c.store.ch.Stats().Bytes)
		}
	}
}
