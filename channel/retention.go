package channel

import (
	"errors"
	"io"
	"math"
	"time"

	"github.com/walchan/walchan/internal/spans"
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
	now := c.host.Now()
	present, cutoff := now.UnixNano(), now.Add(-age).UnixNano()
	c.mu.Lock()
	below, mixed := c.expiredSegments(cutoff, present)
	limit, end := c.committed, c.appended.Next
	c.mu.Unlock()

	wait := age
	for _, segment := range mixed {
		err = errors.Join(err, c.eachTx(max(segment.From, below), limit, func(tx *replay.Tx) bool {
			young := tx.Time > cutoff && tx.Time <= present
			if young {
				wait = time.Duration(tx.Time - cutoff)
			} else if tx.Time <= cutoff {
				below = tx.End()
			}
			return !young && tx.End() < segment.To
		}))
		if wait < age {
			break
		}
	}
	if below < end {
		c.upkeep.reclaim.Within(max(wait, grain))
	}
	return below, err
}

// expiredSegments returns the offset below which the index alone shows events to be
// from cutoff or earlier, and the offsets of the segments in which more may be: the
// first after that, and the first with a young event. It needs mu.
func (c *Channel) expiredSegments(cutoff, present int64) (below uint64, mixed []spans.Span) {
	index := c.state.Index
	below = c.state.Oldest
	for i, e := range index {
		offsets := spans.Span{From: e.First, To: c.committed.Next}
		if i+1 < len(index) {
			offsets.To = min(offsets.To, index[i+1].First)
		}
		switch {
		case offsets.Len() == 0:
		case e.Newest <= cutoff:
			below, mixed = max(below, offsets.To), nil
		case e.Newest <= present:
			return below, append(mixed, offsets)
		case mixed == nil:
			mixed = append(mixed, offsets)
		}
	}
	return below, mixed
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
