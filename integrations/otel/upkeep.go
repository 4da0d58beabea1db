package otel

import (
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/walchan/walchan/channel"
)

const (
	upkeepEvery = time.Second
	// requeuePatience is how long originals are kept for copies that do not come.
	requeuePatience = 10 * time.Second
	// reclaimPause lets the channel delete what a step has freed before the next
	// step needs more.
	reclaimPause = 20 * time.Millisecond
	// busySegments is what a busy log without garbage may hold beyond its values:
	// part of the oldest segment and of the newest, the next, up to four spares, and
	// one being reclaimed.
	busySegments = 8
)

// upkeep is a client's background work: flushing held writes, and compacting.
//
// The log is freed from its old end, so one long-lived value would pin all that
// follows it. A pass of compaction writes the oldest values again, at the new end,
// until the files are small enough. A queue that drains in order never needs one.
type upkeep struct {
	timer timer
	armed bool
	busy  bool  // a batch has written since the last step
	seen  int64 // store.freed at the last step

	until uint64 // the pass under way ends at this offset; zero if there is none
	idle  bool   // it began with the client idle
	// due is the store.freed at which the next pass may begin. Each byte that a pass
	// moves puts it off by a byte, so that compacting at most doubles the writing.
	due int64
}

// scheduleUpkeep follows each batch that writes. It needs mu.
func (c *client) scheduleUpkeep() {
	u := &c.upkeep
	u.busy = true
	if c.store.freed-u.seen >= c.room.segment {
		u.seen = c.store.freed
		u.arm(0)
	} else if !u.armed {
		u.arm(upkeepEvery)
	}
}

func (u *upkeep) arm(d time.Duration) {
	u.armed = true
	u.timer.Reset(d)
}

func (c *client) upkeepStep() {
	c.mu.Lock()
	defer c.mu.Unlock()
	u := &c.upkeep
	idle := !u.busy
	u.armed, u.busy, u.seen = false, false, c.store.freed
	if c.stopped != nil {
		return
	}
	if c.requeue.awaited() && !idle {
		u.arm(requeuePatience)
		return
	}
	var pause time.Duration
	err := c.flush()
	if err == nil {
		pause, err = c.compact(idle)
	}
	if err != nil && !noRoom(err) {
		c.env.logger.Warn("Compacting has failed", zap.Error(c.outcome(err)))
	}
	switch {
	case err == nil && u.until > 0:
		u.arm(pause)
	case err != nil || !idle || !u.idle:
		u.arm(upkeepEvery)
	}
}

// compact does one step of a pass, if one is called for, and returns how long to
// wait before the next. It needs mu.
func (c *client) compact(idle bool) (pause time.Duration, err error) {
	u, s := &c.upkeep, c.store
	stats := s.ch.Stats()
	if u.until == 0 {
		u.idle = idle
	}
	switch {
	case stats.Bytes <= c.tolerated(u.idle) || s.values.Available() == 0 || u.until == 0 && s.freed < u.due:
		u.until = 0
		return 0, nil
	case u.until == 0:
		u.until, u.due = s.next, s.freed
	}
	if stats.Holder == channel.HeldByNothing {
		return reclaimPause, nil
	}
	before := s.freed
	reached, err := s.moveOldest(c.env.logger)
	u.due += s.freed - before
	s.freed = before // moving makes no garbage that the next pass need look for
	if reached >= u.until {
		u.until = 0
	}
	return 0, err
}

// tolerated returns the size of the files up to which compacting is not worth it.
func (c *client) tolerated(idle bool) int64 {
	live, segment := c.store.live, c.room.segment
	size := 2*live + busySegments*segment
	if idle { // the channel gives its spares back
		size = 2*live + segment*3/2
	}
	if c.room.refused {
		size = min(size, live+live/8+busySegments*segment)
	}
	return size
}

// moveOldest writes some of the oldest values again, and returns the offset after
// the last of them.
func (s *store) moveOldest(logger *zap.Logger) (reached uint64, err error) {
	batch, err := s.takeOldest(logger)
	if batch == nil {
		return 0, err
	}
	writes := make([]write, 0, len(batch.Events))
	for _, e := range batch.Events {
		at, found, err := s.find(string(e.Key))
		if err != nil {
			return 0, errors.Join(err, batch.Nack())
		}
		if found && at.logged() && at.offset == e.Offset {
			writes = append(writes, write{key: string(e.Key), value: e.Body})
		}
	}
	if err := s.write(writes); err != nil {
		return 0, errors.Join(err, batch.Nack())
	}
	return batch.Events[len(batch.Events)-1].Offset + 1, batch.Ack()
}
