package history

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/walchan/walchan/internal/disk"
)

// draftsDir, within an archive directory, holds the runs that have not ended.
const draftsDir = "running"

// A server may run as another user of the agent's group.
const (
	fileMode fs.FileMode = 0o640
	dirMode  fs.FileMode = 0o750
)

// draft is the archive that a run would leave if it crashed now, outcome and all. So
// archiving a crashed run is one rename, and a lock says whether it has crashed.
type draft struct {
	dir, id string
	lock    io.Closer
}

func claimDraft(dir, id string) (d *draft, err error) {
	d = &draft{dir: dir, id: id}
	d.lock, err = disk.OS().Lock(d.path(".lock"))
	return d, err
}

func (d *draft) path(suffix string) string { return filepath.Join(d.dir, draftsDir, d.id+suffix) }

// save replaces the draft, all at once.
func (d *draft) save(a Archive) error {
	f, err := os.OpenFile(d.path(".part"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fileMode)
	if err != nil {
		return err
	}
	if err = a.Write(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(d.path(".part"), d.path(Suffix))
	}
	if err != nil {
		return errors.Join(err, removeIfThere(d.path(".part")))
	}
	return disk.OS().SyncDir(filepath.Join(d.dir, draftsDir))
}

// publish moves the draft among the archives.
func (d *draft) publish() error {
	if err := os.Rename(d.path(Suffix), filepath.Join(d.dir, d.id+Suffix)); err != nil {
		return err
	}
	return disk.OS().SyncDir(d.dir)
}

func (d *draft) release() error {
	return errors.Join(removeIfThere(d.path(".part")), d.lock.Close(), removeIfThere(d.path(".lock")))
}

// publishCrashed archives the drafts that no process holds any longer.
func publishCrashed(dir string) error {
	entries, err := os.ReadDir(filepath.Join(dir, draftsDir))
	for _, e := range entries {
		id, isDraft := strings.CutSuffix(e.Name(), Suffix)
		if !isDraft {
			continue
		}
		d, failure := claimDraft(dir, id)
		if failure == nil {
			failure = errors.Join(d.publish(), d.release())
		}
		// It may be running, another user's, or have ended since the listing.
		if failure != nil && !errors.Is(failure, disk.ErrLocked) && !errors.Is(failure, fs.ErrPermission) && !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, fmt.Errorf("archive the crashed run %s: %w", id, failure))
		}
	}
	return err
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
