package otel

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/walchan/walchan/channel"
)

// requeue follows the queue through its start, when it deletes the items that were
// in flight, in one batch, and then adds each again under a new key.
type requeue struct {
	// What the last batch of deletes entitles the next ones to add, room or not.
	items int
	bytes int64

	started bool // a batch has written since Open
	// originals are the deletes of a queue's first batch. They are held, with their
	// values intact, until the copies are stored: a crash between loses nothing.
	originals map[string]slot
	unclaimed map[digest][]string // their keys by their values
}

type digest = [sha256.Size]byte

// awaited reports whether some of the originals have yet to be added again.
func (r *requeue) awaited() bool { return len(r.originals) > 0 && r.items > 0 }

// growth is the values that a batch stores.
type growth struct {
	items int   // those that need room
	bytes int64 // the cost of them all
}

// All methods need c.mu.

// apply routes a batch's writes by what they may do when there is no room.
func (c *client) apply(writes []write) error {
	if len(writes) == 0 {
		return nil
	}
	defer c.scheduleUpkeep()
	r := &c.requeue
	first := !r.started
	r.started = true
	grows, err := c.growthOf(writes)
	if err != nil {
		return err
	}
	full := c.room.take(grows.bytes) // what is never refused counts too
	if grows.items > 0 && grows.items <= r.items && grows.bytes <= r.bytes {
		r.items, r.bytes = r.items-grows.items, r.bytes-grows.bytes
		return c.addAgain(writes)
	}
	r.items, r.bytes = 0, 0
	if allDeletes(writes) {
		return c.deleteAll(writes, first && c.isQueue())
	}
	if allLazy(writes) {
		return c.writeOrHold(writes)
	}
	if full != nil && grows.items > 0 {
		return full
	}
	if err := c.flush(); err != nil {
		return err
	}
	return c.store.write(writes)
}

// growthOf leaves out the queue's metadata. A value needs no room if it replaces
// one, and is small or no longer than that.
func (c *client) growthOf(writes []write) (g growth, err error) {
	for _, w := range writes {
		if w.lazy() {
			continue
		}
		old, found, err := c.store.find(w.key)
		if err != nil {
			return g, err
		}
		size := int64(len(w.value))
		g.bytes += slot{size: size}.cost(w.key)
		if !found || c.held.writes[w.key].deleted || size > max(old.size, maxInline) {
			g.items++
		}
	}
	return g, nil
}

// deleteAll deletes keys, and entitles the next batches to add as many.
func (c *client) deleteAll(writes []write, atStart bool) error {
	r := &c.requeue
	if atStart {
		r.originals = map[string]slot{}
	}
	for _, w := range writes {
		at, found, err := c.store.find(w.key)
		if err != nil {
			return err
		}
		if !found || c.held.writes[w.key].deleted {
			continue
		}
		// An item is encoded afresh, maybe by a later Collector.
		r.items, r.bytes = r.items+1, r.bytes+at.cost(w.key)*5/4
		if atStart {
			r.originals[w.key] = at
			c.held.add(w)
		}
	}
	if atStart {
		return nil
	}
	return c.writeOrHold(writes)
}

// addAgain stores what takes the place of deleted items. A copy commits with the
// delete of its original. On a volume without a free byte it is held in memory, and
// the original stays on disk.
func (c *client) addAgain(writes []write) error {
	r := &c.requeue
	if len(r.originals) == 0 {
		if err := c.flush(); err != nil {
			return err
		}
		return c.store.write(writes)
	}
	swap, allCopies := writeSet{}, true
	for _, w := range writes {
		if swap[w.key] = w; w.lazy() {
			continue
		}
		key, found := c.claimOriginal(w.value)
		if _, rewritten := swap[key]; found && !rewritten {
			swap[key] = write{key: key, deleted: true}
		}
		allCopies = allCopies && found
	}
	err := c.store.write(swap.sorted())
	if err == nil {
		for key := range swap {
			delete(r.originals, key)
			delete(c.held.writes, key)
		}
	}
	if !errors.Is(err, channel.ErrFull) {
		return err
	}
	for _, w := range writes {
		c.held.add(w)
	}
	if !allCopies {
		// If the queue is adding it again, it ignores the error and still sends the
		// item. If this is a new request, its sender must not count on it.
		return fmt.Errorf("%w: the value is in memory only: %w", channel.ErrOutcomeUnknown, err)
	}
	return nil
}

// claimOriginal returns the key of an original that has a value, once.
func (c *client) claimOriginal(value []byte) (key string, found bool) {
	r := &c.requeue
	if r.unclaimed == nil {
		r.unclaimed = map[digest][]string{}
		for key, at := range r.originals {
			if stored, err := c.store.read(key, at); err == nil {
				sum := sha256.Sum256(stored)
				r.unclaimed[sum] = append(r.unclaimed[sum], key)
			}
		}
	}
	sum := sha256.Sum256(value)
	keys := r.unclaimed[sum]
	if len(keys) == 0 {
		return "", false
	}
	r.unclaimed[sum] = keys[1:]
	_, found = r.originals[keys[0]] // unless it has been written since
	return keys[0], found
}
