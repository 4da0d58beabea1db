package changelog_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/internal/sim"
)

// spoil flips a bit wherever the files that match a pattern hold some text.
func spoil(t *testing.T, pattern, text string) (names []string) {
	t.Helper()
	for _, path := range must(filepath.Glob(pattern)) {
		if content := must(os.ReadFile(path)); bytes.Contains(content, []byte(text)) {
			flipped := append([]byte{text[0] ^ 1}, text[1:]...)
			expect(t, os.WriteFile(path, bytes.ReplaceAll(content, []byte(text), flipped), 0o600), nil)
			names = append(names, filepath.Base(path))
		}
	}
	if len(names) == 0 {
		t.Fatalf("nothing in %s holds %q", pattern, text)
	}
	return names
}

// history closes a table that has a change before, between and after two snapshots.
func history(t *testing.T) (dir, snapshots, changes string) {
	f := open(t, t.TempDir(), channel.Options{})
	f.set("a", "first")
	f.snapshot()
	f.set("b", "second")
	f.snapshot()
	f.set("c", "third")
	f.close()
	return f.dir, filepath.Join(f.dir, "views", "*", "snapshot.*"), filepath.Join(f.dir, "views", "*", "*.seg")
}

func TestRestored_NewDiffersFromEmpty(t *testing.T) {
	f := open(t, t.TempDir(), channel.Options{})
	same(t, "New", f.Restored().New, true)
	f.close()
	r := open(t, f.dir, channel.Options{}).Restored()
	same(t, "the report", fmt.Sprint(r.New, r.Source, r.Version, len(r.PassedOver)), fmt.Sprint(false, "changelog", 0, 0))
}

func TestRestore_TriesCandidatesInOrder(t *testing.T) {
	for _, c := range []struct {
		name, spoilt string
		replayed     uint64
	}{{"newest", "", 1}, {"older", "second", 2}, {"changelog alone", "first", 3}} {
		t.Run(c.name, func(t *testing.T) {
			dir, snapshots, _ := history(t)
			var spoilt []string
			if c.spoilt != "" {
				spoilt = spoil(t, snapshots, c.spoilt)
			}
			for _, readOnly := range []bool{true, false} {
				f := open(t, dir, channel.Options{ReadOnly: readOnly})
				sameList(t, "the table", f.all(), "a=first", "b=second", "c=third")
				r := f.Restored()
				same(t, "replayed", r.Replayed, c.replayed)
				same(t, "from the changelog alone", r.Source == "changelog", c.replayed == 3)
				var passed []string
				for _, p := range r.PassedOver {
					same(t, "has a reason", p.Reason != "", true)
					passed = append(passed, p.Name)
				}
				sameList(t, "passed over", passed, spoilt...)
			}
		})
	}
}

func TestRestore_IgnoresDamageThatTheSnapshotCovers(t *testing.T) {
	dir, _, changes := history(t)
	spoil(t, changes, "second")
	f := open(t, dir, channel.Options{})
	sameList(t, "the table", f.all(), "a=first", "b=second", "c=third")
	got, err := collect(f.Changes(ctx, 0))
	sameList(t, "the changes", got, "1 a=first")
	if gap, ok := errors.AsType[*channel.GapError](err); !ok || *gap != (channel.GapError{From: 1, To: 2}) {
		t.Fatalf("got error %v, want a gap of one change", err)
	}
}

// acceptLoss checks that the table is refused until then, and is sound afterwards.
func acceptLoss(t *testing.T, dir string, lost uint64, want ...string) {
	t.Helper()
	for _, readOnly := range []bool{true, false, false} {
		ch := openChannel(t, dir, channel.Options{ReadOnly: readOnly})
		_, err := changelog.OpenTable(ch, "t")
		expect(t, err, channel.ErrViewDamaged)
		if !readOnly {
			same(t, "Damaged", ch.Stats().Views[0].Damaged, true)
			must(ch.Put(ctx, channel.Event{}))
		}
		expect(t, ch.Close(), nil)
	}
	ch := openChannel(t, dir, channel.Options{})
	expect(t, errors.Join(ch.AcceptLoss(ctx, "t"), ch.Close()), nil)
	f := open(t, dir, channel.Options{})
	same(t, "lost", f.Restored().Lost, lost)
	sameList(t, "the table", f.all(), want...)
	version := f.Copy().Version()
	f.set("z", "later")
	f.close()
	f = open(t, dir, channel.Options{})
	sameList(t, "the table", f.all(), append(want, "z=later")...)
	got, err := collect(f.Changes(ctx, version))
	expect(t, err, nil)
	sameList(t, "the changes", got, fmt.Sprint(version+1, " z=later"))
}

func TestRestore_RefusesALoss(t *testing.T) {
	t.Run("last change", func(t *testing.T) {
		dir, _, changes := history(t)
		spoil(t, changes, "third")
		acceptLoss(t, dir, 1, "a=first", "b=second")
	})
	t.Run("change and its snapshot", func(t *testing.T) {
		dir, snapshots, changes := history(t)
		spoil(t, snapshots, "second")
		spoil(t, changes, "second")
		acceptLoss(t, dir, 1, "a=first", "c=third")
	})
	t.Run("every file", func(t *testing.T) {
		dir, _, _ := history(t)
		expect(t, os.RemoveAll(filepath.Join(dir, "views")), nil)
		acceptLoss(t, dir, 3)
	})
	t.Run("both snapshots of a trimmed changelog", func(t *testing.T) {
		f := open(t, t.TempDir(), channel.Options{SegmentSize: 16 << 10})
		f.set("a", "first")
		f.count(100)
		f.snapshot()
		f.snapshot()
		f.count(1)
		_, err := collect(f.Changes(ctx, 0))
		trimmed, _ := errors.AsType[*channel.RangeError](err)
		f.close()
		spoil(t, filepath.Join(f.dir, "views", "*", "snapshot.*"), "first")
		acceptLoss(t, f.dir, trimmed.Oldest, "n=102"+padding)
	})
	t.Run("frame of the main log", func(t *testing.T) {
		atRest := sim.NewMachine(sim.NewDisk(1), 1).Host().WithDisk(disk.OS()) // no job runs
		f := open(t, t.TempDir(), channel.Options{Host: atRest})
		f.set("a", "first")
		f.set("b", "second")
		f.set("c", "third")
		crashed := t.TempDir()
		expect(t, os.CopyFS(crashed, os.DirFS(f.dir)), nil)
		spoil(t, filepath.Join(crashed, "*.seg"), "second")
		acceptLoss(t, crashed, 1, "a=first", "c=third")
	})
}

func TestRestore_SurvivesBothCheckpointsLost(t *testing.T) {
	dir, _, _ := history(t)
	expect(t, errors.Join(os.Remove(filepath.Join(dir, "checkpoint.a")), os.Remove(filepath.Join(dir, "checkpoint.b"))), nil)
	sameList(t, "the table", open(t, dir, channel.Options{}).all(), "a=first", "b=second", "c=third")
}

// impostor is a view that claims to be a table, and writes what it is told to.
type impostor struct{ snapshot string }

func (impostor) Kind() string            { return changelog.Kind }
func (impostor) Restore(io.Reader) error { return nil }
func (impostor) Apply(uint64, []byte)    {}
func (impostor) Commit(uint64)           {}
func (v impostor) Freeze() func(io.Writer) error {
	return func(w io.Writer) error { _, err := io.WriteString(w, v.snapshot); return err }
}

func TestRestore_RefusesOtherEncodings(t *testing.T) {
	write := func(change, snapshot string) *channel.Channel {
		dir := t.TempDir()
		ch := openChannel(t, dir, channel.Options{})
		a := must(ch.Attach(ctx, "t", impostor{snapshot}))
		expect(t, ch.Update(ctx, func(tx *channel.Tx) error { return tx.Change(a, []byte(change)) }), nil)
		expect(t, errors.Join(a.Snapshot(ctx), ch.Close()), nil)
		return openChannel(t, dir, channel.Options{})
	}
	for _, snapshot := range []string{"", "\x01", "\x01\x01\x01k", "\x01\x00\xff\xff\xff\xff\x7f", strings.Repeat("\xff", 11)} {
		table := must(changelog.OpenTable(write("\x02kv", snapshot), "t"))
		same(t, "the source", table.Restored().Source, "changelog")
		sameList(t, "the table", pairs(table.Range(nil, nil)), "k=v")
	}
	for _, change := range []string{"", "\x04k", "\xff"} {
		_, err := changelog.OpenTable(write(change, ""), "t")
		expect(t, err, changelog.ErrMalformed)
		_, err = collect(must(changelog.OpenTable(write(change, "\x00"), "t")).Changes(ctx, 0))
		expect(t, err, changelog.ErrMalformed)
	}
}

func TestCodecs_ShrinkChangelogAndSnapshots(t *testing.T) {
	value := strings.Repeat("a line that repeats\n", 5000)
	sizes := map[channel.Codec]int64{}
	for _, codec := range []channel.Codec{channel.NoCodec, channel.S2, channel.Zstd} {
		f := open(t, t.TempDir(), channel.Options{Codec: codec, SegmentSize: 64 << 10})
		for i := range 9 {
			if f.set(fmt.Sprint(i), value); i == 7 {
				f.snapshot()
			}
		}
		f.close()
		sizes[codec] = bytesIn(t, filepath.Join(f.dir, "views"))
		sameList(t, "the table", open(t, f.dir, channel.Options{}).all(), f.all()...)
	}
	if max(sizes[channel.S2], sizes[channel.Zstd]) > sizes[channel.NoCodec]/4 {
		t.Fatalf("the bytes of views by codec are %v", sizes)
	}
}

func TestEncryption(t *testing.T) {
	key, next := channel.Key{ID: 1, Secret: [32]byte{1}}, channel.Key{ID: 2, Secret: [32]byte{2}}
	for _, snapshot := range []bool{false, true} {
		f := open(t, t.TempDir(), channel.Options{Keys: []channel.Key{key}})
		if f.set("secret key", "secret value"); snapshot {
			f.snapshot()
		}
		f.close()
		eachFile(t, f.dir, func(path string, _ int64) {
			same(t, "plaintext in "+path, bytes.Contains(must(os.ReadFile(path)), []byte("secret")), false)
		})
		for _, wrong := range [][]channel.Key{nil, {next}, {{ID: 1, Secret: next.Secret}}} {
			ch := openChannel(t, f.dir, channel.Options{Keys: wrong})
			_, err := changelog.OpenTable(ch, "t")
			if _, ok := errors.AsType[*channel.KeyError](err); !ok || errors.Is(err, channel.ErrViewDamaged) {
				t.Fatalf("got error %v, want a KeyError alone", err)
			}
			expect(t, ch.Close(), nil)
		}
		f = open(t, f.dir, channel.Options{Keys: []channel.Key{next, key}})
		f.snapshot()
		f.snapshot()
		f.close()
		sameList(t, "the table under the next key", open(t, f.dir, channel.Options{Keys: []channel.Key{next}}).all(), "secret key=secret value")
	}
}
