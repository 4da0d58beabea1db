package channel

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/walchan/walchan/internal/quota"
	"github.com/walchan/walchan/internal/viewstore"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

const maxViewSegment = 4 << 20

// viewSegmentSize shares a cap among the views, since even an empty one has two segments.
func (c *Channel) viewSegmentSize() int64 {
	b := c.budget.Load()
	size := min(b.segmentSize(c.opts.SegmentSize)/4, maxViewSegment)
	if b.limits.MaxBytes > 0 {
		size = min(size, b.limits.MaxBytes/32/int64(max(b.views, 1)))
	}
	return max(size, min(c.opts.SegmentSize, 2*wal.MinSegmentSize))
}

func (c *Channel) openStore(v *replay.View, readOnly bool) (*viewstore.Store, error) {
	c.mu.Lock()
	synced := v.Synced
	c.mu.Unlock()
	return viewstore.Open(filepath.Join(c.dir, v.Dir()), synced, viewstore.Options{
		Log:         replay.ChangelogID(c.segments.ID(), v.ID),
		SegmentSize: c.viewSegmentSize(),
		ReadOnly:    readOnly,
		Envelope:    c.envelope,
		Host:        c.host.WithDisk(c.meter.FS(func() quota.Limit { return c.budget.Load().forViews() })),
	})
}

// recoverViews copies the replayed changes that a changelog lacks into it, attached or
// not, so that no view holds back the main log. It runs before anything else can.
func (c *Channel) recoverViews() (err error) {
	ctx := context.Background()
	stores := map[uint64]*viewstore.Store{}
	err = c.eachReplayedChange(func(v *replay.View, e viewstore.Entry) (err error) {
		store := stores[v.ID]
		if store == nil {
			if store, err = c.openStore(v, false); err != nil {
				return err
			}
			stores[v.ID] = store
		}
		if addMissing(store, e); store.Pending() < flushAt {
			return nil
		}
		return store.Flush(ctx)
	})
	for _, v := range c.state.Views {
		if store := stores[v.ID]; store != nil {
			if err == nil {
				err = store.Sync(ctx)
			}
			v.Synced, err = store.Synced(), errors.Join(err, store.Close())
		}
	}
	if err != nil {
		return err
	}
	c.noteBackground(c.removeDroppedViews())
	return nil
}

func addMissing(store *viewstore.Store, e viewstore.Entry) {
	if e.Changes.First >= store.Version() {
		e.Payload = bytes.Clone(e.Payload)
		e.Changes.Body = e.Payload[len(e.Payload)-len(e.Changes.Body):]
		store.Add(e)
		store.Release(e.MainEnd)
	}
}

// eachReplayedChange reads again what recovery has replayed, if a changelog may lack
// some of it. The entry is valid until visit returns.
func (c *Channel) eachReplayedChange(visit func(*replay.View, viewstore.Entry) error) error {
	if !slices.ContainsFunc(c.state.Views, func(v *replay.View) bool { return v.Version > v.Synced.Next }) {
		return nil
	}
	frames := c.segments.NewReader(max(c.replayed.From, c.first))
	for {
		f, err := frames.Next(c.replayed.To)
		if _, damage := errors.AsType[*wal.DamageError](err); errors.Is(err, io.EOF) {
			return nil
		} else if errors.Is(err, wal.ErrTrimmed) { // by a live writer, so the changelog has those
			first := c.segments.First()
			if first <= frames.Position() {
				return nil
			}
			frames.MoveTo(first)
		} else if err != nil && !damage {
			return err
		}
		tx, _ := replay.DecodeTx(f.Payload) // recovery has reported what does not decode
		for op := range tx.Ops.All() {
			v := c.state.View(op.ID)
			if op.Kind != replay.OpChange || v == nil {
				continue
			}
			if changes, err := replay.DecodeTx(op.Data); err == nil {
				if err := visit(v, viewstore.Entry{MainEnd: f.End, Payload: op.Data, Changes: changes}); err != nil {
					return err
				}
			}
		}
	}
}

// removeDroppedViews finishes the drops that a crash has cut short. After damage a
// view may be missing for another reason, so its files stay.
func (c *Channel) removeDroppedViews() error {
	if c.recovery.Region == "" || len(c.recovery.Damage) > 0 {
		return nil
	}
	entries, err := c.host.Disk.List(filepath.Join(c.dir, replay.ViewsDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range entries {
		if id, ok := replay.ViewID(e.Name); ok && e.IsDir && id < c.state.NextID && c.state.View(id) == nil {
			err = errors.Join(err, c.removeViewFiles(filepath.Join(replay.ViewsDir, e.Name)))
		}
	}
	return err
}

func (c *Channel) removeViewFiles(dir string) error {
	err := viewstore.Remove(c.host.Disk, filepath.Join(c.dir, dir))
	c.meter.Recount()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wakePuts()
	return err
}

// restore opens the store and fills the view. It leaves the store open only if it succeeds.
func (a *Attachment) restore(ctx context.Context) error {
	c := a.ch
	// Beside a live writer, a snapshot or a trim in the middle of a try can spoil it.
	for try := 1; ; try++ {
		store, err := c.openStore(a.stored, c.opts.ReadOnly)
		if a.store = store; err == nil {
			err = a.fill(ctx)
		}
		again := c.opts.ReadOnly && (try < 4 || try < 20 && errors.Is(err, wal.ErrTrimmed))
		// A snapshot that is newer than the changelog as read would leave feeds a gap.
		if err == nil && (a.committed <= a.store.Version() || !again) {
			return nil
		}
		if store != nil {
			err = errors.Join(err, store.Close())
		}
		if !again {
			return err
		}
	}
}

func (a *Attachment) fill(ctx context.Context) (err error) {
	c := a.ch
	c.mu.Lock()
	health, version := a.stored.Health, a.stored.Version
	c.mu.Unlock()
	if c.opts.ReadOnly {
		err := c.eachReplayedChange(func(v *replay.View, e viewstore.Entry) error {
			if v == a.stored {
				addMissing(a.store, e)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	salvage := health == replay.Accepted
	switch ahead := a.store.Version() > version; {
	case health == replay.Suspect:
		return ErrViewDamaged
	case ahead && !salvage && !c.opts.ReadOnly: // the main log has lost what it had synced
		err = ErrViewDamaged
	default:
		a.restored, err = a.store.Restore(a.view, max(version, a.store.Version()), salvage)
	}
	if errors.Is(err, ErrViewDamaged) && !c.opts.ReadOnly {
		return errors.Join(err, a.setHealth(ctx, replay.Suspect))
	} else if err != nil {
		return err
	}
	a.committed = a.restored.Version
	a.view.Commit(a.committed)
	if !salvage || c.opts.ReadOnly {
		return nil
	}
	// Both snapshots pass the loss, so that no later restore meets it.
	if err := errors.Join(a.Snapshot(ctx), a.Snapshot(ctx)); err != nil {
		return err
	}
	return a.setHealth(ctx, replay.Sound)
}

func (a *Attachment) setHealth(ctx context.Context, health replay.Health) error {
	return a.ch.administerView(ctx, a.stored.Name, func(v *replay.View) replay.Op { return healthOp(v, health, a.committed) })
}
