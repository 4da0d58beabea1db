package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/cmd/walinspect/internal/show"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

type framesFlags struct{ position, offset, tail, max uint64 }

func framesCommand() *cobra.Command {
	var f framesFlags
	cmd := newVerb(&cobra.Command{
		Use:   "frames DIR",
		Short: "List the log's transactions: puts, acknowledgements, seeks and the rest",
		Long:  "List the log's frames, each of which is one transaction. It shows no event, so it needs no key.",
		Example: `  walinspect frames queue --tail 20
  walinspect frames queue --offset 4711 --max 5 --json`,
	}, func(c *call) error { return c.recover(func(p *replay.Plan) error { return frames(c, p, f) }) })
	addNumber(cmd, &f.position, "position", "start at the first frame at or after position `N`")
	addNumber(cmd, &f.offset, "offset", "start at the frame that holds the event at offset `N`")
	addNumber(cmd, &f.tail, "tail", "start `N` frames before the end")
	cmd.MarkFlagsMutuallyExclusive("position", "offset", "tail")
	addMax(cmd, &f.max, "frames")
	return cmd
}

// frame describes one transaction.
type frame struct {
	Position wal.Position `json:"position"`
	File     string       `json:"file"`
	Byte     int64        `json:"byte"`
	Size     int64        `json:"size"`
	Synced   wal.Position `json:"synced"`
	Time     time.Time    `json:"time,omitzero"`
	First    uint64       `json:"first"`
	Events   uint32       `json:"events"`
	Wrapped  bool         `json:"wrapped"`
	Ops      []operation  `json:"ops"`
}

func frames(c *call, p *replay.Plan, f framesFlags) error {
	r := p.Log.NewReader(p.Log.First())
	var err error
	switch {
	case c.given("position"):
		err = r.Find(min(max(wal.Position(f.position), p.Log.First()), p.Tail.End), p.Tail.End, p.Tail.End)
	case c.given("offset"):
		err = moveToOffset(r, p, f.offset)
	case c.given("tail"):
		err = moveToTail(r, p, f.tail)
	}
	rows := c.newRows("POSITION", "SIZE", "TIME", "FIRST", "EVENTS", "OPERATIONS")
	defer rows.end()
	names, files := namesIn(p.State), map[wal.Position]string{}
	for _, s := range p.Log.Segments() {
		files[s.Start] = s.Name()
	}
	for left := f.max; left > 0 && err == nil; {
		var raw wal.Frame
		var tx replay.Tx
		if raw, err = r.Next(p.Tail.End); err == nil {
			tx, err = replay.DecodeTx(raw.Payload)
		}
		if _, damage := errors.AsType[*wal.DamageError](err); damage || errors.Is(err, replay.ErrMalformed) {
			rows.end()
			c.noteDamage(err)
			err = nil
		} else if err == nil {
			left--
			err = printFrame(rows, frame{
				Position: raw.At, File: files[raw.Segment], Byte: int64(raw.At - raw.Segment), Size: int64(raw.End - raw.At), Synced: raw.Synced,
				Time: timeOf(&tx), First: tx.First, Events: tx.Count, Wrapped: tx.Wrapped, Ops: names.describe(tx.Ops),
			})
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return adviseOn(err, wal.ErrTrimmed, "the agent has reclaimed those frames meanwhile: run it again")
}

// timeOf returns the zero time for a frame that a repair wrote, which has none.
func timeOf(tx *replay.Tx) time.Time {
	if tx.Time == 0 {
		return time.Time{}
	}
	return time.Unix(0, tx.Time).UTC()
}

func printFrame(rows *rows, f frame) error {
	const mostShown = 8
	var ops []string
	for _, op := range f.Ops[:min(len(f.Ops), mostShown)] {
		ops = append(ops, op.String())
	}
	if len(f.Ops) > mostShown {
		ops = append(ops, fmt.Sprintf("and %d more", len(f.Ops)-mostShown))
	}
	return rows.add(f, f.Position, show.Size(f.Size), show.Time(f.Time), f.First, f.Events, strings.Join(ops, "; "))
}

func moveToOffset(r *wal.Reader, p *replay.Plan, offset uint64) error {
	if offset < p.State.Oldest || offset >= p.State.Next {
		return &channel.RangeError{Asked: offset, Oldest: p.State.Oldest, Next: p.State.Next}
	}
	in := p.State.Locate(offset, p.Tail.End)
	in.From = max(in.From, p.Log.First())
	cursor := replay.NewCursor(p.Log, nil)
	if err := cursor.Seek(offset, in, p.Tail.End); err != nil {
		return err
	}
	_, at, err := cursor.Tx(replay.Bound{End: p.Tail.End, Next: p.State.Next})
	if gap, ok := errors.AsType[*replay.GapError](err); ok {
		return fmt.Errorf("%w: %w", errDamage, gap)
	}
	r.MoveTo(at)
	return err
}

// moveToTail counts frames a segment at a time from the end, since they chain only forwards.
func moveToTail(r *wal.Reader, p *replay.Plan, n uint64) error {
	from := p.Tail.End
	for _, s := range slices.Backward(p.Log.Segments()) {
		if n == 0 {
			break
		}
		var starts []wal.Position
		for r.MoveTo(s.Start); ; {
			f, err := r.Next(from)
			if _, damage := errors.AsType[*wal.DamageError](err); errors.Is(err, io.EOF) {
				break
			} else if err == nil {
				starts = append(starts, f.At)
			} else if !damage { // which the listing will report
				return err
			}
		}
		if taken := min(n, uint64(len(starts))); taken > 0 {
			from, n = starts[uint64(len(starts))-taken], n-taken
		}
	}
	r.MoveTo(from)
	return nil
}
