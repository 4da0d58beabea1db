package channel

import (
	"context"
	"errors"
	"io"
	"iter"

	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// repinEvery is how many events an iterator reads between looks at the channel.
const repinEvery = 256

// Event returns the event at an offset, without a consumer. One that is reclaimed
// or not yet committed is a [*RangeError], and one lost to damage a [*GapError].
func (c *Channel) Event(offset uint64) (Event, error) {
	for e, err := range c.events(context.Background(), AtOffset(offset), 1) {
		return e, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return Event{}, c.outOfRange(offset)
}

// Events yields the events from a startpoint up to the last that was committed when
// the iteration began, without a consumer. What it has yet to yield is not
// reclaimed meanwhile. After a [*GapError] it carries on; any other error ends it.
func (c *Channel) Events(ctx context.Context, from Startpoint) iter.Seq2[Event, error] {
	return c.events(ctx, from, repinEvery)
}

func (c *Channel) events(ctx context.Context, from Startpoint, stride int) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		p := &pin{position: unpinned}
		limit, err := c.pinAt(p, from)
		if err != nil {
			yield(Event{}, err)
			return
		}
		defer c.unpin(p)
		cursor := c.borrowCursor()
		defer c.cursors.Put(cursor)
		var arena replay.Arena
		for offset, left := p.offset, 0; ; left-- {
			var e Event
			if err = ctx.Err(); err == nil && left <= 0 {
				left, err = stride, c.repin(p, offset, cursor)
			}
			if err == nil {
				err = cursor.Next(&e, &arena, limit)
			}
			_, gap := errors.AsType[*GapError](err)
			switch {
			case errors.Is(err, io.EOF):
				return
			case errors.Is(err, wal.ErrTrimmed) && !c.opts.ReadOnly:
				left = 0 // the next look tells a drop from a missing file
				continue
			case gap:
				if dropped := c.repin(p, offset, nil); dropped != nil {
					err, gap = dropped, false
				}
			}
			if !yield(e, c.asReclaimed(err, offset)) || err != nil && !gap {
				return
			}
			offset = cursor.Offset()
		}
	}
}

// pinAt pins a startpoint, and returns the committed end of the log.
func (c *Channel) pinAt(p *pin, start Startpoint) (limit replay.Bound, err error) {
	if start, err = c.narrow(start); err != nil {
		return limit, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.offset, err = c.resolve(start, c.committed.Next); err == nil {
		c.pins[p] = struct{}{}
	}
	return c.committed, err
}

// repin moves a pin, and a cursor unless that is nil, to an offset that must still
// be kept.
func (c *Channel) repin(p *pin, offset uint64, cursor *replay.Cursor) error {
	c.mu.Lock()
	err := c.readable()
	if err == nil && offset < c.state.Oldest {
		err = c.outOfRange(offset)
	}
	c.reclaimIfHeldBy(p)
	p.offset = offset
	in, end := c.locate(offset), c.committed.End
	c.mu.Unlock()
	if err != nil || cursor == nil {
		return err
	}
	return cursor.Seek(offset, in, end)
}

func (c *Channel) unpin(p *pin) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reclaimIfHeldBy(p)
	delete(c.pins, p)
}

// reclaimIfHeldBy is called before a pin moves. It needs mu.
func (c *Channel) reclaimIfHeldBy(p *pin) {
	if boundary := c.boundary(); c.log != nil && (p.position != unpinned || p.offset < boundary && c.state.Consumed() >= boundary) {
		c.wakePuts()
		c.upkeep.reclaim.within(idleAfter)
		c.watchForIdle()
	}
}

func (c *Channel) borrowCursor() *replay.Cursor {
	if cursor, ok := c.cursors.Get().(*replay.Cursor); ok {
		return cursor
	}
	return replay.NewCursor(c.segments, c.envelope)
}

// locate returns where to look for an offset. Segments that the index lists but the
// log lacks are left out, so that their events read as a gap. It needs mu.
func (c *Channel) locate(offset uint64) replay.Stretch {
	in, first := c.state.Locate(offset, c.committed.End), c.first
	if c.log != nil {
		first = c.segments.First()
	}
	in.From = max(in.From, first)
	return in
}

// asReclaimed explains to a read-only channel's caller that the writer has trimmed
// an offset since Open.
func (c *Channel) asReclaimed(err error, offset uint64) error {
	if !errors.Is(err, wal.ErrTrimmed) {
		return err
	}
	first := c.segments.First()
	c.mu.Lock()
	defer c.mu.Unlock()
	reclaimed := &RangeError{Asked: offset, Oldest: c.committed.Next, Next: c.committed.Next}
	for _, e := range c.state.Index {
		if e.Segment >= first {
			reclaimed.Oldest = e.First
			break
		}
	}
	reclaimed.Oldest = max(reclaimed.Oldest, offset+1)
	return reclaimed
}
