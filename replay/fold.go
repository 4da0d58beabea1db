package replay

import (
	"slices"

	"github.com/walchan/walchan/internal/spans"
	"github.com/walchan/walchan/wal"
)

// fold applies the frames of a scan to a state, and notes what damage has cost.
type fold struct {
	state *State
	// anchored is false until the state knows its next offset: the first frame of a
	// log that has been trimmed does not follow a gap.
	anchored bool
	frames   int

	gaps      []GapError
	malformed []wal.DamageError
	vouched   map[uint64]wal.Position // for each view, the last frame to give its version
}

func (f *fold) visit(frame wal.Frame) error {
	f.frames++
	s := f.state
	var t Tx
	if err := t.decode(frame.Payload); err != nil || t.First < s.Next {
		f.malformed = append(f.malformed, wal.DamageError{From: frame.At, To: frame.End, Reason: "the frame holds no transaction that could follow"})
		return nil //nolint:nilerr // it is damage, and is reported as that
	}
	if !f.anchored {
		s.Next, s.Oldest, f.anchored = t.First, t.First, true
	}
	if t.First > s.Next {
		f.gaps = append(f.gaps, GapError{From: s.Next, To: t.First})
	}
	s.Apply(frame.Segment, &t)
	if len(t.Ops) > 0 && len(s.Views) > 0 {
		f.vouch(frame.At, t.Ops)
	}
	return nil
}

func (f *fold) vouch(at wal.Position, ops Ops) {
	if f.vouched == nil {
		f.vouched = map[uint64]wal.Position{}
	}
	for op := range ops.All() {
		switch op.Kind {
		case OpChange, OpCreateView:
			f.vouched[op.ID] = at
		case OpState:
			for _, v := range f.state.Views {
				f.vouched[v.ID] = at
			}
		}
	}
}

// finish records in the state what the scan found lost, and returns it.
//
// A change lost before a frame that gives the view's version shows as a hole in its
// changelog. One lost after the last such frame cannot show, so the view is suspect.
func (f *fold) finish(tail wal.Tail) (damage []wal.DamageError, gaps []GapError) {
	s := f.state
	for _, gap := range f.gaps {
		if gap.From = max(gap.From, s.Oldest); gap.From < gap.To {
			s.recordGap(spans.Span(gap))
			gaps = append(gaps, gap)
		}
	}
	damage = slices.Concat(tail.Damage, f.malformed)
	for _, v := range s.Views {
		if slices.ContainsFunc(damage, func(d wal.DamageError) bool { return d.To > f.vouched[v.ID] }) {
			v.Health = Suspect
		}
	}
	return damage, gaps
}
