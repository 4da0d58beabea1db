package main

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/control"
	"github.com/walchan/walchan/internal/powercut"
)

func TestMain(m *testing.M) {
	powercut.Main(m, powercut.Roles{"counter": func(args []string) error {
		slog.SetDefault(slog.New(slog.DiscardHandler)) // it would tell of each crash
		cmd := newCommand()
		cmd.SetArgs(args)
		return cmd.Execute()
	}})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type tally map[string]uint64

func visitsBelow(offset uint64) tally {
	want := tally{}
	for i := range offset {
		want[string(pageOf(i))]++
	}
	return want
}

// parse returns the last count that was printed for each page.
func parse(t *testing.T, lines []string) tally {
	printed := tally{}
	for _, line := range lines {
		var page string
		var count uint64
		_, err := fmt.Sscanf(line, "%q %d", &page, &count)
		must(t, err)
		printed[page] = count
	}
	return printed
}

// audit checks that each visit is either counted or still to be delivered, and that no
// printed count is lost. It opens a copy, to leave recovery to the next process.
func audit(t *testing.T, dir string, printed tally) (put uint64) {
	scratch := filepath.Join(t.TempDir(), "copy")
	must(t, os.RemoveAll(filepath.Join(dir, control.SocketName))) // which cannot be copied
	must(t, os.CopyFS(scratch, os.DirFS(dir)))
	ch, err := channel.Open(scratch, channel.Options{})
	must(t, err)
	defer func() { must(t, errors.Join(ch.Close(), os.RemoveAll(scratch))) }()
	counts, err := changelog.OpenTable(ch, name)
	must(t, err)
	consumer, err := ch.Consumer(name, channel.ConsumerOptions{})
	must(t, err)

	got := tally{}
	for page, count := range counts.Range(nil, nil) {
		got[string(page)] = decode(count)
	}
	for page, count := range printed {
		if got[page] < count {
			t.Fatalf("%s was at %d, and has fallen to %d", page, count, got[page])
		}
	}
	for consumer.Available() > 0 {
		batch, err := consumer.Take(t.Context(), 1000)
		must(t, err)
		for _, e := range batch.Events {
			got[string(e.Key)]++
		}
	}
	put = ch.Stats().Next
	if want := visitsBelow(put); !maps.Equal(got, want) {
		t.Fatalf("counted or waiting:\n%v\nput:\n%v", got, want)
	}
	return put
}

// crashes kills the counter again and again, and then lets it finish. The cap is so
// small that snapshots, checkpoints and trims are under way much of the time.
func crashes(t *testing.T, dir string, rounds int, afterKill func()) {
	const seed = 1
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	start := func(events uint64, more ...string) *powercut.Child {
		return powercut.Start(t, "counter", append(more, "--dir", dir, "--max-bytes", strconv.Itoa(minMaxBytes), "--events", strconv.FormatUint(events, 10))...)
	}
	var put uint64
	for range rounds {
		child := start(1<<40, "--trace")
		child.Await(1 + random.IntN(1000))
		printed := parse(t, child.Kill())
		afterKill()
		put = audit(t, dir, printed)
	}
	for range 2 { // the second has nothing left to do
		lines, err := start(put + 50).Wait()
		must(t, err)
		if got, want := parse(t, lines), visitsBelow(put+50); !maps.Equal(got, want) {
			t.Fatalf("counted:\n%v\nput:\n%v", got, want)
		}
	}
	t.Logf("%d visits counted exactly across %d crashes", put+50, rounds)
}

func TestRun_PrintsTheLastCountsToo(t *testing.T) {
	for range 5 {
		var out strings.Builder
		must(t, config{dir: t.TempDir(), events: 50, maxBytes: minMaxBytes, out: &out}.run(t.Context()))
		if got, want := parse(t, slices.Collect(strings.Lines(out.String()))), visitsBelow(50); !maps.Equal(got, want) {
			t.Fatalf("counted:\n%v\nput:\n%v", got, want)
		}
	}
}

func TestKills(t *testing.T) { crashes(t, t.TempDir(), powercut.Kills(t, 5), func() {}) }

func TestCutsOnVolume(t *testing.T) {
	powercut.EachVolume(t, func(t *testing.T, v *powercut.Volume) {
		crashes(t, filepath.Join(v.Dir, "counter"), powercut.Cuts(t), v.Cut)
	})
}
