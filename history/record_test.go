package history_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/history"
	"github.com/walchan/walchan/internal/powercut"
)

func TestMain(m *testing.M) { powercut.Main(m, powercut.Roles{"record": recordUntilKilled}) }

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func readArchive(dir, id string) (history.Archive, error) {
	content, err := os.ReadFile(filepath.Join(dir, id+history.Suffix))
	if err != nil {
		return nil, err
	}
	return history.ReadArchive(bytes.NewReader(content))
}

func document[T any](t *testing.T, a history.Archive, path string) (v T) {
	t.Helper()
	check(t, json.Unmarshal(a[path], &v))
	return v
}

func TestRecordTellsTheStoryOfARun(t *testing.T) {
	queue, dir, ctx := t.TempDir(), t.TempDir(), t.Context()
	ch := must(channel.Open(queue, channel.Options{Consumers: []string{"out"}}))
	for _, body := range []string{"secret one", "secret two", "secret three"} {
		must(ch.Put(ctx, channel.Event{Body: []byte(body)}))
	}
	check(t, ch.Close())
	segment := must(filepath.Glob(filepath.Join(queue, "*.seg")))[0]
	check(t, os.WriteFile(segment, bytes.Replace(must(os.ReadFile(segment)), []byte("two"), []byte("owt"), 1), 0o600))

	ch = must(channel.Open(queue, channel.Options{MaxEvents: 10, WhenFull: channel.DropOldest}))
	rec := must(history.Record(ch, dir, history.Options{Agent: "web-1", Every: time.Hour}))
	out := must(ch.Consumer("out", channel.ConsumerOptions{}))
	check(t, must(out.Take(ctx, 1)).Ack())
	if _, err := out.Take(ctx, 1); !errors.As(err, new(*channel.GapError)) {
		t.Fatal(err)
	}
	for range 14 {
		must(ch.Put(ctx, channel.Event{Body: []byte("secret")}))
	}
	check(t, ch.Close(), rec.Close(), rec.Close())

	a := must(readArchive(dir, rec.ID()))
	run, last := must(a.Run()), ch.Stats()
	if run.Outcome != history.Closed || run.Agent != "web-1" || run.Put != 14 || run.Lost != 1 || run.Dropped != last.Dropped || run.Dropped < 5 || run.Channel != last.ID {
		t.Errorf("the run is %+v", run)
	}
	incidents := document[[]history.Incident](t, a, history.IncidentsPath)
	if len(incidents) != 2 || incidents[0].Kind != history.Gap || incidents[0].From != 1 || incidents[1].Kind != history.Drop || incidents[1].Count != run.Dropped {
		t.Errorf("the incidents are %+v", incidents)
	}
	samples := document[[]history.Sample](t, a, history.SamplesPath)
	if first, final := samples[0], samples[len(samples)-1]; first.Next != 3 || first.Lag["out"] != 3 || final.Next != 17 || final.Lag["out"] != last.Depth {
		t.Errorf("the samples are %+v", samples)
	}
	if saves := document[[]history.Save](t, a, history.CheckpointsPath); len(saves) == 0 || saves[0].Size == 0 {
		t.Errorf("the checkpoints are %+v", saves)
	}
	if got := document[channel.Recovery](t, a, history.RecoveryPath); got.Region == "" || got.Region != ch.Recovery().Region {
		t.Errorf("the recovery is %+v", got)
	}
	if bytes.Contains(must(json.Marshal(a)), []byte("secret")) {
		t.Error("the archive holds an event's body")
	}
	if left := must(os.ReadDir(filepath.Join(dir, "running"))); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

// recordUntilKilled prints its run's ID once the draft has all that the test expects.
func recordUntilKilled(args []string) error {
	ch := must(channel.Open(args[0], channel.Options{}))
	rec := must(history.Record(ch, args[1], history.Options{Every: time.Millisecond}))
	must(ch.Put(context.Background(), make([]channel.Event, 7)...))
	if err := rec.Put("last-words", "goodbye"); err != nil {
		return err
	}
	for ; ; time.Sleep(time.Millisecond) {
		if a := must(readArchive(filepath.Join(args[1], "running"), rec.ID())); a["user/last-words"] != nil && must(a.Run()).Put == 7 {
			fmt.Println(rec.ID())
		}
	}
}

func TestACrashedRunIsArchivedAtTheNextStart(t *testing.T) {
	queue, dir := t.TempDir(), t.TempDir()
	run := func(queue string) history.Archive {
		ch := must(channel.Open(queue, channel.Options{}))
		rec := must(history.Record(ch, dir, history.Options{}))
		check(t, ch.Close(), rec.Close())
		return must(readArchive(dir, rec.ID()))
	}
	child := powercut.Start(t, "record", queue, dir)
	child.Await(1)
	run(t.TempDir())
	if archives := must(filepath.Glob(filepath.Join(dir, "*"+history.Suffix))); len(archives) != 1 {
		t.Fatalf("another agent's start archived a run that is alive: %v", archives)
	}
	id := child.Kill()[0]

	if next := document[channel.Recovery](t, run(queue), history.RecoveryPath); next.New {
		t.Errorf("the next run's recovery is %+v", next)
	}
	a := must(readArchive(dir, id))
	if got := must(a.Run()); got.Outcome != history.Crashed || got.Put != 7 || string(a["user/last-words"]) != `"goodbye"` {
		t.Errorf("the crashed run is %+v", got)
	}
	if left := must(os.ReadDir(filepath.Join(dir, "running"))); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestRecordingPinsNoSegment(t *testing.T) {
	ch := must(channel.Open(t.TempDir(), channel.Options{MaxBytes: 256 << 10, SyncInterval: time.Second, Consumers: []string{"out"}}))
	rec := must(history.Record(ch, t.TempDir(), history.Options{Every: time.Millisecond}))
	out := must(ch.Consumer("out", channel.ConsumerOptions{}))
	for range 300 { // five times the cap
		must(ch.Put(t.Context(), channel.Event{Body: make([]byte, 4<<10)}))
		check(t, must(out.Take(t.Context(), 1)).Ack())
	}
	check(t, ch.Close(), rec.Close())
}

func TestPutRefusesWhatAnArchiveCannotHold(t *testing.T) {
	ch, dir := must(channel.Open(t.TempDir(), channel.Options{})), t.TempDir()
	rec := must(history.Record(ch, dir, history.Options{}))
	want := func(want error, name string, document any) {
		t.Helper()
		if err := rec.Put(name, document); !errors.Is(err, want) {
			t.Errorf("Put(%.20q) = %v, want %v", name, err, want)
		}
	}
	for _, name := range []string{"", "../run", "a//b", "/a", `a\b`, ".a", "a b", "a\x00", strings.Repeat("a", 65)} {
		want(history.ErrInvalid, name, 1)
	}
	want(history.ErrInvalid, "func", t.Name)
	want(history.ErrTooLarge, "big", strings.Repeat("x", history.MaxUserBytes))
	for range 3 {
		want(nil, "big", strings.Repeat("x", history.MaxUserBytes/2))
	}
	for i := range history.MaxUserDocuments - 1 {
		want(nil, fmt.Sprint("doc/", i), i)
	}
	want(history.ErrTooLarge, "one-more", 1)
	want(nil, "big", "small")

	check(t, rec.Close(), ch.Close())
	want(history.ErrClosed, "late", 1)
	if a := must(readArchive(dir, rec.ID())); must(a.Run()).Outcome != history.Stopped || string(a["user/big"]) != `"small"` {
		t.Errorf("got %s and %s", a[history.RunPath], a["user/big"])
	}
}

func TestAFailureToSaveStopsNothing(t *testing.T) {
	ch, dir := must(channel.Open(t.TempDir(), channel.Options{})), t.TempDir()
	var logged bytes.Buffer
	rec := must(history.Record(ch, dir, history.Options{Every: time.Hour, Logger: slog.New(slog.NewTextHandler(&logged, nil))}))
	check(t, os.MkdirAll(filepath.Join(dir, "running", rec.ID()+".part", "in-the-way"), 0o700))
	must(ch.Put(t.Context(), channel.Event{}))
	check(t, ch.Close())
	if err := rec.Close(); err == nil || !strings.Contains(logged.String(), rec.ID()) {
		t.Errorf("Close = %v, and the log has %q", err, &logged)
	}
}

func TestRecordRefusesBadArguments(t *testing.T) {
	ch, dir := must(channel.Open(t.TempDir(), channel.Options{})), t.TempDir()
	if _, err := history.Record(ch, "", history.Options{}); !errors.Is(err, history.ErrInvalid) {
		t.Errorf("without a directory: %v", err)
	}
	check(t, ch.Close())
	if _, err := history.Record(ch, dir, history.Options{}); !errors.Is(err, channel.ErrClosed) || len(must(os.ReadDir(dir))) > 0 {
		t.Errorf("on a closed channel: %v", err)
	}
}

func TestRecordingLinksNoServer(t *testing.T) {
	deps := func(pkg string) []string {
		return strings.Fields(string(must(exec.Command("go", "list", "-deps", pkg).Output())))
	}
	base := deps("../channel")
	for _, dep := range deps(".") {
		first, _, _ := strings.Cut(dep, "/")
		if (first == "net" || strings.Contains(first, ".")) && !slices.Contains(base, dep) && !strings.HasSuffix(dep, "/history") {
			t.Errorf("history links %s", dep)
		}
	}
}
