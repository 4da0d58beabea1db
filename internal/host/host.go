// Package host gathers all that makes one run differ from the next: the disk,
// the clock, randomness and the order of background work. A simulation replaces
// them, so that a seed reproduces a run of the production code.
package host

import (
	"crypto/rand"
	"encoding/binary"
	"time"

	"github.com/walchan/walchan/internal/disk"
)

// Host is the machine as the library sees it.
type Host struct {
	Disk disk.FS
	// Now reads the wall clock, which may jump either way.
	Now func() time.Time
	// Random fills its argument with unpredictable bytes.
	Random func([]byte)
	// NewJob returns an idle job. The name is for a simulation's trace.
	NewJob func(name string, step func()) Job
}

// Job is a background step that runs when asked to, never twice at once. An idle
// job has no goroutine and no timer.
type Job interface {
	// Within has the step start no later than d from now. The earliest deadline
	// wins, and starting the step clears it. Within never blocks or runs the step.
	Within(d time.Duration)
	// Stop cancels the job for good, and waits for a step under way.
	Stop()
}

// OrReal returns h, or the real machine if h is nil.
func (h *Host) OrReal() *Host {
	if h != nil {
		return h
	}
	return &Host{
		Disk:   disk.OS(),
		Now:    time.Now,
		Random: func(b []byte) { _, _ = rand.Read(b) }, // documented never to fail
		NewJob: newTimerJob,
	}
}

// WithDisk returns a copy of h that uses another file system.
func (h *Host) WithDisk(fsys disk.FS) *Host {
	other := *h
	other.Disk = fsys
	return &other
}

// Uint64 returns a random number.
func (h *Host) Uint64() uint64 {
	var b [8]byte
	h.Random(b[:])
	return binary.LittleEndian.Uint64(b[:])
}
