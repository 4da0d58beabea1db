package viewstore

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/walchan/walchan/checkpoint"
	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// A snapshot's body is its version, in 8 bytes, then the view's bytes in an
// envelope's stream.

// ReadVersion reads the start of a snapshot's body.
func ReadVersion(body io.Reader) (version uint64, err error) {
	err = binary.Read(body, binary.LittleEndian, &version)
	return version, err
}

// SnapshotDue reports whether the changelog has outgrown the last snapshot, and
// least bytes. That bounds both disk use and the time to restore.
func (s *Store) SnapshotDue(least int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sinceSave >= max(least, s.saveSize)
}

// SnapshotWouldTrim reports whether the changelog has a full segment that no reader needs.
func (s *Store) SnapshotWouldTrim() bool {
	segments := s.segments.Segments()
	at, err := s.position(s.neededFrom(s.Version()))
	return err == nil && len(segments) > 0 && segments[0].End() <= at
}

// First returns where the changelog starts.
func (s *Store) First() wal.Position { return s.segments.First() }

// neededFrom lowers a version to the oldest that a reader needs.
func (s *Store) neededFrom(version uint64) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, needed := range s.readers {
		version = min(version, needed)
	}
	return version
}

// Frozen is a view's state at one version.
type Frozen struct {
	Version uint64
	Write   func(io.Writer) error
}

// Snapshot saves what freeze returns, which must be synced in the main log, and then
// trims the changelog. It follows Restore.
func (s *Store) Snapshot(ctx context.Context, freeze func() (Frozen, error)) (size int64, err error) {
	s.saveMu.Lock()
	defer s.saveMu.Unlock()
	if s.closed {
		return 0, wal.ErrClosed
	}
	s.mu.Lock()
	s.sinceSave = 0 // also if this fails, so that the next try is not at once
	s.mu.Unlock()
	frozen, err := freeze()
	if err == nil {
		err = s.Sync(ctx) // the older snapshot needs every change up to this one
	}
	if err != nil {
		return 0, err
	}
	region, err := s.snapshots.Save(func(w io.Writer) error {
		if err := binary.Write(w, binary.LittleEndian, frozen.Version); err != nil {
			return err
		}
		stream := s.opts.Envelope.NewWriter(cancellable{ctx, w})
		return errors.Join(frozen.Write(stream), stream.Close())
	})
	if err != nil {
		return 0, err
	}
	older := s.newest
	s.newest = frozen.Version

	s.mu.Lock()
	s.saveSize = region.Size
	for _, version := range s.readers {
		older = min(older, version)
	}
	s.floor = max(s.floor, older)
	s.mu.Unlock()
	at, err := s.position(older)
	if err == nil {
		err = s.log.Trim(at)
	}
	s.mu.Lock()
	s.floor = 0 // the files tell again
	s.mu.Unlock()
	return region.Size, err
}

type cancellable struct {
	ctx context.Context
	w   io.Writer
}

func (c cancellable) Write(b []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.w.Write(b)
}

// Hold keeps the snapshots and the changelog's start as they are, until release.
func (s *Store) Hold() (release func()) {
	s.saveMu.Lock()
	return s.saveMu.Unlock
}

var snapshotFiles = [...]string{replay.SnapshotsName + ".a", replay.SnapshotsName + ".b"}

// Export emits the files of a copy that ends at a version. The store must have been
// held since before that version, and synced since.
func (s *Store) Export(version uint64, emit disk.Emit) error {
	if s.segments == nil {
		return nil
	}
	for _, name := range snapshotFiles {
		err := disk.WithContent(s.opts.Host.Disk, filepath.Join(s.dir, name), func(file *io.SectionReader) error {
			return emit(name, file.Size(), file)
		})
		if err != nil {
			return err
		}
	}
	end, err := s.position(version)
	if err != nil {
		return err
	}
	return s.segments.Export(end, func(segment wal.Segment, size int64, content io.Reader) error {
		return emit(segment.Name(), size, content)
	})
}

// Remove deletes a closed store's files, and its directory if that leaves it empty.
func Remove(fsys disk.FS, dir string) error {
	entries, err := fsys.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	left := len(entries)
	for _, e := range entries {
		if err == nil && (wal.OwnsFile(e.Name) || e.Name == snapshotFiles[0] || e.Name == snapshotFiles[1]) {
			err, left = fsys.Remove(filepath.Join(dir, e.Name)), left-1
		}
	}
	if err != nil || left > 0 {
		return err
	}
	return fsys.Remove(dir)
}

func (s *Store) openSnapshots() (err error) {
	s.snapshots, err = checkpoint.Open(s.dir, checkpoint.Options{Name: replay.SnapshotsName, ReadOnly: s.opts.ReadOnly, Yield: true, Host: s.opts.Host})
	return err
}
