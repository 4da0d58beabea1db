package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/control"
	"github.com/walchan/walchan/cmd/walinspect/internal/show"
	"github.com/walchan/walchan/internal/disk"
)

func infoCommand() *cobra.Command {
	return newVerb(&cobra.Command{
		Use:   "info DIR",
		Short: "Show the backlog, the space used and who holds it",
		Example: `  walinspect info queue
  walinspect info queue --json | jq .depth`,
	}, info)
}

// status is a channel's figures.
type status struct {
	channel.Stats
	// Live is true if the figures are a running agent's own.
	Live       bool             `json:"live"`
	VolumeFree int64            `json:"volume_free"`
	Recovery   channel.Recovery `json:"recovery"`
}

func (c *call) status() (s status, err error) {
	err = c.read(func(ch *channel.Channel) error {
		s.Stats, s.Recovery = ch.Stats(), ch.Recovery()
		return nil
	})
	if err != nil {
		return s, err
	}
	c.noteRecovery(s.Recovery)
	if live, err := c.askAgent(); err == nil {
		s.Stats, s.Live = live, true
	}
	space, err := disk.OS().Space(c.dir)
	s.VolumeFree = space.Free
	return s, err
}

// askAgent gets what only a running agent knows: the batches that it holds, and its
// errors. An agent that hangs must not keep the files from being read.
func (c *call) askAgent() (channel.Stats, error) {
	ctx, cancel := context.WithTimeout(c.Context(), agentPatience)
	defer cancel()
	agent, err := control.Dial(ctx, c.dir)
	if err != nil {
		return channel.Stats{}, err
	}
	s, err := agent.Stats(ctx)
	if err != nil {
		c.warn("the agent does not answer, so these figures are from the files: %v", err)
	}
	return s, err
}

const agentPatience = 3 * time.Second

func info(c *call) error {
	s, err := c.status()
	if err != nil {
		return err
	}
	c.print(s, func() {
		t := c.out.Table()
		t.Row("channel", s.ID)
		t.Row("kept", fmt.Sprintf("%s (%s)", show.Count(s.Next-s.Oldest, "event"), show.Offsets(s.Oldest, s.Next)))
		t.Row("next offset", s.Next)
		t.Row("depth", show.Count(s.Depth, "event"))
		t.Row("size", fmt.Sprintf("%s, with %s", show.Size(s.Bytes), show.Count(s.Segments, "segment")))
		t.Row("free on volume", show.Size(s.VolumeFree))
		t.Row("oldest held by", describeHolder(s.Stats))
		t.Row("limits", describeLimits(s.Limits))
		t.Row("last checkpoint", show.Time(s.LastCheckpoint))
		if s.Live {
			t.Row("agent", fmt.Sprintf("running: %s and %s since it started", show.Count(s.Syncs, "sync"), show.Count(s.Checkpoints, "checkpoint")))
		} else {
			t.Row("a start would", describeRecovery(s.Recovery))
		}
		troubleRows(t, s.Stats)
		t.End()
		if len(s.Consumers) > 0 {
			c.out.Linef("")
			printConsumers(c.out, s.Consumers)
		}
		if len(s.Views) > 0 {
			c.out.Linef("")
			printViews(c.out, s.Views)
		}
	})
	return nil
}

// troubleRows adds what is worth a row only when it is so.
func troubleRows(t *show.Table, s channel.Stats) {
	if s.Sealed {
		t.Row("sealed", "no more events will be put")
	}
	if s.Dropped > 0 {
		t.Row("dropped", show.Count(s.Dropped, "event")+", unacknowledged")
	}
	if s.Lost > 0 {
		t.Row("lost to damage", show.Count(s.Lost, "event"))
	}
	for _, gap := range s.Gaps {
		t.Row("gap", show.Offsets(gap.From, gap.To))
	}
	if s.LastError != "" {
		t.Row("last error", s.LastError)
	}
	if s.Failed {
		t.Row("failed", "writes are refused until the agent opens the channel again")
	}
}

func describeHolder(s channel.Stats) string {
	switch s.Holder {
	case channel.HeldByConsumer:
		return "consumer " + s.HolderName
	case channel.HeldByNoConsumer:
		return "no consumer: every event is kept until there is one"
	}
	return string(s.Holder)
}

func describeRecovery(r channel.Recovery) string {
	text := "replay " + show.Count(r.Replayed, "frame")
	if r.Region == "" {
		text += " from the segments alone"
	} else {
		text += " after " + r.Region
	}
	if r.Cut > 0 {
		text += ", and cut " + show.Count(r.Cut, "unsynced frame")
	}
	return text
}
