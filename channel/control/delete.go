package control

import (
	"context"
	"fmt"
	"slices"

	"github.com/walchan/walchan/channel"
)

type consumerDeletion string

func (name consumerDeletion) plan(ch *channel.Channel) (*plan, error) {
	c, err := findConsumer(ch, string(name))
	if err != nil {
		return nil, err
	}
	p := newPlan("delete consumer %q, whose lag is %d", name, c.Lag)
	var depth uint64
	for _, other := range c.channel.Consumers {
		if other.Name != c.Name {
			depth = max(depth, other.Lag)
		}
	}
	if len(c.channel.Consumers) == 1 {
		depth = c.channel.Next - c.channel.Oldest
		p.note("it is the last consumer, and a channel without one keeps every event: to free space, seek it instead")
	} else if c.Lag > 0 {
		p.note("the events that only it needs may be reclaimed")
	}
	p.change("depth", int64(c.channel.Depth), int64(depth))
	p.note("an agent that still uses it gets an error, and creates it anew at its next start")
	p.execute = func(ctx context.Context) error { return ch.DeleteConsumer(ctx, c.Name) }
	return p, nil
}

type viewDeletion string

func (name viewDeletion) plan(ch *channel.Channel) (*plan, error) {
	views := ch.Stats().Views
	i := slices.IndexFunc(views, func(v channel.ViewStats) bool { return v.Name == string(name) })
	if i < 0 {
		return nil, fmt.Errorf("view %q: %w", name, channel.ErrNotFound)
	}
	p := newPlan("delete view %q, at version %d, and its files", name, views[i].Version)
	if views[i].Attached {
		p.note("the agent has it attached, and its next change to it will fail")
	}
	p.execute = func(ctx context.Context) error { return ch.DropView(ctx, string(name)) }
	return p, nil
}
