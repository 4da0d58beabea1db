package channel

import (
	"context"
	"errors"
	"fmt"

	"github.com/walchan/walchan/internal/spans"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// append stamps a transaction, logs it and folds it into the state. It needs mu,
// and returns [wal.ErrNotReady] rather than wait.
func (c *Channel) append(tx *replay.Tx, p wal.Priority) error {
	at, err := c.store(tx, p)
	if err == nil {
		c.fold(at, tx)
	}
	return err
}

func (c *Channel) store(tx *replay.Tx, p wal.Priority) (wal.Extent, error) {
	tx.First, tx.Run, tx.Time = c.state.Next, c.run, c.now()
	at, err := c.log.TryAppend(p, tx.AppendHeader(c.header[:0]), tx.Ops, tx.Body)
	if err != nil && errors.Is(err, ErrFailed) {
		c.fail(err)
	}
	return at, err
}

// fold is all that follows from a frame having been stored.
func (c *Channel) fold(at wal.Extent, tx *replay.Tx) {
	rolled := at.At != c.appended.End
	before := c.state.Tally()
	c.state.Apply(at.Segment, tx)
	c.appended = replay.Bound{End: at.End, Next: c.state.Next}
	c.markDirty(int64(at.End - at.At))
	c.watchForIdle()
	if len(tx.Ops) > 0 {
		c.react(tx.Ops, before)
	}
	switch {
	case c.opts.SyncInterval > 0:
		c.commit(c.appended)
	case tx.Count > 0:
		c.uncommitted = append(c.uncommitted, c.appended)
	}
	if rolled {
		c.syncs.within(0) // so that the writer seldom meets the bound on unsynced segments
		c.upkeep.reclaim.within(0)
	} else if c.opts.MaxAge > 0 && tx.Count > 0 && !c.upkeep.expiryDue {
		c.upkeep.expiryDue = true
		c.upkeep.reclaim.Within(c.opts.MaxAge)
	}
}

// react brings what is not stored in line with operations just applied. It needs mu.
func (c *Channel) react(ops replay.Ops, before replay.Tally) {
	for op := range ops.All() {
		r := c.readers[op.ID]
		switch op.Kind {
		case replay.OpAck:
			if r != nil {
				r.retire(spans.Span{From: op.A, To: op.B})
			}
			c.afterAck(c.state.Consumer(op.ID))
			continue
		case replay.OpNote, replay.OpChange:
			continue
		case replay.OpGap:
			c.meter.Recount() // a file may have been removed or shortened
			c.announce(GapFound{From: op.A, To: op.B})
			continue
		case replay.OpTrim:
			c.afterTrim(before)
			continue
		case replay.OpSeek, replay.OpDelete:
			if r != nil {
				r.fence(op.Kind == replay.OpDelete)
			}
		}
		c.publishBudget()
		c.upkeep.reclaim.within(0)
		c.wakeEveryone()
	}
}

func (c *Channel) afterTrim(before replay.Tally) {
	gone := spans.Span{From: before.Oldest, To: c.state.Oldest}
	for _, r := range c.readers {
		r.retire(gone)
	}
	if n := c.state.Dropped - before.Dropped; n > 0 {
		c.announce(Dropped{From: gone.From, To: gone.To, Count: n})
		c.wakeReaders() // they may have finished
		c.wakePuts()
	}
	if len(c.state.Index) != before.Segments {
		c.upkeep.reclaim.within(0)
	}
}

// builder adds operations to a list. It runs under mu, maybe more than once.
type builder func(replay.Ops) (replay.Ops, error)

// record commits operations that must work on a full disk. If they fit, they are a
// frame, which survives kill -9 at once and is synced within a second. If not, they
// are saved by a checkpoint in place. then, if set, runs under mu once they apply.
func (c *Channel) record(ctx context.Context, build builder, then func()) error {
	for {
		size, err := c.tryRecord(build, then, false)
		if err == nil || !errors.Is(err, wal.ErrNotReady) {
			return err
		}
		if err := c.log.MakeRoom(ctx, wal.Urgent, size); lacksSpace(err) {
			break
		} else if err != nil {
			return err
		}
	}
	c.saveMu.Lock()
	defer c.saveMu.Unlock()
	if size, err := c.tryRecord(build, then, true); err != nil || size == 0 {
		return err
	}
	if err := c.save(context.WithoutCancel(ctx)); err != nil {
		// The state now has what no file has. Later frames must not build on it, nor a
		// retry find it done.
		c.mu.Lock()
		defer c.mu.Unlock()
		c.fail(fmt.Errorf("%w: %w", ErrFailed, asFull(err)))
		return unknownOutcome(c.failed)
	}
	return nil
}

// tryRecord returns the size of the operations' frame, or 0 if there are none.
func (c *Channel) tryRecord(build builder, then func(), inPlace bool) (size int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ops, err := build(c.ops[:0])
	if err != nil || len(ops) == 0 {
		return 0, err
	}
	if cap(ops) <= maxPooled {
		c.ops = ops
	}
	tx := replay.Tx{Ops: ops}
	if inPlace {
		before := c.state.Tally()
		c.state.ApplyOps(ops)
		c.react(ops, before)
		c.markDirty(0)
		// No replay from either region would find these operations.
		c.checkpoints.saved, c.checkpoints.inPlace = [2]wal.Position{}, true
	} else if err = c.append(&tx, wal.Urgent); err == nil {
		c.scheduleSync(&tx, false)
		c.syncs.within(ackSyncDelay)
	}
	if err == nil && then != nil {
		then()
	}
	return wal.FrameSize(tx.Size()), err
}

// administer records a change of settings, if build finds one to make, and then
// checkpoints, so that no single damaged frame can undo it.
func (c *Channel) administer(ctx context.Context, build builder) error {
	c.adminMu.Lock()
	defer c.adminMu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	changed := false
	err := c.record(ctx, func(ops replay.Ops) (replay.Ops, error) {
		if err := c.writable(); err != nil {
			return nil, err
		}
		return build(ops)
	}, func() { changed = true })
	if err != nil || !changed {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	err = c.checkpoint(ctx)
	if lacksSpace(err) { // a region is missing or has no room to grow
		err = c.log.Sync(ctx, c.log.End())
	}
	if err != nil {
		return unknownOutcome(err)
	}
	return nil
}
