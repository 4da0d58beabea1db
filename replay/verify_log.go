package replay

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/walchan/walchan/internal/spans"
	"github.com/walchan/walchan/wal"
)

const tellEvery = 1 << 20

// logCheck is what reading one log, a channel's or a view's, has found.
type logCheck struct {
	dir      string // relative to the channel's
	view     string
	segments []wal.Segment
	tail     wal.Tail
	frames   int
	bytes    int64
	flaws    []headerFlaw
	breaches []breach
	touched  []wal.Segment // by the bridges over the breaches

	held spans.Set // the offsets of the good frames
	next uint64    // the offset after the last of them
}

type headerFlaw struct {
	wal.DamageError
	segment wal.Segment
	usable  bool
}

// breach adds the offsets on either side.
type breach struct {
	wal.Breach
	before, after uint64
	hasAfter      bool
}

// logVisitor follows a log's good frames, from its start.
type logVisitor interface {
	// start is called again if a live writer trims the log past the reader.
	start(*logCheck)
	visit(wal.Frame, *Tx)
}

func (a *audit) openLog(dir string) (*wal.Dir, error) {
	id := a.id
	if view, ok := ViewID(filepath.Base(dir)); ok {
		id = ChangelogID(id, view)
	}
	return wal.OpenDir(filepath.Join(a.dir, dir), wal.Options{ID: id, Host: a.host})
}

// checkLog reads all of a log that is known to be synced up to a position.
func (a *audit) checkLog(dir, view string, synced wal.Position, v logVisitor) (*logCheck, error) {
	for {
		d, err := a.openLog(dir)
		if err != nil {
			return nil, err
		}
		c := &logCheck{dir: dir, view: view, segments: d.Segments()}
		if err = a.readLog(d, c, synced, v); err == nil {
			err = c.checkHeaders(d)
		}
		if closeErr := d.Close(); !errors.Is(err, wal.ErrTrimmed) {
			return c, errors.Join(err, closeErr)
		}
		// All that has been read is gone, so starting again repeats nothing.
		if a.report.Live = true; a.ctx.Err() != nil {
			return nil, a.ctx.Err()
		}
	}
}

func (a *audit) readLog(d *wal.Dir, c *logCheck, synced wal.Position, v logVisitor) (err error) {
	if v != nil {
		v.start(c)
	}
	first, total := d.First(), int64(0)
	if n := len(c.segments); n > 0 {
		total = int64(c.segments[n-1].End() - first)
	}
	told, run := first, spans.Span{}
	var t Tx
	c.tail, err = d.Check(synced, func(f wal.Frame) error {
		c.frames, c.bytes = c.frames+1, c.bytes+int64(f.End-f.At)
		if t.decode(f.Payload) != nil || t.First < c.next {
			c.malformed(f)
			return nil //nolint:nilerr // it is damage, and is reported as that
		}
		if t.First != run.To {
			c.held.Add(run)
			run.From = t.First
		}
		if v != nil {
			v.visit(f, &t)
		}
		c.reach(t.First)
		if c.next, run.To = t.End(), t.End(); f.End-told < tellEvery {
			return nil
		}
		told = f.End
		return a.tell("verify", int64(told-first), total)
	}, c.add)
	if err != nil {
		return err
	}
	c.held.Add(run)
	for _, b := range c.breaches {
		c.touched = append(c.touched, d.Touched(b.Breach)...)
	}
	return a.tell("verify", total, total)
}

func (a *audit) count(c *logCheck) {
	r := &a.report
	r.Segments, r.Frames, r.Bytes = r.Segments+len(c.segments), r.Frames+c.frames, r.Bytes+c.bytes
}

func (c *logCheck) add(b wal.Breach) {
	c.breaches = append(c.breaches, breach{Breach: b, before: c.next})
}

func (c *logCheck) malformed(f wal.Frame) {
	s, _ := c.segmentAt(f.At)
	c.add(wal.Breach{DamageError: wal.DamageError{
		From: f.At, To: f.End, File: s.Name(), Byte: int64(f.At - s.Start), Reason: "the frame holds no transaction that could follow",
	}})
}

// reach tells the breaches since the last good frame which offset follows them.
func (c *logCheck) reach(offset uint64) {
	for i := len(c.breaches) - 1; i >= 0 && !c.breaches[i].hasAfter; i-- {
		c.breaches[i].after, c.breaches[i].hasAfter = offset, true
	}
}

func (c *logCheck) checkHeaders(d *wal.Dir) error {
	for _, s := range c.segments {
		flaws, usable, err := d.CheckHeaders(s)
		if err != nil {
			return err
		}
		for _, flaw := range flaws {
			c.flaws = append(c.flaws, headerFlaw{DamageError: flaw, segment: s, usable: usable})
		}
	}
	return nil
}

func (c *logCheck) segmentAt(at wal.Position) (wal.Segment, bool) {
	i, _ := slices.BinarySearchFunc(c.segments, at, func(s wal.Segment, at wal.Position) int {
		if s.End() <= at {
			return -1
		}
		return 1
	})
	if i == len(c.segments) || c.segments[i].Start > at {
		return wal.Segment{}, false
	}
	return c.segments[i], true
}

func (c *logCheck) path(name string) string { return filepath.ToSlash(filepath.Join(c.dir, name)) }

func (c *logCheck) damaged() bool { return len(c.breaches) > 0 || len(c.flaws) > 0 }

// problems describes the damage, given the offsets that the log should hold. It
// adds those that it names to named.
func (c *logCheck) problems(kept spans.Span, named *spans.Set) []Problem {
	c.reach(max(kept.To, c.next))
	var problems []Problem
	said := map[[2]string]bool{}
	for _, b := range c.breaches {
		p := Problem{Kind: BadFrames, File: c.path(b.File), Byte: b.Byte, View: c.view, Reason: b.Reason}
		if b.File == "" {
			p.File = c.path(missingName(b.From))
		}
		if lost := (spans.Span{From: max(b.before, kept.From), To: b.after}); named.Add(lost) > 0 {
			p.Lost = (*GapError)(&lost)
		}
		problems, said[[2]string{b.File, b.Reason}] = append(problems, p), true
	}
	for _, f := range c.flaws {
		if !said[[2]string{f.File, f.Reason}] {
			problems = append(problems, Problem{Kind: BadHeader, File: c.path(f.File), Byte: f.Byte, View: c.view, Reason: f.Reason})
		}
	}
	return problems
}

// missingName is a pattern for the segment that starts at a position, or held it.
func missingName(at wal.Position) string {
	if at%wal.MinSegmentSize != 0 {
		return "*.seg"
	}
	return fmt.Sprintf("%016x-*.seg", uint64(at))
}
