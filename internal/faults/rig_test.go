package faults

import (
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/internal/host"
)

// rig is the real file system, with calls that a test can watch and fail, and with
// time that passes only in elapse. Between calls of the test a rigged channel
// stands still, so a copy of its files is what kill -9 would leave.
type rig struct {
	disk.FS
	bytesRead atomic.Int64

	mu         sync.Mutex
	hook       func(call, path string) error
	open, peak int // descriptors
	uptime     time.Duration
	boot       time.Time
	jobs       []*job
}

func newRig() *rig { return &rig{FS: disk.OS(), boot: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)} }

// with returns options that use the rig, and small segments unless they say otherwise.
func (r *rig) with(opts channel.Options) channel.Options {
	if opts.SegmentSize == 0 {
		opts.SegmentSize = smallSegment
	}
	opts.Host = opts.Host.OrReal().WithDisk(r)
	opts.Host.Now, opts.Host.NewJob = r.now, r.newJob
	return opts
}

// still returns options for a channel that does nothing in the background.
func still(opts channel.Options) channel.Options { return newRig().with(opts) }

// intercept has hook see each call first, and fail it by returning an error.
func (r *rig) intercept(hook func(call, path string) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hook = hook
}

// failEach fails every call that has one of some names.
func (r *rig) failEach(err error, calls ...string) {
	r.intercept(func(call, _ string) error {
		if slices.Contains(calls, call) {
			return err
		}
		return nil
	})
}

func (r *rig) do(call, path string, action func() error) error {
	r.mu.Lock()
	hook := r.hook
	r.mu.Unlock()
	if hook != nil {
		if err := hook(call, path); err != nil {
			return err
		}
	}
	return action()
}

func (r *rig) count(descriptors int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open += descriptors
	r.peak = max(r.peak, r.open)
}

func (r *rig) descriptors() (now, peak int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.open, r.peak
}

func (r *rig) List(dir string) (entries []disk.Entry, err error) {
	r.count(1)
	defer r.count(-1)
	err = r.do("list", dir, func() (err error) { entries, err = r.FS.List(dir); return err })
	return entries, err
}

func (r *rig) SyncDir(dir string) error {
	r.count(1)
	defer r.count(-1)
	return r.do("syncdir", dir, func() error { return r.FS.SyncDir(dir) })
}

func (r *rig) Rename(from, to string) error {
	return r.do("rename", from, func() error { return r.FS.Rename(from, to) })
}

func (r *rig) Remove(path string) error {
	return r.do("remove", path, func() error { return r.FS.Remove(path) })
}

func (r *rig) Lock(path string) (io.Closer, error) {
	var lock io.Closer
	if err := r.do("lock", path, func() (err error) { lock, err = r.FS.Lock(path); return err }); err != nil {
		return nil, err
	}
	r.count(1)
	return riggedLock{lock, r}, nil
}

type riggedLock struct {
	io.Closer
	rig *rig
}

func (l riggedLock) Close() error {
	defer l.rig.count(-1)
	return l.Closer.Close()
}

func (r *rig) Open(path string, mode disk.Mode) (disk.File, error) {
	f := &riggedFile{rig: r, path: path}
	call := map[disk.Mode]string{disk.ReadOnly: "open", disk.ReadWrite: "openrw", disk.Create: "create"}[mode]
	if err := r.do(call, path, func() (err error) { f.File, err = r.FS.Open(path, mode); return err }); err != nil {
		return nil, err
	}
	r.count(1)
	return f, nil
}

type riggedFile struct {
	disk.File
	rig  *rig
	path string
}

func (f *riggedFile) ReadAt(b []byte, at int64) (n int, err error) {
	err = f.rig.do("read", f.path, func() (err error) { n, err = f.File.ReadAt(b, at); return err })
	f.rig.bytesRead.Add(int64(n))
	return n, err
}

func (f *riggedFile) WriteAt(b []byte, at int64) (n int, err error) {
	err = f.rig.do("write", f.path, func() (err error) { n, err = f.File.WriteAt(b, at); return err })
	return n, err
}

func (f *riggedFile) Allocate(size int64) error {
	return f.rig.do("allocate", f.path, func() error { return f.File.Allocate(size) })
}

func (f *riggedFile) Sync() error { return f.rig.do("sync", f.path, f.File.Sync) }

func (f *riggedFile) Close() error {
	defer f.rig.count(-1)
	return f.File.Close()
}

func (f *riggedFile) Map(size int) (disk.Mapping, error) {
	m := riggedMapping{file: f}
	if err := f.rig.do("map", f.path, func() (err error) { m.Mapping, err = f.File.Map(size); return err }); err != nil {
		return nil, err
	}
	return m, nil
}

type riggedMapping struct {
	disk.Mapping
	file *riggedFile
}

func (m riggedMapping) Sync(from, to int) error {
	return m.file.rig.do("msync", m.file.path, func() error { return m.Mapping.Sync(from, to) })
}

func (r *rig) now() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.boot.Add(r.uptime)
}

// setClock moves the wall clock. Timers do not notice.
func (r *rig) setClock(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.boot = now.Add(-r.uptime)
}

// elapse lets time pass, and runs the background steps that fall due, in order.
func (r *rig) elapse(d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for end := r.uptime + d; ; {
		var next *job
		for _, j := range r.jobs {
			if j.armed && j.due <= end && (next == nil || j.due < next.due) {
				next = j
			}
		}
		if next == nil {
			r.uptime = end
			return
		}
		r.uptime, next.armed = max(r.uptime, next.due), false
		r.mu.Unlock()
		next.step()
		r.mu.Lock()
	}
}

type job struct {
	rig            *rig
	step           func()
	due            time.Duration
	armed, stopped bool
}

func (r *rig) newJob(_ string, step func()) host.Job {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.jobs = append(r.jobs, &job{rig: r, step: step})
	return r.jobs[len(r.jobs)-1]
}

func (j *job) Within(d time.Duration) {
	j.rig.mu.Lock()
	defer j.rig.mu.Unlock()
	if due := j.rig.uptime + d; !j.stopped && (!j.armed || due < j.due) {
		j.due, j.armed = due, true
	}
}

func (j *job) Stop() {
	j.rig.mu.Lock()
	defer j.rig.mu.Unlock()
	j.armed, j.stopped = false, true
}
