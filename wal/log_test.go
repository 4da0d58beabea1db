package wal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/internal/host"
)

var ctx = context.Background()

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string, segmentSize int64) *Log {
	t.Helper()
	l, err := Open(dir, Options{SegmentSize: segmentSize})
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// write appends the payloads, with one sync after the last.
func write(t testing.TB, l *Log, payloads ...string) (placed []Extent) {
	t.Helper()
	for _, p := range payloads {
		at, err := l.Append(ctx, []byte(p))
		must(t, err)
		placed = append(placed, at)
	}
	must(t, l.Sync(ctx, l.End()))
	return placed
}

// read returns every payload, with "damage" for each stretch of that.
func read(t testing.TB, l *Log) (payloads []string) {
	t.Helper()
	for r := l.NewReader(l.First()); ; {
		f, err := r.Next(l.End())
		if _, damage := errors.AsType[*DamageError](err); damage {
			f.Payload = []byte("damage")
		} else if errors.Is(err, io.EOF) {
			return payloads
		} else {
			must(t, err)
		}
		payloads = append(payloads, string(f.Payload))
	}
}

func wantPayloads(t *testing.T, l *Log, want ...string) {
	t.Helper()
	if got := read(t, l); !slices.Equal(got, want) {
		t.Fatalf("the log holds %.20q, want %.20q", got, want)
	}
}

// edit changes a closed log's file from a position on.
func edit(t *testing.T, l *Log, at Position, change func([]byte)) {
	t.Helper()
	s, _ := l.locate(at)
	b, err := os.ReadFile(l.pathOf(s.Segment))
	must(t, err)
	change(b[at-s.Start:])
	must(t, os.WriteFile(l.pathOf(s.Segment), b, 0o600))
}

func flip(b []byte) { b[0] ^= 1 }

func TestFramesOfEverySizeAroundASegmentComeBack(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, MinSegmentSize)
	want := []string{"", string(bytes.Repeat([]byte{tagByte}, 100_000))}
	for n := int(capacity(MinSegmentSize, Ordinary)) - 30; n < int(capacity(MinSegmentSize, Ordinary)); n++ {
		want = append(want, string(bytes.Repeat([]byte{byte(n)}, n)))
	}
	write(t, l, want...)
	wantPayloads(t, l, want...)
	must(t, l.Close())
	wantPayloads(t, open(t, dir, 0), want...)
}

func TestBadFrameAboveEveryMarkIsCutWithAllThatFollows(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, 0)
	write(t, l, "synced")
	last := write(t, l, "torn", "whole")
	must(t, l.Close())
	edit(t, l, last[0].At+frameHeaderSize, flip)

	l = open(t, dir, 0)
	if tail := l.Recovery(); tail.Cut != 2 || len(tail.Damage) > 0 || tail.End != last[0].At {
		t.Fatalf("recovery found %+v", tail)
	}
	// The new frame ends just where the whole one began.
	if again := write(t, l, "anew"); again[0].End != last[1].At {
		t.Fatalf("the new frame is at %v, and the old ones were at %v", again, last)
	}
	must(t, l.Close())
	l = open(t, dir, 0)
	wantPayloads(t, l, "synced", "anew")
	if l.Recovery().Cut != 0 {
		t.Fatalf("buried frames were reported again: %+v", l.Recovery())
	}
}

func TestBadFrameBelowAMarkIsDamage(t *testing.T) {
	for _, field := range []Position{0, 4, 8, 11, 12, frameHeaderSize} {
		dir := t.TempDir()
		l := open(t, dir, 0)
		early := write(t, l, "before", "hit", "after")
		write(t, l, "witness")
		must(t, l.Close())
		edit(t, l, early[1].At+field, flip)

		l = open(t, dir, 0)
		if damage := l.Recovery().Damage; len(damage) != 1 || damage[0].From != early[1].At || damage[0].To != early[2].At {
			t.Fatalf("byte %d: recovery found %+v", field, l.Recovery())
		}
		wantPayloads(t, l, "before", "damage", "after", "witness")
	}
}

func TestPayloadThatCopiesAFrameDoesNotParse(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, 0)
	first := write(t, l, "original")[0]
	file, err := os.ReadFile(l.pathOf(l.Segments()[0]))
	must(t, err)
	carrier := write(t, l, string(file[first.At:first.End]))[0]
	write(t, l, "witness")
	must(t, l.Close())
	edit(t, l, carrier.At, flip)
	wantPayloads(t, open(t, dir, 0), "original", "damage", "witness")
}

func TestEitherCopyOfTheHeaderIsEnough(t *testing.T) {
	for _, last := range []bool{false, true} {
		dir := t.TempDir()
		l := open(t, dir, 0)
		write(t, l, "kept")
		must(t, l.Close())
		at := l.Segments()[0].Start
		if last {
			at = l.Segments()[0].lastByte()
		}
		edit(t, l, at+8, flip)
		wantPayloads(t, open(t, dir, 0), "kept")
	}
}

func TestFutureVersionIsRefused(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, 0)
	must(t, l.Close())
	edit(t, l, 0, func(b []byte) {
		le.PutUint32(b[8:], formatVersion+1)
		le.PutUint32(b[60:], crc32.Checksum(b[:60], castagnoli))
	})
	if _, err := Open(dir, Options{}); !errors.Is(err, ErrVersion) {
		t.Fatalf("got %v", err)
	}
}

func TestMissingSegmentIsDamageAndTheRestIsKept(t *testing.T) {
	large := string(make([]byte, 3000))
	for lost := 1; lost <= 2; lost++ {
		dir := t.TempDir()
		l := open(t, dir, MinSegmentSize)
		want := []string{"0" + large, "1" + large, "2" + large}
		placed := write(t, l, want...)
		must(t, l.Close())
		s, _ := l.locate(placed[lost].At)
		must(t, os.Remove(l.pathOf(s.Segment)))

		l = open(t, dir, MinSegmentSize)
		write(t, l, "new")
		must(t, l.Close())
		want[lost] = "damage"
		wantPayloads(t, open(t, dir, MinSegmentSize), append(want, "new")...)
	}
}

func TestTrimRecyclesFilesAndStopsReaders(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, MinSegmentSize)
	behind := l.NewReader(l.First())
	var last string
	for i := range 100 {
		last = fmt.Sprintf("%3000d", i)
		must(t, l.Trim(write(t, l, last)[0].At))
	}
	if _, err := behind.Next(l.End()); !errors.Is(err, ErrTrimmed) {
		t.Fatalf("a reader in a trimmed segment got %v", err)
	}
	must(t, l.Close())
	if files, _ := filepath.Glob(filepath.Join(dir, "*-*")); len(files) > 2+maxSpares {
		t.Fatalf("the directory holds %q", files)
	}
	wantPayloads(t, open(t, dir, 0), last)
}

func TestConcurrentWritersShareSyncsAndLoseNothing(t *testing.T) {
	const writers, each = 16, 50
	l := open(t, t.TempDir(), 16<<10)
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for i := range each {
				at, err := l.Append(ctx, fmt.Appendf(nil, "%02d", w), fmt.Appendf(nil, "%100d", i))
				if err == nil {
					err = l.Sync(ctx, at.End)
				}
				if err != nil || l.Synced() < at.End {
					t.Errorf("synced to %d of %d: %v", l.Synced(), at.End, err)
				}
			}
		})
	}
	wg.Wait()
	if got := slices.Compact(slices.Sorted(slices.Values(read(t, l)))); len(got) != writers*each {
		t.Fatalf("%d distinct frames, want %d", len(got), writers*each)
	}
}

func TestAwaitReturnsWithSomeoneElsesSyncOrItsContext(t *testing.T) {
	l := open(t, t.TempDir(), 0)
	at, err := l.Append(ctx, []byte("x"))
	must(t, err)
	ended, cancel := context.WithCancel(ctx)
	results := make(chan error)
	go func() { results <- l.Await(ended, at.End) }()
	cancel()
	if err := <-results; !errors.Is(err, context.Canceled) || l.Stats().Syncs != 0 {
		t.Fatalf("got %v after %d syncs", err, l.Stats().Syncs)
	}
	go func() { results <- l.Await(ctx, at.End) }()
	must(t, l.Close())
	must(t, <-results)
}

func TestBadCallsAreRefused(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, 0)
	_, locked := Open(dir, Options{})
	_, invalid := Open(t.TempDir(), Options{SegmentSize: 1})
	part := make([]byte, 1<<20)
	_, large := l.Append(ctx, slices.Repeat([][]byte{part}, MaxPayload>>20+1)...)
	ahead := l.Sync(ctx, l.End()+frameAlign)
	must(t, l.Close())
	_, closed := l.Append(ctx, nil)
	for _, c := range [][2]error{{locked, ErrLocked}, {invalid, ErrInvalid}, {large, ErrTooLarge}, {ahead, ErrInvalid}, {closed, ErrClosed}, {l.Close(), ErrClosed}} {
		if !errors.Is(c[0], c[1]) {
			t.Errorf("got %v, want %v", c[0], c[1])
		}
	}
}

func TestCoarseSegmentIsLeftOnceCommitsAreSmall(t *testing.T) {
	tr := traffic{limit: DefaultSegmentSize}
	for range 20 {
		tr.noteSync(8<<20, header{grain: tr.grain(true), Segment: Segment{Size: DefaultSegmentSize}})
	}
	coarse := header{grain: tr.grain(true), Segment: Segment{Size: DefaultSegmentSize}}
	if coarse.grain < 512<<10 {
		t.Fatalf("bulk writes get a grain of %d", coarse.grain)
	}
	syncs := 1
	for ; !tr.noteSync(200, coarse); syncs++ {
		if syncs > 100 {
			t.Fatal("small commits go on paying for the coarse grain")
		}
	}
	if tr.grain(true) != MinSegmentSize {
		t.Fatalf("after %d small commits the grain is %d", syncs, tr.grain(true))
	}
}

func TestGrainFollowsTheSizeOfSyncs(t *testing.T) {
	var tr traffic
	for _, c := range []struct {
		sync        int64
		new, reused int
	}{
		{200, 4 << 10, 4 << 10},
		{14 << 10, 4 << 10, 4 << 10},
		{64 << 10, 16 << 10, 4 << 10},
		{128 << 10, 32 << 10, 4 << 10},
		{1 << 20, 64 << 10, 64 << 10},
		{4 << 20, 64 << 10, 64 << 10},
		{8 << 20, 2 << 20, 2 << 20},
		{4 << 20, 2 << 20, 2 << 20},
		{2 << 20, 64 << 10, 64 << 10},
	} {
		for range 50 {
			tr.noteSync(c.sync, header{})
		}
		if fresh, reused := tr.grain(false), tr.grain(true); fresh != c.new || reused != c.reused {
			t.Errorf("syncs of %d bytes: grains of %d and %d, want %d and %d", c.sync, fresh, reused, c.new, c.reused)
		}
	}
}

func BenchmarkAppend(b *testing.B) {
	for _, synced := range []bool{false, true} {
		b.Run(fmt.Sprintf("synced=%t", synced), func(b *testing.B) {
			l, payload := open(b, b.TempDir(), 0), make([]byte, 140)
			b.SetBytes(int64(len(payload)))
			for b.Loop() {
				at, err := l.Append(ctx, payload)
				if err == nil && synced {
					err = l.Sync(ctx, at.End)
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// watched is the real disk, and notes what the log does to its cache.
type watched struct {
	disk.FS
	written atomic.Int64 // bytes, other than through a mapping

	mu      sync.Mutex
	evicted []string // segments' names
}

type watchedFile struct {
	disk.File
	name string
	by   *watched
}

func openWatched(t *testing.T, segmentSize int64) (*Log, *watched) {
	t.Helper()
	seen := &watched{FS: disk.OS()}
	l, err := Open(t.TempDir(), Options{SegmentSize: segmentSize, Host: (*host.Host)(nil).OrReal().WithDisk(seen)})
	must(t, err)
	return l, seen
}

func (w *watched) Open(path string, mode disk.Mode) (disk.File, error) {
	f, err := w.FS.Open(path, mode)
	if err != nil {
		return nil, err
	}
	return watchedFile{f, filepath.Base(path), w}, nil
}

func (f watchedFile) WriteAt(b []byte, at int64) (int, error) {
	f.by.written.Add(int64(len(b)))
	return f.File.WriteAt(b, at)
}

func (f watchedFile) Advise(a disk.Advice) {
	if a == disk.Evict && filepath.Ext(f.name) == segmentSuffix {
		f.by.mu.Lock()
		defer f.by.mu.Unlock()
		f.by.evicted = append(f.by.evicted, f.name)
	}
}

func TestOnlyALongBacklogOfBulkTrafficLeavesTheCache(t *testing.T) {
	l, seen := openWatched(t, 4<<20)
	payload := string(make([]byte, 1<<20))
	for l.End() < 2*cachedBacklog {
		write(t, l, payload)
	}
	must(t, l.Close())
	if len(seen.evicted) == 0 {
		t.Fatal("nothing was evicted")
	}
	if first, _ := parseName(seen.evicted[0], segmentSuffix); first.Start < cachedBacklog {
		t.Fatalf("%s was evicted, which a reader needs first", first.Name())
	}
}

func TestNewSegmentsAreFilledOnceAtMost(t *testing.T) {
	for _, size := range []int{8 << 10, 32 << 10, 128 << 10, 512 << 10} {
		l, seen := openWatched(t, 2<<20)
		for l.End() < 8<<20 {
			write(t, l, string(make([]byte, size)))
		}
		must(t, l.Close())
		if made := int64(l.highest); seen.written.Load() > made+made/8 {
			t.Errorf("syncs of %d bytes: %d bytes were written to prepare %d", size, seen.written.Load(), made)
		}
	}
}
