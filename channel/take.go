package channel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/walchan/walchan/internal/spans"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// maxGuess bounds the events that room is made for before they are read.
const maxGuess = 4096

// Take returns the oldest events that are neither acknowledged nor held, limit at
// most, and waits for at least one. Their bytes are the caller's to keep.
//
// It returns a [*GapError] once for events that damage has cost, and the next call
// carries on. It returns [io.EOF] once the channel is sealed and all is acknowledged.
func (c *Consumer) Take(ctx context.Context, limit int) (*Batch, error) {
	b := &Batch{reader: c.reader}
	if err := c.fill(ctx, b, limit, true); err != nil {
		return nil, err
	}
	b.events, b.arena = nil, replay.Arena{} // only Events keeps the bytes alive
	return b, nil
}

// Borrow is Take without allocation: the batch and its bytes are valid only until
// use returns. What use has not acknowledged by then is nacked.
func (c *Consumer) Borrow(ctx context.Context, limit int, use func(*Batch) error) error {
	ch := c.ch
	ch.mu.Lock()
	b := c.spare
	c.spare = nil
	ch.mu.Unlock()
	if b == nil {
		b = &Batch{reader: c.reader}
	}
	defer func() {
		b.arena.Reuse()
		ch.mu.Lock()
		defer ch.mu.Unlock()
		b.giveBack(true)
		c.spare = b
	}()
	if err := c.fill(ctx, b, limit, false); err != nil {
		return err
	}
	return use(b)
}

// lease is a run of offsets that a Take has marked as taken, and has yet to read.
type lease struct {
	spans.Span
	holeEnd uint64 // where the free run that it is the start of ends
	in      replay.Stretch
	limit   replay.Bound
	cursor  *replay.Cursor
}

// fill reads events into an empty batch. It holds the channel's lock only to lease
// offsets and to return those it did not read, never while it reads.
func (c *Consumer) fill(ctx context.Context, b *Batch, limit int, fresh bool) (err error) {
	if limit <= 0 {
		return fmt.Errorf("%w: a batch of %d events", ErrInvalid, limit)
	}
	if err := c.turn.take(ctx, c.ch.done); err != nil {
		return err
	}
	defer c.turn.give()
	var linger <-chan time.Time
	for done := false; !done && err == nil; {
		var l lease
		l, done, err = c.lease(ctx, b, limit)
		switch {
		case done || err != nil:
		case l.Len() > 0:
			if fresh && len(b.events) == 0 {
				n := int(min(l.Len(), maxGuess))
				b.events = slices.Grow(b.events, n)
				b.arena.Expect(n * c.eventSize)
			}
			done, err = c.read(ctx, b, l)
			done = done || len(b.events) == limit
		case len(b.events) == 0:
			linger = nil
			_, err = c.sleep(ctx, nil)
		default:
			if linger == nil {
				linger = time.After(c.opts.Linger)
			}
			done, err = c.sleep(ctx, linger)
		}
	}
	if errors.Is(err, io.EOF) { // the last acknowledgement may be part of an Update
		return c.ch.afterUpdates(ctx, err)
	} else if len(b.events) == 0 {
		return err
	}
	// Whatever stopped the batch short will stop the next Take too.
	b.Events = b.events[:len(b.events):len(b.events)]
	c.eventSize = b.arena.Size()/len(b.events)*17/16 + 1
	return nil
}

// lease takes the next free offsets. If there are none it reports that the batch is
// done, or else enlists the reader to be woken.
func (c *Consumer) lease(ctx context.Context, b *Batch, limit int) (l lease, done bool, err error) {
	ch := c.ch
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if b.epoch != c.epoch {
		b.giveBack(false)
	}
	// After a failed write, what is committed can still be delivered.
	stopped := c.usable()
	if stopped != nil && stopped != ch.failed { //nolint:errorlint // this very error
		return l, false, stopped
	}
	if err := ctx.Err(); err != nil {
		return l, false, err
	}
	hole := c.taken.Hole(0)
	if len(b.events) > 0 && hole.From < b.end {
		return l, true, nil // a nack has come, and a batch is in order
	}
	if l.holeEnd = min(hole.To, ch.committed.Next); hole.From < l.holeEnd {
		l.Span = spans.Span{From: hole.From, To: hole.From + min(l.holeEnd-hole.From, uint64(limit-len(b.events)))}
		if c.cursor == nil {
			c.cursor = replay.NewCursor(ch.segments, ch.envelope)
		}
		l.in, l.limit, l.cursor = ch.locate(l.From), ch.committed, c.cursor
		c.taken.Add(l.Span)
		return l, false, nil
	}
	switch {
	case len(b.events) > 0 && (c.opts.Linger == 0 || ch.sealed):
		return l, true, nil
	case c.finished():
		return l, false, io.EOF
	case stopped == nil && !c.asleep:
		c.asleep, ch.sleepers = true, append(ch.sleepers, c.reader)
	}
	return l, false, stopped
}

func (c *Consumer) sleep(ctx context.Context, linger <-chan time.Time) (timedOut bool, err error) {
	select {
	case <-c.wake:
		return false, nil
	case <-linger:
		return true, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// read adds a lease's events to a batch, and reports whether that is now done.
func (c *Consumer) read(ctx context.Context, b *Batch, l lease) (done bool, err error) {
	had := len(b.events)
	if err = l.cursor.Seek(l.From, l.in, l.limit.End); err == nil {
		done, err = b.readEvents(l, c.opts.MaxBatchBytes)
	}
	got := spans.Span{From: l.From, To: l.From + uint64(len(b.events)-had)}
	current := c.keep(b, l, got)
	switch gap, isGap := errors.AsType[*GapError](err); {
	case !current || errors.Is(err, wal.ErrTrimmed):
		return false, nil // a seek or a drop has overtaken the read
	case isGap && len(b.events) == 0:
		return false, c.reportGap(ctx, b.epoch, spans.Span(*gap), l.holeEnd)
	}
	return done, err
}

func (b *Batch) readEvents(l lease, maxBytes int64) (full bool, err error) {
	for l.cursor.Offset() < l.To && b.size < maxBytes {
		had, want := len(b.events), int(min(l.To-l.cursor.Offset(), maxGuess))
		b.events = slices.Grow(b.events, want)
		n, size, err := l.cursor.Read(b.events[had:had+want], &b.arena, l.limit)
		if err != nil {
			return false, err
		}
		b.events, b.size = b.events[:had+n], b.size+size
	}
	full = b.size >= maxBytes
	for last := len(b.events) - 1; b.size > maxBytes && last > 0; last-- {
		b.events, b.size = b.events[:last], b.size-b.events[last].Size()
	}
	return full, nil
}

// keep gives a batch what was read of a lease, and releases the rest. It reports
// whether the batch is still of the consumer's present epoch.
func (c *Consumer) keep(b *Batch, l lease, got spans.Span) bool {
	c.ch.mu.Lock()
	defer c.ch.mu.Unlock()
	if b.epoch != c.epoch {
		b.giveBack(false)
		return false
	}
	c.release(spans.Span{From: got.To, To: l.To}, false)
	if got.Len() > 0 {
		b.settled.Add(spans.Span{From: b.end, To: got.From})
		b.end = got.To
	}
	if len(c.nacks) > 0 {
		for i := len(b.events) - int(got.Len()); i < len(b.events); i++ {
			b.events[i].Attempt += c.nacks[b.events[i].Offset]
		}
	}
	return true
}

// reportGap records a gap and moves the consumer past its part of it, up to holeEnd,
// so that it hears of it once. It returns nil if the events have been dropped or
// sought past meanwhile.
func (c *Consumer) reportGap(ctx context.Context, epoch uint64, gap spans.Span, holeEnd uint64) error {
	var news error
	err := c.ch.record(ctx, func(ops replay.Ops) (replay.Ops, error) {
		news = nil
		if err := c.usable(); err != nil || epoch != c.epoch || c.taken.Hole(gap.From).From != gap.From {
			return ops, err
		}
		mine := spans.Span{From: gap.From, To: min(gap.To, holeEnd)}
		news = &GapError{From: mine.From, To: mine.To}
		return ops.Append(replay.Op{Kind: replay.OpGap, A: gap.From, B: gap.To}).Append(ackOp(c.reader, mine)), nil
	}, nil)
	if err != nil && !errors.Is(err, ErrOutcomeUnknown) {
		return err
	}
	return news
}
