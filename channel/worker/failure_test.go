package worker_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/worker"
)

func TestAnOutageSetsNothingAside(t *testing.T) {
	f := setUp(t)
	f.putAndSeal("a", "a")
	var got tally
	calls := 0
	check(t, f.run(func(ctx context.Context, e channel.Event) error {
		if calls++; e.Offset == 0 && e.Attempt != calls {
			t.Errorf("call %d has Attempt %d", calls, e.Attempt)
		}
		if calls < 200 {
			return errBusy
		}
		return got.handle(ctx, e)
	}, worker.Options{DeadLetters: f.dead}))
	got.want(t, 0, 1)
	if letters := f.deadLetters(); len(letters) > 0 {
		t.Fatalf("dead letters: %v", letters)
	}
}

// delays is a log handler that keeps the announced waits.
type delays struct {
	slog.Handler
	all *[]time.Duration
}

func (d delays) Enabled(context.Context, slog.Level) bool { return true }
func (d delays) WithAttrs([]slog.Attr) slog.Handler       { return d }

func (d delays) Handle(_ context.Context, r slog.Record) error {
	for a := range r.Attrs {
		if a.Key == "retry_in" {
			*d.all = append(*d.all, a.Value.Duration())
		}
	}
	return nil
}

func TestRetriesBackOffWithJitter(t *testing.T) {
	const first, longest = time.Millisecond, 8 * time.Millisecond
	f := setUp(t)
	f.putAndSeal("a")
	var waits []time.Duration
	var calls []time.Time
	check(t, f.run(func(context.Context, channel.Event) error {
		calls = append(calls, time.Now())
		return errBusy
	}, worker.Options{
		RetryDelay: first, MaxRetryDelay: longest, MaxAttempts: 9, DeadLetters: f.dead,
		Logger: slog.New(delays{slog.DiscardHandler, &waits}),
	}))
	distinct := map[time.Duration]bool{}
	for i, wait := range waits {
		distinct[wait] = true
		if mean := min(first<<i, longest); wait < mean/2 || wait > mean*3/2+1 || calls[i+1].Sub(calls[i]) < wait {
			t.Errorf("wait %d is %v and took %v, want about %v", i, wait, calls[i+1].Sub(calls[i]), mean)
		}
	}
	if len(waits) != 8 || len(distinct) <= 4 {
		t.Fatalf("waits: %v", waits)
	}
}

func TestGivingUp(t *testing.T) {
	for name, test := range map[string]struct {
		fail     func() error
		attempts int32
		text     string
		is       func(error) bool
	}{
		"permanent": {
			func() error { return fmt.Errorf("wrapped: %w", worker.Permanent(errBusy)) }, 1, "wrapped: busy",
			func(err error) bool { return errors.Is(err, errBusy) },
		},
		"limit": {
			func() error { return errBusy }, 3, "busy",
			func(err error) bool { return errors.Is(err, errBusy) },
		},
		"panic": {
			func() error { panic("boom") }, 3, "failure_test.go",
			func(err error) bool { p, ok := errors.AsType[*worker.PanicError](err); return ok && p.Value == "boom" },
		},
		"goexit": {
			func() error { runtime.Goexit(); return nil }, 3, "Goexit",
			func(err error) bool { return errors.As(err, new(*worker.PanicError)) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			f.put("k")
			_, err := f.ch.Put(t.Context(), channel.Event{Key: []byte("k"), Body: []byte("bad"), Headers: []channel.Header{{Name: "h", Value: []byte("v")}}})
			check(t, err)
			f.putAndSeal("k")
			bad, err := f.ch.Event(1)
			check(t, err)
			var got tally
			var attempts atomic.Int32
			handle := func(ctx context.Context, e channel.Event) error {
				if e.Offset != bad.Offset {
					return got.handle(ctx, e)
				}
				attempts.Add(1)
				return test.fail()
			}

			err = f.run(handle, worker.Options{MaxAttempts: 3})
			if stays, ok := errors.AsType[*worker.EventError](err); !ok || stays.Offset != 1 || !test.is(err) {
				t.Fatalf("with nowhere to set it aside, Run returned %v", err)
			}
			if s := f.stats(); s.Offset != 1 || s.Lag != 2 || s.Held != 0 || attempts.Swap(0) != test.attempts {
				t.Fatalf("stats are %+v", s)
			}

			check(t, f.run(handle, worker.Options{MaxAttempts: 3, DeadLetters: f.dead}))
			got.want(t, 0, 2)
			letters := f.deadLetters()
			if len(letters) != 1 || attempts.Load() != test.attempts {
				t.Fatalf("%d dead letters after %d attempts", len(letters), attempts.Load())
			}
			if l := letters[0]; string(l.Key) != "k" || string(l.Body) != "bad" || header(l, "h") != "v" ||
				header(l, worker.HeaderID) != bad.ID() || !strings.Contains(header(l, worker.HeaderError), test.text) {
				t.Fatalf("dead letter %q %q %q", l.Key, l.Body, l.Headers)
			}
		})
	}
}

func TestEventStaysIfItCannotBeSetAside(t *testing.T) {
	f := setUp(t)
	f.putAndSeal("a")
	check(t, f.dead.Seal(t.Context()))
	err := f.run(func(context.Context, channel.Event) error { return worker.Permanent(errBusy) }, worker.Options{DeadLetters: f.dead})
	wantErr(t, err, channel.ErrSealed)
	wantErr(t, err, errBusy)
	if s := f.stats(); s.Lag != 1 {
		t.Fatalf("stats are %+v", s)
	}
}

func TestSetAsideSyncsAndBoundsTheText(t *testing.T) {
	f := &fixture{TB: t, dead: open(t, t.TempDir(), channel.Options{SyncInterval: time.Hour})}
	before := f.dead.Stats().Syncs
	check(t, worker.SetAside(t.Context(), f.dead, channel.Event{}, errors.New(strings.Repeat("€", 1<<20))))
	if f.dead.Stats().Syncs == before {
		t.Error("a power cut could lose the dead letter")
	}
	if text := header(f.deadLetters()[0], worker.HeaderError); len(text) != 4095 || !utf8.ValidString(text) {
		t.Errorf("the error has %d bytes, valid: %v", len(text), utf8.ValidString(text))
	}
}

func heapInUse() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // for pools
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// The stuck key has an event in every batch, and the others have far more bytes
// than MaxBytes. Its own backlog is then made larger than MaxBytes too.
func TestAStuckKeyCostsOnlyItsOwnBacklog(t *testing.T) {
	const rounds, perRound, size, maxBytes = 160, 100, 2 << 10, 1 << 20
	for name, stick := range map[string]func(release <-chan struct{}) error{
		"failing": func(<-chan struct{}) error { return errBusy },
		"hanging": func(release <-chan struct{}) error { <-release; return nil },
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			round := make([]channel.Event, perRound)
			put := func(n int, keys []string) {
				for i := range round {
					round[i] = channel.Event{Key: []byte(keys[i]), Body: make([]byte, size)}
				}
				for range n {
					_, err := f.ch.PutAsync(t.Context(), round...)
					check(t, err)
				}
				check(t, f.ch.Sync(t.Context()))
			}
			put(rounds, cycle(perRound, perRound))
			before := heapInUse()
			release := make(chan struct{})
			var stuck tally
			_, wait := f.start(func(ctx context.Context, e channel.Event) error {
				if string(e.Key) != "k0" {
					return nil
				}
				select {
				case <-release:
				default:
					if err := stick(release); err != nil {
						return err
					}
				}
				return stuck.handle(ctx, e)
			}, worker.Options{Workers: 2, MaxBytes: maxBytes})
			defer func() {
				close(release)
				check(t, f.ch.Seal(t.Context()))
				check(t, wait())
				if n := len(stuck.seen()); n != rounds+rounds*perRound/2 {
					t.Errorf("handled %d of the stuck key's events", n)
				}
			}()
			eventually(t, "the other keys are done", func() bool { return f.stats().Lag == rounds })

			put(rounds/2, cycle(perRound, 1))
			eventually(t, "MaxBytes is reached", func() bool { return f.stats().Held >= maxBytes/(size+400) })
			if grown, held := heapInUse()-before, f.stats().Held; grown > 4*maxBytes || held > maxBytes/size+256 {
				t.Errorf("the heap grew by %d bytes, and %d events are held", grown, held)
			}
		})
	}
}

func TestAnOutageStopsTheTaking(t *testing.T) {
	f := setUp(t)
	f.putAndSeal(cycle(5000, 5000)...)
	var got tally
	var failures atomic.Int32
	_, wait := f.start(func(ctx context.Context, e channel.Event) error {
		if failures.Add(1) > 20_000 {
			return got.handle(ctx, e)
		}
		if e.Offset >= 1024 {
			t.Errorf("offset %d was taken during the outage", e.Offset)
		}
		return errBusy
	}, worker.Options{Workers: 4, MaxFailing: 10})
	check(t, wait())
	if n := len(got.seen()); n != 5000 {
		t.Fatalf("handled %d events", n)
	}
}
