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

// markEvery bounds the events to pass over on a jump within a transaction, as after a nack.
const markEvery = 64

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
	events []byte // the rest of tx's events, from offset at
	at     uint64
	marks  [][]byte // tx's events from each markEvery-th on, as far as has been needed
	opened bool     // events is set
	plain  []byte   // tx's events, if they had to be unwrapped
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
			return nil
		}
		if in.From = max(in.From, c.frames.Position()); offset == c.tx.End() {
			c.frames.MoveTo(in.From) // the segment that it stood in may be gone
			return nil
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
	// A frame that claims offsets past the limit is wrong, whatever its checksum says.
	for c.txAt == 0 || c.tx.End() <= c.offset || c.tx.End() > limit.Next {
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

// Next is Read for one event.
func (c *Cursor) Next(e *Event, keep *Arena, limit Bound) error {
	one := [1]Event{*e}
	_, _, err := c.Read(one[:], keep, limit)
	*e = one[0]
	return err
}

// Read fills the start of events from one transaction below a limit, or returns
// [io.EOF]. It copies their bytes into keep, reuses their Headers, and returns how
// many it has read and their size. After a [*GapError] the cursor stands past the gap,
// and after any other error it has not moved.
func (c *Cursor) Read(events []Event, keep *Arena, limit Bound) (n int, size int64, err error) {
	if !c.opened || c.at != c.offset || c.offset >= min(c.tx.End(), limit.Next) {
		if err := c.open(limit); err != nil {
			return 0, 0, err
		}
	}
	events = events[:min(uint64(len(events)), min(c.tx.End(), limit.Next)-c.offset)]
	raw := c.events
	if c.offset+uint64(len(events)) < c.tx.End() || len(raw) > 4*maxChunk {
		events, raw = c.measure(events)
	}
	n, size, used := c.decode(events, keep.keep(raw))
	if n == 0 {
		c.opened = false
		return 0, 0, c.gapUpTo(min(c.tx.End(), limit.Next))
	}
	c.events = c.events[used:]
	c.offset += uint64(n)
	c.at = c.offset
	return n, size, nil
}

// decode fills events from their encoding, as far as that is well formed. It returns
// how many it has filled, their size, and the bytes that they took.
func (c *Cursor) decode(events []Event, b []byte) (n int, size int64, used int) {
	for ; n < len(events); n++ {
		e := &events[n]
		if from, to := plainEvent(b, used); to > 0 {
			e.Key, e.Headers, e.Body = nil, e.Headers[:0], b[from:to:to]
			size, used = size+int64(to-from), to
		} else if rest, ok := e.decode(b[used:]); ok {
			size, used = size+e.Size(), len(b)-len(rest)
		} else {
			break
		}
		e.Offset, e.Time, e.Attempt, e.run = c.offset+uint64(n), c.time, 1, c.tx.Run
	}
	return n, size, used
}

// measure shortens a read to about one chunk of an arena, and returns its bytes.
func (c *Cursor) measure(events []Event) ([]Event, []byte) {
	all := c.events
	n, rest := 0, all
	for ; n < len(events); n++ {
		_, _, after, ok := splitEvent(rest)
		if !ok || n > 0 && len(all)-len(after) > maxChunk {
			break
		}
		rest = after
	}
	return events[:n], all[:len(all)-len(rest)]
}

// open sets events to start at the cursor's offset.
func (c *Cursor) open(limit Bound) error {
	if _, _, err := c.Tx(limit); err != nil {
		return err
	}
	if !c.opened {
		c.events, c.at, c.time = c.tx.Body, c.tx.First, time.Unix(0, c.tx.Time)
		if cap(c.plain) > maxKept {
			c.plain = nil
		}
		if c.tx.Wrapped {
			var err error
			c.plain, err = c.envelope.Unwrap(c.plain[:0], c.tx.Body, MaxEncodedSize)
			if _, needsKey := errors.AsType[*envelope.KeyError](err); needsKey {
				return err
			}
			c.events = c.plain // empty, and so a gap, if it is malformed
		}
		clear(c.marks)
		c.opened, c.marks = true, append(c.marks[:0], c.events)
	}
	if c.offset < c.at || c.offset > c.at+markEvery {
		mark := int((c.offset - c.tx.First) / markEvery)
		for len(c.marks) <= mark {
			c.marks = append(c.marks, skipEvents(c.marks[len(c.marks)-1], markEvery))
		}
		c.events, c.at = c.marks[mark], c.tx.First+uint64(mark)*markEvery
	}
	c.events, c.at = skipEvents(c.events, c.offset-c.at), c.offset
	return nil
}

func skipEvents(events []byte, n uint64) []byte {
	for ; n > 0 && len(events) > 0; n-- {
		_, _, events, _ = splitEvent(events)
	}
	return events
}
