package replay

import (
	"bytes"
	"fmt"
	"math"
	"time"

	"github.com/walchan/walchan/internal/spans"
	"github.com/walchan/walchan/wal"
)

// Checkpoint is what a region holds: the state, and where in which log it stands.
type Checkpoint struct {
	Log      wal.ID
	Position wal.Position // the log is synced up to here
	State    *State
}

// Encode returns the body of a region.
func (c Checkpoint) Encode() []byte {
	dst := c.State.append(appendUints(nil, uint64(c.Log), uint64(c.Position)))
	dst = appendUints(dst, uint64(len(c.State.Index)))
	for _, e := range c.State.Index {
		dst = appendUints(dst, uint64(e.Segment), e.First, uint64(e.Newest))
	}
	return dst
}

// DecodeCheckpoint reads the body of a region.
func DecodeCheckpoint(body []byte) (Checkpoint, error) {
	d := decoder{rest: body}
	c := Checkpoint{Log: wal.ID(d.uint()), Position: wal.Position(d.uint()), State: d.state()}
	var previous IndexEntry
	for i := range d.count() {
		e := IndexEntry{Segment: wal.Position(d.uint()), First: d.uint(), Newest: int64(d.uint())}
		if i > 0 && e.Segment <= previous.Segment || e.First < previous.First || e.First > c.State.Next || e.Segment > c.Position {
			d.fail()
			break
		}
		c.State.Index, previous = append(c.State.Index, e), e
	}
	if d.bad || len(d.rest) > 0 || c.Log == 0 || !c.Position.Valid() {
		return Checkpoint{}, fmt.Errorf("%w: a checkpoint's state", ErrMalformed)
	}
	return c, nil
}

// Op returns the operation that logs the state, so that the segments alone are
// enough to resume every consumer.
func (s *State) Op() Op { return Op{Kind: OpState, Data: s.append(nil)} }

// Op returns the operation that sets the limits.
func (l Limits) Op() Op { return Op{Kind: OpLimits, Data: l.append(nil)} }

func (l Limits) append(dst []byte) []byte {
	return appendUints(dst, uint64(l.MaxBytes), uint64(l.MaxEvents), uint64(l.MinFree), uint64(l.RetainBytes), uint64(l.RetainAge))
}

func (d *decoder) limits() Limits {
	return Limits{int64(d.uint()), int64(d.uint()), int64(d.uint()), int64(d.uint()), time.Duration(d.uint())}
}

// append encodes all but the index.
func (s *State) append(dst []byte) []byte {
	dst = appendUints(dst, s.Next, s.Oldest, s.NextID, bit(s.Sealed), s.Dropped, s.Lost)
	dst = s.Limits.append(appendSet(dst, &s.Gaps))
	dst = appendUints(dst, uint64(len(s.Consumers)))
	for _, c := range s.Consumers {
		dst = appendBytes(appendUints(dst, c.ID, bit(c.Pending), c.Start), c.Name)
		dst = appendSet(appendBytes(dst, c.Note), &c.Acked)
	}
	dst = appendUints(dst, uint64(len(s.Views)))
	for _, v := range s.Views {
		dst = appendUints(dst, v.ID, v.Version, uint64(v.Health), uint64(v.Synced.End), v.Synced.Next)
		dst = appendBytes(appendBytes(dst, v.Name), v.Kind)
	}
	return dst
}

// state decodes what append wrote, and fails unless the invariants hold.
func (d *decoder) state() *State {
	s := &State{Next: d.uint(), Oldest: d.uint(), NextID: d.uint(), Sealed: d.uint() != 0, Dropped: d.uint(), Lost: d.uint()}
	s.Gaps, s.Limits = d.set(s.Next), d.limits()
	if s.Oldest > s.Next || s.Next > math.MaxInt64 {
		d.fail()
	}
	for n, from := d.count(), uint64(0); n > 0 && !d.bad; n-- {
		c := &Consumer{ID: d.uint(), Pending: d.uint() != 0, Start: d.uint(), Name: string(d.bytes()), Note: bytes.Clone(d.bytes())}
		if c.Acked = d.set(s.Next); c.ID < from || c.ID >= s.NextID || c.Acked.Low() < s.Oldest {
			d.fail()
		}
		s.Consumers, from = append(s.Consumers, c), c.ID+1
	}
	for n, from := d.count(), uint64(0); n > 0 && !d.bad; n-- {
		v := &View{ID: d.uint(), Version: d.uint(), Health: Health(min(d.uint(), uint64(Accepted)))}
		v.Synced, v.Name, v.Kind = Bound{End: wal.Position(d.uint()), Next: d.uint()}, string(d.bytes()), string(d.bytes())
		if v.ID < from || v.ID >= s.NextID || !v.Synced.End.Valid() || !safeName(v.Name) {
			d.fail()
		}
		s.Views, from = append(s.Views, v), v.ID+1
	}
	return s
}

// appendSet encodes each span as its distance from the last and its length. A
// length of zero ends the list.
func appendSet(dst []byte, set *spans.Set) []byte {
	var at uint64
	for span := range set.All() {
		dst, at = appendUints(dst, span.From-at, span.Len()), span.To
	}
	return appendUints(dst, 0, 0)
}

func (d *decoder) set(below uint64) (set spans.Set) {
	for at := uint64(0); ; {
		skip, n := d.uint(), d.uint()
		if skip > below-at || n > below-at-skip {
			d.fail()
		}
		if n == 0 || d.bad {
			return set
		}
		at += skip + n
		set.Add(spans.Span{From: at - n, To: at})
	}
}
