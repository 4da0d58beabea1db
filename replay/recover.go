package replay

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/walchan/walchan/checkpoint"
	"github.com/walchan/walchan/wal"
)

// Recovery says what opening a channel did.
type Recovery struct {
	// New is true if there was no channel.
	New bool `json:"new"`
	// Region is the checkpoint file used, or empty if the segments alone were.
	Region     string       `json:"region"`
	PassedOver []PassedOver `json:"passed_over,omitempty"`
	// Replayed counts the frames read after the checkpoint.
	Replayed int `json:"replayed"`
	// Cut counts the frames discarded from End on. None was known to be synced.
	Cut int          `json:"cut"`
	End wal.Position `json:"end"`
	// Damage is what replay stepped over, and Gaps the events that it cost.
	Damage   []wal.DamageError `json:"damage,omitempty"`
	Gaps     []GapError        `json:"gaps,omitempty"`
	Duration time.Duration     `json:"duration_ns"`
}

// PassedOver is a checkpoint or a snapshot that could not be used.
type PassedOver struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Plan is a channel's recovered state, and all that is needed to resume it.
// Making one writes nothing. The caller closes Log, or starts it with Tail.
type Plan struct {
	State    *State
	Log      *wal.Dir
	From     wal.Position // where replay began
	Tail     wal.Tail
	Regions  *checkpoint.Pair
	Recovery Recovery
}

// Options say how to open the two parts of a channel.
type Options struct {
	Log     wal.Options
	Regions checkpoint.Options
}

// maxRereads bounds how often a plan is made again beside a live writer.
const maxRereads = 20

// Recover plans from the newest usable region, else the older, else the segments
// alone. With Regions.ReadOnly it allows for a live writer: what looks wrong may
// be the writer at work, so it must look the same twice.
func Recover(dir string, opts Options) (*Plan, error) {
	if _, err := opts.Log.Host.OrReal().Disk.Size(filepath.Join(dir, RestoringName)); err == nil {
		return nil, ErrRestoring
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var before Recovery
	for try := 0; ; try++ {
		p, err := recoverOnce(dir, opts)
		if !opts.Regions.ReadOnly || try == maxRereads {
			return p, err
		}
		if errors.Is(err, wal.ErrTrimmed) {
			continue
		} else if err != nil {
			return nil, err
		}
		r := p.Recovery
		if slices.Equal(r.Damage, before.Damage) && slices.Equal(r.PassedOver, before.PassedOver) {
			return p, nil
		}
		before = r
		if err := p.Log.Close(); err != nil {
			return nil, err
		}
	}
}

func recoverOnce(dir string, opts Options) (*Plan, error) {
	regions, err := checkpoint.Open(dir, opts.Regions)
	if err != nil {
		return nil, err
	}
	p := &Plan{Regions: regions}
	if err := p.chooseStart(dir, opts.Log); err != nil {
		return nil, err
	}
	if err := p.replay(); err != nil {
		return nil, errors.Join(err, p.Log.Close())
	}
	return p, nil
}

// ReadCheckpoint loads and decodes a region.
func ReadCheckpoint(regions *checkpoint.Pair, r checkpoint.Region) (Checkpoint, error) {
	if r.Err != nil {
		return Checkpoint{}, r.Err
	}
	var body []byte
	err := regions.Load(r, func(from io.Reader) (err error) {
		body, err = io.ReadAll(from)
		return err
	})
	if err != nil {
		return Checkpoint{}, err
	}
	return DecodeCheckpoint(body)
}

func (p *Plan) chooseStart(dir string, opts wal.Options) (err error) {
	var foreign error
	saved := false // some region shows that a checkpoint was once written
	for _, r := range p.Regions.Regions() {
		err := r.Err
		if err == nil && p.State == nil {
			err = p.startFrom(r, dir, opts)
			if err != nil && !errors.Is(err, ErrMalformed) && !errors.Is(err, wal.ErrForeign) && !errors.Is(err, checkpoint.ErrInvalid) {
				return err // an I/O error is not damage
			}
		}
		if err == nil {
			continue
		}
		if errors.Is(err, wal.ErrForeign) {
			foreign = err
		}
		saved = saved || !errors.Is(err, checkpoint.ErrMissing) && !errors.Is(err, checkpoint.ErrEmpty)
		p.Regions.Reject(r, err)
		p.Recovery.PassedOver = append(p.Recovery.PassedOver, PassedOver{Name: r.Name, Reason: err.Error()})
	}
	if p.State != nil {
		return nil
	} else if foreign != nil {
		return foreign
	}
	if p.Log, err = wal.OpenDir(dir, opts); err != nil {
		return err
	}
	p.State, p.From = &State{}, p.Log.First()
	if len(p.Log.Segments()) == 0 {
		if saved {
			return fmt.Errorf("%s: %w", dir, ErrUnrecoverable)
		}
		p.Recovery = Recovery{New: true}
	}
	return nil
}

func (p *Plan) startFrom(r checkpoint.Region, dir string, opts wal.Options) error {
	saved, err := ReadCheckpoint(p.Regions, r)
	if err != nil {
		return err
	}
	opts.ID = saved.Log
	if p.Log, err = wal.OpenDir(dir, opts); err == nil {
		p.State, p.From, p.Recovery.Region = saved.State, saved.Position, r.Name
	}
	return err
}

func (p *Plan) replay() (err error) {
	f := fold{state: p.State, anchored: p.Recovery.Region != "" || p.From == 0}
	if p.Tail, err = p.Log.Scan(p.From, f.visit); err != nil {
		return err
	}
	r := &p.Recovery
	r.Replayed, r.Cut, r.End = f.frames, p.Tail.Cut, p.Tail.End
	r.Damage, r.Gaps = f.finish(p.Tail)
	return nil
}
