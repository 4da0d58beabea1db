package channel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/walchan/walchan/internal/viewstore"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// The errors of views, for [errors.Is].
var (
	// ErrAttached is a view that is attached already.
	ErrAttached = errors.New("view is already attached")
	// ErrViewDamaged is a view that refuses to attach until [Channel.AcceptLoss].
	ErrViewDamaged = viewstore.ErrDamaged
)

// View is state folded from changes that commit with a channel's transactions. To
// the channel a change is only bytes. A view's version counts its changes.
//
// The methods are called one at a time, and once the view is attached, under the
// channel's lock: they must be quick, and must not call the channel.
type View interface {
	// Kind names the encoding of changes and snapshots. A view can be attached only
	// by the kind that created it.
	Kind() string
	// Restore replaces all state with a snapshot's, or with none if that is nil.
	// Apply and Commit follow. It may be called again after an error.
	Restore(snapshot io.Reader) error
	// Apply folds in a change, which leads to a version. Later Update functions must
	// see it, but nothing else may until Commit. It must not keep the slice.
	Apply(version uint64, change []byte)
	// Commit says that the changes up to a version, which ends a transaction, are
	// committed. Later ones may have been applied.
	Commit(version uint64)
	// Freeze returns a function that writes the committed state as it is now. That
	// runs on another goroutine, while changes go on.
	Freeze() func(io.Writer) error
}

// SizedView is a [View] that can grow. Under [Options.MaxBytes], the attached ones may
// together grow to an eighth of it, less 12 KiB. A transaction that would go further
// fails at once with [ErrFull]. So there is always room for the snapshots without which
// no changelog is trimmed, and no change accepted, not even one that shrinks the view.
type SizedView interface {
	View
	// Size returns about how many bytes a snapshot would take if the transaction under
	// way, if any, were committed.
	Size() int64
}

// Restored says how [Channel.Attach] restored a view. Its fields are:
//
//	New        bool   // the view did not exist; one that did may be empty all the same
//	Source     string // the snapshot file used, or "changelog" if none was
//	PassedOver []replay.PassedOver
//	Replayed   uint64 // changes applied on top of the source, to reach Version
//	Version    uint64
//	Lost       uint64 // changes stepped over, after their loss was accepted
type Restored = viewstore.Report

// Attachment joins a [View] to a channel, until that is closed or the view dropped.
type Attachment struct {
	ch       *Channel
	view     View
	stored   *replay.View
	store    *viewstore.Store
	restored Restored
	ctx      context.Context // ends with the attachment, for the reason
	cancel   context.CancelCauseFunc

	// ch.mu guards the rest.
	uncommitted []replay.Bound // main positions, and the versions that they lead to
	committed   uint64
	size        int64         // of a SizedView, as appended
	changed     chan struct{} // nil unless a feed waits
	flusher     deadline
	saver       deadline
}

// Attach restores the view with a name into v, or creates it, and keeps v up to date
// from then on. Restoring reads no events.
func (c *Channel) Attach(ctx context.Context, name string, v View) (*Attachment, error) {
	if v == nil {
		return nil, fmt.Errorf("%w: the view is nil", ErrInvalid)
	}
	if err := errors.Join(checkName("view", name), checkName("kind", v.Kind())); err != nil {
		return nil, err
	}
	if err := c.viewsTurn.take(ctx, c.done); err != nil {
		return nil, err
	}
	defer c.viewsTurn.give()
	a, err := c.attach(ctx, name, v)
	if err != nil {
		return nil, fmt.Errorf("view %q: %w", name, asFull(err))
	}
	return a, nil
}

func (c *Channel) attach(ctx context.Context, name string, v View) (*Attachment, error) {
	stored, created, err := c.findOrCreateView(ctx, name, v.Kind())
	if err != nil {
		return nil, err
	}
	a := &Attachment{ch: c, view: v, stored: stored}
	a.ctx, a.cancel = context.WithCancelCause(context.Background())
	a.flusher.Job, a.saver.Job = c.host.NewJob("flush", a.flushStep), c.host.NewJob("snapshot", a.saveStep)
	if err := a.restore(ctx); err != nil {
		return nil, err
	}
	a.restored.New = created

	c.mu.Lock()
	if err = c.readable(); err == nil {
		c.views, a.size = append(c.views, a), a.nextSize()
	}
	c.mu.Unlock()
	if err != nil {
		return nil, errors.Join(err, a.store.Close())
	}
	return a, nil
}

func (c *Channel) findOrCreateView(ctx context.Context, name, kind string) (stored *replay.View, created bool, err error) {
	c.mu.Lock()
	stored, err = c.state.ViewNamed(name), c.readable()
	switch {
	case err != nil:
	case c.failed != nil: // attaching writes, and the view's creation may not be synced
		err = c.failed
	case stored == nil && c.opts.ReadOnly:
		err = ErrNotFound
	case stored == nil && len(c.state.Views) >= maxNamed:
		err = fmt.Errorf("%w: the channel has %d views", ErrTooLarge, maxNamed)
	case stored == nil:
	case c.attachmentOf(stored) != nil:
		err = ErrAttached
	case stored.Kind != kind && stored.Kind != "": // a repair that finds a view by its directory cannot know its kind
		err = fmt.Errorf("%w: it is of kind %q, not %q", ErrInvalid, stored.Kind, kind)
	}
	c.mu.Unlock()
	if err != nil || stored != nil {
		return stored, false, err
	}
	err = c.administer(ctx, func(ops replay.Ops) (replay.Ops, error) {
		return ops.Append(replay.Op{Kind: replay.OpCreateView, ID: c.state.NextID, Data: []byte(name + "/" + kind)}), nil
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.ViewNamed(name), true, err
}

// DropView deletes a view and its files. If it is attached, that ends with
// [ErrNotFound]. An Update function must not call it.
func (c *Channel) DropView(ctx context.Context, name string) error {
	// An Update function may attach a view, and must not wait for a savepoint.
	if err := takeBoth(ctx, c.done, c.turn, c.viewsTurn); err != nil {
		return err
	}
	defer c.viewsTurn.give()
	defer c.turn.give()
	var stored *replay.View
	err := c.administerView(ctx, name, func(v *replay.View) replay.Op {
		stored = v
		return replay.Op{Kind: replay.OpDropView, ID: v.ID}
	})
	c.mu.Lock()
	gone, a := stored != nil && c.state.View(stored.ID) == nil, c.attachmentOf(stored)
	c.mu.Unlock()
	if gone && a != nil {
		err = errors.Join(err, a.detach(noView(name)))
	}
	if err != nil {
		return err
	}
	return c.removeViewFiles(stored.Dir())
}

// AcceptLoss lets a view that refuses to attach with [ErrViewDamaged] do so, without
// the changes that are lost. It does nothing to a view that is attached.
func (c *Channel) AcceptLoss(ctx context.Context, name string) error {
	if err := c.viewsTurn.take(ctx, c.done); err != nil {
		return err
	}
	defer c.viewsTurn.give()
	if c.isTrue(func() bool { return c.writable() == nil && c.attachmentOf(c.state.ViewNamed(name)) != nil }) {
		return nil
	}
	return c.administerView(ctx, name, func(v *replay.View) replay.Op { return healthOp(v, replay.Accepted, 0) })
}

func healthOp(v *replay.View, health replay.Health, version uint64) replay.Op {
	return replay.Op{Kind: replay.OpViewHealth, ID: v.ID, A: uint64(health), B: version}
}

func (c *Channel) administerView(ctx context.Context, name string, op func(*replay.View) replay.Op) error {
	return c.administer(ctx, func(ops replay.Ops) (replay.Ops, error) {
		stored := c.state.ViewNamed(name)
		if stored == nil {
			return nil, noView(name)
		}
		return ops.Append(op(stored)), nil
	})
}

func noView(name string) error { return fmt.Errorf("view %q: %w", name, ErrNotFound) }

// Restored returns how the view was restored.
func (a *Attachment) Restored() Restored { return a.restored }

// Done returns a Go channel that is closed when the attachment ends.
func (a *Attachment) Done() <-chan struct{} { return a.ctx.Done() }

// Err returns why the attachment has ended: [ErrClosed] or [ErrNotFound]. Until then
// it returns nil.
func (a *Attachment) Err() error {
	if a.ctx.Err() == nil {
		return nil
	}
	return context.Cause(a.ctx)
}

// stop ends the attachment and its background work.
func (a *Attachment) stop(why error) {
	a.cancel(why)
	a.flusher.Stop()
	a.saver.Stop()
}

func (a *Attachment) detach(why error) error {
	c := a.ch
	a.stop(why)
	c.saveMu.Lock()
	defer c.saveMu.Unlock()
	c.mu.Lock()
	c.views = slices.DeleteFunc(c.views, func(other *Attachment) bool { return other == a })
	c.mu.Unlock()
	return a.store.Close()
}

func (c *Channel) attached() []*Attachment {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.views)
}

// The rest need mu.

func (c *Channel) attachmentOf(stored *replay.View) *Attachment {
	if i := slices.IndexFunc(c.views, func(a *Attachment) bool { return a.stored == stored }); i >= 0 {
		return c.views[i]
	}
	return nil
}

func (a *Attachment) nextSize() int64 {
	if v, ok := a.view.(SizedView); ok {
		return v.Size()
	}
	return 0
}

// commit shows the changes whose frames end at or below a position.
func (a *Attachment) commit(end wal.Position) {
	var version uint64
	if a.uncommitted, version = popBounds(a.uncommitted, end, a.committed); version == a.committed {
		return
	}
	// This runs within someone else's sync, which a panic would leave unfinished for good.
	defer func() {
		if cause := recover(); cause != nil {
			a.ch.fail(fmt.Errorf("%w: view %q panicked: %v", ErrFailed, a.stored.Name, cause))
		}
	}()
	a.committed = version
	a.view.Commit(version)
	a.wakeFeeds()
}

func (c *Channel) viewStats() []ViewStats {
	stats := make([]ViewStats, len(c.state.Views))
	attached := make(map[*replay.View]*Attachment, len(c.views))
	for _, a := range c.views {
		attached[a.stored] = a
	}
	for i, v := range c.state.Views {
		stats[i] = ViewStats{Name: v.Name, Kind: v.Kind, Version: v.Version, Damaged: v.Health == replay.Suspect}
		if a := attached[v]; a != nil {
			stats[i].Attached, stats[i].Version = true, a.committed
		}
	}
	return stats
}
