package otel

import (
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/walchan/walchan/channel"
)

// flushDeletes is how many held deletes go in one transaction.
const flushDeletes = 1024

// held is the writes that reads see but the store lacks. They gather when others
// have taken the volume's last byte, and let the queue drain all the same.
//
// Invariants:
//  1. Losing them to a crash loses no accepted item.
//  2. A deleted key's event is released at once, unless it is an original: that
//     is what brings the room back.
//  3. No new item is stored before they are.
type held struct {
	writes writeSet
	stuck  bool // the store has had no room, so only upkeep and new items try again
}

func (h *held) add(w write) {
	if h.writes == nil {
		h.writes = writeSet{}
	}
	w.value = w.result()
	h.writes[w.key] = w
}

// noRoom reports whether held writes must stay so. Too many become fewer as the
// queue drains.
func noRoom(err error) bool {
	return errors.Is(err, channel.ErrFull) || errors.Is(err, channel.ErrTooLarge)
}

// All methods need c.mu.

// writeOrHold applies lazy writes, and never fails for lack of room.
func (c *client) writeOrHold(writes []write) error {
	if len(c.held.writes) > 0 && !c.held.stuck {
		if err := c.tryFlush(); err != nil {
			return err
		}
	}
	if len(c.held.writes) == 0 {
		err := c.store.write(writes)
		if !errors.Is(err, channel.ErrFull) {
			return err
		}
		c.noteStuck(err)
	}
	for _, w := range writes {
		again := c.held.writes[w.key].deleted
		if c.held.add(w); !w.deleted || again {
			continue
		}
		if err := c.store.release(w.key); err != nil && !errors.Is(err, channel.ErrFull) {
			return err
		}
	}
	return nil
}

func (c *client) noteStuck(cause error) {
	if !c.held.stuck {
		c.held.stuck = true
		c.env.logger.Warn("The volume is full: the queue's progress is kept in memory until there is room", zap.Error(cause))
	}
}

// tryFlush is flush for a caller that can do without.
func (c *client) tryFlush() error {
	if err := c.flush(); !noRoom(err) {
		return err
	}
	return nil
}

// flush moves the held writes to the store.
func (c *client) flush() error {
	if len(c.held.writes) == 0 {
		return nil
	}
	err := c.flushInOrder()
	if noRoom(err) {
		c.noteStuck(err)
	} else if err == nil {
		c.held = held{}
	}
	return err
}

func (c *client) flushInOrder() error {
	// The copies, the metadata that lists them and the end of their originals are
	// one transaction. The other deletes can come at any time.
	var together, deletes []write
	for _, w := range c.held.writes.sorted() {
		if _, original := c.requeue.originals[w.key]; w.deleted && !original {
			deletes = append(deletes, w)
		} else {
			together = append(together, w)
		}
	}
	err := c.store.write(together)
	if noRoom(err) && allLazy(together) {
		// No copy depends on the originals now, and they may pin all the disk.
		return errors.Join(err, c.releaseOriginals())
	} else if err != nil {
		return err
	}
	c.requeue.originals = nil
	c.forget(together)
	for some := range slices.Chunk(deletes, flushDeletes) {
		if err := c.store.write(some); err != nil {
			return err
		}
		c.forget(some)
	}
	return nil
}

func (c *client) releaseOriginals() error {
	for key := range c.requeue.originals {
		if !c.held.writes[key].deleted {
			continue
		}
		if err := c.store.release(key); err != nil {
			return err
		}
	}
	c.requeue.originals = nil
	return nil
}

// forget drops the held writes that stored ones have replaced.
func (c *client) forget(stored []write) {
	for _, w := range stored {
		delete(c.held.writes, w.key)
	}
}
