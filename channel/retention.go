package channel

import (
	"errors"
	"io"
	"math"
	"time"

	"github.com/walchan/walchan/replay"
)

// expiryGrain keeps a steady stream from being trimmed an event at a time.
const expiryGrain = 50 * time.Millisecond

// verdict is what the limits on age and bytes say of the events kept.
type verdict struct {
	from    uint64 // retention keeps the events from here on
	expired uint64 // MaxAge drops the events below here
	aged    bool   // the passing of time, and not traffic, has released events
}

// retention judges the events, and has reclaim run again when time will change that.
func (c *Channel) retention() (v verdict, err error) {
	c.mu.Lock()
	limits, oldest := c.state.Limits, c.state.Oldest
	c.upkeep.expiryDue = false
	v.from = math.MaxUint64
	if limits.RetainBytes > 0 {
		v.from = c.newestBytes(limits.RetainBytes)
	}
	c.mu.Unlock()

	if limits.RetainAge > 0 {
		young, err := c.expire(limits.RetainAge, max(limits.RetainAge/64, idleAfter))
		if err != nil {
			return v, err
		}
		if v.aged = young > oldest; limits.RetainBytes <= 0 || young > v.from {
			v.from = young
		}
	}
	if c.opts.MaxAge > 0 {
		v.expired, err = c.expire(c.opts.MaxAge, max(c.opts.MaxAge/1024, expiryGrain))
	}
	return v, err
}

// newestBytes returns the offset from which the log holds n bytes. It needs mu.
func (c *Channel) newestBytes(n int64) uint64 {
	from := c.state.Oldest
	for _, e := range c.state.Index {
		if int64(c.appended.End-e.Segment) < n {
			break
		}
		from = e.First
	}
	return from
}

// expire returns the offset below which events are older than age, and schedules the
// next look, no sooner than grain.
//
// A time in the future says that the clock was wrong then, or is now. Such an event
// expires with the first that follows it, so that it neither goes early nor holds
// back the rest.
func (c *Channel) expire(age, grain time.Duration) (below uint64, err error) {
	c.mu.Lock()
	now := c.host.Now()
	present, cutoff := now.UnixNano(), now.Add(-age).UnixNano()
	below, end := c.state.Oldest, c.appended.Next
	search := replay.Bound{}
	from := below
	for i, e := range c.state.Index {
		next := c.committed.Next
		if i+1 < len(c.state.Index) {
			next = min(next, c.state.Index[i+1].First)
		}
		if e.Newest > cutoff && e.Newest <= present {
			from, search = max(e.First, below), replay.Bound{End: c.committed.End, Next: next}
			break
		} else if e.Newest <= cutoff && next > e.First {
			below = max(below, next)
		}
	}
	c.mu.Unlock()

	wait := age
	err = c.eachTx(from, search, func(tx *replay.Tx) bool {
		if tx.Time <= cutoff {
			below = tx.End()
			return true
		}
		wait = min(time.Duration(tx.Time-cutoff), age)
		return false
	})
	if below < end {
		c.upkeep.reclaim.Within(max(wait, grain))
	}
	return below, err
}

// eachTx visits the transactions that put the events from an offset up to a limit,
// until visit returns false. It passes over gaps, and needs no key.
func (c *Channel) eachTx(from uint64, limit replay.Bound, visit func(*replay.Tx) bool) error {
	if from >= limit.Next {
		return nil
	}
	cursor := c.borrowCursor()
	defer c.cursors.Put(cursor)
	c.mu.Lock()
	in := c.locate(from)
	c.mu.Unlock()
	err := cursor.Seek(from, in, max(limit.End, in.To))
	for err == nil {
		var tx *replay.Tx
		if tx, _, err = cursor.Tx(limit); err == nil {
			if !visit(tx) {
				return nil
			}
			cursor.SkipTx()
		} else if _, gap := errors.AsType[*GapError](err); gap {
			err = nil
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
