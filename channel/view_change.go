package channel

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/walchan/walchan/internal/viewstore"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

const (
	// Changes wait in memory for the changelog. At flushAt bytes they are copied in
	// the background, and at maxPending the next Update does it.
	flushAt    = 128 << 10
	maxPending = 4 << 20
	// snapshotAt is the least changelog that is worth a snapshot.
	snapshotAt = 1 << 20
)

// viewChanges is what one transaction does to one view.
type viewChanges struct {
	to      *Attachment
	encoded []byte
	changes []byteRange // in encoded
	entry   viewstore.Entry
}

type byteRange struct{ from, to int }

// Uses fails the transaction unless a view is attached to its channel. A view calls
// it before it shows the transaction anything uncommitted.
func (tx *Tx) Uses(a *Attachment) error {
	if a == nil || a.ch != tx.ch {
		return tx.Abort(errOtherChannel)
	}
	return tx.Abort(a.Err())
}

// Change adds a change to a view. It copies the bytes at once. The view's Apply gets
// them if, and when, the transaction is appended.
func (tx *Tx) Change(a *Attachment, change []byte) error {
	if err := tx.Uses(a); err != nil {
		return err
	}
	d := tx.draft
	if err := d.grow(int64(len(change))); err != nil {
		return tx.Abort(err)
	}
	i := slices.IndexFunc(d.changes, func(v viewChanges) bool { return v.to == a })
	if i < 0 {
		i, d.changes = len(d.changes), slices.Grow(d.changes, 1)[:len(d.changes)+1]
		d.changes[i].to = a
	}
	v := &d.changes[i]
	if v.encoded = replay.AppendEvent(v.encoded, &Event{Body: change}); len(v.encoded) > replay.MaxEncodedSize {
		return tx.Abort(errTooManyParts)
	}
	v.changes = append(v.changes, byteRange{len(v.encoded) - len(change), len(v.encoded)})
	return nil
}

// sealChanges turns a draft's changes into operations, and secures their room in the
// changelogs. It needs the turn, which keeps the views' versions still.
func (c *Channel) sealChanges(ctx context.Context, d *draft) error {
	for i := range d.changes {
		v := &d.changes[i]
		c.mu.Lock()
		changes := replay.Tx{First: v.to.stored.Version, Count: uint32(len(v.changes))}
		c.mu.Unlock()
		payload := make([]byte, replay.TxHeaderSize, replay.TxHeaderSize+len(v.encoded))
		if payload, changes.Wrapped = c.envelope.Wrap(payload, v.encoded); !changes.Wrapped {
			payload = append(payload, v.encoded...)
		}
		changes.AppendHeader(payload[:0])
		changes.Body = payload[replay.TxHeaderSize:]
		v.entry = viewstore.Entry{Payload: payload, Changes: changes}
		d.tx.Ops = d.tx.Ops.Append(replay.Op{Kind: replay.OpChange, ID: v.to.stored.ID, Data: payload})
		if err := v.to.secure(ctx, len(payload)); err != nil {
			return err
		}
	}
	return nil
}

// secure sees to it that the changelog can take n more bytes.
func (a *Attachment) secure(ctx context.Context, n int) error {
	c := a.ch
	if limit := c.budget.Load().limits.MaxBytes; limit > 0 && int64(n) > limit/16 {
		return fmt.Errorf("%w: %d bytes of changes to a view, and the limit is a sixteenth of MaxBytes", ErrTooLarge, n)
	}
	if a.store.Pending() < maxPending && a.store.HasRoom(n) {
		return nil
	}
	if err := c.log.Sync(ctx, c.log.End()); err != nil {
		return err
	}
	return c.withRoom(ctx, n, func() error {
		if err := a.store.Flush(ctx); err != nil {
			return err
		}
		err := a.store.MakeRoom(ctx, n)
		// Two snapshots free all of the changelog but its end.
		for i := 0; i < 2 && lacksSpace(err) && a.store.SnapshotWouldTrim(); i++ {
			if err = a.Snapshot(ctx); err == nil {
				err = a.store.MakeRoom(ctx, n)
			}
		}
		return err
	})
}

// applyChanges hands the changes of the frame just appended to their views. It needs mu.
func (c *Channel) applyChanges(changes []viewChanges) {
	applied := false
	defer func() {
		if !applied {
			c.fail(fmt.Errorf("%w: a view panicked, and no longer matches the log", ErrFailed))
		}
	}()
	for i := range changes {
		v := &changes[i]
		a, version := v.to, v.entry.Changes.First
		v.entry.MainEnd = c.appended.End
		a.store.Add(v.entry)
		for _, change := range v.changes {
			version++
			a.view.Apply(version, v.encoded[change.from:change.to:change.to])
		}
		a.uncommitted = append(a.uncommitted, replay.Bound{End: c.appended.End, Next: version})
		a.commit(c.committed.End)
		if c.opts.SyncInterval > 0 && a.store.Pending() >= flushAt {
			c.syncWithin(0)
		}
	}
	applied = true
}

// onSync starts whatever the main log's sync makes possible. It needs mu.
func (a *Attachment) onSync(synced wal.Position) {
	a.store.Release(synced)
	if !a.flushDue && a.store.Pending() >= flushAt {
		a.flushDue = true
		a.flusher.Within(0)
	}
	if !a.saveDue && a.store.SnapshotDue(min(snapshotAt, a.ch.viewSegmentSize())) {
		a.saveDue = true
		a.saver.Within(0)
	}
}

func (a *Attachment) flushStep() {
	c := a.ch
	c.mu.Lock()
	a.flushDue = false
	c.mu.Unlock()
	c.noteBackground(a.store.Flush(context.Background()))
}

// syncViews puts the changes that the main log has synced beyond its need. Only then
// may a checkpoint, after which replay would not find them, be written.
func (c *Channel) syncViews(ctx context.Context) error {
	for _, a := range c.attached() {
		if err := a.store.Sync(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (a *Attachment) saveStep() {
	err := a.Snapshot(a.ctx)
	c := a.ch
	c.mu.Lock()
	a.saveDue = false
	c.mu.Unlock()
	if a.Err() == nil {
		c.noteBackground(err)
	}
}

// Snapshot saves the view whole, as happens by itself whenever its changelog has
// outgrown the last snapshot. Transactions carry on meanwhile.
func (a *Attachment) Snapshot(ctx context.Context) error {
	c := a.ch
	if err := errors.Join(a.Err(), c.checkWritable(ctx)); err != nil {
		return err
	}
	began := c.host.Now()
	done := Snapshotted{View: a.stored.Name}
	done.Size, done.Err = a.store.Snapshot(ctx, func() (viewstore.Frozen, error) {
		frozen := a.freeze()
		done.Version = frozen.Version
		return frozen, c.log.Sync(ctx, c.log.End())
	})
	done.Duration = max(c.host.Now().Sub(began), 0)
	c.mu.Lock()
	defer c.mu.Unlock()
	if a.Err() == nil {
		c.notify(done)
		c.wakePuts()
	}
	return asFull(done.Err)
}

func (a *Attachment) freeze() viewstore.Frozen {
	a.ch.mu.Lock()
	defer a.ch.mu.Unlock()
	return viewstore.Frozen{Version: a.committed, Write: a.view.Freeze()}
}
