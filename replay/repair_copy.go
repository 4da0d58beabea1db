package replay

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/walchan/walchan/internal/disk"
)

// changing returns the files that a repair may write to or remove.
func (a *audit) changing() []string {
	files := append(a.log.changing(), RegionsName+".a", RegionsName+".b")
	for _, v := range a.views {
		if v.refill {
			files = append(files, v.log.changing()...)
		}
		if v.redoSnapshot {
			files = append(files, v.log.path(SnapshotsName+".a"), v.log.path(SnapshotsName+".b"))
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}

func (c *logCheck) changing() (files []string) {
	for _, s := range c.touched {
		files = append(files, c.path(s.Name()))
	}
	for _, f := range c.flaws {
		files = append(files, c.path(f.File))
	}
	for _, s := range c.segments {
		if s.End() > c.tail.Synced { // it is appended to, or holds a torn tail
			files = append(files, c.path(s.Name()))
		}
	}
	return files
}

func (r *Repair) planCopies(keepIn string) error {
	a := r.audit
	for _, name := range a.changing() {
		size, err := a.host.Disk.Size(filepath.Join(a.dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		r.CopyBytes += size
		r.add(ActionCopy, name, "keep its %d bytes as they are now", size)
	}
	// A rerun gets a folder of its own, since the earlier one has the originals.
	stem := filepath.Join(cmp.Or(keepIn, a.dir), "before-repair-"+a.host.Now().UTC().Format("20060102T150405Z"))
	r.Copies = stem
	for n := 2; ; n++ {
		if _, err := a.host.Disk.List(r.Copies); errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		r.Copies = fmt.Sprintf("%s-%d", stem, n)
	}
}

// copyFiles makes every copy durable. One that is incomplete ends in ".part".
func (r *Repair) copyFiles(a *audit) error {
	fsys, done := a.host.Disk, int64(0)
	for _, step := range r.Steps {
		if step.Action != ActionCopy {
			continue
		}
		to := filepath.Join(r.Copies, step.File)
		err := disk.MkdirAll(fsys, filepath.Dir(to))
		if err == nil {
			err = disk.WithContent(fsys, filepath.Join(a.dir, step.File), func(from *io.SectionReader) error {
				return copyTo(fsys, to, from, func(n int) error {
					done += int64(n)
					return a.tell("copy", done, r.CopyBytes)
				})
			})
		}
		if err != nil {
			return fmt.Errorf("keep a copy of %s: %w", step.File, err)
		}
	}
	return nil
}

func copyTo(fsys disk.FS, path string, from *io.SectionReader, copied func(n int) error) error {
	part := path + ".part"
	f, err := fsys.Open(part, disk.Create)
	if err != nil {
		return err
	}
	buf := make([]byte, min(from.Size(), tellEvery))
	for at := int64(0); at < from.Size() && err == nil; at += tellEvery {
		b := buf[:min(from.Size()-at, tellEvery)]
		if _, err = io.ReadFull(from, b); err == nil {
			_, err = f.WriteAt(b, at)
		}
		if err == nil {
			err = copied(len(b))
		}
	}
	if err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = fsys.Rename(part, path)
	}
	if err != nil {
		return errors.Join(err, fsys.Remove(part)) // the volume may be short of space
	}
	return fsys.SyncDir(filepath.Dir(path))
}
