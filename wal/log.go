package wal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/internal/host"
)

// Priority says whether a frame may use the room that each segment holds back.
type Priority uint8

// The priorities.
const (
	Ordinary Priority = iota
	Urgent            // for the small frames that free space, when there is none
)

const (
	maxReserve = 64 << 10
	// maxSealed bounds the full segments that await a sync, and with them the
	// unsynced bytes, the mapped memory and the open files.
	maxSealed = 3
)

// Log is a log open for appending. It is safe for concurrent use.
//
// Invariants:
//  1. synced <= end, and end lies in active, with room after it for a seal.
//  2. A segment is whole, synced and named before a seal leads to it.
//  3. Only the goroutine that set syncing unmaps a sealed segment.
//  4. Once failed is set, nothing more is appended or reported as synced.
type Log struct {
	*Dir
	tail     Tail
	lock     io.Closer // nil if the caller holds the lock
	preparer host.Job

	// filesMu orders all that makes, renames or deletes a file. It is taken before
	// mu, and guards spares, unused, evicted and Dir.highest.
	filesMu sync.Mutex
	wanted  atomic.Int32 // goroutines that wait for filesMu
	spares  []spare
	unused  Segment  // discarded, but still named as a segment; or zero
	evicted Position // segments below this may have been dropped from the cache

	mu      sync.Mutex
	active  *mapped
	sealed  []*mapped // full, and not yet synced
	next    *mapped   // prepared ahead, or nil
	end     Position
	synced  Position
	failed  error
	closed  bool
	traffic traffic
	group   group
	stats   Stats
}

func newLog(d *Dir, t Tail) *Log {
	l := &Log{Dir: d, tail: t, spares: d.leftover}
	l.traffic = traffic{rolled: d.opts.Host.Now()}
	l.preparer = d.opts.Host.NewJob("prepare", l.prepareStep)
	return l
}

// Recovery returns what was found when the log was opened.
func (l *Log) Recovery() Tail { return l.tail }

// End returns where the next frame goes.
func (l *Log) End() Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.end
}

// Append adds one frame whose payload is the parts joined. The frame survives
// kill -9 at once, and a power cut after [Log.Sync] of its End.
func (l *Log) Append(ctx context.Context, parts ...[]byte) (Extent, error) {
	for {
		placed, err := l.TryAppend(Ordinary, parts...)
		if !errors.Is(err, ErrNotReady) {
			return placed, err
		}
		if err := l.MakeRoom(ctx, Ordinary, FrameSize(totalLength(parts))); err != nil {
			return Extent{}, err
		}
	}
}

// TryAppend is Append for a caller that holds a lock. It never waits for the
// disk, and returns [ErrNotReady] where it would have to: call [Log.MakeRoom].
func (l *Log) TryAppend(p Priority, parts ...[]byte) (Extent, error) {
	n := totalLength(parts)
	if n > MaxPayload {
		return Extent{}, fmt.Errorf("%w: a payload of %d bytes, and the limit is %d", ErrTooLarge, n, MaxPayload)
	}
	size := FrameSize(n)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.writable(); err != nil {
		return Extent{}, err
	}
	if !l.active.fits(l.end, p, size) {
		if !l.canRoll(p, size) {
			return Extent{}, ErrNotReady
		}
		if err := l.roll(); err != nil {
			return Extent{}, err
		}
	}
	if err := l.store(0, parts); err != nil {
		return Extent{}, err
	}
	placed := Extent{Segment: l.active.Start, At: l.end, End: l.end + Position(size)}
	l.end = placed.End
	return placed, nil
}

// HasRoom reports whether frames of size bytes in all, each counted by
// [FrameSize], can be appended without more disk space.
func (l *Log) HasRoom(p Priority, size int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.hasRoom(p, size)
}

func (l *Log) hasRoom(p Priority, size int) bool {
	return l.active.fits(l.end, p, size) || l.next.holds(p, size)
}

func (l *Log) canRoll(p Priority, size int) bool {
	return len(l.sealed) < maxSealed && l.next.holds(p, size)
}

func (l *Log) writable() error {
	if l.closed {
		return ErrClosed
	}
	return l.failed
}

// fail makes an error final. It needs mu.
func (l *Log) fail(cause error) error {
	if l.failed == nil {
		l.failed = fmt.Errorf("%w: %w", ErrFailed, cause)
		l.group.wakeAll()
	}
	return l.failed
}

// store writes a frame at the end of the log: the one write path. It needs mu.
func (l *Log) store(flags uint32, parts [][]byte) error {
	m := l.active
	err := disk.Guard(func() { m.salt.putFrame(m.data[l.end-m.Start:], l.end, l.synced, flags, parts) })
	if err != nil {
		return l.fail(fmt.Errorf("%s: %w", m.Name(), err))
	}
	return nil
}

// roll seals the active segment and moves to the next. It needs mu.
func (l *Log) roll() error {
	if err := l.store(sealBit, [][]byte{le.AppendUint64(nil, uint64(l.next.Start))}); err != nil {
		return err
	}
	l.active.used = l.end + sealSize
	l.traffic.noteRoll(l.opts.Host.Now())
	l.sealed = append(l.sealed, l.active)
	l.active, l.next = l.next, nil
	l.end = l.active.firstFrame()
	l.preparer.Within(0)
	return nil
}

// Close syncs the log and releases its files.
func (l *Log) Close() error {
	l.mu.Lock()
	again, end := l.closed, l.end
	l.closed = true
	l.mu.Unlock()
	if again {
		return ErrClosed
	}
	err := l.Sync(context.Background(), end)
	l.preparer.Stop()
	l.lockFiles()
	defer l.filesMu.Unlock()
	l.awaitIdle()
	err = errors.Join(err, l.unmapAll(), l.Dir.Close())
	if l.lock != nil {
		err = errors.Join(err, l.lock.Close())
	}
	return err
}

func (l *Log) unmapAll() error {
	return errors.Join(unmap(l.sealed...), unmap(l.active, l.next))
}

// totalLength stops counting past MaxPayload, so that it cannot overflow.
func totalLength(parts [][]byte) (n int) {
	for _, part := range parts {
		n = min(n+min(len(part), MaxPayload+1), MaxPayload+1)
	}
	return n
}
