package channel

import (
	"cmp"
	"context"
	"fmt"

	"github.com/walchan/walchan/internal/quota"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// Off turns a stored limit off, where zero would keep it.
const Off = -1

// MaxTxSize bounds the keys, headers, bodies and view changes of one transaction.
const MaxTxSize = replay.MaxTxSize

// Limits are the settings that a channel stores: MaxBytes, MaxEvents, MinFree,
// RetainBytes and RetainAge, as in [Options]. In a change, zero keeps the stored
// value. In [Stats], zero is the default.
type Limits = replay.Limits

const (
	minMaxBytes    = 128 << 10
	defaultMinFree = 64 << 20
	maxNamed       = 10_000 // consumers, and also views

	regionBytes = 32 << 10 // both regions, at their smallest
	// smallSegment is what a drained log rolls into, to free its last large one.
	smallSegment = 2 * wal.MinSegmentSize
)

func checkLimits(l Limits) error {
	if min(l.MaxBytes, l.MaxEvents, l.MinFree, l.RetainBytes, int64(l.RetainAge)) < Off {
		return fmt.Errorf("%w: a limit is negative, but not Off: %+v", ErrInvalid, l)
	}
	if l.MaxBytes > 0 && l.MaxBytes < minMaxBytes {
		return fmt.Errorf("%w: MaxBytes is %d, and must be at least %d", ErrInvalid, l.MaxBytes, minMaxBytes)
	}
	return nil
}

// changed returns the stored limits as l changes them.
func changed(stored, l Limits) Limits {
	return Limits{
		MaxBytes:    cmp.Or(l.MaxBytes, stored.MaxBytes),
		MaxEvents:   cmp.Or(l.MaxEvents, stored.MaxEvents),
		MinFree:     cmp.Or(l.MinFree, stored.MinFree),
		RetainBytes: cmp.Or(l.RetainBytes, stored.RetainBytes),
		RetainAge:   cmp.Or(l.RetainAge, stored.RetainAge),
	}
}

// SetLimits changes the stored limits. Lowering a cap below the backlog drops
// nothing: puts find the channel full until it has drained.
func (c *Channel) SetLimits(ctx context.Context, change Limits) error {
	if err := checkLimits(change); err != nil {
		return err
	}
	return c.administer(ctx, func(ops replay.Ops) (replay.Ops, error) { return c.appendLimits(ops, change), nil })
}

// appendLimits adds the operation for a change of limits, if it changes any. It needs mu.
func (c *Channel) appendLimits(ops replay.Ops, change Limits) replay.Ops {
	if limits := changed(c.state.Limits, change); limits != c.state.Limits {
		return ops.Append(limits.Op())
	}
	return ops
}

// budget divides MaxBytes among the files. It is read without the channel's lock.
type budget struct {
	limits Limits
	views  int
}

// forViews leaves the regions, which are never refused, room to grow.
func (b *budget) forViews() quota.Limit {
	return quota.Limit{Bytes: max(b.limits.MaxBytes-b.limits.MaxBytes/32, 0)}
}

// forEvents also leaves views room, so that a backlog does not stop their changes.
func (b *budget) forEvents() quota.Limit {
	limit := b.forViews()
	if b.views > 0 {
		limit.Bytes -= limit.Bytes / 4
	}
	if b.limits.MinFree >= 0 {
		limit.Free = b.minFree
	}
	return limit
}

// viewShare is how large views may grow under a cap. On disk they take up to six times
// that: two snapshots with their headroom, and the changelog back to the older.
func viewShare(maxBytes int64) int64 { return (maxBytes - 3*regionBytes) / 8 }

// forLog lends the log a segment of the views' room while a transaction that changes
// one needs it. State can be kept exactly only by such transactions, and the reserve
// holds too few of them to drain a segment.
func (b *budget) forLog(lend bool) quota.Limit {
	limit := b.forEvents()
	if lend {
		limit.Bytes, limit.Free = limit.Bytes+max(b.limits.MaxBytes/8, 0), nil
	}
	return limit
}

func (b *budget) minFree(volume int64) int64 {
	return max(cmp.Or(b.limits.MinFree, min(volume/100, defaultMinFree)), 0)
}

// segmentSize keeps segments small beside the cap, since room is freed by the segment.
func (b *budget) segmentSize(wanted int64) int64 {
	if b.limits.MaxBytes > 0 {
		return max(min(wanted, b.limits.MaxBytes/8&^(wal.MinSegmentSize-1)), wal.MinSegmentSize)
	}
	return wanted
}

// publishBudget makes the state's limits known to the layers below. It needs mu.
func (c *Channel) publishBudget() {
	b := &budget{limits: c.state.Limits, views: len(c.state.Views)}
	c.budget.Store(b)
	if c.log != nil {
		c.log.SetSegmentSize(b.segmentSize(c.opts.SegmentSize))
	}
}
