package checkpoint_test

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/internal/host"
)

const (
	memDir = "state"
	sector = 512
)

var errIO = errors.New("input/output error")

// memDisk is one directory in memory that knows what a power cut would keep.
type memDisk struct {
	disk.FS // nil; a pair needs only what is below

	names, durableNames map[string]*memFile
	capacity            int64
	// before sees every call, and may fail it.
	before func(op string) error
}

type memFile struct {
	disk.File // nil

	disk          *memDisk
	live, durable []byte
	dirty         map[int]bool // by sector
}

func newMemDisk() *memDisk {
	return &memDisk{
		names: map[string]*memFile{}, durableNames: map[string]*memFile{},
		capacity: math.MaxInt64, before: func(string) error { return nil },
	}
}

func (d *memDisk) host() *host.Host { return (*host.Host)(nil).OrReal().WithDisk(d) }

func (d *memDisk) file(name string) *memFile { return d.names[name] }

func (d *memDisk) add(name string, b []byte) *memFile {
	d.names[name] = &memFile{disk: d, live: b, durable: bytes.Clone(b), dirty: map[int]bool{}}
	return d.names[name]
}

func (d *memDisk) used() (n int64) {
	for _, f := range d.names {
		n += int64(len(f.live))
	}
	return n
}

// powerCut returns a disk on which each unsynced name and size, and each unsynced
// sector, has the given chance to be kept.
func (d *memDisk) powerCut(r *rand.Rand, metadata, sectors float64) *memDisk {
	after := newMemDisk()
	for _, name := range []string{"checkpoint.a", "checkpoint.b"} {
		f := d.durableNames[name]
		if r.Float64() < metadata {
			f = d.names[name]
		}
		if f == nil {
			continue
		}
		b := bytes.Clone(f.durable)
		if r.Float64() < metadata {
			b = resized(b, len(f.live))
		}
		for _, s := range slices.Sorted(maps.Keys(f.dirty)) {
			if r.Float64() < sectors {
				f.writeBack(b, s)
			}
		}
		after.durableNames[name] = after.add(name, b)
	}
	return after
}

// eachPowerCut visits the extremes and some mixtures.
func (d *memDisk) eachPowerCut(r *rand.Rand, visit func(*memDisk)) {
	for _, chance := range [][2]float64{{0, 0}, {1, 1}, {0, 1}, {1, 0}, {0.5, 0.5}, {0.5, 0.9}} {
		visit(d.powerCut(r, chance[0], chance[1]))
	}
}

func resized(b []byte, size int) []byte {
	return append(b[:min(len(b), size)], make([]byte, max(0, size-len(b)))...)
}

func (f *memFile) writeBack(to []byte, s int) {
	if at := s * sector; at < len(to) && at < len(f.live) {
		copy(to[at:], f.live[at:min(at+sector, len(f.live))])
	}
}

func (d *memDisk) find(op, path string) (*memFile, error) {
	if err := d.before(op); err != nil {
		return nil, err
	}
	if f := d.names[filepath.Base(path)]; f != nil {
		return f, nil
	}
	return nil, fs.ErrNotExist
}

func (d *memDisk) Mkdir(string) error { return d.before("mkdir") }

func (d *memDisk) Open(path string, mode disk.Mode) (disk.File, error) {
	f, err := d.find("open", path)
	switch {
	case mode == disk.Create && err == nil:
		return nil, fs.ErrExist
	case mode == disk.Create && errors.Is(err, fs.ErrNotExist):
		return d.add(filepath.Base(path), nil), nil
	}
	return f, err
}

func (d *memDisk) Size(path string) (int64, error) {
	if filepath.Ext(path) == "" { // a directory, and all of those exist
		return 0, d.before("stat")
	}
	f, err := d.find("stat", path)
	if err != nil {
		return 0, err
	}
	return int64(len(f.live)), nil
}

func (d *memDisk) Remove(path string) error {
	_, err := d.find("remove", path)
	if err == nil {
		delete(d.names, filepath.Base(path))
	}
	return err
}

func (d *memDisk) SyncDir(dir string) error {
	err := d.before("syncdir")
	if err == nil && dir == memDir {
		d.durableNames = maps.Clone(d.names)
	}
	return err
}

func (d *memDisk) Space(string) (disk.Space, error) {
	return disk.Space{Free: d.capacity - d.used(), Total: d.capacity}, d.before("space")
}

func (f *memFile) Close() error { return nil }

func (f *memFile) Size() (int64, error) { return int64(len(f.live)), f.disk.before("stat") }

func (f *memFile) ReadAt(b []byte, at int64) (int, error) {
	if err := f.disk.before("read"); err != nil {
		return 0, err
	}
	return bytes.NewReader(f.live).ReadAt(b, at)
}

// WriteAt panics beyond the end: a region is allocated before it is written.
func (f *memFile) WriteAt(b []byte, at int64) (int, error) {
	err := f.disk.before("write")
	if errors.Is(err, errIO) {
		b = b[:len(b)/2]
	} else if err != nil {
		return 0, err
	}
	end := int(at) + len(b)
	copy(f.live[at:end:len(f.live)], b)
	for s := int(at) / sector; s*sector < end; s++ {
		f.dirty[s] = true
	}
	return len(b), err
}

// Allocate keeps what it got before it failed, as ext4 does.
func (f *memFile) Allocate(size int64) error {
	want := max(0, size-int64(len(f.live)))
	got, err := min(want, f.disk.capacity-f.disk.used()), f.disk.before("allocate")
	if err != nil {
		got /= 2
	} else if got < want {
		err = disk.ErrNoSpace
	}
	f.live = resized(f.live, len(f.live)+int(got))
	return err
}

func (f *memFile) Truncate(size int64) error {
	err := f.disk.before("truncate")
	if err == nil {
		f.live = resized(f.live, int(size))
	}
	return err
}

// Sync forgets the dirty sectors even when it fails, as Linux does.
func (f *memFile) Sync() error {
	defer clear(f.dirty)
	if err := f.disk.before("sync"); err != nil {
		return err
	}
	f.durable = resized(f.durable, len(f.live))
	for s := range f.dirty {
		f.writeBack(f.durable, s)
	}
	return nil
}
