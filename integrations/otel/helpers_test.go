package otel

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/sim"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the random tests")
	seeds     = flag.Uint64("seeds", 6, "how many seeds each random test runs")
)

func eachSeed(t *testing.T, test func(*testing.T, *rand.Rand)) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run("seed="+strconv.FormatUint(seed, 10), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// item returns size bytes, from 8 up, that follow from an id and start with it.
func item(id uint64, size int) []byte {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], id)
	b := make([]byte, size)
	_, _ = rand.NewChaCha8(seed).Read(b) // documented never to fail
	copy(b, seed[:8])
	return b
}

const simDir = "/data"

// rig is a client on a simulated machine, whose background work runs only in pass.
type rig struct {
	*client
	t        *testing.T
	config   Config
	disk     *sim.Disk
	machine  *sim.Machine
	boots    uint64
	logs     *observer.ObservedLogs
	reported error

	step     func()
	deadline time.Duration // of step; negative if it is not armed
}

func newRig(t *testing.T, config Config, capacity int64) *rig {
	r := &rig{t: t, config: config}
	d := sim.NewDisk(1)
	d.SetCapacity(capacity)
	r.boot(d)
	return r
}

func (r *rig) boot(d *sim.Disk) {
	r.t.Helper()
	r.boots++
	r.disk, r.machine, r.reported = d, sim.NewMachine(d, r.boots), nil
	core, logs := observer.New(zap.WarnLevel)
	c, err := openClient(simDir, r.config, surroundings{
		logger: zap.New(core),
		report: func(err error) { r.reported = err },
		open: func(dir string, opts channel.Options) (*channel.Channel, error) {
			opts.Host = r.machine.Host()
			return channel.Open(dir, opts)
		},
		volume: func() (volume, error) {
			space, err := d.Space("/")
			return volume{free: space.Free, total: space.Total}, err
		},
		sleep: r.machine.Tick,
		timer: func(step func()) timer {
			r.step = step
			r.Reset(upkeepEvery)
			return r
		},
	})
	must(r.t, err)
	r.client, r.logs = c, logs
}

func (r *rig) Reset(d time.Duration) bool { r.deadline = r.machine.Uptime() + d; return true }
func (r *rig) Stop() bool                 { r.deadline = -1; return true }

// pass lets time go by, and runs the background work that falls due.
func (r *rig) pass(d time.Duration) {
	r.t.Helper()
	for end := r.machine.Uptime() + d; r.deadline >= 0 && r.deadline <= end; d = end - r.machine.Uptime() {
		must(r.t, r.machine.Advance(max(r.deadline-r.machine.Uptime(), 0)))
		r.deadline = -1
		r.step()
	}
	must(r.t, r.machine.Advance(d))
}

func (r *rig) kill()     { r.t.Helper(); r.boot(r.disk.Kill(r.boots)) }
func (r *rig) cutPower() { r.t.Helper(); r.boot(r.disk.PowerCut(r.boots, sim.LoseAll)) }

func (r *rig) restart() {
	r.t.Helper()
	must(r.t, r.Close(r.t.Context()))
	r.boot(r.disk)
}

func (r *rig) used() int64 { return r.disk.Usage().Bytes }

// takeLastByte is another program filling the volume.
func (r *rig) takeLastByte() { r.disk.SetCapacity(r.used()) }

func (r *rig) wantValue(key string, want []byte) {
	r.t.Helper()
	got, err := r.Get(r.t.Context(), key)
	must(r.t, err)
	if !bytes.Equal(got, want) || (got == nil) != (want == nil) {
		r.t.Fatalf("key %q has %d bytes, and not the %d that it should", key, len(got), len(want))
	}
}

func (r *rig) logged(snippet string) bool { return r.logs.FilterMessageSnippet(snippet).Len() > 0 }

// queue makes the batches that the Collector's persistent queue does. The module
// in e2e tests against that queue itself, which cannot run on a simulated disk.
type queue struct {
	*rig
	read, write uint64
	inFlight    []uint64
}

func itemKey(index uint64) string { return strconv.FormatUint(index, 10) }

func (q *queue) metadata() *storage.Operation {
	var b []byte
	for _, n := range append([]uint64{q.read, q.write}, q.inFlight...) {
		b = binary.LittleEndian.AppendUint64(b, n)
	}
	return storage.SetOperation(metadataKey, b)
}

// startQueue loads the metadata, and adds the items in flight again.
func startQueue(r *rig) *queue {
	r.t.Helper()
	q, values := loadQueue(r)
	for _, value := range values {
		must(r.t, q.offer(value))
	}
	q.inFlight = nil
	return q
}

// loadQueue stops at having deleted the items in flight, and returns them.
func loadQueue(r *rig) (q *queue, values [][]byte) {
	r.t.Helper()
	q = &queue{rig: r}
	b, err := r.Get(r.t.Context(), metadataKey)
	must(r.t, err)
	if b == nil {
		must(r.t, r.Batch(r.t.Context(), q.metadata()))
		return q, nil
	}
	q.read, q.write = binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint64(b[8:])
	var gets, deletes []*storage.Operation
	for index := range slices.Chunk(b[16:], 8) {
		q.inFlight = append(q.inFlight, binary.LittleEndian.Uint64(index))
		key := itemKey(binary.LittleEndian.Uint64(index))
		gets, deletes = append(gets, storage.GetOperation(key)), append(deletes, storage.DeleteOperation(key))
	}
	must(r.t, r.Batch(r.t.Context(), gets...))
	must(r.t, r.Batch(r.t.Context(), deletes...))
	for _, op := range gets {
		if op.Value != nil {
			values = append(values, op.Value)
		}
	}
	return q, values
}

func (q *queue) offer(value []byte) error {
	q.write++
	return q.Batch(q.t.Context(), q.metadata(), storage.SetOperation(itemKey(q.write-1), value))
}

// take returns nil for an index whose offer was refused.
func (q *queue) take() ([]byte, error) {
	get := storage.GetOperation(itemKey(q.read))
	q.read, q.inFlight = q.read+1, append(q.inFlight, q.read)
	err := q.Batch(q.t.Context(), q.metadata(), get)
	return get.Value, err
}

// done finishes the i-th item in flight.
func (q *queue) done(i int) error {
	key := itemKey(q.inFlight[i])
	q.inFlight = slices.Delete(q.inFlight, i, i+1)
	return q.Batch(q.t.Context(), q.metadata(), storage.DeleteOperation(key))
}

// fill offers items, with ids from 0, until one is refused, and returns how many fitted.
func (q *queue) fill(size int) (n uint64) {
	q.t.Helper()
	for ; n < 1e5; n++ {
		if err := q.offer(item(n, size)); err != nil {
			wantError(q.t, err, storage.ErrStorageFull)
			return n
		}
		q.pass(time.Millisecond)
	}
	q.t.Fatal("the store never filled")
	return n
}

func (q *queue) dispatch(n int) {
	q.t.Helper()
	for range n {
		_, err := q.take()
		must(q.t, err)
	}
}

// drain delivers all that is not in flight, and counts the deliveries by id.
func (q *queue) drain() map[uint64]int {
	q.t.Helper()
	delivered := map[uint64]int{}
	for q.read < q.write {
		value, err := q.take()
		must(q.t, err)
		if value != nil {
			delivered[idOf(q.t, value)]++
		}
		must(q.t, q.done(len(q.inFlight)-1))
		q.pass(time.Millisecond)
	}
	return delivered
}

// idOf also checks the item's bytes.
func idOf(t *testing.T, value []byte) uint64 {
	t.Helper()
	id := binary.LittleEndian.Uint64(value)
	if !bytes.Equal(value, item(id, len(value))) {
		t.Fatalf("item %d has the wrong bytes", id)
	}
	return id
}

// wantEach checks that the ids below n, and no others, came once.
func wantEach(t *testing.T, delivered map[uint64]int, n uint64) {
	t.Helper()
	for id := range n {
		if delivered[id] != 1 {
			t.Fatalf("item %d of %d was delivered %d times", id, n, delivered[id])
		}
	}
	if len(delivered) != int(n) {
		t.Fatalf("%d items were delivered, and %d accepted", len(delivered), n)
	}
}
