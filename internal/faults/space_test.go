package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/internal/powercut"
)

func TestKind05MappedFileShortened(t *testing.T) {
	skipOnWindows(t)
	t.Parallel()
	const before = 20
	for name, c := range map[string]struct {
		segment  int
		size     int64
		interval time.Duration
	}{
		"to nothing":             {0, 0, 0},
		"behind the writer":      {0, page, 0},
		"within the last page":   {0, 2*page + 1000, 0},
		"ahead of the writer":    {0, 3 * page, 0},
		"with an interval":       {0, page, time.Hour},
		"the next, to nothing":   {1, 0, 0},
		"the next, to one page":  {1, page, 0},
		"the next, with a delay": {1, 0, time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig()
			s := open(t, t.TempDir(), r.with(channel.Options{Consumers: []string{reader}, SyncInterval: c.interval}))
			s.put(before, 400)
			must(t, s.Checkpoint(s.ctx))
			r.elapse(0)
			im := readImage(t, s.Dir())
			file := im.segments()[c.segment]
			must(t, os.Truncate(filepath.Join(s.Dir(), file), c.size))

			wantError(t, "Put", s.putUntilRefused(400), channel.ErrFailed, channel.ErrFault)
			wantError(t, "the next Put", s.tryPut(400), channel.ErrFailed)
			s.scan()
			wantError(t, "Close", s.Close(), channel.ErrFault)
			wantNothingHeld(t, s.Dir())

			var want outcome
			for _, f := range im.frames(t) {
				want.extend(run{f.first, f.next, f.file == file && int64(f.to) > c.size})
			}
			again := open(t, s.Dir(), still(channel.Options{}))
			if c.interval == 0 && again.next < s.next {
				t.Fatalf("events %d to %d were acknowledged after the file was shortened, and are lost", again.next, s.next)
			}
			again.put(40, 400)
			again.drain(reader).want(t, append(want, got(before, again.next))...)
		})
	}
}

// The floor of free space is off, so that the file system itself refuses.
var toTheLastByte = channel.Options{Consumers: []string{reader}, SegmentSize: smallSegment, MinFree: channel.Off, WhenFull: channel.Fail}

func TestKind05VolumeFillsOnVolume(t *testing.T) {
	powercut.EachVolume(t, func(t *testing.T, v *powercut.Volume) {
		for _, interval := range syncModes {
			opts := toTheLastByte
			opts.SyncInterval, opts.SegmentSize = interval, 64<<10
			s := open(t, filepath.Join(v.Dir, interval.String()), opts)
			s.put(30, 1000) // half a segment
			free := v.Fill()
			wantError(t, "Put", s.putUntilRefused(1000), channel.ErrFull)
			must(t, s.Sync(s.ctx))
			free()
			s.put(200, 1000)
			s.drain(reader).want(t, got(0, s.next))
			s.close()
		}
	})
}

func TestKind05WaitingPutResumesOnVolume(t *testing.T) {
	powercut.EachVolume(t, func(t *testing.T, v *powercut.Volume) {
		s := open(t, filepath.Join(v.Dir, "channel"), withReader)
		free := v.Fill()
		const size = 2 << 20
		ctx, cancel := context.WithTimeout(s.ctx, 300*time.Millisecond)
		defer cancel()
		_, err := s.Put(ctx, channel.Event{Body: body(0, size)})
		wantError(t, "Put", err, context.DeadlineExceeded)

		done := make(chan error)
		go func() { done <- s.tryPut(size) }()
		free()
		must(t, <-done)
		s.drain(reader).want(t, got(0, 1))
	})
}

// drainWithoutSpace takes a channel through its life while fill leaves no free byte.
func drainWithoutSpace(t *testing.T, dir string, opts channel.Options, fill func()) {
	s := open(t, dir, opts)
	s.put(60, 1000)
	fill()
	wantError(t, "Put", s.putUntilRefused(1000), channel.ErrFull)
	total := s.next
	fill()
	s.close()

	fill()
	s = open(t, dir, opts)
	fill()
	wantError(t, "Put after Open", s.putUntilRefused(1000), channel.ErrFull)
	total = max(total, s.next)
	// The first event holds every segment, while these use up the room kept for them.
	first := s.take(1)
	for range total - 2 {
		must(t, s.take(1).Ack())
	}
	if s.Stats().Checkpoints < 5 {
		t.Fatal("no acknowledgement had to be saved in place")
	}
	must(t, first.Nack())
	must(t, s.Checkpoint(s.ctx))
	wantError(t, "Put while the oldest event is held", s.tryPut(1000), channel.ErrFull)
	s.close()

	fill()
	s = open(t, dir, opts)
	s.drain(reader).want(t, got(0, 1), got(total-1, total))
	s.put(10, 1000)
	s.drain(reader).want(t, got(total, total+10))
	s.close()
}

func TestKind06DrainingNeedsNoDisk(t *testing.T) {
	t.Parallel()
	// This volume is harsher than a real one: what a delete frees, someone else takes.
	r, dir := newRig(), t.TempDir()
	r.FS = &fixedFiles{FS: r.FS}
	drainWithoutSpace(t, dir, r.with(toTheLastByte), func() { r.FS.(*fixedFiles).full = true })
}

// After a crash, recovery has writing to do that a clean Close would have spared it.
func TestKind06CrashedAndNoDisk(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(image) image{
		"unharmed":             func(im image) image { return im },
		"a region lost":        func(im image) image { return im.edit(regionA, deleted) },
		"a recent region lost": func(im image) image { return im.edit(regionA, deleted) },
		"a frame damaged":      func(im image) image { f := im.frameOf(t, 59); return im.edit(f.file, flipped(f.to-1)) },
	} {
		for _, changes := range []int{0, 1, 100} {
			t.Run(fmt.Sprintf("%s/%d changes to a table", name, changes), func(t *testing.T) {
				s := open(t, t.TempDir(), still(toTheLastByte))
				s.put(60, 1000)
				s.set(changes)
				s.put(1, 8)
				if name == "a recent region lost" {
					must(t, errors.Join(s.Checkpoint(s.ctx), s.Checkpoint(s.ctx)))
				}

				r, volume := newRig(), &fixedFiles{FS: disk.OS(), full: true}
				r.FS = volume
				s = open(t, harm(s.kill()).write(t), r.with(toTheLastByte))
				if name == "a frame damaged" {
					s.drain(reader).want(t, got(0, 59), lost(59, 60), got(60, 61))
				} else {
					s.drain(reader).want(t, got(0, 61))
				}
				// What the one region left must replay is kept until there is room for the other.
				volume.full = name != "a region lost"
				r.elapse(time.Minute)
				s.put(10, 1000)
				if name == "a recent region lost" { // this volume never gives back what is freed
					wantError(t, "Close", s.Close(), channel.ErrFull)
				} else {
					s.close()
				}

				s = open(t, s.Dir(), still(toTheLastByte))
				s.drain(reader).want(t, got(61, 71))
				table, err := changelog.OpenTable(s.Channel, "table")
				must(t, err)
				if n := table.Copy().Len(); n != changes {
					t.Fatalf("the table has %d keys, want %d", n, changes)
				}
			})
		}
	}
}

// set gives a table n keys, a transaction each.
func (s *subject) set(n int) {
	if n == 0 {
		return
	}
	table, err := changelog.OpenTable(s.Channel, "table")
	must(s.t, err)
	for i := range uint64(n) {
		must(s.t, s.Update(s.ctx, func(tx *channel.Tx) error { return table.Set(tx, body(i, 8), body(i, 500)) }))
	}
}

// fixedFiles is a file system on which, once it is full, no file can appear or grow.
type fixedFiles struct {
	disk.FS
	full bool
}

func (v *fixedFiles) Open(path string, mode disk.Mode) (disk.File, error) {
	if v.full && mode == disk.Create {
		return nil, disk.ErrNoSpace
	}
	f, err := v.FS.Open(path, mode)
	if err != nil {
		return nil, err
	}
	return fixedFile{f, v}, nil
}

type fixedFile struct {
	disk.File
	volume *fixedFiles
}

func (f fixedFile) Allocate(size int64) error {
	if now, err := f.Size(); err != nil || f.volume.full && size > now {
		return errors.Join(err, disk.ErrNoSpace)
	}
	return f.File.Allocate(size)
}

// Bulk traffic gets segments whose blocks are only reserved.
func TestKind06BulkTrafficFillsItOnVolume(t *testing.T) {
	powercut.EachVolume(t, func(t *testing.T, v *powercut.Volume) {
		opts := channel.Options{Consumers: []string{reader}, WhenFull: channel.Fail, SyncInterval: time.Second, SegmentSize: 2 << 20}
		s := open(t, filepath.Join(v.Dir, "channel"), opts)
		s.put(40, 100<<10)
		v.Fill()
		wantError(t, "Put", s.putUntilRefused(100<<10), channel.ErrFull)
		s.close()
		v.Cut() // for a cold cache
		v.Fill()
		total := s.next
		s = open(t, s.Dir(), opts)
		s.drain(reader).want(t, got(0, total))
		s.put(10, 100<<10)
		s.close()
	})
}

func TestKind06NoFreeByteOnVolume(t *testing.T) {
	for name, floor := range map[string]int64{"no floor": channel.Off, "default floor": 0} {
		t.Run(name, func(t *testing.T) {
			powercut.EachVolume(t, func(t *testing.T, v *powercut.Volume) {
				opts := toTheLastByte
				opts.MinFree = floor
				drainWithoutSpace(t, filepath.Join(v.Dir, "channel"), opts, func() { v.Fill() })
			})
		})
	}
}

func wantNoDeletedFileHeld(t *testing.T, dir string) {
	t.Helper()
	opened, mapped, err := heldFiles(dir)
	must(t, err)
	for _, path := range slices.Concat(opened, mapped) {
		if strings.HasSuffix(path, "(deleted)") {
			t.Fatalf("still held: %s", path)
		}
	}
}

func TestKind07HundredTimesTheCap(t *testing.T) {
	t.Parallel()
	const limit = 256 << 10
	r := newRig()
	s := open(t, t.TempDir(), r.with(channel.Options{Consumers: []string{reader}, MaxBytes: limit, WhenFull: channel.Fail, SegmentSize: 1 << 20}))
	r.intercept(func(call, _ string) error {
		if call == "sync" && diskUse(t, s.Dir()) > limit { // each file is synced once it has grown
			t.Errorf("%d bytes on disk", diskUse(t, s.Dir()))
		}
		return nil
	})
	for passed := uint64(0); passed*8000 < 100*limit; passed = s.next {
		wantError(t, "Put", s.putUntilRefused(8000), channel.ErrFull)
		if (s.next-passed)*8000 < limit/4 {
			t.Fatalf("after %d events, only %d more fitted", passed, s.next-passed)
		}
		s.drain(reader).want(t, got(passed, s.next))
		r.elapse(time.Millisecond)
	}
	wantNoDeletedFileHeld(t, s.Dir())
}

func TestKind07DrainedAndIdleIsAtMost4MiB(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir(), withReader)
	s.put(400, 100<<10)
	s.drain(reader).want(t, got(0, 400))
	eventually(t, "the files take 4 MiB at most", func() bool { return diskUse(t, s.Dir()) <= 4<<20 })
	eventually(t, "stats agree", func() bool { return s.Stats().Bytes == diskUse(t, s.Dir()) })
	wantNoDeletedFileHeld(t, s.Dir())
}

// backlogged returns a channel with some 25 segments, and the most that it may take
// on disk once drained: two segments and the regions.
func backlogged(t *testing.T, r *rig, consumers ...string) (s *subject, floor int64) {
	s = open(t, t.TempDir(), r.with(channel.Options{Consumers: consumers}))
	s.put(300, 1000)
	return s, 2*smallSegment + 32<<10
}

func TestKind07FailedDeleteIsRetried(t *testing.T) {
	t.Parallel()
	for _, call := range []string{"rename", "remove"} {
		t.Run(call, func(t *testing.T) {
			r := newRig()
			s, floor := backlogged(t, r, reader)
			r.elapse(time.Minute)
			r.failEach(syscall.EACCES, call)
			s.drain(reader).want(t, got(0, s.next))
			r.elapse(time.Minute)
			if stats := s.Stats(); stats.Bytes <= floor || stats.Failed || !strings.Contains(stats.LastError, syscall.EACCES.Error()) {
				t.Fatalf("while deletes fail, stats are %+v", stats)
			}
			r.intercept(nil)
			r.elapse(time.Minute)
			if used := diskUse(t, s.Dir()); used > floor || used != s.Stats().Bytes {
				t.Fatalf("%d bytes on disk, %d in stats, and the floor is %d", used, s.Stats().Bytes, floor)
			}
		})
	}
}

func TestKind07AbandonedConsumerIsNamed(t *testing.T) {
	t.Parallel()
	r := newRig()
	s, floor := backlogged(t, r, reader, "abandoned")
	s.drain(reader)
	r.elapse(time.Minute)
	if stats := s.Stats(); stats.Holder != channel.HeldByConsumer || stats.HolderName != "abandoned" || stats.Oldest != 0 {
		t.Fatalf("stats are %+v", stats)
	}
	must(t, s.DeleteConsumer(s.ctx, "abandoned"))
	r.elapse(time.Minute)
	if used := diskUse(t, s.Dir()); used > floor {
		t.Fatalf("%d bytes on disk, and the floor is %d", used, floor)
	}
	wantNoDeletedFileHeld(t, s.Dir())
}
