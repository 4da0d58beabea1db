package faults

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
)

const syncedEvents = 10

// withUnsyncedTail crashes a channel that has syncedEvents, then n that are not synced.
func withUnsyncedTail(t *testing.T, n, size int) image {
	s := open(t, t.TempDir(), still(channel.Options{Consumers: []string{reader}, SyncInterval: time.Hour}))
	s.put(syncedEvents, size)
	must(t, s.Sync(s.ctx))
	s.put(n, size)
	return s.kill()
}

// recoverTwice checks that an image opens with exactly kept events. It then appends
// a frame that ends just where a discarded one starts, and crashes again.
func recoverTwice(t *testing.T, dir string, im image, kept uint64, size int) channel.Recovery {
	t.Helper()
	s := open(t, im.replace(t, dir), still(channel.Options{}))
	s.scan().want(t, got(0, kept))
	s.put(1, size)
	again := open(t, s.kill().replace(t, dir), still(channel.Options{}))
	again.drain(reader).want(t, got(0, kept+1))
	again.close()
	return s.Recovery()
}

func TestKind01TornTail(t *testing.T) {
	t.Parallel()
	const size = 15 // which leaves no padding
	im := withUnsyncedTail(t, 3, size)
	tail := slices.DeleteFunc(im.frames(t), func(f frame) bool { return f.first < syncedEvents })
	file, end := tail[0].file, tail[len(tail)-1].to

	for name, tear := range map[string]func(at int) func([]byte) []byte{
		"cut":    func(at int) func([]byte) []byte { return func(b []byte) []byte { return b[:at] } },
		"zero":   func(at int) func([]byte) []byte { return zeroed(at, end) },
		"garble": flipped,
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for at := tail[0].from; at < end; at += stride(1) {
				torn, kept := im.edit(file, tear(at)), uint64(syncedEvents)
				for _, f := range tail {
					if f.to > len(torn[file]) || !bytes.Equal(torn[file][f.from:f.to], im[file][f.from:f.to]) {
						break
					}
					kept = f.next
				}
				// No crash shortens a segment, so that alone is reported as damage.
				if r := recoverTwice(t, dir, torn, kept, size); len(r.Damage) > 0 != (name == "cut") {
					t.Fatalf("at byte %d: %+v", at, r)
				}
			}
		})
	}
}

func TestKind01LaterPageWithoutEarlier(t *testing.T) {
	t.Parallel()
	const size = 500
	im := withUnsyncedTail(t, 50, size) // into a third segment
	for _, offset := range []uint64{syncedEvents, 16, 24, 25, 33, 50} {
		t.Run(fmt.Sprint("from offset ", offset), func(t *testing.T) {
			f := im.frameOf(t, offset)
			torn := im.edit(f.file, zeroed(f.from, min((f.from/page+1)*page, smallSegment-64)))
			r := recoverTwice(t, t.TempDir(), torn, offset, size)
			if r.Cut == 0 || len(r.Damage) > 0 {
				t.Fatalf("recovery reports %+v, want a cut and no damage", r)
			}
		})
	}
}

func TestKind01NewestSegmentEmpty(t *testing.T) {
	t.Parallel()
	const size = 500
	im := withUnsyncedTail(t, 25, size)
	newest := im.segments()[1]
	first, _ := im.eventsIn(t, newest)
	for name, change := range map[string]func([]byte) []byte{
		"no frame": zeroed(64, smallSegment-64),
		"zeros":    zeroed(0, smallSegment),
		"no byte":  func(b []byte) []byte { return b[:0] },
		"no file":  deleted,
	} {
		t.Run(name, func(t *testing.T) { recoverTwice(t, t.TempDir(), im.edit(newest, change), first, size) })
	}
}
