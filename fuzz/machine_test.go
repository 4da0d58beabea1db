package fuzz

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime/metrics"
	"slices"
	"testing"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/internal/sim"
)

const dir = "channel"

var goldenKeys = []channel.Key{{ID: 7, Secret: [32]byte([]byte("a key for tests, and no secret!!"))}}

// files are the content of dir, by their path within it.
type files map[string][]byte

func (all files) names() []string { return slices.Sorted(maps.Keys(all)) }

func golden(t testing.TB) files {
	all, root := files{}, os.DirFS("../testdata/v1")
	must(t, fs.WalkDir(root, ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			all[name], err = fs.ReadFile(root, name)
		}
		return err
	}))
	return all
}

// boot returns a machine that holds the files.
func (all files) boot(t testing.TB) *sim.Machine {
	d := sim.NewDisk(1)
	d.SetCapacity(256 << 20)
	must(t, disk.MkdirAll(d, dir))
	for _, name := range all.names() {
		path := filepath.Join(dir, name)
		must(t, disk.MkdirAll(d, filepath.Dir(path)))
		f, err := d.Open(path, disk.Create)
		must(t, err)
		must(t, f.Allocate(int64(len(all[name]))))
		_, err = f.WriteAt(all[name], 0)
		must(t, errors.Join(err, f.Close()))
	}
	return sim.NewMachine(d, 1)
}

func readFile(t testing.TB, m *sim.Machine, name string) (content []byte) {
	must(t, disk.WithContent(m.Disk, filepath.Join(dir, name), func(r *io.SectionReader) (err error) {
		content, err = io.ReadAll(r)
		return err
	}))
	return content
}

// limitAllocation fails the test if more than limit bytes are allocated before it ends.
func limitAllocation(t *testing.T, limit int) {
	allocated := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	before := allocated()
	t.Cleanup(func() {
		if n := allocated() - before; n > uint64(limit) {
			t.Errorf("%d bytes were allocated, and the limit is %d", n, limit)
		}
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
