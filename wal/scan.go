package wal

import (
	"errors"
	"io"
)

// Tail is what [Dir.Scan] found, and so what [Dir.Start] will do.
type Tail struct {
	// End is where the next frame goes.
	End Position
	// Synced is the highest mark. What is kept above it is written again, since a
	// failed sync may have left it in the cache alone.
	Synced Position
	// Cut counts the frames, whole or torn, that lie past End and are discarded.
	Cut int
	// Damage is what was stepped over.
	Damage []DamageError

	homeless bool     // no usable segment holds End
	litter   Position // End's segment holds frames, live or buried, from End up to here
	stale    Position // segments past End's that start below this hold frames
}

// Scan calls visit for each frame from a position up to which the log is known
// to have been synced, such as a checkpoint's or [Dir.First]. It writes nothing.
//
// A bad frame below a synced mark is damage, and the scan goes on after it. Above
// every mark it is a torn tail, and the scan ends.
func (d *Dir) Scan(from Position, visit func(Frame) error) (Tail, error) {
	t := Tail{Synced: from}
	if from < d.First() {
		t.Damage = []DamageError{{From: from, To: d.First(), Reason: "a segment is missing"}}
		from = d.First()
	}
	r := &Reader{dir: d, pos: from, tail: true}
	for {
		var f Frame
		seal, err := r.read(&f, endless)
		switch {
		case err == nil:
			t.Synced = max(t.Synced, f.Synced)
			if !seal {
				err = visit(f)
			}
		case errors.Is(err, errBadFrame):
			err = t.judge(r)
		}
		if err == io.EOF { //nolint:errorlint // judge's own, not one that visit wrapped
			t.End = r.pos
			t.Synced = min(t.Synced, t.End)
			return t, nil
		} else if err != nil {
			return Tail{}, err
		}
	}
}

// judge decides about the bad frame at the reader's position. It returns io.EOF
// where the log ends, and otherwise leaves the reader at the next frame to try.
func (t *Tail) judge(r *Reader) error {
	at := r.pos
	if r.span.flaw == "" && at+sealSize > r.span.lastByte() { // no writer stops here, nor could go on
		r.span.flaw = "the segment ends without a seal"
	}
	if r.span.flaw != "" {
		return t.passFlawed(r)
	}
	if at >= t.Synced {
		if err := t.survey(r); err != nil {
			return err
		}
		// A live writer may have filled the place since we looked, so look again.
		r.MoveTo(endless)
		r.MoveTo(at)
		if at >= t.Synced {
			return t.endAt(r)
		}
		return nil
	}
	damage, err := r.stepOver(t.Synced)
	if err == nil {
		t.Damage = append(t.Damage, *damage)
		r.MoveTo(endless) // what was buffered ends at the mark
		r.MoveTo(damage.To)
	}
	return err
}

// endAt ends the log at the reader's position, unless the bytes there are bad only
// because a live writer has recycled them.
func (t *Tail) endAt(r *Reader) error {
	if trimmed, err := r.dir.wasTrimmed(r.pos); err != nil {
		return err
	} else if trimmed {
		return ErrTrimmed
	}
	return io.EOF
}

// passFlawed steps through a segment that is missing, foreign or short. A segment
// is whole and synced before the log leads into it, so no crash explains that.
func (t *Tail) passFlawed(r *Reader) error {
	limit, last := r.span.next, r.span.next == endless
	if last {
		if done, err := r.dir.endsUnharmed(r.pos); err != nil {
			return err
		} else if done {
			t.homeless = true
			return io.EOF
		}
		limit = max(r.span.End(), Position(wholePages(int64(max(r.pos, t.Synced)+1))))
	}
	damage, err := r.stepOver(limit)
	if err != nil {
		return err
	}
	t.Damage, t.Synced = append(t.Damage, *damage), max(t.Synced, limit)
	if last && r.pos >= limit {
		t.homeless = true
		return io.EOF
	}
	return nil
}

// endsUnharmed reports whether no segment is listed at a position for a harmless
// reason: the log is new, or a live writer has made one since the listing.
func (d *Dir) endsUnharmed(at Position) (bool, error) {
	if _, listed := d.locate(at); listed {
		return false, nil
	}
	now, err := OpenDir(d.path, d.opts)
	if err != nil {
		return false, err
	}
	_, found := now.locate(at)
	return found || at < now.trimmed || at == 0, nil
}

// survey reads all that lies past a bad frame, for marks and for frames to cut.
func (t *Tail) survey(r *Reader) error {
	home := r.span.Segment
	t.Cut, t.litter, t.stale = 0, 0, 0
	for {
		found, err := r.findTag(endless)
		if err != nil || !found {
			return err
		}
		if tag, _ := r.window(frameAlign, endless); le.Uint32(tag) == r.span.salt.tag(r.pos) {
			t.Cut++
		}
		b, err := r.frameHere(endless)
		switch {
		case err == nil:
			t.Synced = max(t.Synced, syncedMark(r.pos, b))
			r.pos += Position(FrameSize(len(b) - frameHeaderSize))
		case errors.Is(err, errBadFrame):
			r.pos += frameAlign
		default:
			return err
		}
		if r.span.Segment == home {
			t.litter = r.pos
		} else {
			t.stale = r.span.End()
		}
	}
}
