//go:build linux

package backup_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/walchan/walchan/channel/backup"
)

func TestRestore_FilesArePrivateAndAllocated(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "ch")
	must(backup.Restore(ctx, bytes.NewReader(sample(t, 2)), dir))
	for _, name := range append(names(dir), "") {
		var stat unix.Stat_t
		check(unix.Stat(dir+name, &stat))
		mode := must(os.Stat(dir + name)).Mode()
		if mode != os.ModeDir|0o700 && (mode != 0o600 || stat.Blocks*512 < stat.Size) {
			t.Errorf("%q has mode %v, and %d blocks for %d bytes", name, mode, stat.Blocks, stat.Size)
		}
	}
}
