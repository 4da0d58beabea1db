package wal

import (
	"errors"
	"fmt"

	"github.com/walchan/walchan/internal/disk"
)

// Mending overwrites only bytes that are damaged already, or a seal that leads to
// such bytes, and moves no good frame. So an interrupted call leaves no more than
// damage to mend again. The caller keeps writers out.

// maxFiller bounds one frame of a bridge.
const maxFiller = 64 << 10

// MendHeaders gives a usable segment its full size and both copies of its header.
func (d *Dir) MendHeaders(segment Segment) error {
	s, err := d.inspect(segment.Start)
	if err != nil || !s.usable() {
		return err
	}
	return d.overwrite(s.Segment, func(f disk.File) error {
		err := f.Allocate(s.Size)
		for _, at := range s.headerOffsets() {
			if err == nil {
				_, err = f.WriteAt(s.encode(), at)
			}
		}
		return err
	})
}

// Touched returns the segments that [Dir.Bridge] may write to.
func (d *Dir) Touched(b Breach) []Segment {
	from := b.From
	if b.seal != 0 {
		from = b.seal
	}
	var touched []Segment
	for _, s := range d.Segments() {
		if s.End() > from && s.Start <= b.To {
			touched = append(touched, s)
		}
	}
	return touched
}

// Bridge joins the good frames on either side of a breach, whose segments have had
// their headers mended. Whole stretches to a segment's end are skipped by a seal.
// The rest is overwritten with frames whose payload is filler, padded with zeros.
func (d *Dir) Bridge(b Breach, filler []byte) error {
	r := d.NewReader(b.To)
	if err := r.Find(b.To, endless, endless); err != nil {
		return err
	} else if r.pos == endless {
		return fmt.Errorf("%w: no frame follows the %w", ErrInvalid, &b.DamageError)
	}
	landing := r.span
	if err := d.fillFrames(landing, max(b.From, landing.firstFrame()), r.pos, filler); err != nil {
		return err
	}
	entrance, err := d.inspect(b.From)
	if err != nil {
		return err
	}
	if !entrance.usable() && b.seal != 0 {
		b.From = b.seal
	}
	for _, s := range d.Segments() {
		if s.End() > b.From && s.Start < landing.Start {
			if err := d.sealAt(max(b.From, s.firstFrame()), landing.Start); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *Dir) fillFrames(s span, from, to Position, filler []byte) error {
	least := Position(FrameSize(len(filler)))
	if from >= to {
		return nil
	} else if to-from < least {
		return fmt.Errorf("%w: %s has a frame of only %d bytes", ErrInvalid, s.Name(), to-from)
	}
	return d.overwrite(s.Segment, func(f disk.File) error {
		buf := make([]byte, maxFiller+least)
		for at := from; at < to; {
			size := to - at
			if size >= maxFiller+least {
				size = maxFiller
			}
			padding := make([]byte, int(size)-frameHeaderSize-len(filler))
			s.salt.putFrame(buf, at, at, 0, [][]byte{filler, padding})
			if _, err := f.WriteAt(buf[:size], int64(at-s.Start)); err != nil {
				return err
			}
			at += size
		}
		return nil
	})
}

func (d *Dir) sealAt(at, next Position) error {
	s, err := d.inspect(at)
	if err != nil || !s.usable() {
		return err
	} else if at+sealSize > s.lastByte() {
		return fmt.Errorf("%w: %s has no room for a seal", ErrInvalid, s.Name())
	}
	var frame [sealSize]byte
	s.salt.putFrame(frame[:], at, at, sealBit, [][]byte{le.AppendUint64(nil, uint64(next))})
	return d.overwrite(s.Segment, func(f disk.File) error {
		_, err := f.WriteAt(frame[:], int64(at-s.Start))
		return err
	})
}

func (d *Dir) overwrite(s Segment, write func(disk.File) error) error {
	f, err := d.fs.Open(d.pathOf(s), disk.ReadWrite)
	if err != nil {
		return err
	}
	if err = write(f); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}
