package channel

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// Put stores events, all or none, and returns the first one's offset once they are
// committed. It keeps no reference to them.
func (c *Channel) Put(ctx context.Context, events ...Event) (first uint64, err error) {
	commit, err := c.put(ctx, events, false)
	if err == nil {
		err = commit.Wait(ctx)
	}
	return commit.First, err
}

// PutAsync is Put without the wait for the disk. Events get their offsets in call
// order, and share a sync with whatever else is pending. It does wait when the
// channel is full, and when four segments' worth is unsynced.
func (c *Channel) PutAsync(ctx context.Context, events ...Event) (Commit, error) {
	return c.put(ctx, events, true)
}

func (c *Channel) put(ctx context.Context, events []Event, async bool) (Commit, error) {
	d := newDraft()
	defer d.recycle()
	if err := d.add(events); err != nil {
		return Commit{}, err
	}
	d.wrap(c)
	for {
		commit, err := c.submit(ctx, d, async)
		if err == nil {
			return commit, nil
		}
		if err := c.awaitRoom(ctx, err); err != nil {
			return Commit{}, err
		}
	}
}

// draft is a transaction being built, outside the channel's lock.
type draft struct {
	tx      replay.Tx
	size    int64 // what counts towards MaxTxSize
	added   int   // the bytes that admit added at the last try
	events  []byte
	wrapped []byte
	claims  []claim
	changes []viewChanges
	update  bool
	acks    bool
}

// maxPooled keeps one huge transaction from holding its buffers for good.
const maxPooled = 4 << 20

var drafts = sync.Pool{New: func() any { return new(draft) }}

func newDraft() *draft { return drafts.Get().(*draft) }

func (d *draft) recycle() {
	if d.size > maxPooled || cap(d.events)+cap(d.wrapped)+cap(d.tx.Ops) > maxPooled {
		return
	}
	clear(d.claims)
	for i := range d.changes {
		v := &d.changes[i]
		*v = viewChanges{encoded: v.encoded[:0], changes: v.changes[:0]}
	}
	// In two steps: one literal is built on the stack and copied, which stalls a small put.
	ops, events, wrapped, claims, changes := d.tx.Ops[:0], d.events[:0], d.wrapped, d.claims[:0], d.changes[:0]
	*d = draft{}
	d.tx.Ops, d.events, d.wrapped, d.claims, d.changes = ops, events, wrapped, claims, changes
	drafts.Put(d)
}

// grow counts bytes towards the limit, before anything is copied.
func (d *draft) grow(n int64) error {
	if d.size += n; d.size > MaxTxSize {
		return fmt.Errorf("%w: a transaction of %d bytes, and the limit is %d", ErrTooLarge, d.size, MaxTxSize)
	}
	return nil
}

var errTooManyParts = fmt.Errorf("%w: a transaction's encoding exceeds %d bytes", ErrTooLarge, replay.MaxEncodedSize)

func (d *draft) add(events []Event) error {
	var size int64
	for i := range events {
		size += events[i].Size()
	}
	if err := d.grow(size); err != nil {
		return err
	}
	if size > maxPooled {
		d.events = append(make([]byte, 0, len(d.events)+int(size)+4*len(events)), d.events...)
	}
	for i := range events {
		if d.events = replay.AppendEvent(d.events, &events[i]); len(d.events) > replay.MaxEncodedSize {
			return errTooManyParts
		}
	}
	d.tx.Count += uint32(len(events))
	return nil
}

// wrap compresses and encrypts the events, and so finishes the draft.
func (d *draft) wrap(c *Channel) {
	d.tx.Body = d.events
	if d.tx.Count == 0 {
		return
	}
	if d.wrapped, d.tx.Wrapped = c.envelope.Wrap(d.wrapped[:0], d.events); d.tx.Wrapped {
		d.tx.Body = d.wrapped
	}
}

func (d *draft) frameSize() int { return wal.FrameSize(d.tx.Size() + d.added) }

// priority lets a transaction use the reserve if it may free room, or adds no event.
func (d *draft) priority() wal.Priority {
	if d.acks || d.tx.Count == 0 {
		return wal.Urgent
	}
	return wal.Ordinary
}

// submit appends a draft. It does the disk work that this needs, and frees what can
// be freed, but does not wait for consumers: then it returns a [*fullError].
func (c *Channel) submit(ctx context.Context, d *draft, async bool) (Commit, error) {
	for {
		if err := ctx.Err(); err != nil {
			return Commit{}, errors.Join(c.checkWritable(context.Background()), err)
		}
		commit, err := c.tryCommit(d, async)
		if err == nil || !errors.Is(err, wal.ErrNotReady) {
			return commit, err
		}
		if err := c.makeRoom(ctx, d); err != nil {
			return Commit{}, err
		}
	}
}

// tryCommit appends a draft if that needs no wait.
func (c *Channel) tryCommit(d *draft, async bool) (Commit, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.writable(); err != nil {
		return Commit{}, err
	}
	commit := Commit{First: c.state.Next, ch: c, lazy: async && c.opts.AsyncDelay > 0}
	if d.tx.Count == 0 && len(d.tx.Ops) == 0 {
		commit.end, commit.lazy = c.lastUpdate, false
		return commit, nil
	}
	if err := settle(d.claims); err != nil {
		return Commit{}, err
	}
	tx := d.tx
	err := c.admit(d, &tx)
	if d.added = tx.Size() - d.tx.Size(); err == nil {
		err = c.append(&tx, d.priority())
	}
	if err != nil {
		unsettle(d.claims)
		return Commit{}, err
	}
	commit.end = c.appended.End
	if d.update {
		c.lastUpdate = commit.end
		c.applyChanges(d.changes)
	}
	c.scheduleSync(&tx, async)
	return commit, nil
}
