package control

import (
	"cmp"
	"context"
	"errors"

	"github.com/walchan/walchan/channel"
)

type limitsChange channel.Limits

func (l limitsChange) plan(ch *channel.Channel) (*plan, error) {
	// SetLimits checks its argument first, and with an ended context does no more.
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	if err := ch.SetLimits(ended, channel.Limits(l)); errors.Is(err, channel.ErrInvalid) {
		return nil, err
	}
	p, now := newPlan("change the stored limits"), ch.Stats()
	set := func(field string, from, to int64) { p.change(field, from, cmp.Or(to, from)) }
	set("max_bytes", now.Limits.MaxBytes, l.MaxBytes)
	set("max_events", now.Limits.MaxEvents, l.MaxEvents)
	set("min_free", now.Limits.MinFree, l.MinFree)
	set("retain_bytes", now.Limits.RetainBytes, l.RetainBytes)
	set("retain_age_ns", int64(now.Limits.RetainAge), int64(l.RetainAge))
	if len(p.Changes) == 0 {
		return p, nil
	}
	if l.MaxBytes > 0 && l.MaxBytes < now.Bytes || l.MaxEvents > 0 && uint64(l.MaxEvents) < now.Depth {
		p.note("the channel is over the new cap: puts find it full until it drains, and an agent set to DropOldest drops the excess")
	}
	p.note("a limit that the agent sets in its options is stored again at its next start")
	p.execute = func(ctx context.Context) error { return ch.SetLimits(ctx, channel.Limits(l)) }
	return p, nil
}
