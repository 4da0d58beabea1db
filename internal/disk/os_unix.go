//go:build linux || darwin

package disk

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

func classify(err error) error {
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return fmt.Errorf("%w: %w", ErrNoSpace, err)
	}
	return err
}

// uninterrupted repeats a system call that a signal cut short, as package os does.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func (f osFile) fd() int { return int(f.Fd()) }

func (osFS) Open(path string, mode Mode) (File, error) {
	opened, err := os.OpenFile(path, openFlags[mode], fileMode)
	if err != nil {
		return nil, classify(err)
	}
	f := osFile{opened}
	if mode == Create {
		f.overwriteInPlace()
	}
	return f, nil
}

func (osFS) Rename(from, to string) error { return classify(os.Rename(from, to)) }

func (osFS) Remove(path string) error { return classify(os.Remove(path)) }

func (osFS) SyncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return classify(errors.Join(f.Sync(), f.Close()))
}

// Lock uses flock, which belongs to the open file and so also excludes this process.
func (osFS) Lock(path string) (io.Closer, error) {
	opened, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, fileMode)
	if err != nil {
		return nil, classify(err)
	}
	f := osFile{opened}
	err = uninterrupted(func() error { return unix.Flock(f.fd(), unix.LOCK_EX|unix.LOCK_NB) })
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = ErrLocked
	}
	if err != nil {
		return nil, errors.Join(pathError("lock", path, err), f.Close())
	}
	return flock{f}, nil
}

type flock struct{ file osFile }

// Close unlocks first, because a child between fork and exec shares the open file.
func (l flock) Close() error {
	err := unix.Flock(l.file.fd(), unix.LOCK_UN)
	return errors.Join(pathError("unlock", l.file.Name(), err), l.file.Close())
}

func (osFS) Space(dir string) (Space, error) {
	var stat unix.Statfs_t
	if err := uninterrupted(func() error { return unix.Statfs(dir, &stat) }); err != nil {
		return Space{}, pathError("statfs", dir, err)
	}
	block := blockSize(&stat)
	return Space{Free: int64(stat.Bavail) * block, Total: int64(stat.Blocks) * block}, nil
}

type mapping struct {
	file osFile
	data []byte
}

func (f osFile) Map(size int) (Mapping, error) {
	data, err := unix.Mmap(f.fd(), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, pathError("mmap", f.Name(), err)
	}
	_ = unix.Madvise(data, unix.MADV_RANDOM) // a hint: faults then cache single pages
	return &mapping{file: f, data: data}, nil
}

func (m *mapping) Bytes() []byte { return m.data }

// pages widens a range to start on a page, as msync and madvise require.
func (m *mapping) pages(from, to int) []byte { return m.data[from&^(os.Getpagesize()-1) : to] }

func (m *mapping) Sync(from, to int) error {
	m.release(from, to)
	err := uninterrupted(func() error { return unix.Msync(m.pages(from, to), unix.MS_SYNC) })
	if err != nil {
		return pathError("msync", m.file.Name(), err)
	}
	if err := m.file.finishMsync(); err != nil {
		return err
	}
	// msync succeeds on a file that was deleted or cut, though the bytes are lost.
	links, size, err := m.file.presence()
	if err == nil && (links == 0 || size < int64(len(m.data))) {
		err = ErrFault
	}
	return pathError("msync", m.file.Name(), err)
}

func (m *mapping) Close() error { return pathError("munmap", m.file.Name(), unix.Munmap(m.data)) }
