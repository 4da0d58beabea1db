package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/checkpoint"
	"github.com/walchan/walchan/cmd/walinspect/internal/show"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

func checkpointsCommand() *cobra.Command {
	return newVerb(&cobra.Command{
		Use:     "checkpoints DIR",
		Short:   "Show both regions, which one wins, and what a start would replay",
		Example: "  walinspect checkpoints queue",
	}, checkpoints)
}

// start is what the next Open would begin from.
type start struct {
	Regions []region `json:"regions"`
	// Winner is a region's file, or empty if a start would use the segments alone.
	Winner       string `json:"winner"`
	Why          string `json:"why"`
	ReplayFrames int    `json:"replay_frames"`
	ReplayBytes  int64  `json:"replay_bytes"`
	CutFrames    int    `json:"cut_frames"`
}

type region struct {
	File     string       `json:"file"`
	Valid    bool         `json:"valid"`
	Problem  string       `json:"problem,omitempty"`
	Time     time.Time    `json:"time,omitzero"`
	Size     int64        `json:"size"`
	Position wal.Position `json:"position"`
	Next     uint64       `json:"next"`
}

// readRegions returns the valid ones first, newest first.
func readRegions(pair *checkpoint.Pair) (list []region) {
	for _, r := range pair.Regions() {
		saved, err := replay.ReadCheckpoint(pair, r)
		if err != nil {
			list = append(list, region{File: r.Name, Problem: err.Error()})
			continue
		}
		list = append(list, region{File: r.Name, Valid: true, Time: r.Timestamp, Size: r.Size, Position: saved.Position, Next: saved.State.Next})
	}
	return list
}

func checkpoints(c *call) error {
	var s start
	err := c.recover(func(p *replay.Plan) error {
		c.noteRecovery(p.Recovery)
		r := p.Recovery
		s = start{Regions: readRegions(p.Regions), Winner: r.Region, ReplayFrames: r.Replayed, CutFrames: r.Cut}
		s.ReplayBytes = int64(max(p.Tail.End, p.From) - p.From)
		switch {
		case r.Region == "":
			s.Why = "neither region is valid"
		case len(r.PassedOver) > 0:
			s.Why = "it is the only valid region"
		default:
			s.Why = "it is the newer of two valid regions"
		}
		return nil
	})
	if errors.Is(err, channel.ErrUnrecoverable) || errors.Is(err, channel.ErrForeign) {
		// No start is possible, and the regions may show why.
		if pair, failed := checkpoint.Open(c.dir, checkpoint.Options{ReadOnly: true}); failed == nil {
			s = start{Regions: readRegions(pair), Why: err.Error()}
			c.print(s, func() { printRegions(c.out, s) })
		}
	}
	if err != nil {
		return err
	}
	c.print(s, func() {
		printRegions(c.out, s)
		c.out.Linef("")
		if s.Winner == "" {
			c.out.Linef("a start would use the segments alone: %s", s.Why)
		} else {
			c.out.Linef("%s wins: %s", s.Winner, s.Why)
		}
		c.out.Linef("a start would replay %s (%s) and cut %s",
			show.Count(s.ReplayFrames, "frame"), show.Size(s.ReplayBytes), show.Count(s.CutFrames, "unsynced frame"))
	})
	return nil
}

func printRegions(out *show.Output, s start) {
	t := out.Table("REGION", "TIME", "SIZE", "POSITION", "NEXT OFFSET", "STATE")
	for _, r := range s.Regions {
		if r.Valid {
			t.Row(r.File, show.Time(r.Time), show.Size(r.Size), r.Position, r.Next, "valid")
		} else {
			t.Row(r.File, "", "", "", "", r.Problem)
		}
	}
	t.End()
}
