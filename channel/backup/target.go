package backup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// ErrNotEmpty is a directory that Restore will not touch, since it has other files.
var ErrNotEmpty = errors.New("directory is not empty")

// isChannelFile admits only the names that a channel uses, none of which leaves its directory.
func isChannelFile(name string) bool {
	dir, file := path.Split(name)
	pair := replay.RegionsName
	if dir != "" {
		pair = replay.SnapshotsName
	}
	return (dir == "" || isViewDir(path.Clean(dir)) && dir == path.Clean(dir)+"/") &&
		(file == pair+".a" || file == pair+".b" || wal.OwnsFile(file))
}

func isViewDir(name string) bool {
	view, inViews := strings.CutPrefix(name, replay.ViewsDir+"/")
	_, isView := replay.ViewID(view)
	return inViews && isView && !strings.ContainsAny(view, "/\\:\x00")
}

// target is the directory being restored into. It may be a mount point, so it cannot be
// built aside and renamed. Instead a marker, which keeps a channel from opening, is
// durable before the first file is made, and until the last is complete or removed.
type target struct {
	fs  disk.FS
	dir string

	absent  []string // dir and its parents, if they did not exist, deepest first
	lock    io.Closer
	newLock bool // its file did not exist
	marked  bool
	dirs    []string // of the views made so far
}

func (t *target) path(name string) string { return filepath.Join(t.dir, filepath.FromSlash(name)) }

// claim leaves the directory locked, marked and otherwise empty.
func (t *target) claim() (err error) {
	for dir := filepath.Clean(t.dir); t.lacks(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		t.absent = append(t.absent, dir)
	}
	if err := disk.MkdirAll(t.fs, t.dir); err != nil {
		return err
	}
	if _, err := t.leftovers(); err != nil { // before the lock leaves a trace
		return err
	}
	newLock := t.lacks(t.path(wal.LockName))
	if t.lock, err = t.fs.Lock(t.path(wal.LockName)); err != nil {
		return err
	}
	t.newLock = newLock
	if err := t.clear(); err != nil {
		return err
	}
	return t.mark()
}

func (t *target) lacks(path string) bool {
	_, err := t.fs.Size(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (t *target) mark() error {
	f, err := t.fs.Open(t.path(replay.RestoringName), disk.Create)
	if t.marked = t.marked || err == nil || errors.Is(err, fs.ErrExist); err == nil {
		err = errors.Join(f.Sync(), f.Close())
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return t.fs.SyncDir(t.dir)
}

// leftovers lists what an unfinished restore has made, parents first. Anything else is
// ErrNotEmpty, and so are a channel's files without the marker.
func (t *target) leftovers() (names []string, err error) {
	for dirs, marked := []string{""}, false; len(dirs) > 0; dirs = dirs[1:] {
		entries, err := t.fs.List(t.path(dirs[0]))
		if err != nil {
			return nil, err
		}
		marked = marked || slices.Contains(entries, disk.Entry{Name: replay.RestoringName})
		for _, e := range entries {
			switch name := path.Join(dirs[0], e.Name); {
			case !e.IsDir && (name == replay.RestoringName || name == wal.LockName), e.IsDir && name == "lost+found":
			case marked && e.IsDir && (name == replay.ViewsDir || isViewDir(name)):
				names, dirs = append(names, name), append(dirs, name)
			case marked && !e.IsDir && isChannelFile(name):
				names = append(names, name)
			default:
				return nil, fmt.Errorf("%w: it has %q", ErrNotEmpty, name)
			}
		}
	}
	return names, nil
}

// clear removes the leftovers.
func (t *target) clear() error {
	names, err := t.leftovers()
	for i := len(names) - 1; i >= 0 && err == nil; i-- {
		err = t.fs.Remove(t.path(names[i]))
	}
	return err
}

// create makes a file with all of its blocks, so that overwriting it needs no free space.
func (t *target) create(name string, size int64) (disk.File, error) {
	if space, err := t.fs.Space(t.dir); err != nil {
		return nil, err
	} else if size > space.Free { // rather than fill the volume to find out
		return nil, fmt.Errorf("%w: %s needs %d bytes, and %d are free", disk.ErrNoSpace, name, size, space.Free)
	}
	if dir := t.path(path.Dir(name)); path.Dir(name) != "." && !slices.Contains(t.dirs, dir) {
		if err := disk.MkdirAll(t.fs, dir); err != nil {
			return nil, err
		}
		t.dirs = append(t.dirs, dir)
	}
	f, err := t.fs.Open(t.path(name), disk.Create)
	if err != nil || size == 0 {
		return f, err
	}
	if err := f.Allocate(size); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// publish makes the files' names durable, and only then lets the channel open.
func (t *target) publish() error {
	for _, dir := range t.dirs {
		if err := t.fs.SyncDir(dir); err != nil {
			return err
		}
	}
	return t.unmark()
}

func (t *target) unmark() error {
	if err := t.fs.SyncDir(t.dir); err != nil {
		return err
	}
	if err := t.fs.Remove(t.path(replay.RestoringName)); err != nil {
		return err
	}
	return t.fs.SyncDir(t.dir)
}

func (t *target) unlock() error {
	if t.lock == nil {
		return nil
	}
	return t.lock.Close()
}

// abandon removes all that the restore has made. If it cannot, the marker stays.
func (t *target) abandon() (err error) {
	if t.marked {
		if err = t.mark(); err == nil { // publish may have got as far as removing it
			err = t.clear()
		}
		if err == nil {
			err = t.unmark()
		}
	}
	if err = errors.Join(err, t.unlock()); err == nil && t.newLock {
		err = t.fs.Remove(t.path(wal.LockName))
	}
	for i := 0; i < len(t.absent) && err == nil; i++ {
		if err = t.fs.Remove(t.absent[i]); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	return err
}
