package channel_test

import (
	"errors"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/walchan/walchan/channel"
)

// start draws a startpoint, has use apply it, and returns the offset that it came to.
func (m *model) start(t *rapid.T, name string, use func(channel.Startpoint) error) (uint64, bool) {
	want := rapid.Uint64Range(0, m.next()).Draw(t, "offset")
	least, most := want, want
	point := channel.AtOffset(want)
	switch rapid.IntRange(0, 3).Draw(t, "kind") {
	case 0:
		point, least, most = channel.AtUpcoming(), m.next(), m.next()
	case 1:
		point, least = channel.AtOldest(), m.ch.Stats().Oldest
		most = m.next()
	case 2:
		point, least = m.atTimeOf(t, want)
		most = m.next()
	}
	err := use(point)
	stats := m.ch.Stats()
	if gone, ok := errors.AsType[*channel.RangeError](err); ok && want < gone.Oldest && gone.Oldest <= stats.Oldest {
		return 0, false
	}
	must(t, err)
	got := m.consumerStats(name).Offset
	if got < least || got > most || got > max(least, stats.Oldest) {
		t.Fatalf("started at %d, want %d to %d", got, least, most)
	}
	return got, true
}

// atTimeOf returns a startpoint at the time of an event, or past the last if that is
// not kept, and the offset that a scan finds for it.
func (m *model) atTimeOf(t *rapid.T, offset uint64) (channel.Startpoint, uint64) {
	at := time.Now().Add(time.Hour)
	if e, err := m.ch.Event(offset); err == nil {
		at = e.Time
	}
	for e, err := range m.ch.Events(ctx, channel.AtOldest()) {
		if must(t, err); !e.Time.Before(at) {
			return channel.AtTime(at), e.Offset
		}
	}
	return channel.AtTime(at), m.next()
}

func (m *model) consumerStats(name string) channel.ConsumerStats {
	all := m.ch.Stats().Consumers
	return all[slices.IndexFunc(all, func(c channel.ConsumerStats) bool { return c.Name == name })]
}

func (m *model) create(t *rapid.T) {
	name := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "name")
	if m.consumers[name] != nil {
		t.Skip()
	}
	var handle *channel.Consumer
	if start, ok := m.start(t, name, func(point channel.Startpoint) (err error) {
		handle, err = m.ch.Consumer(name, channel.ConsumerOptions{Start: point})
		return err
	}); ok {
		c := newModelConsumer(start)
		c.Consumer, c.pending, m.consumers[name] = handle, true, c
	}
}

func (m *model) seek(t *rapid.T) {
	c := m.drawConsumer(t)
	if start, ok := m.start(t, c.Name(), func(point channel.Startpoint) error { return c.Seek(ctx, point) }); ok {
		handle := c.Consumer
		*c = *newModelConsumer(start)
		c.Consumer, c.pending = handle, true
		m.kill(c, channel.ErrFenced)
	}
}
