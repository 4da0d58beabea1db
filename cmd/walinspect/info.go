package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/channel"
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
	space, err := disk.OS().Space(c.dir)
	s.VolumeFree = space.Free
	return s, err
}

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
			printConsumers(c.out, s)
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

func describeLimits(l channel.Limits) string {
	var set []string
	for _, limit := range []struct {
		name  string
		value int64
		text  string
	}{
		{"max-bytes", l.MaxBytes, show.Size(l.MaxBytes)}, {"max-events", l.MaxEvents, fmt.Sprint(l.MaxEvents)},
	} {
		if limit.value > 0 {
			set = append(set, limit.name+" "+limit.text)
		}
	}
	return strings.Join(set, ", ")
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

func printConsumers(out *show.Output, s status) {
	t := out.Table("CONSUMER", "OFFSET", "LAG", "OLDEST", "STATE")
	for _, consumer := range s.Consumers {
		var state []string
		if consumer.Held > 0 {
			state = append(state, "holds "+show.Count(consumer.Held, "event"))
		}
		if consumer.Pending {
			state = append(state, fmt.Sprint("pending startpoint ", consumer.Startpoint))
		}
		if consumer.Finished {
			state = append(state, "finished")
		}
		t.Row(consumer.Name, consumer.Offset, consumer.Lag, show.Age(consumer.OldestAge), strings.Join(state, ", "))
	}
	t.End()
}

func printViews(out *show.Output, views []channel.ViewStats) {
	t := out.Table("VIEW", "KIND", "VERSION", "STATE")
	for _, v := range views {
		state := ""
		if v.Damaged {
			state = "damaged"
		} else if v.Attached {
			state = "attached"
		}
		t.Row(v.Name, v.Kind, v.Version, state)
	}
	t.End()
}
