package replay

import (
	"bytes"
	"math"
	"slices"
	"strings"

	"github.com/walchan/walchan/internal/spans"
	"github.com/walchan/walchan/wal"
)

// noTime is older than every event.
const noTime = math.MinInt64

// Apply folds in the transaction that a segment holds next. It reads the header
// and the operations, never the events.
func (s *State) Apply(segment wal.Position, t *Tx) {
	if len(s.Index) == 0 || s.Index[len(s.Index)-1].Segment != segment {
		s.Index = append(s.Index, IndexEntry{Segment: segment, First: t.First, Newest: noTime})
		s.pruneIndex()
	}
	if last := &s.Index[len(s.Index)-1]; t.Count > 0 {
		last.Newest = max(last.Newest, t.Time)
	}
	s.Next = t.End()
	if len(t.Ops) > 0 {
		s.ApplyOps(t.Ops)
	}
}

// ApplyOps folds in operations that are in no frame, but will be in a checkpoint.
//
// After damage an operation may name what the state lacks. It then does nothing,
// and the next state operation sets things right.
func (s *State) ApplyOps(ops Ops) {
	for op := range ops.All() {
		switch op.Kind {
		case OpAck, OpDelete, OpSeek, OpNote:
			if c := s.Consumer(op.ID); c != nil {
				s.applyToConsumer(c, op)
			}
		case OpDropView, OpChange, OpViewHealth:
			if v := s.View(op.ID); v != nil {
				s.applyToView(v, op)
			}
		case OpCreate, OpCreateView:
			s.create(op)
		case OpTrim:
			s.trim(min(op.A, s.Next))
		case OpGap:
			s.recordGap(spans.Span{From: op.A, To: min(op.B, s.Next)})
		case OpLimits:
			if d := (decoder{rest: op.Data}); len(op.Data) > 0 {
				s.Limits = d.limits()
			}
		case OpSeal:
			s.Sealed = true
		case OpState:
			s.replace(op.Data)
		}
	}
}

func (s *State) create(op Op) {
	if op.ID < s.NextID || op.ID == math.MaxUint64 {
		return
	}
	s.NextID = op.ID + 1
	name := string(op.Data)
	// A namesake is one whose deletion was lost to damage.
	if op.Kind == OpCreateView {
		if name, kind, _ := strings.Cut(name, "/"); safeName(name) {
			s.Views = slices.DeleteFunc(s.Views, func(v *View) bool { return v.Name == name })
			s.Views = append(s.Views, &View{ID: op.ID, Name: name, Kind: kind})
		}
		return
	}
	c := &Consumer{ID: op.ID, Name: name}
	s.seek(c, op.A, op.B != 0)
	s.Consumers = slices.DeleteFunc(s.Consumers, func(c *Consumer) bool { return c.Name == name })
	s.Consumers = append(s.Consumers, c)
}

func (s *State) applyToConsumer(c *Consumer, op Op) {
	switch op.Kind {
	case OpAck:
		if c.Acked.Add(spans.Span{From: op.A, To: min(op.B, s.Next)}) > 0 {
			c.Pending = false
		}
	case OpDelete:
		s.Consumers = slices.DeleteFunc(s.Consumers, func(other *Consumer) bool { return other == c })
	case OpSeek:
		s.seek(c, op.A, true)
	case OpNote:
		c.Note = bytes.Clone(op.Data)
	}
}

func (s *State) seek(c *Consumer, offset uint64, pending bool) {
	c.Start = min(max(offset, s.Oldest), s.Next)
	c.Acked, c.Pending, c.Note = spans.Below(c.Start), pending, nil
}

func (s *State) applyToView(v *View, op Op) {
	switch op.Kind {
	case OpDropView:
		s.Views = slices.DeleteFunc(s.Views, func(other *View) bool { return other == v })
	case OpChange:
		if changes, err := DecodeTx(op.Data); err == nil {
			v.Version = max(v.Version, changes.End())
		}
	case OpViewHealth:
		v.Health, v.Version = Health(min(op.A, uint64(Accepted))), max(v.Version, op.B)
	}
}

// trim counts as dropped what the consumer that loses most has not acknowledged.
func (s *State) trim(below uint64) {
	if below <= s.Oldest {
		return
	}
	var dropped uint64
	if len(s.Consumers) == 0 {
		dropped = below - s.Oldest
	}
	for _, c := range s.Consumers {
		dropped = max(dropped, c.Acked.Add(spans.Span{To: below}))
	}
	s.Oldest, s.Dropped = below, s.Dropped+dropped
	s.pruneIndex()
}

func (s *State) pruneIndex() { s.Index = s.Index[s.Entry(s.Oldest):] }

func (s *State) recordGap(gap spans.Span) {
	s.Lost += s.Gaps.Add(gap)
	if s.Gaps.Ranges() > maxGaps {
		s.Gaps.Remove(slices.Collect(s.Gaps.All())[0])
	}
}

// replace takes a logged state, which lacks the index that the fold has built.
func (s *State) replace(encoded []byte) {
	d := decoder{rest: encoded}
	if logged := d.state(); !d.bad && logged.Next == s.Next {
		logged.Index = s.Index
		*s = *logged
		s.pruneIndex()
	}
}
