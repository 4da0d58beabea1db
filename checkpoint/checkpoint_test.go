package checkpoint_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/walchan/walchan/checkpoint"
	"github.com/walchan/walchan/internal/host"
	"github.com/walchan/walchan/internal/sim"
)

const (
	startSize   = 16 << 10
	trailerSize = 40
)

var errCaller = errors.New("the caller's own error")

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("slow under the race detector, and on one goroutine")
	}
}

func errorOf[T any](_ T, err error) error { return err }

// body returns bytes that differ throughout from those of any other version.
func body(version, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(version)}).Read(b)
	return b
}

func open(t testing.TB, dir string, h *host.Host) *checkpoint.Pair {
	t.Helper()
	p, err := checkpoint.Open(dir, checkpoint.Options{Host: h})
	check(t, err)
	return p
}

func save(t testing.TB, p *checkpoint.Pair, b []byte) checkpoint.Region {
	t.Helper()
	r, err := p.SaveBytes(b)
	check(t, err)
	return r
}

func wantBody(t testing.TB, p *checkpoint.Pair, want []byte) {
	t.Helper()
	if got, err := p.LoadBytes(); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("loaded %d bytes %.8x, error %v; want %d bytes %.8x", len(got), got, err, len(want), want)
	}
}

func wantBothValid(t testing.TB, p *checkpoint.Pair) {
	t.Helper()
	check(t, p.Regions()[1].Err)
}

var older, newer, next = body(1, 300), body(2, 200), body(3, 100)

// twoSaves returns a pair with older in checkpoint.a and newer in checkpoint.b.
func twoSaves(t *testing.T) (dir string, p *checkpoint.Pair) {
	t.Helper()
	dir = t.TempDir()
	p = open(t, dir, nil)
	save(t, p, older)
	save(t, p, newer)
	return dir, p
}

func edit(t *testing.T, dir, name string, change func([]byte) []byte) {
	t.Helper()
	path := filepath.Join(dir, name)
	b, err := os.ReadFile(path)
	check(t, err)
	if b = change(b); b == nil {
		check(t, os.Remove(path))
	} else {
		check(t, os.WriteFile(path, b, 0o600))
	}
}

func TestOpenCreatesNothingAndTheFirstSaveEverything(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "not", "yet")
	p, err := checkpoint.Open(dir, checkpoint.Options{Name: "state"})
	check(t, err)
	wantError(t, errorOf(os.Stat(filepath.Dir(dir))), fs.ErrNotExist)
	wantError(t, errorOf(p.LoadBytes()), checkpoint.ErrMissing)

	saved := save(t, p, nil)
	reopened, err := checkpoint.Open(dir, checkpoint.Options{Name: "state"})
	check(t, err)
	for _, p := range []*checkpoint.Pair{p, reopened} {
		r := p.Regions()
		if r[0] != saved || r[0].Name != "state.a" || r[1].Name != "state.b" || p.DiskSize() != 2*startSize {
			t.Errorf("regions are %+v, in %d bytes", r, p.DiskSize())
		}
		wantError(t, r[1].Err, checkpoint.ErrEmpty)
		wantBody(t, p, nil)
	}

	check(t, os.RemoveAll(dir))
	wantError(t, errorOf(p.SaveBytes(next)), fs.ErrNotExist)
	wantError(t, errorOf(reopened.SaveBytes(next)), fs.ErrNotExist)
}

func TestBadCallsAreRefused(t *testing.T) {
	dir, _ := twoSaves(t)
	wantError(t, errorOf(checkpoint.Open(dir, checkpoint.Options{Name: "../up"})), checkpoint.ErrName)
	p, err := checkpoint.Open(dir, checkpoint.Options{ReadOnly: true})
	check(t, err)
	wantError(t, errorOf(p.SaveBytes(next)), checkpoint.ErrReadOnly)
	wantError(t, p.Remove(), checkpoint.ErrReadOnly)
	wantBody(t, p, newer)
}

func TestDamageFallsBackAndIsOverwrittenFirst(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"torn body":        func(b []byte) []byte { clear(b[100:512]); return b },
		"torn trailer":     func(b []byte) []byte { clear(b[len(b)-trailerSize:][:20]); return b },
		"zeroed last page": func(b []byte) []byte { clear(b[len(b)-4096:]); return b },
		"shortened":        func(b []byte) []byte { return b[:4096] },
		"emptied":          func(b []byte) []byte { return b[:0] },
		"middle lost":      func(b []byte) []byte { return b[len(b)-trailerSize:] },
		"lengthened":       func(b []byte) []byte { return append(b, '\n') },
		"deleted":          func([]byte) []byte { return nil },
	} {
		reason := checkpoint.ErrInvalid
		if name == "deleted" {
			reason = checkpoint.ErrMissing
		}
		for damaged, survivor := range map[string][]byte{"checkpoint.a": newer, "checkpoint.b": older} {
			t.Run(name+"/"+damaged, func(t *testing.T) {
				dir, _ := twoSaves(t)
				edit(t, dir, damaged, damage)
				p := open(t, dir, nil)
				wantBody(t, p, survivor)
				wantError(t, p.Regions()[1].Err, reason)
				if r := save(t, p, next); r.Name != damaged {
					t.Errorf("saved to %s", r.Name)
				}
				wantBody(t, open(t, dir, nil), next)
				wantBothValid(t, open(t, dir, nil))
			})
		}
		t.Run(name+"/both", func(t *testing.T) {
			dir, _ := twoSaves(t)
			edit(t, dir, "checkpoint.a", damage)
			edit(t, dir, "checkpoint.b", damage)
			p := open(t, dir, nil)
			wantError(t, errorOf(p.LoadBytes()), reason)
			save(t, p, next)
			wantBody(t, open(t, dir, nil), next)
			if p.DiskSize() < 2*startSize {
				t.Errorf("the files take %d bytes", p.DiskSize())
			}
		})
	}
}

func TestLoadBytesDoesNotMistakeDamageForAFreshStart(t *testing.T) {
	dir, _ := twoSaves(t)
	edit(t, dir, "checkpoint.a", func([]byte) []byte { return nil })
	edit(t, dir, "checkpoint.b", func(b []byte) []byte { b[0]++; return b })
	if _, err := open(t, dir, nil).LoadBytes(); !errors.Is(err, checkpoint.ErrInvalid) || errors.Is(err, checkpoint.ErrMissing) {
		t.Error(err)
	}
}

func TestSaveReplacesARegionLostSinceOpen(t *testing.T) {
	for _, lose := range []func([]byte) []byte{
		func([]byte) []byte { return nil },
		func(b []byte) []byte { return b[:5000] },
		func(b []byte) []byte { b[0]++; return b },
	} {
		for _, name := range []string{"checkpoint.a", "checkpoint.b"} {
			dir, _ := twoSaves(t)
			p := open(t, dir, nil)
			edit(t, dir, name, lose)
			if r := save(t, p, next); r.Name != name {
				t.Errorf("lost %s, but saved to %s", name, r.Name)
			}
			wantBothValid(t, open(t, dir, nil))
		}
	}
}

func TestEveryFlippedByteIsCaughtOrHarmless(t *testing.T) {
	skipIfShort(t)
	d := sim.NewDisk(1)
	p := open(t, simDir, hostOn(d))
	save(t, p, older)
	save(t, p, newer)
	b := contentOf(t, d, "checkpoint.b")
	for i := range b {
		setByte(t, d, "checkpoint.b", i, b[i]^1<<(i%8))
		if p := open(t, simDir, hostOn(d)); i < len(newer) || i >= len(b)-trailerSize {
			wantBody(t, p, older)
			wantError(t, p.Regions()[1].Err, checkpoint.ErrInvalid)
		} else {
			wantBody(t, p, newer)
		}
		setByte(t, d, "checkpoint.b", i, b[i])
	}
}

func TestFutureVersionIsRefused(t *testing.T) {
	dir, _ := twoSaves(t)
	edit(t, dir, "checkpoint.a", func(b []byte) []byte {
		signature := b[len(b)-16:]
		signature[8] = 2
		binary.LittleEndian.PutUint32(signature[12:], crc32.Checksum(signature[:12], crc32.MakeTable(crc32.Castagnoli)))
		return b
	})
	wantError(t, errorOf(checkpoint.Open(dir, checkpoint.Options{})), checkpoint.ErrVersion)
}

func TestFormatIsStable(t *testing.T) {
	const wantTrailer = "0000b49376e2fa180900000000000000839206e38b931fb977616c63686b707401000000fd0d8bf8"
	d := sim.NewDisk(1)
	h := hostOn(d)
	h.Now = func() time.Time { return time.Unix(1_800_000_000, 0) }
	save(t, open(t, simDir, h), []byte("123456789"))
	want := make([]byte, startSize-trailerSize)
	copy(want, "123456789")
	if got := contentOf(t, d, "checkpoint.a"); !bytes.HasPrefix(got, want) || hex.EncodeToString(got[len(want):]) != wantTrailer {
		t.Errorf("the trailer is %x", got[len(got)-trailerSize:])
	}
}

func TestNewestWinsWhateverTheClockSays(t *testing.T) {
	h, now := hostOn(sim.NewDisk(1)), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	var previous time.Time
	for i, c := range []struct {
		clock    time.Time
		believed bool
	}{
		{time.Time{}, false}, {time.Unix(0, 0), false}, {now, true}, {now, false}, {now.AddDate(0, 0, -1), false},
		{time.Unix(0, 0), false}, {now.AddDate(1000, 0, 0), false}, {now.Add(time.Hour), true}, {now.AddDate(10, 0, 0), true}, {now, false},
	} {
		h.Now = func() time.Time { return c.clock }
		r := save(t, open(t, simDir, h), body(i, 10))
		if !r.Timestamp.After(previous) || r.Timestamp.Equal(c.clock) != c.believed {
			t.Errorf("at %v, after %v: the timestamp is %v", c.clock, previous, r.Timestamp)
		}
		previous = r.Timestamp
		wantBody(t, open(t, simDir, h), body(i, 10))
	}
}

func TestRejectedRegionIsOverwrittenAndOutdated(t *testing.T) {
	for rejected := 1; rejected <= 2; rejected++ {
		h := hostOn(sim.NewDisk(1))
		p := open(t, simDir, h)
		save(t, p, older)
		save(t, p, newer)

		h.Now = func() time.Time { return time.Unix(1, 0) }
		p = open(t, simDir, h)
		before := p.Regions()
		for _, r := range before[:rejected] {
			p.Reject(r, errCaller)
		}
		wantError(t, p.Regions()[1].Err, errCaller)
		saved := save(t, p, next)
		if !saved.Timestamp.After(before[0].Timestamp) || rejected == 1 && saved.Name != before[0].Name {
			t.Errorf("saved %+v after rejecting %+v", saved, before[:rejected])
		}
		p.Reject(before[0], errCaller) // stale by now
		wantBody(t, p, next)
		wantBody(t, open(t, simDir, h), next)
	}
}

func TestLoadVerifiesWhatReadLeavesOrTripsOn(t *testing.T) {
	dir, writer := twoSaves(t)
	p := open(t, dir, nil)
	regions := p.Regions()
	check(t, p.Load(regions[0], func(io.Reader) error { return nil }))
	wantError(t, p.Load(regions[0], func(io.Reader) error { return errCaller }), errCaller)
	wantBothValid(t, p)

	save(t, writer, next)
	err := p.Load(regions[1], func(io.Reader) error { return errCaller })
	if !errors.Is(err, checkpoint.ErrInvalid) || errors.Is(err, errCaller) {
		t.Errorf("overwritten: %v", err)
	}
	wantError(t, p.Regions()[1].Err, checkpoint.ErrInvalid)
	check(t, writer.Remove())
	wantError(t, p.Load(regions[0], func(io.Reader) error { return nil }), checkpoint.ErrInvalid)
}

func TestCallersErrorCostsNoMoreThanItWrote(t *testing.T) {
	fail := func(p *checkpoint.Pair, after int) {
		_, err := p.Save(func(w io.Writer) error { return errors.Join(errorOf(w.Write(make([]byte, after))), errCaller) })
		wantError(t, err, errCaller)
	}
	for _, after := range []int{10, 1 << 20} {
		dir := t.TempDir()
		fail(open(t, dir, nil), after)
		wantError(t, errorOf(open(t, dir, nil).LoadBytes()), checkpoint.ErrMissing)
	}
	dir, p := twoSaves(t)
	fail(p, 10)
	wantBothValid(t, open(t, dir, nil))
	fail(p, 1<<20)
	wantBody(t, open(t, dir, nil), newer)
	if size := open(t, dir, nil).DiskSize(); size != 2*startSize || size != p.DiskSize() {
		t.Errorf("the files take %d bytes, and the pair says %d", size, p.DiskSize())
	}
}

func TestRegionsGrowAndShrinkWithTheBody(t *testing.T) {
	dir := t.TempDir()
	p := open(t, dir, nil)
	save(t, p, nil)
	for i, size := range []int{8192, 8193, 12288, 12289, 65536, 65537, 3 << 20, 100, 0} {
		save(t, p, body(i, size))
		reopened := open(t, dir, nil)
		wantBody(t, reopened, body(i, size))
		wantBothValid(t, reopened)
		if reopened.Regions() != p.Regions() || reopened.DiskSize() != p.DiskSize() || p.DiskSize() < int64(3*size) {
			t.Fatalf("%d bytes: the files take %d, and the pair says %d", size, reopened.DiskSize(), p.DiskSize())
		}
	}
	if p.DiskSize() != 2*startSize {
		t.Errorf("the files still take %d bytes", p.DiskSize())
	}
}

func TestLargeBodyStreamsInLittleMemory(t *testing.T) {
	const size = 24 << 20
	dir := t.TempDir()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	written, read := crc32.NewIEEE(), crc32.NewIEEE()
	_, err := open(t, dir, nil).Save(func(w io.Writer) error {
		return errorOf(io.CopyN(io.MultiWriter(w, written), rand.NewChaCha8([32]byte{}), size))
	})
	check(t, err)
	p := open(t, dir, nil)
	check(t, p.Load(p.Regions()[0], func(r io.Reader) error { return errorOf(io.Copy(read, r)) }))
	runtime.ReadMemStats(&after)
	if n := after.TotalAlloc - before.TotalAlloc; n > 1<<20 || read.Sum32() != written.Sum32() || p.Regions()[0].Size != size {
		t.Errorf("allocated %d bytes; wrote %x, read %x", n, written.Sum32(), read.Sum32())
	}
}

func TestRemoveLeavesNothingAndSaveStartsAgain(t *testing.T) {
	dir, p := twoSaves(t)
	check(t, p.Remove())
	check(t, p.Remove())
	if left, err := os.ReadDir(dir); len(left) != 0 || err != nil || p.DiskSize() != 0 {
		t.Errorf("left %v, error %v", left, err)
	}
	save(t, p, next)
	wantBody(t, open(t, dir, nil), next)
}

func TestReaderBesideWritersNeverGetsWrongBytes(t *testing.T) {
	dir, p := twoSaves(t)
	var wg sync.WaitGroup
	defer wg.Wait()
	for writer := range 2 {
		wg.Go(func() {
			for i := range 10 {
				if _, err := p.SaveBytes(body(writer, 100+i%5*20_000)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for range 50 {
		watcher, err := checkpoint.Open(dir, checkpoint.Options{ReadOnly: true})
		check(t, err)
		for _, from := range []*checkpoint.Pair{watcher, p} {
			got, err := from.LoadBytes()
			if err != nil {
				wantError(t, err, checkpoint.ErrInvalid)
			} else if n := len(got); !bytes.Equal(got, body(0, n)) && !bytes.Equal(got, body(1, n)) && !bytes.Equal(got, newer) {
				t.Fatalf("loaded %d bytes that nobody saved", n)
			}
		}
	}
}

func BenchmarkPair(b *testing.B) {
	for _, size := range []int{256, 1 << 20, 64 << 20} {
		dir, state := b.TempDir(), body(0, size)
		p := open(b, dir, nil)
		save(b, p, state)
		save(b, p, state)
		b.Run(fmt.Sprint("save/", size), func(b *testing.B) {
			b.SetBytes(int64(size))
			for b.Loop() {
				save(b, p, state)
			}
		})
		b.Run(fmt.Sprint("open/", size), func(b *testing.B) {
			b.SetBytes(2 * int64(size))
			for b.Loop() {
				open(b, dir, nil)
			}
		})
	}
}
