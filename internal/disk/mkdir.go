package disk

import (
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"
)

// MkdirAll creates dir and any missing parents, and makes dir's name durable. It
// syncs even if dir exists, since its creator may have died before doing so.
func MkdirAll(fsys FS, dir string) error {
	parent := filepath.Dir(filepath.Clean(dir))
	// The parent's name is made durable first, so a directory that exists vouches for it.
	if _, err := fsys.Size(dir); errors.Is(err, fs.ErrNotExist) && parent != filepath.Clean(dir) {
		if err := MkdirAll(fsys, parent); err != nil {
			return err
		}
	} else if err != nil {
		return err
	}
	err := fsys.Mkdir(dir)
	existed := errors.Is(err, fs.ErrExist)
	if err != nil && !existed {
		return err
	}
	err = fsys.SyncDir(parent)
	// A parent that we may not read, or that has no sync because its file system is
	// read-only, is not one that we wrote to.
	if existed && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS)) {
		return nil
	}
	return err
}
