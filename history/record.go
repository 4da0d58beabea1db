package history

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/walchan/walchan/channel"
)

// Limits on what [Recorder.Put] takes in one run.
const (
	MaxUserDocuments = 256
	MaxUserBytes     = 4 << 20 // of JSON, in all
)

const (
	defaultEvery = 10 * time.Second
	// An incident or a document is saved soon, but a storm of them costs one save.
	saveSoon = 250 * time.Millisecond
)

// Options configure [Record]. The zero value is ready to use.
type Options struct {
	// Agent tells this agent's runs from others'. The default is the host's name.
	Agent string
	// Every is how often the channel is sampled and the story saved, and so the most
	// of it that a crash loses. The default is 10 s.
	Every time.Duration
	// Logger hears of failures to save, which stop nothing. The default is [slog.Default].
	Logger *slog.Logger
}

// Recorder follows one run. It is safe for concurrent use.
type Recorder struct {
	ch      *channel.Channel
	logger  *slog.Logger
	draft   *draft
	began   time.Time
	news    chan struct{}      // the story has something worth saving
	closed  chan channel.Stats // the channel's last
	stop    func()
	stopped chan struct{}
	done    chan struct{}
	err     error // set before done is closed

	mu    sync.Mutex
	story *story
	ended bool
}

// Record starts to record a channel that has just been opened, and archives the runs
// in dir that have crashed. It creates dir if need be. Agents may share one.
//
// The run is archived when the channel closes. Call [Recorder.Close] after that, to
// wait for it.
func Record(ch *channel.Channel, dir string, opts Options) (*Recorder, error) {
	if ch == nil || dir == "" || opts.Every < 0 || len(opts.Agent) > maxText {
		return nil, fmt.Errorf("record history: %w: it needs a channel, a directory, no negative interval and at most %d bytes of agent name", ErrInvalid, maxText)
	}
	r := &Recorder{
		ch: ch, logger: cmp.Or(opts.Logger, slog.Default()), began: time.Now(),
		news: make(chan struct{}, 1), closed: make(chan channel.Stats, 1), stopped: make(chan struct{}), done: make(chan struct{}),
	}
	r.stop = sync.OnceFunc(func() { close(r.stopped) })
	hostname, _ := os.Hostname() // a run without one is still worth recording
	stats := ch.Stats()
	run := Run{
		ID:    fmt.Sprintf("%s-%012x", r.began.UTC().Format("20060102-150405"), rand.Uint64()>>16),
		Agent: cmp.Or(opts.Agent, hostname), Channel: stats.ID, Dir: clip(ch.Dir()), Started: r.now(),
	}
	r.story = newStory(run, ch.Recovery(), stats)
	r.story.look(run.Started, stats)

	unlisten, err := ch.Listen(r.hear)
	if err != nil {
		return nil, fmt.Errorf("record history: %w", err)
	}
	if err := r.begin(dir, run.ID); err != nil {
		unlisten()
		return nil, fmt.Errorf("record history in %s: %w", dir, err)
	}
	go func() {
		defer close(r.done)
		defer unlisten()
		r.err = r.finish(r.follow(cmp.Or(opts.Every, defaultEvery)))
		r.warn(r.err)
	}()
	return r, nil
}

func (r *Recorder) begin(dir, id string) error {
	dir, err := filepath.Abs(dir) // the host may change its working directory
	if err == nil {
		err = os.MkdirAll(filepath.Join(dir, draftsDir), dirMode)
	}
	if err == nil {
		r.draft, err = claimDraft(dir, id)
	}
	if err != nil {
		return err
	}
	// An agent must be able to start, and drain its queue, on a full volume.
	r.warn(publishCrashed(dir))
	r.warn(r.save(Crashed))
	return nil
}

// now never falls, whatever the wall clock does during the run.
func (r *Recorder) now() time.Time { return r.began.UTC().Add(time.Since(r.began)) }

// ID returns the run's ID, which its archive is named by.
func (r *Recorder) ID() string { return r.draft.id }

// Put stores a document of the caller's own as JSON, at [UserPrefix] and its name,
// in place of any that is there. The name must make a [ValidPath].
func (r *Recorder) Put(name string, document any) error {
	path := UserPrefix + name
	if !ValidPath(path) {
		return fmt.Errorf("%w: document name %.80q: use letters, digits, '_', '-', '.' and '/'", ErrInvalid, name)
	}
	encoded, err := json.Marshal(document)
	if err != nil {
		return fmt.Errorf("%w: document %s: %w", ErrInvalid, name, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.story
	old, replaces := s.user[path]
	size := s.userBytes - len(old) + len(encoded)
	switch {
	case r.ended:
		return fmt.Errorf("document %s: the run is %w", name, ErrClosed)
	case size > MaxUserBytes || !replaces && len(s.user) == MaxUserDocuments:
		return fmt.Errorf("%w: document %s: a run may have %d, of %d bytes in all", ErrTooLarge, name, MaxUserDocuments, MaxUserBytes)
	}
	s.user[path], s.userBytes = encoded, size
	r.wake()
	return nil
}

// Close returns once the run is archived. If the channel is still open, the run
// ends here, as [Stopped]. Further calls return the same.
func (r *Recorder) Close() error {
	r.stop()
	<-r.done
	return r.err
}

func (r *Recorder) hear(notice channel.Notice) {
	if closed, ok := notice.(channel.Closed); ok {
		r.closed <- closed.Stats
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.story.hear(r.now(), notice) {
		r.wake()
	}
}

func (r *Recorder) wake() {
	select {
	case r.news <- struct{}{}:
	default:
	}
}

// follow saves drafts until the run ends, and returns how it did.
func (r *Recorder) follow(every time.Duration) (Outcome, channel.Stats) {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	var soon <-chan time.Time
	for failing := false; ; {
		select {
		case stats := <-r.closed:
			return Closed, stats
		case <-r.stopped:
			select {
			case <-r.ch.Done():
				return Closed, <-r.closed
			default:
				return Stopped, r.ch.Stats()
			}
		case <-r.news:
			if soon == nil {
				soon = time.After(saveSoon)
			}
			continue
		case <-soon:
		case <-ticker.C:
		}
		r.look(r.ch.Stats())
		err := r.save(Crashed)
		if !failing {
			r.warn(err) // once for each spell of failures
		}
		soon, failing = nil, err != nil
	}
}

func (r *Recorder) look(stats channel.Stats) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.story.look(r.now(), stats)
}

func (r *Recorder) save(outcome Outcome) error {
	r.mu.Lock()
	a, err := r.story.archive(outcome)
	r.ended = outcome != Crashed
	r.mu.Unlock()
	if err != nil {
		return err
	}
	return r.draft.save(a)
}

func (r *Recorder) finish(outcome Outcome, last channel.Stats) error {
	if r.look(last); last.Failed {
		outcome = Failed
	}
	err := r.save(outcome)
	if err == nil {
		err = r.draft.publish()
	}
	if err = errors.Join(err, r.draft.release()); err != nil {
		return fmt.Errorf("archive run %s: %w", r.ID(), err)
	}
	return nil
}

func (r *Recorder) warn(err error) {
	if err != nil {
		r.logger.Warn("history is not being saved", "run", r.ID(), "err", err)
	}
}
