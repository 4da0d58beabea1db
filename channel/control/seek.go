package control

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/walchan/walchan/channel"
)

// Seek moves a consumer to a startpoint, which exactly one of the other fields gives.
type Seek struct {
	Consumer string     `json:"consumer"`
	Oldest   bool       `json:"oldest,omitempty"`
	Upcoming bool       `json:"upcoming,omitempty"`
	Offset   *uint64    `json:"offset,omitempty"`
	Time     *time.Time `json:"time,omitempty"`
}

func (s *Seek) startpoint() (channel.Startpoint, error) {
	var given []channel.Startpoint
	if s.Oldest {
		given = append(given, channel.AtOldest())
	}
	if s.Upcoming {
		given = append(given, channel.AtUpcoming())
	}
	if s.Offset != nil {
		given = append(given, channel.AtOffset(*s.Offset))
	}
	if s.Time != nil {
		given = append(given, channel.AtTime(*s.Time))
	}
	if len(given) != 1 {
		return channel.Startpoint{}, fmt.Errorf("%w: a seek has one startpoint, and this one has %d", channel.ErrInvalid, len(given))
	}
	return given[0], nil
}

func (s *Seek) plan(ch *channel.Channel) (*plan, error) {
	start, err := s.startpoint()
	if err != nil {
		return nil, err
	}
	// The offset that the plan shows is the one that is sought, whatever is put meanwhile.
	to, err := ch.Resolve(start)
	if err != nil {
		return nil, err
	}
	c, err := findConsumer(ch, s.Consumer)
	if err != nil {
		return nil, err
	}
	p := newPlan("move consumer %q to offset %d", s.Consumer, to)
	p.change("offset", int64(c.Offset), int64(to))
	p.change("lag", int64(c.Lag), int64(c.channel.Next-to))
	switch {
	case to > c.Offset:
		p.note("the events before offset %d count as acknowledged, and may be reclaimed", to)
	case len(p.Changes) > 0:
		p.note("acknowledged events from offset %d on are delivered again", to)
	}
	if s.Time != nil && to == c.channel.Oldest && to > 0 {
		p.note("no event before offset %d is kept, so some since that time may be gone", to)
	}
	if c.Held > 0 {
		p.note("the batches that the consumer holds can no longer be acknowledged")
	}
	p.execute = func(ctx context.Context) error { return c.handle.Seek(ctx, channel.AtOffset(to)) }
	return p, nil
}

// consumer is one that exists, with its figures and the channel's at one moment.
type consumer struct {
	channel.ConsumerStats
	handle  *channel.Consumer
	channel channel.Stats
}

func findConsumer(ch *channel.Channel, name string) (c consumer, err error) {
	if c.handle, err = ch.Consumer(name, channel.ConsumerOptions{MustExist: true}); err != nil {
		return c, err
	}
	c.channel = ch.Stats()
	i := slices.IndexFunc(c.channel.Consumers, func(s channel.ConsumerStats) bool { return s.Name == name })
	if i < 0 { // it has just been deleted
		return c, fmt.Errorf("consumer %q: %w", name, channel.ErrNotFound)
	}
	c.ConsumerStats = c.channel.Consumers[i]
	return c, nil
}
