package wal

import (
	"bytes"
	"errors"
	"io"
	"io/fs"

	"github.com/walchan/walchan/internal/disk"
)

// A reader's reads double from minRead to maxRead, so that a single frame is cheap
// and a long run stays in the processor's cache. A large frame is read by itself.
const (
	minRead = 8 << 10
	maxRead = 256 << 10
	maxKept = 4 << 20 // a buffer that one huge frame needed is let go
)

// errBadFrame means that no good frame starts at the reader's position.
var errBadFrame = errors.New("the frame's checksum is wrong")

// Reader reads frames in order. It copies bytes out of the files and checks the
// copy, so it holds nothing back from trimming and cannot fault. It needs no
// closing, and is for one goroutine at a time.
type Reader struct {
	dir  *Dir
	pos  Position
	tail bool // see handles.use

	span    span
	entered bool // span is the one around pos

	buf   []byte // the log's bytes from bufAt, all in one span
	bufAt Position
	chunk int
}

// NewReader returns a reader at a frame's position, a frame's end, or a segment's
// start.
func (d *Dir) NewReader(from Position) *Reader { return &Reader{dir: d, pos: from} }

// Position returns where the reader will look for its next frame.
func (r *Reader) Position() Position { return r.pos }

// MoveTo puts the reader at a position that [Dir.NewReader] would take.
func (r *Reader) MoveTo(at Position) {
	r.pos = at
	r.entered = r.entered && at >= r.span.firstFrame() && at < r.span.readable
	if !r.entered || at < r.bufAt || at > r.bufAt+Position(len(r.buf)) {
		r.buf, r.chunk = r.buf[:0], 0
	}
}

// Next returns the next frame below limit, or [io.EOF]. The limit must be a
// position that the log has reached, such as [Log.Synced] or [Log.End].
//
// After a [*DamageError] the reader stands at the next good frame. After any other
// error it has not moved.
func (r *Reader) Next(limit Position) (f Frame, _ error) {
	for {
		seal, err := r.read(&f, limit)
		switch {
		case err == nil && seal:
			continue
		case err == nil:
			return f, nil
		case !errors.Is(err, errBadFrame):
			return Frame{}, err
		}
		damage, err := r.stepOver(limit)
		if err != nil {
			return Frame{}, err
		}
		return Frame{}, damage
	}
}

// Find puts the reader at the first good frame that starts at or after any
// position, but before another, or else there. The limit is as for Next. It takes
// time in proportion to the bytes passed.
func (r *Reader) Find(from, before, limit Position) error {
	r.MoveTo(from + -from%frameAlign)
	for {
		found, err := r.findTag(before)
		if err != nil || !found {
			return err
		}
		if _, err := r.frameHere(limit); !errors.Is(err, errBadFrame) {
			return err
		}
		r.pos += frameAlign
	}
}

// stepOver moves from a bad frame to the next good one, and describes the damage.
func (r *Reader) stepOver(limit Position) (*DamageError, error) {
	from := r.pos
	if trimmed, err := r.dir.wasTrimmed(from); err != nil {
		return nil, err
	} else if trimmed {
		return nil, ErrTrimmed
	}
	damage := &DamageError{From: from, Reason: errBadFrame.Error()}
	if r.span.Size > 0 {
		damage.File, damage.Byte = r.span.Name(), int64(from-r.span.Start)
	}
	if r.span.flaw != "" {
		damage.Reason = r.span.flaw
	}
	if err := r.Find(from+frameAlign, limit, limit); err != nil {
		r.MoveTo(from)
		return nil, err
	}
	damage.To = r.pos
	return damage, nil
}

// read sets f to the frame at the reader's position and moves past it.
func (r *Reader) read(f *Frame, limit Position) (seal bool, err error) {
	if !r.entered && r.pos < limit {
		if err := r.enter(); err != nil {
			return false, err
		}
	}
	if r.pos >= limit {
		return false, io.EOF
	}
	b, err := r.frameHere(limit)
	if err != nil {
		return false, err
	}
	f.Segment, f.At, f.End = r.span.Start, r.pos, r.pos+Position(FrameSize(len(b)-frameHeaderSize))
	f.Synced, f.Payload = syncedMark(r.pos, b), b[frameHeaderSize:len(b):len(b)]
	r.pos = f.End
	if seal = isSeal(b); seal {
		r.MoveTo(Position(le.Uint64(f.Payload)))
	}
	return seal, nil
}

func (r *Reader) enter() (err error) {
	if r.span, err = r.dir.inspect(r.pos); err != nil {
		return err
	}
	r.entered, r.buf = true, r.buf[:0]
	if r.span.Size > 0 {
		r.pos = max(r.pos, r.span.firstFrame())
	}
	return nil
}

// frameHere returns the checked frame at the reader's position, header included.
func (r *Reader) frameHere(limit Position) ([]byte, error) {
	b, err := r.window(frameHeaderSize, limit)
	if err != nil {
		return nil, err
	}
	n, ok := r.span.salt.payloadLength(r.pos, b)
	if !ok {
		return nil, errBadFrame
	}
	if n += frameHeaderSize; n > len(b) {
		if b, err = r.window(n, limit); err != nil {
			return nil, err
		}
	}
	if b = b[:n]; !r.span.salt.intact(r.pos, b) || isSeal(b) && !r.leadsOn(b[frameHeaderSize:]) {
		return nil, errBadFrame
	}
	return b, nil
}

// leadsOn checks a seal's payload, so that no file can send a reader in circles.
func (r *Reader) leadsOn(seal []byte) bool {
	if len(seal) != sealSize-frameHeaderSize {
		return false
	}
	next := Position(le.Uint64(seal))
	return next >= r.span.End() && next < maxStart && next%disk.PageSize == 0
}

// window returns at least n bytes from the reader's position, or errBadFrame if
// the span ends first. It buffers nothing at or past limit, which may yet change.
func (r *Reader) window(n int, limit Position) ([]byte, error) {
	var have []byte
	if at := r.pos - r.bufAt; r.pos >= r.bufAt && at < Position(len(r.buf)) {
		if have = r.buf[at:]; len(have) >= n {
			return have, nil
		}
	}
	stop := min(limit, r.span.readable)
	if r.pos >= stop || Position(n) > stop-r.pos {
		return nil, errBadFrame
	}
	r.chunk = min(max(2*r.chunk, minRead), maxRead)
	want := max(n, r.chunk)
	if n > maxRead/4 { // the next is likely as large, and a part of it would have to be moved
		want = n + frameAlign + frameHeaderSize
	}
	want = int(min(Position(want), stop-r.pos))
	if want > cap(r.buf) {
		r.buf = make([]byte, max(want, min(2*cap(r.buf), maxRead)))
	} else if cap(r.buf) > max(maxKept, 4*want) {
		r.buf = make([]byte, want)
	}
	r.buf, r.bufAt = append(r.buf[:0], have...), r.pos
	err := r.dir.files.use(r.span.Segment, r.tail, func(f disk.File) error {
		got, err := readAt(f, r.buf[len(have):want], int64(r.pos-r.span.Start)+int64(len(have)))
		r.buf = r.buf[:len(have)+len(got)]
		return err
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if len(r.buf) < n {
		return nil, errBadFrame
	}
	return r.buf, nil
}

// findTag moves to the next tag below limit, live or buried, or else to limit.
func (r *Reader) findTag(limit Position) (found bool, err error) {
	for r.pos < limit {
		if !r.entered {
			if err := r.enter(); err != nil {
				return false, err
			}
			continue
		}
		b, err := r.window(frameAlign, limit)
		if errors.Is(err, errBadFrame) {
			s, _ := r.dir.locate(r.pos) // the log may have grown since enter
			r.MoveTo(min(s.next, limit))
			continue
		} else if err != nil {
			return false, err
		}
		b = b[:min(Position(len(b)), limit-r.pos)&^(frameAlign-1)]
		if len(b) == 0 {
			break
		}
		skip := r.span.salt.indexTag(r.pos, b)
		if r.pos += Position(skip); skip < len(b) {
			return true, nil
		}
	}
	r.MoveTo(limit)
	return false, nil
}

// indexTag returns the offset of the first tag in b, which holds whole units of
// frameAlign from position at, or len(b).
func (s salt) indexTag(at Position, b []byte) int {
	for i := 0; i < len(b); i = i&^(frameAlign-1) + frameAlign {
		skip := bytes.IndexByte(b[i:], tagByte)
		if skip < 0 {
			break
		}
		if i += skip; i%frameAlign == 0 && s.tagged(at+Position(i), b[i:]) {
			return i
		}
	}
	return len(b)
}
