package crashsim

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/walchan/walchan/channel"
)

// state is what a channel should hold after some transaction. One that is in a
// ledger never changes.
type state struct {
	events    []*event // by offset, from 0
	consumers map[string]consumer
	tables    map[string]table
	limits    channel.Limits
	sealed    bool
	released  uint64 // every consumer has at some time acknowledged all below this
	dropped   uint64 // as counted at the last recovery
}

// event is shared by every state and life that has it.
type event struct {
	channel.Event
	id string // once it has been read
}

type consumer struct {
	acked   []bool // by offset; false past its end
	pending bool
	note    []byte
}

type table struct {
	serial  int // tells it from a namesake
	changes []change
	data    map[string][]byte
}

// change deletes its key if value is nil.
type change struct {
	key   string
	value []byte
}

func (s *state) with(edit func(*state)) *state {
	next := *s
	next.events, next.consumers, next.tables = slices.Clip(s.events), maps.Clone(s.consumers), maps.Clone(s.tables)
	edit(&next)
	next.released = max(next.released, next.releasable())
	return &next
}

func (s *state) next() uint64 { return uint64(len(s.events)) }

// releasable returns the offset below which events may be gone, if none is dropped.
func (s *state) releasable() uint64 {
	if len(s.consumers) == 0 {
		return s.released
	}
	low := s.next()
	for _, c := range s.consumers {
		low = min(low, c.low(0))
	}
	return low
}

func (s *state) put(events []channel.Event, now time.Time) {
	for _, e := range events {
		e.Offset, e.Time = s.next(), now
		s.events = append(s.events, &event{Event: e})
	}
}

func (s *state) ack(name string, offsets []uint64) {
	c := s.consumers[name]
	acked := make([]bool, len(s.events))
	copy(acked, c.acked)
	for _, offset := range offsets {
		c.pending = c.pending && acked[offset]
		acked[offset] = true
	}
	c.acked = acked
	s.consumers[name] = c
}

func (s *state) seek(name string, offset uint64, pending bool) {
	s.consumers[name] = consumer{acked: slices.Repeat([]bool{true}, int(offset)), pending: pending}
}

func (s *state) change(name string, changes []change) {
	t := s.tables[name]
	t.changes, t.data = slices.Concat(t.changes, changes), maps.Clone(t.data)
	for _, c := range changes {
		if t.data[c.key] = c.value; c.value == nil {
			delete(t.data, c.key)
		}
	}
	s.tables[name] = t
}

func (c consumer) has(offset uint64) bool { return offset < uint64(len(c.acked)) && c.acked[offset] }

// low returns the first offset, from one on, that is not acknowledged.
func (c consumer) low(from uint64) uint64 {
	for c.has(from) {
		from++
	}
	return from
}

func (c consumer) unacked(from, to uint64) (offsets []uint64) {
	for ; from < to; from++ {
		if !c.has(from) {
			offsets = append(offsets, from)
		}
	}
	return offsets
}

func (e *event) equal(got *channel.Event) bool {
	return got.Offset == e.Offset && got.Time.Equal(e.Time) && bytes.Equal(got.Key, e.Key) && bytes.Equal(got.Body, e.Body) &&
		slices.EqualFunc(got.Headers, e.Headers, func(a, b channel.Header) bool {
			return a.Name == b.Name && bytes.Equal(a.Value, b.Value)
		})
}

func offsetsOf(events []channel.Event) []uint64 {
	offsets := make([]uint64, len(events))
	for i := range events {
		offsets[i] = events[i].Offset
	}
	return offsets
}

func namesOf[T any](m map[string]T) []string { return slices.Sorted(maps.Keys(m)) }
