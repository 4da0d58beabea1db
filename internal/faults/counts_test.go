package faults

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// owed is the offsets that each consumer has yet to acknowledge.
type owed map[string]map[uint64]bool

// wantStats compares stats with the test's own count, the events and the files.
func (o owed) wantStats(t *testing.T, s *subject, next uint64) {
	t.Helper()
	stats := s.Stats()
	var depth uint64
	for _, c := range stats.Consumers {
		lag, offset := uint64(len(o[c.Name])), slices.Min(append(slices.Collect(maps.Keys(o[c.Name])), next))
		if depth = max(depth, lag); c.Lag != lag || c.Offset != offset || stats.Oldest > offset {
			t.Fatalf("stats are %+v, want %s at offset %d with a lag of %d", stats, c.Name, offset, lag)
		}
	}
	im := readImage(t, s.Dir())
	used, segments := diskUse(t, s.Dir()), len(im.segments())
	if stats.Next != next || stats.Depth != depth || stats.Bytes != used || stats.Segments != segments ||
		len(stats.Consumers) != len(o) || used > stats.Limits.MaxBytes || stats.Dropped+stats.Lost > 0 {
		t.Fatalf("stats are %+v, want next %d, depth %d, %d bytes and %d segments", stats, next, depth, used, segments)
	}
	s.scan().want(t, got(stats.Oldest, next))
}

func TestKind09CountsDoNotDrift(t *testing.T) {
	t.Parallel()
	rand, dir, names := newRand(t), t.TempDir(), []string{"a", "b"}
	o, next := owed{"a": {}, "b": {}}, uint64(0)
	for round := 0; round < 200; round += stride(1) {
		r := newRig()
		s := open(t, dir, r.with(channel.Options{Consumers: names, MaxBytes: 192 << 10, WhenFull: channel.Fail}))
		o.wantStats(t, s, next)
		for range rand.IntN(30) {
			name := names[rand.IntN(2)]
			switch c := s.consumer(name); {
			case rand.IntN(8) == 0:
				r.elapse(time.Duration(rand.Int64N(int64(3 * time.Second))))
			case rand.IntN(2) == 0 && c.Available() > 0:
				batch, err := c.Take(s.ctx, 1+rand.IntN(20))
				must(t, err)
				for _, e := range batch.Events {
					if !o[name][e.Offset] {
						t.Fatalf("%s got offset %d, which it has acknowledged", name, e.Offset)
					}
					if rand.IntN(4) > 0 {
						must(t, batch.AckEvents(e))
						delete(o[name], e.Offset)
					}
				}
			default:
				if err := s.tryPut(8+rand.IntN(6000), 100); !errors.Is(err, channel.ErrFull) {
					must(t, err)
				}
				for ; next < s.next; next++ {
					o["a"][next], o["b"][next] = true, true
				}
			}
		}
		o.wantStats(t, s, next)
		s.kill().replace(t, dir)
	}
}

func TestKind09RestartsAtTheCap(t *testing.T) {
	t.Parallel()
	const limit = 256 << 10
	dir, opts := t.TempDir(), channel.Options{Consumers: []string{reader}, MaxBytes: limit, WhenFull: channel.Fail}
	s := open(t, dir, still(opts))
	wantError(t, "Put", s.putUntilRefused(1000), channel.ErrFull)
	s.close()
	total, used := s.next, diskUse(t, dir)
	for restart := range 50 {
		r := newRig()
		s = open(t, dir, r.with(opts))
		r.elapse(time.Minute)
		wantError(t, "Put", s.tryPut(1000), channel.ErrFull)
		if restart%2 == 0 {
			s.close()
		}
		s.kill().replace(t, dir)
		if now := diskUse(t, dir); now > used || now > limit {
			t.Fatalf("restart %d took the directory from %d to %d bytes", restart, used, now)
		}
	}
	open(t, dir, still(opts)).drain(reader).want(t, got(0, total))
}

func TestKind09OpeningDoesNotGrowTheDirectory(t *testing.T) {
	t.Parallel()
	dir, used := t.TempDir(), int64(0)
	for restart := range 50 {
		r := newRig()
		s := open(t, dir, r.with(withReader))
		r.elapse(time.Minute)
		s.kill().replace(t, dir)
		if now := diskUse(t, dir); restart == 0 {
			used = now
		} else if now != used {
			t.Fatalf("restart %d took the directory from %d to %d bytes", restart, used, now)
		}
	}
}

func TestKind10EmptyEvents(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir(), still(withReader))
	must(t, s.tryPut(0))
	must(t, s.tryPut(make([]int, 999)...))
	s = open(t, s.kill().write(t), still(withReader))
	batch, err := s.consumer(reader).Take(s.ctx, 2000)
	must(t, err)
	if len(batch.Events) != 1000 || slices.ContainsFunc(batch.Events, func(e channel.Event) bool { return e.Size() > 0 }) {
		t.Fatalf("took %d events, want 1000 empty ones", len(batch.Events))
	}
}

// wantSizes drains a channel, and requires events of exactly these sizes.
func wantSizes(t *testing.T, s *subject, sizes ...int) {
	t.Helper()
	for _, size := range sizes {
		batch := s.take(1)
		if e := batch.Events[0]; len(e.Body) != size {
			t.Fatalf("offset %d has %d bytes, want %d", e.Offset, len(e.Body), size)
		}
		must(t, batch.Ack())
	}
	s.drain(reader).want(t)
}

func TestKind10ExactFit(t *testing.T) {
	t.Parallel()
	// The sizes pass through an exact fit in what is left of the first segment, in an
	// empty one, and in the whole file.
	opts := channel.Options{Consumers: []string{reader}, SegmentSize: page}
	s := open(t, t.TempDir(), still(opts))
	empty, dir, rolled := s.kill(), t.TempDir(), map[bool]bool{}
	for size := 3000; size <= page+8; size++ {
		if size > 3400 && size < page-8 && size%stride(13) != 0 || testing.Short() && size%5 != 0 {
			continue
		}
		s := open(t, empty.replace(t, dir), still(opts))
		must(t, s.tryPut(size))
		rolled[s.Stats().Segments > 1] = true
		s.put(1, size)
		s = open(t, s.kill().replace(t, dir), still(opts))
		wantSizes(t, s, size, size)
		s.close()
	}
	if len(rolled) != 2 {
		t.Fatal("the sizes did not pass through an exact fit")
	}
}

func TestKind10LargerThanASegment(t *testing.T) {
	t.Parallel()
	sizes := []int{100, smallSegment + 1, 100, 50 * smallSegment, channel.MaxTxSize, 100}
	if testing.Short() {
		sizes = sizes[:4]
	}
	s := open(t, t.TempDir(), still(withReader))
	for _, size := range sizes {
		s.put(1, size)
	}
	_, err := s.Put(s.ctx, channel.Event{Body: make([]byte, channel.MaxTxSize+1)})
	wantError(t, "Put", err, channel.ErrTooLarge)
	s.close()
	wantSizes(t, open(t, s.Dir(), still(withReader)), sizes...)
}

// On a drained channel nobody will free room, so ErrFull would be a wait without end.
func TestKind10NearTheCap(t *testing.T) {
	t.Parallel()
	for _, limit := range []int{128 << 10, 1 << 20} {
		r := newRig()
		s := open(t, t.TempDir(), r.with(channel.Options{Consumers: []string{reader}, MaxBytes: int64(limit), WhenFull: channel.Fail, SegmentSize: 16 << 20}))
		largest := 0
		for size := limit / 16; size < limit+limit/8; size += limit / 100 {
			if err := s.tryPut(size); errors.Is(err, channel.ErrTooLarge) {
				continue
			} else if err != nil {
				t.Fatalf("an event of %d bytes under a cap of %d: %v", size, limit, err)
			}
			if largest = size; diskUse(t, s.Dir()) > int64(limit) {
				t.Fatalf("%d bytes on disk under a cap of %d", diskUse(t, s.Dir()), limit)
			}
			wantSizes(t, s, size)
			r.elapse(time.Duration(size%3) * time.Second)
		}
		if largest < limit/2 {
			t.Fatalf("the largest event under a cap of %d had %d bytes", limit, largest)
		}
	}
}

func TestKind10CountersNear2To32(t *testing.T) {
	t.Parallel()
	for _, edge := range []uint64{1 << 31, 1 << 32} {
		// A log starts past any spare file, and a channel where its oldest frame does.
		dir, first := t.TempDir(), edge-50
		must(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%016x-%08x-%08x.spare", edge-5*page, page, 1)), nil, 0o600))
		log, err := wal.Open(dir, wal.Options{SegmentSize: 2 * page})
		must(t, err)
		_, err = log.Append(t.Context(), (&replay.Tx{First: first}).AppendHeader(nil))
		must(t, errors.Join(err, log.Close()))

		r := newRig()
		s := open(t, dir, r.with(withReader))
		if end := uint64(s.Recovery().End); s.next != first || end >= edge {
			t.Fatalf("the channel starts at offset %d and position %d", s.next, end)
		}
		s.put(100, 1000)
		s.take(40)
		must(t, s.take(20).Ack())
		for _, region := range []func([]byte) []byte{bytes.Clone, deleted} {
			again := open(t, readImage(t, dir).edit(regionA, region).edit(regionB, region).write(t), still(withReader))
			if end, depth := uint64(again.Recovery().End), again.Stats().Depth; end <= edge || depth != 80 {
				t.Fatalf("the channel ends at position %d, with a depth of %d", end, depth)
			}
			again.drain(reader).want(t, got(first, edge-10), got(edge+10, edge+50))
			again.close()
			open(t, again.Dir(), still(withReader)).put(1, 1000)
		}
	}
}
