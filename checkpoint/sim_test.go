package checkpoint_test

import (
	"errors"
	"io"
	"math/rand/v2"
	"path"
	"testing"

	"github.com/walchan/walchan/internal/disk"
	"github.com/walchan/walchan/internal/host"
	"github.com/walchan/walchan/internal/sim"
)

const simDir = "state"

func hostOn(d *sim.Disk) *host.Host { return sim.NewMachine(d, 1).Host() }

// eachPowerCut visits the extremes and some mixtures.
func eachPowerCut(d *sim.Disk, r *rand.Rand, visit func(*sim.Disk)) {
	visit(d.PowerCut(0, sim.LoseAll))
	visit(d.PowerCut(0, sim.KeepAll))
	for range 8 {
		visit(d.PowerCut(r.Uint64(), sim.Mixed))
	}
}

func contentOf(t *testing.T, d *sim.Disk, name string) (b []byte) {
	t.Helper()
	check(t, disk.WithContent(d, path.Join(simDir, name), func(file *io.SectionReader) (err error) {
		b, err = io.ReadAll(file)
		return err
	}))
	return b
}

func setByte(t *testing.T, d *sim.Disk, name string, at int, to byte) {
	t.Helper()
	f, err := d.Open(path.Join(simDir, name), disk.ReadWrite)
	check(t, err)
	check(t, errors.Join(errorOf(f.WriteAt([]byte{to}, int64(at))), f.Close()))
}
