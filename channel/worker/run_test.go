package worker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/worker"
)

func TestRunUsesAllItsWorkers(t *testing.T) {
	for name, keys := range map[string][]string{
		"distinct keys":         cycle(8, 8),
		"no keys":               make([]string, 8),
		"behind a busy key too": append(cycle(5000, 1), cycle(8, 8)[1:]...),
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			f.putAndSeal(keys...)
			var started atomic.Int32
			together := make(chan struct{})
			check(t, f.run(func(ctx context.Context, _ channel.Event) error {
				if started.Add(1) == 8 {
					close(together)
				}
				select {
				case <-together:
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			}, worker.Options{Workers: 8}))
		})
	}
}

func TestRunFinishesOnceSealed(t *testing.T) {
	f := setUp(t)
	var got tally
	_, wait := f.start(got.handle, worker.Options{})
	f.put("a", "b", "a")
	eventually(t, "all is acknowledged", func() bool { return f.stats().Lag == 0 })
	check(t, f.ch.Seal(t.Context()))
	check(t, wait())

	f.reopen()
	check(t, f.run(got.handle, worker.Options{}))
	got.want(t, 0, 1, 2)
	if !f.stats().Finished || len(f.consumer.Note()) > 0 {
		t.Fatalf("stats are %+v, and the note is %q", f.stats(), f.consumer.Note())
	}
}

func TestRunDeliversEventsWhole(t *testing.T) {
	f := setUp(t)
	_, err := f.ch.Put(t.Context(), channel.Event{}, channel.Event{
		Key: []byte("k"), Body: []byte("body"),
		Headers: []channel.Header{{Name: "a", Value: []byte("1")}, {Name: "b"}, {Name: "a", Value: []byte("22")}},
	})
	check(t, err)
	check(t, f.ch.Seal(t.Context()))
	describe := func(e channel.Event) string {
		return fmt.Sprintf("%s %d %q %q %q", e.ID(), e.Time.UnixNano(), e.Key, e.Headers, e.Body)
	}
	check(t, f.run(func(_ context.Context, e channel.Event) error {
		_ = append(e.Key, "must not reach the body"[:4]...)
		if stored, err := f.ch.Event(e.Offset); err != nil || describe(e) != describe(stored) {
			t.Errorf("got %s, want %s, %v", describe(e), describe(stored), err)
		}
		return nil
	}, worker.Options{}))
}

func TestCancelLeavesUnfinishedWorkForTheNextRun(t *testing.T) {
	f := setUp(t)
	f.putAndSeal("done", "cut short", "finishes late", "cut short", "finishes late")
	var blocked sync.WaitGroup
	blocked.Add(2)
	cancel, wait := f.start(func(ctx context.Context, e channel.Event) error {
		if e.Offset == 0 {
			return nil
		}
		blocked.Done()
		if <-ctx.Done(); string(e.Key) == "cut short" {
			return worker.Permanent(ctx.Err())
		}
		return nil
	}, worker.Options{Workers: 2, DeadLetters: f.dead, MaxAttempts: 1})
	blocked.Wait()
	cancel()
	wantErr(t, wait(), context.Canceled)
	if s := f.stats(); s.Held != 0 || s.Lag != 3 || len(f.deadLetters()) > 0 || len(f.consumer.Note()) > 0 {
		t.Fatalf("stats %+v, dead letters %v, note %q", s, f.deadLetters(), f.consumer.Note())
	}
	var got tally
	check(t, f.run(got.handle, worker.Options{}))
	got.want(t, 1, 3, 4)
}

func TestCloseEndsRun(t *testing.T) {
	f := setUp(t)
	f.put("a", "a")
	var tried atomic.Bool
	_, wait := f.start(func(context.Context, channel.Event) error {
		tried.Store(true)
		return errBusy
	}, worker.Options{RetryDelay: time.Hour, MaxBytes: 1})
	eventually(t, "the handler has run", tried.Load)
	check(t, f.ch.Close())
	wantErr(t, wait(), channel.ErrClosed)
}

func TestOperatorGetsPastAStuckEvent(t *testing.T) {
	for name, skip := range map[string]func(*fixture) error{
		"by seeking":       func(f *fixture) error { return f.consumer.Seek(f.Context(), channel.AtOffset(1)) },
		"by acknowledging": func(f *fixture) error { return f.consumer.AckRange(0, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			f.put("a", "a", "a")
			var got tally
			var tried atomic.Bool
			_, wait := f.start(func(ctx context.Context, e channel.Event) error {
				if e.Offset == 0 {
					tried.Store(true)
					return errBusy
				}
				return got.handle(ctx, e)
			}, worker.Options{Workers: 2})
			eventually(t, "the handler has run", tried.Load)
			check(t, skip(f))
			check(t, f.ch.Seal(t.Context()))
			check(t, wait())
			got.want(t, 1, 2)
		})
	}
}

func TestSeekBackDuringAnAttemptStartsOverInOrder(t *testing.T) {
	f := setUp(t)
	f.putAndSeal("a", "a", "a", "a")
	var got tally
	sought := false
	check(t, f.run(func(ctx context.Context, e channel.Event) error {
		if len(f.consumer.Note()) == 0 {
			t.Errorf("a crash at offset %d would go unnoticed", e.Offset)
		}
		if e.Offset == 2 && !sought {
			sought = true
			if err := f.consumer.Seek(ctx, channel.AtOffset(1)); err != nil {
				t.Error(err)
			}
		}
		return got.handle(ctx, e)
	}, worker.Options{Workers: 4}))
	got.want(t, 0, 1, 2, 1, 2, 3)
}

func TestRunLogsAGapAndCarriesOn(t *testing.T) {
	f := setUp(t)
	for _, key := range []string{"before", "the damaged one", "after"} {
		f.put(key)
	}
	check(t, f.ch.Seal(t.Context()))
	check(t, f.ch.Close())
	segments, err := filepath.Glob(filepath.Join(f.ch.Dir(), "*.seg"))
	check(t, err)
	for _, name := range segments {
		data, err := os.ReadFile(name)
		check(t, err)
		check(t, os.WriteFile(name, bytes.ReplaceAll(data, []byte("damaged"), []byte("DAMAGED")), 0o600))
	}
	f.open(f.ch.Dir())

	var got tally
	var log strings.Builder
	check(t, f.run(got.handle, worker.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}))
	got.want(t, 0, 2)
	if !strings.Contains(log.String(), "from=1 to=2") {
		t.Fatalf("the log lacks the gap: %s", &log)
	}
}

func TestUpdateAcknowledgesWithItsTransaction(t *testing.T) {
	f := setUp(t)
	f.put("request")
	reply := func(tx *channel.Tx) error { return tx.Put(channel.Event{Key: []byte("reply")}) }
	var attempts atomic.Int32
	cancel, wait := f.start(func(ctx context.Context, e channel.Event) error {
		if string(e.Key) == "reply" {
			return nil
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		switch attempts.Add(1) {
		case 1:
			return worker.Update(ctx, func(tx *channel.Tx) error { return errors.Join(reply(tx), errBusy) })
		case 2:
			return worker.Update(ctx, func(tx *channel.Tx) error { panic(reply(tx)) })
		}
		if err := worker.Update(ctx, reply); err != nil || f.stats().Offset == 0 {
			t.Errorf("after Update: %v, %+v", err, f.stats())
		}
		if err := worker.Update(ctx, reply); !errors.Is(err, channel.ErrSettled) {
			t.Errorf("a second Update returned %v", err)
		}
		return worker.Permanent(errors.New("too late to matter"))
	}, worker.Options{DeadLetters: f.dead})
	eventually(t, "the reply is handled", func() bool { return f.stats().Offset == 2 })
	cancel()
	wantErr(t, wait(), context.Canceled)
	if next := f.ch.Stats().Next; next != 2 || attempts.Load() != 3 || len(f.deadLetters()) > 0 {
		t.Fatalf("%d events, %d attempts, dead letters %v", next, attempts.Load(), f.deadLetters())
	}
}

// The last acknowledgement ends the channel as soon as it is appended, which is
// before its Update has committed and its handler has returned.
func TestFinishingDoesNotCutTheLastUpdateShort(t *testing.T) {
	f := setUp(t)
	f.putAndSeal(cycle(8, 8)...)
	check(t, f.run(func(ctx context.Context, _ channel.Event) error {
		err := worker.Update(ctx, func(*channel.Tx) error { return nil })
		time.Sleep(20 * time.Millisecond)
		if err != nil || ctx.Err() != nil {
			t.Errorf("Update returned %v, and then the context %v", err, ctx.Err())
		}
		return nil
	}, worker.Options{Workers: 8}))
}

func TestFinishingEndsAHandlerThatHangsOnASkippedEvent(t *testing.T) {
	f := setUp(t)
	f.putAndSeal("a")
	check(t, f.run(func(ctx context.Context, _ channel.Event) error {
		err := f.consumer.AckRange(0, 1)
		if <-ctx.Done(); err != nil || !errors.Is(ctx.Err(), context.Canceled) {
			t.Errorf("AckRange returned %v, and the context %v", err, ctx.Err())
		}
		return ctx.Err()
	}, worker.Options{MaxAlone: time.Millisecond}))
}

func TestBadCallsAreRefused(t *testing.T) {
	f := setUp(t)
	f.put("a")
	var got tally
	for _, opts := range []worker.Options{
		{Workers: -1}, {Workers: worker.MaxWorkers + 1}, {MaxAttempts: -1}, {MaxCrashes: -1}, {MaxFailing: -1},
		{MaxBytes: -1}, {RetryDelay: -1}, {MaxRetryDelay: -1}, {MaxAlone: -1}, {DeadLetters: f.ch},
	} {
		wantErr(t, worker.Run(t.Context(), f.consumer, got.handle, opts), channel.ErrInvalid)
	}
	wantErr(t, worker.Run(t.Context(), nil, got.handle, worker.Options{}), channel.ErrInvalid)
	wantErr(t, worker.Run(t.Context(), f.consumer, nil, worker.Options{}), channel.ErrInvalid)
	wantErr(t, worker.Update(t.Context(), func(*channel.Tx) error { return nil }), channel.ErrInvalid)
	readOnly, err := open(t, f.ch.Dir(), channel.Options{ReadOnly: true}).Consumer("c", channel.ConsumerOptions{})
	check(t, err)
	wantErr(t, worker.Run(t.Context(), readOnly, got.handle, worker.Options{}), channel.ErrReadOnly)
	got.want(t)

	f.start(got.handle, worker.Options{})
	eventually(t, "the first Run is under way", func() bool { return len(got.seen()) == 1 })
	sameConsumer, err := f.ch.Consumer("c", channel.ConsumerOptions{})
	check(t, err)
	wantErr(t, worker.Run(t.Context(), sameConsumer, got.handle, worker.Options{}), channel.ErrInvalid)
}

func TestRunIgnoresAForeignNote(t *testing.T) {
	for _, note := range []string{"x", "wrk1", strings.Repeat("\xff", 100)} {
		f := setUp(t)
		f.putAndSeal("a", "b")
		check(t, f.consumer.SetNote([]byte(note)))
		var got tally
		check(t, f.run(got.handle, worker.Options{}))
		got.want(t, 0, 1)
	}
}
