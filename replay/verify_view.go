package replay

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/walchan/walchan/checkpoint"
	"github.com/walchan/walchan/internal/spans"
	"github.com/walchan/walchan/wal"
)

// viewCheck is what reading one view's files has found.
type viewCheck struct {
	*View
	logged    *loggedChanges
	log       *logCheck
	missing   bool // its directory is
	snapshots *pairCheck
	versions  []uint64 // of the valid snapshots, newest first

	// What a repair must do, beside mending the changelog.
	refill       bool // copy in changes from the main log
	redoSnapshot bool
	accept       bool
}

// adoptViews adds to the state the views whose creation damage has hidden. Their kind
// is lost with it.
func (a *audit) adoptViews(h *retrace) error {
	if a.log == nil || len(a.regions) > 0 && len(a.log.breaches) == 0 {
		return nil
	}
	entries, err := a.host.Disk.List(filepath.Join(a.dir, ViewsDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var found []Op
	for _, e := range entries {
		if id, ok := ViewID(e.Name); ok && e.IsDir && id >= a.state.NextID {
			_, name, _ := strings.Cut(strings.TrimSuffix(e.Name, viewSuffix), "-")
			found = append(found, Op{Kind: OpCreateView, ID: id, Data: []byte(name)})
		}
	}
	slices.SortFunc(found, func(a, b Op) int { return cmp.Compare(a.ID, b.ID) })
	for _, op := range found {
		a.state.create(op)
		if v := a.state.View(op.ID); v != nil {
			v.Health = Suspect
			for logged := range h.changesOf(v.ID).versions.All() {
				v.Version = logged.To
			}
		}
	}
	return err
}

func (a *audit) checkView(v *View, logged *loggedChanges) (err error) {
	c := &viewCheck{View: v, logged: logged}
	if err = a.checkChangelog(c); errors.Is(err, fs.ErrNotExist) {
		c.log, c.missing = &logCheck{dir: v.Dir(), view: v.Name}, true
	} else if err != nil {
		return fmt.Errorf("view %q: %w", v.Name, err)
	}
	a.count(c.log)
	c.snapshots, err = a.checkPair(v.Dir(), SnapshotsName, func(pair *checkpoint.Pair, r checkpoint.Region) error {
		var version uint64
		err := pair.Load(r, func(body io.Reader) error {
			if binary.Read(body, le, &version) != nil {
				return fmt.Errorf("%w: a snapshot's version", ErrMalformed)
			}
			return nil
		})
		if err == nil {
			c.versions = append(c.versions, version)
		}
		return err
	})
	a.views = append(a.views, c)
	return err
}

// checkChangelog knows more than the changelog's own marks: a region is written only
// once the changes that it counts are synced, so none of those is in a torn tail.
// It matters for those that the main log cannot supply again.
func (a *audit) checkChangelog(c *viewCheck) (err error) {
	c.log, err = a.checkLog(c.Dir(), c.Name, c.Synced.End, nil)
	if err != nil || c.log.next >= c.logged.replayed || len(c.log.segments) == 0 {
		return err
	}
	d, err := a.openLog(c.Dir())
	if err != nil {
		return err
	}
	frames, synced := d.NewReader(c.log.tail.End), c.log.tail.End
	for end := c.log.segments[len(c.log.segments)-1].End(); err == nil; {
		var f wal.Frame
		if f, err = frames.Next(end); errors.As(err, new(*wal.DamageError)) {
			err = nil
		} else if changes, bad := DecodeTx(f.Payload); bad == nil && changes.First < c.logged.replayed && c.logged.lacks(&changes) {
			synced = f.End
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, wal.ErrTrimmed) {
		c.log, err = a.checkLog(c.Dir(), c.Name, max(synced, c.Synced.End), nil)
	}
	return errors.Join(err, d.Close())
}

// version returns that of the nth newest snapshot, or 0: the changelog alone.
func (c *viewCheck) version(n int) uint64 {
	if n < len(c.versions) {
		return c.versions[n]
	}
	return 0
}

// reached returns the highest version that either log knows of.
func (c *viewCheck) reached() uint64 { return max(c.Version, c.log.next) }

// holes returns the changes after a version that the changelog would lack, once it
// had been given what the main log holds from another version on.
func (c *viewCheck) holes(after, copiedFrom uint64) []spans.Span {
	have := c.log.held.Clone()
	for logged := range c.logged.versions.All() {
		have.Add(spans.Span{From: max(logged.From, copiedFrom, c.log.next), To: logged.To})
	}
	return slices.Collect(have.Holes(spans.Span{From: after, To: c.Version}))
}

// rejectStrangers goes by the rule that both logs hold a change before a snapshot does.
// Nothing else in a snapshot says whose it is.
func (c *viewCheck) rejectStrangers() {
	regions := c.snapshots.Regions()
	for i, version := range slices.Backward(c.versions) {
		if version > c.reached() {
			c.snapshots.Reject(regions[i], fmt.Errorf("it is of version %d, and the logs know only %d", version, c.reached()))
			c.versions = slices.Delete(c.versions, i, i+1)
		}
	}
}

func (a *audit) judgeView(c *viewCheck) {
	if !a.report.Live && !c.snapshots.moved {
		c.rejectStrangers()
	}
	bad := func(reason string, lost *GapError) {
		a.found(Problem{Kind: BadView, File: c.log.path(""), View: c.Name, Reason: reason, Lost: lost})
	}
	a.report.Damage = append(a.report.Damage, c.log.problems(spans.Span{From: c.version(0), To: c.Synced.Next}, &spans.Set{})...)
	if s, ok := c.log.segmentAt(c.log.tail.End); ok && c.log.tail.Cut > 0 && c.log.next < c.logged.replayed {
		c.refill = true
		a.found(Problem{Kind: BadFrames, File: c.log.path(s.Name()), Byte: int64(c.log.tail.End - s.Start), View: c.Name, Reason: "a synced frame is wrong"})
	}
	if c.missing && c.Synced.End > 0 {
		c.refill = true
		bad("the view's directory is missing", nil)
	}
	if a.judgeSnapshots(c); c.snapshots.moved {
		a.report.Live = true // and the version that a restore starts from is not known
		a.report.Views = append(a.report.Views, ViewReport{Name: c.Name, Version: c.Version})
		return
	}

	summary := ViewReport{Name: c.Name, Version: c.Version}
	lost := c.holes(c.version(0), 0)
	for _, hole := range lost {
		summary.Lost += hole.Len()
	}
	ahead := c.reached() > c.Version && !a.report.Live
	switch {
	case c.Health == Accepted:
		a.notef("view %s: a loss has been accepted, and the next attach steps over it", c.Name)
	case len(lost) > 0:
		bad("neither a snapshot nor the changelog has all of its changes", &GapError{From: lost[0].From, To: lost[len(lost)-1].To})
	case c.Health == Suspect:
		bad("it may have lost changes to damage", nil)
	case ahead:
		bad("it has changes that the channel's log has lost", nil)
	case len(c.holes(c.version(0), c.logged.replayed)) > 0:
		c.refill = true
		bad("the changelog lacks changes that the channel's log still holds", nil)
	}
	c.accept = c.Health != Accepted && (len(lost) > 0 || c.Health == Suspect || ahead)
	c.refill = c.refill || c.accept || c.log.damaged() || c.Version > c.Synced.Next
	summary.NeedsAccepting = c.accept
	a.report.Views = append(a.report.Views, summary)
}

func (a *audit) judgeSnapshots(c *viewCheck) {
	if c.snapshots.moved {
		return
	}
	bad := func(r checkpoint.Region, reason string) {
		c.redoSnapshot = true
		a.found(Problem{Kind: BadSnapshot, File: c.log.path(r.Name), View: c.Name, Reason: reason})
	}
	regions, unfinished := c.snapshots.Regions(), false
	for _, r := range regions {
		switch {
		case r.Err == nil || errors.Is(r.Err, checkpoint.ErrMissing) || errors.Is(r.Err, checkpoint.ErrEmpty):
		case c.unfinished(c.snapshots.remains[r.Name], a.report.Live):
			a.notef("%s: a save has not finished; a restore does without it", c.log.path(r.Name))
			unfinished = true
		default:
			bad(r, r.Err.Error())
		}
	}
	// The changelog is trimmed only to what the older snapshot needs.
	older := c.holes(c.version(1), c.logged.replayed)
	if !c.redoSnapshot && !unfinished && c.Health != Accepted && len(older) > 0 && older[0].From < c.version(0) {
		reason := "the changelog no longer leads on from it"
		if regions[1].Err != nil {
			reason = regions[1].Err.Error()
		}
		bad(regions[1], reason)
	}
}

// unfinished reports whether an invalid snapshot looks as a save leaves it that is
// under way, or was cut short. Even Close may cut one short.
func (c *viewCheck) unfinished(remains checkpoint.Remains, live bool) bool {
	if remains.Blank {
		return true
	} else if !remains.Stale || len(remains.Head) < 8 {
		return false
	}
	version := le.Uint64(remains.Head)
	return version >= c.version(0) && (live || version <= c.reached())
}
