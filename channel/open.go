package channel

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/walchan/walchan/checkpoint"
	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/internal/envelope"
	"github.com/walchan/walchan/internal/quota"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// Open locks a directory and recovers the channel in it, or creates both. Its
// cost follows what was appended since the last checkpoint, and not the backlog.
func Open(dir string, opts Options) (*Channel, error) {
	c, err := newChannel(dir, opts)
	if err == nil {
		if err = c.open(); err != nil {
			err = errors.Join(err, c.release())
		}
	}
	if errors.Is(err, checkpoint.ErrVersion) {
		err = fmt.Errorf("%w: %w", ErrVersion, err)
	}
	if err != nil {
		return nil, fmt.Errorf("open channel %s: %w", dir, asFull(err))
	}
	return c, nil
}

func newChannel(dir string, opts Options) (*Channel, error) {
	if dir == "" {
		return nil, fmt.Errorf("%w: no directory is named", ErrInvalid)
	}
	dir, err := filepath.Abs(dir) // the host may change its working directory
	if err != nil {
		return nil, err
	}
	if err := opts.validate(); err != nil {
		return nil, err
	}
	c := &Channel{
		dir: dir, opts: opts.withDefaults(), done: make(chan struct{}), turn: newTurn(), viewsTurn: newTurn(),
		readers: map[uint64]*reader{}, pins: map[*pin]struct{}{},
	}
	c.host = c.opts.Host
	if c.envelope, err = envelope.New(opts.Codec, opts.Keys, c.host.Random); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	c.run = c.host.Uint64()
	c.meter = quota.New(c.host.Disk, dir, ownsPath)
	c.budget.Store(&budget{})
	c.clock.expiry = c.host.NewJob("clock", c.expireClock)
	c.syncs.Job = c.host.NewJob("sync", c.syncStep)
	c.checkpoints.job = c.host.NewJob("checkpoint", c.checkpointStep)
	c.upkeep.reclaim.Job = c.host.NewJob("reclaim", c.reclaimStep)
	c.upkeep.idle = c.host.NewJob("idle", c.idleStep)
	return c, nil
}

// ownsPath reports whether a path within the directory counts towards MaxBytes.
func ownsPath(path string) bool {
	top, _, _ := strings.Cut(path, string(filepath.Separator))
	return top == replay.ViewsDir || isChannelFile(path)
}

func isChannelFile(name string) bool {
	return name == replay.RegionsName+".a" || name == replay.RegionsName+".b" || wal.OwnsFile(name)
}

func (c *Channel) open() error {
	began := c.host.Now()
	if err := c.claimDirectory(); err != nil {
		return err
	}
	plan, err := replay.Recover(c.dir, replay.Options{
		Log: wal.Options{
			SegmentSize: c.opts.SegmentSize,
			OnSync:      c.onSync,
			Host:        c.host.WithDisk(c.meter.FS(func() quota.Limit { return c.budget.Load().forLog(c.lending.Load()) })),
		},
		Regions: checkpoint.Options{
			ReadOnly: c.opts.ReadOnly,
			Host:     c.host.WithDisk(c.meter.FS(func() quota.Limit { return quota.Limit{} })),
		},
	})
	if err != nil {
		return err
	}
	c.state, c.segments, c.regions, c.recovery = plan.State, plan.Log, plan.Regions, plan.Recovery
	c.first, c.replayed = plan.Log.First(), replay.Stretch{From: plan.From, To: plan.Tail.End}
	c.appended = replay.Bound{End: plan.Tail.End, Next: c.state.Next}
	c.committed, c.sealed = c.appended, c.state.Sealed
	if plan.Recovery.New && (c.opts.ReadOnly || c.opts.MustExist) {
		return errNoChannel
	}
	if !c.opts.ReadOnly {
		err = c.resume(plan)
	}
	c.recovery.Duration = max(c.host.Now().Sub(began), 0)
	return err
}

var errNoChannel = fmt.Errorf("%w: the directory holds no channel", ErrNotFound)

// claimDirectory takes the lock. It leaves no trace in a directory that it refuses.
func (c *Channel) claimDirectory() (err error) {
	if c.opts.ReadOnly || c.opts.MustExist {
		entries, err := c.host.Disk.List(c.dir)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return fmt.Errorf("%w: %w", ErrNotFound, err)
		case err != nil:
			return err
		case !slices.ContainsFunc(entries, func(e disk.Entry) bool { return isChannelFile(e.Name) }):
			return errNoChannel
		case c.opts.ReadOnly:
			return nil
		}
	}
	if err := disk.MkdirAll(c.host.Disk, c.dir); err != nil {
		return err
	}
	c.lock, err = c.host.Disk.Lock(filepath.Join(c.dir, wal.LockName))
	return err
}

// resume carries out a plan, and stores what the options add to it.
func (c *Channel) resume(plan *replay.Plan) error {
	// The first segment is made whatever the floor of free space, so that a channel
	// opens on a volume that is nearly full.
	limits := changed(c.state.Limits, c.opts.limits())
	first := budget{limits: limits, views: len(c.state.Views)}
	log, err := plan.Log.Start(plan.Tail, first.segmentSize(c.opts.SegmentSize))
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.log, c.appended.End, c.committed.End = log, log.End(), log.End()
	c.budget.Store(&first)
	c.mu.Unlock()
	log.PrepareAhead()
	// What was saved in place is in no frame, so syncing the log has not secured it.
	if err := c.regions.Settle(); err != nil && !lacksSpace(err) {
		return err
	}
	if err := c.recoverViews(); err != nil {
		return err
	}

	ctx := context.Background()
	if err := c.administer(ctx, c.optionOps); err != nil {
		return err
	}
	// Both regions are made good, and what damage has cost is recorded, before any
	// more can go wrong.
	r := c.recovery
	for i := 0; i < 2 && (len(r.Damage) > 0 || c.regions.Regions()[1].Err != nil); i++ {
		if err := c.checkpoint(ctx); lacksSpace(err) && !r.New {
			break // a full volume must still drain
		} else if err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.publishBudget()
	if r.Replayed > 0 && c.checkpoints.count == 0 {
		c.markDirty(0)
	}
	c.watchForIdle()
	c.upkeep.reclaim.within(idleAfter)
	return nil
}

// optionOps brings the state in line with the options. It needs mu.
func (c *Channel) optionOps(ops replay.Ops) (replay.Ops, error) {
	ops = c.appendLimits(ops, c.opts.limits())
	id, known := c.state.NextID, map[string]bool{}
	for _, consumer := range c.state.Consumers {
		known[consumer.Name] = true
	}
	for _, name := range c.opts.Consumers {
		if !known[name] {
			ops = ops.Append(replay.Op{Kind: replay.OpCreate, ID: id, Data: []byte(name)})
			known[name], id = true, id+1
		}
	}
	if len(known) > maxNamed {
		return nil, fmt.Errorf("%w: %d consumers, and the limit is %d", ErrTooLarge, len(known), maxNamed)
	}
	return ops, nil
}
