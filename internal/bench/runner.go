package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/walchan/walchan/internal/disk"
)

const (
	// maxOvershoot bounds how far past its backlog a store is killed.
	maxOvershoot = 64 << 20
	// leastPrime is the memory primed for a run that is not known to need more.
	leastPrime = 512 << 20
)

// Runner measures specs. It deletes nothing but the scratch folder that it made.
type Runner struct {
	Machine Machine
	// Scratch is a new folder, which Close removes.
	Scratch string

	settings Settings
	drivers  []Driver
	order    *rand.Rand
	progress *progressbar.ProgressBar
}

// NewRunner makes a scratch folder under the settings' directory.
func NewRunner(settings Settings, drivers []Driver) (*Runner, error) {
	if _, ok := profiles[settings.Profile]; !ok && settings.Profile != "" {
		return nil, fmt.Errorf("%w: profile %q is not one of %v", ErrSpec, settings.Profile, slices.Sorted(maps.Keys(profiles)))
	}
	if settings.Repeats < 1 {
		return nil, fmt.Errorf("%w: repeats must be positive", ErrSpec)
	}
	scratch, err := os.MkdirTemp(settings.Dir, "walbench-")
	if err != nil {
		return nil, fmt.Errorf("scratch folder: %w", err)
	}
	terminal := io.Discard
	if term.IsTerminal(int(os.Stderr.Fd())) {
		terminal = os.Stderr
	}
	return &Runner{
		Machine: describe(scratch), Scratch: scratch, settings: settings, drivers: drivers,
		order: rand.New(rand.NewPCG(settings.Base.Seed, 0)),
		// It is drawn only between runs, so that it takes nothing from them.
		progress: progressbar.NewOptions(1, progressbar.OptionSetWriter(terminal), progressbar.OptionSetWidth(15),
			progressbar.OptionShowCount(), progressbar.OptionSetPredictTime(false), progressbar.OptionShowDescriptionAtLineEnd()),
	}, nil
}

// Close removes the scratch folder.
func (r *Runner) Close() error { return os.RemoveAll(r.Scratch) }

// Measure runs each spec the settings' number of times, in shuffled rounds, so that
// neither a drifting machine nor a predecessor favours any. After the first
// round, only the series that keep accepts go on; a nil keep accepts all.
func (r *Runner) Measure(ctx context.Context, specs []Spec, keep func(one *Series, all []*Series) bool) ([]*Series, error) {
	all := make([]*Series, len(specs))
	for i, spec := range specs {
		driver, err := r.admit(spec)
		if err != nil {
			return nil, err
		}
		all[i] = &Series{Spec: spec, Durability: driver.durability(spec)}
	}
	r.progress.Reset()
	defer r.progress.Clear() //nolint:errcheck // only decoration
	left, done := slices.Clone(all), 0
	for round := range r.settings.Repeats {
		r.progress.ChangeMax(done + len(left)*(r.settings.Repeats-round))
		for _, i := range r.order.Perm(len(left)) {
			series := left[i]
			_ = r.progress.Set(done)
			done++
			r.progress.Describe(series.Spec.Name() + " " + series.Spec.Store)
			result, err := r.primed(ctx, series, round)
			if err != nil {
				return nil, fmt.Errorf("%s on %s: %w", series.Spec.Name(), series.Spec.Store, err)
			}
			series.Runs = append(series.Runs, result)
		}
		if round == 0 && keep != nil {
			left = slices.DeleteFunc(left, func(s *Series) bool { return !keep(s, all) })
		}
	}
	return all, nil
}

// admit refuses a spec before any time is spent on its neighbours.
func (r *Runner) admit(spec Spec) (Driver, error) {
	if err := spec.Validate(); err != nil {
		return Driver{}, err
	}
	driver, err := Find(r.drivers, spec.Store)
	if err != nil {
		return driver, err
	}
	if !driver.Supports(spec) {
		return driver, fmt.Errorf("%w: %s cannot run %s", ErrSpec, spec.Store, spec.Name())
	}
	space, err := disk.OS().Space(r.Scratch)
	if err == nil && spec.usesBacklog() && spec.Backlog > space.Free/2 {
		err = fmt.Errorf("%w: a backlog of %s needs twice that free, and the volume has %s", ErrSpec,
			humanize.IBytes(uint64(spec.Backlog)), humanize.IBytes(uint64(space.Free)))
	}
	return driver, err
}

// primed runs the series once more. A backlog that outgrows the memory primed for
// it has measured the host, so that run is done again with more.
func (r *Runner) primed(ctx context.Context, s *Series, round int) (Result, error) {
	limit := int64(min(uint64(r.settings.Prime), freeMemory()/4, math.MaxInt))
	if s.Spec.Rate > 0 { // the host stalls while it takes spare memory back, which would be the tail
		limit = 0
	}
	var size int64
	if round > 0 {
		size = s.Spec.growth(s.Runs[round-1]) * 3 / 2
	}
	for {
		size = min(max(size, leastPrime), limit)
		result, err := r.once(ctx, s.Spec, round, int(size))
		grown := s.Spec.growth(result)
		if err != nil || grown <= size || size == limit {
			return result, err
		}
		size = 3 * grown
	}
}

func (r *Runner) once(ctx context.Context, spec Spec, round, primeSize int) (_ Result, err error) {
	j := job{Spec: spec.asRun(), Dir: filepath.Join(r.Scratch, "store"), Device: r.Machine.Device}
	if err := os.Mkdir(j.Dir, 0o700); err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(j.Dir)) }()
	if spec.startsFull() {
		if j.Stored, err = r.fill(ctx, j, round); err != nil {
			return Result{}, fmt.Errorf("storing the backlog: %w", err)
		}
	}
	if err := r.settle(ctx); err != nil {
		return Result{}, err
	}
	if spec.Cold {
		if err := Evict(j.Dir); err != nil {
			return Result{}, err
		}
	}
	var run time.Duration // the others last no set time
	if spec.commits() {
		run = spec.Warmup + spec.Duration
	}
	stop, err := prime(primeSize, run)
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, stop()) }()
	j.Profile = r.settings.Profile
	j.ProfileDir = filepath.Join(r.settings.ProfileDir, strings.ReplaceAll(spec.Name()+"/"+spec.Store, "/", "_"))
	return j.run(ctx)
}

// fill returns the number of events stored. Each round crashes at another point
// past the backlog, so that no store is always caught just after a checkpoint.
func (r *Runner) fill(ctx context.Context, j job, round int) (int64, error) {
	j.Fill = true
	if j.Spec.Workload == Recover {
		repeats := int64(r.settings.Repeats)
		j.Spec.Backlog += min(j.Spec.Backlog, maxOvershoot) * int64(2*round+1) / (2 * repeats)
	}
	result, err := j.run(ctx)
	return result.Events, err
}

// settle writes out every dirty page of the volume, and waits for the device to
// finish with that and with discarding the last run's files.
func (r *Runner) settle(ctx context.Context) error {
	if r.settings.Settle <= 0 {
		return nil
	}
	if err := syncVolume(r.Scratch); err != nil {
		return err
	}
	awaitQuiet(ctx, r.Machine.Device, r.settings.Settle)
	return nil
}

// Evict drops the files under dir from the page cache.
func Evict(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(evict(f), f.Close())
	})
}
