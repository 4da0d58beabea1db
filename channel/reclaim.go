package channel

import (
	"context"
	"time"

	"github.com/walchan/walchan/internal/host"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

const (
	idleAfter = time.Second // without an append
	// A drained, idle log leaves a segment above idleSegment for one of freshSegment.
	idleSegment  = 1 << 20
	freshSegment = 256 << 10
	retryAfter   = time.Second // a failure to reclaim
)

// upkeepSchedule decides when to give disk back.
type upkeepSchedule struct {
	reclaim   deadline
	expiryDue bool // reclaim will run when the oldest event reaches MaxAge

	idle      host.Job
	idleArmed bool
	idleAt    wal.Position // the end of the log when idle was armed
}

// pin keeps events from being reclaimed while something reads them. mu guards it.
type pin struct {
	offset   uint64       // yields to an option that drops events
	position wal.Position // yields to nothing
}

const unpinned = ^wal.Position(0)

// boundary returns the offset after the oldest segment's events. It needs mu.
func (c *Channel) boundary() uint64 {
	if len(c.state.Index) > 1 {
		return c.state.Index[1].First
	}
	return c.state.Next
}

// afterAck wakes whatever an acknowledgement may have unblocked. It needs mu.
func (c *Channel) afterAck(consumer *replay.Consumer) {
	if consumer == nil {
		return
	}
	c.announceOffsets(consumer)
	if c.sealed {
		c.wakeReaders()
	}
	boundary := c.boundary()
	freesSegment := consumer.Acked.Low() >= boundary && c.state.Consumed() >= boundary
	if freesSegment || c.state.Limits.MaxEvents > 0 {
		c.wakePuts()
	}
	if limits := c.state.Limits; freesSegment && (limits.RetainAge > 0 || limits.RetainBytes > 0) {
		c.upkeep.reclaim.within(idleAfter) // retention will mostly say no
	} else if freesSegment && len(c.state.Index) > 1 {
		c.upkeep.reclaim.within(0)
	}
}

// unneeded returns the offset below which no consumer or reader needs events. It
// needs mu.
func (c *Channel) unneeded() uint64 {
	floor := c.state.Consumed()
	for p := range c.pins {
		floor = min(floor, p.offset)
	}
	return max(floor, c.state.Oldest)
}

func (c *Channel) reclaimStep() {
	c.mu.Lock()
	c.upkeep.reclaim.armed = false
	stopped := c.writable() != nil
	c.mu.Unlock()
	if stopped {
		return
	}
	c.reclaimMu.Lock()
	defer c.reclaimMu.Unlock()
	if err := c.reclaim(context.Background(), false); err != nil {
		c.noteBackground(err)
		c.upkeep.reclaim.Within(retryAfter)
	}
}

// reclaim discards the segments that nothing needs, and the events past MaxAge. With
// shrink it also leaves a large active segment that nothing needs. It needs reclaimMu.
func (c *Channel) reclaim(ctx context.Context, shrink bool) error {
	keep, err := c.retention()
	if err != nil {
		return err
	}
	drained := func() bool { return max(min(c.unneeded(), keep.from), keep.expired) >= c.state.Next }
	if (shrink || keep.aged) && c.isTrue(drained) {
		if err := c.roll(ctx, idleSegment, freshSegment); err != nil && !lacksSpace(err) {
			return err
		}
	}
	return c.trim(ctx, func() uint64 {
		// Whole segments only, so that what is still on disk can still be sought.
		index, floor := c.state.Index, min(c.unneeded(), keep.from)
		if i := c.state.Entry(floor); i > 0 {
			return max(index[i].First, keep.expired)
		}
		return keep.expired
	})
}

// isTrue evaluates a condition under mu.
func (c *Channel) isTrue(condition func() bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return condition()
}

// roll moves the log to a small segment if the active one is above a size. The
// checkpoint gives that segment a frame, and so a place in the index.
func (c *Channel) roll(ctx context.Context, above, size int64) error {
	before := c.log.End()
	if err := c.log.Roll(ctx, above, min(size, c.budget.Load().segmentSize(c.opts.SegmentSize))); err != nil || c.log.End() == before {
		return err
	}
	return c.checkpoint(ctx)
}

// trim logs that the events below an offset, chosen under mu, are no longer kept. It
// then deletes what lies wholly below the oldest event. It needs reclaimMu.
func (c *Channel) trim(ctx context.Context, below func() uint64) error {
	err := c.record(ctx, func(ops replay.Ops) (replay.Ops, error) {
		if offset := below(); offset > c.state.Oldest {
			ops = ops.Append(replay.Op{Kind: replay.OpTrim, A: offset})
		}
		return ops, c.failed
	}, nil)
	if err != nil {
		return err
	}
	c.mu.Lock()
	floor, end := c.segmentFloor(), c.appended.End
	c.mu.Unlock()
	if floor <= c.log.First() {
		return nil
	}
	// The floor rests on frames up to end, and replay from either region must work.
	if err := c.log.Sync(ctx, end); err != nil {
		return err
	}
	if floor, err = c.checkpointPast(ctx, floor); err != nil {
		return err
	}
	err = c.log.Trim(floor)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wakePuts()
	if c.checkpoints.unlogged {
		c.markDirty(c.opts.CheckpointBytes)
	}
	return err
}

// segmentFloor returns the start of the oldest segment in use. It needs mu.
func (c *Channel) segmentFloor() (floor wal.Position) {
	if len(c.state.Index) > 0 {
		floor = c.state.Index[0].Segment
	}
	for p := range c.pins {
		floor = min(floor, p.position)
	}
	return floor
}

// checkpointPast moves both regions to a position, or further, and returns how far
// that lets the log be trimmed.
func (c *Channel) checkpointPast(ctx context.Context, floor wal.Position) (wal.Position, error) {
	c.saveMu.Lock()
	defer c.saveMu.Unlock()
	for c.isTrue(func() bool { return c.checkpoints.saved[1] < floor }) {
		err := c.save(ctx)
		// A region that is lost needs no segment, and only a trim can make room for it.
		if regions := c.regions.Regions(); lacksSpace(err) && regions[1].Err != nil {
			only, err := replay.ReadCheckpoint(c.regions, regions[0])
			return min(floor, only.Position), err
		} else if err != nil {
			return 0, err
		}
	}
	return floor, nil
}

// watchForIdle needs mu.
func (c *Channel) watchForIdle() {
	if s := &c.upkeep; !s.idleArmed {
		s.idleArmed, s.idleAt = true, c.appended.End
		s.idle.Within(idleAfter)
	}
}

func (c *Channel) idleStep() {
	c.mu.Lock()
	c.upkeep.idleArmed = false
	busy := c.upkeep.idleAt != c.appended.End
	if busy {
		c.watchForIdle()
	} else {
		for _, r := range c.readers {
			r.rest()
		}
	}
	c.mu.Unlock()
	if busy {
		return
	}
	err := c.tidy(context.Background())
	c.noteBackground(err)
	if err != nil && !lacksSpace(err) && c.isTrue(func() bool { return c.writable() == nil }) {
		c.upkeep.idle.Within(retryAfter)
	}
}

// tidy gives back all the disk that a channel without traffic has no use for.
func (c *Channel) tidy(ctx context.Context) error {
	c.reclaimMu.Lock()
	defer c.reclaimMu.Unlock()
	if err := c.reclaim(ctx, true); err != nil {
		return err
	}
	if err := c.log.Shrink(); !lacksSpace(err) {
		return err
	}
	return nil
}
