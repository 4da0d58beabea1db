package crashsim

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/wal"
)

var (
	firstConsumers = []string{"a", "b"}
	consumerNames  = []string{"a", "b", "c"}
)

// heldBatch is a batch, and those of its events that are not settled.
type heldBatch struct {
	*channel.Batch
	consumer string
	left     []channel.Event
}

// consumer returns the handle of one that should exist, or nil.
func (u *user) consumer(name string) *channel.Consumer {
	if u.consumers[name] == nil {
		c, err := u.ch.Consumer(name, channel.ConsumerOptions{MustExist: true})
		u.succeeded(err)
		u.consumers[name] = c
	}
	return u.consumers[name]
}

func (u *user) someConsumer() *channel.Consumer {
	if names := namesOf(u.ledger.head().consumers); len(names) > 0 {
		return u.consumer(pick(u.rand, names...))
	}
	return nil
}

func (u *user) take() {
	if c := u.someConsumer(); c != nil {
		u.takeFrom(c, 1+u.rand.IntN(12))
	}
}

func (u *user) takeFrom(c *channel.Consumer, limit int) *heldBatch {
	head, stats, oldest := u.ledger.head(), u.ch.Stats(), u.oldest()
	want := head.consumers[c.Name()].unacked(oldest, stats.Next)
	for _, b := range u.held {
		if held := offsetsOf(b.left); b.consumer == c.Name() {
			want = slices.DeleteFunc(want, func(offset uint64) bool { return slices.Contains(held, offset) })
		}
	}
	var idle error
	switch {
	case stats.Sealed && head.consumers[c.Name()].low(oldest) == head.next():
		idle = io.EOF
	case len(want) == 0:
		idle = context.Canceled
	}
	b, err := c.Take(newImpatient(), limit)
	if !u.succeeded(err, idle) {
		return nil
	}
	u.checkDelivered(b.Events, want)
	u.held = append(u.held, &heldBatch{Batch: b, consumer: c.Name(), left: b.Events})
	return u.held[len(u.held)-1]
}

// someHeld returns a batch and some or all of what it holds, or nil.
func (u *user) someHeld() (*heldBatch, []channel.Event) {
	if len(u.held) == 0 {
		return nil, nil
	}
	b := pick(u.rand, u.held...)
	if u.rand.IntN(3) > 0 {
		return b, b.left
	}
	from := u.rand.IntN(len(b.left))
	return b, b.left[from : from+1+u.rand.IntN(len(b.left)-from)]
}

func (u *user) settle(b *heldBatch, events []channel.Event) {
	settled := offsetsOf(events)
	b.left = slices.DeleteFunc(slices.Clone(b.left), func(e channel.Event) bool { return slices.Contains(settled, e.Offset) })
	u.held = slices.DeleteFunc(u.held, func(b *heldBatch) bool { return len(b.left) == 0 })
}

func (u *user) ack() {
	if b, events := u.someHeld(); b != nil {
		u.ackEvents(b, events)
	}
}

func (u *user) ackEvents(b *heldBatch, events []channel.Event) outcome {
	result := u.record(func(s *state) { s.ack(b.consumer, offsetsOf(events)) }, func() error {
		if len(events) == len(b.left) {
			return b.Ack()
		}
		return b.AckEvents(events...)
	})
	if result != refused {
		u.settle(b, events)
	}
	return result
}

func (u *user) nack() {
	if b, events := u.someHeld(); b != nil && u.succeeded(b.NackEvents(events...)) {
		u.settle(b, events)
	}
}

func (u *user) ackRange() {
	c, to := u.someConsumer(), u.ch.Stats().Next
	if c == nil {
		return
	}
	from := pick(u.rand, 0, u.rand.Uint64N(to+1))
	offsets := consumer{}.unacked(from, to)
	u.record(func(s *state) { s.ack(c.Name(), offsets) }, func() error { return c.AckRange(from, to) })
}

// ackAll has every consumer take and acknowledge all, and reports whether that worked.
func (u *user) ackAll() bool {
	u.sync()
	for _, name := range namesOf(u.ledger.head().consumers) {
		for c := u.consumer(name); c != nil && u.takeFrom(c, 100) != nil; {
			u.Tick(2 * time.Millisecond)
		}
	}
	for len(u.held) > 0 {
		if u.ackEvents(u.held[0], u.held[0].left) != stored {
			return false
		}
	}
	return u.injected == nil && len(u.ledger.head().consumers) > 0
}

// drain requires puts to work again once all is acknowledged, however full the
// channel was, unless the volume is full and the one segment left cannot be freed.
func (u *user) drain() {
	if !u.ackAll() || u.ledger.head().sealed || u.putEvents(background, []channel.Event{{}}, false) == stored || u.injected != nil {
		return
	}
	space, err := u.Disk.Space(dir)
	if stats := u.ch.Stats(); u.succeeded(err) && (stats.Segments > 1 || space.Free > 2*wal.MinSegmentSize) {
		u.failf("a drained channel refuses an empty event, with %d bytes free: %+v", space.Free, stats)
	}
}

func (u *user) setNote() {
	c := u.someConsumer()
	if c == nil {
		return
	}
	note := noise[u.rand.IntN(1000):][:pick(u.rand, u.noteSizes...)]
	u.record(func(s *state) {
		noted := s.consumers[c.Name()]
		noted.note = note
		s.consumers[c.Name()] = noted
	}, func() error { return c.SetNote(note) })
}

// someStartpoint returns a startpoint, and the offset that it should resolve to.
func (u *user) someStartpoint() (channel.Startpoint, uint64) {
	head, oldest, committed := u.ledger.head(), u.oldest(), u.ch.Stats().Next
	offset := oldest + u.rand.Uint64N(head.next()-oldest+1)
	switch kind := u.rand.IntN(4); {
	case kind == 0:
		return channel.AtOldest(), oldest
	case kind == 1:
		return channel.AtUpcoming(), head.next()
	case kind == 2 || offset >= committed:
		return channel.AtOffset(offset), offset
	}
	t := head.events[offset].Time
	return channel.AtTime(t), oldest + uint64(slices.IndexFunc(head.events[oldest:], func(e *event) bool { return !e.Time.Before(t) }))
}

func (u *user) seek() {
	c := u.someConsumer()
	if c == nil {
		return
	}
	to, offset := u.someStartpoint()
	if u.administer(func(s *state) { s.seek(c.Name(), offset, true) }, func() error { return c.Seek(background, to) }) != refused {
		u.checkFenced(c.Name(), channel.ErrFenced)
	}
}

func (u *user) checkFenced(name string, want error) {
	u.held = slices.DeleteFunc(u.held, func(b *heldBatch) bool {
		if b.consumer == name && u.succeeded(b.Ack(), want) {
			u.failf("a batch was acknowledged after its consumer had moved or gone")
		}
		return b.consumer == name
	})
	u.listen()
}

// toggleConsumer creates one, or deletes it if it exists.
func (u *user) toggleConsumer() {
	name := pick(u.rand, consumerNames...)
	if _, exists := u.ledger.head().consumers[name]; exists {
		if u.administer(func(s *state) { delete(s.consumers, name) }, func() error { return u.ch.DeleteConsumer(background, name) }) != refused {
			delete(u.consumers, name)
			u.checkFenced(name, channel.ErrNotFound)
		}
		return
	}
	start, offset := u.someStartpoint()
	u.administer(func(s *state) { s.seek(name, offset, true) }, func() error {
		_, err := u.ch.Consumer(name, channel.ConsumerOptions{Start: start})
		return err
	})
}

// read reads one event without a consumer.
func (u *user) read() {
	oldest, committed := u.oldest(), u.ch.Stats().Next
	offset := u.rand.Uint64N(u.ledger.head().next() + 1)
	e, err := u.ch.Event(offset)
	if _, outside := errors.AsType[*channel.RangeError](err); outside && (offset < oldest || offset >= committed) {
		return
	}
	if u.succeeded(err) {
		u.checkDelivered([]channel.Event{e}, consumer{}.unacked(offset, u.ledger.head().next()))
	}
}
