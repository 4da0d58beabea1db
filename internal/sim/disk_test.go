package sim_test

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/internal/sim"
)

const (
	page   = disk.PageSize
	sector = 512
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// durableFile makes "f": two pages of 'o' that survive a power cut.
func durableFile(t *testing.T) (*sim.Disk, disk.File) {
	t.Helper()
	d := sim.NewDisk(1)
	f, err := d.Open("f", disk.Create)
	check(t, err)
	write(t, f, 'o', 2*page)
	check(t, f.Sync(), d.SyncDir("/"))
	return d, f
}

func write(t *testing.T, f disk.File, b byte, n int) {
	t.Helper()
	_, err := f.WriteAt(bytes.Repeat([]byte{b}, n), 0)
	check(t, err)
}

func mapAll(t *testing.T, f disk.File) disk.Mapping {
	t.Helper()
	m, err := f.Map(2 * page)
	check(t, err)
	return m
}

func contentOf(t *testing.T, d *sim.Disk) []byte {
	t.Helper()
	f, err := d.Open("f", disk.ReadOnly)
	check(t, err)
	size, err := f.Size()
	check(t, err)
	b := make([]byte, size)
	_, err = f.ReadAt(b, 0)
	check(t, err, f.Close())
	return b
}

// wantOutcomes requires many power cuts to leave each of some outcomes, and no other.
func wantOutcomes(t *testing.T, d *sim.Disk, describe func(*sim.Disk) string, want ...string) {
	t.Helper()
	seen := map[string]bool{}
	for seed := range uint64(2000) {
		seen[describe(d.PowerCut(seed, sim.Mixed))] = true
	}
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("power cuts leave %q, want %q", got, want)
	}
}

// runsAt describes "f" by the 8 bytes at some offsets: their letter, or '?' for garbage.
func runsAt(t *testing.T, offsets ...int) func(*sim.Disk) string {
	return func(d *sim.Disk) (runs string) {
		b := contentOf(t, d)
		for _, at := range offsets {
			switch {
			case at >= len(b):
				runs += "-"
			case bytes.Count(b[at:at+8], b[at:at+1]) == 8:
				runs += string(max(b[at], '0'))
			default:
				runs += "?"
			}
		}
		return runs
	}
}

func failing(op sim.Op, err error) sim.Hook {
	return func(c sim.Call) error {
		if c.Op == op {
			return err
		}
		return nil
	}
}

func TestPowerCutTearsOnlyChangedBytesBySector(t *testing.T) {
	d, f := durableFile(t)
	write(t, f, 'n', 8)
	copy(mapAll(t, f).Bytes()[sector:], "ssssssss")
	wantOutcomes(t, d, runsAt(t, 0, 8, sector), "ooo", "oos", "oo?", "noo", "nos", "no?", "?oo", "?os", "?o?")
}

func TestMappingSyncCoversOnlyItsPages(t *testing.T) {
	d, f := durableFile(t)
	m := mapAll(t, f)
	copy(m.Bytes(), bytes.Repeat([]byte{'s'}, 2*page))
	check(t, m.Sync(100, 101))
	wantOutcomes(t, d, runsAt(t, 0, page), "so", "ss", "s?")
	if check(t, m.Sync(page, page+1)); d.Unsynced() {
		t.Error("all is synced, and Unsynced is true")
	}
}

func TestPowerCutKeepsEachResizeOrNot(t *testing.T) {
	d, f := durableFile(t)
	check(t, f.Truncate(page), f.Allocate(3*page))
	wantOutcomes(t, d, runsAt(t, 0, page, 2*page), "oo-", "o--", "oo0", "o00")
}

func TestPowerCutKeepsEachNameOrNot(t *testing.T) {
	names := func(d *sim.Disk) string {
		entries, err := d.List("/")
		check(t, err)
		var b strings.Builder
		for _, e := range entries {
			b.WriteString(e.Name)
		}
		return b.String()
	}
	d, _ := durableFile(t)
	check(t, d.Mkdir("d"), d.Rename("f", "g"), d.Remove("g"))
	wantOutcomes(t, d, names, "", "f", "g", "d", "df", "dg")
	check(t, d.SyncDir("/"))
	wantOutcomes(t, d, names, "d")
}

func TestFailedSyncLeavesPagesClean(t *testing.T) {
	d, f := durableFile(t)
	m := mapAll(t, f)
	durable := runsAt(t, 0, page)
	for b := byte('a'); ; b++ { // until the failed sync happens to write neither page
		before := durable(d.PowerCut(0, sim.LoseAll))
		copy(m.Bytes(), bytes.Repeat([]byte{b}, 2*page))
		d.SetHook(failing(sim.Sync, sim.ErrIO))
		wantErr(t, f.Sync(), sim.ErrIO)
		d.SetHook(nil)
		check(t, f.Sync())
		if durable(d.PowerCut(0, sim.KeepAll)) != before {
			continue
		}
		m.Bytes()[100]++
		check(t, f.Sync(), m.Close())
		want := string(b) + before[1:]
		wantOutcomes(t, d, durable, want)
		if got := durable(d); got != string([]byte{b, b}) {
			t.Errorf("the cache shows %q", got)
		}
		if d.DropCaches(); durable(d) != want {
			t.Errorf("without the cache the file shows %q, want %q", durable(d), want)
		}
		return
	}
}

func TestKillKeepsTheCacheUnsynced(t *testing.T) {
	d, f := durableFile(t)
	_, err := d.Lock("lock")
	check(t, err)
	_, err = d.Lock("lock")
	wantErr(t, err, disk.ErrLocked)
	m := mapAll(t, f)
	copy(m.Bytes(), "ssssssss")

	after := d.Kill(2)
	check(t, m.Sync(0, 8)) // too late for the copy
	if got := runsAt(t, 0)(after); got != "s" || after.Usage() != (sim.Usage{Bytes: 2 * page}) {
		t.Errorf("after kill -9: %q, %+v", got, after.Usage())
	}
	wantOutcomes(t, after, runsAt(t, 0), "o", "s", "?")
	_, err = after.Lock("lock")
	check(t, err)
}

func TestIgnoredSyncDoesNothing(t *testing.T) {
	d, f := durableFile(t)
	d.SetHook(failing(sim.Sync, sim.ErrIgnore))
	write(t, f, 'n', 8)
	check(t, f.Sync())
	wantOutcomes(t, d, runsAt(t, 0), "o", "n", "?")
}

func TestWriteBackLeavesAVersionInBetween(t *testing.T) {
	d, f := durableFile(t)
	write(t, f, 'm', 8)
	for d.Unsynced() {
		d.WriteBack()
	}
	write(t, f, 'n', 8)
	wantOutcomes(t, d, runsAt(t, 0), "m", "n", "?")
}

func TestCapacityCountsDeletedFilesUntilClosed(t *testing.T) {
	d, f := durableFile(t)
	d.SetCapacity(3 * page)
	wantErr(t, f.Allocate(4*page), disk.ErrNoSpace)
	write(t, f, 'n', 3*page)
	check(t, d.Remove("f"))
	if got := d.Usage(); got != (sim.Usage{Bytes: 3 * page, Open: 1, Deleted: 1}) {
		t.Errorf("removed and open: %+v", got)
	}
	if check(t, f.Close()); d.Usage() != (sim.Usage{}) {
		t.Errorf("closed: %+v", d.Usage())
	}
}

func TestMisuseIsRefused(t *testing.T) {
	d, f := durableFile(t)
	_, err := f.Map(3 * page)
	wantErr(t, err, sim.ErrMisuse)
	m := mapAll(t, f)
	for _, err := range []error{d.Rename("f", "g"), d.Remove("f"), f.Truncate(page), f.Close()} {
		wantErr(t, err, sim.ErrMisuse)
	}
	check(t, m.Close(), f.Close())
	wantErr(t, m.Sync(0, 1), fs.ErrClosed)
	_, err = d.Open("f", disk.Create)
	wantErr(t, err, fs.ErrExist)
	wantErr(t, d.Mkdir("a/b"), fs.ErrNotExist)
	f, err = d.Open("f", disk.ReadOnly)
	check(t, err)
	wantErr(t, f.Truncate(0), fs.ErrPermission)
}
