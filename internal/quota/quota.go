// Package quota counts the bytes of a directory's files, and makes a cap on them
// look like a full volume. The layers above then have one way to run out of room.
package quota

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/walchan/walchan/internal/disk"
)

// Meter counts the files under one directory.
type Meter struct {
	fs   disk.FS
	dir  string
	owns func(name string) bool

	mu      sync.Mutex // held across each change of size, and the first count
	counted atomic.Bool
	used    atomic.Int64
}

// New returns a meter for the files under dir whose path from there owns accepts.
// It counts them when first asked, so that opening a long backlog need not.
func New(fsys disk.FS, dir string, owns func(path string) bool) *Meter {
	return &Meter{fs: fsys, dir: dir, owns: owns}
}

// Used returns the size of all the files together.
func (m *Meter) Used() (int64, error) {
	if !m.counted.Load() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if err := m.countOnce(); err != nil {
			return 0, err
		}
	}
	return m.used.Load(), nil
}

// Recount has the next Used count afresh, for when files were changed by others.
func (m *Meter) Recount() {
	m.mu.Lock() // a count under way may have seen the files as they were
	defer m.mu.Unlock()
	m.counted.Store(false)
}

func (m *Meter) countOnce() error {
	if m.counted.Load() {
		return nil
	}
	used, err := m.count("")
	m.used.Store(used)
	m.counted.Store(err == nil)
	return err
}

func (m *Meter) count(sub string) (total int64, err error) {
	entries, err := m.fs.List(filepath.Join(m.dir, sub))
	if err != nil {
		return 0, err
	}
	for _, e := range entries {
		var size int64
		switch path := filepath.Join(sub, e.Name); {
		case !m.owns(path):
			continue
		case e.IsDir:
			size, err = m.count(path)
		default:
			size, err = m.fs.Size(filepath.Join(m.dir, path))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
		total += size
	}
	return total, nil
}

// Limit is how far files may grow. A zero field sets no limit.
type Limit struct {
	Bytes int64                   // of all the files together
	Free  func(total int64) int64 // to leave on a volume of that size
}

// FS returns a file system that keeps the meter's count, and refuses with
// [disk.ErrNoSpace] to grow a file past the limit that holds at that moment.
func (m *Meter) FS(limit func() Limit) disk.FS { return &meteredFS{FS: m.fs, meter: m, limit: limit} }

type meteredFS struct {
	disk.FS
	meter *Meter
	limit func() Limit
}

func (q *meteredFS) Open(path string, mode disk.Mode) (disk.File, error) {
	f, err := q.FS.Open(path, mode)
	if err != nil || mode == disk.ReadOnly {
		return f, err
	}
	return &meteredFile{File: f, fs: q}, nil
}

// Rename waits for a count, which could otherwise miss the file.
func (q *meteredFS) Rename(from, to string) error {
	q.meter.mu.Lock()
	defer q.meter.mu.Unlock()
	return q.FS.Rename(from, to)
}

func (q *meteredFS) Remove(path string) error {
	q.meter.mu.Lock()
	defer q.meter.mu.Unlock()
	size, err := q.Size(path)
	if err == nil {
		err = q.FS.Remove(path)
	}
	if err == nil {
		q.meter.used.Add(-size)
	}
	return err
}

func (q *meteredFS) admit(growth int64) error {
	limit := q.limit()
	if limit.Bytes > 0 {
		if err := q.meter.countOnce(); err != nil {
			return err
		}
		if q.meter.used.Load()+growth > limit.Bytes {
			return fmt.Errorf("%w under the cap on bytes", disk.ErrNoSpace)
		}
	}
	if limit.Free == nil {
		return nil
	}
	space, err := q.Space(q.meter.dir)
	// A volume that reports no size, as some network and user-space ones do, has no floor.
	if err == nil && space.Total > 0 && space.Free-growth < limit.Free(space.Total) {
		err = fmt.Errorf("%w above the floor of free space", disk.ErrNoSpace)
	}
	return err
}

type meteredFile struct {
	disk.File
	fs *meteredFS
}

func (f *meteredFile) Allocate(size int64) error { return f.resize(size, f.File.Allocate) }
func (f *meteredFile) Truncate(size int64) error { return f.resize(size, f.File.Truncate) }

func (f *meteredFile) resize(size int64, change func(int64) error) error {
	m := f.fs.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	before, err := f.Size()
	if err == nil && size > before {
		err = f.fs.admit(size - before)
	}
	if err != nil {
		return err
	}
	err = change(size)
	after, sizeErr := f.Size()
	if sizeErr != nil {
		m.counted.Store(false)
	}
	m.used.Add(after - before)
	return err
}
