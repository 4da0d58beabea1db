package changelog_test

import (
	"encoding/binary"
	"errors"
	"flag"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
)

var largeMiB = flag.Int("large", 1024, "the MiB of BenchmarkLargeTable's table")

// keyOf returns a key of 16 bytes.
func keyOf(b []byte, n uint64) []byte {
	return binary.BigEndian.AppendUint64(append(b[:0], "counter/"...), n)
}

// increment makes n durable read-modify-write Updates of 1,000 keys, from 64 goroutines.
func (f *fixture) increment(n int) {
	var next atomic.Int64
	var writers sync.WaitGroup
	for range 64 {
		writers.Go(func() {
			var key, value []byte
			fn := func(tx *channel.Tx) error {
				old, _ := f.GetTx(tx, key)
				count, _ := binary.Uvarint(old)
				value = binary.AppendUvarint(value[:0], count+1)
				return f.Set(tx, key, value)
			}
			for i := next.Add(1); i <= int64(n); i = next.Add(1) {
				key = keyOf(key, uint64(i*7919%1000))
				check(f.ch.Update(ctx, fn))
			}
		})
	}
	writers.Wait()
}

// BenchmarkOverwrite also reports the most disk that was in use, and the time to restore.
func BenchmarkOverwrite(b *testing.B) {
	f := open(b, b.TempDir(), channel.Options{})
	var peak int64
	b.ReportAllocs()
	b.ResetTimer()
	for left := b.N; left > 0; left -= 20_000 {
		f.increment(min(left, 20_000))
		peak = max(peak, f.ch.Stats().Bytes)
	}
	b.StopTimer()
	f.close()
	began := time.Now()
	f = open(b, f.dir, channel.Options{})
	b.ReportMetric(milliseconds(time.Since(began)), "reopen-ms")
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "updates/s")
	b.ReportMetric(float64(peak)/(1<<20), "peak-MiB")
	var total uint64
	for _, value := range f.Range(nil, nil) {
		count, _ := binary.Uvarint(value)
		total += count
	}
	same(b, "the total", total, uint64(b.N))
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

// fill sets n keys to random values of a size.
func (f *fixture) fill(n, size int, order func(int) uint64) {
	random, key, value := rand.NewChaCha8([32]byte{}), []byte(nil), make([]byte, size)
	for i := 0; i < n; {
		check(f.ch.Update(ctx, func(tx *channel.Tx) error {
			for end := min(i+1000, n); i < end; i++ {
				key = keyOf(key, order(i))
				_, _ = random.Read(value)
				_ = f.Set(tx, key, value)
			}
			return nil
		}))
	}
}

func ascending(i int) uint64 { return uint64(i) }
func scattered(i int) uint64 { return uint64(i) * 0x9e3779b97f4a7c15 }

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // empties the pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkEntry reports the heap that an entry takes beyond its 16+16 bytes, and the
// speeds of reading a table of a million.
func BenchmarkEntry(b *testing.B) {
	const n = 1_000_000
	for b.Loop() {
		before := liveHeap()
		f := open(b, b.TempDir(), channel.Options{})
		f.fill(n, 16, scattered)
		f.snapshot()
		f.close()
		b.ReportMetric((liveHeap()-before)/n-32, "B/written")
		before, began := liveHeap(), time.Now()
		f = open(b, f.dir, channel.Options{})
		b.ReportMetric(milliseconds(time.Since(began)), "reopen-ms")
		b.ReportMetric((liveHeap()-before)/n-32, "B/restored")

		perEntry := func(unit string, read func() int) {
			began := time.Now()
			count := read()
			b.ReportMetric(float64(time.Since(began))/float64(count), unit)
		}
		perEntry("ns/get", func() (found int) {
			var key []byte
			for i := range n {
				key = keyOf(key, scattered(i))
				if _, ok := f.Get(key); ok {
					found++
				}
			}
			return found
		})
		perEntry("ns/scanned", func() (count int) {
			for range f.Range(nil, nil) {
				count++
			}
			return count
		})
		f.fill(n/2, 16, scattered)
		perEntry("ns/change", func() (count int) {
			for _, err := range f.Changes(ctx, n) {
				check(err)
				count++
			}
			return count
		})
	}
}

// timings calls once until done, and returns a quantile of the times that it took.
func timings(quantile float64, done func(calls int) bool, once func()) time.Duration {
	var times []time.Duration
	for !done(len(times)) {
		began := time.Now()
		once()
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	return times[int(quantile*float64(len(times)))]
}

func after(n int) func(int) bool { return func(calls int) bool { return calls == n } }

// eventWork times what a channel does for its events.
func eventWork(b *testing.B, ch *channel.Channel, label string) {
	c := must(ch.Consumer("c", channel.ConsumerOptions{}))
	b.ReportMetric(milliseconds(timings(0.5, after(101), func() {
		must(ch.Put(ctx, channel.Event{}))
		check(ch.Checkpoint(ctx))
	})), "checkpoint-ms/"+label)

	var reclaims []time.Duration
	for range 5 { // from acknowledging 64 MiB until its segments are gone
		for range 64 {
			must(ch.Put(ctx, channel.Event{Body: make([]byte, 1<<20)}))
		}
		full, began := ch.Stats(), time.Now()
		check(ch.Update(ctx, func(tx *channel.Tx) error { return tx.AckRange(c, full.Oldest, full.Next) }))
		for ch.Stats().Segments > 2 {
			time.Sleep(100 * time.Microsecond)
		}
		reclaims = append(reclaims, time.Since(began))
	}
	slices.Sort(reclaims)
	b.ReportMetric(milliseconds(reclaims[2]), "reclaim-ms/"+label)
}

// BenchmarkLargeTable compares a channel's work on events with and without a table
// of 1 GiB, in entries of 1 KiB.
func BenchmarkLargeTable(b *testing.B) {
	for b.Loop() {
		eventWork(b, openChannel(b, b.TempDir(), channel.Options{}), "none")

		f := open(b, b.TempDir(), channel.Options{Consumers: []string{"c"}})
		f.fill(*largeMiB<<10, 1024-16, ascending)
		f.snapshot()
		eventWork(b, f.ch, "open")

		put := func() { must(f.ch.Put(ctx, channel.Event{Body: []byte(padding[:140])})) }
		timings(0.99, after(10_000), put) // the log adapts to small commits
		b.ReportMetric(milliseconds(timings(0.99, after(20_000), put)), "p99-ms/usual")
		done, began := make(chan error, 1), time.Now()
		go func() { done <- f.Snapshot(ctx) }()
		b.ReportMetric(milliseconds(timings(0.99, func(int) bool { return len(done) > 0 }, put)), "p99-ms/snapshot")
		b.ReportMetric(time.Since(began).Seconds(), "snapshot-s")
		check(errors.Join(<-done, f.ch.Close()))
		b.ReportMetric(float64(f.ch.Stats().Bytes)/(1<<30), "disk-GiB")

		ch := openChannel(b, f.dir, channel.Options{})
		eventWork(b, ch, "closed")
		began = time.Now()
		table := must(changelog.OpenTable(ch, "t"))
		b.ReportMetric(time.Since(began).Seconds(), "restore-s")
		same(b, "the keys", table.Copy().Len(), *largeMiB<<10)
	}
}
