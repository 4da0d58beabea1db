package channel

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// Startpoint says where reading starts. The zero value is the oldest event kept.
type Startpoint struct {
	kind   startKind
	offset uint64
	time   int64 // in Unix nanoseconds
}

type startKind uint8

const (
	atDefault startKind = iota
	atOldest
	atUpcoming
	atOffset
	atTime
	notBefore // an offset, or the oldest if that has been reclaimed
)

// AtOldest starts at the oldest event kept.
func AtOldest() Startpoint { return Startpoint{kind: atOldest} }

// AtUpcoming starts at the next event to be put.
func AtUpcoming() Startpoint { return Startpoint{kind: atUpcoming} }

// AtOffset starts at an offset. One that is reclaimed, or past the next to be put,
// is a [*RangeError].
func AtOffset(offset uint64) Startpoint { return Startpoint{kind: atOffset, offset: offset} }

// AtTime starts at the first event whose time is t or later, or else as AtUpcoming.
func AtTime(t time.Time) Startpoint {
	// Sub saturates, where UnixNano is undefined for a distant time.
	return Startpoint{kind: atTime, time: max(int64(t.Sub(time.Unix(0, 0))), math.MinInt64+1)}
}

// Seek makes the consumer start again: all before the startpoint counts as
// acknowledged, and nothing from there on. The startpoint is resolved to an offset
// and stored before Seek returns. Batches taken earlier fail with [ErrFenced].
func (c *Consumer) Seek(ctx context.Context, to Startpoint) error {
	ch := c.ch
	to, err := ch.narrow(to)
	if err != nil {
		return err
	}
	return ch.administer(ctx, func(ops replay.Ops) (replay.Ops, error) {
		if err := c.usable(); err != nil {
			return nil, err
		}
		offset, err := ch.resolve(to, ch.state.Next)
		return ops.Append(replay.Op{Kind: replay.OpSeek, ID: c.stored.ID, A: offset}), err
	})
}

// Resolve returns the offset that a startpoint stands for now.
func (c *Channel) Resolve(start Startpoint) (uint64, error) {
	start, err := c.narrow(start)
	if err != nil {
		return 0, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.resolve(start, c.committed.Next)
}

// narrow does the reading that a time needs, so that resolve needs none.
func (c *Channel) narrow(start Startpoint) (Startpoint, error) {
	if start.kind != atTime {
		return start, nil
	}
	for {
		c.mu.Lock()
		limit, err := c.committed, c.readable()
		from := limit.Next
		for _, e := range c.state.Index {
			if e.Newest >= start.time {
				from = max(e.First, c.state.Oldest)
				break
			}
		}
		c.mu.Unlock()
		if err != nil {
			return start, err
		}
		found := Startpoint{kind: notBefore, offset: limit.Next}
		err = c.eachTx(from, limit, func(tx *replay.Tx) bool {
			if tx.Time >= start.time {
				found.offset = tx.First
			}
			return tx.Time < start.time
		})
		if c.opts.ReadOnly || !errors.Is(err, wal.ErrTrimmed) {
			return found, c.asReclaimed(err, from)
		}
	}
}

// resolve needs mu, and a startpoint that narrow has returned.
func (c *Channel) resolve(start Startpoint, next uint64) (uint64, error) {
	if err := c.readable(); err != nil {
		return 0, err
	}
	switch start.kind {
	case atUpcoming:
		return next, nil
	case atOffset:
		if start.offset < c.state.Oldest || start.offset > next {
			return 0, c.outOfRange(start.offset)
		}
	}
	return max(start.offset, c.state.Oldest), nil
}

// outOfRange needs mu.
func (c *Channel) outOfRange(offset uint64) error {
	return &RangeError{Asked: offset, Oldest: c.state.Oldest, Next: c.committed.Next}
}
