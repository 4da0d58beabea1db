package channel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/walchan/walchan/internal/viewstore"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

const (
	// Changes wait in memory for the changelog. At flushAt bytes they are copied in
	// the background, and at maxPending the next Update does it.
	flushAt    = 128 << 10
	maxPending = 4 << 20
	// snapshotAt is the least changelog that is worth a snapshot. Until it fills a segment,
	// that waits for snapshotDelay, or a busy view would be saved many times a second.
	snapshotAt    = 1 << 20
	snapshotDelay = time.Second
)

// viewChanges is what one transaction does to one view.
type viewChanges struct {
	to      *Attachment
	encoded []byte
	changes []byteRange // in encoded
	entry   viewstore.Entry
	size    int64 // of a SizedView, afterwards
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
	if err := c.admitChanges(d.changes); err != nil {
		return err
	}
	for i := range d.changes {
		v := &d.changes[i]
		changes := v.entry.Changes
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

// admitChanges gives changes their versions, unless they make the views too large.
func (c *Channel) admitChanges(changes []viewChanges) error {
	if len(changes) == 0 {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var total int64
	for i := range changes {
		v := &changes[i]
		v.entry.Changes = replay.Tx{First: v.to.stored.Version, Count: uint32(len(v.changes))}
		v.size = v.to.nextSize()
		total += v.size - v.to.size
	}
	limit := viewShare(c.state.Limits.MaxBytes)
	if total <= 0 || c.state.Limits.MaxBytes <= 0 {
		return nil
	}
	if total > limit {
		return fmt.Errorf("%w: %d more bytes in views, and MaxBytes allows them %d", ErrTooLarge, total, limit)
	}
	for _, a := range c.views {
		total += a.size
	}
	if total > limit {
		return fmt.Errorf("%w: views would hold %d bytes, and MaxBytes allows them %d", ErrFull, total, limit)
	}
	return nil
}

var errSaving = fmt.Errorf("%w until a savepoint ends", wal.ErrNoSpace)

// secure sees to it that the changelog can take n more bytes.
func (a *Attachment) secure(ctx context.Context, n int) error {
	c := a.ch
	limit := c.budget.Load().limits.MaxBytes
	if limit > 0 && int64(n) > limit/16 {
		return fmt.Errorf("%w: %d bytes of changes to a view, and the limit is a sixteenth of MaxBytes", ErrTooLarge, n)
	}
	// A changelog that outran its snapshots would take the room that they need.
	if limit > 0 && a.store.SnapshotDue(viewShare(limit)) {
		if c.saving.Load() { // wait outside the turn
			return &fullError{cause: errSaving}
		}
		if err := a.snapshotInRoom(ctx); err != nil && !lacksSpace(err) {
			return err
		}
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
		err := c.withSpares(func() error { return a.store.MakeRoom(ctx, n) })
		// Two snapshots free all of the changelog but its end.
		for i := 0; i < 2 && lacksSpace(err) && !c.saving.Load() && a.store.SnapshotWouldTrim(); i++ {
			if err = a.Snapshot(ctx); err == nil {
				err = a.store.MakeRoom(ctx, n)
			}
		}
		return err
	})
}

// withSpares calls try, and if that lacks space, again without the log's spare segments.
func (c *Channel) withSpares(try func() error) error {
	if err := try(); !lacksSpace(err) {
		return err
	}
	if err := c.log.Shrink(); err != nil && !lacksSpace(err) {
		return err
	}
	return try()
}

func (a *Attachment) snapshotInRoom(ctx context.Context) error {
	return a.ch.withRoom(ctx, 0, func() error {
		return a.ch.withSpares(func() error { return a.Snapshot(ctx) })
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
		v.entry.MainEnd, a.size = c.appended.End, v.size
		a.store.Add(v.entry)
		for _, change := range v.changes {
			version++
			a.view.Apply(version, v.encoded[change.from:change.to:change.to])
		}
		a.uncommitted = append(a.uncommitted, replay.Bound{End: c.appended.End, Next: version})
		a.commit(c.committed.End)
		if c.opts.SyncInterval > 0 && a.store.Pending() >= flushAt {
			c.syncs.within(0)
		}
	}
	applied = true
}

// onSync starts whatever the main log's sync makes possible. It needs mu.
func (a *Attachment) onSync(synced wal.Position) {
	a.store.Release(synced)
	if a.store.Pending() >= flushAt {
		a.flusher.within(0)
	}
	switch segment := a.ch.viewSegmentSize(); {
	case !a.store.SnapshotDue(min(snapshotAt, segment)):
	case a.store.SnapshotDue(segment):
		a.saver.within(0)
	default:
		a.saver.within(snapshotDelay)
	}
}

func (a *Attachment) flushStep() {
	c := a.ch
	c.mu.Lock()
	a.flusher.armed = false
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
	c := a.ch
	c.mu.Lock()
	a.saver.armed = false
	c.mu.Unlock()
	if !a.store.SnapshotDue(min(snapshotAt, c.viewSegmentSize())) { // another has overtaken it
		return
	}
	if err := a.snapshotInRoom(a.ctx); a.Err() == nil {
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
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.ctx, cancel)()
	began, first := c.host.Now(), a.store.First()
	done := Snapshotted{View: a.stored.Name}
	done.Size, done.Err = a.store.Snapshot(ctx, func() (viewstore.Frozen, error) {
		frozen := a.freeze()
		done.Version = frozen.Version
		return frozen, c.log.Sync(ctx, c.log.End())
	})
	done.Duration = max(c.host.Now().Sub(began), 0)
	c.mu.Lock()
	defer c.mu.Unlock()
	if a.store.First() != first { // otherwise an Update that snapshots for room would wake itself
		c.wakePuts()
	}
	if a.Err() == nil {
		c.notify(done)
	} else if done.Err != nil {
		return a.Err()
	}
	return asFull(done.Err)
}

func (a *Attachment) freeze() viewstore.Frozen {
	a.ch.mu.Lock()
	defer a.ch.mu.Unlock()
	return viewstore.Frozen{Version: a.committed, Write: a.view.Freeze()}
}
