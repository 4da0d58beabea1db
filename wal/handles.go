package wal

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/walchan/walchan/internal/disk"
)

// handles keeps a few segments open for all readers together, so that the number
// of open files depends on neither the backlog nor the readers.
type handles struct {
	dir    *Dir
	slots  [4]handle
	victim atomic.Uint32
	closed atomic.Bool
}

type handle struct {
	mu      sync.RWMutex // held shared while the file is in use
	file    disk.File
	segment Segment
	tail    bool // the file was opened without readahead
}

// use calls read with the segment's file. Set tail where the pages read may later
// be appended to, since readahead would cache them in large units.
func (h *handles) use(s Segment, tail bool, read func(disk.File) error) error {
	if slot := h.share(s, tail); slot != nil {
		defer slot.mu.RUnlock()
		return read(slot.file)
	}
	slot := &h.slots[h.victim.Add(1)%uint32(len(h.slots))]
	slot.mu.Lock()
	defer slot.mu.Unlock()
	if h.closed.Load() {
		return ErrClosed
	}
	if err := slot.close(); err != nil {
		return err
	}
	f, err := h.dir.fs.Open(h.dir.pathOf(s), disk.ReadOnly)
	if err != nil {
		return err
	}
	if tail {
		f.Advise(disk.NoReadahead)
	}
	slot.file, slot.segment, slot.tail = f, s, tail
	return read(f)
}

// share returns, held shared, the slot that has a segment open, or nil.
func (h *handles) share(s Segment, tail bool) *handle {
	for i := range h.slots {
		slot := &h.slots[i]
		slot.mu.RLock()
		if slot.file != nil && slot.segment == s && slot.tail == tail {
			return slot
		}
		slot.mu.RUnlock()
	}
	return nil
}

// drop closes the files of the segments that match, so that none stays open once
// it is deleted.
func (h *handles) drop(match func(Segment) bool) (err error) {
	for i := range h.slots {
		slot := &h.slots[i]
		slot.mu.Lock()
		if match(slot.segment) {
			err = errors.Join(err, slot.close())
		}
		slot.mu.Unlock()
	}
	return err
}

func (h *handles) close() error {
	h.closed.Store(true)
	return h.drop(func(Segment) bool { return true })
}

func (s *handle) close() error {
	f := s.file
	if f == nil {
		return nil
	}
	s.file = nil
	return f.Close()
}

// readAt fills b, or returns the part of it that the file holds.
func readAt(f disk.File, b []byte, at int64) ([]byte, error) {
	n, err := f.ReadAt(b, at)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return b[:n], err
}
