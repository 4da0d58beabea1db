package replay

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"

	"github.com/walchan/walchan/checkpoint"
	"github.com/walchan/walchan/wal"
)

// savedRegion is a region that decodes, and is of this channel.
type savedRegion struct {
	Checkpoint
	region        checkpoint.Region
	contradiction error // how it differs from the log
}

// pairCheck is a pair of regions or snapshots, as one look found it.
type pairCheck struct {
	*checkpoint.Pair
	dir, name string
	remains   map[string]checkpoint.Remains // of each one that is invalid
	moved     bool                          // a writer saved during the look
}

func (a *audit) openPair(dir, name string, readOnly bool) (*checkpoint.Pair, error) {
	return checkpoint.Open(filepath.Join(a.dir, dir), checkpoint.Options{Name: name, ReadOnly: readOnly, Host: a.host})
}

// checkPair has load read each valid region, and reject those that it cannot use.
func (a *audit) checkPair(dir, name string, load func(*checkpoint.Pair, checkpoint.Region) error) (*pairCheck, error) {
	pair, err := a.openPair(dir, name, true)
	if err != nil {
		return nil, err
	}
	c := &pairCheck{Pair: pair, dir: dir, name: name, remains: map[string]checkpoint.Remains{}}
	first := pair.Regions()
	for _, r := range first {
		if r.Err == nil {
			a.report.Bytes += r.Size
			if err := load(pair, r); errors.Is(err, ErrMalformed) || errors.Is(err, wal.ErrForeign) {
				pair.Reject(r, err)
			} else if errors.Is(err, checkpoint.ErrInvalid) {
				c.moved = true // it was valid a moment ago
			} else if err != nil {
				return nil, err
			}
		}
	}
	for _, r := range first {
		if errors.Is(r.Err, checkpoint.ErrInvalid) {
			if c.remains[r.Name], err = pair.Remains(r); err != nil {
				return nil, err
			}
		}
	}
	if len(c.remains) > 0 && !c.moved {
		now, err := a.openPair(dir, name, true)
		if err != nil {
			return nil, err
		}
		again := now.Regions()
		c.moved = !slices.EqualFunc(first[:], again[:], sameSave)
	}
	return c, nil
}

func sameSave(a, b checkpoint.Region) bool { return a.Name == b.Name && a.Timestamp.Equal(b.Timestamp) }

// readRegions also settles which log is the channel's, as recovery does.
func (a *audit) readRegions() (*pairCheck, error) {
	pair, err := a.checkPair("", RegionsName, func(pair *checkpoint.Pair, r checkpoint.Region) error {
		saved, err := ReadCheckpoint(pair, r)
		if err == nil {
			err = a.identify(saved.Log)
		}
		if err == nil {
			a.regions = slices.Insert(a.regions, 0, &savedRegion{Checkpoint: saved, region: r})
		}
		return err
	})
	if err == nil && a.id == 0 {
		err = a.identify(0)
	}
	slices.SortStableFunc(a.regions, func(a, b *savedRegion) int { return cmp.Compare(a.Position, b.Position) })
	return pair, err
}

func (a *audit) identify(id wal.ID) error {
	if a.id != 0 && id != a.id {
		return wal.ErrForeign
	}
	d, err := wal.OpenDir(a.dir, wal.Options{ID: id, Host: a.host})
	if err != nil {
		return err
	}
	if id != 0 || len(d.Segments()) > 0 {
		a.id = d.ID()
	}
	return d.Close()
}

func (a *audit) judgeRegions(pair *pairCheck) error {
	bad := func(name string, why error) {
		a.bad = append(a.bad, name)
		a.found(Problem{Kind: BadRegion, File: name, Reason: why.Error()})
	}
	now, err := a.openPair("", RegionsName, true)
	if err != nil {
		return err
	}
	for _, r := range a.regions {
		current := now.Regions()
		overwritten := !sameSave(r.region, current[0]) && !sameSave(r.region, current[1])
		a.report.Live = a.report.Live || overwritten
		if segments := a.log.segments; r.contradiction != nil {
			bad(r.region.Name, r.contradiction)
		} else if !overwritten && len(segments) > 0 && r.Position < segments[0].Start {
			bad(r.region.Name, errors.New("the log no longer reaches back to its position"))
		}
	}
	for _, r := range pair.Regions() {
		switch {
		case r.Err == nil:
		case pair.moved:
			a.report.Live = true
		case a.unfinished(r, pair.remains[r.Name]):
			a.notef("%s: a save has not finished; recovery does without it", r.Name)
		default:
			bad(r.Name, r.Err)
		}
	}
	return nil
}

// unfinished reports whether an unusable region looks as a save under way leaves it.
func (a *audit) unfinished(r checkpoint.Region, remains checkpoint.Remains) bool {
	// Open writes both regions before it returns, and so before anything is put.
	if a.state.Next == 0 && len(a.state.Views) == 0 {
		if remains.Blank && a.log != nil || errors.Is(r.Err, checkpoint.ErrMissing) || errors.Is(r.Err, checkpoint.ErrEmpty) {
			return true
		}
	}
	if len(a.regions) == 0 {
		return false
	}
	head := decoder{rest: remains.Head}
	id, at := wal.ID(head.uint()), wal.Position(head.uint())
	newer := id == a.id && at.Valid() && at >= a.regions[0].Position && at <= a.log.tail.End
	return remains.Grown || remains.Stale && newer
}
