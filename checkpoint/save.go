package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"time"

	"github.com/walchan/walchan/internal/disk"
)

// Save overwrites the region that is not the newest valid one with what write
// writes, and returns once that survives a power cut. Saves run one at a time;
// write may call Load, but not Save or Remove.
//
// After an error the newest valid region is as it was, though if the error came
// from the disk a later Open may find that the new one arrived after all.
//
// Where Open found neither file, the first Save creates the directory. Otherwise
// a missing directory is an error that wraps [fs.ErrNotExist].
func (p *Pair) Save(write func(io.Writer) error) (Region, error) {
	if p.readOnly {
		return Region{}, ErrReadOnly
	}
	p.saving.Lock()
	defer p.saving.Unlock()
	kept, target, err := p.choose()
	if err != nil {
		return Region{}, fmt.Errorf("checkpoint: save: %w", err)
	}
	saved, err := p.overwrite(target, write)
	if err != nil {
		return Region{}, fmt.Errorf("checkpoint: save %s: %w", target.Name, err)
	}
	// The save stands whatever comes of this, and the next meets any lasting fault.
	_ = p.makeRoom(kept, saved.Size)
	return saved, nil
}

// SaveBytes is [Pair.Save] for a body in memory.
func (p *Pair) SaveBytes(body []byte) (Region, error) {
	return p.Save(func(w io.Writer) error {
		_, err := w.Write(body)
		return err
	})
}

// Settle makes the newest valid region survive a power cut. Open may have read it from
// the page cache alone, if its writer was killed or its sync failed.
func (p *Pair) Settle() error {
	if p.readOnly {
		return ErrReadOnly
	}
	p.saving.Lock()
	defer p.saving.Unlock()
	if newest, _ := p.ranked(); newest.valid() && !newest.durable {
		return p.settle(newest)
	}
	return nil
}

// choose returns the region to overwrite, having made sure of the one to keep.
func (p *Pair) choose() (kept, target slot, err error) {
	if p.makeDir {
		if err := disk.MkdirAll(p.host.Disk, p.dir); err != nil {
			return kept, target, err
		}
		p.makeDir = false
	}
	kept, target = p.ranked()
	if err := errors.Join(p.recheck(kept), p.recheck(target)); err != nil {
		return kept, target, err
	}
	for {
		kept, target = p.ranked()
		switch neitherValid := !kept.valid(); {
		case neitherValid && kept.fileSize >= target.fileSize:
			return target, kept, nil // the larger may need no more space
		case neitherValid, kept.durable:
			return kept, target, nil
		}
		if err := p.settle(kept); errors.Is(err, ErrInvalid) {
			p.Reject(kept.Region, err)
		} else if err != nil {
			return kept, target, err
		}
	}
}

// recheck notices a file that someone else has removed or resized.
func (p *Pair) recheck(s slot) error {
	size, err := p.host.Disk.Size(p.path(s.Name))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		p.lose(s.Name, 0, ErrMissing)
	case err != nil:
		return err
	case size != s.fileSize:
		p.lose(s.Name, size, errResized)
	}
	return nil
}

// settle makes durable a region that Open may have read from the page cache alone.
// A sync would not do: if its writer's sync failed, the pages count as clean. So it
// writes the same bytes again, which no crash can tear.
func (p *Pair) settle(s slot) error {
	opened, err := p.host.Disk.Open(p.path(s.Name), disk.ReadWrite)
	if err != nil {
		return err
	}
	defer closeQuietly(opened)
	f := &file{File: opened, size: s.fileSize, pace: p.newPacer()}
	if _, err := newBodyReader(f, s.trailer()).WriteTo(&bodyWriter{pair: p, file: f}); err != nil {
		return err
	}
	if err := f.seal(s.trailer().encode(), f.size); err != nil {
		return err
	}
	p.update(s.Name, func(s *slot) { s.durable = true })
	return nil
}

// open opens a region for writing, or creates it, with both files' names durable.
func (p *Pair) open(s slot) (*file, error) {
	opened, err := p.host.Disk.Open(p.path(s.Name), disk.ReadWrite)
	if errors.Is(err, fs.ErrNotExist) {
		s.fileSize, p.dirSynced = 0, false
		opened, err = p.host.Disk.Open(p.path(s.Name), disk.Create)
	}
	if err != nil {
		return nil, err
	}
	if !p.dirSynced {
		if err := p.host.Disk.SyncDir(p.dir); err != nil {
			closeQuietly(opened)
			return nil, err
		}
		p.dirSynced = true
	}
	return &file{File: opened, size: s.fileSize, pace: p.newPacer()}, nil
}

func (p *Pair) overwrite(target slot, write func(io.Writer) error) (Region, error) {
	stamp, err := p.nextStamp()
	if err != nil {
		return Region{}, err
	}
	f, err := p.open(target)
	if err != nil {
		return Region{}, err
	}
	defer closeQuietly(f)

	p.lose(target.Name, f.size, errUnfinished)
	body := &bodyWriter{pair: p, file: f, written: trailer{stamp: stamp}}
	if err := body.fill(write); err != nil {
		p.abandon(target, f)
		return Region{}, err
	}
	saved := validRegion(target.Name, body.written)
	p.update(target.Name, func(s *slot) { *s = slot{Region: saved, fileSize: f.size, durable: true} })
	return saved, nil
}

// abandon follows a failed write. It erases the trailer, which after a failed sync
// would pass for durable, and gives back the space that the attempt took. Its
// own errors are dropped, since the first is the one to report.
func (p *Pair) abandon(before slot, f *file) {
	if f.touched && f.size >= minFileSize {
		none := make([]byte, trailerSize)
		_ = f.seal(none, f.size)
		if size := max(before.fileSize, minFileSize); size < f.size {
			_ = f.seal(none, size)
		}
	}
	switch {
	case errors.Is(before.Err, ErrMissing) && p.host.Disk.Remove(p.path(before.Name)) == nil:
		p.lose(before.Name, 0, ErrMissing)
	case f.touched:
		p.lose(before.Name, f.size, errUnfinished)
	default:
		before.durable = false // an allocation may have been undone, without a sync
		p.update(before.Name, func(s *slot) { *s = before })
	}
}

// makeRoom prepares the region that the next save will overwrite, so that a
// somewhat longer body will fit even if the volume fills meanwhile.
func (p *Pair) makeRoom(s slot, length int64) error {
	size := idealSize(s.fileSize, length)
	if size <= s.fileSize || !p.hasSpace(size-s.fileSize) {
		return nil
	}
	f, err := p.open(s)
	if err != nil {
		return err
	}
	defer closeQuietly(f)
	blank := f.size == 0
	if err = f.grow(size); err == nil && s.valid() && !blank {
		err = f.seal(s.trailer().encode(), size) // the fallback's trailer moves to the new end
	}
	switch {
	case err != nil:
		p.abandon(s, f)
	case blank:
		p.lose(s.Name, size, ErrEmpty)
	default:
		p.update(s.Name, func(s *slot) { s.fileSize = size })
	}
	return err
}

// hasSpace keeps an optional allocation from failing, which for a moment would take
// the volume's last bytes from everyone else.
func (p *Pair) hasSpace(n int64) bool {
	space, err := p.host.Disk.Space(p.dir)
	return err != nil || space.Free >= n
}

// A clock outside these bounds is wrong, and would soon not fit a timestamp.
var (
	earliestClock = time.Unix(0, 0)
	latestClock   = time.Date(2250, 1, 1, 0, 0, 0, 0, time.UTC)
)

func (p *Pair) nextStamp() (int64, error) {
	if p.lastStamp == math.MaxInt64 {
		return 0, errors.New("a region has the last possible timestamp")
	}
	p.lastStamp++
	if now := p.host.Now(); now.After(earliestClock) && now.Before(latestClock) {
		p.lastStamp = max(p.lastStamp, now.UnixNano())
	}
	return p.lastStamp, nil
}
