package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/walchan/walchan/internal/host"
)

// Options configure [Open]. The zero value is ready to use.
type Options struct {
	// Name gives the files Name.a and Name.b. The default is "checkpoint".
	Name string
	// ReadOnly makes Save and Remove fail with [ErrReadOnly].
	ReadOnly bool
	// Yield makes a large save several times slower, so that the syncs of other files
	// on the volume are hardly delayed by it.
	Yield bool
	// Host is for this module's simulations. Leave it nil.
	Host *host.Host
}

// Region describes one of a pair's two files.
type Region struct {
	// Name is the file's name within the directory.
	Name string
	// Timestamp is the time of the save, or just after the previous save's if the
	// clock had gone back.
	Timestamp time.Time
	// Size is the body's length.
	Size int64
	// Err is nil if the region is valid. Otherwise it is [ErrMissing], [ErrEmpty],
	// an error that wraps [ErrInvalid], or the reason given to [Pair.Reject].
	Err error

	sum uint32
}

func validRegion(name string, t trailer) Region {
	return Region{Name: name, Timestamp: time.Unix(0, t.stamp).UTC(), Size: t.length, sum: t.sum}
}

func (r Region) trailer() trailer {
	return trailer{stamp: r.Timestamp.UnixNano(), length: r.Size, sum: r.sum}
}

// slot is what a pair knows of one file.
type slot struct {
	Region
	fileSize int64
	durable  bool // this pair has itself written and synced the body and the trailer
}

func (s slot) valid() bool { return s.Err == nil }

// Pair is two regions. It is safe for concurrent use, and holds no file open
// between calls, so there is nothing to close.
//
// Invariants:
//  1. The newest valid region is never changed or resized.
//  2. It is durable, name and all, before the other is overwritten.
//  3. A new timestamp exceeds every one that this pair has read or written.
type Pair struct {
	host     *host.Host
	dir      string
	readOnly bool
	yield    bool

	saving    sync.Mutex // held throughout Save and Remove; guards the next three
	lastStamp int64
	makeDir   bool // Open found nothing, and no save has made the directory since
	dirSynced bool // no name has been created since this pair synced the directory

	mu    sync.Mutex // guards slots; never held across I/O
	slots [2]slot
}

// Open reads and verifies both regions. It writes and creates nothing, and a
// missing directory is just two missing regions. Damage is reported by
// [Pair.Regions]; an I/O error or [ErrVersion] fails Open.
func Open(dir string, opts Options) (*Pair, error) {
	name := cmp.Or(opts.Name, "checkpoint")
	if strings.ContainsAny(name, "/\\\x00") {
		return nil, fmt.Errorf("%w: %q", ErrName, name)
	}
	p := &Pair{host: opts.Host.OrReal(), dir: filepath.Clean(dir), readOnly: opts.ReadOnly, yield: opts.Yield}
	p.slots[0].Name, p.slots[1].Name = name+".a", name+".b"

	// A live writer can move from one region to the other between our reading them.
	const looks = 3
	for range looks {
		if err := errors.Join(p.inspect(&p.slots[0]), p.inspect(&p.slots[1])); err != nil {
			return nil, err
		}
		if !p.readOnly || !p.both(ErrInvalid) {
			break
		}
	}
	p.makeDir = p.both(ErrMissing)
	return p, nil
}

func (p *Pair) both(reason error) bool {
	return errors.Is(p.slots[0].Err, reason) && errors.Is(p.slots[1].Err, reason)
}

func (p *Pair) path(name string) string { return filepath.Join(p.dir, name) }

// Regions returns the valid regions first, newest first, as this pair last saw
// them. It does no I/O and does not wait for a save.
func (p *Pair) Regions() [2]Region {
	best, other := p.ranked()
	return [2]Region{best.Region, other.Region}
}

// DiskSize returns the size of both files together, as this pair last saw them.
func (p *Pair) DiskSize() int64 {
	best, other := p.ranked()
	return best.fileSize + other.fileSize
}

// Reject declares that the caller cannot use a valid region. For this pair it
// then counts as invalid, so the next Save overwrites it and keeps the other.
// Reject does nothing if the region has been overwritten since.
func (p *Pair) Reject(r Region, why error) {
	if why == nil {
		why = invalid("it was rejected")
	}
	p.update(r.Name, func(s *slot) {
		if s.valid() && s.trailer() == r.trailer() {
			s.Err = why
		}
	})
}

// Remove deletes both files, durably. A later Save starts the pair afresh.
func (p *Pair) Remove() error {
	if p.readOnly {
		return ErrReadOnly
	}
	p.saving.Lock()
	defer p.saving.Unlock()
	// The older goes first, so that a crash half-way cannot make it the newest.
	best, other := p.ranked()
	for _, name := range []string{other.Name, best.Name} {
		err := p.host.Disk.Remove(p.path(name))
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			p.lose(name, 0, ErrMissing)
			err = p.host.Disk.SyncDir(p.dir)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("checkpoint: remove %s: %w", name, err)
		}
	}
	return nil
}

// ranked returns the slots in the order of [Pair.Regions].
func (p *Pair) ranked() (best, other slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a, b := p.slots[0], p.slots[1]
	if b.valid() && (!a.valid() || b.Timestamp.After(a.Timestamp)) {
		return b, a
	}
	return a, b
}

func (p *Pair) update(name string, change func(*slot)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range p.slots {
		if p.slots[i].Name == name {
			change(&p.slots[i])
		}
	}
}

// lose records that a file holds no usable region.
func (p *Pair) lose(name string, fileSize int64, why error) {
	p.update(name, func(s *slot) { *s = slot{Region: Region{Name: name, Err: why}, fileSize: fileSize} })
}
