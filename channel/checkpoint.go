package channel

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/walchan/walchan/internal/host"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// checkpointSchedule decides when to checkpoint, and remembers the last ones.
type checkpointSchedule struct {
	job     host.Job
	stopped bool // guarded by saveMu

	dirty    bool  // the state differs from the newest region's
	bytes    int64 // appended since then
	hurried  bool  // job has been asked to run at once
	inPlace  bool  // the state has changes that are in no frame and no region
	unlogged bool  // the log had no room for the last one's state
	// saved is where the newest region and the older one start their replay. Zero,
	// as after Open, keeps every segment until that region has been written again.
	saved    [2]wal.Position
	loggedAt wal.Position // the end of the last frame that holds the state

	count, failures uint64
	elapsed         time.Duration
	size            int64
}

// Checkpoint saves the state now. That shortens the next recovery, and makes
// nothing more durable than [Channel.Sync] does. Producers carry on meanwhile.
func (c *Channel) Checkpoint(ctx context.Context) error {
	if err := c.checkWritable(ctx); err != nil {
		return err
	}
	return asFull(c.checkpoint(ctx))
}

// markDirty notes a change of the state that took n bytes of log. It needs mu.
func (c *Channel) markDirty(n int64) {
	s := &c.checkpoints
	if !s.dirty {
		s.dirty = true
		s.job.Within(c.opts.CheckpointInterval)
	}
	// A large state is saved less often, so that saving stays a fraction of the work.
	if s.bytes += n; !s.hurried && s.bytes >= max(c.opts.CheckpointBytes, 8*s.size) {
		s.hurried = true
		s.job.Within(0)
	}
}

func (c *Channel) checkpointStep() {
	c.mu.Lock()
	due := c.checkpoints.dirty && c.failed == nil
	c.mu.Unlock()
	if due {
		c.noteBackground(c.checkpoint(context.Background()))
	}
}

func (c *Channel) checkpoint(ctx context.Context) error {
	c.saveMu.Lock()
	defer c.saveMu.Unlock()
	return c.save(ctx)
}

// save writes one region. It needs saveMu.
func (c *Channel) save(ctx context.Context) error {
	if c.checkpoints.stopped {
		return ErrClosed
	}
	began := c.host.Now()
	frozen, err := c.freeze(ctx)
	done := Checkpointed{Position: frozen.position, Size: int64(len(frozen.body))}
	if err == nil {
		err = c.log.Sync(ctx, frozen.position)
	}
	if err == nil {
		err = c.syncViews(ctx)
	}
	if err == nil {
		done.Timestamp, err = c.writeRegion(frozen.body)
	}
	done.Duration, done.Err = max(c.host.Now().Sub(began), 0), err

	c.mu.Lock()
	defer c.mu.Unlock()
	s := &c.checkpoints
	if err == nil {
		s.saved = [2]wal.Position{frozen.position, s.saved[0]}
		s.count, s.elapsed, s.size, s.inPlace = s.count+1, s.elapsed+done.Duration, done.Size, false
		c.releaseNotices(frozen.position)
	} else {
		s.failures++
		s.dirty, s.hurried, s.bytes = false, false, 0
		c.markDirty(0) // try again, but not at once
	}
	c.notify(done)
	return err
}

func (c *Channel) writeRegion(body []byte) (time.Time, error) {
	region, err := c.regions.SaveBytes(body)
	if errors.Is(err, fs.ErrNotExist) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.fail(fmt.Errorf("%w: the directory is gone: %w", ErrFailed, err))
	}
	return region.Timestamp, err
}

// frozenState is an encoded checkpoint and its position.
type frozenState struct {
	position wal.Position
	body     []byte
}

// freeze encodes the state, and logs it too if there is room, so that consumers
// resume even with both regions lost.
func (c *Channel) freeze(ctx context.Context) (frozenState, error) {
	// The state says how far each changelog is synced, and only below that can damage
	// to one be told from a torn tail.
	if len(c.attached()) > 0 {
		if err := errors.Join(c.log.Sync(ctx, c.log.End()), c.syncViews(ctx)); err != nil {
			return frozenState{}, err
		}
	}
	for logged := true; ; {
		frozen, size, err := c.tryFreeze(logged)
		if err == nil || !errors.Is(err, wal.ErrNotReady) {
			return frozen, err
		}
		if err := c.log.MakeRoom(ctx, wal.Urgent, size); lacksSpace(err) {
			logged = false
		} else if err != nil {
			return frozen, err
		}
	}
}

func (c *Channel) tryFreeze(logged bool) (frozen frozenState, size int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failed != nil {
		return frozen, 0, c.failed
	}
	for _, a := range c.views {
		a.stored.Synced = a.store.Synced()
	}
	frozen.position = c.log.End()
	// A state that is the log's last frame is not logged again. If it fills a segment,
	// that would start a reclaim, which would checkpoint, and so on without end.
	if s := &c.checkpoints; logged && (s.inPlace || s.unlogged || s.loggedAt != frozen.position) {
		tx := replay.Tx{Ops: replay.Ops(nil).Append(c.state.Op())}
		at, err := c.store(&tx, wal.Urgent)
		if err != nil {
			return frozen, wal.FrameSize(tx.Size()), err
		}
		tx.Ops = nil // the state needs no telling what it is
		c.fold(at, &tx)
		frozen.position, s.loggedAt = at.End, at.End
	}
	s := &c.checkpoints
	s.dirty, s.hurried, s.bytes, s.unlogged = false, false, 0, !logged
	frozen.body = replay.Checkpoint{Log: c.log.ID(), Position: frozen.position, State: c.state}.Encode()
	return frozen, 0, nil
}
