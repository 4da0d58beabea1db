package bench

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"unsafe"

	"github.com/walchan/walchan/internal/disk"
)

// ringSize is the file that a floor writes round and round. It is written and
// synced ahead, so that no commit pays for metadata.
const ringSize = 2 * maxCommitBytes

// Floors are the ways to write and sync bytes with no format at all. The device's
// floor is the fastest of them.
func Floors() []Driver {
	floor := func(name string, open func(*ring) error) Driver {
		return Driver{Name: name, Durable: true, Floor: true, Open: func(dir string, spec Spec) (Store, error) {
			r, err := newRing(filepath.Join(dir, "ring"), spec)
			if err != nil {
				return nil, err
			}
			return r, open(r)
		}}
	}
	floors := []Driver{floor("floor-pwrite", (*ring).byWriting), floor("floor-mmap", (*ring).byMapping)}
	if directFlags != 0 {
		floors = append(floors, floor("floor-direct", (*ring).directly))
	}
	return floors
}

// ring is a Store that keeps nothing, for one producer.
type ring struct {
	path   string
	file   disk.File
	at     int
	commit Commit
	close  func() error
}

func newRing(path string, spec Spec) (*ring, error) {
	file, err := disk.OS().Open(path, disk.Create)
	if err != nil {
		return nil, err
	}
	// The size of these writes becomes that of the page cache's folios, and a
	// mapping syncs whole folios: so they are pages, unless the events are larger.
	chunk := disk.PageSize
	for chunk*2 <= spec.Size {
		chunk *= 2
	}
	zeros := make([]byte, chunk)
	for at := 0; at < ringSize && err == nil; at += chunk {
		_, err = file.WriteAt(zeros, int64(at))
	}
	return &ring{path: path, file: file, close: func() error { return nil }}, errors.Join(err, file.Sync())
}

// place returns where the bodies go.
func (r *ring) place(bodies [][]byte) (from, to int, err error) {
	n := 0
	for _, body := range bodies {
		n += len(body)
	}
	if n > maxCommitBytes {
		return 0, 0, errors.New("one round of commits is too large for the floor")
	}
	if r.at+n > ringSize {
		r.at = 0
	}
	r.at += n
	return r.at - n, r.at, nil
}

func gather(into []byte, bodies [][]byte) {
	for _, body := range bodies {
		into = into[copy(into, body):]
	}
}

func (r *ring) byWriting() error {
	var buffer []byte
	r.commit = func(bodies [][]byte) error {
		from, to, err := r.place(bodies)
		if err != nil {
			return err
		}
		data := bodies[0]
		if len(bodies) > 1 {
			buffer = slices.Grow(buffer[:0], to-from)[:to-from]
			gather(buffer, bodies)
			data = buffer
		}
		if _, err := r.file.WriteAt(data, int64(from)); err != nil {
			return err
		}
		return r.file.Sync()
	}
	return nil
}

func (r *ring) byMapping() error {
	mapping, err := r.file.Map(ringSize)
	if err != nil {
		return err
	}
	r.close = mapping.Close
	r.commit = func(bodies [][]byte) error {
		from, to, err := r.place(bodies)
		if err != nil {
			return err
		}
		if to-from > 2*disk.PageSize {
			mapping.Populate(from, to)
		}
		if err := disk.Guard(func() { gather(mapping.Bytes()[from:to], bodies) }); err != nil {
			return err
		}
		return mapping.Sync(from, to)
	}
	return nil
}

// directly writes whole, aligned pages, as direct I/O requires, so each commit
// writes the last one's unfinished page again.
func (r *ring) directly() error {
	file, err := os.OpenFile(r.path, os.O_WRONLY|directFlags, 0)
	if err != nil {
		return err
	}
	r.close = file.Close
	const page = disk.PageSize
	buffer := make([]byte, maxCommitBytes+3*page)
	buffer = buffer[-uintptr(unsafe.Pointer(&buffer[0]))%page:]
	r.commit = func(bodies [][]byte) error {
		from, to, err := r.place(bodies)
		if err != nil {
			return err
		}
		first := from / page * page
		gather(buffer[from-first:], bodies)
		_, err = file.WriteAt(buffer[:(to-first+page-1)/page*page], int64(first))
		copy(buffer, buffer[to/page*page-first:to-first])
		return err
	}
	return evict(file)
}

func (r *ring) Producer() Commit { return r.commit }

func (r *ring) Take(context.Context, int, *Tally) error { return errors.ErrUnsupported }

func (r *ring) Close() error { return errors.Join(r.close(), r.file.Close()) }
