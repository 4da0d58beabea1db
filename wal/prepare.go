package wal

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/walchan/walchan/internal/disk"
)

// zeros is never written, so it takes no memory.
var zeros [maxGrain]byte

// spare is a file that is not in the log and can become a segment. Its Segment is
// only its name.
type spare struct {
	Segment
	grain int // of its cached pages, or 0 if unknown
}

func (l *Log) sparePath(s spare) string { return filepath.Join(l.path, s.name(spareSuffix)) }

// prepare makes a segment past all others, of want bytes or, if space is short, at
// least need. It calls pause between bursts of work, and needs filesMu.
//
// The file gets its size and its salt, synced, while it still has a spare's name.
// So a file with a segment's name is whole, and never holds an earlier life's frames.
func (l *Log) prepare(need, want int64, pause pause) (*mapped, error) {
	if l.highest >= maxStart-MaxSegmentSize { // no later recovery would list the file
		return nil, fmt.Errorf("%w: the log has used up its positions", ErrTooLarge)
	}
	if err := l.retireUnused(); err != nil {
		return nil, err
	}
	l.mu.Lock()
	h := header{Segment: Segment{Start: l.highest, Log: l.ID()}, grain: l.traffic.grain(len(l.spares) > 0)}
	zeroed, pace := !l.traffic.bulk(), pace{pause: pause, burst: l.traffic.burst(h.grain)}
	l.mu.Unlock()
	h.salt = salt(l.opts.Host.Uint64())

	s, f, err := l.openSpare(want)
	if err != nil {
		return nil, err
	}
	var had int64
	if had, h.Size, err = l.resize(f, need, want); err == nil {
		pace.size = h.Size
		err = format(f, h, s.grain, had, zeroed, pace)
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = l.fs.Rename(l.sparePath(s), l.pathOf(h.Segment))
	}
	if err != nil {
		l.spares = append(l.spares, spare{Segment: s.Segment})
		return nil, err
	}
	l.highest = h.End()
	l.add(h.Segment) // from here on it is trimmed like any other, used or not
	if err := l.syncDir(); err != nil {
		return nil, err
	}
	m, err := l.mapSegment(h)
	if err != nil {
		return nil, errors.Join(err, l.discard(h.Segment))
	}
	pace.pass++
	return m, pace.run(0, h.Size, func(from, to int64) error {
		m.mapping.Populate(int(from), int(to))
		return nil
	})
}

// openSpare takes the newest spare, or creates one.
func (l *Log) openSpare(size int64) (spare, disk.File, error) {
	for len(l.spares) > 0 {
		s := l.spares[len(l.spares)-1]
		f, err := l.fs.Open(l.sparePath(s), disk.ReadWrite)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return s, nil, err
		}
		if l.spares = l.spares[:len(l.spares)-1]; err == nil {
			return s, f, nil
		}
	}
	s := spare{Segment: Segment{Start: l.highest, Size: size, Log: l.ID()}}
	f, err := l.fs.Open(l.sparePath(s), disk.Create)
	return s, f, err
}

// resize gives a spare the largest size up to want that there is room for, and
// returns its sizes before and after. It keeps the blocks that the file has, since
// on a full volume they are the only way forward.
func (l *Log) resize(f disk.File, need, want int64) (had, size int64, err error) {
	if had, err = f.Size(); err != nil {
		return 0, 0, err
	}
	had &^= disk.PageSize - 1
	least := max(need, min(had, want))
	for size = want; ; size = max(wholePages(size/2), least) {
		if err = f.Allocate(size); err == nil {
			if had >= size {
				err = f.Truncate(size)
			}
			return had, size, err
		}
		if undo := f.Truncate(had); undo != nil || !errors.Is(err, ErrNoSpace) {
			return 0, 0, errors.Join(err, undo)
		}
		if len(l.spares) > 0 {
			if err := l.dropSpares(0); err != nil {
				return 0, 0, err
			}
		} else if size == least {
			return 0, 0, err
		}
	}
}

// format writes a segment's headers, syncs them, and shapes its cached pages. The
// first had bytes of the file have been in use, cached with an old grain. With zeroed,
// the rest is written too.
func format(f disk.File, h header, oldGrain int, had int64, zeroed bool, pace pace) error {
	had = min(had, h.Size)
	cached := had
	if oldGrain != h.grain {
		f.Advise(disk.Evict)
		cached = 0
	}
	unshaped := h.Size
	if zeroed || h.grain == disk.PageSize { // a fault caches a new page without reading it
		unshaped = had
	}
	if zeroed {
		err := pace.run(had, h.Size, func(from, to int64) error {
			if err := fill(f, from, to, h.grain); err != nil {
				return err
			}
			return f.Sync()
		})
		if err != nil {
			return err
		}
	}
	encoded := h.encode()
	for _, at := range [...]int64{0, h.Size - headerSize} {
		if _, err := f.WriteAt(encoded, at); err != nil {
			return err
		}
	}
	if err := f.Sync(); err != nil {
		return err
	}
	// Writing is how to cache a page without reading it. These zeros need not
	// reach the disk: frames replace them first.
	return pace.run(max(cached, disk.PageSize), min(unshaped, h.Size-disk.PageSize), func(from, to int64) error {
		return fill(f, from, to, h.grain)
	})
}

// fill writes zeros a grain at a time, which is then the size of the cached units.
func fill(f disk.File, from, to int64, grain int) error {
	for from < to {
		n := min(int64(grain)-from%int64(grain), to-from)
		if _, err := f.WriteAt(zeros[:n], from); err != nil {
			return err
		}
		from += n
	}
	return nil
}

// dropSpares deletes all but the newest few spares. It needs filesMu.
func (l *Log) dropSpares(keep int) error {
	for len(l.spares) > keep {
		if err := l.fs.Remove(l.sparePath(l.spares[0])); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		l.spares = slices.Delete(l.spares, 0, 1)
	}
	return nil
}

// syncDir makes renames durable. Like any failed sync, a failure is final.
func (l *Log) syncDir() error {
	err := l.fs.SyncDir(l.path)
	if err == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fail(err)
}
