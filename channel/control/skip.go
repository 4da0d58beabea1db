package control

import (
	"cmp"
	"context"

	"github.com/walchan/walchan/channel"
)

// Skip acknowledges events on a consumer's behalf. Unlike a seek, it leaves the events
// before them pending, and the batches that are out valid.
type Skip struct {
	Consumer string `json:"consumer"`
	// Offset is the first to skip: by default, the consumer's first unacknowledged one.
	Offset *uint64 `json:"offset,omitempty"`
	// Count is how many offsets to skip: 1 by default.
	Count uint64 `json:"count,omitempty"`
}

func (s *Skip) plan(ch *channel.Channel) (*plan, error) {
	c, err := findConsumer(ch, s.Consumer)
	if err != nil {
		return nil, err
	}
	from, count, next := *cmp.Or(s.Offset, &c.Offset), cmp.Or(s.Count, 1), c.channel.Next
	if s.Offset == nil && c.Lag == 0 {
		p := newPlan("skip the next event for consumer %q", s.Consumer)
		p.note("it has acknowledged every event")
		return p, nil
	}
	if from >= next || count > next-from {
		return nil, &channel.RangeError{Asked: max(from, next), Oldest: c.channel.Oldest, Next: next}
	}
	to := from + count
	p := newPlan("skip offset %d for consumer %q", from, s.Consumer)
	if count > 1 {
		p = newPlan("skip offsets %d to %d for consumer %q", from, to-1, s.Consumer)
	}
	if to <= c.Offset {
		p.note("it has acknowledged all before offset %d", c.Offset)
		return p, nil
	}
	p.note("what is skipped counts as acknowledged and may be reclaimed, so dump it first to keep it")
	p.execute = func(ctx context.Context) error {
		if err := c.handle.AckRange(from, to); err != nil {
			return err
		}
		return ch.Sync(ctx)
	}
	return p, nil
}
