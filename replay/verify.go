package replay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/internal/host"
	"github.com/walchan/walchan/wal"
)

// ErrNoChannel means that a directory is missing, or has none of a channel's files.
var ErrNoChannel = errors.New("the directory holds no channel")

// CheckOptions configure [Verify]. The zero value is ready to use.
type CheckOptions struct {
	// Progress is called on the caller's goroutine, about once per MiB.
	Progress func(Progress)
	// Host is for this module's simulations. Leave it nil.
	Host *host.Host
}

// Verify checks every checksum of a channel and its views, and compares the regions
// with a replay of the segments alone. It needs no key, takes no lock and writes
// nothing. Damage is in the report; an error means that the check could not be made.
//
// What looks wrong may be a live writer at work, so damage is reported only if a
// second look finds it in the same place.
func Verify(ctx context.Context, dir string, opts CheckOptions) (*Report, error) {
	const maxLooks = 4
	seen := map[place]bool{}
	for looks := 1; ; looks++ {
		a, err := examine(ctx, dir, opts)
		if err != nil {
			return nil, fmt.Errorf("verify %s: %w", dir, err)
		}
		r := &a.report
		unconfirmed := func(p Problem) bool { return !seen[p.place()] }
		if looks == maxLooks || !slices.ContainsFunc(r.Damage, unconfirmed) {
			r.Damage = slices.DeleteFunc(r.Damage, unconfirmed)
			r.Sound = len(r.Damage) == 0
			return r, nil
		}
		clear(seen)
		for _, p := range r.Damage {
			seen[p.place()] = true
		}
	}
}

// audit is one look at a directory: the report, and what a repair needs beside it.
type audit struct {
	ctx      context.Context
	dir      string
	host     *host.Host
	progress func(Progress)
	report   Report

	id      wal.ID
	regions []*savedRegion // the valid ones, by position
	bad     []string       // the regions that must not be kept
	log     *logCheck      // nil if nothing is left of the channel
	state   *State         // as a recovery would leave it, with the index of what can be read
	views   []*viewCheck
}

func examine(ctx context.Context, dir string, opts CheckOptions) (*audit, error) {
	a := &audit{ctx: ctx, dir: dir, host: opts.Host.OrReal(), progress: opts.Progress}
	a.report = Report{Damage: []Problem{}, Lost: []GapError{}, Notes: []string{}, Views: []ViewReport{}}
	if err := findChannel(a.host.Disk, dir); err != nil {
		return nil, err
	}
	// The order matters beside a live writer. Each part is read after all that it
	// must be at least as new as: regions, log, changelog, snapshots.
	pair, err := a.readRegions()
	if err != nil {
		return nil, err
	}
	h, err := a.replay()
	if err != nil {
		return nil, err
	}
	if err := a.judgeRegions(pair); err != nil {
		return nil, err
	}
	if err := a.adoptViews(h); err != nil {
		return nil, err
	}
	for _, v := range a.state.Views {
		if err := a.checkView(v, h.changesOf(v.ID)); err != nil {
			return nil, err
		}
	}
	if err := a.judgeTail(); err != nil {
		return nil, err
	}
	for _, v := range a.views {
		a.judgeView(v)
	}
	a.report.Sound = len(a.report.Damage) == 0
	return a, nil
}

func findChannel(fsys disk.FS, dir string) error {
	entries, err := fsys.List(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w: %w", ErrNoChannel, err)
	case err != nil:
		return err
	case slices.Contains(entries, disk.Entry{Name: RestoringName}):
		return ErrRestoring
	case !slices.ContainsFunc(entries, func(e disk.Entry) bool {
		return wal.OwnsFile(e.Name) || e.Name == RegionsName+".a" || e.Name == RegionsName+".b"
	}):
		return ErrNoChannel
	}
	return nil
}

// judgeTail looks at the end of the log again. If that has moved, what seemed torn
// was being written.
func (a *audit) judgeTail() error {
	if a.log == nil {
		return nil
	}
	d, err := a.openLog("")
	if err != nil {
		return err
	}
	tail := a.log.tail
	now, err := d.Scan(tail.End, func(wal.Frame) error { return wal.ErrTrimmed })
	grown := err == nil && len(a.log.breaches) == 0 && now.End != tail.End
	if a.report.Live = a.report.Live || grown || errors.Is(err, wal.ErrTrimmed); a.report.Live {
		return d.Close()
	}
	if s, ok := a.log.segmentAt(tail.End); ok && tail.Cut > 0 {
		a.report.TornTail = &TornTail{File: s.Name(), Byte: int64(tail.End - s.Start), Frames: tail.Cut}
	}
	return errors.Join(err, d.Close())
}

func (a *audit) found(p Problem) { a.report.Damage = append(a.report.Damage, p) }

func (a *audit) notef(format string, args ...any) {
	a.report.Notes = append(a.report.Notes, fmt.Sprintf(format, args...))
}

// tell reports progress, and whether the work should stop.
func (a *audit) tell(stage string, done, total int64) error {
	if a.progress != nil {
		a.progress(Progress{Stage: stage, Done: min(done, total), Total: total})
	}
	return a.ctx.Err()
}
