package disk

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/windows"
)

func classify(err error) error {
	if isAny(err, windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED) {
		return fmt.Errorf("%w: %w", ErrNoSpace, err)
	}
	return err
}

func isAny(err error, codes ...windows.Errno) bool {
	for _, code := range codes {
		if errors.Is(err, code) {
			return true
		}
	}
	return false
}

// patiently repeats, for about a second, a call that Windows refuses while a reader
// has a view of the file or a virus scanner has it open.
func patiently(call func() error) error {
	for pause := time.Millisecond; ; pause *= 2 {
		err := call()
		if pause > time.Second || !isAny(err, windows.ERROR_USER_MAPPED_FILE, windows.ERROR_SHARING_VIOLATION, windows.ERROR_ACCESS_DENIED) {
			return classify(err)
		}
		time.Sleep(pause)
	}
}

// inParent works on a file through an [os.Root]. Unlike the plain functions of
// package os, its methods open with FILE_SHARE_DELETE, and rename and delete with
// POSIX semantics, so that a file's name can go while it is open.
func inParent(path string, call func(parent *os.Root, name string) error) error {
	parent, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { _ = parent.Close() }() // only read
	if err := patiently(func() error { return call(parent, filepath.Base(path)) }); err != nil {
		return fmt.Errorf("in %s: %w", parent.Name(), err)
	}
	return nil
}

// windowsFile replaces the methods of osFile that mapped views get in the way of.
type windowsFile struct{ osFile }

func (f osFile) handle() windows.Handle { return windows.Handle(f.Fd()) }

func open(path string, flags int) (f windowsFile, _ error) {
	err := inParent(path, func(parent *os.Root, name string) (err error) {
		f.File, err = parent.OpenFile(name, flags, fileMode)
		return err
	})
	return f, err
}

func (osFS) Open(path string, mode Mode) (File, error) {
	f, err := open(path, openFlags[mode])
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (osFS) Rename(from, to string) error {
	if filepath.Dir(from) != filepath.Dir(to) {
		return patiently(func() error { return os.Rename(from, to) }) // cannot replace an open file
	}
	return inParent(from, func(parent *os.Root, name string) error { return parent.Rename(name, filepath.Base(to)) })
}

func (osFS) Remove(path string) error { return inParent(filepath.Clean(path), (*os.Root).Remove) }

// SyncDir flushes a handle to the directory, which must have the right to add
// either a subdirectory or a file. A user may well have only one of them.
func (osFS) SyncDir(dir string) error {
	const (
		addSubdirectory = windows.FILE_APPEND_DATA
		addFile         = windows.FILE_WRITE_DATA
	)
	err := flushDir(dir, addSubdirectory)
	if errors.Is(err, windows.ERROR_ACCESS_DENIED) {
		err = flushDir(dir, addFile)
	}
	return pathError("sync", dir, err)
}

func flushDir(dir string, access uint32) error {
	name, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return err
	}
	const share = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	h, err := windows.CreateFile(name, access, share, nil, windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS, 0)
	if err != nil {
		return err
	}
	return errors.Join(windows.FlushFileBuffers(h), windows.CloseHandle(h))
}

// lockedByte lies far beyond the end of the file, because a lock on Windows also
// bars reading, and would fail whoever copies the directory.
func lockedByte() *windows.Overlapped { return &windows.Overlapped{OffsetHigh: 1 << 30} }

// Lock uses LockFileEx, which belongs to the handle and so also excludes this process.
func (osFS) Lock(path string) (io.Closer, error) {
	f, err := open(path, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return nil, err
	}
	err = windows.LockFileEx(f.handle(), windows.LOCKFILE_EXCLUSIVE_LOCK|windows.LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, lockedByte())
	if isAny(err, windows.ERROR_LOCK_VIOLATION, windows.ERROR_IO_PENDING) {
		err = ErrLocked
	}
	if err != nil {
		return nil, errors.Join(pathError("lock", path, err), f.Close())
	}
	return fileLock{f}, nil
}

type fileLock struct{ file windowsFile }

// Close unlocks first, because the system takes its time over a lock left behind.
func (l fileLock) Close() error {
	err := windows.UnlockFileEx(l.file.handle(), 0, 1, 0, lockedByte())
	return errors.Join(pathError("unlock", l.file.Name(), err), l.file.Close())
}

func (osFS) Space(dir string) (Space, error) {
	var free, total uint64 // both within the user's quota
	// The name of a network share must end in a backslash.
	name, err := windows.UTF16PtrFromString(filepath.Clean(dir) + `\`)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, &total, nil)
	}
	return Space{Free: int64(free), Total: int64(total)}, pathError("free space", dir, err)
}

// Allocate writes zeros, since what SetEndOfFile adds to a file is not defined.
func (f windowsFile) Allocate(size int64) error { return f.allocateByWriting(size) }

func (f windowsFile) Truncate(size int64) error {
	return patiently(func() error { return f.File.Truncate(size) })
}

// Sync is FlushFileBuffers.
func (f windowsFile) Sync() error { return classify(f.File.Sync()) }
