package channel_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
)

var ctx = context.Background()

// fataler is what testing.T and rapid.T share.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func wantErr(t fataler, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func equal[T comparable](t fataler, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func open(t testing.TB, dir string, opts channel.Options) *channel.Channel {
	t.Helper()
	ch, err := channel.Open(dir, opts)
	must(t, err)
	t.Cleanup(func() { _ = ch.Close() })
	return ch
}

func consumer(t fataler, ch *channel.Channel, name string) *channel.Consumer {
	t.Helper()
	c, err := ch.Consumer(name, channel.ConsumerOptions{})
	must(t, err)
	return c
}

// body derives an event's content from its offset.
func body(offset uint64, size int) []byte {
	word := fmt.Appendf(nil, "<%d>", offset)
	return bytes.Repeat(word, size/len(word)+1)[:size]
}

// put stores n events of a size, in one transaction.
func put(t fataler, ch *channel.Channel, n, size int) {
	t.Helper()
	next := ch.Stats().Next
	events := make([]channel.Event, n)
	for i := range events {
		events[i].Body = body(next+uint64(i), size)
	}
	first, err := ch.Put(ctx, events...)
	must(t, err)
	equal(t, "the first offset", first, next)
}

// take takes exactly the offsets from from up to to.
func take(t fataler, c *channel.Consumer, from, to uint64) *channel.Batch {
	t.Helper()
	b, err := c.Take(ctx, int(to-from))
	must(t, err)
	equal(t, "the batch's length", len(b.Events), int(to-from))
	for i, e := range b.Events {
		equal(t, "the offset", e.Offset, from+uint64(i))
		equal(t, "the body", string(e.Body), string(body(e.Offset, len(e.Body))))
	}
	return b
}

// drain takes and acknowledges all that is available, and returns how much that was.
func drain(t fataler, c *channel.Consumer) (n int) {
	t.Helper()
	for c.Available() > 0 {
		b, err := c.Take(ctx, 500)
		must(t, err)
		for _, e := range b.Events {
			equal(t, "the body", string(e.Body), string(body(e.Offset, len(e.Body))))
		}
		must(t, b.Ack())
		n += len(b.Events)
	}
	return n
}

// eventually waits for background work. The deadline only keeps a failure from hanging.
func eventually(t fataler, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

// diskUse adds up a directory without the channel's help.
func diskUse(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(_ string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			if info, err := e.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}

// crashCopy returns what kill -9 would leave of a channel that is at rest.
func crashCopy(t testing.TB, dir string) string {
	t.Helper()
	for {
		to := filepath.Join(t.TempDir(), "copy")
		before, _ := filepath.Glob(filepath.Join(dir, "*"))
		err := os.CopyFS(to, os.DirFS(dir))
		after, _ := filepath.Glob(filepath.Join(dir, "*"))
		if fmt.Sprint(before) == fmt.Sprint(after) {
			must(t, err)
			return to
		}
	}
}
