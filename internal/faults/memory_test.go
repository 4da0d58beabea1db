package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/powercut"
)

// fillAndDrain passes ten times a limit through a channel. After each tenth it prints
// its live heap, its mappings of the channel, and the peak of its resident memory.
func fillAndDrain(args []string) error {
	const size = 32 << 10
	limit, err := strconv.ParseInt(args[1], 10, 64)
	if err != nil {
		return err
	}
	ch, err := channel.Open(args[0], channel.Options{SegmentSize: limit / 16, SyncInterval: time.Second})
	if err != nil {
		return err
	}
	c, err := ch.Consumer(reader, channel.ConsumerOptions{})
	if err != nil {
		return err
	}
	ctx, event := context.Background(), channel.Event{Body: body(0, size)}
	put := func() (int, error) { _, err := ch.Put(ctx, event); return 1, err }
	take := func() (int, error) {
		runtime.GC() // how far the collector lags is not the channel's doing
		batch, err := c.Take(ctx, 1<<30)
		if err != nil {
			return 0, err
		}
		if len(batch.Events)*size > 4<<20 {
			return 0, fmt.Errorf("a batch of %d bytes", len(batch.Events)*size)
		}
		return len(batch.Events), batch.Ack()
	}
	for _, step := range []func() (int, error){put, take} {
		for done, tenth := 0, 1; tenth <= 10; tenth++ {
			for done < tenth*int(limit/size) {
				n, err := step()
				if err != nil {
					return err
				}
				done += n
			}
			if err := printMemory(args[0]); err != nil {
				return err
			}
		}
	}
	return ch.Close()
}

func printMemory(dir string) error {
	var heap runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&heap)
	_, mapped, heldErr := heldFiles(dir)
	status, err := os.ReadFile("/proc/self/status")
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	peak, _, _ = strings.Cut(peak, "kB")
	fmt.Println(heap.HeapAlloc, len(mapped), strings.TrimSpace(peak))
	return errors.Join(heldErr, err)
}

func TestKind16MemoryStaysFlat(t *testing.T) {
	if runtime.GOOS != "linux" || testing.Short() {
		t.Skip("reads /proc, and the race detector's own memory would count")
	}
	t.Parallel()
	limit := 48 << 20
	if *full {
		limit = 256 << 20 // for segments of the default size
	}
	lines, err := powercut.Start(t, "memory", t.TempDir(), strconv.Itoa(limit)).Wait()
	must(t, err)
	if len(lines) != 20 {
		t.Fatalf("the child printed %q", lines)
	}
	for i, line := range lines {
		var heap, mappings, peakKiB int
		_, err := fmt.Sscan(line, &heap, &mappings, &peakKiB)
		must(t, err)
		if heap > 2<<20 || mappings < 1 || mappings > 6 || peakKiB<<10 > limit {
			t.Fatalf("at step %d of 20: %d bytes of heap, %d mappings, and a peak of %d KiB resident", i+1, heap, mappings, peakKiB)
		}
	}
	t.Logf("heap, mappings and peak KiB at the end: %s", lines[19])
}

func TestKind16AtMost16OpenFiles(t *testing.T) {
	t.Parallel()
	const consumers, events = 24, 2000
	r, opts := newRig(), channel.Options{SegmentSize: smallSegment, SyncInterval: time.Second, CheckpointBytes: smallSegment}
	opts.Host = opts.Host.OrReal().WithDisk(r) // with real background work
	s := open(t, t.TempDir(), opts)
	s.put(events/2, 1000)

	var readers []*channel.Consumer
	for i := range consumers { // each in another segment
		c, err := s.Consumer(fmt.Sprint("c", i), channel.ConsumerOptions{Start: channel.AtOffset(uint64(i * 40))})
		must(t, err)
		readers = append(readers, c)
	}
	group, ctx := errgroup.WithContext(s.ctx)
	for _, c := range readers {
		group.Go(func() error {
			for next := uint64(0); next < events; {
				batch, err := c.Take(ctx, 10)
				if err == nil {
					next, err = batch.Events[len(batch.Events)-1].Offset+1, batch.Ack()
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	s.put(events/2, 1000)
	must(t, group.Wait())
	s.close()
	if left, peak := r.descriptors(); left != 0 || peak > 16 {
		t.Fatalf("%d files were open at once, and %d are after Close", peak, left)
	}
	wantNothingHeld(t, s.Dir())
}

func TestKind17BatchOutlivesItsSegment(t *testing.T) {
	t.Parallel()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	r := newRig()
	s := open(t, t.TempDir(), r.with(channel.Options{Consumers: []string{reader}, MaxBytes: 128 << 10, WhenFull: channel.DropOldest}))
	s.put(40, 700)
	held := s.take(20).Events
	single, err := s.Event(30)
	must(t, err)

	var seen outcome
	must(t, s.consumer(reader).Borrow(s.ctx, 10, func(borrowed *channel.Batch) error {
		s.put(1000, 700) // each file is recycled several times
		r.elapse(time.Minute)
		if oldest := s.Stats().Oldest; oldest < 500 {
			t.Fatalf("only the events below %d were dropped", oldest)
		}
		s.close()
		wantNothingHeld(t, s.Dir())
		must(t, os.RemoveAll(s.Dir()))
		runtime.GC()
		seen.add(t, held...)
		seen.add(t, borrowed.Events...)
		seen.add(t, single)
		return nil
	}))
	seen.want(t, got(0, 31))
}
