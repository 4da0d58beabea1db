package sim

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/walchan/walchan/internal/disk"
)

const defaultCapacity = 1 << 40

var (
	errNotEmpty = errors.New("directory not empty")
	errIsDir    = errors.New("is a directory")
)

// Disk is a [disk.FS] in memory. Relative paths start at its root.
//
// It is safe for concurrent use, except that a sync or a crash reads the whole of a
// mapping, and so races with a store from another goroutine.
type Disk struct {
	hook atomic.Pointer[Hook]

	mu       sync.Mutex
	root     *node
	rand     *rand.Rand
	capacity int64
	usage    Usage
}

// Usage is what a disk's users hold.
type Usage struct {
	Bytes   int64 // of all files
	Open    int   // files and locks
	Mapped  int
	Deleted int // files that are removed, and still open
}

// NewDisk returns an empty disk. The seed decides what a failed sync loses.
func NewDisk(seed uint64) *Disk {
	return &Disk{root: &node{isDir: true}, rand: newRand(seed), capacity: defaultCapacity}
}

func newRand(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0x9e3779b97f4a7c15)) }

// SetHook has h see every call from now on. The disk after a crash has no hook.
func (d *Disk) SetHook(h Hook) {
	if h == nil {
		d.hook.Store(nil)
		return
	}
	d.hook.Store(&h)
}

// SetCapacity bounds the bytes of all files together; zero lifts the bound. Below
// what is in use, it leaves no free byte.
func (d *Disk) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = cmp.Or(bytes, defaultCapacity)
}

// Usage returns what is in use now.
func (d *Disk) Usage() Usage {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.usage
}

func (d *Disk) free() int64 { return max(d.capacity-d.usage.Bytes, 0) }

// place is where a path leads. Its node is nil if nothing is there.
type place struct {
	parent *node
	name   string
	node   *node
}

func (d *Disk) locate(path string) (place, error) {
	p := place{node: d.root}
	for name := range strings.SplitSeq(filepath.ToSlash(path[len(filepath.VolumeName(path)):]), "/") {
		if name == "" || name == "." {
			continue
		}
		if p.node == nil || !p.node.isDir {
			return p, fs.ErrNotExist
		}
		p = place{parent: p.node, name: name, node: p.node.names.find(name)}
	}
	return p, nil
}

// at runs a call on something that must exist.
func (d *Disk) at(op Op, path string, call func(place) error) error {
	return d.do(op, path, func() error {
		p, err := d.locate(path)
		if err != nil || p.node == nil {
			return fs.ErrNotExist
		}
		return call(p)
	})
}

// create makes a node, or returns the one that is there with [fs.ErrExist].
func (d *Disk) create(path string, isDir bool) (*node, error) {
	p, err := d.locate(path)
	if err != nil {
		return nil, err
	} else if p.node != nil {
		return p.node, fs.ErrExist
	}
	n := &node{isDir: isDir}
	p.parent.link(p.name, n)
	return n, nil
}

// Mkdir implements [disk.FS].
func (d *Disk) Mkdir(dir string) error {
	return d.do(Mkdir, dir, func() error {
		_, err := d.create(dir, true)
		return err
	})
}

// List implements [disk.FS].
func (d *Disk) List(dir string) (entries []disk.Entry, err error) {
	err = d.at(List, dir, func(p place) error {
		entries = make([]disk.Entry, len(p.node.names))
		for i, e := range p.node.names {
			entries[i] = disk.Entry{Name: e.name, IsDir: e.node.isDir}
		}
		return nil
	})
	return entries, err
}

// Open implements [disk.FS].
func (d *Disk) Open(path string, mode disk.Mode) (f disk.File, err error) {
	if mode == disk.Create {
		err = d.do(Create, path, func() error {
			n, err := d.create(path, false)
			if err == nil {
				f = d.newFile(n, path, mode)
			}
			return err
		})
		return f, err
	}
	err = d.at(Open, path, func(p place) error {
		if p.node.isDir {
			return errIsDir
		}
		f = d.newFile(p.node, path, mode)
		return nil
	})
	return f, err
}

// Size implements [disk.FS].
func (d *Disk) Size(path string) (size int64, err error) {
	err = d.at(Stat, path, func(p place) error {
		size = p.node.cached.size
		return nil
	})
	return size, err
}

// Rename implements [disk.FS].
func (d *Disk) Rename(from, to string) error {
	return d.at(Rename, from, func(source place) error {
		target, err := d.locate(to)
		switch {
		case err != nil || target.node == source.node:
			return err
		case source.node.mapped != nil:
			return ErrMisuse
		case target.node != nil:
			if err := d.release(target.node); err != nil {
				return err
			}
		}
		if source.parent != target.parent {
			source.parent.link("", source.node)
		}
		target.parent.link(target.name, source.node)
		return nil
	})
}

// Remove implements [disk.FS].
func (d *Disk) Remove(path string) error {
	return d.at(Remove, path, func(p place) error {
		err := d.release(p.node)
		if err == nil {
			p.parent.link("", p.node)
		}
		return err
	})
}

// release accounts for a node that is about to lose its name. An open file keeps
// its space until it is closed.
func (d *Disk) release(n *node) error {
	switch {
	case n.mapped != nil:
		return ErrMisuse
	case len(n.names) > 0:
		return errNotEmpty
	case n.handles > 0:
		d.usage.Deleted++
	default:
		d.usage.Bytes -= n.cached.size
	}
	n.removed = true
	return nil
}

// SyncDir implements [disk.FS].
func (d *Disk) SyncDir(dir string) error {
	return d.at(SyncDir, dir, func(p place) error {
		if n := p.node; len(n.changes) > 0 {
			n.durableNames, n.changes = slices.Clone(n.names), nil
		}
		return nil
	})
}

// Lock implements [disk.FS].
func (d *Disk) Lock(path string) (lock io.Closer, err error) {
	err = d.do(Lock, path, func() error {
		n, err := d.create(path, false)
		if n == nil {
			return err
		} else if n.locked {
			return disk.ErrLocked
		}
		f := d.newFile(n, path, disk.ReadWrite)
		lock, f.isLock, n.locked = f, true, true
		return nil
	})
	return lock, err
}

// Space implements [disk.FS].
func (d *Disk) Space(dir string) (space disk.Space, err error) {
	err = d.at(Space, dir, func(place) error {
		space = disk.Space{Free: d.free(), Total: d.capacity}
		return nil
	})
	return space, err
}
