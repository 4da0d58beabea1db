package wal

import (
	"errors"

	"github.com/walchan/walchan/internal/disk"
)

// mapped is a segment that frames can be stored into.
type mapped struct {
	header
	file    disk.File
	mapping disk.Mapping
	data    []byte
	used    Position // the end of its seal, once it has one
}

func (l *Log) mapSegment(h header) (*mapped, error) {
	f, err := l.fs.Open(l.pathOf(h.Segment), disk.ReadWrite)
	if err != nil {
		return nil, err
	}
	mapping, err := f.Map(int(h.Size))
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &mapped{header: h, file: f, mapping: mapping, data: mapping.Bytes()}, nil
}

func unmap(segments ...*mapped) (err error) {
	for _, m := range segments {
		if m != nil {
			err = errors.Join(err, m.mapping.Close(), m.file.Close())
		}
	}
	return err
}

// sync makes the bytes between two positions durable. It names whole grains, which
// are written anyway, so that the disk can unmap them at one stroke.
func (m *mapped) sync(from, to Position) error {
	grain := max(m.grain, 1)
	first, last := int(from-m.Start)/grain, int(to-m.Start-1)/grain
	return m.mapping.Sync(first*grain, min((last+1)*grain, len(m.data)))
}

// fits reports whether size bytes of frames can go at a position.
func (m *mapped) fits(at Position, p Priority, size int) bool {
	return int64(at-m.firstFrame())+int64(size) <= capacity(m.Size, p)
}

// holds is fits for a segment that is empty, or nil.
func (m *mapped) holds(p Priority, size int) bool {
	return m != nil && int64(size) <= capacity(m.Size, p)
}

// capacity returns how many bytes of frames a segment of a size takes.
func capacity(size int64, p Priority) int64 {
	room := size - 2*headerSize - sealSize
	if p == Ordinary {
		room -= min(size/8, maxReserve)
	}
	return room
}

// SegmentSizeFor returns the smallest segment that holds size bytes of frames.
func SegmentSizeFor(p Priority, size int) int64 {
	n := wholePages(int64(size))
	for capacity(n, p) < int64(size) {
		n += disk.PageSize
	}
	return n
}

func wholePages(n int64) int64 { return (n + disk.PageSize - 1) &^ (disk.PageSize - 1) }
