package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/cmd/walinspect/internal/show"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

func segmentsCommand() *cobra.Command {
	return newVerb(&cobra.Command{
		Use:   "segments DIR",
		Short: "List the log's files, their offsets, and who is in each",
		Long: `List the log's files, oldest first, with the offsets in each and the consumers and checkpoints
that stand there. It reads only the log's tail: "walinspect verify" checks the rest.`,
		Example: "  walinspect segments queue",
	}, func(c *call) error {
		return c.recover(func(p *replay.Plan) error {
			c.noteRecovery(p.Recovery)
			list := listSegments(p)
			for _, s := range list {
				if s.State == segmentMissing {
					c.noteDamage(fmt.Errorf("the segment at position %d is missing, with %s", s.Position, show.Offsets(s.First, s.Next)))
				}
			}
			printList(c, list, printSegments)
			return nil
		})
	})
}

// segment is one file of the log, or one that should be there.
type segment struct {
	File        string       `json:"file"`
	Position    wal.Position `json:"position"`
	Size        int64        `json:"size"`
	State       string       `json:"state"`
	First       uint64       `json:"first"`
	Next        uint64       `json:"next"`
	Newest      time.Time    `json:"newest,omitzero"`
	Consumers   []string     `json:"consumers"`
	Checkpoints []string     `json:"checkpoints"`
}

// The states of a segment.
const (
	segmentReleased = "released" // no event in it is kept
	segmentFull     = "full"
	segmentActive   = "active"
	segmentPrepared = "prepared"
	segmentMissing  = "missing"
)

// listSegments joins the files with the state's index of them.
func listSegments(p *replay.Plan) []*segment {
	state, at := p.State, map[wal.Position]*segment{}
	var list []*segment
	add := func(s segment) *segment {
		s.Consumers, s.Checkpoints = []string{}, []string{}
		list, at[s.Position] = append(list, &s), &s
		return &s
	}
	for _, file := range p.Log.Segments() {
		s := add(segment{File: file.Name(), Position: file.Start, Size: file.Size, State: segmentFull})
		switch {
		case file.Start > p.Tail.End:
			s.State = segmentPrepared
		case file.End() > p.Tail.End:
			s.State = segmentActive
		case len(state.Index) > 0 && file.Start < state.Index[0].Segment:
			s.State = segmentReleased
		}
	}
	for i, entry := range state.Index {
		s := at[entry.Segment]
		if s == nil {
			s = add(segment{Position: entry.Segment, State: segmentMissing})
		}
		if s.First, s.Next = entry.First, state.Next; i+1 < len(state.Index) {
			s.Next = state.Index[i+1].First
		}
		if s.First < s.Next {
			s.Newest = time.Unix(0, entry.Newest).UTC()
		}
	}
	for i := 0; i < len(state.Consumers) && len(state.Index) > 0; i++ {
		consumer := state.Consumers[i]
		s := at[state.Index[state.Entry(consumer.Acked.Low())].Segment]
		s.Consumers = append(s.Consumers, consumer.Name)
	}
	for _, r := range readRegions(p.Regions) {
		for _, s := range list {
			if r.Valid && s.Position <= r.Position && r.Position < s.Position+wal.Position(s.Size) {
				s.Checkpoints = append(s.Checkpoints, r.File)
			}
		}
	}
	slices.SortFunc(list, func(a, b *segment) int { return cmp.Compare(a.Position, b.Position) })
	return list
}

func printSegments(out *show.Output, list []*segment) {
	t := out.Table("FILE", "SIZE", "STATE", "FIRST", "EVENTS", "NEWEST", "HERE")
	for _, s := range list {
		first := ""
		if s.First < s.Next {
			first = fmt.Sprint(s.First)
		}
		t.Row(s.File, show.Size(s.Size), s.State, first, s.Next-s.First, show.Time(s.Newest),
			strings.Join(slices.Concat(s.Consumers, s.Checkpoints), ", "))
	}
	t.End()
}
