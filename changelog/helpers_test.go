package changelog_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/sim"
)

var (
	ctx       = context.Background()
	errGiveUp = errors.New("the function gives up")
)

// fataler is what testing.T and rapid.T share.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

// expect fails the test unless err is, or wraps, want, which may be nil.
func expect(t fataler, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func same[T comparable](t fataler, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %.300v, want %.300v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func sameList(t fataler, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s:\n got %.40q\nwant %.40q", what, got, want)
	}
}

// fixture is a channel with the table "t".
type fixture struct {
	*changelog.Table
	t   testing.TB
	ch  *channel.Channel
	dir string

	machine *sim.Machine // if simulated
	starved bool         // its background jobs never run
}

func openChannel(t testing.TB, dir string, opts channel.Options) *channel.Channel {
	t.Helper()
	ch, err := channel.Open(dir, opts)
	expect(t, err, nil)
	t.Cleanup(func() { _ = ch.Close() })
	return ch
}

func open(t testing.TB, dir string, opts channel.Options) *fixture {
	t.Helper()
	ch := openChannel(t, dir, opts)
	table, err := changelog.OpenTable(ch, "t")
	expect(t, err, nil)
	return &fixture{Table: table, t: t, ch: ch, dir: dir}
}

// simulate opens a fixture whose background jobs run after each update, and only then.
func simulate(t testing.TB, opts channel.Options) *fixture {
	t.Helper()
	m := sim.NewMachine(sim.NewDisk(1), 1)
	opts.Host = m.Host()
	f := open(t, "/ch", opts)
	f.machine = m
	return f
}

func (f *fixture) update(fn func(*channel.Tx) error) error {
	err := f.ch.Update(ctx, fn)
	if f.machine != nil && !f.starved {
		expect(f.t, f.machine.Advance(time.Millisecond), nil)
	}
	return err
}

func (f *fixture) close() {
	f.t.Helper()
	expect(f.t, f.ch.Close(), nil)
}

func (f *fixture) trySet(key, value string) error {
	return f.update(func(tx *channel.Tx) error { return f.Set(tx, []byte(key), []byte(value)) })
}

func (f *fixture) set(key, value string) {
	f.t.Helper()
	expect(f.t, f.trySet(key, value), nil)
}

func (f *fixture) snapshot() {
	f.t.Helper()
	expect(f.t, f.Snapshot(ctx), nil)
}

func (f *fixture) all() []string { return pairs(f.Range(nil, nil)) }

func pairs(entries iter.Seq2[[]byte, []byte]) (list []string) {
	for key, value := range entries {
		list = append(list, string(key)+"="+string(value))
	}
	return list
}

func describe(c changelog.Change) string {
	if c.Deleted {
		return fmt.Sprintf("%d -%s", c.Version, c.Key)
	}
	return fmt.Sprintf("%d %s=%s", c.Version, c.Key, c.Value)
}

func collect(feed iter.Seq2[changelog.Change, error]) (list []string, err error) {
	var kept []changelog.Change // described last, to show that their bytes last
	for c, failure := range feed {
		if err = failure; err == nil {
			kept = append(kept, c)
		}
	}
	for _, c := range kept {
		list = append(list, describe(c))
	}
	return list, err
}

func eachFile(t testing.TB, dir string, visit func(path string, size int64)) {
	t.Helper()
	expect(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		info, err := os.Lstat(path)
		if err == nil {
			visit(path, info.Size())
		} else if errors.Is(err, fs.ErrNotExist) { // reclaimed meanwhile
			return nil
		}
		return err
	}), nil)
}

func bytesIn(t testing.TB, dir string) (total int64) {
	t.Helper()
	eachFile(t, dir, func(_ string, size int64) { total += size })
	return total
}
