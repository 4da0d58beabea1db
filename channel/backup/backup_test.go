package backup_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/backup"
	"github.com/walchan/walchan/internal/sim"
	"github.com/walchan/walchan/replay"
)

var (
	ctx     = context.Background()
	padding = strings.Repeat(".", 500)
)

func expect(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// agent keeps three things in step: after n steps it has put n events, acknowledged
// n/2 of them, and set its table's key n times.
type agent struct {
	*channel.Channel
	table    *changelog.Table
	consumer *channel.Consumer
}

func start(t testing.TB, dir string, opts channel.Options) *agent {
	t.Helper()
	opts.SegmentSize = 16 << 10
	ch, err := channel.Open(dir, opts)
	expect(t, err, nil)
	t.Cleanup(func() { _ = ch.Close() })
	table, err := changelog.OpenTable(ch, "steps")
	expect(t, err, nil)
	return &agent{ch, table, must(ch.Consumer("c", channel.ConsumerOptions{}))}
}

func (a *agent) step(times int) (err error) {
	for ; times > 0 && err == nil; times-- {
		n := a.table.Copy().Version() + 1
		err = a.Update(ctx, func(tx *channel.Tx) error {
			if n%2 == 0 {
				_ = tx.AckRange(a.consumer, 0, n/2)
			}
			text := fmt.Append(nil, n, padding)
			return errors.Join(tx.Put(channel.Event{Body: text}), a.table.Set(tx, nil, text))
		})
	}
	return err
}

// steps checks that a restored channel is whole and at one position, and returns that.
func steps(t *testing.T, dir string, opts channel.Options) uint64 {
	t.Helper()
	opts.MustExist = true
	a := start(t, dir, opts)
	stats, r := a.Stats(), a.Recovery()
	n := stats.Next
	if len(r.PassedOver)+len(r.Damage)+r.Cut+len(a.table.Restored().PassedOver) > 0 {
		t.Fatalf("recovery met trouble: %+v, %+v", r, a.table.Restored())
	}
	if value, _ := a.table.Get(nil); string(value) != fmt.Sprint(n, padding) || a.table.Copy().Version() != n || stats.Consumers[0].Offset != n/2 {
		t.Fatalf("after %d events the table has %.9q, and the consumer is at %d", n, value, stats.Consumers[0].Offset)
	}
	for next := n / 2; next < n; {
		for _, e := range must(a.consumer.Take(ctx, 100)).Events {
			if next++; string(e.Body) != fmt.Sprint(next, padding) {
				t.Fatalf("event %d is %.9q", e.Offset, e.Body)
			}
		}
	}
	expect(t, errors.Join(a.step(1), a.Close()), nil)
	return n
}

func on(d *sim.Disk) channel.Options { return channel.Options{Host: sim.NewMachine(d, 1).Host()} }

// sample returns the backup of an agent that has taken some steps, and two snapshots.
func sample(t *testing.T, n int) []byte {
	a := start(t, "/ch", on(sim.NewDisk(1)))
	expect(t, errors.Join(a.step(n-1), a.table.Snapshot(ctx), a.table.Snapshot(ctx), a.step(1)), nil)
	var stream bytes.Buffer
	must(backup.Write(ctx, a.Channel, &stream))
	return stream.Bytes()
}

func names(dir string) (all []string) {
	check(filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		all = append(all, path[len(dir):])
		return err
	}))
	return all[1:]
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

func TestWrite_BesideAProducer(t *testing.T) {
	for _, interval := range []time.Duration{0, time.Second} {
		a := start(t, t.TempDir(), channel.Options{SyncInterval: interval})
		expect(t, a.step(40), nil)
		for range 3 {
			least, done := a.Stats().Next, make(chan error)
			go func() { done <- a.step(60) }()
			var stream bytes.Buffer
			written := must(backup.Write(ctx, a.Channel, &stream))
			expect(t, <-done, nil)
			dir, size := t.TempDir(), int64(stream.Len())
			if restored := must(backup.Restore(ctx, &stream, dir)); restored != written || written.Bytes != size {
				t.Fatalf("wrote %+v in %d bytes, and restored %+v", written, size, restored)
			}
			if report := must(replay.Verify(ctx, dir, replay.CheckOptions{})); !report.Sound {
				t.Fatalf("verifying finds %+v", report)
			}
			if n := steps(t, dir, channel.Options{}); n < least {
				t.Fatalf("the backup has %d steps, and %d had returned before it", n, least)
			}
		}
	}
}

// Within each write of the backup the agent gets far enough to reclaim all that it had.
func TestWrite_KeepsWhatItHasYetToCopy(t *testing.T) {
	m := sim.NewMachine(sim.NewDisk(1), 1)
	a := start(t, "/ch", channel.Options{Host: m.Host()})
	expect(t, errors.Join(a.step(99), m.Advance(time.Second), a.step(1), a.table.Snapshot(ctx), m.Advance(time.Second)), nil)
	expect(t, a.Close(), nil)
	ch := must(channel.Open("/ch", channel.Options{Host: m.Host(), SegmentSize: 16 << 10})) // the table is not open
	c := must(ch.Consumer("c", channel.ConsumerOptions{}))
	var stream bytes.Buffer
	must(backup.Write(ctx, ch, writerFunc(func(b []byte) (int, error) {
		last := must(ch.Put(ctx, channel.Event{Body: make([]byte, 10_000)}))
		expect(t, ch.Update(ctx, func(tx *channel.Tx) error { return tx.AckRange(c, 0, last+1) }), nil)
		expect(t, m.Advance(time.Minute), nil)
		return stream.Write(b)
	})))
	if expect(t, m.Advance(time.Minute), nil); ch.Stats().Holder != channel.HeldByWriter {
		t.Fatalf("afterwards the oldest segment is held by %q", ch.Stats().Holder)
	}
	must(backup.RestoreOn(ctx, m.Disk, &stream, "/copy"))
	if n := steps(t, "/copy", on(m.Disk)); n != 100 {
		t.Fatalf("the backup has %d steps", n)
	}
}

func TestWrite_NearEmptyChannelIsSmall(t *testing.T) {
	ch := must(channel.Open(t.TempDir(), channel.Options{}))
	defer func() { check(ch.Close()) }()
	must(changelog.OpenTable(ch, "t"))
	must(ch.Put(ctx, channel.Event{Body: []byte("one")}))
	if s := must(backup.Write(ctx, ch, io.Discard)); s.Bytes > 8<<10 {
		t.Fatalf("the backup is %+v", s)
	}
}

func TestWrite_StaysEncrypted(t *testing.T) {
	opts := channel.Options{Keys: []channel.Key{{ID: 1, Secret: [32]byte{1}}}}
	a := start(t, t.TempDir(), opts)
	expect(t, errors.Join(a.step(2), a.table.Snapshot(ctx), a.step(1), a.Close()), nil)
	keyless := must(channel.Open(a.Dir(), channel.Options{}))
	var stream bytes.Buffer
	must(backup.Write(ctx, keyless, &stream))
	expect(t, keyless.Close(), nil)
	if bytes.Contains(stream.Bytes(), []byte(padding[:16])) {
		t.Fatal("the backup has plaintext")
	}
	dir := t.TempDir()
	must(backup.Restore(ctx, &stream, dir))
	steps(t, dir, opts)
}

func TestWrite_Errors(t *testing.T) {
	opts := on(sim.NewDisk(1))
	a := start(t, "/ch", opts)
	expect(t, a.step(100), nil)
	write := func(ctx context.Context, ch *channel.Channel, during func() error) error {
		_, err := backup.Write(ctx, ch, writerFunc(func(b []byte) (int, error) { return len(b), during() }))
		return err
	}
	cancellable, cancel := context.WithCancel(ctx)
	expect(t, write(ctx, a.Channel, func() error { return io.ErrClosedPipe }), io.ErrClosedPipe)
	expect(t, write(cancellable, a.Channel, func() error { cancel(); return nil }), context.Canceled)
	expect(t, errors.Join(a.step(1), a.table.Snapshot(ctx), a.Close()), nil)
	expect(t, write(ctx, a.Channel, nil), channel.ErrClosed)
	opts.ReadOnly = true
	expect(t, write(ctx, must(channel.Open("/ch", opts)), nil), channel.ErrReadOnly)
}

func refused(t *testing.T, stream []byte, want error) {
	t.Helper()
	d := sim.NewDisk(1)
	_, err := backup.RestoreOn(ctx, d, bytes.NewReader(stream), "/new/ch")
	if expect(t, err, want); len(must(d.List("/"))) > 0 || d.Usage() != (sim.Usage{}) {
		t.Fatalf("after %v, %v and %+v are left", err, must(d.List("/")), d.Usage())
	}
}

func TestRestore_RefusesACutOrAlteredBackup(t *testing.T) {
	stream := sample(t, 2)
	const seed = 1
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	for i := range stream {
		if i > 100 && i < len(stream)-100 && random.IntN(40) > 0 {
			continue
		}
		refused(t, stream[:i], backup.ErrCorrupt)
		altered := bytes.Clone(stream)
		altered[i] ^= 1 << random.IntN(8)
		refused(t, altered, backup.ErrCorrupt)
	}
	refused(t, append(bytes.Clone(stream), '\n'), backup.ErrCorrupt)
	refused(t, bytes.ReplaceAll(stream, []byte("\n"), []byte("\r\n")), backup.ErrCorrupt)
}

func TestRestore_RefusesWhatNoChannelWrote(t *testing.T) {
	type r = backup.Record
	begin, file, end := r{backup.Start, 1, ""}, r{backup.File, 10, "checkpoint.a"}, r{backup.End, 1, ""}
	must(backup.RestoreOn(ctx, sim.NewDisk(1), bytes.NewReader(backup.Forge(begin, file, r{backup.Data, 9, "x"}, end)), "/ch"))
	for _, name := range []string{
		"", ".", "..", "../checkpoint.a", "/checkpoint.a", "./checkpoint.a", `..\checkpoint.a`, "C:checkpoint.a", "checkpoint.a\x00",
		"lock", "restoring", "notes.txt", "snapshot.a", "views", "views/snapshot.a", "views/1-t.view/", "views/1-t.view/checkpoint.a",
		"views/1-t.view/../../../snapshot.a", "views/1-/../../../x.view/snapshot.a", `views/1-\..\..\..\x.view/snapshot.a`,
		"../views/1-t.view/snapshot.a", "/views/1-t.view/snapshot.a", "views//1-t.view/snapshot.a", "views/1-t:x.view/snapshot.a",
	} {
		refused(t, backup.Forge(begin, r{backup.File, 10, name}, end), backup.ErrCorrupt)
	}
	for _, records := range [][]r{
		{file, end},
		{begin, {backup.End, 0, ""}},
		{begin, file, {backup.End, 2, ""}},
		{begin, file, file, {backup.End, 2, ""}},
		{begin, {backup.Data, 0, "x"}, file, end},
		{begin, file, {backup.Data, 10, "x"}, end},
		{begin, file, {backup.Data, 1<<64 - 1, "xx"}, end},
		{begin, file, {backup.Data, 5, "x"}, {backup.Data, 5, "y"}, end},
		{begin, {backup.File, 1 << 63, "checkpoint.a"}, end},
		{begin, file, {99, 0, ""}, end},
	} {
		refused(t, backup.Forge(records...), backup.ErrCorrupt)
	}
	refused(t, backup.Forge(r{backup.Start, 2, ""}), channel.ErrVersion)

	dir := t.TempDir()
	_, err := backup.Restore(ctx, bytes.NewReader(backup.Forge(begin, r{backup.File, 1 << 62, "checkpoint.a"}, end)), dir)
	if expect(t, err, channel.ErrFull); len(names(dir)) > 0 {
		t.Fatalf("%v are left", names(dir))
	}
}

func TestRestore_NeedsAnEmptyDirectory(t *testing.T) {
	stream := sample(t, 2)
	restore := func(dir string) error {
		_, err := backup.Restore(ctx, bytes.NewReader(stream), dir)
		return err
	}
	for _, files := range [][]string{{".hidden"}, {"checkpoint.a"}, {"checkpoint.a", "restoring", "z"}} {
		dir := t.TempDir()
		for _, name := range files {
			check(os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		}
		if expect(t, restore(dir), backup.ErrNotEmpty); len(names(dir)) != len(files) {
			t.Fatalf("%v have become %v", files, names(dir))
		}
	}
	expect(t, restore(""), channel.ErrInvalid)
	mountPoint := t.TempDir()
	check(os.Mkdir(filepath.Join(mountPoint, "lost+found"), 0o700))
	expect(t, restore(mountPoint), nil)
	expect(t, restore(mountPoint), backup.ErrNotEmpty)
	steps(t, mountPoint, channel.Options{})
}

func TestRestore_ExcludesOthersUntilItEnds(t *testing.T) {
	stream, dir := sample(t, 100), t.TempDir()
	r, w := io.Pipe()
	cancellable, cancel := context.WithCancel(ctx)
	done := make(chan error)
	go func() {
		_, err := backup.Restore(cancellable, r, dir)
		done <- errors.Join(err, r.Close())
	}()
	must(w.Write(stream[:len(stream)/2]))
	_, err := backup.Restore(ctx, bytes.NewReader(stream), dir)
	expect(t, err, channel.ErrLocked)
	_, err = channel.Open(dir, channel.Options{})
	expect(t, err, channel.ErrLocked)
	_, err = channel.Open(dir, channel.Options{ReadOnly: true})
	expect(t, err, channel.ErrRestoring)
	cancel()
	_, _ = w.Write(stream[len(stream)/2:])
	if expect(t, <-done, context.Canceled); len(names(dir)) > 0 {
		t.Fatalf("%v are left", names(dir))
	}
}

// The power fails before each call of a restore, both of one that succeeds and of one
// that cleans up after a cut backup.
func TestRestore_PowerCuts(t *testing.T) {
	stream := sample(t, 20)
	for want, input := range map[error][]byte{nil: stream, backup.ErrCorrupt: stream[:len(stream)-1]} {
		d := sim.NewDisk(1)
		var crashes []*sim.Disk
		d.SetHook(func(c sim.Call) error {
			if seed := uint64(len(crashes)); c.Op.Writes() {
				crashes = append(crashes, d.PowerCut(seed, sim.Mixed), d.Kill(seed))
			}
			return nil
		})
		_, err := backup.RestoreOn(ctx, d, bytes.NewReader(input), "/ch")
		if expect(t, err, want); want == nil {
			steps(t, "/ch", on(d.PowerCut(0, sim.LoseAll)))
		}
		for i, crashed := range crashes {
			t.Run(strconv.Itoa(i), func(t *testing.T) {
				opts := on(crashed)
				opts.ReadOnly = true
				ch, err := channel.Open("/ch", opts)
				if err == nil {
					expect(t, errors.Join(want, ch.Close()), nil)
				} else if errors.Is(err, channel.ErrRestoring) || errors.Is(err, channel.ErrNotFound) {
					_, err = backup.RestoreOn(ctx, crashed, bytes.NewReader(stream), "/ch")
				}
				expect(t, err, nil)
				if n := steps(t, "/ch", on(crashed)); n != 20 {
					t.Fatalf("the channel has %d steps", n)
				}
			})
		}
	}
}

func TestRestore_EachCallFails(t *testing.T) {
	stream := sample(t, 20)
	for failing, calls := 1, 1; failing <= calls; failing++ {
		d := sim.NewDisk(1)
		var failed sim.Call
		calls = 0
		d.SetHook(func(c sim.Call) error {
			if calls++; calls == failing {
				failed = c
				return sim.ErrIO
			}
			return nil
		})
		_, err := backup.RestoreOn(ctx, d, bytes.NewReader(stream), "/ch")
		if d.SetHook(nil); err == nil {
			steps(t, "/ch", on(d.PowerCut(0, sim.LoseAll)))
		} else if expect(t, err, sim.ErrIO); len(must(d.List("/"))) > 0 || d.Usage() != (sim.Usage{}) {
			t.Fatalf("after a failed %v, %+v is left: %v", failed, d.Usage(), err)
		}
	}
}
