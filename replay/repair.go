package replay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/walchan/walchan/wal"
)

// RepairOptions configure [PlanRepair]. The zero value is ready to use.
type RepairOptions struct {
	CheckOptions
	// KeepIn is the directory in which the copies get a new folder. The default is
	// the channel's, where they count towards no limit.
	KeepIn string
}

// Repair is a plan to make a damaged channel sound. It holds the channel's lock
// until Close.
//
// A repair moves no good frame and changes no offset. So each consumer still gets
// one [*GapError] for lost events that it had not acknowledged.
type Repair struct {
	Found *Report `json:"found"`
	// Steps is empty if the channel is sound.
	Steps []Step `json:"steps"`
	// Copies is the folder that gets each file before it changes, CopyBytes in all.
	Copies    string `json:"copies,omitempty"`
	CopyBytes int64  `json:"copy_bytes"`

	audit *audit // nil once used
	opts  CheckOptions
	lock  io.Closer
}

// Action is a kind of [Step].
type Action string

// The actions, in the order that a repair takes them.
const (
	ActionCopy    Action = "copy"
	ActionRefill  Action = "refill"
	ActionAccept  Action = "accept"
	ActionRecord  Action = "record"
	ActionRebuild Action = "rebuild"
	ActionMend    Action = "mend"
	ActionBridge  Action = "bridge"
	ActionRemove  Action = "remove"
)

// Step is one thing that a repair does, to a file named as in a [Report].
type Step struct {
	Action Action `json:"action"`
	File   string `json:"file"`
	Detail string `json:"detail"`
}

func (s Step) String() string { return fmt.Sprintf("%s %s: %s", s.Action, s.File, s.Detail) }

// PlanRepair locks a channel, verifies it and plans its repair. It needs no key, and
// writes nothing but an empty lock file where that is missing. The errors include
// [wal.ErrLocked], [ErrNoChannel] and [ErrUnrecoverable].
func PlanRepair(ctx context.Context, dir string, opts RepairOptions) (_ *Repair, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("repair %s: %w", dir, err)
		}
	}()
	fsys := opts.Host.OrReal().Disk
	if err := findChannel(fsys, dir); err != nil {
		return nil, err
	}
	r := &Repair{Steps: []Step{}, opts: opts.CheckOptions}
	if r.lock, err = fsys.Lock(filepath.Join(dir, wal.LockName)); err != nil {
		return nil, err
	}
	if r.audit, err = examine(ctx, dir, r.opts); err == nil {
		err = r.plan(opts.KeepIn)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Repair) plan(keepIn string) error {
	a := r.audit
	if r.Found = &a.report; r.Found.Sound {
		return nil
	} else if a.log == nil {
		return ErrUnrecoverable
	}
	if err := r.planCopies(keepIn); err != nil {
		return err
	}
	for _, v := range a.views {
		r.planView(v)
	}
	end := "the end of the log"
	if s, ok := a.log.segmentAt(a.log.tail.End); ok {
		end = s.Name()
	}
	r.add(ActionRecord, end, "append the channel's state, with %d events counted as lost", a.state.Lost)
	r.add(ActionRebuild, RegionsName+".a", "save that state")
	r.add(ActionRebuild, RegionsName+".b", "save that state")
	r.planMending(a.log)
	return nil
}

func (r *Repair) planView(v *viewCheck) {
	switch regions := v.snapshots.Regions(); {
	case v.redoSnapshot && len(v.versions) > 0:
		r.add(ActionRebuild, v.log.path(regions[1].Name), "save the good snapshot in it")
	case v.redoSnapshot:
		r.add(ActionRemove, v.log.path(SnapshotsName+".*"), "neither snapshot can be read")
	}
	if v.refill {
		r.add(ActionRefill, v.log.path(""), "bring the changelog up to version %d from the channel's log", v.reached())
		r.planMending(v.log)
	}
	if v.accept {
		r.add(ActionAccept, v.log.path(""), "let view %s attach without the changes that it may have lost", v.Name)
	}
}

func (r *Repair) planMending(c *logCheck) {
	for _, f := range c.flaws {
		if f.usable {
			r.add(ActionMend, c.path(f.File), "restore its size and both copies of its header")
		}
	}
	for _, b := range c.breaches {
		if b.File == "" {
			r.add(ActionBridge, c.path(missingName(b.From)), "lead the log past it")
		} else {
			r.add(ActionBridge, c.path(b.File), "lead the log from byte %d to the next good frame", b.Byte)
		}
	}
	for _, f := range c.flaws {
		if !f.usable {
			r.add(ActionRemove, c.path(f.File), "%s", f.Reason)
		}
	}
	r.Steps = slices.Compact(r.Steps)
}

func (r *Repair) add(action Action, file, format string, args ...any) {
	r.Steps = append(r.Steps, Step{Action: action, File: file, Detail: fmt.Sprintf(format, args...)})
}

// Execute carries out the plan, once, and returns the verification that follows.
// If it fails or is killed, the channel is no worse, and a new plan finishes the work.
func (r *Repair) Execute(ctx context.Context) (*Report, error) {
	a := r.audit
	if r.audit = nil; a == nil {
		return nil, fmt.Errorf("repair: the plan was used or %w", wal.ErrClosed)
	} else if r.Found.Sound {
		return r.Found, nil
	}
	a.ctx = ctx
	err := r.copyFiles(a)
	if err == nil {
		err = a.repair()
	}
	var after *audit
	if err == nil {
		after, err = examine(ctx, a.dir, r.opts)
	}
	if err != nil {
		return nil, fmt.Errorf("repair %s: %w", a.dir, err)
	}
	if !after.report.Sound {
		err = fmt.Errorf("repair %s: damage remains: %s", a.dir, after.report.Damage[0])
	}
	return &after.report, err
}

// Close releases the channel.
func (r *Repair) Close() error {
	lock := r.lock
	if r.lock, r.audit = nil, nil; lock == nil {
		return wal.ErrClosed
	}
	return lock.Close()
}
