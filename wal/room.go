package wal

import (
	"context"
	"errors"
	"fmt"

	"github.com/walchan/walchan/internal/disk"
)

// MakeRoom does now what a [Log.TryAppend] of size bytes of frames, counted by
// [FrameSize], is waiting for. It returns [ErrNoSpace] if the disk has no room.
// Another writer may use the room first.
func (l *Log) MakeRoom(ctx context.Context, p Priority, size int) error {
	if size < 0 || size > 2*MaxPayload {
		return fmt.Errorf("%w: room for %d bytes", ErrTooLarge, size)
	}
	if err := l.syncSealed(ctx, maxSealed); err != nil {
		return err
	}
	l.lockFiles()
	defer l.filesMu.Unlock()
	l.mu.Lock()
	err, ready := l.writable(), l.hasRoom(p, size)
	l.mu.Unlock()
	if err != nil || ready {
		return err
	}
	// Frames this large should not each need a segment of their own.
	roomy := min(wholePages(4*int64(size)), l.segmentLimit())
	return l.replaceNext(SegmentSizeFor(p, size), max(l.nextSize(), roomy), hurry)
}

// syncSealed syncs the log if at least n full segments await that.
func (l *Log) syncSealed(ctx context.Context, n int) error {
	l.mu.Lock()
	sealed, end := len(l.sealed), l.end
	l.mu.Unlock()
	if sealed < n {
		return nil
	}
	return l.Sync(ctx, end)
}

// SetSegmentSize changes [Options.SegmentSize] for the segments still to be made.
func (l *Log) SetSegmentSize(size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.traffic.limit = wholePages(min(max(size, MinSegmentSize), MaxSegmentSize))
}

func (l *Log) segmentLimit() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.traffic.limit
}

func (l *Log) startSize() int64 { return min(firstSize, l.segmentLimit()) }

func (l *Log) nextSize() int64 {
	first := l.First()
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.traffic.size(l.active.Size, int64(l.end-first))
}

// PrepareAhead has a next segment made in the background, if there is none.
func (l *Log) PrepareAhead() { l.preparer.Within(0) }

// prepareStep is the background step that keeps a next segment ready.
func (l *Log) prepareStep() {
	l.lockFiles()
	defer l.filesMu.Unlock()
	l.mu.Lock()
	stopped, next := l.writable() != nil, l.next
	abandon, grain := l.traffic.tooCoarse(l.active.header), l.traffic.grain(false)
	l.mu.Unlock()
	if stopped {
		return
	}
	l.dropBehind()
	var err error
	if next == nil || abandon && next.grain > grain {
		err = l.replaceNext(MinSegmentSize, l.nextSize(), l.dawdle)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil && abandon && l.traffic.tooCoarse(l.active.header) {
		err = l.rollEarly()
	}
	if err != nil {
		l.traffic.wasted = 0 // or every sync would ask again
	}
	if !errors.Is(err, ErrNoSpace) {
		l.stats.PrepareErr = err
	}
}

// dropBehind evicts the newest segment that is surely synced, if bulk traffic is piling
// up. No reader will be there soon, and its memory can serve the next segment in place
// of whatever else the machine has cached. It needs filesMu.
func (l *Log) dropBehind() {
	segment, long := l.fromEnd(maxSealed + 2)
	if !long {
		return
	}
	s := span{header: header{Segment: segment}}
	_ = l.files.use(segment, false, func(f disk.File) error { // only a hint
		err := s.readHeader(f)
		if s.grain >= bulkGrain {
			f.Advise(disk.Evict)
			l.evicted = segment.End()
		}
		return err
	})
}

// rollEarly leaves the active segment, if that needs no wait. It needs mu.
func (l *Log) rollEarly() error {
	if err := l.writable(); err != nil || !l.canRoll(Urgent, 0) {
		return err
	}
	err := l.roll()
	l.traffic.busy = false
	return err
}

// replaceNext prepares a next segment of want bytes, or fewer if space is short,
// but at least need. It reuses the file of the present one, and needs filesMu.
func (l *Log) replaceNext(need, want int64, pause pause) error {
	l.mu.Lock()
	old := l.next
	l.next = nil
	l.mu.Unlock()
	if old != nil {
		if err := errors.Join(unmap(old), l.discard(old.Segment)); err != nil {
			return err
		}
	}
	next, err := l.prepare(need, max(need, want), pause)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.next = next
	return err
}

// Shrink gives back the disk that a busy log holds ahead of its writer.
func (l *Log) Shrink() error {
	l.lockFiles()
	defer l.filesMu.Unlock()
	return l.shrink(min(idleSize, l.segmentLimit()), l.startSize())
}

// Roll shrinks the log, and leaves the active segment if that is larger than
// above, so that it can be trimmed. The new segment has size bytes at most.
func (l *Log) Roll(ctx context.Context, above, size int64) error {
	if err := l.syncSealed(ctx, 1); err != nil {
		return err
	}
	l.lockFiles()
	defer l.filesMu.Unlock()
	size = wholePages(max(size, MinSegmentSize))
	if err := l.shrink(max(above, size), size); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.active.Size <= max(above, size) {
		return nil
	}
	return l.rollEarly()
}

// shrink leaves a next segment no larger than above, and no spares.
func (l *Log) shrink(above, size int64) error {
	l.mu.Lock()
	err, next := l.writable(), l.next
	l.traffic.busy, l.traffic.flood, l.traffic.perSync = false, false, 0
	l.mu.Unlock()
	if err == nil && (next == nil || next.Size > above) {
		err = l.replaceNext(MinSegmentSize, size, hurry)
	}
	if err != nil {
		return err
	}
	return l.dropSpares(0)
}
