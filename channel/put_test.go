package channel_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
)

func TestPutTakesTheLargestTransactionAndRefusesMore(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{SegmentSize: 64 << 10})
	huge := channel.Event{Body: body(0, channel.MaxTxSize)}
	_, err := ch.Put(ctx, huge, channel.Event{Key: []byte{1}})
	wantErr(t, err, channel.ErrTooLarge)
	_, err = ch.Put(ctx, huge)
	must(t, err)
	b, err := consumer(t, ch, "c").Take(ctx, 10)
	must(t, err)
	equal(t, "it came back whole and alone", len(b.Events) == 1 && bytes.Equal(b.Events[0].Body, huge.Body), true)
}

func TestPutWithAnEndedContextStoresNothing(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{})
	ended, cancel := context.WithCancel(ctx)
	cancel()
	_, err := ch.Put(ended, channel.Event{})
	wantErr(t, err, context.Canceled)
	equal(t, "the outcome is unknown", errors.Is(err, channel.ErrOutcomeUnknown), false)
	must(t, ch.Sync(ctx))
	equal(t, "Next", ch.Stats().Next, 0)
}

func TestUpdateThatFailsOrPanicsLeavesNoTrace(t *testing.T) {
	ch := open(t, t.TempDir(), channel.Options{})
	c := consumer(t, ch, "c")
	put(t, ch, 2, 10)
	b := take(t, c, 0, 2)
	var kept *channel.Tx
	work := func(tx *channel.Tx) { kept = tx; must(t, errors.Join(tx.Put(channel.Event{}), tx.Ack(b))) }

	wantErr(t, ch.Update(ctx, func(tx *channel.Tx) error { work(tx); return os.ErrInvalid }), os.ErrInvalid)
	wantErr(t, ch.Update(ctx, func(tx *channel.Tx) error { work(tx); _ = tx.Ack(b); return nil }), channel.ErrSettled)
	wantErr(t, ch.Update(ctx, func(tx *channel.Tx) error { work(tx); _ = tx.Ack(nil); return nil }), channel.ErrInvalid)
	func() {
		defer func() { equal(t, "the panic reached the caller", recover() != nil, true) }()
		_ = ch.Update(ctx, func(tx *channel.Tx) error { work(tx); panic("in the function") })
	}()
	wantErr(t, kept.Put(channel.Event{}), channel.ErrTxDone)
	equal(t, "Depth", ch.Stats().Depth, 2)

	must(t, ch.Update(ctx, func(tx *channel.Tx) error { work(tx); return nil }))
	equal(t, "Depth", ch.Stats().Depth, 1)
	wantErr(t, b.Ack(), channel.ErrSettled)
}

func TestAsyncCommitIsHiddenUntilSomethingStartsItsSync(t *testing.T) {
	one := channel.Event{Body: make([]byte, 600)}
	for name, c := range map[string]struct {
		opts  channel.Options
		start func(*channel.Channel) error
	}{
		"count": {channel.Options{AsyncCount: 2}, func(ch *channel.Channel) error { _, err := ch.PutAsync(ctx, one); return err }},
		"bytes": {channel.Options{AsyncBytes: 1000}, func(ch *channel.Channel) error { _, err := ch.PutAsync(ctx, one); return err }},
		"put":   {start: func(ch *channel.Channel) error { _, err := ch.Put(ctx, one); return err }},
		"sync":  {start: func(ch *channel.Channel) error { return ch.Sync(ctx) }},
		"close": {start: (*channel.Channel).Close},
	} {
		t.Run(name, func(t *testing.T) {
			c.opts.AsyncDelay, c.opts.CheckpointInterval = time.Hour, time.Hour
			ch := open(t, t.TempDir(), c.opts)
			reader := consumer(t, ch, "c")
			commit, err := ch.PutAsync(ctx, one)
			must(t, err)
			soon, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
			defer cancel()
			wantErr(t, commit.Wait(soon), channel.ErrOutcomeUnknown)
			equal(t, "Available", reader.Available(), 0)
			must(t, c.start(ch))
			must(t, commit.Wait(ctx))
			equal(t, "it is committed", ch.Stats().Next > 0, true)
		})
	}
}

func TestAsyncCommitIsSyncedWithNobodyWaiting(t *testing.T) {
	for _, delay := range []time.Duration{0, 10 * time.Millisecond} {
		ch := open(t, t.TempDir(), channel.Options{AsyncDelay: delay, CheckpointInterval: time.Hour})
		c := consumer(t, ch, "c")
		_, err := ch.UpdateAsync(ctx, func(tx *channel.Tx) error { return tx.Put(channel.Event{Body: body(0, 5)}) })
		must(t, err)
		take(t, c, 0, 1)
	}
}

func TestKeysRotateAndAMissingOneSkipsNothing(t *testing.T) {
	dir := t.TempDir()
	old, current := channel.Key{ID: 1, Secret: [32]byte{1, 2, 3, 4, 5, 6, 7, 8, 9}}, channel.Key{ID: 2, Secret: [32]byte{2}}
	for _, key := range []channel.Key{old, current} {
		ch := open(t, dir, channel.Options{Keys: []channel.Key{key}, Consumers: []string{"c"}})
		put(t, ch, 1, 100)
		must(t, ch.Close())
	}
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, file := range files {
		stored, err := os.ReadFile(file)
		must(t, err)
		equal(t, "plaintext in "+file, bytes.Contains(stored, body(0, 12)) || bytes.Contains(stored, old.Secret[:9]), false)
	}
	for _, keys := range [][]channel.Key{nil, {current}, {{ID: 1, Secret: current.Secret}}} {
		ch := open(t, dir, channel.Options{Keys: keys})
		for range 2 {
			_, err := consumer(t, ch, "c").Take(ctx, 5)
			if missing, ok := errors.AsType[*channel.KeyError](err); !ok || missing.ID != 1 {
				t.Fatalf("got %v", err)
			}
		}
		must(t, ch.Close())
	}
	ch := open(t, dir, channel.Options{Keys: []channel.Key{current, old}})
	take(t, consumer(t, ch, "c"), 0, 2)
	equal(t, "Lost", ch.Stats().Lost, 0)
}

func TestCodecShrinksWhatItCan(t *testing.T) {
	for _, codec := range []channel.Codec{channel.S2, channel.Zstd} {
		ch := open(t, t.TempDir(), channel.Options{Codec: codec, MaxBytes: 256 << 10, WhenFull: channel.Fail})
		for range 20 {
			put(t, ch, 10, 10_000)
		}
		equal(t, "the events drained", drain(t, consumer(t, ch, "c")), 200)
	}
}
