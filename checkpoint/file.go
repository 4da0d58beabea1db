package checkpoint

import (
	"errors"

	"github.com/walchan/walchan/internal/disk"
)

const (
	minFileSize = 16 << 10
	// syncEvery bounds the dirty pages of a large save, behind which the small
	// syncs of other files on the volume would wait.
	syncEvery = 4 << 20
)

// room is the longest body that fits a file. The last block is the trailer's alone.
func room(fileSize int64) int64 { return fileSize - disk.PageSize }

// sizeFor is the smallest file that a body fits.
func sizeFor(length int64) int64 {
	blocks := (length + disk.PageSize - 1) / disk.PageSize
	return max(minFileSize, (blocks+1)*disk.PageSize)
}

// idealSize is the size that a file should have beside a body of that length. It
// leaves room for half as much again, and changes by steps so that it seldom does.
func idealSize(fileSize, length int64) int64 {
	ample := sizeFor(length + length*3/4)
	if fileSize < sizeFor(length+length/2) || fileSize > 4*ample {
		return ample
	}
	return fileSize
}

// file is a region open for writing.
//
// A crash may keep or lose a resize apart from the writes around it. So a file is
// synced after it grows and before it shrinks: at whichever size it is found, it
// ends in a trailer or in zeros, never in bytes of a body that might imitate one.
type file struct {
	disk.File
	size     int64
	pace     *pacer // nil unless saves yield
	unsynced int64
	touched  bool // the region that it held may be gone
}

// writeBody writes at most one burst, which must fit.
func (f *file) writeBody(b []byte, at int64) error {
	if f.unsynced >= f.pace.burst() {
		if err := f.pace.run(f.Sync); err != nil {
			return err
		}
		f.unsynced = 0
	}
	f.touched = true
	f.unsynced += int64(len(b))
	_, err := f.WriteAt(b, at)
	return err
}

// grow leaves the trailer behind, so the region is invalid until it is sealed. If
// it cannot allocate, it gives back what it took.
func (f *file) grow(size int64) error {
	if err := f.Allocate(size); err != nil {
		if undo := f.Truncate(f.size); undo != nil {
			f.touched = true
			return errors.Join(err, undo, f.measure())
		}
		return err
	}
	f.size, f.touched = size, true
	return f.Sync()
}

func (f *file) measure() error {
	size, err := f.Size()
	if err == nil {
		f.size = size
	}
	return err
}

// seal ends the file in an encoded trailer, durably. If the file is longer than
// size it is cut to that, unless even cutting needs space that the volume lacks.
func (f *file) seal(encoded []byte, size int64) error {
	if size < f.size {
		if err := f.writeTrailer(encoded, size); err != nil {
			return err
		}
		err := f.Truncate(size)
		if err == nil {
			f.size = size
			return f.Sync()
		}
		if !errors.Is(err, disk.ErrNoSpace) {
			return err
		}
	}
	return f.writeTrailer(encoded, f.size)
}

func (f *file) writeTrailer(encoded []byte, fileSize int64) error {
	f.touched = true
	if _, err := f.WriteAt(encoded, fileSize-trailerSize); err != nil {
		return err
	}
	return f.Sync()
}
