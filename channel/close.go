package channel

import (
	"context"
	"errors"

	"github.com/walchan/walchan/internal/host"
)

// Close wakes all who wait, with [ErrClosed], completes every pending commit and
// writes a checkpoint, so that the next Open replays nothing. Batches that are
// still held will be delivered again. It releases the directory even if it fails.
func (c *Channel) Close() error {
	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		return ErrClosed
	}
	c.closed = true
	close(c.done)
	c.wakeEveryone()
	c.mu.Unlock()

	c.stopJobs()
	var err error
	if c.log != nil {
		err = c.finishWriting(context.Background())
	}
	defer c.closeNotices(c.Stats()) // once the directory is free for a listener to open
	return asFull(errors.Join(err, c.release()))
}

func (c *Channel) finishWriting(ctx context.Context) error {
	c.adminMu.Lock() // a setting that is logged gets its checkpoint
	defer c.adminMu.Unlock()
	c.noteBackground(c.tidy(ctx))
	c.saveMu.Lock() // a checkpoint under way has cleared dirty, and may yet fail
	defer c.saveMu.Unlock()
	defer func() { c.checkpoints.stopped = true }()
	c.mu.Lock()
	dirty, failed := c.checkpoints.dirty, c.failed
	c.mu.Unlock()
	if failed != nil || !dirty {
		return failed
	}
	return c.save(ctx)
}

func (c *Channel) stopJobs() {
	for _, job := range []host.Job{c.upkeep.idle, c.upkeep.reclaim.Job, c.checkpoints.job, c.syncs.Job, c.clock.expiry} {
		job.Stop()
	}
	for _, a := range c.attached() {
		a.stop(ErrClosed)
	}
}

// release gives back whatever Open has acquired. It first waits out any caller that
// is still changing files, since the next owner may start as soon as it returns.
func (c *Channel) release() (err error) {
	_ = c.viewsTurn.take(context.Background(), nil) // nothing can cut this short
	defer c.viewsTurn.give()
	c.stopJobs()
	c.reclaimMu.Lock()
	defer c.reclaimMu.Unlock()
	c.saveMu.Lock()
	defer c.saveMu.Unlock()
	c.checkpoints.stopped = true
	if c.log != nil {
		err = c.log.Close()
	} else if c.segments != nil {
		err = c.segments.Close()
	}
	for _, a := range c.attached() {
		err = errors.Join(err, a.store.Close())
	}
	if c.lock != nil {
		err = errors.Join(err, c.lock.Close())
	}
	return err
}
