package sim

import (
	"cmp"
	"io"
	"io/fs"

	"github.com/walchan/walchan/internal/disk"
)

// file is an open file. The disk's lock guards it.
type file struct {
	disk     *Disk
	node     *node
	path     string
	readOnly bool
	isLock   bool
	closed   bool
	mapped   bool
}

func (d *Disk) newFile(n *node, path string, mode disk.Mode) *file {
	n.handles++
	d.usage.Open++
	return &file{disk: d, node: n, path: path, readOnly: mode == disk.ReadOnly}
}

// do runs a call that the file's mode and state allow.
func (f *file) do(op Op, call func(fault error) error) error {
	return f.disk.doPart(op, f.path, func(fault error) error {
		switch {
		case f.closed:
			return fs.ErrClosed
		case f.readOnly && (op.Writes() || op == Map):
			return fs.ErrPermission
		}
		return call(fault)
	})
}

func (f *file) Size() (size int64, err error) {
	err = f.do(Stat, func(fault error) error {
		if fault == nil {
			size = f.node.cached.size
		}
		return fault
	})
	return size, err
}

func (f *file) ReadAt(b []byte, at int64) (n int, err error) {
	err = f.do(Read, func(fault error) error {
		if left := f.node.cached.size - at; fault == nil && left > 0 {
			n = int(min(int64(len(b)), left))
			f.node.read(b[:n], at)
		}
		return fault
	})
	if err == nil && n < len(b) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(b []byte, at int64) (n int, err error) {
	err = f.do(Write, func(fault error) error {
		if fault != nil {
			b = b[:len(b)/2]
		}
		err := f.grow(at + int64(len(b)))
		n = int(max(min(int64(len(b)), f.node.cached.size-at), 0))
		f.node.write(b[:n], at)
		return cmp.Or(fault, err)
	})
	return n, err
}

func (f *file) Allocate(size int64) error {
	return f.do(Allocate, func(fault error) error {
		if fault != nil {
			size = (f.node.cached.size + size) / 2 &^ (pageSize - 1)
		}
		return cmp.Or(fault, f.grow(size))
	})
}

// grow keeps what it got before the volume filled, as ext4 does.
func (f *file) grow(size int64) error {
	had := f.node.cached.size
	got := min(size, had+f.disk.free())
	if got > had {
		f.resize(got)
	}
	if got < size {
		return disk.ErrNoSpace
	}
	return nil
}

func (f *file) resize(size int64) {
	f.disk.usage.Bytes += size - f.node.cached.size
	f.node.resize(size)
}

func (f *file) Truncate(size int64) error {
	return f.do(Truncate, func(fault error) error {
		switch {
		case fault != nil:
			return fault
		case size < int64(len(f.node.mapped)):
			return ErrMisuse
		}
		f.resize(size)
		return nil
	})
}

func (f *file) Sync() error {
	return f.do(Sync, func(fault error) error { return f.sync(0, f.node.cached.size, fault) })
}

func (f *file) sync(from, to int64, fault error) error {
	f.node.findStores()
	if fault != nil {
		f.node.failSync(int(from/pageSize), pagesIn(to), f.disk.rand)
	} else {
		f.node.sync(int(from/pageSize), pagesIn(to))
	}
	return fault
}

func (f *file) Advise(advice disk.Advice) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if advice == disk.Evict {
		f.node.evict()
	}
}

func (f *file) Close() error {
	return f.do(Close, func(fault error) error {
		n, usage := f.node, &f.disk.usage
		if f.mapped {
			return ErrMisuse
		}
		f.closed, n.locked = true, n.locked && !f.isLock
		usage.Open--
		if n.handles--; n.handles == 0 && n.removed {
			usage.Deleted--
			usage.Bytes -= n.cached.size
		}
		return fault
	})
}

func (f *file) Map(size int) (m disk.Mapping, err error) {
	err = f.do(Map, func(fault error) error {
		n := f.node
		if fault != nil {
			return fault
		} else if n.mapped != nil || size <= 0 || int64(size) > n.cached.size {
			return ErrMisuse
		}
		n.mapped, f.mapped = make([]byte, size), true
		n.cached.read(n.mapped, 0)
		f.disk.usage.Mapped++
		m = &mapping{file: f, data: n.mapped}
		return nil
	})
	return m, err
}

type mapping struct {
	file *file
	data []byte // nil once closed
}

func (m *mapping) Bytes() []byte { return m.data }

func (m *mapping) Populate(int, int) {}

func (m *mapping) Sync(from, to int) error {
	return m.file.do(Msync, func(fault error) error {
		if from < 0 || from > to || to > len(m.data) {
			return ErrMisuse
		}
		return m.file.sync(int64(from), int64(to), fault)
	})
}

func (m *mapping) Close() error {
	f := m.file
	return f.do(Unmap, func(fault error) error {
		if m.data == nil {
			return ErrMisuse
		}
		f.node.findStores()
		f.node.mapped, f.mapped, m.data = nil, false, nil
		f.disk.usage.Mapped--
		return fault
	})
}
