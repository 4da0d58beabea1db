package replay

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/wal"
)

// repairView mends a view's files, and notes the outcome in the state. What it has
// lost stays plain to see, as a hole in its versions, until the state is saved.
func (a *audit) repairView(v *viewCheck) (err error) {
	if v.redoSnapshot {
		err = a.redoSnapshot(v)
	}
	if v.refill && err == nil {
		err = a.refill(v)
	}
	if v.accept {
		v.Health = Accepted
	}
	if err != nil {
		return fmt.Errorf("view %q: %w", v.Name, err)
	}
	return nil
}

// redoSnapshot makes the fallback a copy of the good snapshot, which needs no key.
func (a *audit) redoSnapshot(v *viewCheck) error {
	pair, err := a.openPair(v.Dir(), SnapshotsName, false)
	if err != nil {
		return err
	} else if len(v.versions) == 0 {
		return pair.Remove()
	}
	regions := v.snapshots.Regions()
	for _, r := range pair.Regions() {
		if r.Name == regions[1].Name {
			pair.Reject(r, nil)
		}
	}
	_, err = pair.Save(func(w io.Writer) error {
		return pair.Load(regions[0], func(body io.Reader) error {
			_, err := io.Copy(w, body)
			return err
		})
	})
	return err
}

// refill appends to a changelog the later changes that the main log holds, since
// the new regions will not lead recovery past them again.
func (a *audit) refill(v *viewCheck) (err error) {
	if v.missing {
		if err := disk.MkdirAll(a.host.Disk, filepath.Join(a.dir, v.Dir())); err != nil {
			return err
		}
		if v.log, err = a.checkLog(v.Dir(), v.Name, v.Synced.End, nil); err != nil {
			return err
		}
	}
	version := v.reached()
	err = a.extend(v.log, func(log *wal.Log) error {
		if err := a.copyChanges(v, log); err != nil {
			return err
		}
		end, err := log.Append(a.ctx, filler(version))
		v.Version, v.Synced = version, Bound{End: end.End, Next: version}
		return err
	})
	if err != nil {
		return err
	}
	return a.mend(v.log)
}

func (a *audit) copyChanges(v *viewCheck, to *wal.Log) (err error) {
	if v.log.next >= v.Version {
		return nil
	}
	main, err := a.openLog("")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, main.Close()) }()
	for frames, next := main.NewReader(main.First()), v.log.next; ; {
		f, err := frames.Next(a.log.tail.End)
		if _, damage := errors.AsType[*wal.DamageError](err); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !damage {
			return err
		}
		t, _ := DecodeTx(f.Payload) // what does not decode is damage, and has no operations
		for op := range t.Ops.All() {
			if op.Kind != OpChange || op.ID != v.ID {
				continue
			}
			if changes, err := DecodeTx(op.Data); err == nil && changes.First >= next {
				if _, err := to.Append(a.ctx, op.Data); err != nil {
					return err
				}
				next = changes.End()
			}
		}
	}
}
