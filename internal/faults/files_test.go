package faults

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

const regionA, regionB = "checkpoint.a", "checkpoint.b"

// image is the files of a directory, by their path within it.
type image map[string][]byte

func readImage(t testing.TB, dir string) image {
	t.Helper()
	im := image{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			im[name], err = os.ReadFile(filepath.Join(dir, name))
		}
		return err
	}))
	return im
}

// write puts the files in a new directory.
func (im image) write(t testing.TB) string {
	t.Helper()
	return im.writeTo(t, t.TempDir())
}

// replace is write for a loop, which would otherwise leave a directory each time.
func (im image) replace(t testing.TB, dir string) string {
	t.Helper()
	must(t, os.RemoveAll(dir))
	return im.writeTo(t, dir)
}

func (im image) writeTo(t testing.TB, dir string) string {
	t.Helper()
	for name, content := range im {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, content, 0o600))
	}
	return dir
}

// edit returns a copy in which one file is changed or, if change returns nil, deleted.
func (im image) edit(name string, change func([]byte) []byte) image {
	other := maps.Clone(im)
	if other[name] = change(bytes.Clone(im[name])); other[name] == nil {
		delete(other, name)
	}
	return other
}

func deleted([]byte) []byte { return nil }

func flipped(at int) func([]byte) []byte {
	return func(b []byte) []byte {
		b[at] ^= 1 << (at % 7) // seven, so that an aligned field meets every bit
		return b
	}
}

func zeroed(from, to int) func([]byte) []byte {
	return func(b []byte) []byte {
		clear(b[from:to])
		return b
	}
}

func (im image) names() []string { return slices.Sorted(maps.Keys(im)) }

func (im image) segments() []string {
	return slices.DeleteFunc(im.names(), func(name string) bool { return !strings.HasSuffix(name, ".seg") })
}

// wantIn fails unless each of the files is in dir, byte for byte.
func (im image) wantIn(t testing.TB, dir string) {
	t.Helper()
	now := readImage(t, dir)
	for name, content := range im {
		if found, ok := now[name]; !ok || !bytes.Equal(found, content) {
			t.Fatalf("%s was changed or deleted", name)
		}
	}
}

// wantAllOf is wantIn, and allows no other file.
func (im image) wantAllOf(t testing.TB, dir string) {
	t.Helper()
	im.wantIn(t, dir)
	if names := readImage(t, dir).names(); !slices.Equal(names, im.names()) {
		t.Fatalf("the directory holds %q, want %q", names, im.names())
	}
}

// diskUse returns the size of a directory's files.
func diskUse(t testing.TB, dir string) (total int64) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, e := range entries {
		if info, err := e.Info(); !errors.Is(err, fs.ErrNotExist) {
			must(t, err)
			total += info.Size()
		}
	}
	return total
}

// frame is where a transaction lies in its file, without padding, and what it puts.
type frame struct {
	file        string
	from, to    int
	first, next uint64
}

const frameHeader = 16

// frames lists the transactions of an undamaged image.
func (im image) frames(t testing.TB) (found []frame) {
	t.Helper()
	log, err := wal.OpenDir(im.write(t), wal.Options{})
	must(t, err)
	files := map[wal.Position]string{}
	for _, s := range log.Segments() {
		files[s.Start] = s.Name()
	}
	_, err = log.Scan(log.First(), func(f wal.Frame) error {
		tx, err := replay.DecodeTx(f.Payload)
		from := int(f.At - f.Segment)
		found = append(found, frame{files[f.Segment], from, from + frameHeader + len(f.Payload), tx.First, tx.End()})
		return err
	})
	must(t, errors.Join(err, log.Close()))
	return found
}

// frameOf returns the frame that puts an offset.
func (im image) frameOf(t testing.TB, offset uint64) frame {
	t.Helper()
	frames := im.frames(t)
	return frames[slices.IndexFunc(frames, func(f frame) bool { return f.first <= offset && offset < f.next })]
}

// eventsIn returns the offsets that a segment holds.
func (im image) eventsIn(t testing.TB, file string) (first, next uint64) {
	t.Helper()
	frames := slices.DeleteFunc(im.frames(t), func(f frame) bool { return f.file != file })
	return frames[0].first, frames[len(frames)-1].next
}

// heldFiles returns the files under dir that this process has open, and those that it
// has mapped. Linux ends the name of one that is gone in " (deleted)". Other systems
// do not say, and there both lists are empty.
func heldFiles(dir string) (opened, mapped []string, err error) {
	if runtime.GOOS != "linux" {
		return nil, nil, nil
	}
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return nil, nil, err
	}
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		if path, _ := os.Readlink(link); strings.HasPrefix(path, dir+"/") {
			opened = append(opened, path)
		}
	}
	table, err := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(table)) {
		if at := strings.Index(line, dir+"/"); at >= 0 {
			mapped = append(mapped, strings.TrimSpace(line[at:]))
		}
	}
	return opened, mapped, err
}

func wantNothingHeld(t testing.TB, dir string) {
	t.Helper()
	if opened, mapped, err := heldFiles(dir); err != nil || len(opened)+len(mapped) > 0 {
		t.Fatalf("open: %q, mapped: %q, error: %v", opened, mapped, err)
	}
}

func skipOnWindows(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows lets nobody shorten or delete a mapped file")
	}
}
