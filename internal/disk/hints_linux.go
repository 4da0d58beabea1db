package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// A refused hint costs only speed, so their errors are dropped.

func (f osFile) Advise(a Advice) {
	advice := [...]int{NoReadahead: unix.FADV_RANDOM, Evict: unix.FADV_DONTNEED}
	_ = unix.Fadvise(f.fd(), 0, 0, advice[a])
}

// release unmaps the pages of a range that is about to be synced; a
// shared mapping keeps their bytes and their dirty state. Writeback would
// otherwise write-protect them one by one, interrupting every core each time.
// This does it with one interruption, and keeps resident memory flat.
func (m *mapping) release(from, to int) {
	if to-from > 2*os.Getpagesize() {
		_ = unix.Madvise(m.pages(from, to), unix.MADV_DONTNEED)
	}
}
