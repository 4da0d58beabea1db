package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/walchan/walchan/history"
)

const defaultEvery = 10 * time.Second

// Options configure [NewFetcher].
type Options struct {
	// Dirs are the archive directories. They need not exist yet.
	Dirs []string
	// Every is how often [Fetcher.Run] polls. The default is 10 s.
	Every time.Duration
	// MaxRuns and MaxAge DELETE archives: all but the newest MaxRuns, and those of
	// runs that ended longer than MaxAge ago. Zero is off.
	MaxRuns int
	MaxAge  time.Duration
	// Logger hears once of each [Problem]. The default is [slog.Default].
	Logger *slog.Logger
}

// Problem is an archive, or a directory, that the last poll could not use.
type Problem struct {
	Path  string `json:"path"`
	Error string `json:"error"`
}

// Fetcher keeps a store in step with archive directories. It is safe for concurrent
// use. It never holds a file open between calls, so there is nothing to close.
type Fetcher struct {
	opts     Options
	catalog  *catalog
	problems atomic.Pointer[[]Problem]
	stale    sync.Map // the IDs of runs to import again

	polling sync.Mutex // guards refused
	refused map[string]refusal
}

// refusal spares a bad archive from being read again until it changes.
type refusal struct {
	source source
	err    error
}

// NewFetcher returns a fetcher that serves what a store already has, and does not
// poll yet. The store is its alone, and must outlive it.
func NewFetcher(store Store, opts Options) (*Fetcher, error) {
	if store == nil || len(opts.Dirs) == 0 || slices.Contains(opts.Dirs, "") || opts.Every < 0 || opts.MaxRuns < 0 || opts.MaxAge < 0 {
		return nil, fmt.Errorf("%w: a fetcher needs a store, named directories and no negative option", ErrInvalid)
	}
	opts.Dirs, opts.Every, opts.Logger = slices.Clone(opts.Dirs), cmp.Or(opts.Every, defaultEvery), cmp.Or(opts.Logger, slog.Default())
	var err error
	for i := 0; i < len(opts.Dirs) && err == nil; i++ {
		opts.Dirs[i], err = filepath.Abs(opts.Dirs[i])
	}
	f := &Fetcher{opts: opts}
	if err == nil {
		f.catalog, err = loadCatalog(store)
	}
	if err != nil {
		return nil, fmt.Errorf("load the history store: %w", err)
	}
	f.problems.Store(&[]Problem{})
	return f, nil
}

// Run polls now, and then at every interval, until ctx ends.
func (f *Fetcher) Run(ctx context.Context) {
	for {
		if _, err := f.Poll(ctx); err != nil {
			return
		}
		select {
		case <-ctx.Done():
		case <-time.After(f.opts.Every):
		}
	}
}

// poll is one pass over the directories.
type poll struct {
	*Fetcher
	found    map[string][]source // by run ID, in the order of Dirs
	unsure   map[string]bool     // directories that may hold more than was found
	problems []Problem
	refusals map[string]refusal
}

// Poll imports the archives that are new or changed, forgets those that are gone, and
// applies retention. A problem stops nothing else. The only error is the context's.
func (f *Fetcher) Poll(ctx context.Context) ([]Problem, error) {
	f.polling.Lock()
	defer f.polling.Unlock()
	p := &poll{Fetcher: f, found: map[string][]source{}, unsure: map[string]bool{}, problems: []Problem{}, refusals: map[string]refusal{}}
	var ids []string
	for _, dir := range f.opts.Dirs {
		ids = append(ids, p.list(dir)...)
	}
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		p.refresh(id)
	}
	if err := p.expire(ctx); err != nil {
		return nil, err
	}

	known := map[Problem]bool{}
	for _, problem := range *f.problems.Swap(&p.problems) {
		known[problem] = true
	}
	for _, problem := range p.problems {
		if !known[problem] {
			f.opts.Logger.Warn("history cannot be fetched", "path", problem.Path, "err", problem.Error)
		}
	}
	f.refused = p.refusals
	return slices.Clone(p.problems), nil
}

func (p *poll) report(path string, err error) {
	if err != nil {
		p.problems = append(p.problems, Problem{Path: path, Error: err.Error()})
	}
}

func archivePath(dir, id string) string { return filepath.Join(dir, id+history.Suffix) }

func (p *poll) list(dir string) (ids []string) {
	entries, err := os.ReadDir(dir)
	p.report(dir, err)
	p.unsure[dir] = err != nil
	for _, e := range entries {
		id, isArchive := strings.CutSuffix(e.Name(), history.Suffix)
		if !isArchive || strings.HasPrefix(id, ".") { // copying tools hide their own files so
			continue
		}
		switch info, err := os.Stat(archivePath(dir, id)); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			p.report(archivePath(dir, id), err)
			p.unsure[dir] = true
		case !info.Mode().IsRegular():
			p.report(archivePath(dir, id), fmt.Errorf("%w: it is not a regular file", history.ErrMalformed))
		default:
			p.found[id] = append(p.found[id], source{Dir: dir, Size: info.Size(), Modified: info.ModTime().UnixNano()})
			ids = append(ids, id)
		}
	}
	return ids
}

// refresh imports the first good copy of a run, unless the catalog has one of them.
func (p *poll) refresh(id string) {
	_, stale := p.stale.Load(id)
	if l := p.catalog.find(id); l != nil && !stale && slices.Contains(p.found[id], l.Source) {
		return
	}
	for _, from := range p.found[id] {
		path := archivePath(from.Dir, id)
		r, known := p.refused[path]
		if !known || r.source != from {
			r = refusal{source: from, err: p.fetch(id, from)}
		}
		if r.err == nil {
			p.stale.Delete(id)
			return
		}
		if p.report(path, r.err); errors.Is(r.err, history.ErrMalformed) || errors.Is(r.err, history.ErrTooLarge) || errors.Is(r.err, history.ErrVersion) {
			p.refusals[path] = r
		}
	}
}

func (p *poll) fetch(id string, from source) error {
	if from.Size > history.MaxArchiveSize {
		return fmt.Errorf("%w: %d bytes, and an archive may have %d", history.ErrTooLarge, from.Size, history.MaxArchiveSize)
	}
	file, err := os.Open(archivePath(from.Dir, id))
	if err != nil {
		return err
	}
	a, err := history.ReadArchive(file)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	run, err := a.Run()
	if err != nil {
		return err
	} else if run.ID != id {
		return fmt.Errorf("%w: its run needs the name %s", history.ErrMalformed, run.ID+history.Suffix)
	}
	return p.catalog.add(run, from, a)
}

// expire leaves alone, and does not count, the runs of a directory that it could not see.
func (p *poll) expire(ctx context.Context) error {
	kept := 0
	for _, l := range slices.Backward(p.catalog.all()) {
		id, path := l.Run.ID, archivePath(l.Source.Dir, l.Run.ID)
		surplus := p.opts.MaxRuns > 0 && kept >= p.opts.MaxRuns || p.opts.MaxAge > 0 && time.Since(l.Run.Ended) > p.opts.MaxAge
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case p.unsure[l.Source.Dir]:
		case len(p.found[id]) == 0:
			p.report(path, p.catalog.remove(id))
		case !slices.Contains(p.found[id], l.Source): // what the file holds now is not known
		case !surplus:
			kept++
		default:
			err := os.Remove(path)
			if err == nil || errors.Is(err, fs.ErrNotExist) {
				err = p.catalog.remove(id)
			}
			p.report(path, err)
		}
	}
	return ctx.Err()
}
