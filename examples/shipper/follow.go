package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
)

// forgetAfter is how long a position outlives its file. The file's volume may just
// be late to mount, and without the position its lines would be stored again.
const forgetAfter = 24 * time.Hour

// follower stores the new lines of every file that the patterns match.
type follower struct {
	config
	queue     *channel.Channel
	positions *changelog.Table // by file id

	started time.Time
	files   map[string]*logFile // by id
	warned  map[string]bool     // by path
}

func newFollower(c config, queue *channel.Channel, positions *changelog.Table) *follower {
	return &follower{
		config: c, queue: queue, positions: positions,
		started: time.Now(), files: map[string]*logFile{}, warned: map[string]bool{},
	}
}

func (f *follower) run(ctx context.Context) error {
	defer f.close()
	for {
		if err := f.step(ctx, time.Now()); err != nil {
			return err
		}
		select {
		case <-time.After(f.poll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (f *follower) close() {
	for _, file := range f.files {
		_ = file.Close()
	}
}

// step stores what has been written since the last step. Older files go first, so
// that the lines of a log keep their order across a rotation.
func (f *follower) step(ctx context.Context, now time.Time) error {
	f.discover(now)
	for _, file := range f.files {
		if info, err := file.Stat(); err == nil {
			if file.modified = info.ModTime(); info.Size() != file.size {
				file.size, file.active = info.Size(), now
			}
		}
	}
	byAge := func(a, b *logFile) int {
		return cmp.Or(a.modified.Compare(b.modified), cmp.Compare(b.at.Offset, a.at.Offset))
	}
	for _, file := range slices.SortedFunc(maps.Values(f.files), byAge) {
		if err := f.catchUp(ctx, file, now); err != nil {
			return err
		}
	}
	if now.Sub(f.started) > forgetAfter {
		for id := range f.positions.Range(nil, nil) {
			if f.files[string(id)] == nil {
				return f.forget(ctx, string(id))
			}
		}
	}
	return nil
}

func (f *follower) discover(now time.Time) {
	for _, pattern := range f.patterns {
		paths, _ := filepath.Glob(pattern) // the pattern is valid
		for _, path := range paths {
			file, err := f.open(path, now, func(*logFile) bool { return true })
			if file != nil {
				file.path, file.active = path, now
			}
			f.warn(path, err)
		}
	}
	if now.Sub(f.started) > f.rotateWait {
		return
	}
	// A file that was renamed while the shipper was down is known by its position.
	for _, pattern := range f.patterns {
		paths, _ := filepath.Glob(filepath.Join(filepath.Dir(pattern), "*"))
		for _, path := range paths {
			_, _ = f.open(path, now, (*logFile).resumes) // one that cannot be read is not ours
		}
	}
}

// open returns the followed file at a path. It follows a new one if it is wanted.
func (f *follower) open(path string, now time.Time, wanted func(*logFile) bool) (*logFile, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // opening a pipe would block
		return nil, err
	}
	handle, id, err := openIdentified(path)
	if err != nil {
		return nil, err
	}
	if known := f.files[id]; known != nil {
		return known, handle.Close()
	}
	stored, _ := f.positions.Get([]byte(id))
	file := &logFile{File: handle, id: id, path: path, at: decodePosition(stored), active: now}
	if !wanted(file) {
		return nil, handle.Close()
	}
	f.files[id] = file
	return file, nil
}

// warn logs a path's error once, until the path is well again.
func (f *follower) warn(path string, err error) {
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		delete(f.warned, path)
	} else if !f.warned[path] {
		f.warned[path] = true
		slog.Warn("cannot read a file", "path", path, "error", err)
	}
}

// catchUp stores a file's lines up to its present size, so that one which grows
// fast does not starve the others. It lets go of a file that has been rotated away.
func (f *follower) catchUp(ctx context.Context, file *logFile, now time.Time) error {
	final := now.Sub(file.active) > f.rotateWait
	for {
		lines, next, err := file.read(final)
		if err != nil {
			slog.Warn("cannot read a file", "path", file.path, "error", err)
			return nil
		}
		if next == file.at {
			break
		}
		if err := f.store(ctx, file, lines, next); err != nil {
			return err
		}
		if file.at = next; next.Offset >= file.size {
			break
		}
	}
	if !final {
		return nil
	}
	delete(f.files, file.id)
	return errors.Join(file.Close(), f.forget(ctx, file.id))
}

// store commits lines and the position after them, both or neither. That is all it
// takes to store each line exactly once.
func (f *follower) store(ctx context.Context, file *logFile, lines [][]byte, next position) error {
	path := []byte(file.path)
	return f.queue.Update(ctx, func(tx *channel.Tx) error {
		for _, line := range lines {
			if err := tx.Put(channel.Event{Key: path, Body: line}); err != nil {
				return err
			}
		}
		return f.positions.Set(tx, []byte(file.id), next.encode())
	})
}

func (f *follower) forget(ctx context.Context, id string) error {
	return f.queue.Update(ctx, func(tx *channel.Tx) error { return f.positions.Delete(tx, []byte(id)) })
}
