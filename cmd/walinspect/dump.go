package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/cmd/walinspect/internal/show"
)

// Each look costs a recovery, so following pauses unless the last one found a rush.
const (
	followEvery = 200 * time.Millisecond
	rushEvents  = 10_000
)

type dumpFlags struct {
	offset, tail, max uint64
	since, until      time.Time
	consumer          string
	follow            bool
}

func dumpCommand() *cobra.Command {
	var f dumpFlags
	cmd := newVerb(&cobra.Command{
		Use:   "dump DIR",
		Short: "Print events, without acknowledging them",
		Long: `Print the bodies of the events that are kept, one a line. With --json, print whole events as
JSON Lines, which "walinspect put --json" reads back.`,
		Example: `  walinspect dump queue --tail 10 --follow
  walinspect dump queue --since 2h --until 1h
  walinspect dump queue --consumer shipper --max 1 --json`,
	}, func(c *call) error { return dump(c, f) })
	addNumber(cmd, &f.offset, "offset", "start at offset `N`")
	addTime(cmd, &f.since, "since", "start at the first event at or after")
	addNumber(cmd, &f.tail, "tail", "start `N` events before the end")
	addConsumer(cmd, &f.consumer, "start at the first event that consumer `NAME` has not acknowledged")
	cmd.MarkFlagsMutuallyExclusive("offset", "since", "tail", consumerFlag)
	addTime(cmd, &f.until, "until", "stop before the first event at or after")
	addMax(cmd, &f.max, "events")
	cmd.Flags().BoolVarP(&f.follow, "follow", "f", false, "wait for more events, until interrupted")
	cmd.MarkFlagsMutuallyExclusive("until", "follow")
	addKeyFile(cmd)
	return cmd
}

// dumper prints events from a series of looks at a channel, each of which is a snapshot.
type dumper struct {
	*call
	dumpFlags
	progress *show.Progress

	id   string // of the channel, from the first look on
	next uint64 // the offset to print
	end  uint64 // the offset to stop before, for now
}

func dump(c *call, f dumpFlags) error {
	ctx := c.Context()
	if f.follow {
		var stop context.CancelFunc
		ctx, stop = c.untilInterrupt()
		defer stop()
	}
	d := &dumper{call: c, dumpFlags: f, progress: show.NewProgress("dumping", show.UnknownTotal, !f.follow && c.out.IsFile())}
	defer d.progress.End()
	for {
		before := d.next
		err := c.read(func(ch *channel.Channel) error { return d.look(ctx, ch) })
		if ctx.Err() != nil {
			return nil // an interrupt is how following ends
		} else if err != nil || d.max == 0 || !f.follow && d.next >= d.end {
			return err
		}
		if err := c.out.Flush(); err != nil {
			return err
		}
		if f.follow && d.next-before < rushEvents {
			select {
			case <-time.After(followEvery):
			case <-ctx.Done():
			}
		}
	}
}

func (d *dumper) look(ctx context.Context, ch *channel.Channel) error {
	s := ch.Stats()
	switch {
	case d.id == "":
		if err := d.begin(ch, s); err != nil {
			return err
		}
	case s.ID != d.id:
		return fmt.Errorf("%s now holds another channel", d.dir)
	case d.follow || s.Next < d.end: // a recovery may have cut what the first look saw
		d.end = s.Next
	}
	if d.passReclaimed(s.Oldest); d.next >= d.end || d.max == 0 {
		return nil
	}
	for e, err := range ch.Events(ctx, channel.AtOffset(d.next)) {
		if gone, ok := errors.AsType[*channel.RangeError](err); ok && gone.Asked < gone.Oldest {
			d.passReclaimed(gone.Oldest)
			return nil
		} else if gap, ok := errors.AsType[*channel.GapError](err); ok {
			d.noteDamage(gap)
			d.next = gap.To
		} else if err != nil {
			return err
		} else {
			d.printEvent(&e)
			d.progress.Add(int64(len(e.Body)))
			d.next, d.max = e.Offset+1, d.max-1
		}
		if d.next >= d.end || d.max == 0 || d.out.Err() != nil {
			break
		}
	}
	return d.out.Err()
}

// begin turns the flags into offsets.
func (d *dumper) begin(ch *channel.Channel, s channel.Stats) (err error) {
	d.id, d.next, d.end = s.ID, s.Oldest, s.Next
	switch {
	case d.given("offset"):
		d.next, err = ch.Resolve(channel.AtOffset(d.offset))
	case d.given("since"):
		d.next, err = ch.Resolve(channel.AtTime(d.since))
	case d.given(consumerFlag):
		err = fmt.Errorf("consumer %q: %w", d.consumer, channel.ErrNotFound)
		for _, consumer := range s.Consumers {
			if consumer.Name == d.consumer {
				d.next, err = consumer.Offset, nil
			}
		}
	}
	if err == nil && d.given("until") {
		d.end, err = ch.Resolve(channel.AtTime(d.until))
	}
	if d.given("tail") {
		d.next = d.end - min(d.tail, d.end-s.Oldest)
	}
	return err
}

// passReclaimed moves past what the agent has reclaimed since the last look. A reader
// without the lock cannot hold that back.
func (d *dumper) passReclaimed(oldest uint64) {
	if oldest = min(oldest, d.end); d.next < oldest {
		d.warn("%s: reclaimed before they could be printed", show.Offsets(d.next, oldest))
		d.next = oldest
	}
}
