package disk

import (
	"errors"
	"io/fs"
	"path/filepath"
)

// MkdirAll creates dir and any missing parents, and makes dir's name durable. It
// syncs even if dir exists, since its creator may have died before doing so.
func MkdirAll(fsys FS, dir string) error {
	parent := filepath.Dir(filepath.Clean(dir))
	err := fsys.Mkdir(dir)
	if errors.Is(err, fs.ErrNotExist) && parent != filepath.Clean(dir) {
		if err = MkdirAll(fsys, parent); err == nil {
			err = fsys.Mkdir(dir)
		}
	}
	existed := errors.Is(err, fs.ErrExist)
	if err != nil && !existed {
		return err
	}
	err = fsys.SyncDir(parent)
	if existed && errors.Is(err, fs.ErrPermission) {
		return nil // a parent that we may not read is not one that we wrote to
	}
	return err
}
