package replay

import (
	"errors"
	"io"
	"time"

	"github.com/walchan/walchan/internal/envelope"
	"github.com/walchan/walchan/wal"
)

// bisectUntil is the stretch of log that is quicker to read than to search.
const bisectUntil = 32 << 10

// inMemory stands for the position of a transaction that was loaded.
const inMemory wal.Position = 1

// Stretch is the positions from From up to To.
type Stretch struct{ From, To wal.Position }

// Cursor reads events by offset. It is for one goroutine at a time, and needs no
// closing.
type Cursor struct {
	frames   *wal.Reader
	envelope *envelope.Envelope
	offset   uint64 // of the event to return next

	tx     Tx           // the last one read; frames stands just after it
	txAt   wal.Position // 0 if there is none
	time   time.Time
	events decoder // the rest of tx's events, from offset at
	at     uint64
	opened bool   // events is set
	plain  []byte // tx's events, if they had to be unwrapped
}

// NewCursor returns a cursor that reads nothing until [Cursor.Seek]. The envelope
// may be nil if only Seek and [Cursor.Tx] are called.
func NewCursor(log *wal.Dir, e *envelope.Envelope) *Cursor {
	return &Cursor{frames: log.NewReader(0), envelope: e}
}

// Offset returns the offset of the event that Next will return.
func (c *Cursor) Offset() uint64 { return c.offset }

// Seek moves to an offset whose frame starts within a stretch of a log that has
// reached end. Moving on by little costs nothing; otherwise the stretch is
// bisected, since any byte of it leads to a frame and any frame knows its offset.
func (c *Cursor) Seek(offset uint64, in Stretch, end wal.Position) error {
	c.offset = offset
	if c.txAt > inMemory && c.tx.First <= offset {
		if offset < c.tx.End() {
			c.opened = c.opened && c.at <= offset
			return nil
		}
		if here := c.frames.Position(); here >= in.From {
			if in.From = here; offset == c.tx.End() {
				return nil
			}
		}
	}
	for in.To > in.From && in.To-in.From > bisectUntil {
		middle := (in.From + (in.To-in.From)/2) &^ 7
		c.txAt = 0
		if err := c.frames.Find(middle, in.To, end); err != nil {
			return err
		}
		err := io.EOF
		if c.frames.Position() < in.To {
			err = c.nextTx(end)
		}
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return err
		case err != nil || c.tx.First > offset:
			in.To = middle
		case offset < c.tx.End():
			return nil
		default:
			in.From = c.frames.Position()
		}
	}
	c.txAt = 0
	c.frames.MoveTo(in.From)
	return nil
}

// nextTx reads the next transaction. It passes over damage, which shows as a jump
// in offsets.
func (c *Cursor) nextTx(end wal.Position) error {
	for {
		c.txAt, c.opened = 0, false
		f, err := c.frames.Next(end)
		if err == nil && c.tx.decode(f.Payload) == nil {
			c.txAt = f.At
			return nil
		}
		if _, damage := errors.AsType[*wal.DamageError](err); err != nil && !damage {
			return err
		}
	}
}

// Tx returns the transaction that holds the cursor's offset, and its position. It
// is valid until the cursor's next call. The errors are those of Next.
func (c *Cursor) Tx(limit Bound) (*Tx, wal.Position, error) {
	if c.offset >= limit.Next {
		return nil, 0, io.EOF
	}
	for c.txAt == 0 || c.tx.End() <= c.offset {
		if err := c.nextTx(limit.End); errors.Is(err, io.EOF) {
			return nil, 0, c.gapUpTo(limit.Next)
		} else if err != nil {
			return nil, 0, err
		}
	}
	if c.tx.First > c.offset {
		return nil, 0, c.gapUpTo(min(c.tx.First, limit.Next))
	}
	return &c.tx, c.txAt, nil
}

// SkipTx moves past the transaction that Tx has returned.
func (c *Cursor) SkipTx() { c.offset = c.tx.End() }

// Load puts the cursor in a transaction that is in memory and not in the log. It
// must Seek before it reads the log again.
func (c *Cursor) Load(t Tx, offset uint64) {
	c.tx, c.txAt, c.opened, c.offset = t, inMemory, false, offset
}

func (c *Cursor) gapUpTo(offset uint64) error {
	gap := &GapError{From: c.offset, To: offset}
	c.offset = offset
	return gap
}

// Next sets e to the next event below a limit, with its bytes copied into keep, or
// returns [io.EOF]. It reuses e's Headers. After a [*GapError] the cursor stands
// past the gap, and after any other error it has not moved.
func (c *Cursor) Next(e *Event, keep *Arena, limit Bound) error {
	if !c.opened || c.at != c.offset || c.offset >= min(c.tx.End(), limit.Next) {
		if err := c.open(limit); err != nil {
			return err
		}
	}
	raw, keyed := c.events.event()
	raw = keep.keep(raw)
	if !keyed {
		e.Key, e.Headers, e.Body = nil, e.Headers[:0], raw
	}
	if c.events.bad || keyed && !e.decodeKeyed(raw) {
		c.opened = false
		return c.gapUpTo(min(c.tx.End(), limit.Next))
	}
	e.Offset, e.Time, e.Attempt, e.run = c.offset, c.time, 1, c.tx.Run
	c.offset++
	c.at++
	return nil
}

// open sets events to start at the cursor's offset.
func (c *Cursor) open(limit Bound) error {
	if _, _, err := c.Tx(limit); err != nil {
		return err
	}
	if !c.opened {
		c.events, c.at, c.time = decoder{rest: c.tx.Body}, c.tx.First, time.Unix(0, c.tx.Time)
		if cap(c.plain) > maxKept {
			c.plain = nil
		}
		if c.tx.Wrapped {
			var err error
			c.plain, err = c.envelope.Unwrap(c.plain[:0], c.tx.Body, MaxEncodedSize)
			if _, needsKey := errors.AsType[*envelope.KeyError](err); needsKey {
				return err
			}
			c.events = decoder{rest: c.plain, bad: err != nil}
		}
		c.opened = true
	}
	for ; c.at < c.offset && !c.events.bad; c.at++ {
		c.events.event()
	}
	return nil
}
