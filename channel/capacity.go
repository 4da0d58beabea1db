package channel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/walchan/walchan/internal/spans"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// volumePoll is how often a waiting put looks whether others have freed the volume.
const volumePoll = 250 * time.Millisecond

// fullError is [ErrFull] with what to wait for.
type fullError struct {
	cause error
	freed <-chan struct{} // closed when it is worth trying again
}

func (e *fullError) Error() string   { return ErrFull.Error() + ": " + e.cause.Error() }
func (e *fullError) Unwrap() []error { return []error{ErrFull, e.cause} }

var (
	errMaxEvents = errors.New("it holds MaxEvents")
	errOverCap   = fmt.Errorf("%w: the files exceed MaxBytes", wal.ErrNoSpace)
)

// admit checks a transaction against the limits, and adds to tx the drop that makes
// it fit. It needs mu.
func (c *Channel) admit(d *draft, tx *replay.Tx) error {
	if tx.Count == 0 {
		return nil
	}
	if c.state.Sealed {
		return ErrSealed
	}
	if c.state.Limits.MaxBytes > 0 {
		if err := c.checkFitsCap(d); err != nil {
			return err
		}
		if over, err := c.overCap(d); err != nil {
			return err
		} else if over {
			return wal.ErrNotReady
		}
	}
	limit, n := uint64(c.state.Limits.MaxEvents), uint64(tx.Count)
	switch {
	case c.state.Limits.MaxEvents <= 0:
	case n > limit:
		return fmt.Errorf("%w: %d events, and MaxEvents is %d", ErrTooLarge, n, limit)
	case c.state.Depth()+n <= limit || d.acks && c.keepsDepth(tx, limit):
	case c.opts.WhenFull == DropOldest:
		tx.Ops = tx.Ops.Append(replay.Op{Kind: replay.OpTrim, A: c.state.Next + n - limit})
	default:
		return &fullError{cause: errMaxEvents, freed: c.roomSignal()}
	}
	return nil
}

// keepsDepth reports whether a transaction's acknowledgements make room for its own
// events: whether each consumer ends within the limit, or no further behind.
func (c *Channel) keepsDepth(tx *replay.Tx, limit uint64) bool {
	for _, consumer := range c.state.Consumers {
		acked := consumer.Acked.Clone()
		for op := range tx.Ops.All() {
			if op.Kind == replay.OpAck && op.ID == consumer.ID {
				acked.Add(spans.Span{From: op.A, To: op.B})
			}
		}
		if c.state.Next+uint64(tx.Count)-acked.Len() > max(limit, c.state.Next-consumer.Acked.Len()) {
			return false
		}
	}
	return true
}

// checkFitsCap refuses what even a drained channel has no room for.
func (c *Channel) checkFitsCap(d *draft) error {
	b, size := c.budget.Load(), d.frameSize()
	if int64(size) < b.limits.MaxBytes/8 {
		return nil
	}
	room := b.forEvents().Bytes - max(c.regions.DiskSize(), regionBytes) - smallSegment
	if wal.SegmentSizeFor(d.priority(), size) > room {
		return fmt.Errorf("%w: a transaction of %d bytes can never fit under a MaxBytes of %d", ErrTooLarge, size, b.limits.MaxBytes)
	}
	return nil
}

// putCap returns the size of the files above which puts wait, or zero. Beside a
// backlog they stay out of what views may have lent the log. It needs mu.
func (c *Channel) putCap() int64 {
	b := c.budget.Load()
	if b.views > 0 && len(c.state.Index) > 1 {
		return b.forEvents().Bytes
	}
	return b.limits.MaxBytes
}

// overCap reports whether a draft must wait though the log may have room. It needs mu.
func (c *Channel) overCap(d *draft) (bool, error) {
	limit := c.putCap()
	if limit <= 0 || d.priority() == wal.Urgent {
		return false, nil
	}
	used, err := c.meter.Used()
	return used > limit, err
}

// makeRoom readies the log for a draft, or returns a [*fullError].
func (c *Channel) makeRoom(ctx context.Context, d *draft) error {
	try := func() error {
		c.mu.Lock()
		over, err := c.overCap(d)
		c.mu.Unlock()
		if err != nil {
			return err
		} else if over {
			return errOverCap
		}
		return c.log.MakeRoom(ctx, d.priority(), d.frameSize())
	}
	err := c.withRoom(ctx, d.frameSize(), try)
	if errors.Is(err, ErrFull) && len(d.changes) > 0 && d.priority() == wal.Urgent {
		c.lending.Store(true)
		defer c.lending.Store(false)
		if loan := try(); !lacksSpace(loan) {
			return loan
		}
	}
	return err
}

// withRoom calls try until it has the space, for size bytes, that it needs. Between
// tries it frees space, sparing as much as it can.
func (c *Channel) withRoom(ctx context.Context, size int, try func() error) error {
	if err := try(); !lacksSpace(err) {
		return err
	} else if err := c.checkFitsVolume(size, err); err != nil {
		return err
	}
	c.reclaimMu.Lock()
	defer c.reclaimMu.Unlock()
	for {
		c.mu.Lock()
		freed, err := c.roomSignal(), c.writable()
		c.mu.Unlock()
		if err != nil {
			return err
		}
		cause := try()
		if !lacksSpace(cause) {
			return cause
		}
		if progress, err := c.freeSome(ctx); err != nil && !lacksSpace(err) {
			return err
		} else if !progress {
			return &fullError{cause: cause, freed: freed}
		}
	}
}

// checkFitsVolume keeps events from being given up for what would still not fit.
func (c *Channel) checkFitsVolume(size int, cause error) error {
	space, err := c.host.Disk.Space(c.dir)
	if err != nil || space.Total <= 0 {
		return err
	}
	if int64(size) > space.Total {
		return fmt.Errorf("%w: a transaction of %d bytes on a volume of %d", ErrTooLarge, size, space.Total)
	}
	used, err := c.meter.Used()
	if err == nil && int64(size) > used+max(space.Free-c.budget.Load().minFree(space.Total), 0) {
		return &fullError{cause: cause}
	}
	return err
}

// awaitRoom returns nil when it is worth trying again after err.
func (c *Channel) awaitRoom(ctx context.Context, err error) error {
	full, ok := errors.AsType[*fullError](err)
	if !ok || c.opts.WhenFull == Fail {
		return err
	}
	var poll <-chan time.Time
	if errors.Is(full.cause, wal.ErrNoSpace) {
		poll = time.After(volumePoll)
	}
	select {
	case <-full.freed:
	case <-poll:
	case <-ctx.Done():
		return fmt.Errorf("%w while waiting: %w", ctx.Err(), err)
	}
	return nil
}

// roomSignal and wakePuts need mu.

func (c *Channel) roomSignal() <-chan struct{} {
	if c.roomFreed == nil {
		c.roomFreed = make(chan struct{})
	}
	return c.roomFreed
}

func (c *Channel) wakePuts() {
	if c.roomFreed != nil {
		close(c.roomFreed)
		c.roomFreed = nil
	}
}
