package channel

import "context"

// freeSome gives up the least that frees any disk, and reports whether it has. It
// needs reclaimMu.
func (c *Channel) freeSome(ctx context.Context) (progress bool, err error) {
	first := c.log.First()
	used, err := c.meter.Used()
	if err != nil {
		return false, err
	}
	for _, step := range []func(context.Context) error{c.freeUnneeded, c.freeOldest, c.freeSpares} {
		if err := step(ctx); err != nil {
			return false, err
		}
		if now, err := c.meter.Used(); err != nil || c.log.First() != first || now < used {
			return err == nil, err
		}
	}
	return false, nil
}

func (c *Channel) freeUnneeded(ctx context.Context) error { return c.reclaim(ctx, false) }

// freeOldest gives up the oldest segment, if that is expendable, even the active one.
func (c *Channel) freeOldest(ctx context.Context) error {
	if c.isTrue(func() bool { return c.oldestIsExpendable() && len(c.state.Index) <= 1 }) {
		if err := c.roll(ctx, smallSegment, smallSegment); err != nil && !lacksSpace(err) {
			return err
		}
	}
	return c.trim(ctx, func() uint64 {
		if c.oldestIsExpendable() && len(c.state.Index) > 1 {
			return c.boundary()
		}
		return 0
	})
}

// oldestIsExpendable reports whether only retention keeps the oldest segment, or the
// policy is to drop it, and no savepoint has yet to copy it. It needs mu.
func (c *Channel) oldestIsExpendable() bool {
	return (c.opts.WhenFull == DropOldest || c.unneeded() >= c.boundary()) && c.segmentFloor() >= c.state.Locate(0, 0).From
}

// freeSpares shrinks what the log holds ahead, if the files are over the cap.
func (c *Channel) freeSpares(context.Context) error {
	used, err := c.meter.Used()
	if err != nil || c.isTrue(func() bool { return c.putCap() <= 0 || used <= c.putCap() }) {
		return err
	}
	return c.log.Shrink()
}
