package wal

import (
	"errors"
	"io/fs"
	"slices"
)

const (
	maxSpares = 2
	// A flood is trimmed several segments at a time, and soon needs them all again.
	floodSpares = 4
	// A segment this close to the end of the log is probably cached as it was written.
	recent = 8
)

// Trim discards the segments that lie wholly below a position, and are synced.
// Readers that are still in one get [ErrTrimmed].
func (l *Log) Trim(below Position) error {
	for {
		if done, err := l.trimOldest(below); done || err != nil {
			return err
		}
	}
}

// trimOldest takes filesMu for one segment only, so that a long trim does not keep
// the writer from its next.
func (l *Log) trimOldest(below Position) (done bool, err error) {
	l.lockFiles()
	defer l.filesMu.Unlock()
	l.mu.Lock()
	err, below = l.writable(), min(below, l.synced)
	starved, keep := l.next == nil, maxSpares
	if l.traffic.flood {
		keep = floodSpares
	}
	l.mu.Unlock()
	if err != nil {
		return true, err
	}
	oldest, _ := l.locate(l.First())
	if oldest.End() > below {
		return true, l.dropSpares(keep)
	}
	if err := l.retire(oldest.Segment); err != nil {
		return true, err
	}
	l.forget(oldest.End())
	if starved {
		l.preparer.Within(0)
	}
	return false, l.dropSpares(keep)
}

// dropNamesake deletes a spare that was created for a segment, if another file
// became that segment in the end. Retiring would replace it, and list the name twice.
func (l *Log) dropNamesake(segment Segment) error {
	i := slices.IndexFunc(l.spares, func(s spare) bool { return s.Segment == segment })
	if i < 0 {
		return nil
	}
	l.spares[0], l.spares[i] = l.spares[i], l.spares[0]
	return l.dropSpares(len(l.spares) - 1)
}

// discard retires a segment that the log has not entered. It needs filesMu.
func (l *Log) discard(segment Segment) error {
	l.remove(segment)
	l.unused = segment
	return l.retireUnused()
}

// retireUnused must succeed before another segment is made. A log that passed over a
// named segment would one day start with it, and be cut there.
func (l *Log) retireUnused() error {
	if l.unused == (Segment{}) {
		return nil
	}
	err := l.retire(l.unused)
	if err == nil {
		l.unused = Segment{}
	}
	return err
}

// retire turns a segment into a spare. It needs filesMu.
//
// The directory is synced each time: otherwise a crash could bring the old name
// back on a file with a new salt, or leave a hole among trimmed segments, and
// either would pass for damage.
func (l *Log) retire(segment Segment) error {
	s := span{header: header{Segment: segment}}
	err := l.dropNamesake(segment)
	if err == nil {
		err = l.files.use(segment, false, s.readHeader)
	}
	if err == nil && !s.foreign { // another log's data is never ours to delete
		retired := spare{Segment: segment}
		if segment.Start >= l.evicted && l.highest-segment.End() <= Position(recent*l.segmentLimit()) {
			retired.grain = s.grain
		}
		if err = l.fs.Rename(l.pathOf(segment), l.sparePath(retired)); err == nil {
			l.spares = append(l.spares, retired)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(l.files.drop(func(open Segment) bool { return open == segment }), l.syncDir())
}
