package wal

import (
	"bytes"
	"errors"
	"io"
	"io/fs"

	"github.com/walchan/walchan/internal/disk"
)

// Breach is a stretch of synced log between two good frames.
type Breach struct {
	DamageError
	seal Position // the one that leads to From, if the breach follows a seal
}

// Check is [Dir.Scan] for a caller that knows of a mark further on, such as a
// checkpoint's. It reports each breach before the frame that follows it, in place
// of listing it in the tail.
func (d *Dir) Check(synced Position, visit func(Frame) error, breached func(Breach)) (Tail, error) {
	from := d.First()
	if len(d.Segments()) == 0 {
		from = synced
	}
	t, r := Tail{Synced: max(from, synced)}, d.NewReader(from)
	var lastSeal Position
	report := func() {
		if n := len(t.Damage); n > 0 {
			b := Breach{DamageError: t.Damage[0], seal: lastSeal}
			b.To, t.Damage = t.Damage[n-1].To, nil
			breached(b)
		}
	}
	for {
		r.tail = synced > 0 && r.span.End() > synced
		var f Frame
		seal, err := r.read(&f, endless)
		if errors.Is(err, errBadFrame) {
			if err = t.judge(r); errors.Is(err, io.EOF) {
				report()
				t.End, t.Synced = r.pos, min(t.Synced, r.pos)
				return t, nil
			}
		} else if err == nil {
			report()
			t.Synced, lastSeal = max(t.Synced, f.Synced), f.At
			if !seal {
				lastSeal, err = 0, visit(f)
			}
		}
		if err != nil {
			return Tail{}, err
		}
	}
}

// CheckHeaders returns what is wrong with a segment's size and the two copies of
// its header, and whether its frames can be read all the same. Nothing is wrong
// with a segment that a live writer has trimmed.
func (d *Dir) CheckHeaders(segment Segment) (flaws []DamageError, usable bool, err error) {
	s := span{header: header{Segment: segment}}
	flawAt := func(at int64, reason string) {
		from := s.Start + Position(at)
		flaws = append(flaws, DamageError{From: from, To: from + headerSize, File: s.Name(), Byte: at, Reason: reason})
	}
	err = d.files.use(segment, true, func(f disk.File) error {
		if err := s.readHeader(f); err != nil {
			return err
		}
		if s.flaw != "" {
			flawAt(int64(max(s.readable, s.Start)-s.Start), s.flaw)
			return nil
		}
		for _, at := range s.headerOffsets() {
			b, err := readAt(f, make([]byte, headerSize), at)
			if err != nil {
				return err
			}
			if !bytes.Equal(b, s.encode()) {
				flawAt(at, "a copy of the segment's header is wrong")
			}
		}
		return nil
	})
	if err == nil && len(flaws) > 0 {
		_, err = d.fs.Size(d.pathOf(segment)) // a file is renamed before it is recycled
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	return flaws, s.usable(), err
}

func (s Segment) headerOffsets() [2]int64 { return [...]int64{0, s.Size - headerSize} }

// usable reports whether the span is a segment whose salt is known.
func (s *span) usable() bool { return s.readable > 0 }
