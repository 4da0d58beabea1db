package replay

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/walchan/walchan/wal"
)

// filler returns a transaction that does nothing, where the next offset is first.
func filler(first uint64) []byte { return (&Tx{First: first}).AppendHeader(nil) }

// isFiller reports whether the transaction may stand where a repair found damage.
func (t *Tx) isFiller() bool { return t.Count == 0 && len(t.Ops) == 0 }

// repair changes the files. Damage in the main log is the only evidence that a view
// is suspect, so that is mended last, once the state says all that it has cost.
func (a *audit) repair() error {
	for _, v := range a.views {
		if err := a.repairView(v); err != nil {
			return err
		}
	}
	var end wal.Extent
	err := a.extend(a.log, func(log *wal.Log) (err error) {
		t := Tx{First: a.state.Next, Time: a.host.Now().UnixNano(), Ops: Ops(nil).Append(a.state.Op())}
		if end, err = log.Append(a.ctx, t.AppendHeader(nil), t.Ops); err == nil {
			t.Ops = nil
			a.state.Apply(end.Segment, &t)
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := a.rebuildRegions(Checkpoint{Log: a.id, Position: end.End, State: a.state}); err != nil {
		return err
	}
	return a.mend(a.log)
}

// extend recovers a log, has write append to it, and syncs it.
func (a *audit) extend(c *logCheck, write func(*wal.Log) error) error {
	const segmentSize = 256 << 10 // the volume may be nearly full
	d, err := a.openLog(c.dir)
	if err != nil {
		return err
	}
	log, err := d.Start(c.tail, segmentSize)
	if err != nil {
		return errors.Join(err, d.Close())
	}
	return errors.Join(write(log), log.Close())
}

func (a *audit) rebuildRegions(saved Checkpoint) error {
	pair, err := a.openPair("", RegionsName, false)
	if err != nil {
		return err
	}
	for _, r := range pair.Regions() {
		if slices.Contains(a.bad, r.Name) {
			pair.Reject(r, nil) // so that it is overwritten first
		}
	}
	for range 2 {
		if _, err := pair.SaveBytes(saved.Encode()); err != nil {
			return err
		}
	}
	return nil
}

// mend removes the damage from a log that ends in a good frame.
func (a *audit) mend(c *logCheck) (err error) {
	d, err := a.openLog(c.dir)
	if err != nil {
		return err
	}
	for i := 0; i < len(c.flaws) && err == nil; i++ {
		err = d.MendHeaders(c.flaws[i].segment)
	}
	var done, total int64
	for _, b := range c.breaches {
		total += int64(b.To - b.From)
	}
	for i := 0; i < len(c.breaches) && err == nil; i++ {
		b := c.breaches[i]
		done += int64(b.To - b.From)
		err = errors.Join(d.Bridge(b.Breach, filler(b.before)), a.tell("repair", done, total))
	}
	if err := errors.Join(err, d.Close()); err != nil {
		return err
	}
	dir := filepath.Join(a.dir, c.dir)
	for _, f := range c.flaws {
		if f.usable {
			continue
		}
		if err := a.host.Disk.Remove(filepath.Join(dir, f.File)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return a.host.Disk.SyncDir(dir)
}
