package main

import (
	"github.com/spf13/cobra"

	"github.com/walchan/walchan/cmd/walinspect/internal/show"
	"github.com/walchan/walchan/replay"
)

func verifyCommand() *cobra.Command {
	return newVerb(&cobra.Command{
		Use:   "verify DIR",
		Short: "Check every checksum, and the regions against a replay",
		Long: `Check every checksum, and both regions against an independent replay. It needs no key, changes
nothing, and works beside a running agent. It exits 0 if the channel is sound (a torn tail is
reported, and is not damage), 1 on damage, and 2 if it could not run.`,
		Example: `  walinspect verify queue
  walinspect verify queue --json | jq .lost`,
	}, verify)
}

func verify(c *call) error {
	var stages stageProgress
	report, err := replay.Verify(c.Context(), c.dir, replay.CheckOptions{Progress: stages.show})
	if stages.end(); err != nil {
		return err
	}
	c.print(report, func() { printReport(c.out, report) })
	if !report.Sound {
		return advisedError{errDamage, "`walinspect repair DIR` plans a repair"}
	}
	return nil
}

func printReport(out *show.Output, r *replay.Report) {
	out.Linef("checked %s, %s and %s (%s)",
		show.Count(r.Segments, "segment"), show.Count(r.Frames, "frame"), show.Count(r.Events, "event"), show.Size(r.Bytes))
	for _, problem := range r.Damage {
		out.Linef("damage: %s", problem)
	}
	for _, gap := range r.Lost {
		out.Linef("lost: %s", show.Offsets(gap.From, gap.To))
	}
	for _, v := range r.Views {
		if v.Lost > 0 {
			out.Linef("lost: %s to view %s", show.Count(v.Lost, "change"), v.Name)
		}
	}
	if t := r.TornTail; t != nil {
		out.Linef("torn tail: %s at byte %d: the next start cuts %s", t.File, t.Byte, show.Count(t.Frames, "unsynced frame"))
	}
	for _, note := range r.Notes {
		out.Linef("note: %s", note)
	}
	if r.Sound {
		out.Linef("sound")
	}
}

// stageProgress shows a bar for each stage of a verification or a repair.
type stageProgress struct {
	last replay.Progress
	bar  *show.Progress
}

func (s *stageProgress) show(now replay.Progress) {
	if s.bar == nil || now.Stage != s.last.Stage || now.Total != s.last.Total || now.Done < s.last.Done {
		s.end()
		s.bar, s.last.Done = show.NewProgress(now.Stage, now.Total, true), 0
	}
	s.bar.Add(now.Done - s.last.Done)
	s.last = now
}

func (s *stageProgress) end() {
	if s.bar != nil {
		s.bar.End()
		s.bar = nil
	}
}
