package faults

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/powercut"
)

func holdOpen(args []string) error {
	ch, err := channel.Open(args[0], still(channel.Options{}))
	if err != nil {
		return err
	}
	fmt.Println("open")
	time.Sleep(patience)
	return ch.Close()
}

func wantLocked(t *testing.T, dir string) {
	t.Helper()
	before := readImage(t, dir)
	_, err := channel.Open(dir, channel.Options{Consumers: []string{"intruder"}, MaxEvents: 1})
	wantError(t, "a second Open", err, channel.ErrLocked)
	before.wantAllOf(t, dir)
}

func TestKind12OpenTwiceInOneProcess(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir(), still(withReader))
	s.put(5, 100)
	wantLocked(t, s.Dir())
	wantLocked(t, s.Dir()+string(filepath.Separator)+".")
	open(t, s.Dir(), channel.Options{ReadOnly: true}).close()
	// With fcntl locks, closing any descriptor of the file would have let go.
	if _, err := powercut.Start(t, "hold", s.Dir()).Wait(); err == nil {
		t.Fatal("another process opened the channel")
	}
	s.close()
	open(t, s.Dir(), channel.Options{}).drain(reader).want(t, got(0, 5))
}

func TestKind12LockGoesWithTheProcess(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	child := powercut.Start(t, "hold", dir)
	child.Await(1)
	wantLocked(t, dir)
	child.Kill()
	open(t, dir, channel.Options{MustExist: true}).put(1, 100)
}

func TestKind12FailedOpenLetsGo(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		im   image
		kept uint64
	}{
		"a new channel": {image{}, 0},
		"after a crash": {withUnsyncedTail(t, 30, 500).edit(regionA, deleted), syncedEvents + 30},
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "channel")
			for n, reached := 0, true; reached; n += stride(1) {
				r, calls := newRig(), 0
				r.intercept(func(string, string) error {
					if calls++; calls == n+1 {
						return syscall.EIO
					}
					return nil
				})
				ch, err := channel.Open(c.im.replace(t, dir), r.with(withReader))
				if reached = calls > n; err == nil {
					r.intercept(nil)
					err = ch.Close()
				}
				if left, _ := r.descriptors(); left != 0 || err != nil && !errors.Is(err, syscall.EIO) {
					t.Fatalf("with call %d failing, %d files are left open, and the error is %v", n, left, err)
				}
				wantNothingHeld(t, filepath.Dir(dir))
				s := open(t, dir, still(withReader))
				s.drain(reader).want(t, got(0, c.kept))
				s.close()
			}
		})
	}
}

// closedWith returns the files of a channel that holds n events of 700 bytes.
func closedWith(t *testing.T, n int) image {
	s := open(t, t.TempDir(), still(withReader))
	s.put(n, 700)
	s.close()
	return s.kill()
}

func TestKind13StrayFiles(t *testing.T) {
	t.Parallel()
	ours, theirs := closedWith(t, 100), closedWith(t, 300)
	first := ours.segments()[0]
	strays := image{
		"lost+found/#12": ours[first], ".DS_Store": {1}, "._" + first: {2}, ".nfs0001": {},
		first + ".bak": ours[first], regionA + ".bak": theirs[regionA], "copy of " + first: ours[first],
		"notes.seg": []byte("notes"), "old.spare": {3}, "backup/" + first: ours[first], "views/notes": {4},
	}
	for _, i := range []int{0, 2, len(theirs.segments()) - 1} { // at our start, in our middle, past our end
		strays[theirs.segments()[i]] = theirs[theirs.segments()[i]]
	}
	r := newRig()
	s := open(t, strays.writeTo(t, ours.write(t)), r.with(channel.Options{}))
	s.put(400, 700)
	s = open(t, s.kill().write(t), r.with(channel.Options{}))
	s.drain(reader).want(t, got(0, 500))
	r.elapse(time.Minute)
	if stats := s.Stats(); stats.Oldest == 0 || stats.LastError != "" || len(s.Recovery().Damage) > 0 {
		t.Fatalf("stats are %+v, and recovery %+v", stats, s.Recovery())
	}
	s.close()
	strays.wantIn(t, s.Dir())
}

func TestKind13TwoChannelsAndNoRegion(t *testing.T) {
	t.Parallel()
	dir := closedWith(t, 50).edit(regionA, deleted).edit(regionB, deleted).write(t)
	closedWith(t, 50).edit(regionA, deleted).edit(regionB, deleted).writeTo(t, dir)
	before := readImage(t, dir)
	_, err := channel.Open(dir, channel.Options{})
	wantError(t, "Open", err, channel.ErrForeign)
	before.wantAllOf(t, dir)
}

func TestKind13MissingSegmentIsAGap(t *testing.T) {
	t.Parallel()
	const total = 100
	theirs := closedWith(t, total)
	s := open(t, t.TempDir(), still(withReader))
	s.put(total, 700)
	crashed := s.kill()
	for moment, im := range map[string]image{"closed": closedWith(t, total), "crashed": crashed} {
		for _, i := range []int{0, 2} {
			file := im.segments()[i]
			first, next := im.eventsIn(t, file)
			foreign := theirs[theirs.segments()[i]]
			for fault, content := range map[string][]byte{"removed": nil, "another channel's": foreign, "misplaced": im[im.segments()[1]]} {
				t.Run(fmt.Sprintf("%s/segment %d/%s", moment, i, fault), func(t *testing.T) {
					s := open(t, im.edit(file, func([]byte) []byte { return content }).write(t), still(channel.Options{}))
					s.drain(reader).want(t, got(0, first), lost(first, next), got(next, total))
					s.close()
					if fault == "another channel's" {
						image{file: foreign}.wantIn(t, s.Dir())
					}
					s = open(t, s.Dir(), still(channel.Options{}))
					s.put(1, 700)
					s.drain(reader).want(t, got(total, total+1))
				})
			}
		}
	}
}

func TestKind13SegmentRemovedWhileOpen(t *testing.T) {
	t.Parallel()
	im := closedWith(t, 100)
	for _, file := range im.segments()[1:3] { // the oldest is open, and stays readable
		first, next := im.eventsIn(t, file)
		r := newRig()
		s := open(t, im.write(t), r.with(channel.Options{}))
		must(t, os.Remove(filepath.Join(s.Dir(), file)))
		s.drain(reader).want(t, got(0, first), lost(first, next), got(next, 100))
		r.elapse(time.Minute)
		if stats, used := s.Stats(), diskUse(t, s.Dir()); stats.Bytes != used {
			t.Errorf("stats count %d bytes, and the files have %d", stats.Bytes, used)
		}
		s.close()
	}
}

func TestKind13DirectoryRemovedWhileOpen(t *testing.T) {
	skipOnWindows(t)
	t.Parallel()
	for _, interval := range syncModes {
		r := newRig()
		s := open(t, filepath.Join(t.TempDir(), "channel"), r.with(channel.Options{Consumers: []string{reader}, SyncInterval: interval}))
		s.put(5, 100)
		must(t, os.RemoveAll(s.Dir()))
		if interval > 0 { // it takes a sync to notice
			s.put(1, 100)
			r.elapse(interval)
		}
		wantError(t, "Put", s.tryPut(100), channel.ErrFailed)
		r.elapse(time.Minute)
		wantError(t, "Close", s.Close(), channel.ErrFailed)
		_, err := os.Stat(s.Dir())
		wantError(t, "Stat", err, fs.ErrNotExist)
		_, err = channel.Open(s.Dir(), channel.Options{MustExist: true})
		wantError(t, "Open", err, channel.ErrNotFound)
	}
}
