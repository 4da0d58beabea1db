package viewstore

import (
	"cmp"
	"errors"
	"io"
	"sort"

	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// Reader reads changes in order, from the changelog and then from what is pending.
// Until Close it keeps those that it has yet to read from being trimmed.
type Reader struct {
	store   *Store
	cursor  *replay.Cursor
	version uint64
	limit   replay.Bound // of what the cursor can reach without another look
}

// NewReader returns a reader of the changes that follow a version.
func (s *Store) NewReader(version uint64) *Reader {
	r := &Reader{store: s, cursor: replay.NewCursor(s.segments, s.opts.Envelope), version: version}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readers[r] = version
	return r
}

// Close lets trimming pass the reader.
func (r *Reader) Close() {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	delete(r.store.readers, r)
}

// Version returns the version that the last change read, or gap passed, leads to.
func (r *Reader) Version() uint64 { return r.version }

// Next returns the next change, copied into keep, or [io.EOF] once version upTo is
// reached. After a [*replay.GapError] it carries on.
func (r *Reader) Next(keep *replay.Arena, upTo uint64) ([]byte, error) {
	if r.version >= upTo {
		return nil, io.EOF
	}
	for {
		change, err := r.next(keep, upTo)
		if !errors.Is(err, wal.ErrTrimmed) {
			return change, err
		}
		if oldest, failure := r.store.Oldest(); failure != nil || oldest > r.version {
			return nil, cmp.Or(failure, err)
		}
		// What the reader needs is kept, but it stood at the end of what went before.
		r.cursor, r.limit = replay.NewCursor(r.store.segments, r.store.opts.Envelope), replay.Bound{}
	}
}

func (r *Reader) next(keep *replay.Arena, upTo uint64) ([]byte, error) {
	if r.version >= r.limit.Next || r.version%lookEvery == 0 {
		if err := r.look(upTo); err != nil {
			return nil, err
		}
	}
	var e replay.Event
	err := r.cursor.Next(&e, keep, r.limit)
	r.version = r.cursor.Offset()
	return e.Body, err
}

func (r *Reader) look(upTo uint64) error {
	s := r.store
	s.mu.Lock()
	s.readers[r] = r.version
	written, next := s.written, replay.Tx{First: upTo}
	if i := sort.Search(len(s.pending), func(i int) bool { return s.pending[i].Changes.End() > r.version }); i < len(s.pending) {
		next = s.pending[i].Changes
	}
	s.mu.Unlock()
	switch {
	case r.version < written.Next:
		err := r.cursor.Seek(r.version, replay.Stretch{From: s.segments.First(), To: written.End}, written.End)
		if err == nil {
			r.limit = written
		}
		return err
	case r.version < next.First:
		gap := &replay.GapError{From: r.version, To: next.First}
		r.version = gap.To
		return gap
	}
	r.cursor.Load(next, r.version)
	r.limit = replay.Bound{Next: next.End()}
	return nil
}

// lookEvery is how many changes a reader reads before it lets trimming catch up.
const lookEvery = 1 << 16

// Oldest returns the earliest version whose later changes are all still kept.
func (s *Store) Oldest() (uint64, error) {
	s.mu.Lock()
	written, floor := s.written, s.floor
	s.mu.Unlock()
	if s.segments == nil {
		return floor, nil
	}
	frames := s.segments.NewReader(s.segments.First())
	for {
		f, err := frames.Next(written.End)
		_, damage := errors.AsType[*wal.DamageError](err)
		switch {
		case errors.Is(err, io.EOF):
			return max(written.Next, floor), nil
		case errors.Is(err, wal.ErrTrimmed) && s.segments.First() <= frames.Position():
			return written.Next, nil // a live writer has trimmed all that was listed
		case errors.Is(err, wal.ErrTrimmed):
			frames.MoveTo(s.segments.First())
		case err != nil && !damage:
			return 0, err
		}
		if damage && s.segments.First() == 0 { // nothing is trimmed, so this is a gap
			return floor, nil
		}
		if changes, err := replay.DecodeTx(f.Payload); err == nil {
			return max(changes.First, floor), nil
		}
	}
}

// position returns where the changes that follow a version start in the changelog.
func (s *Store) position(version uint64) (wal.Position, error) {
	s.mu.Lock()
	written := s.written
	s.mu.Unlock()
	cursor := replay.NewCursor(s.segments, nil)
	err := cursor.Seek(version, replay.Stretch{From: s.segments.First(), To: written.End}, written.End)
	for err == nil {
		var at wal.Position
		if _, at, err = cursor.Tx(written); err == nil {
			return at, nil
		} else if _, gap := errors.AsType[*replay.GapError](err); gap {
			err = nil
		}
	}
	if errors.Is(err, io.EOF) {
		return written.End, nil
	}
	return 0, err
}
