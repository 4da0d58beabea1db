package changelog_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
)

var padding = strings.Repeat(".", 1000)

// count sets "n" to each of the next n versions, padded.
func (f *fixture) count(n int) {
	f.t.Helper()
	for range n {
		f.set("n", fmt.Sprint(f.Copy().Version()+1, padding))
	}
}

func counted(version uint64) string { return fmt.Sprint(version, " n=", version, padding) }

func TestFollow_MissesNothingAcrossTrimsAndRestarts(t *testing.T) {
	dir, saved := t.TempDir(), uint64(0)
	for _, interval := range []time.Duration{0, time.Second, 0} {
		f := open(t, dir, channel.Options{SegmentSize: 16 << 10, SyncInterval: interval})
		f.count(1)
		first, end, done := saved+1, saved+500, make(chan error, 1)
		for c, err := range f.Follow(ctx, saved) {
			expect(t, err, nil)
			saved++
			same(t, "the change", describe(c), counted(saved))
			if saved == first {
				go func() {
					var err error
					for n := first + 1; n <= end && err == nil; n++ {
						err = f.trySet("n", fmt.Sprint(n, padding))
					}
					done <- err
				}()
			} else if saved == end {
				break
			}
		}
		expect(t, <-done, nil)
		f.close()
	}
}

func TestChanges_SlowReaderHoldsTheChangelogUntilItStops(t *testing.T) {
	f := open(t, t.TempDir(), channel.Options{SegmentSize: 16 << 10})
	f.count(1)
	next, stop := iter.Pull2(f.Follow(ctx, 0))
	defer stop()
	for version := uint64(1); version <= 200; version++ {
		c, err, _ := next()
		expect(t, err, nil)
		if same(t, "the change", describe(c), counted(version)); version == 1 {
			f.count(300)
			f.snapshot()
			f.snapshot()
		}
	}
	held := bytesIn(t, filepath.Join(f.dir, "views"))
	stop()
	f.snapshot()
	if now := bytesIn(t, filepath.Join(f.dir, "views")); now > held/2 {
		t.Fatalf("the view takes %d bytes, and took %d while held", now, held)
	}
	_, err := collect(f.Changes(ctx, 200))
	if trimmed, ok := errors.AsType[*channel.RangeError](err); !ok || trimmed.Oldest <= 200 {
		t.Fatalf("got error %v, want a RangeError", err)
	}
}

func TestCopyAndFollow_LetsGoOfWhatItHasRead(t *testing.T) {
	f := open(t, t.TempDir(), channel.Options{SegmentSize: 16 << 10})
	_, err := collect(f.CopyAndFollow(ctx, func(*changelog.Copy) error { return errGiveUp }))
	expect(t, err, errGiveUp)
	for c, err := range f.CopyAndFollow(ctx, func(*changelog.Copy) error { f.count(1); return nil }) {
		expect(t, err, nil)
		if f.count(1); c.Version == 100 {
			f.snapshot()
			f.snapshot()
			_, err := collect(f.Changes(ctx, 0))
			_, trimmed := errors.AsType[*channel.RangeError](err)
			same(t, "trimmed", trimmed, true)
			break
		}
	}
}

// endings are the ways to end a wait, by the error that each gives.
var endings = map[error]func(*fixture, context.CancelFunc){
	context.Canceled:    func(_ *fixture, cancel context.CancelFunc) { cancel() },
	channel.ErrClosed:   func(f *fixture, _ context.CancelFunc) { f.close() },
	channel.ErrNotFound: func(f *fixture, _ context.CancelFunc) { expect(f.t, changelog.DropTable(ctx, f.ch, "t"), nil) },
}

func TestFollow_Ends(t *testing.T) {
	for want, end := range endings {
		f := open(t, t.TempDir(), channel.Options{})
		f.set("k", "v")
		ctx, cancel := context.WithCancel(ctx)
		results := make(chan error)
		go func() {
			defer close(results)
			for _, err := range f.Follow(ctx, 0) {
				results <- err
			}
		}()
		expect(t, <-results, nil)
		end(f, cancel)
		expect(t, <-results, want)
		_, more := <-results
		same(t, "more after the error", more, false)
		cancel()
	}
}

// watchers starts n calls of Watch, and returns once all of them wait.
func (f *fixture) watchers(ctx context.Context, n int, key string, seen []byte) <-chan string {
	before, _ := f.Watchers()
	results := make(chan string, n)
	for range n {
		go func() {
			value, ok, err := f.Watch(ctx, []byte(key), seen)
			now, _ := f.Get([]byte(key))
			results <- fmt.Sprintf("%q %v %q %v", value, ok, now, err)
		}()
	}
	for calls := before; calls < before+n && len(results) == 0; calls, _ = f.Watchers() {
		time.Sleep(time.Millisecond)
	}
	return results
}

func TestWatch_WakesEveryWatcherOfTheKey(t *testing.T) {
	f := open(t, t.TempDir(), channel.Options{})
	bystander := f.watchers(ctx, 1, "other", nil)
	var seen []byte
	for _, value := range [][]byte{{}, []byte("v"), nil} {
		results := f.watchers(ctx, 10, "k", seen)
		expect(t, f.ch.Update(ctx, func(tx *channel.Tx) error { _ = f.Set(tx, []byte("k"), []byte("never")); return errGiveUp }), errGiveUp)
		expect(t, f.ch.Update(ctx, func(tx *channel.Tx) error {
			if value == nil {
				return f.Delete(tx, []byte("k"))
			}
			return f.Set(tx, []byte("k"), value)
		}), nil)
		for range 10 {
			same(t, "the result", <-results, fmt.Sprintf("%q %v %q <nil>", value, value != nil, value))
		}
		seen = value
	}
	same(t, "results for another key", len(bystander), 0)
}

func TestWatch_MissesNoChangeSinceTheRead(t *testing.T) {
	f := open(t, t.TempDir(), channel.Options{})
	done := make(chan error, 1)
	go func() {
		var err error
		for n := 1; n <= 300 && err == nil; n++ {
			err = f.trySet("k", strconv.Itoa(n))
		}
		done <- err
	}()
	for seen := []byte(nil); string(seen) != "300"; {
		value, _, err := f.Watch(ctx, []byte("k"), seen)
		expect(t, err, nil)
		same(t, "changed", string(value) != string(seen), true)
		seen = value
	}
	expect(t, <-done, nil)
}

func TestWatch_Ends(t *testing.T) {
	for want, end := range endings {
		f := open(t, t.TempDir(), channel.Options{})
		ctx, cancel := context.WithCancel(ctx)
		results := f.watchers(ctx, 3, "k", nil)
		end(f, cancel)
		_, _, err := f.Watch(ctx, []byte("k"), nil)
		expect(t, err, want)
		for range 3 {
			same(t, "the result", <-results, fmt.Sprint(`"" false "" `, err))
		}
		_, keys := f.Watchers()
		same(t, "keys still watched", keys, 0)
		cancel()
	}
}
