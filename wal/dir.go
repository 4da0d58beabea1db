package wal

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"sort"
	"sync"

	"github.com/walchan/walchan/internal/disk"
)

// Dir is the segments of a log, open for reading. It is safe for concurrent use,
// and beside a writer in another process.
type Dir struct {
	path  string
	opts  Options
	fs    disk.FS
	files handles

	mu       sync.Mutex
	segments []Segment // in order, without overlap
	leftover []spare   // found by OpenDir, and handed to the Log
	highest  Position  // past every segment that has been seen or made
	trimmed  Position  // what lies below is gone on purpose
}

// OpenDir lists a log's segments. It writes nothing and takes no lock.
func OpenDir(path string, opts Options) (*Dir, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	d := &Dir{path: path, opts: opts, fs: opts.Host.Disk}
	d.files.dir = d
	entries, err := d.fs.List(path)
	if err != nil {
		return nil, err
	}
	segments, spares := named(entries, segmentSuffix), named(entries, spareSuffix)
	if d.opts.ID, err = chooseLog(opts.ID, segments, spares); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, s := range segments {
		if s.Log == d.opts.ID && s.Start >= d.highest {
			d.segments, d.highest = append(d.segments, s), s.End()
		}
	}
	d.trimmed = d.first()
	for _, s := range spares {
		if s.Log == d.opts.ID {
			d.leftover = append(d.leftover, spare{Segment: s})
			d.highest = max(d.highest, s.End())
		}
	}
	return d, nil
}

func named(entries []disk.Entry, suffix string) []Segment {
	var found []Segment
	for _, e := range entries {
		if s, ok := parseName(e.Name, suffix); ok && !e.IsDir {
			found = append(found, s)
		}
	}
	return found
}

// chooseLog refuses to guess: a wrong guess would read another log as this one.
func chooseLog(want ID, segments, spares []Segment) (ID, error) {
	if want != 0 && (len(segments) == 0 || slices.ContainsFunc(segments, func(s Segment) bool { return s.Log == want })) {
		return want, nil
	}
	if len(segments) == 0 && len(spares) > 0 {
		return spares[0].Log, nil // a crash cut the log's creation short
	}
	for _, s := range segments {
		if want != 0 && s.Log != want {
			return 0, fmt.Errorf("%w: %s and %s; move the files that do not belong", ErrForeign, want, s.Log)
		}
		want = s.Log
	}
	return want, nil
}

// ID returns the log's identity, or zero if there is no log yet.
func (d *Dir) ID() ID { return d.opts.ID }

// Segments returns the log's segments in order, one prepared ahead included.
func (d *Dir) Segments() []Segment {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.segments)
}

// First returns where the oldest segment starts.
func (d *Dir) First() Position {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.first()
}

func (d *Dir) first() Position {
	if len(d.segments) == 0 {
		return 0
	}
	return d.segments[0].Start
}

// fromEnd returns the nth segment from the end, if the log has a backlog before it.
func (d *Dir) fromEnd(n int) (Segment, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := len(d.segments) - n
	if i < 0 || d.segments[i].Start-d.first() < cachedBacklog {
		return Segment{}, false
	}
	return d.segments[i], true
}

// Close closes the files that readers use.
func (d *Dir) Close() error { return d.files.close() }

func (d *Dir) pathOf(s Segment) string { return filepath.Join(d.path, s.Name()) }

// endless is past every position.
const endless Position = math.MaxUint64

// span is what a reader knows of the stretch of log that it is in.
type span struct {
	header
	readable Position // frames may lie below this
	next     Position // where the next segment starts, or endless
	flaw     string   // why the file cannot hold all that was written to it
	foreign  bool     // the file belongs to another log, whatever its name
}

// locate finds the segment that holds at, or else the hole around at.
func (d *Dir) locate(at Position) (s span, found bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := sort.Search(len(d.segments), func(i int) bool { return d.segments[i].Start > at })
	s.next = endless
	if i < len(d.segments) {
		s.next = d.segments[i].Start
	}
	if found = i > 0 && at < d.segments[i-1].End(); found {
		s.Segment = d.segments[i-1]
	}
	return s, found
}

// inspect reads the header of the segment that holds at.
func (d *Dir) inspect(at Position) (span, error) {
	s, found := d.locate(at)
	s.flaw = "a segment is missing"
	if !found {
		return s, nil
	}
	err := d.files.use(s.Segment, false, s.readHeader)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	return s, err
}

func (s *span) readHeader(f disk.File) error {
	size, err := f.Size()
	if err != nil {
		return err
	}
	s.flaw = "both copies of the segment's header are unreadable"
	for _, at := range [...]int64{0, s.Size - headerSize} {
		b, err := readAt(f, make([]byte, headerSize), at)
		if err != nil {
			return err
		}
		h, ok, err := decodeHeader(b)
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", s.Name(), err)
		case !ok:
			continue
		case h.Segment != s.Segment:
			s.flaw, s.foreign = "the file holds segment "+h.Name(), h.Log != s.Log
			return nil
		}
		s.header, s.flaw = h, ""
		s.readable = min(s.lastByte(), s.Start+Position(size)&^(frameAlign-1))
		if size < s.Size {
			s.flaw = fmt.Sprintf("the file was cut from %d to %d bytes", s.Size, size)
		}
		return nil
	}
	return nil
}

// wasTrimmed reports whether at is unreadable because the writer, which may be
// another process, has trimmed it. Trimming goes from the oldest segment, and a
// name is never used twice.
func (d *Dir) wasTrimmed(at Position) (bool, error) {
	d.mu.Lock()
	trimmed := d.trimmed
	d.mu.Unlock()
	if at < trimmed {
		return true, nil
	}
	s, found := d.locate(at)
	if !found {
		return false, nil
	}
	if _, err := d.fs.Size(d.pathOf(s.Segment)); !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	now, err := OpenDir(d.path, d.opts)
	if err != nil {
		return false, err
	}
	if at >= now.trimmed {
		return false, nil
	}
	d.forget(now.trimmed)
	return true, nil
}

// forget drops the segments that end at or below a position.
func (d *Dir) forget(below Position) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for len(d.segments) > 0 && d.segments[0].End() <= below {
		d.segments = d.segments[1:]
	}
	d.trimmed = max(d.trimmed, below, d.first())
}

// add lists a segment that lies past all others.
func (d *Dir) add(s Segment) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.segments = append(d.segments, s)
}

// remove unlists one segment that holds nothing of the log.
func (d *Dir) remove(s Segment) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.segments = slices.DeleteFunc(d.segments, func(other Segment) bool { return other == s })
}
