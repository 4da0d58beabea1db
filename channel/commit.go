package channel

import (
	"context"
	"slices"
	"time"

	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// ackSyncDelay leaves the sync half of the second that an acknowledgement may take.
const ackSyncDelay = 500 * time.Millisecond

// Commit is a transaction that has been appended, and may not be committed yet.
type Commit struct {
	// First is the offset of its first event.
	First uint64

	ch   *Channel
	end  wal.Position
	lazy bool // waiting does not bring the sync forward
}

// Wait returns nil once the transaction is committed, and otherwise an error that
// wraps [ErrOutcomeUnknown]. Commits complete in order, so waiting for one waits
// for all before it. It may be called again, and after Close.
func (p Commit) Wait(ctx context.Context) (err error) {
	c := p.ch
	switch {
	case c == nil:
		return ErrInvalid
	case c.opts.SyncInterval > 0:
		return nil
	case p.lazy:
		err = c.log.Await(ctx, p.end)
	default:
		err = c.log.Sync(ctx, p.end)
	}
	if err == nil {
		return nil
	}
	if !p.lazy { // this may have been the only one to want the sync
		c.syncs.Within(0)
	}
	return unknownOutcome(err)
}

// Sync returns once all that was appended before it survives a power cut.
func (c *Channel) Sync(ctx context.Context) error {
	if err := c.checkWritable(ctx); err != nil {
		return err
	}
	return c.log.Sync(ctx, c.log.End())
}

// syncSchedule starts the syncs that no caller waits for.
type syncSchedule struct {
	deadline
	count int // asynchronous commits since the last sync
	bytes int64
}

// scheduleSync sees to it that a transaction just appended is synced in time. It
// needs mu.
func (c *Channel) scheduleSync(tx *replay.Tx, async bool) {
	s, o := &c.syncs, &c.opts
	switch {
	case o.SyncInterval > 0 && len(tx.Ops) > 0:
		c.syncs.within(min(o.SyncInterval, ackSyncDelay))
	case o.SyncInterval > 0:
		c.syncs.within(o.SyncInterval)
	case async:
		s.count, s.bytes = s.count+1, s.bytes+int64(tx.Size())
		if o.AsyncCount > 0 && s.count >= o.AsyncCount || o.AsyncBytes > 0 && s.bytes >= o.AsyncBytes {
			c.syncs.within(0)
		} else {
			c.syncs.within(o.AsyncDelay)
		}
	}
}

func (c *Channel) syncStep() {
	c.mu.Lock()
	c.syncs.armed, c.syncs.count, c.syncs.bytes = false, 0, 0
	c.mu.Unlock()
	c.noteBackground(c.log.Sync(context.Background(), c.log.End()))
}

// onSync runs before the sync's waiters do, so a Put that has returned can be taken.
func (c *Channel) onSync(synced wal.Position, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.fail(err)
		return
	}
	if synced >= c.appended.End {
		c.syncs.count, c.syncs.bytes = 0, 0
	}
	if c.opts.SyncInterval == 0 {
		bound := replay.Bound{End: synced}
		c.uncommitted, bound.Next = popBounds(c.uncommitted, synced, c.committed.Next)
		c.commit(bound)
	}
	for _, a := range c.views {
		a.onSync(synced)
	}
	c.releaseNotices(synced)
}

// commit lets readers see the log up to a bound. It needs mu.
func (c *Channel) commit(bound replay.Bound) {
	more := bound.Next > c.committed.Next
	c.committed = bound
	if more && len(c.sleepers) > 0 {
		c.wakeReaders()
	}
	for _, a := range c.views {
		a.commit(bound.End)
	}
}

// popBounds removes the bounds that end at or below a position, and returns the last
// one's Next, or else next.
func popBounds(bounds []replay.Bound, end wal.Position, next uint64) ([]replay.Bound, uint64) {
	n := 0
	for ; n < len(bounds) && bounds[n].End <= end; n++ {
		next = bounds[n].Next
	}
	if n == 0 {
		return bounds, next
	}
	return slices.Delete(bounds, 0, n), next
}
