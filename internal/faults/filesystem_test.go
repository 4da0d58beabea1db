package faults

import (
	"errors"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/powercut"
)

func TestKind15NoFallocateOnVolume(t *testing.T) {
	v := powercut.NewVolume(t, powercut.Ext3)
	drainWithoutSpace(t, filepath.Join(v.Dir, "full"), toTheLastByte, func() { v.Fill() })
}

func TestKind15OneFailedSync(t *testing.T) {
	t.Parallel()
	for _, failing := range []string{"msync", "sync", "syncdir"} {
		t.Run(failing, func(t *testing.T) {
			r := newRig()
			s := open(t, t.TempDir(), r.with(withReader))
			s.put(5, 700)
			r.intercept(func(call, _ string) error {
				if call != failing {
					return nil
				}
				r.intercept(nil)
				return syscall.EIO
			})
			err := s.putUntilRefused(700)
			wantError(t, "Put", err, syscall.EIO)
			acknowledged, appended := s.next, errors.Is(err, channel.ErrOutcomeUnknown)
			if appended != (failing == "msync") {
				t.Fatalf("Put returned %v", err)
			}
			if failing == "sync" { // of a file that is not in the log yet, and is written afresh
				s.put(30, 700)
				acknowledged = s.next
				s.close()
			} else {
				wantError(t, "the next Put", s.tryPut(700), channel.ErrFailed, syscall.EIO)
				wantError(t, "Sync", s.Sync(s.ctx), channel.ErrFailed)
				if stats := s.Stats(); !stats.Failed || stats.Next != acknowledged {
					t.Fatalf("%d events were acknowledged, and stats are %+v", acknowledged, stats)
				}
				wantError(t, "Close", s.Close(), syscall.EIO)
			}
			s = open(t, s.Dir(), still(withReader))
			if s.next != acknowledged && (!appended || s.next != acknowledged+1) {
				t.Fatalf("%d events were acknowledged, and %d are there", acknowledged, s.next)
			}
			s.put(1, 700)
			s.drain(reader).want(t, got(0, s.next))
		})
	}
}

func TestKind15FailedSyncWithAnInterval(t *testing.T) {
	t.Parallel()
	r := newRig()
	s := open(t, t.TempDir(), r.with(channel.Options{SyncInterval: time.Millisecond}))
	s.put(1, 700)
	r.failEach(syscall.EIO, "msync")
	r.elapse(time.Millisecond)
	r.intercept(nil)
	wantError(t, "Put", s.tryPut(700), channel.ErrFailed, syscall.EIO)
	wantError(t, "Close", s.Close(), syscall.EIO)
}

// wantReadOnlyVolume requires a refusal with the reason, and that reading still works.
func wantReadOnlyVolume(t *testing.T, dir string, opts channel.Options, events uint64) {
	t.Helper()
	_, err := channel.Open(dir, opts)
	wantError(t, "Open", err, syscall.EROFS)
	opts.ReadOnly = true
	s := open(t, dir, opts)
	s.scan().want(t, got(0, max(events, s.next)))
	s.close()
}

func TestKind15TurnsReadOnly(t *testing.T) {
	t.Parallel()
	r := newRig()
	s := open(t, t.TempDir(), r.with(withReader))
	s.put(50, 700)
	r.failEach(syscall.EROFS, "lock", "create", "openrw", "write", "allocate", "rename", "remove", "sync", "msync", "syncdir")
	wantError(t, "Put", s.tryPut(700), syscall.EROFS)
	s.take(50)
	wantError(t, "Close", s.Close(), syscall.EROFS)
	wantReadOnlyVolume(t, s.Dir(), r.with(channel.Options{}), 50)
}

func TestKind15ReadOnlyRemountOnVolume(t *testing.T) {
	powercut.EachVolume(t, func(t *testing.T, v *powercut.Volume) {
		dir := withUnsyncedTail(t, 30, 700).writeTo(t, v.Dir)
		v.Remount("ro")
		wantReadOnlyVolume(t, dir, channel.Options{}, syncedEvents+30)
		v.Remount("rw")
		open(t, dir, channel.Options{}).drain(reader).want(t, got(0, syncedEvents+30))
	})
}

// No volume can be remounted under a writer. It turns read-only when its file system
// gives up, and ext4 has a mount option that makes it do so.
func TestKind15AbortUnderAWriterOnVolume(t *testing.T) {
	v := powercut.NewVolume(t, powercut.Ext4)
	s := open(t, v.Dir, withReader)
	s.put(50, 700)
	v.Remount("errors=remount-ro,abort")
	wantError(t, "Put", s.tryPut(700), channel.ErrFailed)
	wantError(t, "Close", s.Close(), channel.ErrFailed)
	v.Cut()
	open(t, v.Dir, withReader).drain(reader).want(t, got(0, 50))
}

func TestKind15FailingReadIsNotDamage(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir(), still(withReader))
	s.put(100, 700)
	im := s.kill()

	for _, file := range append(im.segments(), regionA, regionB) {
		dir, r := im.write(t), newRig()
		r.intercept(func(call, path string) error {
			if call == "read" && strings.HasSuffix(path, file) {
				return syscall.EIO
			}
			return nil
		})
		_, err := channel.Open(dir, r.with(channel.Options{}))
		wantError(t, "Open that cannot read "+file, err, syscall.EIO)
		im.wantAllOf(t, dir)
	}

	r := newRig()
	s = open(t, im.write(t), r.with(channel.Options{}))
	must(t, s.take(30).Ack())
	r.failEach(syscall.EIO, "read", "open")
	delivered := uint64(30)
	for c := s.consumer(reader); ; { // what was read ahead still arrives
		batch, err := c.Take(s.ctx, 100)
		if err != nil {
			wantError(t, "Take", err, syscall.EIO)
			break
		}
		delivered += uint64(len(batch.Events))
		must(t, batch.Ack())
	}
	r.intercept(nil)
	s.drain(reader).want(t, got(delivered, 100))
	if stats := s.Stats(); stats.Lost > 0 || stats.Failed {
		t.Fatalf("stats are %+v", stats)
	}
}
