// Package viewstore keeps one view's changelog and its pair of snapshots.
//
// The changelog is a log like a channel's: each frame is a transaction, its events
// are changes, and their offsets count the view's changes from 0. So a view at
// version n has had the changes below offset n, and one cursor reads both kinds.
package viewstore

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"

	"github.com/walchan/walchan/checkpoint"
	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/internal/envelope"
	"github.com/walchan/walchan/internal/host"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// Options configure [Open].
type Options struct {
	Log         wal.ID
	SegmentSize int64
	ReadOnly    bool
	Envelope    *envelope.Envelope
	Host        *host.Host
}

// Store is one view's files. It is safe for concurrent use.
//
// Invariants:
//  1. A change enters the changelog only once it is synced in the main log, so no
//     crash leaves the changelog ahead. Until then it is pending.
//  2. The changelog has room for all that is pending.
//  3. The changelog is trimmed only to what the older snapshot, and each reader, needs.
type Store struct {
	dir      string
	opts     Options
	segments *wal.Dir // nil if read-only and there is no directory
	log      *wal.Log // nil if read-only

	saveMu    sync.Mutex // one snapshot at a time; guards the next three
	closed    bool
	snapshots *checkpoint.Pair
	newest    uint64 // the version of the newest snapshot, or 0
	flushMu   sync.Mutex

	mu           sync.Mutex
	pending      []Entry
	ready        int // of pending, those that are synced in the main log
	pendingBytes int
	written      replay.Bound
	synced       replay.Bound
	sinceSave    int64 // bytes of changes since the newest snapshot
	saveSize     int64
	readers      map[*Reader]uint64 // and the version that each needs
	floor        uint64             // no reader may start below this
}

// Entry is one transaction's changes.
type Entry struct {
	MainEnd wal.Position // of the frame that commits it
	Payload []byte
	Changes replay.Tx // decoded from Payload
}

// Open recovers a changelog that is known to be synced up to a bound.
func Open(dir string, synced replay.Bound, opts Options) (_ *Store, err error) {
	s := &Store{dir: dir, opts: opts, written: synced, readers: map[*Reader]uint64{}}
	if !opts.ReadOnly {
		if err := disk.MkdirAll(opts.Host.Disk, dir); err != nil {
			return nil, err
		}
	}
	s.segments, err = wal.OpenDir(dir, wal.Options{ID: opts.Log, SegmentSize: opts.SegmentSize, Host: opts.Host})
	if opts.ReadOnly && errors.Is(err, fs.ErrNotExist) {
		s.written = replay.Bound{}
		return s, nil
	} else if err != nil {
		return nil, err
	}
	tail, err := s.segments.Scan(max(synced.End, s.segments.First()), func(f wal.Frame) error {
		if changes, err := replay.DecodeTx(f.Payload); err == nil {
			s.written.Next = max(s.written.Next, changes.End())
		}
		return nil
	})
	if s.written.End = tail.End; err == nil && !opts.ReadOnly {
		if s.log, err = s.segments.Start(tail, opts.SegmentSize); err == nil {
			s.written.End = s.log.End()
			s.log.PrepareAhead()
		}
	}
	if err != nil {
		return nil, errors.Join(err, s.segments.Close())
	}
	s.synced = s.written
	return s, nil
}

// Close waits for a snapshot under way, syncs the changelog and releases its files.
// What is pending stays in the main log alone.
func (s *Store) Close() error {
	s.saveMu.Lock()
	defer s.saveMu.Unlock()
	s.closed = true
	switch {
	case s.log != nil:
		return s.log.Close()
	case s.segments != nil:
		return s.segments.Close()
	}
	return nil
}

// Version returns the version after the last change, pending or not.
func (s *Store) Version() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := len(s.pending); n > 0 {
		return s.pending[n-1].Changes.End()
	}
	return s.written.Next
}

// Synced returns how far the changelog survives a power cut.
func (s *Store) Synced() replay.Bound {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.synced
}

// Pending returns the bytes that await the changelog.
func (s *Store) Pending() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pendingBytes
}

// HasRoom reports whether a payload of n bytes could join what is pending.
func (s *Store) HasRoom(n int) bool { return s.log.HasRoom(wal.Urgent, s.Pending()+wal.FrameSize(n)) }

// MakeRoom makes HasRoom true, or returns [wal.ErrNoSpace].
func (s *Store) MakeRoom(ctx context.Context, n int) error {
	return s.log.MakeRoom(ctx, wal.Urgent, s.Pending()+wal.FrameSize(n))
}

// Add queues an entry, which the store then owns.
func (s *Store) Add(e Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = append(s.pending, e)
	s.pendingBytes += wal.FrameSize(len(e.Payload))
	s.sinceSave += int64(wal.FrameSize(len(e.Payload)))
}

// Release lets the entries that the main log has synced go to the changelog.
func (s *Store) Release(mainSynced wal.Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.ready < len(s.pending) && s.pending[s.ready].MainEnd <= mainSynced {
		s.ready++
	}
}

// Flush appends the released entries to the changelog.
func (s *Store) Flush(ctx context.Context) (err error) {
	s.flushMu.Lock()
	defer s.flushMu.Unlock()
	s.mu.Lock()
	ready, written := s.pending[:s.ready], s.written
	s.mu.Unlock()
	done, size := 0, 0
	for err == nil && done < len(ready) {
		e := &ready[done]
		var at wal.Extent
		if at, err = s.log.TryAppend(wal.Urgent, e.Payload); err == nil {
			written = replay.Bound{End: at.End, Next: e.Changes.End()}
			done, size = done+1, size+int(at.End-at.At)
		} else if errors.Is(err, wal.ErrNotReady) {
			err = s.log.MakeRoom(ctx, wal.Urgent, wal.FrameSize(len(e.Payload)))
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = slices.Delete(s.pending, 0, done)
	s.ready, s.pendingBytes, s.written = s.ready-done, s.pendingBytes-size, written
	return err
}

// Sync makes the released entries survive a power cut without the main log.
func (s *Store) Sync(ctx context.Context) error {
	if err := s.Flush(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	written := s.written
	s.mu.Unlock()
	if err := s.log.Sync(ctx, written.End); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if written.End > s.synced.End {
		s.synced = written
	}
	return nil
}
