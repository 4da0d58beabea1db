package worker_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/worker"
)

// patience only turns a hang into a failure.
const patience = time.Minute

var (
	errBusy = errors.New("busy")
	silent  = slog.New(slog.DiscardHandler)
)

// fixture is a channel with one consumer, and a channel for its dead letters.
type fixture struct {
	testing.TB
	ch, dead *channel.Channel
	consumer *channel.Consumer
}

func newFixture(tb testing.TB) *fixture {
	return &fixture{TB: tb, dead: open(tb, tb.TempDir(), channel.Options{})}
}

func setUp(tb testing.TB) *fixture {
	f := newFixture(tb)
	f.open(tb.TempDir())
	return f
}

func open(tb testing.TB, dir string, opts channel.Options) *channel.Channel {
	tb.Helper()
	ch, err := channel.Open(dir, opts)
	check(tb, err)
	tb.Cleanup(func() { _ = ch.Close() })
	return ch
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func (f *fixture) open(dir string) {
	f.Helper()
	var err error
	f.ch = open(f.TB, dir, channel.Options{})
	f.consumer, err = f.ch.Consumer("c", channel.ConsumerOptions{})
	check(f, err)
}

func (f *fixture) reopen() {
	f.Helper()
	check(f, f.ch.Close())
	f.open(f.ch.Dir())
}

// put stores an event for each key, with its place among them as its body.
func (f *fixture) put(keys ...string) {
	f.Helper()
	events := make([]channel.Event, len(keys))
	for i, key := range keys {
		events[i] = channel.Event{Key: []byte(key), Body: []byte(strconv.Itoa(i))}
	}
	_, err := f.ch.Put(f.Context(), events...)
	check(f, err)
}

func (f *fixture) putAndSeal(keys ...string) {
	f.Helper()
	f.put(keys...)
	check(f, f.ch.Seal(f.Context()))
}

// cycle returns n keys that go round so many distinct ones.
func cycle(n, distinct int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = "k" + strconv.Itoa(i%distinct)
	}
	return keys
}

// start calls Run in the background, with short delays unless opts has its own.
func (f *fixture) start(handle worker.Handler, opts worker.Options) (cancel func(), wait func() error) {
	if opts.RetryDelay == 0 {
		opts.RetryDelay, opts.MaxRetryDelay = 100*time.Microsecond, time.Millisecond
	}
	if opts.Logger == nil {
		opts.Logger = silent
	}
	ctx, cancel := context.WithTimeout(f.Context(), patience)
	result := make(chan error, 1)
	go func() { result <- worker.Run(ctx, f.consumer, handle, opts) }()
	wait = sync.OnceValue(func() error { return <-result })
	f.Cleanup(func() { cancel(); _ = wait() })
	return cancel, wait
}

func (f *fixture) run(handle worker.Handler, opts worker.Options) error {
	_, wait := f.start(handle, opts)
	return wait()
}

func (f *fixture) stats() channel.ConsumerStats { return f.ch.Stats().Consumers[0] }

func (f *fixture) deadLetters() (letters []channel.Event) {
	f.Helper()
	for e, err := range f.dead.Events(f.Context(), channel.AtOldest()) {
		check(f, err)
		letters = append(letters, e)
	}
	return letters
}

func header(e channel.Event, name string) string {
	for _, h := range e.Headers {
		if h.Name == name {
			return string(h.Value)
		}
	}
	return ""
}

func eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}

func wantErr(tb testing.TB, got, want error) {
	tb.Helper()
	if !errors.Is(got, want) {
		tb.Fatalf("got error %v, want %v", got, want)
	}
}

// tally is a handler that succeeds, and remembers the offsets in order.
type tally struct {
	mu      sync.Mutex
	offsets []uint64
}

func (s *tally) handle(_ context.Context, e channel.Event) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.offsets = append(s.offsets, e.Offset)
	return nil
}

func (s *tally) seen() []uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.offsets)
}

func (s *tally) want(tb testing.TB, offsets ...uint64) {
	tb.Helper()
	if got := s.seen(); !slices.Equal(got, offsets) {
		tb.Fatalf("handled %v, want %v", got, offsets)
	}
}
